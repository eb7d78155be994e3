"""The keys of a config, with their types and defaults."""

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)

from hode.core.config.document import Document, Key
from hode.core.config.model import Solver
from hode.core.errors import InputError, suggestion


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _share(value: Any) -> Any:
    percent = re.fullmatch(r"([0-9]*\.?[0-9]+) ?%", value) if isinstance(value, str) else None
    return float(percent[1]) / 100 if percent else value


# Tells the two forms of a key apart, so that an error speaks only of the form that was used.
_FORM = Discriminator(lambda value: "{}" if isinstance(value, dict | BaseModel) else "-")
Formula = str  # an expression; `hode.core.config.resolve` reads it
Moment = str  # a number or a date; `hode.core.data` reads it
Names = Annotated[list[str], BeforeValidator(_listed)]
Share = Annotated[float, BeforeValidator(_share), Field(ge=0)]

# Compile time grows with the square of these.
MOST_STATES = 100
MOST_ESTIMATES = 500


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _empty_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}


class Estimated(Section):
    guess: Formula
    min: Formula | None = None
    max: Formula | None = None
    per_experiment: bool | None = None


Value = Annotated[Annotated[Formula, Tag("-")] | Annotated[Estimated, Tag("{}")], _FORM]


class TruthTime(Section):
    start: float = 0
    stop: float
    step: float = Field(gt=0)


class TruthAxis(Section):
    start: float = 0
    stop: float
    points: int = Field(ge=16)


class TruthSection(Section):
    equations: dict[str, Formula] = Field(min_length=1, max_length=MOST_STATES)
    parameters: dict[str, Formula] = {}
    initial: dict[str, Formula]
    time: TruthTime
    space: dict[str, TruthAxis] | None = Field(default=None, min_length=1, max_length=3)
    noise: Share = 0


class EvenTime(Section):
    step: float = Field(gt=0)


class LongForm(Section):
    name: str
    value: str


Time = Annotated[Annotated[str, Tag("-")] | Annotated[EvenTime, Tag("{}")], _FORM]
Deviations = Annotated[Annotated[str, Tag("-")] | Annotated[dict[str, str], Tag("{}")], _FORM]


class TableKeys(Section):
    """The keys that a held-out record shares with the training data."""

    file: str | None = None
    sheet: str | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    experiment: str | None = None
    long: LongForm | None = None
    sd: Deviations | None = None


class ValidationSection(TableKeys):
    time: Time | None = None
    columns: dict[str, str] | None = None
    where: dict[str, Names] | None = None
    start: Moment | None = None
    initial: dict[str, Formula] | None = None


class DataSection(TableKeys):
    time: Time = "t"
    space: Names = Field(default=[], max_length=3)
    axes: Names | None = None
    columns: dict[str, str] = {}
    where: dict[str, Names] = {}
    train: Annotated[list[Moment], Field(min_length=2, max_length=2)] | None = None
    validation: ValidationSection | None = None


class UnknownSection(Section):
    of: Names
    never: Literal["negative", "positive"] | None = None
    zero_when: Names = []
    tokens: Names | None = Field(default=None, max_length=50)
    operators: Names | None = None
    power: int | None = Field(default=None, ge=1, le=6)


class DoseSection(Section):
    state: str
    amount: Formula | None = None
    at: Names | None = Field(default=None, min_length=1)
    every: float | None = Field(default=None, gt=0)
    count: int | None = Field(default=None, ge=1, le=10_000)
    column: str | None = None
    duration: Formula | None = None
    scale: Formula | None = None


Interpolation = Literal["held", "linear", "cubic"]


class ModelSection(Section):
    equations: dict[str, Formula] = Field(min_length=1, max_length=MOST_STATES)
    unknown: dict[
        str, Annotated[Annotated[Names, Tag("-")] | Annotated[UnknownSection, Tag("{}")], _FORM]
    ] = Field(default={}, max_length=MOST_STATES)
    definitions: dict[str, Formula] = {}
    parameters: dict[str, Value] = Field(default={}, max_length=MOST_ESTIMATES)
    inputs: Annotated[
        Annotated[Names, Tag("-")] | Annotated[dict[str, Interpolation], Tag("{}")], _FORM
    ] = []
    doses: Annotated[
        list[DoseSection], BeforeValidator(lambda v: [v] if isinstance(v, dict) else v)
    ] = Field(default=[], max_length=MOST_STATES)
    initial: dict[str, Value]
    start: Moment | None = None
    observe: Annotated[Annotated[Names, Tag("-")] | Annotated[dict[str, Formula], Tag("{}")], _FORM]
    noise: Literal["normal", "lognormal"] = "normal"


class TrainSection(Section):
    """Here and below, `hode.core.config.methods` fills in what depends on the method."""

    hidden: list[Annotated[int, Field(ge=1, le=256)]] | None = Field(default=None, max_length=4)
    activation: Literal["gelu", "tanh", "silu", "softplus"] = "gelu"
    penalty: float | None = Field(default=None, gt=0)
    iterations: int | None = Field(default=None, ge=1, le=10_000)
    tolerance: float | None = Field(default=None, ge=1e-13, le=0.1)
    learning_rate: float | None = Field(default=None, gt=0)
    adam_steps: int | None = Field(default=None, ge=0, le=1_000_000)
    lbfgs_steps: int | None = Field(default=None, ge=0, le=1_000_000)
    lbfgs_memory: int | None = Field(default=None, ge=1, le=1000)


class EnsembleSection(Section):
    members: int = Field(default=10, ge=1, le=1000)


class PySRSection(Section):
    populations: int | None = Field(default=None, ge=1, le=100_000)
    iterations: int | None = Field(default=None, ge=1, le=1_000_000)
    population_size: int = Field(default=33, ge=16, le=10_000)  # must exceed a tournament
    max_size: int = Field(default=20, ge=7, le=60)
    # PySR evaluates an operator's name as Julia code, so only these get through.
    binary_operators: list[Literal["+", "-", "*", "/"]] = Field(
        default=["+", "-", "*", "/"], min_length=1
    )
    unary_operators: list[Literal["exp", "log", "sqrt", "sin", "cos", "tanh", "abs"]] = ["exp"]
    time_limit: float = Field(default=4 * 3600, gt=0, le=1e7)


class DistillSection(Section):
    engine: Literal["native", "pysr"] | None = None
    rounds: int = Field(default=8, ge=0, le=100)
    per_member: bool = False
    pysr: PySRSection = PySRSection()


MOST_ORDER = 8  # of a derivative in space
Order = Annotated[int, Field(ge=1, le=4)]
Range = Annotated[list[Annotated[float, Field(gt=0)]], Field(min_length=2, max_length=2)]


class DiscoverSection(Section):
    variables: Names = Field(min_length=1, max_length=20)
    time_order: Annotated[
        Annotated[Order, Tag("-")] | Annotated[dict[str, Order], Tag("{}")], _FORM
    ] = 1
    space_order: int = Field(default=4, ge=1, le=MOST_ORDER)
    tokens: Names | None = Field(default=None, max_length=50)
    power: int | None = Field(default=None, ge=1, le=6)
    frequencies: Range | None = None
    external: Names = Field(default=[], max_length=20)
    measured: Names = []
    derivatives: Literal["weak", "finite-differences", "polynomial"] | None = None
    smoothing: Literal["automatic", "none", "gaussian", "network"] | None = None
    width: float = Field(default=2, gt=0, le=1000)
    window: int = Field(default=9, ge=3, le=201)
    error: Literal["residual", "solution"] = "residual"
    terms: int | None = Field(default=None, ge=2, le=16)
    factors: int | None = Field(default=None, ge=1, le=5)
    sparsity: Range | None = None
    population: int | None = Field(default=None, ge=4, le=500)
    iterations: int | None = Field(default=None, ge=0, le=100_000)
    repeats: int = Field(default=1, ge=1, le=1000)
    rounds: int = Field(default=8, ge=0, le=100)


class ExtrapolateSection(Section):
    until: Moment | None = None
    boundary: Literal["periodic", "measured"] | None = None


class SweepSection(Section):
    windows: Annotated[list[Moment], BeforeValidator(_listed), Field(min_length=1)] | None = None
    noise: Annotated[list[Share], BeforeValidator(_listed), Field(min_length=1)] | None = None
    draws: int = Field(default=1, ge=1, le=1000)
    points: int | None = Field(default=None, ge=1)
    equations: bool = True


class Config(Section):
    name: str | None = None
    seed: int = Field(default=0, ge=0)
    method: Literal["default", "paper"] = "default"
    solver: Solver = "automatic"
    truth: TruthSection | None = None
    data: DataSection = DataSection()
    model: ModelSection | None = None
    train: TrainSection = TrainSection()
    ensemble: EnsembleSection = EnsembleSection()
    distill: DistillSection = DistillSection()
    discover: DiscoverSection | None = None
    extrapolate: ExtrapolateSection = ExtrapolateSection()
    sweep: SweepSection = SweepSection()


_MOST_ERRORS = 8
_EXPECTED = {
    "string_type": "a single value",
    "dict_type": "a mapping, such as {x: 1}",
    "model_type": "a mapping of keys to values",
    "list_type": "a list, such as [a, b]",
}


def validate(document: Document) -> Config:
    try:
        return Config.model_validate(document.data)
    except ValidationError as failure:
        errors = failure.errors()
    # A misspelt key also shows as a missing one, which would only distract.
    misspelt = {e["loc"][:-1] for e in errors if e["type"] == "extra_forbidden"}
    errors = [e for e in errors if e["type"] != "missing" or e["loc"][:-1] not in misspelt]
    raise InputError("\n".join(_explain(document, e) for e in errors[:_MOST_ERRORS]))


def _explain(document: Document, error: Any) -> str:
    key: Key = tuple(part for part in error["loc"] if part not in ("-", "{}"))
    if error["type"] == "extra_forbidden":
        cause = f"unknown key. {suggestion(str(key[-1]), _keys_beside(key))}"
    elif error["type"] == "missing":
        cause = "this key is required"
    elif error["input"] is None:
        cause = "the value is missing"
    elif error["type"] == "too_long":
        cause = "expected at most {max_length} entries, not {actual_length}".format(**error["ctx"])
    elif error["type"] in _EXPECTED:
        cause = f"expected {_EXPECTED[error['type']]}"
    else:
        cause = error["msg"].replace("Input should be", "expected").split(", unable to")[0]
        cause = cause.replace(" after validation", "")
        cause += f", not '{error['input']}'" if isinstance(error["input"], str) else ""
    return document.describe(key, cause)


def _keys_beside(key: Key) -> list[str]:
    def sections(annotation: Any) -> list[type[Section]]:
        if isinstance(annotation, type) and issubclass(annotation, Section):
            return [annotation]
        return [found for inner in get_args(annotation) for found in sections(inner)]

    section: type[Section] = Config
    for part in key[:-1]:
        if section not in (Estimated, UnknownSection) and part in section.model_fields:
            section = sections(section.model_fields[str(part)].annotation)[0]
    return list(section.model_fields)
