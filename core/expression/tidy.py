"""Fold constants and signs. Terms keep the order and the brackets that their author gave them."""

import math
from collections.abc import Iterable

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import DELAY, Call, Expr, Number, call, chain

_ONE = Number(1.0)


def tidy(expr: Expr) -> Expr:
    """Return the expression with its constants and signs folded, and zero terms dropped."""
    if not isinstance(expr, Call):
        return expr
    node = Call(expr.op, tuple([tidy(arg) for arg in expr.args]))
    if node.op == DELAY:
        return node.args[0] if node.args[1] == Number(0.0) else node
    if all(isinstance(arg, Number) for arg in node.args):
        return Number(float(evaluate(node, {})))
    if node.op == "**" and node.args[1] == _ONE:
        return node.args[0]
    if node.op in ("+", "-", "neg", "*", "/"):
        return _sum(_summands(node, 1.0))
    return node


def total(terms: Iterable[Expr]) -> Expr:
    """Return the tidy sum of `terms`."""
    return tidy(chain("+", [Number(0.0), *terms]))


def _summands(expr: Expr, sign: float) -> list[tuple[float, list[Expr], list[Expr]]]:
    """Return each summand as its coefficient, its numerator's factors and its denominator's."""
    match expr:
        case Call("+" | "-" as op, (left, right)):
            return _summands(left, sign) + _summands(right, sign if op == "+" else -sign)
        case Call("neg", (operand,)):
            return _summands(operand, -sign)
    coefficient, above, below = _factors(expr)
    if abs(coefficient) == 1 and len(above) == 1 and not below and above[0] != expr:
        return _summands(above[0], sign * coefficient)
    return [(sign * coefficient, above, below)]


def _factors(expr: Expr) -> tuple[float, list[Expr], list[Expr]]:
    """Return a product as its coefficient, its numerator's factors and its denominator's."""
    match expr:
        case Number(value):
            return value, [], []
        case Call("neg", (operand,)):
            coefficient, above, below = _factors(operand)
            return -coefficient, above, below
        case Call("*" | "/" as op, (left, right)):
            (a, above_a, below_a), (b, above_b, below_b) = _factors(left), _factors(right)
            if op == "*":
                return a * b, above_a + above_b, below_a + below_b
            return a / b if b else math.nan, above_a + below_b, below_a + above_b
    return 1.0, [expr], []


def _sum(summands: list[tuple[float, list[Expr], list[Expr]]]) -> Expr:
    """Return the tree of a sum, without the summands whose coefficient is 0."""
    result: Expr | None = None
    for coefficient, above, below in summands:
        if coefficient == 0:
            continue
        if result is None:
            result = _product(coefficient, above, below)
        else:
            op = "-" if coefficient < 0 else "+"
            result = call(op, result, _product(abs(coefficient), above, below))
    return Number(0.0) if result is None else result


def _product(coefficient: float, above: list[Expr], below: list[Expr]) -> Expr:
    """Return the tree of one summand, leaving out a coefficient of 1."""
    if abs(coefficient) != 1 or not above:
        above = [Number(coefficient), *above]
    elif coefficient < 0:
        above = [call("neg", above[0]), *above[1:]]
    return chain("/", [chain("*", above), *below])
