"""What the user knows: `model`."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from hode.core.config.sections.base import (
    MOST_ESTIMATES,
    MOST_STATES,
    Either,
    Formula,
    Moment,
    Names,
    Section,
    Several,
    key,
)

NoiseKind = Literal[
    "automatic", "normal", "lognormal", "proportional", "combined", "poisson", "negative-binomial"
]
Noise = Either[NoiseKind, dict[str, NoiseKind]]
NOISE_HELP = (
    "`automatic` (the default) finds it from the data, `normal` is plain least squares, and "
    "`lognormal` that of the logarithms. `proportional` grows with the value, and `combined` adds "
    "a constant variance to that. `poisson` and `negative-binomial` are for counts. "
    "Or `{quantity: kind}`."
)
Sign = Literal["negative", "positive"]
Interpolation = Literal["held", "linear", "cubic", "spline"]
OPERATORS_HELP = (
    "Besides sums, products and whole powers: "
    "any of `/ ** sin cos exp log sqrt tanh abs sign min max`"
)


def _grouped(value: Any) -> Any:
    """Return a list of names as a list of one group, and any other value as it is."""
    return [value] if isinstance(value, list) and value and isinstance(value[0], str) else value


class Estimated(Section):
    """A parameter or an initial value that is estimated from the data."""

    guess: Formula = key("Where the estimate starts")
    min: Formula | None = key("Its lower bound", None)
    max: Formula | None = key("Its upper bound", None)
    per_experiment: bool | None = key(
        "One value for each experiment. Default: only for initial values.",
        None,
    )
    population: Literal["lognormal", "normal"] | None = key(
        "A random effect: each subject's value is drawn from a distribution, whose typical value "
        "and spread are estimated",
        None,
    )


class Increment(Section):
    """An observed quantity that is counted over each interval."""

    increment: Formula = key("The formula whose change since the row before is measured")


class UnknownSection(Section):
    """A term to be learned: what it may depend on, and what is known about it."""

    of: Names = key("The states, definitions, inputs, columns or `t` that it may depend on")
    never: Sign | None = key("The sign that it cannot have", None)
    zero_when: Names = key("It is zero wherever one of these is", [])
    tokens: Names | None = key(
        "The families of tokens in its law, and expressions of your own, whose undeclared names "
        "are fitted. Default: every family.",
        None,
        max_length=50,
    )
    operators: Names | None = key(OPERATORS_HELP, None)
    power: int | None = key(
        "The highest power of one argument in the library. Default: 4.", None, ge=1, le=6
    )
    candidates: Names = key(
        "Laws of your own to rank with the rest. Undeclared names in them are fitted.",
        [],
        max_length=20,
    )
    population: bool | None = key("The numbers of its law have lognormal random effects", None)


class DoseSection(Section):
    """A bolus or an infusion into one state, from a column or on a schedule."""

    state: str = key("The state that it is added to")
    column: str | None = key("A dose is given on each row where this column holds an amount", None)
    compartment: int | None = key(
        "In a NONMEM record, the `CMT` of its doses. Default: the place of its state.", None, ge=1
    )
    amount: Formula | None = key("Without `column`: the amount, in parameters and columns", None)
    at: Names | None = key(
        "Without `column`: its times, as numbers, dates or columns", None, min_length=1
    )
    every: float | None = key("The time until it is repeated", None, gt=0)
    count: int | None = key("With `every`: the doses from each time on", None, ge=1, le=10_000)
    duration: Formula | None = key(
        "Of an infusion. Without it, or at 0, the dose is a bolus.", None
    )
    lag: Formula | None = key("It starts this much later, in parameters and columns", None)
    scale: Formula | None = key("Multiplies the amount, as in `F` or `1/V`", None)


class ModelSection(Section):
    """The known equations, their parameters and unknowns, and what is measured."""

    equations: dict[str, Formula] = key(
        "Each state, and its rate of change", min_length=1, max_length=MOST_STATES
    )
    unknown: dict[str, Either[Names, UnknownSection]] = key(
        "Each name to be learned, with the list of what it may depend on, or with the keys below",
        {},
        max_length=MOST_STATES,
    )
    definitions: dict[str, Formula] = key("Named sub-expressions", {})
    derived: dict[str, Formula] = key("Formulas of the parameters, reported with an interval", {})
    parameters: dict[str, Either[Formula, Estimated]] = key(
        "A number or a constant such as `8/3` is fixed. One with a `guess` is estimated.",
        {},
        max_length=MOST_ESTIMATES,
    )
    initial: dict[str, Either[Formula, Estimated]] = key(
        "A value for every state, in the same two forms. It may use parameters and columns."
    )
    start: Moment | None = key(
        "The time or date of `initial`. Default: each experiment's first row, or in a "
        "[population](populations.md#the-start) usually 0.",
        None,
    )
    inputs: Either[Names, dict[str, Interpolation]] = key(
        "Columns that drive the system, as a list or as `{name: held, linear, cubic or spline}`", []
    )
    doses: Several[DoseSection] = key("A list of boluses and infusions", [], max_length=MOST_STATES)
    observe: Either[Names, dict[str, Either[Formula, Increment]]] = key(
        "The measured states as a list, or `{name: formula}`, or `{name: {increment: formula}}`"
    )
    correlated: Annotated[list[list[str]], BeforeValidator(_grouped)] | None = key(
        "Estimates whose random effects are correlated: a list, or a list of such lists", None
    )
    noise: Noise | None = key(NOISE_HELP, None)
    unit_coefficients: bool | None = key(
        "Favour learned coefficients of 1 and -1. Default: if the known equations have any.",
        None,
    )

    @property
    def observed(self) -> dict[str, Formula]:
        """The formula of each observed quantity."""
        if not isinstance(self.observe, dict):
            return {name: name for name in self.observe}
        return {n: x.increment if isinstance(x, Increment) else x for n, x in self.observe.items()}

    @property
    def increments(self) -> tuple[str, ...]:
        """The observed quantities that are increments."""
        pairs = self.observe.items() if isinstance(self.observe, dict) else ()
        return tuple(name for name, entry in pairs if isinstance(entry, Increment))
