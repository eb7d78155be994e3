"""The terms that are always tried for a field, whatever the evolution finds."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, islice

import numpy as np

from hode.core.data.field import Field
from hode.core.expression.tree import Name, names
from hode.core.laws.own_motifs import own_forms, starts_of
from hode.core.laws.terms import Factor
from hode.core.laws.tokens import Product, Tokens, named

_MOST_MONOMIALS = 120  # without a derivative; the lowest degrees come first
_FEW_PAIRS = 40  # of a variable and a derivative, up to which derivatives get quadratic factors
_WAVE_SPACING = 1.5  # radians over an axis
_MOST_WAVES = 60  # frequencies for each function of an axis
_SAMPLE = 200  # points at which the starts of a user's token are chosen


def field_library(tokens: Tokens, field: Field) -> list[Product]:
    """Return the fixed library of terms for a field.

    It holds monomials, alone and times a derivative; products of two first derivatives; and
    functions by themselves.
    """
    discovery, order = tokens.discovery, tokens.discovery.calculus.order
    plain = [*discovery.states, *discovery.external, *dict(discovery.user_tokens)]
    if "coordinates" in discovery.vocabulary.families:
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
        elif axes := [field.axes[name] for name in names(form) if name in field.axes]:
            low, high = tokens.ranges[form]
            grid = np.arange(low, high * (1 + 1e-9), _WAVE_SPACING / np.ptp(axes[0]))[:_MOST_WAVES]
            found += [(Factor(form, (frequency,)),) for frequency in grid.tolist()]
    for own in own_forms(discovery.vocabulary):
        every = field.arrays | dict(zip(field.axes, np.ix_(*field.axes.values()), strict=True))
        points = np.random.default_rng(0).integers(field.shape, size=(_SAMPLE, len(field.shape))).T
        sample = {name: np.broadcast_to(x, field.shape)[*points] for name, x in every.items()}
        found += [(Factor(own, constants),) for constants in starts_of(own, sample)]
    return [product for product in dict.fromkeys(found) if tokens.admits(product)]
