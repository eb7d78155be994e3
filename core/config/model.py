"""The user's model as fitting sees it. It is hashable, and has no place for the truth."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hode.core.expression.tree import Expr, Name

TIME = "t"
FAMILIES = (
    "polynomial",
    "trigonometric",
    "rational",
    "exponential",
    "roots",
    "coordinates",
    "free-form",
)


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


class Input(NamedTuple):
    """A measured function of time, as cubic pieces between its samples."""

    name: str
    times: tuple[float, ...]
    pieces: tuple[tuple[float, ...], ...]  # (4, intervals), from the highest power


class Vocabulary(NamedTuple):
    """What proposed laws are made of."""

    families: tuple[str, ...] = FAMILIES  # without `coordinates`, the time enters only in waves
    power: int = 4  # the highest of one argument
    ready: tuple[str, ...] = ()  # arguments that are the user's tokens, and enter no function

    def plain(self, arguments: Iterable[str]) -> list[str]:
        """The arguments that may stand as factors."""
        return [name for name in arguments if name != TIME or "coordinates" in self.families]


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
    inputs: tuple[Input, ...] = ()
    vocabulary: Vocabulary = Vocabulary()  # noqa: RUF009 - it is a tuple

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
