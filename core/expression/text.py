"""Expression tree to text that `parse` reads back."""

from hode.core.expression.tidy import tidy
from hode.core.expression.tree import (
    COMPARISONS,
    DELAY,
    TIME,
    Call,
    Expr,
    Name,
    Number,
    walk,
    with_subtrees,
)

DIGITS = 5  # that people are shown

_COMPARISON, _SUM, _PRODUCT, _SIGNED, _POWER, _ATOM = range(6)


def to_text(expr: Expr, digits: int | None = None) -> str:
    """Return an expression as text. Numbers keep full precision unless `digits` is given."""
    return _render(expr, digits)[0]


def rounded(expr: Expr, digits: int = DIGITS) -> Expr:
    """Return the tidy expression with its numbers rounded, so that 0.999999*x becomes x."""
    expr = tidy(expr)
    numbers = (node for node in walk(expr) if isinstance(node, Number))
    return tidy(with_subtrees(expr, {n: Number(float(f"{n.value:.{digits}g}")) for n in numbers}))


def readable(expr: Expr, digits: int = DIGITS) -> str:
    """Return the text of a fitted expression for people."""
    return to_text(rounded(expr, digits), digits)


def _number(value: float, digits: int | None) -> str:
    """Return a number as text, without a trailing `.0`."""
    return (repr(float(value)) if digits is None else f"{value:.{digits}g}").removesuffix(".0")


def _render(expr: Expr, digits: int | None) -> tuple[str, int]:
    """Return the text of an expression, and its precedence."""

    def operand(node: Expr, least: int) -> str:
        text, binding = _render(node, digits)
        return text if binding >= least else f"({text})"

    match expr:
        case Number(value):
            text = _number(value, digits)
            return text, _SIGNED if text.startswith("-") else _ATOM
        case Name(name):
            return name, _ATOM
        case Call("+" | "-" as op, (left, right)):
            return f"{operand(left, _SUM)} {op} {operand(right, _PRODUCT)}", _SUM
        case Call("*" | "/" as op, (left, right)):
            return f"{operand(left, _PRODUCT)}{op}{operand(right, _POWER)}", _PRODUCT
        case Call("**", (base, exponent)):
            return f"{operand(base, _ATOM)}**{operand(exponent, _ATOM)}", _POWER
        case Call(op, (left, right)) if op in COMPARISONS:
            return f"{operand(left, _SUM)} {op} {operand(right, _SUM)}", _COMPARISON
        case Call(op, (signal, lag)) if op == DELAY:
            return f"{operand(signal, _ATOM)}({TIME} - {operand(lag, _PRODUCT)})", _ATOM
        case Call("neg", (negated,)):
            return f"-{operand(negated, _POWER)}", _SIGNED
    return f"{expr.op}({', '.join([operand(arg, _COMPARISON) for arg in expr.args])})", _ATOM
