"""A small computer algebra: like terms and like factors are collected, and nothing is expanded.

A collected tree has sums and products of any number of operands, in a fixed order with the number
first. Differences and quotients are sums and powers. The rules are those that SymPy applies by
itself, which is too slow to import and to run in a search.
"""

import math
from collections.abc import Iterable
from fractions import Fraction

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Call, Expr, Number

_ONE, _MINUS_ONE = Number(1.0), Number(-1.0)
# The factor that a negative number inside a function becomes outside it.
_PARITY = {"sin": -1.0, "tanh": -1.0, "cos": 1.0}
# The exponent of a square root. Its type tells x*sqrt(x) from x**1.5, whose exponent may be fitted.
HALF = Fraction(1, 2)


def collected(tree: Expr) -> Expr:
    """Return the collected form of a tree.

    A constant part that has no real value raises an `ArithmeticError` or a `ValueError`.
    """
    if not isinstance(tree, Call):
        return tree
    first, *rest = args = [collected(arg) for arg in tree.args]
    match tree.op, rest:
        case "+", _:
            return add(args)
        case "*", _:
            return multiply(args)
        case "neg", _:
            return multiply([_MINUS_ONE, first])
        case "-", [second]:
            return add([first, multiply([_MINUS_ONE, second])])
        case "/", [second]:
            return multiply([first, power(second, -1)])
        case "**", [Number(exponent)]:
            return power(first, int(exponent) if exponent % 1 == 0 else exponent)
        case "sqrt", _:
            return power(first, HALF)
    if all(isinstance(arg, Number) for arg in args):
        if not math.isfinite(value := float(evaluate(Call(tree.op, tuple(args)), {}))):
            raise ValueError(f"{tree.op} has no value here")
        return Number(value)
    return Call(tree.op, tuple(args)) if rest else _function(tree.op, first)


def operands(op: str, expr: Expr) -> tuple[Expr, ...]:
    """Return the operands of an `op`; any other expression is its own only operand."""
    return expr.args if isinstance(expr, Call) and expr.op == op else (expr,)


def add(parts: Iterable[Expr]) -> Expr:
    """Return the collected sum of collected expressions."""
    coefficients: dict[Expr, float] = {}
    for part in parts:
        for coefficient, rest in map(_coefficient, operands("+", part)):
            coefficients[rest] = coefficients.get(rest, 0.0) + coefficient
    order = sorted(coefficients, key=repr)
    summands = [_scaled(coefficients[rest], rest) for rest in order if coefficients[rest]]
    return _joined("+", summands, Number(0.0))


def multiply(parts: Iterable[Expr]) -> Expr:
    """Return the collected product of collected expressions."""
    coefficient, exponents = 1.0, dict[Expr, float | Fraction]()
    for factor in (factor for part in parts for factor in operands("*", part)):
        if isinstance(factor, Number):
            coefficient *= factor.value
        else:
            base, exponent = _base(factor)
            exponents[base] = exponents.get(base, 0) + exponent
    factors = [power(base, exponents[base]) for base in sorted(exponents, key=repr)]
    factors = [factor for factor in factors if factor != _ONE]
    if any(isinstance(one, Number) or len(operands("*", one)) > 1 for one in factors):
        return multiply([Number(coefficient), *factors])  # a root of a product became whole
    return _scaled(coefficient, _joined("*", factors, _ONE))


def power(base: Expr, exponent: float | Fraction) -> Expr:
    """Return the collected power of a collected expression."""
    if exponent in (0, 1):
        return base if exponent else _ONE
    if isinstance(base, Number):
        return Number(math.pow(base.value, exponent))
    whole, (coefficient, rest) = exponent % 1 == 0, _coefficient(base)
    if whole and len(factors := operands("*", base)) > 1:
        return multiply([power(factor, exponent) for factor in factors])
    if abs(coefficient) != 1:
        signed = _scaled(math.copysign(1.0, coefficient), rest)
        return _scaled(math.pow(abs(coefficient), exponent), power(signed, exponent))
    match base:
        case Call("exp", (inner,)):
            return _function("exp", _scaled(float(exponent), inner))
        case Call("**", (inner, Number(before))) if whole or abs(before) < 1:
            return power(inner, before * exponent)
    return Call("**", (base, Number(int(exponent) if whole else exponent)))  # type: ignore[arg-type]


def _function(op: str, inner: Expr) -> Expr:
    """Return a function of one collected expression, with the factors that can stand outside."""
    coefficient, rest = _coefficient(inner)
    if op == "abs":
        return _scaled(abs(coefficient), Call(op, operands(op, rest)))
    if op in _PARITY and coefficient < 0:
        return _scaled(_PARITY[op], Call(op, (_scaled(-coefficient, rest),)))
    if op != "exp":
        return Call(op, (inner,))
    inside: list[Expr] = []
    outside: list[Expr] = []
    for summand in operands("+", inner):
        match _coefficient(summand):
            case shift, Number():
                outside.append(Number(math.exp(shift)))
            case exponent, Call("log", (base,)):
                outside.append(power(base, exponent))
            case _:
                inside.append(summand)
    exponential = Call(op, (_joined("+", inside, _ONE),)) if inside else _ONE
    return multiply([*outside, exponential]) if outside else exponential


def _coefficient(expr: Expr) -> tuple[float, Expr]:
    """Return the number that multiplies a collected expression, and the rest of it."""
    first, *rest = operands("*", expr)
    return (first.value, _joined("*", rest, _ONE)) if isinstance(first, Number) else (1.0, expr)


def _base(factor: Expr) -> tuple[Expr, float | Fraction]:
    """Return the base and the exponent of a factor. Those of exp(c*x) are exp(x) and c."""
    match factor:
        case Call("**", (base, Number(exponent))):
            return base, exponent
        case Call("exp", (inner,)):
            coefficient, rest = _coefficient(inner)
            return Call("exp", (rest,)), coefficient
    return factor, 1


def _scaled(coefficient: float, expr: Expr) -> Expr:
    """Return a collected expression times a number, which is distributed over a sum."""
    if coefficient == 1:
        return expr
    if len(summands := operands("+", expr)) > 1:
        return add([_scaled(coefficient, summand) for summand in summands])
    own, rest = _coefficient(expr)
    if (product := coefficient * own) == 0 or rest == _ONE:
        return Number(product)
    return rest if product == 1 else Call("*", (Number(product), *operands("*", rest)))


def _joined(op: str, parts: list[Expr], empty: Expr) -> Expr:
    """Return the sum or the product of operands that are already in order."""
    return Call(op, tuple(parts)) if len(parts) > 1 else parts[0] if parts else empty
