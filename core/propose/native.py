"""The native engine: the token library, ratios of polynomials, and Operon."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hode.core.expression.tree import walk
from hode.core.laws.grammar import Grammar
from hode.core.laws.library import EVERYTHING, POLYNOMIAL, QUADRATIC, build_library
from hode.core.laws.terms import Law, expression, law, law_values, term
from hode.core.propose import operon
from hode.core.propose.front import Front, FrontEntry, Target, pareto
from hode.core.propose.rational import ratios
from hode.core.propose.subsets import SubsetSearch, best_subsets
from hode.core.tasks import Tasks

# A learned rate is smooth, so its errors are worth about this many independent points.
_INDEPENDENT_POINTS = 15
_RATE_FLOOR = 1e-3  # of its size: a learned rate is no more accurate
_NEAR_UNIT = 0.05  # how far from 1 or -1 a coefficient may be, to be tried as that

Searches = tuple[tuple[int, int, int, int], ...]  # tier, largest subset, beam, kept of each size
WIDE = ((QUADRATIC, 6, 120, 5), (POLYNOMIAL, 6, 80, 3), (EVERYTHING, 4, 40, 4))
NARROW = ((QUADRATIC, 4, 60, 2), (POLYNOMIAL, 3, 30, 1), (EVERYTHING, 2, 20, 1))


def from_library(target: Target, searches: Searches) -> list[Law]:
    """Return the sparse laws that these searches of the token library find for a target."""
    library = build_library(target.arguments, len(target.values), target.vocabulary)
    laws = []
    for tier, *sizes in searches:
        index = np.flatnonzero(library.tiers <= tier)
        terms = [library.terms[i] for i in index]
        search = SubsetSearch(_INDEPENDENT_POINTS, _floor(target), *sizes)
        kinds = [library.shapes[i] for i in index]
        columns, costs = library.values[index], library.costs[index]
        for subset in best_subsets(columns, target.values, costs, kinds, search):
            pairs = zip(subset.columns, subset.coefficients, strict=True)
            laws.append(law(terms[j]._replace(coefficient=float(c)) for j, c in pairs))
    return laws


def free_form(targets: Sequence[Target], seed: int, tasks: Tasks) -> list[list[Law]]:
    """Return each target's laws beyond the library: ratios of polynomials, and Operon's."""
    laws = [
        ratios(target.arguments, target.values) if "rational" in target.vocabulary.families else []
        for target in targets
    ]
    if not operon.available():
        return laws
    jobs = [(target, operators) for target in targets for operators in operon.OPERATOR_SETS]
    evolved = iter(tasks("Evolving expressions", partial(_evolve, seed), jobs))
    return [found + [one for _ in operon.OPERATOR_SETS for one in next(evolved)] for found in laws]


def fronts(tasks: Tasks, label: str, targets: Sequence[Target], seed: int) -> list[Front]:
    """Return the native engine's Pareto front for each target.

    With `tasks` bound, this is an `Engine`.
    """
    sparse = tasks(label, partial(from_library, searches=WIDE), targets)
    found = []
    for target, listed, free in zip(targets, sparse, free_form(targets, seed, tasks), strict=True):
        constant = (term([], float(target.values.mean())),)
        laws = [constant, *listed, *free, *(_with_unit_coefficients(target, one) for one in listed)]
        found.append(pareto(_front_entry(target, one) for one in laws))
    return found


def description_length(target: Target, one: Law) -> float:
    """Return the length in nats of describing a target by a law: its residuals and its terms."""
    fitness = _INDEPENDENT_POINTS / 2 * np.log(_squares(target, one) + _floor(target))
    grammar = Grammar.of(target.arguments, target.vocabulary)
    return fitness + sum(grammar.cost(t.shape) for t in one)


def _with_unit_coefficients(target: Target, one: Law) -> Law:
    """Return the law with coefficients near 1 or -1 set to that, and the rest refitted.

    Unit coefficients save nodes.
    """
    near = [t for t in one if abs(abs(t.coefficient) - 1) < _NEAR_UNIT]
    held = tuple(t._replace(coefficient=float(np.sign(t.coefficient))) for t in near)
    free, points = [t._replace(coefficient=1.0) for t in one if t not in near], len(target.values)
    columns = np.reshape([law_values((t,), target.arguments, points) for t in free], (-1, points))
    rest = np.linalg.lstsq(columns.T, target.values - law_values(held, target.arguments, points))[0]
    refitted = (t._replace(coefficient=c) for t, c in zip(free, rest.tolist(), strict=True))
    return law([*held, *refitted])


def _front_entry(target: Target, one: Law) -> FrontEntry:
    """Return a law as an entry of a front."""
    tree = expression(one)
    return FrontEntry(len(list(walk(tree))), _squares(target, one) / len(target.values), tree)


@np.errstate(all="ignore")
def _squares(target: Target, one: Law) -> float:
    """Return a law's residual sum of squares, or infinity where it is undefined."""
    residuals = law_values(one, target.arguments, len(target.values)) - target.values
    return float(np.nan_to_num(residuals @ residuals, nan=np.inf, posinf=np.inf))


def _floor(target: Target) -> float:
    """Return the residual sum of squares below which a closer fit means nothing."""
    return _RATE_FLOOR**2 * float(target.values @ target.values) + 1e-300


def _evolve(seed: int, job: tuple[Target, str]) -> list[Law]:
    """Return Operon's laws for one target and set of operators, if free forms are allowed."""
    (arguments, values, vocabulary), operators = job
    if "free-form" not in vocabulary.families:
        return []
    return operon.evolve(arguments, values, operators, seed)
