"""A regression on a rate, and the tuning of a law's numbers to it by variable projection."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from hode.core.expression.tree import Call, Expr, Name, walk, with_subtrees
from hode.core.laws.constraints import has_pole, keeps_rules
from hode.core.laws.grammar import Grammar
from hode.core.laws.library import Library, build_library
from hode.core.laws.terms import Factor, Law, Term, law
from hode.core.model.system import Vocabulary

_ROUNDING = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Regression:
    """A regression problem whose rows are linear in the values at points along a trajectory.

    `rows` turns values at the points of `arguments` into the rows that are compared.
    """

    arguments: dict[str, np.ndarray]
    values: np.ndarray
    rows: sparse.csr_array | np.ndarray
    independent: float  # how many rows they are worth
    floor: float  # the share of the target that a law cannot be expected to fit
    vocabulary: Vocabulary
    # Nats: the typical Occam factors of a coefficient and of an inner constant.
    number_costs: tuple[float, float] = (2.0, 4.0)
    libraries: dict[Vocabulary, Library] = field(default_factory=dict)  # shared by equal arguments

    @cached_property
    def target(self) -> np.ndarray:
        """The values that are fitted, one for each row."""
        return self.rows @ self.values

    @cached_property
    def negligible(self) -> float:
        """The residual sum of squares below which a closer fit means nothing."""
        return self.floor**2 * float(np.sum(self.target**2)) + 1e-300

    @cached_property
    def _grammar(self) -> Grammar:
        """The grammar of the law."""
        return Grammar.of(self.arguments, self.vocabulary)

    @property
    def library(self) -> Library:
        """The library at the points."""
        if self.vocabulary not in self.libraries:
            built = build_library(self.arguments, len(self.values), self.vocabulary)
            self.libraries[self.vocabulary] = built
        return self.libraries[self.vocabulary]

    def compared(self, values: np.ndarray) -> np.ndarray:
        """Return values whose last axis is the points, with the rows in its place."""
        flat = values.reshape(-1, values.shape[-1])
        return (self.rows @ flat.T).T.reshape(*values.shape[:-1], -1)

    def at_points(self, one: Term) -> np.ndarray:
        """Return a term's values at the points.

        Beside a step, each is the mean over its cell, and so changes smoothly with the threshold.
        """
        values = np.full(len(self.values), one.coefficient)
        for factor in one.factors:
            form, signs = _with_named_signs(factor.form)
            scope = self.arguments
            for name, inside in signs.items():
                level = Factor(inside, factor.constants).values(self.arguments)
                scope = scope | {
                    name: np.clip(level / (np.abs(np.gradient(level)) + 1e-300), -1, 1)
                }
            values *= Factor(form, factor.constants).values(scope)
        return values

    @np.errstate(all="ignore")
    def squares(self, one: Law) -> float:
        """Return the sum of squares that a law leaves; infinite where it is undefined."""
        residuals = self.rows @ (self.values - sum(map(self.at_points, one)))
        return float(np.nan_to_num(residuals @ residuals, nan=np.inf, posinf=np.inf))

    def keeps_rules(self, one: Law) -> bool:
        """Whether each term of a law has the stated operators and zeros."""
        return all(keeps_rules(self.vocabulary, term, self.arguments) for term in one)

    def fitness(self, squares: Any) -> Any:
        """Return the length in nats of describing residuals with this sum of squares."""
        return self.independent / 2 * np.log(squares + self.negligible)

    def cost(self, one: Term) -> float:
        """Return the length in nats of describing a term: its shape and its numbers."""
        constants = sum(len(factor.constants) for factor in one.factors)
        return (
            self._grammar.cost(one.shape) + self.number_costs[0] + self.number_costs[1] * constants
        )

    def law_cost(self, one: Law) -> float:
        """Return the length in nats of describing a law."""
        return sum(map(self.cost, one))

    def length(self, one: Law) -> float:
        """Return the length in nats of the description of the target by this law."""
        return float(self.fitness(self.squares(one))) + self.law_cost(one)


@cache
def _with_named_signs(form: Expr) -> tuple[Expr, dict[str, Expr]]:
    """Return a form with a name in place of each `sign`, and what each is the sign of."""
    signs = (node for node in walk(form) if isinstance(node, Call) and node.op == "sign")
    named = {f"sign({i})": node for i, node in enumerate(signs)}
    form = with_subtrees(form, {node: Name(name) for name, node in named.items()})
    return form, {name: node.args[0] for name, node in named.items()}


@np.errstate(all="ignore")
def tune(regression: Regression, one: Law) -> Law | None:
    """Return the law with its best numbers, or None if its terms are collinear or have a pole.

    The coefficients are solved for at each set of inner constants.
    """
    from scipy.linalg.lapack import dgelss
    from scipy.optimize import leastsq  # slow to import

    target = regression.target
    start = np.array([c for t in one for c in t.numbers[1:]])
    sizes = np.where(start == 0, 1.0, start)
    places = list(pairwise(np.cumsum([0, *(len(t.numbers) - 1 for t in one)]).tolist()))

    @cache  # a difference in one constant moves only one term
    def column(index: int, *constants: float) -> tuple[Term, np.ndarray, float]:
        bare = one[index].with_numbers(iter([1.0, *constants]))
        values = regression.rows @ regression.at_points(bare)
        norm = np.sqrt(values.dot(values))
        return bare, values / norm, norm

    @lru_cache(maxsize=1)  # the start is asked for thrice
    def solved(*constants: float) -> tuple[Iterable[tuple[Term, float]], np.ndarray]:
        found = [column(i, *constants[first:last]) for i, (first, last) in enumerate(places)]
        terms, units, norms = zip(*found, strict=True)
        if len(target) < len(one) or not all(0 < norm < np.inf for norm in norms):
            return (), 10 * target
        columns = np.array(units).T
        _, weights, _, rank, _, _ = dgelss(columns, target, _ROUNDING * len(target))
        if rank < len(one):
            return (), 10 * target
        weights = weights[: len(one)]
        return list(zip(terms, weights / norms, strict=True)), target - columns @ weights

    def residuals(scaled: np.ndarray) -> np.ndarray:
        return solved(*(scaled * sizes).tolist())[1].copy()

    best = start / sizes
    if 0 < len(start) < len(target):
        limits = {"maxfev": 12 * (1 + len(start)) ** 2, "ftol": 1e-4, "gtol": 1e-15, "xtol": 1e-12}
        best = leastsq(residuals, best, full_output=True, **limits)[0]
    fitted = solved(*(best * sizes).tolist())[0]
    if any(has_pole(t, regression.arguments) for t, _ in fitted):
        return None
    return law(t._replace(coefficient=float(weight)) for t, weight in fitted) or None
