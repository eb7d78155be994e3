"""The token library: every term that is tried by regression, evaluated along a trajectory."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from hode.core.errors import ComputationError
from hode.core.expression.tree import Name
from hode.core.laws.constraints import has_form
from hode.core.laws.functions import compounds, functions
from hode.core.laws.monomials import monomials
from hode.core.laws.prior import shape_cost
from hode.core.laws.terms import Factor, Shape, Term, term
from hode.core.model.system import OPERATORS, Vocabulary

QUADRATIC, POLYNOMIAL, EVERYTHING = range(3)  # nested tiers, each of which is searched by itself

_MOST_ARGUMENTS_FOR_PRODUCTS = 8  # beyond this, functions are multiplied only by their own argument
_MOST_ARGUMENTS_FOR_COMPOUNDS = 4  # beyond this, the library has no `compounds`
_EVERY_FAMILY = Vocabulary()


class Library(NamedTuple):
    """Candidate terms, each with its values, its prior cost in nats and its tier."""

    terms: list[Term]  # with coefficient 1
    shapes: list[Shape]
    values: np.ndarray  # (terms, points)
    costs: np.ndarray
    tiers: np.ndarray


def build_library(
    arguments: Mapping[str, np.ndarray], points: int, vocabulary: Vocabulary = _EVERY_FAMILY
) -> Library:
    """Return every term that the vocabulary allows, evaluated at the arguments.

    Terms of one shape come in the order of their constants.
    """
    plain = vocabulary.plain(arguments)
    # Every function of a switch, which takes two values, is a linear one.
    switches = {name for name, x in arguments.items() if len(np.unique(x)) == 2}
    entries: list[tuple[Term, np.ndarray, int]] = []

    @cache
    def monomial(names: tuple[str, ...]) -> tuple[tuple[Factor, ...], np.ndarray]:
        product = term(Factor(Name(name)) for name in names)
        return product.factors, product.values(arguments) * np.ones(points)

    def vanishes(names: tuple[str, ...], extra: tuple[Factor, ...]) -> bool:
        product = Term(1.0, monomial(names)[0] + extra)
        return has_form(vocabulary, product.expression(), arguments)

    def add(
        names: tuple[str, ...], extra: tuple[Factor, ...], values: np.ndarray, tier: int
    ) -> None:
        if vocabulary.zeros and not (extra and vanishes(names, extra)):
            names = vocabulary.completed(names)
        factors, scale = monomial(names)
        entries.append((Term(1.0, factors + extra), values * scale, tier))

    for degree in range(max(vocabulary.power, 3) + 1):
        tier = QUADRATIC if degree <= 2 else POLYNOMIAL if degree == 3 else EVERYTHING
        for names in monomials(plain, degree):
            if all(names.count(n) <= (1 if n in switches else vocabulary.power) for n in names):
                add(names, (), np.ones(points), tier)
    inner = {
        name: x for name, x in arguments.items() if name not in (*vocabulary.user_tokens, *switches)
    }
    with np.errstate(all="ignore"):
        for name in inner:
            if len(plain) <= _MOST_ARGUMENTS_FOR_PRODUCTS:
                others = plain
            else:
                others = [name] if name in plain else []
            for factor, numerators in functions(name, inner, vocabulary):
                values = factor.values(arguments)
                for names in _multipliers(name, numerators, tuple(others)):
                    add(names, (factor,), values, EVERYTHING)
        inner = {name: x for name, x in inner.items() if name in plain}
        if len(inner) <= _MOST_ARGUMENTS_FOR_COMPOUNDS:
            for compound in map(term, compounds(inner, vocabulary)):
                add((), compound.factors, compound.values(arguments), EVERYTHING)
        entries = [entry for entry in entries if 0 < entry[1].dot(entry[1]) < np.inf]
    if vocabulary.zeros or vocabulary.operators != OPERATORS:
        allowed = (e for e in entries if has_form(vocabulary, e[0].expression(), arguments))
        firsts: dict[Term, tuple[Term, np.ndarray, int]] = {}
        for entry in allowed:
            firsts.setdefault(entry[0], entry)
        entries = list(firsts.values())
    if not entries:
        raise ComputationError("an unknown is stated to be zero all along the training data")
    terms, columns, tiers = zip(*entries, strict=True)
    shapes = [t.shape for t in terms]
    costs = [shape_cost(shape, len(plain)) for shape in shapes]
    return Library(list(terms), shapes, np.array(columns), np.array(costs), np.array(tiers))


@lru_cache(maxsize=1024)
def _multipliers(
    name: str, numerators: tuple[int, ...], others: tuple[str, ...]
) -> tuple[tuple[str, ...], ...]:
    """Return the monomials that go with a function of `name`: a power of it, and one other."""
    further = [(), *((other,) for other in others if numerators or other != name)]
    powers = [(name,) * power for power in numerators or [0]]
    return tuple(dict.fromkeys(tuple(sorted(p + f)) for p in powers for f in further))
