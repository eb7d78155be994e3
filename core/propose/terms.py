"""Candidate laws: sums of terms, each a coefficient times a product of factors."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from hode.core.config.model import TIME
from hode.core.dynamics.program import weight_name
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tidy import total
from hode.core.expression.tree import Call, Expr, Name, Number, call, chain, names, substitute, walk

# The prior over structures, as lengths in nats. A term first says that it exists, then gives its
# degree, then picks one of the monomials of that degree, and then spells out each function.
_TERM_COST = 1.0
_DEGREE_SHARES = (0.2, 0.4, 0.3, 0.07, 0.02)  # from degree 0; each further one is a third as likely
_FUNCTION_COSTS = {"/": 2.5, "sin": 3.5, "cos": 3.5, "tanh": 4.0, "abs": 4.0}
_FUNCTION_COST = 3.0  # of any other: about one of twenty
# A wave of free frequency can mimic almost any short record, and is a rare law except in time.
_FREQUENCY_COST = 4.0
_OPERATOR_COST = 0.7  # a sum or a product inside a function


class Factor(NamedTuple):
    """An argument, or a function of arguments whose constants are named by `weight_name`."""

    form: Expr
    constants: tuple[float, ...] = ()


Shape = tuple[Expr, ...]  # a term without its numbers


class Term(NamedTuple):
    coefficient: float
    factors: tuple[Factor, ...]
    unit: bool = False  # the coefficient is exactly 1 or -1, and is not fitted

    @property
    def shape(self) -> Shape:
        return tuple(factor.form for factor in self.factors)

    @property
    def numbers(self) -> list[float]:
        return [self.coefficient, *(c for factor in self.factors for c in factor.constants)]

    def with_numbers(self, numbers: Iterator[float]) -> "Term":
        """This term with the next of `numbers` in place of its own."""
        coefficient = float(next(numbers))
        factors = tuple(
            Factor(form, tuple(float(next(numbers)) for _ in constants))
            for form, constants in self.factors
        )
        return Term(coefficient, factors, self.unit)

    def expression(self, numbers: Iterator[Expr] | None = None) -> Expr:
        numbers = numbers or map(Number, self.numbers)
        parts = [next(numbers)]
        for (form, constants), power in Counter(self.factors).items():
            if isinstance(form, Name):
                parts.append(form if power == 1 else call("**", form, power))
                continue
            for _ in range(power):
                own = {weight_name(i): next(numbers) for i in range(len(constants))}
                parts.append(substitute(form, own))
        return chain("*", parts)

    def values(self, arguments: Mapping[str, np.ndarray]) -> np.ndarray:
        return evaluate(self.expression(), arguments)


Law = tuple[Term, ...]
Candidate = tuple[Law, ...]  # one law for each unknown
Structure = tuple[tuple[Shape, ...], ...]


@cache
def _order(form: Expr) -> tuple[bool, str]:
    return not isinstance(form, Name), repr(form)


def term(factors: Iterable[Factor], coefficient: float = 1.0) -> Term:
    """A term whose factors are in the one order that makes equal shapes compare equal."""
    return Term(coefficient, tuple(sorted(factors, key=lambda factor: _order(factor.form))))


def law(terms: Iterable[Term]) -> Law:
    """Terms in a fixed order, simple ones first."""
    return tuple(sorted(terms, key=lambda t: (len(t.factors), [_order(f) for f in t.shape])))


def structure(candidate: Candidate) -> Structure:
    return tuple(tuple(t.shape for t in one) for one in candidate)


def all_terms(candidate: Candidate) -> list[Term]:
    return [t for one in candidate for t in one]


def expression(one: Law) -> Expr:
    return total(t.expression() for t in one)


@cache
def shape_cost(shape: Shape, arguments: int) -> float:
    """Minus the log prior of a term's shape, where the unknown has this many arguments."""
    arguments = max(arguments, 1)
    degree = sum(isinstance(form, Name) for form in shape)
    listed = min(degree, len(_DEGREE_SHARES) - 1)
    cost = _TERM_COST - math.log(_DEGREE_SHARES[listed] / 3 ** (degree - listed))
    cost += math.log(math.comb(arguments + degree - 1, degree))
    for node in (n for form in shape if not isinstance(form, Name) for n in walk(form)):
        if isinstance(node, Call):
            small_power = node.op == "**" and isinstance(node.args[1], Number)
            if node.op in ("+", "*") or small_power:
                cost += _OPERATOR_COST
            else:
                cost += _FUNCTION_COSTS.get(node.op, _FUNCTION_COST)
            if node.op in ("sin", "cos") and weight_name(0) in (inside := names(node)):
                cost += _FREQUENCY_COST * (TIME not in inside)
        elif isinstance(node, Name) and not node.name.startswith("#"):
            cost += math.log(arguments)
    return cost
