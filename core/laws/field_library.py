"""The terms that are always tried for a field, whatever the evolution finds."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, islice

import numpy as np

from hode.core.data.field import Axes, Field
from hode.core.expression.tree import Expr, Name, names
from hode.core.laws.argument_range import ArgumentRange
from hode.core.laws.motifs import MOTIFS
from hode.core.laws.own_motifs import own_forms, starts_of
from hode.core.laws.terms import Factor
from hode.core.laws.tokens import Product, Tokens, named, product_of

_MOST_MONOMIALS = 120  # without a derivative; the lowest degrees come first
_FEW_PAIRS = 40  # of a variable and a derivative, up to which derivatives get quadratic factors
_WAVE_SPACING = 1.5  # radians over an axis
_MOST_WAVES = 60  # frequencies for each function of an axis
_SAMPLE = 200  # points at which the starts of a user's token are chosen


def field_library(tokens: Tokens, field: Field) -> list[Product]:
    """Return the fixed library of terms for a field.

    It holds monomials, alone and times a derivative; products of two first derivatives; functions
    by themselves; and the linear terms times a power of a coordinate.
    """
    discovery, order = tokens.discovery, tokens.calculus.order
    plain = [*discovery.states, *discovery.external, *dict(discovery.user_tokens)]
    if "coordinates" in discovery.vocabulary.families and not discovery.vocabulary.autonomous:
        plain += field.axes

    def monomials(most: int) -> Iterator[tuple[str, ...]]:
        for degree in range((most if len(plain) == 1 else min(most, 3)) + 1):
            yield from combinations_with_replacement(plain, degree)

    derivatives = [name for name in tokens.derivatives if name not in plain]
    highest = max(discovery.vocabulary.power, 3)
    found = [named(*m) for m in islice(monomials(highest), _MOST_MONOMIALS)]
    for name in derivatives:
        degree = 2 if order(name) <= 2 and len(plain) * len(derivatives) <= _FEW_PAIRS else 1
        found += [named(*m, name) for m in monomials(degree)]
    slopes = [name for name in derivatives if order(name) == 1]
    found += [named(*pair) for pair in combinations_with_replacement(slopes, 2)]
    for form in (f for family in tokens.families for f in family.forms if not isinstance(f, Name)):
        if form not in tokens.ranges:
            found.append((Factor(form),))
        found += [(wave,) for wave in _waves(tokens, field.axes, form)[:_MOST_WAVES]]
    for own in own_forms(discovery.vocabulary):
        every = field.arrays | dict(zip(field.axes, np.ix_(*field.axes.values()), strict=True))
        points = np.random.default_rng(0).integers(field.shape, size=(_SAMPLE, len(field.shape))).T
        sample = {name: np.broadcast_to(x, field.shape)[*points] for name, x in every.items()}
        found += [(Factor(own, constants),) for constants in starts_of(own, sample)]
    for axis in field.axes if "coordinates" in discovery.vocabulary.families else ():
        powers = [named(axis), named(axis, axis), *_of_motif("reciprocal", axis, field.axes)]
        found += [product_of([*power, *term]) for power in powers for term in _linear(tokens)]
    return [product for product in dict.fromkeys(found) if tokens.admits(product)]


def varying_terms(tokens: Tokens, axes: Axes, others: Sequence[Product]) -> list[Product]:
    """Return the linear terms and some `others`, each times a function of one coordinate."""
    if "coordinates" not in tokens.discovery.vocabulary.families:
        return []
    factors: list[Product] = []
    for form in tokens.ranges:
        factors += [
            (x,) for x in _waves(tokens, axes, form)[: _MOST_WAVES // len(tokens.calculus.space)]
        ]
    for axis in axes:
        factors += [named(*[axis] * power) for power in (1, 2, 3)]
        factors += [x for m in ("exponential", "inverse square") for x in _of_motif(m, axis, axes)]
    terms = dict.fromkeys([*_linear(tokens), *others])
    found = (product_of([*factor, *term]) for term in terms for factor in factors)
    return [product for product in dict.fromkeys(found) if tokens.admits(product)]


def _linear(tokens: Tokens) -> list[Product]:
    """Return the terms of a linear equation of second order, which has a source too."""
    discovery = tokens.discovery
    low = (name for name in tokens.derivatives if 0 < discovery.calculus.order(name) <= 2)
    return [(), *map(named, (*discovery.states, *low))]


def _waves(tokens: Tokens, axes: Axes, form: Expr) -> list[Factor]:
    """Return a wave along an axis at a grid of frequencies; nothing for any other form."""
    along = [axes[name] for name in names(form) if name in axes]
    if not (along and form in tokens.ranges):
        return []
    low, high = tokens.ranges[form]
    grid = np.arange(low, high * (1 + 1e-9), _WAVE_SPACING / np.ptp(along[0]))
    return [Factor(form, (frequency,)) for frequency in grid.tolist()]


def _of_motif(name: str, axis: str, axes: Axes) -> list[Product]:
    """Return a motif of one formula in a coordinate, at each of its starts."""
    motif = next(one for one in MOTIFS if one.name == name)
    starts = motif.starts_in((axis,), {axis: ArgumentRange(axis, axes)})
    return [(Factor(motif.forms((axis,))[0], constants),) for constants in starts]
