"""The settings of the stages. `hode.core.config.methods` fills in what depends on the method."""

from typing import Annotated, Literal

from pydantic import Field

from hode.core.config.discovery import Edge
from hode.core.config.sections.base import (
    Either,
    Formula,
    Moment,
    Names,
    Section,
    Several,
    Share,
    key,
)
from hode.core.config.sections.model import NOISE_HELP, OPERATORS_HELP, Interpolation, Noise, Sign

MOST_ORDER = 8  # of a derivative in space
Order = Annotated[int, Field(ge=1, le=4)]
Range = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=2, max_length=2)]
Boundary = Either[Edge, dict[str, Edge]]
BOUNDARY_HELP = (
    "Of a field: `periodic`, `measured`, `fixed` or `insulated`, or `{axis: kind}`. Default: from "
    "the data."
)

_TIME_LIMIT = (
    "seconds of search after which no further round starts, and the best so far is reported"
)


class TrainSection(Section):
    """The size of the neural networks, and how they are trained."""

    hidden: list[Annotated[int, Field(ge=1, le=256)]] | None = key(
        "The widths of the hidden layers", None, max_length=4
    )
    activation: Literal["gelu", "tanh", "silu", "softplus"] = key("Of the hidden layers", "gelu")
    penalty: float | None = key("The precision of the weights' prior", None, gt=0)
    iterations: int | None = key("The most Gauss-Newton steps in a round", None, ge=1, le=10_000)
    tolerance: float | None = key(
        "The solver's relative and absolute tolerance", None, ge=1e-13, le=0.1
    )
    learning_rate: float | None = key("Of Adam", None, gt=0)
    adam_steps: int | None = key("Steps of Adam", None, ge=0, le=1_000_000)
    lbfgs_steps: int | None = key("Steps of L-BFGS after those", None, ge=0, le=1_000_000)
    lbfgs_memory: int | None = key("The steps that L-BFGS remembers", None, ge=1, le=1000)


class EnsembleSection(Section):
    """The ensemble of fits from different starts."""

    members: int = key("Networks, or the starts of a parameter fit", 10, ge=1, le=1000)


class PySRSection(Section):
    """The budget and the operators of PySR's symbolic regression."""

    populations: int | None = key("That evolve side by side", None, ge=1, le=100_000)
    iterations: int | None = key("Of each population", None, ge=1, le=1_000_000)
    population_size: int = key("It must exceed a tournament", 33, ge=16, le=10_000)
    max_size: int = key("The most nodes in an expression", 20, ge=7, le=60)
    # PySR evaluates an operator's name as Julia code, so only these get through.
    binary_operators: list[Literal["+", "-", "*", "/"]] = key(
        "Any of these four", ["+", "-", "*", "/"], min_length=1
    )
    unary_operators: list[Literal["exp", "log", "sqrt", "sin", "cos", "tanh", "abs"]] = key(
        "Any of `exp log sqrt sin cos tanh abs`", ["exp"]
    )
    time_limit: float = key("Seconds for one search", 4 * 3600, gt=0, le=1e7)


class DistillSection(Section):
    """How equations are found from the trained networks."""

    engine: Literal["native", "pysr"] | None = key("What proposes the equations", None)
    rounds: int = key(
        "The most rounds of improvement; under `paper`, of the audit", 8, ge=0, le=100
    )
    time_limit: float | None = key(f"The {_TIME_LIMIT}", None, gt=0)
    per_member: bool = key("Also regress on each member by itself", False)
    pysr: PySRSection = key(
        "PySR's budget. Under `paper` it is that paper's Table 3.", PySRSection()
    )


class DiscoverSection(Section):
    """The search for whole equations, where none is known."""

    variables: Names = key("Each gets an equation", min_length=1, max_length=20)
    hidden: Names = key(
        "Names for up to two states of ODEs that were not measured, or `automatic`",
        [],
        max_length=2,
    )
    time_order: Either[Order, dict[str, Order]] = key(
        "The time derivative that equations are solved for, or `{u: 2, v: 1}`", 1
    )
    space_order: int = key(
        "The highest derivative along each axis. `u_xy` and `u_xxyy` come with orders 2 and 4.",
        4,
        ge=1,
        le=MOST_ORDER,
    )
    tokens: Names | None = key(
        "Families, and expressions of your own. Undeclared names in them are fitted.",
        None,
        max_length=50,
    )
    never: Either[Sign, dict[str, Sign]] | None = key(
        "The sign that the rates of ODEs cannot have, or `{variable: sign}`", None
    )
    zero_when: Either[Names, dict[str, Names]] = key(
        "The rates of ODEs are zero wherever one of these is. Or `{variable: names}`.", []
    )
    operators: Names | None = key(OPERATORS_HELP, None)
    candidates: dict[str, Names] = key(
        "`{variable: right-hand sides of your own}`, to rank with the rest", {}
    )
    known: dict[str, Formula] = key(
        "`{variable: terms}` that a field's equation surely holds. Undeclared names are fitted.",
        {},
    )
    noise: Noise | None = key(NOISE_HELP, None)
    unit_coefficients: bool = key("Favour coefficients of exactly 1 and -1 in ODEs", False)
    power: int | None = key("The highest power of a variable", None, ge=1, le=6)
    frequencies: Range | None = key(
        "The range of a wave's angular frequency. Default: from half a period over the axis to ten "
        "points a period.",
        None,
    )
    external: Names = key(
        "Columns or arrays that may drive the system, and get no equation", [], max_length=20
    )
    interpolation: Either[Interpolation, dict[str, Interpolation]] | None = key(
        "Of the external variables of ODEs, or `{name: kind}`. Default: the one that fits best.",
        None,
    )
    measured: Names = key("Derivatives that the data hold, such as `[u_t]`", [])
    derivatives: Literal["weak", "finite-differences", "polynomial"] | None = key(
        "How the evolution takes derivatives. The differences are of second order.", None
    )
    smoothing: Literal["automatic", "none", "gaussian", "network"] | None = key(
        "What is done to the data before that. `network` is a neural fit.", None
    )
    width: float = key(
        "Of the Gaussian, in grid steps. It acts in space, or for ODEs in time.", 2, gt=0, le=1000
    )
    window: int = key("Points in a local polynomial", 9, ge=3, le=201)
    error: Literal["residual", "solution"] = key(
        "An equation's error. The distance from the solved system is far slower.", "residual"
    )
    terms: int | None = key(
        "In an equation before LASSO, counting the derivative", None, ge=2, le=16
    )
    factors: int | None = key("The most tokens in a term", None, ge=1, le=5)
    sparsity: Range | None = key("The range of LASSO's constant", None)
    population: int | None = key("Individuals in the evolution", None, ge=4, le=500)
    iterations: int | None = key("Of the evolution", None, ge=0, le=100_000)
    repeats: int = key("Independent runs, whose fronts are merged", 1, ge=1, le=1000)
    rounds: int = key(
        "For ODEs, the most rounds of improvement; under `paper`, of the audit", 8, ge=0, le=100
    )
    time_limit: float | None = key(f"For ODEs, the {_TIME_LIMIT}", None, gt=0)


class ExtrapolateSection(Section):
    """The forecast beyond the training window."""

    until: Moment | None = key(
        "The end of the forecast. Default: the last row, or half a window past it if no later rows "
        "exist.",
        None,
    )
    boundary: Boundary | None = key(BOUNDARY_HELP, None)


class UncertaintySection(Section):
    """The intervals to compute besides standard errors and bands."""

    profile: Names = key("The estimates that get a profile likelihood interval, or `all`", [])


class FiguresSection(Section):
    """The labels, units, scales and experiments of the figures."""

    labels: dict[str, str] = key("`{name or t: text on its axis}`. Default: the column's name.", {})
    units: dict[str, str] = key("`{name or t: unit}`, shown after the label", {})
    log: Names = key("The names whose axes are logarithmic", [])
    experiments: Names = key("Those to draw, or `all`. Default: what one figure holds.", [])


class SweepSection(Section):
    """The training windows and noise levels that a sweep repeats the fit for."""

    windows: Several[Moment] | None = key(
        "The times or dates at which training ends. Default: after 40, 60 and 80% of the rows.",
        None,
        min_length=1,
    )
    noise: Several[Share] | None = key(
        "Levels in place of `truth.noise`, for data that `truth` makes", None, min_length=1
    )
    draws: int = key(
        "Repeats. Draw `k` uses `seed + k`, for the noise and the networks.", 1, ge=1, le=1000
    )
    points: int | None = key(
        "The length of the sliding window. Default: 20, or half of a shorter record.", None, ge=1
    )
    equations: bool = key("`false` stops at the networks", True)
