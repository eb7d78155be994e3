"""The user's model as fitting sees it. It is hashable, and has no place for the truth."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hode.core.expression.tree import Expr, Name

TIME = "t"


class Estimate(NamedTuple):
    """A parameter or an initial value that the data decide."""

    name: str
    guess: float
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def state(self) -> str | None:
        """The state whose initial value this is."""
        return self.name.removesuffix("(0)") if self.name.endswith("(0)") else None


class Unknown(NamedTuple):
    name: str
    arguments: tuple[str, ...]


class Quantity(NamedTuple):
    name: str
    formula: Expr


def initial_name(state: str) -> str:
    """The name of a state's estimated initial value. No declared name can equal it."""
    return f"{state}(0)"


@dataclass(frozen=True)
class Model:
    """Definitions and fixed parameters are already substituted in every expression here."""

    states: tuple[str, ...]
    equations: tuple[Expr, ...]
    initial: tuple[Expr, ...]
    observed: tuple[Quantity, ...]
    unknowns: tuple[Unknown, ...] = ()
    arguments: tuple[Quantity, ...] = ()  # all that any unknown may depend on
    estimates: tuple[Estimate, ...] = ()
    fixed: tuple[tuple[str, float], ...] = ()
    noise: Literal["normal", "lognormal"] = "normal"

    @property
    def argument_names(self) -> tuple[str, ...]:
        return tuple(argument.name for argument in self.arguments)

    @property
    def measured_states(self) -> dict[int, int]:
        """For each state that is measured as it is, the index of its observed quantity."""
        index = {Name(state): i for i, state in enumerate(self.states)}
        return {index[f]: j for j, (_, f) in enumerate(self.observed) if f in index}

    @property
    def hidden_states(self) -> tuple[str, ...]:
        return tuple(s for i, s in enumerate(self.states) if i not in self.measured_states)
