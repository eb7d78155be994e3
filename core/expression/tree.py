"""The expression tree. Trees are immutable and hashable, so they can key a compilation."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

UNARY_FUNCTIONS = ("sin", "cos", "tan", "tanh", "sinh", "cosh", "exp", "log", "sqrt", "abs", "sign")
BINARY_FUNCTIONS = ("min", "max")
FUNCTIONS = UNARY_FUNCTIONS + BINARY_FUNCTIONS
COMPARISONS = ("<", "<=", ">", ">=")  # 1 where true, else 0
TIME = "t"
DELAY = "delay"  # of a signal, by a lag: it is written u(t - lag)


class Number(NamedTuple):
    """A numeric constant."""

    value: float


class Name(NamedTuple):
    """A reference to a named value, such as a state or a parameter."""

    name: str


class Call(NamedTuple):
    """One of `+ - * / **`, `neg`, `DELAY`, `COMPARISONS` or `FUNCTIONS`, with its arguments."""

    op: str
    args: tuple[Expr, ...]


Expr = Number | Name | Call


def call(op: str, *args: Expr | float) -> Call:
    """Return the node that applies `op` to these arguments, which may be plain numbers."""
    return Call(op, tuple(a if isinstance(a, tuple) else Number(float(a)) for a in args))


def chain(op: str, operands: Iterable[Expr]) -> Expr:
    """Return one or more operands, joined by `op` from the left."""
    return reduce(lambda left, right: Call(op, (left, right)), operands)


def walk(expr: Expr) -> Iterator[Expr]:
    """Yield every node, parents first."""
    stack = [expr]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, Call):
            stack.extend(reversed(node.args))


def names(expr: Expr) -> list[str]:
    """Return the names in `expr`, in the order of their first appearance."""
    return list(dict.fromkeys(node.name for node in walk(expr) if isinstance(node, Name)))


def substitute(expr: Expr, replacements: Mapping[str, Expr]) -> Expr:
    """Return the expression with names replaced by expressions, all at once."""
    if isinstance(expr, Name):
        return replacements.get(expr.name, expr)
    if isinstance(expr, Call):
        return Call(expr.op, tuple(substitute(arg, replacements) for arg in expr.args))
    return expr


def weight_name(index: int) -> str:
    """Return the name of a slot for a fitted number. No declared name can equal it."""
    return f"#{index}"


def delayed_name(delay: Call) -> str:
    """Return the name under which a delayed signal's values are given."""
    return repr(delay)


def delays_in(exprs: Iterable[Expr]) -> list[Call]:
    """Return the distinct delayed signals in some expressions."""
    nodes = (node for expr in exprs for node in walk(expr) if isinstance(node, Call))
    return list(dict.fromkeys(node for node in nodes if node.op == DELAY))


def with_subtrees(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    """Return the expression with whole subtrees replaced, the outermost first."""
    if expr in replacements:
        return replacements[expr]
    if isinstance(expr, Call):
        return Call(expr.op, tuple(with_subtrees(arg, replacements) for arg in expr.args))
    return expr


def from_lists(nested: Sequence) -> Expr:
    """Return the tree that JSON has turned into nested lists."""
    match nested:
        case [str(op), args]:
            return Call(op, tuple(map(from_lists, args)))
        case [str(name)]:
            return Name(name)
    return Number(float(*nested))
