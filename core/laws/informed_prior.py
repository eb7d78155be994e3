"""What the known equations suggest about the unknown ones.

A model written in natural units has coefficients of 1 throughout, and an interaction that one
equation has usually acts on its other party too. Each hint is mixed with the plain prior, so a law
that ignores it loses at most about a nat. In any other units no number is special, so 1 and -1 are
favoured only where the known equations have them, or the user asks.
"""

import math
from collections.abc import Container, Iterable, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from hode.core.expression.tree import Name, names, walk
from hode.core.laws.canonical import expand
from hode.core.laws.grammar import MEAN_TERMS, Grammar
from hode.core.laws.terms import Shape, Structure
from hode.core.model.system import Model, Unknown

_UNIT_PRIOR = (0.5, 1.0)  # a beta prior on the share of unit coefficients: they come together
_ALIKE = 0.7  # the chance that the unknown laws are written like the known ones
_REPEATED = 0.25  # the chance that a term is one of the known interactions
_SHARED_COST = 3.0  # nats, of a function that another law has too: a flux from one state to another
_MOST_NODES = 200  # of an equation that is multiplied out


class InformedPrior(NamedTuple):
    """The prior from the known equations: their unit coefficients and their interactions."""

    favours_units: bool
    units: int  # known coefficients that are 1 or -1
    others: int  # known coefficients that are not 1 or -1
    interactions: frozenset[Shape]

    def unit_cost(self, units: int, coefficients: int) -> float:
        """Return the cost in nats of saying which coefficients are exactly 1, and which -1."""
        if not self.favours_units:
            return 0.0
        return _unit_cost(self.units, self.others, units, coefficients)

    def shape_cost(self, unknown: Unknown, shape: Shape, elsewhere: Container[Shape] = ()) -> float:
        """Return the negative log prior of a term's shape.

        It favours known interactions, and the shapes that other laws have `elsewhere`.
        """
        cost = _shape_cost(self.interactions, unknown, shape)
        return min(cost, _SHARED_COST) if shape in elsewhere else cost

    def structure_cost(self, unknowns: Sequence[Unknown], structure: Structure) -> float:
        """Return the negative log prior of the shapes of all laws."""
        cost, earlier = 0.0, set[Shape]()
        for unknown, shapes in zip(unknowns, structure, strict=True):
            cost += sum(self.shape_cost(unknown, shape, earlier) for shape in shapes)
            earlier |= with_functions(shapes)
        return cost


def with_functions(shapes: Iterable[Shape]) -> set[Shape]:
    """Return the shapes that are no monomials."""
    return {shape for shape in shapes if not all(isinstance(form, Name) for form in shape)}


@cache
def informed_prior(model: Model) -> InformedPrior:
    """Return the prior that a model's known equations suggest.

    An equation such as x: v only defines a state, and does not count.
    """
    unknowns = {unknown.name for unknown in model.unknowns}
    estimates = set(map(Name, [*(e.name for e in model.estimated), *model.covariates]))
    units, others, interactions = 0, 0, set()
    for equation in model.equations:
        if isinstance(equation, Name) or any(islice(walk(equation), _MOST_NODES, None)):
            continue
        for term in expand(equation) or ():
            if unknowns.isdisjoint(name for form in term.shape for name in names(form)):
                shape = tuple(form for form in term.shape if form not in estimates)
                unit = abs(term.coefficient) == 1 and shape == term.shape
                units, others = units + unit, others + (not unit)
                if len(set(shape)) > 1:
                    interactions.add(shape)
    favoured = units > 0 if model.unit_coefficients is None else model.unit_coefficients
    return InformedPrior(favoured, units, others, frozenset(interactions))


@lru_cache(maxsize=2**16)
def _shape_cost(interactions: frozenset[Shape], unknown: Unknown, shape: Shape) -> float:
    """Return `InformedPrior.shape_cost`, from a mixture of the plain prior and the interactions."""
    plain = Grammar.of(unknown.arguments, unknown.vocabulary).cost(shape)
    within = _within(interactions, unknown.arguments)
    if not within:
        return plain
    if shape not in within:
        return plain - math.log1p(-_REPEATED)
    repeated = MEAN_TERMS * _REPEATED / len(within)
    return -math.log((1 - _REPEATED) * math.exp(-plain) + repeated)


@cache
def _within(shapes: frozenset[Shape], arguments: tuple[str, ...]) -> frozenset[Shape]:
    """Return the shapes whose factors are all among these arguments."""
    return frozenset(shape for shape in shapes if set(shape) <= set(map(Name, arguments)))


@cache
def _unit_cost(known_units: int, known_others: int, units: int, coefficients: int) -> float:
    """Return `InformedPrior.unit_cost`, from a mixture of two beta-binomial priors.

    One is updated by the counts of the known equations, and the other is not.
    """

    def chance(a: float, b: float) -> float:
        return math.exp(_log_beta(a + units, b + coefficients - units) - _log_beta(a, b))

    a, b = _UNIT_PRIOR
    mixture = (1 - _ALIKE) * chance(a, b) + _ALIKE * chance(a + known_units, b + known_others)
    return units * math.log(2) - math.log(mixture)


def _log_beta(a: float, b: float) -> float:
    """Return the logarithm of Euler's beta function."""
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
