"""Systems of equations as people read them: in the user's own names, with rounded numbers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Literal, NamedTuple

from hode.core.expression import latex
from hode.core.expression.text import rounded, to_text
from hode.core.expression.tidy import tidy
from hode.core.expression.tree import Call, Expr, Name, names, substitute, walk
from hode.core.findings.fit import Findings
from hode.core.findings.systems import EquationSystem

ALL_DIGITS = 15  # that print a number as the user wrote it, or as it was rounded


class EquationLine(NamedTuple):
    """One line of a system."""

    name: str  # on the left; empty for an expression that equals 0
    right: Expr
    derivative: Literal["", "ordinary", "partial"] = ""  # in time, of the left side
    of_derivative: bool = False  # the name is itself a derivative in time
    increment: bool = False  # the name is the change of the right side over each interval

    @property
    def left_text(self) -> str:
        """The left side as text."""
        if self.derivative == "partial":
            return self.name + ("t" if self.of_derivative else "_t")
        if self.increment:
            return f"running total of {self.name}"
        return f"d{self.name}/dt" if self.derivative else self.name or "0"

    @property
    def left_latex(self) -> str:
        """The left side in LaTeX."""
        symbol = latex.symbol(self.name) if self.name else "0"
        if self.derivative == "partial":
            return rf"\frac{{\partial {symbol}}}{{\partial t}}"
        if self.derivative:
            return rf"\frac{{\mathrm{{d}}{symbol}}}{{\mathrm{{d}}t}}"
        return rf"\sum {symbol}" if self.increment else symbol

    @property
    def text(self) -> str:
        """Both sides as text."""
        return f"{self.left_text} = {to_text(self.right, ALL_DIGITS)}"


def reported_equations(findings: Findings) -> list[EquationLine]:
    """Return the rates, observed formulas and definitions. A law used once is written in."""
    if not (written := findings.written):
        return equations_of(findings, findings.digits, bool(findings.space))
    trees = [*written.equations.values(), *written.definitions.values()]
    uses = Counter(node.name for tree in trees for node in walk(tree) if isinstance(node, Name))
    once = {law.name: law.right for law in learned_laws(findings) if uses[law.name] == 1}
    filled = partial(_written_in, once)
    rates = [
        EquationLine(state, filled(tree), "ordinary") for state, tree in written.equations.items()
    ]
    formulas = (*written.observed.items(), *written.definitions.items())
    lines = (EquationLine(n, filled(x), increment=n in written.increments) for n, x in formulas)
    return [*rates, *lines]


def _written_in(laws: Mapping[str, Expr], tree: Expr) -> Expr:
    """Return the user's expression with laws in it. Only the signs around those are tidied."""
    kept: dict[str, Expr] = {}

    def protected(node: Expr) -> Expr:
        if laws.keys().isdisjoint(names(node)):
            kept[name := f"kept({len(kept)})"] = node
            return Name(name)
        return Call(node.op, tuple(map(protected, node.args))) if isinstance(node, Call) else node

    return substitute(tidy(substitute(protected(tree), laws)), kept)


def learned_laws(findings: Findings) -> list[EquationLine]:
    """Return the law of each unknown. A discovery has none besides its equations."""
    laws = findings.written.laws if findings.written else {} if findings.front else findings.laws
    return [EquationLine(name, rounded(law, findings.digits)) for name, law in laws.items()]


def laws_of(system: EquationSystem, digits: int) -> list[EquationLine]:
    """Return the laws of any system."""
    return [EquationLine(name, rounded(law, digits)) for name, law in system.laws.items()]


def equations_of(system: EquationSystem, digits: int | None, is_field: bool) -> list[EquationLine]:
    """Return the equations of any system, with every number in place."""
    lines = _equations(system, "partial" if is_field else "ordinary")
    return [one._replace(right=rounded(one.right, digits)) if digits else one for one in lines]


def _equations(
    system: EquationSystem, kind: Literal["ordinary", "partial"]
) -> Iterator[EquationLine]:
    """Yield the equations, less those that only say `u_t = u_t`."""
    derivatives = {
        rate.name
        for state, rate in system.rates.items()
        if isinstance(rate, Name) and rate.name in (f"{state}_t", f"{state}t")
    }
    for state, rate in system.rates.items():
        equation = EquationLine(state, rate, kind, state in derivatives)
        if Name(equation.left_text) != rate:
            yield equation
    yield from (EquationLine("", tree) for tree in system.implicit_equations)
