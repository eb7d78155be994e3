"""The names that a config section declares, and the expressions written in them."""

import math
import re
from collections.abc import Collection, Iterable
from itertools import islice

from hode.core.config.calculus import DerivativeNames
from hode.core.config.document import Document, Key
from hode.core.errors import suggestion
from hode.core.expression.evaluate import evaluate
from hode.core.expression.parse import MAX_DEPTH, NAME, ExpressionError, parse
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Call, Expr, Name, Number, delays_in, names, substitute, walk
from hode.core.model.system import TIME

MAX_NODES = 20_000  # of one expression, with its definitions written out
_DELAYED = re.compile(rf"\b({NAME.pattern})\s*\(\s*{TIME}\s*[-−]")
_INSTEAD = {
    "a state": "a chain of further states, each of which follows the one before, comes close",
    "an external variable": "a delay needs the equations under model",
    "a definition": "delay the inputs within it",
}


class Scope:
    """The declared names of a section, and the reader of expressions in them.

    It writes out each name that merely stands for another expression.
    """

    def __init__(self, document: Document, with_columns: bool = False) -> None:
        """Start with no names. `with_columns` takes an undeclared one for a table's column."""
        self.document, self._with_columns = document, with_columns
        self.columns: dict[str, Key] = {}  # with the place of the first use
        self.kinds: dict[str, str] = {}
        self.lags: dict[Expr, Key] = {}  # likewise
        self.calculus: DerivativeNames | None = None  # gives a meaning to the names of derivatives
        self._aliases: dict[str, tuple[Key, str]] = {}
        self._written_out: dict[str, Expr] = {}
        self._open: list[str] = []

    def declare(self, section: Key, declared: Iterable[str], kind: str) -> None:
        """Declare names of one kind, such as "a state". Each must be valid and new."""
        for name in declared:
            if not NAME.fullmatch(name):
                cause = "a name starts with a letter and holds only letters, digits and _"
                raise self.document.error((*section, name), cause)
            if name in self.kinds:
                cause = f"'{name}' is already {self.kinds[name]}"
                raise self.document.error((*section, name), cause)
            self.kinds[name] = kind

    def knows(self, name: str) -> bool:
        """Whether a name already stands for something."""
        derivative = self.calculus and self.calculus.split(name)
        return name in (*self.kinds, *self.columns, TIME, "pi") or bool(derivative)

    def alias(self, key: Key, text: str) -> None:
        """Let the name at the end of `key` stand for `text`."""
        self._aliases[str(key[-1])] = (key, text)

    def read(self, key: Key, text: str) -> Expr:
        """Return the tidy expression in `text`, with its aliases written out."""
        try:
            expr = parse(text, self._signals(text))
        except ExpressionError as error:
            raise self.document.error(key, str(error)) from None
        for delay in delays_in([expr]):
            self._check_delayed(key, names(delay)[0])
        expr = substitute(expr, {name: self._meaning(key, name) for name in names(expr)})
        if next(islice(walk(expr), MAX_NODES, None), None) is not None or _depth(expr) > MAX_DEPTH:
            cause = f"written out, it exceeds {MAX_NODES:,} operations or {MAX_DEPTH} levels"
            raise self.document.error(key, cause)
        expr = tidy(expr)
        if any(isinstance(n, Number) and not math.isfinite(n.value) for n in walk(expr)):
            raise self.document.error(key, f"a constant part of '{text}' is infinite or undefined")
        for delay in delays_in([expr]):
            self.add_lag(key, delay.args[1])
        return expr

    def add_lag(self, key: Key, lag: Expr) -> None:
        """Check that a lag is constant in time, and record its place."""
        for name in names(lag):
            if name not in self.columns and self.kinds.get(name) != "a parameter":
                kind = self.kinds.get(name, "the time")
                cause = f"a lag may use only parameters and columns, but '{name}' is {kind}"
                raise self.document.error(key, cause)
        self.lags.setdefault(lag, key)

    def restricted(self, key: Key, text: str, allowed: Collection[str], rule: str) -> Expr:
        """Return an expression that may use only `allowed` names and columns.

        `rule` states the restriction, for the message.
        """
        expr = self.read(key, text)
        for name in names(expr):
            if name not in allowed and name not in self.columns:
                kind = self.kinds.get(name, "the time" if name == TIME else "a derivative")
                raise self.document.error(key, f"{rule}, but '{name}' is {kind}")
        return expr

    def constant(self, key: Key, text: str) -> float:
        """Return the value of an expression that must be constant."""
        expr = self.restricted(key, text, (), "expected a constant")
        if used := names(expr):
            raise self.document.error(key, f"expected a constant, but '{used[0]}' is not declared")
        return float(evaluate(expr, {}))

    def _signals(self, text: str) -> list[str]:
        """Return the names that a text may delay: the inputs, and any others that it tries to."""
        delayed = _DELAYED.findall(text)
        return [name for name, kind in self.kinds.items() if kind == "an input" or name in delayed]

    def _check_delayed(self, key: Key, name: str) -> None:
        """Check that a name can be delayed."""
        if TIME in self.kinds:
            raise self.document.error(key, f"a delay needs the time, but t is {self.kinds[TIME]}")
        if (kind := self.kinds[name]) != "an input":
            hint = _INSTEAD.get(kind, f"a product is written {name}*(...)")
            cause = f"only an input can be delayed, but '{name}' is {kind}; {hint}"
            raise self.document.error(key, cause)

    def _meaning(self, key: Key, name: str) -> Expr:
        """Return what a name stands for. Record a new column, or refuse an undeclared name."""
        if name in self._aliases:
            return self._write_out(name)
        if name == "pi" and name not in self.kinds:
            return Number(math.pi)
        if name in self.kinds or name == TIME:
            return parse(name)
        if self.calculus and (found := self.calculus.split(name)):
            return Name(self.calculus.name(found.variable, *found.along))
        if self._with_columns:
            self.columns.setdefault(name, key)
            return Name(name)
        hint = suggestion(name, dict.fromkeys([*self.kinds, TIME]))
        raise self.document.error(key, f"'{name}' is not declared. {hint}")

    def _write_out(self, name: str) -> Expr:
        """Return the expression that an alias stands for. A circular one is an error."""
        key, text = self._aliases[name]
        if name in self._open:
            circle = " -> ".join([*self._open[self._open.index(name) :], name])
            raise self.document.error(key, f"it is defined by itself: {circle}")
        if len(self._open) > MAX_DEPTH // 3:
            raise self.document.error(key, f"definitions nest more than {MAX_DEPTH // 3} deep")
        if name not in self._written_out:
            self._open.append(name)
            self._written_out[name] = self.read(key, text)
            self._open.pop()
        return self._written_out[name]


def _depth(expr: Expr) -> int:
    """Return how many operations deep an expression is nested."""
    level, depth = [expr], 0
    while level := [arg for node in level if isinstance(node, Call) for arg in node.args]:
        depth += 1
    return depth


def one_for_each_state(document: Document, key: Key, listed: Collection[str], states: list) -> None:
    """Check that initial values are listed for exactly the states."""
    for name in listed:
        if name not in states:
            cause = f"'{name}' has no equation. {suggestion(name, states)}"
            raise document.error((*key, name), cause)
    for state in states:
        if state not in listed:
            raise document.error(key, f"the state '{state}' needs an initial value")
