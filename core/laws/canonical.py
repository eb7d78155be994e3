"""From a free-form expression to a law whose numbers can be refitted."""

import math
from collections.abc import Collection, Iterable
from fractions import Fraction
from functools import reduce
from itertools import product

from hode.core.expression.algebra import HALF, collected, multiply, operands, power
from hode.core.expression.tree import (
    Call,
    Expr,
    Name,
    Number,
    call,
    chain,
    names,
    substitute,
    weight_name,
)
from hode.core.laws.hill import respelt
from hode.core.laws.terms import Factor, Law, Term, law, term

_FUNCTIONS = ("sin", "cos", "exp", "log", "tanh", "abs")
_MOST_DEGREE = 6  # of a whole power that is multiplied out


class _Unsupported(Exception):
    """The expression holds an operation that no term can express."""


def expand(tree: Expr) -> Law | None:
    """Return an expression as a law in canonical form, or None if it is no sum of terms.

    Products are multiplied out, and redundant constants are moved into the coefficients. Simple
    functions come out in the token library's spelling, so all sources agree on them.
    """
    try:
        return _merged(map(respelt, _terms(collected(tree))))
    except (_Unsupported, ValueError, ArithmeticError):
        return None


def _merged(terms: Iterable[Term]) -> Law:
    """Return the law of these terms, with like ones added up."""
    merged: dict[tuple[Factor, ...], float] = {}
    for one in terms:
        merged[one.factors] = merged.get(one.factors, 0.0) + one.coefficient
    return law(Term(c, factors) for factors, c in merged.items() if c)


def _terms(expr: Expr) -> list[Term]:
    """Return the terms of a collected expression multiplied out, with like ones not yet merged."""
    match expr:
        case Number(value):
            return [term([], float(value))]
        case Name() | Call("sin" | "cos" | "log" | "abs", (Name(),)):
            return [term([Factor(expr)])]
        case Call("+", summands):
            return [one for summand in summands for one in _terms(summand)]
        case Call("*", factors):
            sums = [operands("+", factor) for factor in factors]
            if max(map(len, sums)) == 1:
                return reduce(_multiply, map(_terms, factors))
            return [one for choice in product(*sums) for one in _terms(multiply(choice))]  # x/x
        case Call("**", (base, Number(exponent))):
            return _power(base, exponent)
        case Call("exp", (inner,)):
            inside = _merged(_terms(inner))
            scale = math.exp(sum(one.coefficient for one in inside if not one.factors))
            varying = [one for one in inside if one.factors]
            return [_function("exp", varying, scale) if varying else term([], scale)]
        case Call(op, (inner,)) if op in _FUNCTIONS:
            return [_function(op, _terms(inner))]
    raise _Unsupported


def _multiply(left: list[Term], right: list[Term]) -> list[Term]:
    """Return the terms of the product of two sums."""
    return [term(a.factors + b.factors, a.coefficient * b.coefficient) for a in left for b in right]


def _power(base: Expr, exponent: float | Fraction) -> list[Term]:
    """Return the terms of a power: multiplied out, or as a reciprocal, root or free power."""
    if exponent % 1 == 0 and 0 < exponent <= _MOST_DEGREE:
        return reduce(_multiply, [_terms(base)] * int(exponent))
    if exponent % 1 == 0 and -_MOST_DEGREE <= exponent < 0:
        *rest, last = _merged(map(respelt, _terms(power(base, -exponent))))
        scaled = [t._replace(coefficient=t.coefficient / last.coefficient) for t in rest]
        return [_function("/", [*scaled, Term(1.0, last.factors, True)], 1 / last.coefficient)]
    if isinstance(exponent, Fraction) and exponent.denominator == 2 and exponent > 1:
        return _multiply(_power(base, exponent - HALF), _power(base, HALF))
    bare = isinstance(operands("abs", base)[0], Name)
    inside = [one._replace(unit=bare) for one in _terms(base)]
    [(root, constants)] = _function("sqrt", inside).factors
    if exponent == HALF:
        return [term([Factor(root, constants)])]
    assert isinstance(root, Call)
    free = call("**", *root.args, Name(weight_name(len(constants))))
    return [term([Factor(free, (*constants, float(exponent)))])]


def _function(op: str, inside: list[Term], coefficient: float = 1.0) -> Term:
    """Return the term that applies `op` to a sum, whose numbers become inner constants.

    A unit coefficient inside gets no constant. The `op` "/" stands for the reciprocal.
    """
    constants: list[float] = []
    parts: list[Expr] = []
    for one in law(inside):
        numbers = one.numbers[1:] if one.unit else one.numbers
        slots = [Name(weight_name(len(constants) + i)) for i in range(len(numbers))]
        constants += numbers
        part = one.expression(iter([Number(1.0), *slots] if one.unit else slots))
        parts.append(_without_one(part))
    total = chain("+", parts)
    form = call("/", 1, total) if op == "/" else call(op, total)
    return term([Factor(form, tuple(constants))], coefficient)


def _without_one(factors: Expr) -> Expr:
    """Return a product without its leading factor of 1."""
    match factors:
        case ("*", (Number(1.0), rest)):
            return rest
        case ("*", (left, right)):
            return call("*", _without_one(left), right)
    return factors


def with_plain_constants(tree: Expr, arguments: Collection[str]) -> Law | None:
    """Return the law of a user's candidate, with each free constant at a start near 1."""
    free = (name for name in names(tree) if name not in arguments)
    return expand(substitute(tree, {name: Number(1.1 + k / 97) for k, name in enumerate(free)}))
