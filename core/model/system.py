"""The user's model as fitting sees it. It is hashable, and has no place for the truth."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from hode.core.expression.switches import switching_functions
from hode.core.expression.tree import (
    DELAY,
    Call,
    Expr,
    Name,
    Number,
    call,
    chain,
    delayed_name,
    delays_in,
    names,
)
from hode.core.expression.tree import TIME as TIME
from hode.core.model.noise import NoiseModel
from hode.core.model.parameters import Estimate
from hode.core.model.population import RandomEffect

FAMILIES = (
    "polynomial",
    "trigonometric",
    "rational",
    "exponential",
    "roots",
    "switches",
    "coordinates",
    "free-form",
)
# Besides + - *
OPERATORS = ("/", "**", "sin", "cos", "exp", "log", "sqrt", "tanh", "abs", "sign", "min", "max")
SolverChoice = Literal["automatic", "explicit", "implicit"]


class Vocabulary(NamedTuple):
    """The tokens, operators and zeros that proposed laws are built from."""

    families: tuple[str, ...] = FAMILIES  # without `coordinates`, the time enters only in waves
    power: int = 4  # the highest of one argument
    user_tokens: tuple[str, ...] = ()  # arguments that are the user's tokens, and enter no function
    operators: tuple[str, ...] = OPERATORS
    zeros: tuple[tuple[str, ...], ...] = ()  # arguments that vanish together, and the law with them
    own_motifs: tuple[Expr, ...] = ()  # the user's tokens with constants, named by `weight_name`
    autonomous: bool = False  # the law is presumed so: other than in waves, the time is unlikely

    def plain(self, arguments: Iterable[str]) -> list[str]:
        """Return the arguments that may stand as factors."""
        return [name for name in arguments if name != TIME or "coordinates" in self.families]

    def likely(self, arguments: Iterable[str]) -> list[str]:
        """Return the `plain` arguments, without the time if the law is presumed autonomous."""
        return [name for name in self.plain(arguments) if name != TIME or not self.autonomous]

    def completed(self, factors: tuple[str, ...]) -> tuple[str, ...]:
        """Return the factors, with those that make their product vanish where the law must."""
        for group in self.zeros:
            if set(group).isdisjoint(factors):
                factors += group[:1]
        return factors


class Unknown(NamedTuple):
    """A term of the equations whose law is to be learned, with what is known about it."""

    name: str
    arguments: tuple[str, ...]
    vocabulary: Vocabulary = Vocabulary()
    sign: int = 0  # 1 if it is never negative, -1 if never positive


class Quantity(NamedTuple):
    """A named expression."""

    name: str
    formula: Expr


class Dose(NamedTuple):
    """An addition to a state, by bolus or infusion.

    Each experiment has its own times and sizes. `lag` adds to the one, and `factor` multiplies the
    other.
    """

    state: str
    factor: Expr
    lag: Expr = Number(0.0)

    @property
    def delayed(self) -> bool:
        """Whether it has a lag."""
        return self.lag != Number(0.0)


class Delay(NamedTuple):
    """An input or a dose that takes effect later. The lag is in estimates and covariates."""

    signal: str  # of `Model.exogenous`
    lag: Expr
    dose: int | None = None  # whose infusions the signal holds, and whose boluses come as late

    @property
    def node(self) -> Call:
        """The delayed signal as it stands in expressions."""
        return call(DELAY, Name(self.signal), self.lag)

    @property
    def name(self) -> str:
        """The name of the delayed signal."""
        return delayed_name(self.node)


def initial_name(state: str) -> str:
    """Return the name of a state's estimated initial value. No declared name can equal it."""
    return f"{state}(0)"


def infusion_name(dose: int) -> str:
    """Return the name of the exogenous signal that holds a dose's rate of infusion."""
    return f"dose({dose})"


def bolus_name(dose: int) -> str:
    """Return the name of the size of a dose's bolus."""
    return f"bolus({dose})"


@dataclass(frozen=True)
class Model:
    """An ODE system with its unknowns, estimates, doses and observed quantities.

    Definitions and fixed parameters are already substituted in every expression here.
    """

    states: tuple[str, ...]
    equations: tuple[Expr, ...]
    initial: tuple[Expr, ...]
    observed: tuple[Quantity, ...]
    noise: tuple[NoiseModel, ...]  # of each observed quantity
    unknowns: tuple[Unknown, ...] = ()
    arguments: tuple[Quantity, ...] = ()  # all that any unknown may depend on
    shared: tuple[Estimate, ...] = ()  # that all experiments share
    per_experiment: tuple[Estimate, ...] = ()  # with one value for each experiment
    fixed: tuple[tuple[str, float], ...] = ()
    covariates: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    doses: tuple[Dose, ...] = ()
    solver: SolverChoice = "automatic"
    effects: tuple[RandomEffect, ...] = ()  # in a population, what `per_experiment` then holds
    increments: tuple[str, ...] = ()  # observed quantities that are their formula's change
    unit_coefficients: bool | None = None  # whether 1 and -1 are favoured; None: as in `equations`

    @property
    def exogenous(self) -> tuple[str, ...]:
        """The names of the signals that the data supply: covariates, inputs, infusion rates."""
        return *self.covariates, *self.inputs, *map(infusion_name, range(len(self.doses)))

    @cached_property
    def delays(self) -> tuple[Delay, ...]:
        """The delayed inputs, and then the delayed doses."""
        formulas = (formula for _, formula in (*self.observed, *self.arguments))
        pairs = (node.args for node in delays_in([*self.equations, *formulas]))
        inputs = [Delay(signal.name, lag) for signal, lag in pairs if isinstance(signal, Name)]
        doses = [Delay(infusion_name(k), d.lag, k) for k, d in enumerate(self.doses) if d.delayed]
        return *inputs, *doses

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """The names of the exogenous signals, and then of the delayed ones."""
        return *self.exogenous, *(delay.name for delay in self.delays)

    @property
    def rates(self) -> tuple[Expr, ...]:
        """The equations, with any infusions added."""
        late = {delay.dose: delay.node for delay in self.delays}
        return self._with_doses(self.equations, lambda k: late.get(k, Name(infusion_name(k))))

    @property
    def jumps(self) -> tuple[Expr, ...]:
        """What boluses add to each state, in the names of `bolus_name`."""
        return self._with_doses((Number(0.0),) * len(self.states), lambda k: Name(bolus_name(k)))

    @cached_property
    def switched(self) -> bool:
        """Whether a sign or a comparison can make the rates jump."""
        moving = {TIME, *self.states, *self.inputs, *(unknown.name for unknown in self.unknowns)}
        functions = switching_functions([*self.equations, *dict(self.arguments).values()])
        return any(not moving.isdisjoint(names(function)) for function in functions)

    @property
    def estimated(self) -> tuple[Estimate, ...]:
        """All estimates: the shared ones, then the per-experiment ones."""
        return *self.shared, *self.per_experiment

    @property
    def few_numbers(self) -> bool:
        """Whether it has neither laws nor random effects, so that finite differences are cheap."""
        return not (self.unknowns or self.effects)

    @property
    def declared(self) -> tuple[Estimate, ...]:
        """The estimates that the user declared: all but the random effects."""
        return self.shared if self.effects else self.estimated

    @cached_property
    def individual(self) -> dict[str, Expr]:
        """A subject's value of each estimate that has a random effect, by its name."""
        effects = {effect.of: effect for effect in self.effects}
        return {e.name: effects[e.name].individual(e) for e in self.shared if e.name in effects}

    @property
    def argument_names(self) -> tuple[str, ...]:
        """The names of `arguments`."""
        return tuple(argument.name for argument in self.arguments)

    @property
    def tokens(self) -> dict[str, Expr]:
        """The formulas of the arguments that are the user's tokens, each named by its own text."""
        user_tokens = {name for unknown in self.unknowns for name in unknown.vocabulary.user_tokens}
        return {name: formula for name, formula in self.arguments if name in user_tokens}

    @property
    def measured_states(self) -> dict[int, int]:
        """The index of the observed quantity, by that of each directly measured state."""
        index = {Name(state): i for i, state in enumerate(self.states)}
        levels = (
            (j, f) for j, (name, f) in enumerate(self.observed) if name not in self.increments
        )
        return {index[f]: j for j, f in levels if f in index}

    @property
    def incremental(self) -> tuple[int, ...]:
        """The places of the `increments` among the observed quantities."""
        return tuple(j for j, (name, _) in enumerate(self.observed) if name in self.increments)

    @property
    def hidden_states(self) -> tuple[str, ...]:
        """The states that are not measured directly."""
        return tuple(s for i, s in enumerate(self.states) if i not in self.measured_states)

    def _with_doses(self, sums: tuple[Expr, ...], size: Callable[[int], Expr]) -> tuple[Expr, ...]:
        """Return a sum for each state, with the doses that it receives added."""
        doses = [(d.state, call("*", d.factor, size(i))) for i, d in enumerate(self.doses)]
        return tuple(
            chain("+", [start, *(amount for into, amount in doses if into == state)])
            for state, start in zip(self.states, sums, strict=True)
        )
