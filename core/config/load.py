"""From a config file and `--set` options to a checked study."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from hode.core.config.discovery import Discovery
from hode.core.config.document import Document, read_document
from hode.core.config.methods import complete, forget_defaults
from hode.core.config.model import TIME, Model
from hode.core.config.resolve import resolve_model
from hode.core.config.resolve_discovery import resolve_discovery, unknown_model
from hode.core.config.schema import Config
from hode.core.config.truth import (
    FieldTruth,
    Truth,
    require_observable,
    resolve_field_truth,
    resolve_truth,
)
from hode.core.errors import suggestion
from hode.core.expression.tree import names

# What can name one folder on every common file system.
_FOLDER_NAME = re.compile(r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]{0,79}')


@dataclass(frozen=True)
class Study:
    document: Document
    config: Config
    name: str
    model: Model  # that of `model` or `discover`; for `simulate` without them, that of the truth
    truth: Truth | None
    data_path: Path | None
    discovery: Discovery | None = None
    field_truth: FieldTruth | None = None

    @property
    def columns(self) -> list[str]:
        """All that is read from the data besides time and space, the observed quantities first."""
        found = self.discovery
        others = (*found.measured, *found.external) if found else ()
        return list(dict.fromkeys([*dict(self.model.observed), *others]))

    @property
    def start(self) -> str | None:
        return self.config.model.start if self.config.model else None

    def resolved(self, data_file: str | None) -> str:
        """The config as YAML, with every default spelled out, reading its data from `data_file`."""
        content: dict[str, Any] = self.config.model_dump(exclude_none=True) | {"name": self.name}
        if data_file:
            content["data"] = content["data"] | {"file": data_file}
        content = {key: content[key] for key in Config.model_fields if key in content}
        return yaml.safe_dump(_plain(content), sort_keys=False, allow_unicode=True, width=100)


def load_study(path: Path, overrides: Sequence[str] = (), stored: bool = False) -> Study:
    """`stored` says that the config is the resolved one of a run directory."""
    document, folder = read_document(path), path.parent
    changed = {assignment.partition("=")[0].strip() for assignment in overrides}
    if stored and "method" in changed:
        forget_defaults(document)
    if stored and changed & {"data", "data.file"}:
        folder = Path()  # nobody keeps new data inside a finished run
    for assignment in overrides:
        document.override(assignment)
    config = complete(document)
    name = path.stem if config.name is None else config.name
    if not _FOLDER_NAME.fullmatch(name):
        cause = 'it names a folder: up to 80 characters, no leading dot, none of / \\ : * ? " < > |'
        raise document.error(("name",), cause)
    config = _with_space(document, config)
    discovery = resolve_discovery(document, config) if config.discover else None
    model = resolve_model(document, config.model) if config.model else None
    model = unknown_model(discovery) if discovery else model
    truth, field_truth = None, None
    if config.truth and config.data.space:
        field_truth = resolve_field_truth(document, config.truth)
    elif config.truth:
        truth = resolve_truth(document, config.truth, model)
    if not (model := model or (truth.model if truth else None)):
        cause = "this section is required, or discover where no equation is known"
        raise document.error(("model",), cause)
    file = config.data.file
    data_path = folder / Path(file).expanduser() if file else None
    study = Study(document, config, name, model, truth, data_path, discovery, field_truth)
    if not file:
        require_truth(study)
    readable = [*study.columns, *config.data.space]
    for mapped in config.data.columns:
        if mapped not in readable:
            cause = f"'{mapped}' is not observed; the form is {{name in the model: column}}"
            raise document.error(
                ("data", "columns", mapped), f"{cause}. {suggestion(mapped, readable)}"
            )
    return study


def without_time(study: Study) -> Study:
    """For a field that turns out to be steady."""
    found = study.discovery
    assert found is not None
    used = [*found.measured, *(name for _, formula in found.own for name in names(formula))]
    for name in used:
        if name == TIME or TIME in (found.calculus.split(name) or ("", ()))[1]:
            raise study.document.error(("discover",), f"it uses {name}, but the data have no time")
    if max(found.orders) > 1:
        raise study.document.error(("discover", "time_order"), "the data have no time")
    return replace(study, discovery=replace(found, orders=(0,) * len(found.variables)))


def require_truth(study: Study) -> None:
    """Before the truth is asked to make the data."""
    error, truth = study.document.error, study.field_truth
    if study.truth is None and truth is None:
        raise error(("data", "file"), "name a table, or give a truth section to make data")
    made = list(truth.equations) if truth else [q.name for q in study.model.observed]
    for name in study.columns:
        if name not in made:
            raise error(("discover",), f"truth has no state '{name}' to make data for")
    if study.truth:
        require_observable(study.document, study.truth, study.model)


def _with_space(document: Document, config: Config) -> Config:
    """Check which sections go together. `data.space` defaults to the truth's."""
    if config.model and config.discover:
        cause = "it finds every equation, so it cannot go with a model section; remove one of them"
        raise document.error(("discover",), cause)
    made = list(config.truth.space or ()) if config.truth else None
    space = config.data.space or made or []
    if made is not None and made != space:
        raise document.error(("truth", "space"), f"expected the axes {', '.join(space)}")
    if space and not config.discover:
        raise document.error(("discover",), "a field needs this section, to name its variables")
    for key, value in {
        ("data", "axes"): config.data.axes,
        ("extrapolate", "boundary"): config.extrapolate.boundary,
    }.items():
        if value and not space:
            raise document.error(key, "this is for fields, and needs data.space")
    return config.model_copy(update={"data": config.data.model_copy(update={"space": space})})


def _plain(value: Any) -> Any:
    """Turn text that spells a number exactly back into the number."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", value):
        number = float(value) if "." in value else int(value)
        return number if repr(number) == value else value
    return value
