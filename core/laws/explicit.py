"""Systems as people read them: solved for their time derivatives, or implicit where they resist."""

from collections.abc import Sequence
from typing import NamedTuple

from hode.core.config.discovery import Discovery
from hode.core.expression.tidy import tidy, total
from hode.core.expression.tree import Expr, Name, call
from hode.core.laws.relations import Relation, System
from hode.core.laws.terms import Term, spell
from hode.core.laws.tokens import named, spatial_derivatives


class ExplicitSystem(NamedTuple):
    """A system solved for its time derivatives, as far as it can be."""

    rates: dict[str, Expr]  # by the name of the time derivative
    implicit: list[Expr]  # each is zero

    def of_states(self, discovery: Discovery) -> dict[str, Expr]:
        """Return each state's rate, where that is solved for or is itself a state."""
        known = {state: Name(state) for state in discovery.states} | self.rates
        rates = {state: discovery.rate_of(state) for state in discovery.states}
        return {state: known[rate] for state, rate in rates.items() if rate in known}


def solve_system(discovery: Discovery, system: System) -> ExplicitSystem:
    """Return the system with each equation solved for its time derivative where possible."""
    order, solved = token_order(discovery), ExplicitSystem({}, [])
    for rate, relation in zip(discovery.rates, system, strict=True):
        tree = None if rate in discovery.variables else _isolate(relation, rate, order)
        if tree is None:
            solved.implicit.append(_residual(relation, order))
        else:
            solved.rates[rate] = tree
    return solved


def token_order(discovery: Discovery) -> list[str]:
    """Return the names of the tokens, in the order in which factors are printed."""
    every, axes = discovery.with_external.variables, discovery.calculus.axes
    derivatives = [n for v in every for n in spatial_derivatives(discovery, v)]
    first = axes if discovery.calculus.space else ()  # in a field, they are part of a coefficient
    plain = (*first, *discovery.external, *discovery.states, *axes)
    return list(dict.fromkeys([*plain, *discovery.rates, *derivatives]))


def _residual(relation: Relation, order: Sequence[str]) -> Expr:
    """Return the expression that a relation sets to zero: its lead minus its law."""
    moved = spell([t._replace(coefficient=-t.coefficient) for t in relation.law], order)
    return total([spell([Term(1.0, relation.lead)], order), moved])


def _isolate(relation: Relation, rate: str, order: Sequence[str]) -> Expr | None:
    """Return the relation solved for `rate`, or None unless it is linear in `rate`."""
    [factor], terms = named(rate), [Term(-1.0, relation.lead), *relation.law]
    if max(t.factors.count(factor) for t in terms) != 1:
        return None
    below = [Term(c, tuple(f for f in fs if f != factor)) for c, fs, _ in terms if factor in fs]
    size = below[0].coefficient
    above = [Term(-c / size, fs) for c, fs, _ in terms if factor not in fs]
    if not above and len(below) > 1:
        return None  # it is the other factor that vanishes
    scaled = [Term(c / size, fs) for c, fs, _ in below]
    return tidy(call("/", spell(above, order), spell(scaled, order)))
