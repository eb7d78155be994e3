"""Text to expression tree. Python's parser reads the syntax, and nothing is ever executed."""

import ast
import math
import re
import warnings
from collections.abc import Collection
from itertools import pairwise

from hode.core.errors import suggestion
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import (
    BINARY_FUNCTIONS,
    COMPARISONS,
    DELAY,
    FUNCTIONS,
    TIME,
    Call,
    Expr,
    Name,
    Number,
    call,
    chain,
    names,
    substitute,
    walk,
)

# Far above any equation written by hand, and within Python's recursion limit.
MAX_LENGTH = 10_000
MAX_DEPTH = 150

NAME = re.compile(r"[^\W\d]\w*")
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_OPERATOR = r"\*\*|[<>]=?|[-+*/^(),]"
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<name>{NAME.pattern})|(?P<op>{_OPERATOR})|[=!]=|\S")
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_TYPOGRAPHY = str.maketrans({"−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">="})
_EQUALITY = "; compare with < <= > or >=, as in abs(x - 2) < 0.5"
_LOGIC = "; multiply conditions that must all hold, as in (x > 0)*(t < 5)"
_HINTS = dict.fromkeys(["==", "!=", "="], _EQUALITY) | dict.fromkeys("&|", _LOGIC)


class ExpressionError(ValueError):
    """The text is not an expression. The message gives the cause."""


def parse(text: str, signals: Collection[str] = ()) -> Expr:
    """Return the tree of a user's expression, or raise `ExpressionError`.

    The `signals` may be delayed, as in `u(t - lag)`.
    """
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"the expression is longer than {MAX_LENGTH} characters")
    return _parse(text, MAX_DEPTH, signals)


def read_back(text: str) -> Expr:
    """Parse an equation of a stored run, which may exceed the limits on input."""
    return _parse(text, 2 * MAX_DEPTH, NAME.findall(text))


def _parse(text: str, levels: int, signals: Collection[str]) -> Expr:
    """Return the tree of an expression that is nested at most `levels` deep."""
    source, leaves = _disguise(text.translate(_TYPOGRAPHY))
    if not source:
        raise ExpressionError("the expression is empty")
    if text.count("(") != text.count(")"):
        raise ExpressionError(f"the brackets in '{text}' do not match")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval")
    except SyntaxError as error:
        if "too many nested" in error.msg:
            raise _too_deep() from None
        raise ExpressionError(f"'{text}' has an operator or operand missing") from None
    except (RecursionError, MemoryError):
        raise _too_deep() from None
    return _convert(tree.body, leaves, levels, signals)


def _disguise(text: str) -> tuple[str, dict[str, Expr]]:
    """Return the text with `v0`, `v1`, ... for its names and numbers, and the leaf of each.

    In that form, names such as `lambda` and `µ` survive `ast`.
    """
    words: list[str] = []
    leaves: dict[str, Expr] = {}
    previous: re.Match[str] | None = None
    for token in _TOKEN.finditer(text):
        word, kind = token[0], token.lastgroup
        if kind is None:
            raise ExpressionError(f"'{word}' has no meaning in an expression{_HINTS.get(word, '')}")
        closed = previous and previous[0] == ")"
        two_operands = previous and kind != "op" and previous.lastgroup != "op"
        if previous and (two_operands or (closed and _opens(token))):
            if word in ("and", "or", "if"):
                raise ExpressionError(f"'{word}' has no meaning in an expression{_LOGIC}")
            raise ExpressionError(
                f"an operator is missing between '{previous[0]}' and '{word}'; "
                f"a product is written {previous[0]}*{word}"
            )
        previous = token
        if kind == "op":
            words.append("**" if word == "^" else word)
            continue
        if kind == "number" and not math.isfinite(float(word)):
            raise ExpressionError(f"the number {word} is too large")
        words.append(f"v{len(leaves)}")
        leaves[words[-1]] = Number(float(word)) if kind == "number" else Name(word)
    return " ".join(words), leaves


def _opens(token: re.Match[str]) -> bool:
    """Whether a token begins an operand: a name, a number or an opening bracket."""
    return token.lastgroup != "op" or token[0] == "("


def _convert(
    node: ast.expr, leaves: dict[str, Expr], levels: int, signals: Collection[str]
) -> Expr:
    """Return a node of Python's syntax tree as an expression, refusing all other syntax."""
    if levels < 0:
        raise _too_deep()

    def below(*nodes: ast.expr) -> tuple[Expr, ...]:
        return tuple([_convert(child, leaves, levels - 1, signals) for child in nodes])

    match node:
        case ast.Name(id=key):
            return leaves[key]
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return Call(_OPERATORS[type(op)], below(left, right))
        case ast.Compare(first, ops, others) if len(ops) < levels:
            return _compared([_COMPARISONS[type(op)] for op in ops], below(first, *others))
        case ast.Compare():
            raise _too_deep()
        case ast.UnaryOp(ast.USub(), operand):
            return Call("neg", below(operand))
        case ast.UnaryOp(ast.UAdd(), operand):
            return below(operand)[0]
        case ast.Call(ast.Name(id=key), args, []) if isinstance(function := leaves[key], Name):
            if function.name in signals and function.name not in FUNCTIONS:
                return _delayed(function, below(*args))
            return _function(function.name, below(*args))
        case ast.Call():
            raise ExpressionError("an operator is missing before '('; a product is written a*(b)")
        case ast.Tuple(elts=[_, *_]):
            raise ExpressionError("a comma only separates arguments; write decimals with a point")
    raise ExpressionError("an operator or operand is missing")


def _function(name: str, args: tuple[Expr, ...]) -> Expr:
    """Return the call of a known function, with the number of its arguments checked."""
    if name not in FUNCTIONS:
        hint = "Did you mean 'log'?" if name == "ln" else suggestion(name, FUNCTIONS)
        if len(args) == 1 and TIME in names(args[0]):
            hint += " Only a name under model.inputs can be delayed."
        raise ExpressionError(
            f"'{name}' is not a function. {hint} "
            f"(An unknown is written without arguments, and a product as {name}*(...).)"
        )
    if name in BINARY_FUNCTIONS:
        if not 2 <= len(args) <= MAX_DEPTH:
            raise ExpressionError(f"{name} takes two or more arguments")
        return chain(name, args)
    if len(args) != 1:
        raise ExpressionError(f"{name} takes one argument")
    return Call(name, args)


def _compared(ops: list[str], operands: tuple[Expr, ...]) -> Expr:
    """Return a comparison, or the product of those in a chain such as `a < x < b`.

    The middle of a chain stands twice, so chains within it would grow without bound.
    """
    middle = (node for operand in operands[1:-1] for node in walk(operand))
    if any(isinstance(node, Call) and node.op in COMPARISONS for node in middle):
        raise ExpressionError(f"the middle of a chain of comparisons cannot hold another{_LOGIC}")
    return chain("*", map(Call, ops, pairwise(operands)))


def _delayed(signal: Name, args: tuple[Expr, ...]) -> Expr:
    """Return a signal at an earlier time, whose one argument must be the time less a lag."""
    match args:
        case [Call("-", (Name(time), lag))] if time == TIME and TIME not in names(lag):
            return Call(DELAY, (signal, lag))
        case [earlier] if list(walk(earlier)).count(Name(TIME)) == 1 and _is_summand(earlier):
            lag = tidy(call("neg", substitute(earlier, {TIME: Number(0.0)})))
            return tidy(Call(DELAY, (signal, lag)))
    raise ExpressionError(
        f"a delayed input is written {signal.name}(t - lag), with a lag that does not change in "
        f"time, and a product {signal.name}*(...)"
    )


def _is_summand(expr: Expr) -> bool:
    """Whether the time itself is one of the things that an expression adds."""
    match expr:
        case Call("+", operands):
            return any(map(_is_summand, operands))
        case Call("-", (left, _)):
            return _is_summand(left)
    return expr == Name(TIME)


def _too_deep() -> ExpressionError:
    """Return the error for an expression that is nested too deeply."""
    return ExpressionError(f"the expression is nested more than {MAX_DEPTH} operations deep")
