"""The `discover` section as the search sees it. Like `Model`, it has no place for the truth."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from hode.core.config.calculus import DerivativeNames
from hode.core.expression.tree import Expr, names
from hode.core.model.system import TIME, Quantity, Vocabulary

# What holds at both ends of an axis: the field repeats, follows the data, keeps its first values,
# or has no slope.
Edge = Literal["periodic", "measured", "fixed", "insulated"]
COMPLEX_PARTS = ("re", "im")  # a complex field psi is the two variables psi_re and psi_im


class Differentiation(NamedTuple):
    """The settings for smoothing the data and taking their derivatives."""

    derivatives: Literal["weak", "finite-differences", "polynomial"]
    smoothing: Literal["automatic", "none", "gaussian", "network"]
    width: float  # of the Gaussian, in grid steps
    window: int  # points in a local polynomial


class EvolutionSettings(NamedTuple):
    """The settings of the evolutionary search for equations."""

    population: int
    iterations: int
    repeats: int
    terms: int  # in an equation, before LASSO
    factors: int  # tokens in a term
    sparsity: tuple[float, float]
    frequencies: tuple[float, float] | None
    error: Literal["residual", "solution"]


@dataclass(frozen=True)
class Discovery:
    """The checked `discover` section: variables, orders, tokens and search settings."""

    calculus: DerivativeNames
    orders: tuple[int, ...]  # of each variable in time; 0 in a steady field
    space_order: int
    external: tuple[str, ...]
    measured: tuple[str, ...]  # derivatives that the data hold
    vocabulary: Vocabulary
    user_tokens: tuple[Quantity, ...]  # each named by its own text
    differentiation: Differentiation
    evolution: EvolutionSettings
    rounds: int
    time_limit: float | None
    interpolation: tuple[tuple[str, str], ...] = ()  # of the external variables that state one
    hidden: tuple[str, ...] = ()  # states that were not measured
    may_hide: tuple[str, ...] = ()  # names for as many of those as the data turn out to need
    known: tuple[Quantity, ...] = ()  # terms of a field's equations, by the rate that they are in

    @property
    def with_external(self) -> DerivativeNames:
        """The names of derivatives, those of the external variables too."""
        return self.calculus._replace(variables=(*self.variables, *self.external))

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that each get an equation."""
        return self.calculus.variables

    @property
    def rates(self) -> tuple[str, ...]:
        """The time derivative for which each variable's equation is solved."""
        pairs = zip(self.variables, self.orders, strict=True)
        return tuple(self.calculus.name(v, *[TIME] * order) for v, order in pairs)

    @property
    def states(self) -> tuple[str, ...]:
        """The first-order states: each variable, and its time derivatives below its rate."""
        pairs = zip(self.variables, self.orders, strict=True)
        return tuple(
            self.calculus.name(v, *[TIME] * k) for v, order in pairs for k in range(max(order, 1))
        )

    @property
    def whole(self) -> "Discovery":
        """This with the hidden states among the variables, as the equations have them."""
        calculus = self.calculus._replace(variables=(*self.variables, *self.hidden))
        return replace(
            self, calculus=calculus, orders=self.orders + (1,) * len(self.hidden), hidden=()
        )

    def variables_in(self, tree: Expr) -> list[str]:
        """Return the names in an expression that are variables, derivatives or coordinates."""
        calculus = self.with_external
        return [name for name in names(tree) if name in calculus.axes or calculus.split(name)]

    def rate_of(self, state: str) -> str:
        """Return the name of a state's time derivative."""
        return f"{state}_{TIME}" if state in self.variables else state + TIME
