"""Systems of equations: the reported one, its alternatives and the points of a Pareto front."""

from typing import TYPE_CHECKING, Any

from pydantic import Field, model_validator

from hode.core.expression.arithmetic import from_arithmetic, stand_ins, to_arithmetic
from hode.core.expression.parse import read_back
from hode.core.expression.text import DIGITS, to_text
from hode.core.expression.tree import Expr
from hode.core.findings.base import NOTHING, ByName, Frozen, Real, Score, Tree
from hode.core.findings.estimates import FittedValue

if TYPE_CHECKING:
    import sympy


def _in_sympy(tree: Expr) -> "sympy.Expr":
    """Return a tree as SymPy, which is imported only now because that takes long."""
    from hode.core.expression.symbolic import to_sympy

    return to_sympy(tree)


class Scores(Frozen):
    """Errors against the data. One is NaN if there were no rows, or the forecast diverged."""

    train_rmse: Score = None
    validation_rmse: Score = None
    network_train_rmse: Score = None
    network_validation_rmse: Score = None
    neg_log_likelihood: Score = None
    residual: Score = None  # of a field's equations, relative, on held-out parts


class EquationSystem(Frozen):
    """Equations with every fitted number in place. The fields hold trees, the properties SymPy."""

    rates: ByName[Tree] = Field(default=NOTHING, alias="equations")
    laws: ByName[Tree] = Field(default=NOTHING, alias="unknowns")
    implicit_equations: tuple[Tree, ...] = Field(default=(), alias="implicit")

    def _for_json(self, content: dict[str, Any]) -> dict[str, Any]:
        """Return the content with equations in plain arithmetic, for any program to read."""
        delayed = stand_ins([*self.rates.values(), *self.laws.values()], self.rates)
        for key, trees in (("equations", self.rates), ("unknowns", self.laws)):
            if key in content:
                content[key] = {n: to_text(to_arithmetic(x, delayed)) for n, x in trees.items()}
        return content | (
            {"delayed": {n: to_text(x) for n, x in delayed.items()}} if delayed else {}
        )

    @model_validator(mode="before")
    @classmethod
    def _from_json(cls, content: Any) -> Any:
        """Return stored content with the equations that `_for_json` started from."""
        if not isinstance(content, dict):
            return content
        delayed = {name: read_back(text) for name, text in content.get("delayed", {}).items()}
        return content | {
            key: {
                name: from_arithmetic(read_back(x), delayed) if isinstance(x, str) else x
                for name, x in content[key].items()
            }
            for key in ("equations", "unknowns")
            if isinstance(content.get(key), dict)
        }

    @property
    def equations(self) -> dict[str, "sympy.Expr"]:
        """Each state's rate of change, as a SymPy expression."""
        return {state: _in_sympy(tree) for state, tree in self.rates.items()}

    @property
    def unknowns(self) -> dict[str, "sympy.Expr"]:
        """Each learned law, as a SymPy expression."""
        return {name: _in_sympy(tree) for name, tree in self.laws.items()}

    @property
    def implicit(self) -> list["sympy.Expr"]:
        """The equations that cannot be solved for a time derivative, as expressions equal to 0."""
        return list(map(_in_sympy, self.implicit_equations))


class RankedSystem(EquationSystem):
    """A system in the ranking, with its posterior probability and its own fit."""

    weight: float | None = None
    entered: bool | None = None  # it is one of the user's candidates
    digits: int = DIGITS  # that suffice to reproduce the fit
    parameters: ByName[FittedValue] = NOTHING
    initial: ByName[FittedValue] = NOTHING
    scores: Scores = Scores()


class Objectives(Frozen):
    """The two objectives of one equation."""

    complexity: int
    error: Real


class FrontSystem(EquationSystem):
    """A system on a Pareto front, or in the Pareto set of an evolution."""

    complexity: int
    error: Real
    objectives: ByName[Objectives] = NOTHING
    on_front: bool | None = None


class EvolutionRun(Frozen):
    """What one run of the evolution ended with."""

    pareto_set: tuple[FrontSystem, ...]


class WrittenSystem(Frozen):
    """The equations for reading, with the user's own definitions and parameter names."""

    equations: ByName[Tree]
    laws: ByName[Tree]
    definitions: ByName[Tree]
    observed: ByName[Tree]  # those that are formulas
    increments: tuple[str, ...] = ()  # those of them that are their formula's change
