"""Candidate laws: sums of terms, each a coefficient times a product of factors."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tidy import total
from hode.core.expression.tree import (
    TIME,
    Expr,
    Name,
    Number,
    call,
    chain,
    names,
    substitute,
    weight_name,
)


class Factor(NamedTuple):
    """An argument, or a function of arguments whose constants are named by `weight_name`."""

    form: Expr
    constants: tuple[float, ...] = ()

    def values(self, arguments: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the factor's values at the arguments."""
        if isinstance(self.form, Name):
            return arguments[self.form.name]
        slots = {weight_name(i): constant for i, constant in enumerate(self.constants)}
        return evaluate(self.form, ChainMap(slots, arguments))  # type: ignore[arg-type]


Shape = tuple[Expr, ...]  # a term without its numbers


class Term(NamedTuple):
    """A coefficient times a product of factors."""

    coefficient: float
    factors: tuple[Factor, ...]
    unit: bool = False  # the coefficient is exactly 1 or -1, and is not fitted

    @property
    def shape(self) -> Shape:
        """The forms of the factors, without their constants."""
        return tuple([factor.form for factor in self.factors])

    @property
    def numbers(self) -> list[float]:
        """The coefficient, followed by the constants of the factors."""
        return [self.coefficient] + [c for factor in self.factors for c in factor.constants]

    def with_numbers(self, numbers: Iterator[float]) -> "Term":
        """Return this term with its numbers taken from the front of `numbers`."""
        coefficient = float(next(numbers))
        factors = tuple(
            Factor(form, tuple(float(next(numbers)) for _ in constants))
            for form, constants in self.factors
        )
        return Term(coefficient, factors, self.unit)

    def expression(self, numbers: Iterator[Expr] | None = None) -> Expr:
        """Return the term as an expression, with any `numbers` in place of its numbers."""
        numbers = numbers or map(Number, self.numbers)
        parts = [next(numbers)]
        for (form, constants), power in Counter(self.factors).items():
            if isinstance(form, Name):
                parts.append(form if power == 1 else call("**", form, power))
                continue
            for _ in range(power):
                slots = {weight_name(i): next(numbers) for i in range(len(constants))}
                parts.append(substitute(form, slots))
        return chain("*", parts)

    @np.errstate(all="ignore")
    def values(self, arguments: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the term's values at the arguments; a number if it has no factors."""
        product: Any = self.coefficient
        for factor in self.factors:
            product = product * factor.values(arguments)
        return product


Law = tuple[Term, ...]
Candidate = tuple[Law, ...]  # one law for each unknown
Structure = tuple[tuple[Shape, ...], ...]


@cache
def _order(form: Expr) -> tuple[bool, str]:
    """Return the key that sorts factors: plain arguments first, then functions."""
    return not isinstance(form, Name), repr(form)


def term(factors: Iterable[Factor], coefficient: float = 1.0) -> Term:
    """Return a term with its factors in canonical order, so that equal shapes compare equal."""
    return Term(coefficient, tuple(sorted(factors, key=lambda factor: _order(factor.form))))


def law(terms: Iterable[Term]) -> Law:
    """Return the terms as a law, in canonical order with the simple ones first."""
    return tuple(sorted(terms, key=lambda t: (len(t.factors), [_order(f) for f, _ in t.factors])))


def structure(candidate: Candidate) -> Structure:
    """Return the shapes of a candidate's terms, law by law."""
    return tuple(tuple(t.shape for t in one) for one in candidate)


@cache
def arguments_of(shape: Shape) -> tuple[str, ...]:
    """Return the arguments in a term, without its constants."""
    found = (name for form in shape for name in names(form) if not name.startswith("#"))
    return tuple(dict.fromkeys(found))


def all_terms(candidate: Candidate) -> list[Term]:
    """Return the terms of all of a candidate's laws."""
    return [t for one in candidate for t in one]


def is_polynomial(terms: Iterable[Term]) -> bool:
    """Whether none of the terms has a function."""
    return all(isinstance(form, Name) for one in terms for form in one.shape)


def is_timed(candidate: Candidate) -> bool:
    """Whether any term of a candidate holds the time."""
    return any(TIME in arguments_of(t.shape) for t in all_terms(candidate))


def expression(one: Law) -> Expr:
    """Return a law as the sum of its terms."""
    return total(t.expression() for t in one)


def spell(one: Iterable[Term], arguments: Sequence[str]) -> Expr:
    """Return a law's expression, with terms and factors in the user's order of the arguments."""
    order: dict[Expr, int] = {Name(name): i for i, name in enumerate(arguments)}

    def place(factor: Factor) -> int:
        return order.get(factor.form, len(order))

    terms = (t._replace(factors=tuple(sorted(t.factors, key=place))) for t in one)
    return expression(tuple(sorted(terms, key=lambda t: (len(t.factors), *map(place, t.factors)))))


def law_values(one: Law, arguments: Mapping[str, np.ndarray], points: int) -> np.ndarray:
    """Return a law's values at the arguments, as (points,)."""
    with np.errstate(all="ignore"):
        return sum((t.values(arguments) for t in one), np.zeros(points))


def count_numbers(terms: Iterable[Term]) -> int:
    """Return how many coefficients and inner constants the terms hold."""
    return sum(len(t.numbers) for t in terms)
