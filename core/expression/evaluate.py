"""Evaluate a tree on numbers or arrays, with NumPy or anything that has its interface."""

import operator
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from hode.core.expression.tree import DELAY, Call, Expr, Name, delayed_name

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "neg": operator.neg,
}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_ARRAY_NAMES = {"/": "divide", "min": "minimum", "max": "maximum"}


def apply(op: str, args: list[Any], xp: ModuleType) -> Any:
    """Return the result of one operation on its arguments.

    `sqrt` and any other positive power that is not whole are 0 below zero, as where a tank has run
    empty. Their slopes stay finite there.
    """
    if op in _ARITHMETIC:
        return _ARITHMETIC[op](*args)
    if op in _COMPARISONS:  # what is undefined stays so
        return xp.where(xp.isnan(args[0]) | xp.isnan(args[1]), xp.nan, _COMPARISONS[op](*args))
    if op == "sqrt":
        empty = args[0] <= 0
        return xp.where(empty, 0.0, xp.sqrt(xp.where(empty, 1.0, args[0])))
    if op == "**":
        base, exponent = args
        if isinstance(exponent, float) and exponent.is_integer() and abs(exponent) < 100:
            return xp.asarray(base) ** int(exponent)
        if xp is np and np.asarray(base > 0).all():  # far the commonest case
            return np.power(base, exponent, dtype=float)
        whole, vanishes = exponent == xp.round(exponent), (base == 0) & (exponent > 0)
        below = xp.where(whole, 1 - 2 * (xp.round(exponent) % 2), xp.where(exponent > 0, 0, xp.nan))
        size = xp.power(xp.where(vanishes, 1.0, xp.abs(base)), exponent)
        return xp.where(vanishes, 0.0, xp.where(base < 0, below, 1.0) * size)
    return getattr(xp, _ARRAY_NAMES.get(op, op))(*args)


@np.errstate(all="ignore")
def evaluate(expr: Expr, values: Mapping[str, Any], xp: ModuleType = np) -> Any:
    """Return the value of `expr`; NaN or infinite, without a warning, outside a domain."""
    return _value(expr, values, xp)


def _value(node: Expr, values: Mapping[str, Any], xp: ModuleType) -> Any:
    """Return the value of one node.

    As a recursive closure, this would hold large `values` until the next garbage collection.
    """
    if isinstance(node, Call):
        if node.op == DELAY:
            return values[delayed_name(node)]
        return apply(node.op, [_value(arg, values, xp) for arg in node.args], xp)
    return values[node.name] if isinstance(node, Name) else node.value
