"""The switches in expressions: signs and comparisons, by the function whose zero trips them."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from hode.core.expression.algebra import collected
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import (
    COMPARISONS,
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

SWITCHES = ("sign", *COMPARISONS)
_MOST_INNER = 4  # switches within a switch that are told apart, each of which doubles its cases


def switching_functions(exprs: Iterable[Expr]) -> Iterator[Expr]:
    """Yield the switching function of every switch in some expressions."""
    for node in (node for expr in exprs for node in walk(expr)):
        if isinstance(node, Call) and node.op in SWITCHES:
            yield switching_function(node)


def has_switches(exprs: Iterable[Expr]) -> bool:
    """Whether any of the expressions holds a sign or a comparison."""
    return any(switching_functions(exprs))


class Surfaces:
    """Distinct switching functions. `x > c`, `c >= x` and `sign(c - x)` all have the same one."""

    def __init__(self, constants: Collection[str] = ()) -> None:
        """Start with none. A switch that uses only `constants` never trips, and is left alone."""
        self.functions: dict[str, Expr] = {}  # by the name of their sign, the inner ones first
        self._constants, self._sides = set(constants), dict[Expr, Expr]()

    def with_sides(self, expr: Expr) -> Expr:
        """Return an expression whose switches ask only which side of a surface they are on."""
        if not isinstance(expr, Call):
            return expr
        return self._sided(Call(expr.op, tuple(map(self.with_sides, expr.args))))

    def _sided(self, node: Expr) -> Expr:
        """Return a node with its side in it if it is a switch. Those below it have theirs."""
        if not isinstance(node, Call) or node.op not in SWITCHES:
            return node
        if self._constants.issuperset(names(node)):
            return node
        inner = [name for name in names(node) if name in self.functions]
        if 0 < len(inner) <= _MOST_INNER:
            return self._by_cases(node, inner[0])
        side = self._side(switching_function(node))
        return call("sign", side) if node.op == "sign" else call(node.op, side, 0)

    def _by_cases(self, switch: Call, inner: str) -> Expr:
        """Return a switch whose function jumps with an `inner` side as one switch for each case."""
        cases = (tidy(substitute(switch, {inner: Number(sign)})) for sign in (1.0, 0.0, -1.0))
        up, on, down = map(self._sided, cases)
        changes = ((op, case) for op, case in ((">", up), ("<", down)) if case != on)
        terms = (call("*", call(op, Name(inner), 0), call("-", case, on)) for op, case in changes)
        return chain("+", [on, *terms])

    def _side(self, function: Expr) -> Expr:
        """Return the sign of a switching function, in the name of its surface's."""
        if (key := _key(function)) not in self._sides:
            side = Name(f"side({len(self.functions)})")
            self.functions[side.name] = function
            self._sides |= {_key(call("neg", function)): call("neg", side), key: side}
        return self._sides[key]


def switching_function(switch: Call) -> Expr:
    """Return the expression whose sign decides a switch."""
    return switch.args[0] if switch.op == "sign" else tidy(Call("-", switch.args))


def _key(function: Expr) -> Expr:
    """Return a form that different spellings of a function have in common."""
    with suppress(ArithmeticError, ValueError):
        return collected(function)
    return function
