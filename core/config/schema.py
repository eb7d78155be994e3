"""A whole config, and its validation with errors that name the place."""

from typing import Any, Literal, TypeVar, get_args

from pydantic import ValidationError

from hode.core.config.document import Document, Key
from hode.core.config.sections.base import Section, key
from hode.core.config.sections.data import DataSection, TruthSection
from hode.core.config.sections.model import Estimated, ModelSection, UnknownSection
from hode.core.config.sections.stages import (
    DiscoverSection,
    DistillSection,
    EnsembleSection,
    ExtrapolateSection,
    FiguresSection,
    SweepSection,
    TrainSection,
    UncertaintySection,
)
from hode.core.errors import InputError, suggestion
from hode.core.model.system import SolverChoice


class Config(Section):
    """A whole config: the data, what is known of the system, and the settings."""

    name: str | None = key("The folder of its runs. Default: the file's stem.", None)
    seed: int = key("Of the simulated noise, the networks and the searches", 0, ge=0)
    method: Literal["default", "paper"] = key("`paper` is the published recipe", "default")
    solver: SolverChoice = key(
        "For ODEs. `automatic` is implicit where the equations are stiff.", "automatic"
    )
    truth: TruthSection | None = key(
        "It makes synthetic data and scores the answer, or with `data.file` only scores. Fitting "
        "never sees it.",
        None,
    )
    data: DataSection = key(
        "The measurements. See [tables and experiments](data.md).", DataSection()
    )
    model: ModelSection | None = key("What you know. See [the config](config.md).", None)
    train: TrainSection = key(
        "A key with a default for only one method is an error under the other.", TrainSection()
    )
    ensemble: EnsembleSection = key("Fits from different starts.", EnsembleSection())
    distill: DistillSection = key(
        "See [the methods](method.md) and [PySR](pysr.md).", DistillSection()
    )
    discover: DiscoverSection | None = key(
        "It takes the place of `model`. See [discover](discover.md).", None
    )
    extrapolate: ExtrapolateSection = key("The forecast.", ExtrapolateSection())
    uncertainty: UncertaintySection = key(
        "See [uncertainty](uncertainty.md).", UncertaintySection()
    )
    figures: FiguresSection = key("See [figures](figures.md).", FiguresSection())
    sweep: SweepSection = key("For `sweep-ranges`. See [sweeps](sweeps.md).", SweepSection())


AnySection = TypeVar("AnySection", bound=Section)

_MOST_ERRORS = 8
_EXPECTED = {
    "string_type": "a single value",
    "dict_type": "a mapping, such as {x: 1}",
    "model_type": "a mapping of keys to values",
    "list_type": "a list, such as [a, b]",
}


def validate(document: Document, root: type[AnySection]) -> AnySection:
    """Return a document as its sections, or raise with the place and cause of each mistake."""
    try:
        return root.model_validate(document.data)
    except ValidationError as failure:
        errors = failure.errors()
    # A misspelt key also shows as a missing one, which would only distract.
    misspelt = {e["loc"][:-1] for e in errors if e["type"] == "extra_forbidden"}
    errors = [e for e in errors if e["type"] != "missing" or e["loc"][:-1] not in misspelt]
    raise InputError("\n".join(_explain(document, root, e) for e in errors[:_MOST_ERRORS]))


def _explain(document: Document, root: type[Section], error: Any) -> str:
    """Return one of pydantic's errors as a message with its place and cause."""
    place: Key = tuple(part for part in error["loc"] if part not in ("-", "{}", "[]"))
    if error["type"] == "extra_forbidden":
        cause = f"unknown key. {suggestion(str(place[-1]), _keys_beside(root, place))}"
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
    return document.describe(place, cause)


def sections_in(annotation: Any) -> list[type[Section]]:
    """Return the section classes that occur in a type annotation."""
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return [annotation]
    return [found for inner in get_args(annotation) for found in sections_in(inner)]


def _keys_beside(section: type[Section], place: Key) -> list[str]:
    """Return the valid keys of the section in which the key at `place` stands."""
    for part in place[:-1]:
        if section not in (Estimated, UnknownSection) and part in section.model_fields:
            section = next(iter(sections_in(section.model_fields[str(part)].annotation)), section)
    return list(section.model_fields)
