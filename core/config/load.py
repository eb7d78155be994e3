"""From a config file and `--set` options to a checked study."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from hode.core.config.document import Document, read_document
from hode.core.config.methods import complete, forget_defaults
from hode.core.config.model import Model
from hode.core.config.resolve import resolve_model
from hode.core.config.schema import Config
from hode.core.config.truth import Truth, require_observable, resolve_truth
from hode.core.errors import suggestion

# What can name one folder on every common file system.
_FOLDER_NAME = re.compile(r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]{0,79}')


@dataclass(frozen=True)
class Study:
    document: Document
    config: Config
    name: str
    model: Model  # without a `model` section, which only `simulate` allows, that of the truth
    truth: Truth | None
    data_path: Path | None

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
    model = resolve_model(document, config.model) if config.model else None
    truth = resolve_truth(document, config.truth, model) if config.truth else None
    if not (model := model or (truth.model if truth else None)):
        raise document.error(("model",), "this section is required")
    file = config.data.file
    if not file and not truth:
        raise document.error(("data", "file"), "name a table, or give a truth section to make data")
    if truth and not file:
        require_observable(document, truth, model)
    observed = [quantity.name for quantity in model.observed]
    for mapped in config.data.columns:
        if mapped not in observed:
            cause = f"'{mapped}' is not observed; the form is {{name in the model: column}}"
            raise document.error(
                ("data", "columns", mapped), f"{cause}. {suggestion(mapped, observed)}"
            )
    data_path = folder / Path(file).expanduser() if file else None
    return Study(document, config, name, model, truth, data_path)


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
