"""From a config file and `--set` options to a checked study."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from hode.core.config.discovery import Discovery
from hode.core.config.document import Document, Key, dotted
from hode.core.config.files import distinct_names, locate
from hode.core.config.methods import complete, forget_defaults
from hode.core.config.nonmem import with_nonmem_defaults
from hode.core.config.resolve import ResolvedModel, resolve_model
from hode.core.config.resolve_discovery import (
    discovery_candidates,
    resolve_discovery,
    unknown_model,
    with_initial,
)
from hode.core.config.schema import Config
from hode.core.config.truth import (
    FieldTruth,
    Truth,
    require_observable,
    resolve_field_truth,
    resolve_truth,
)
from hode.core.config.written import WrittenModel
from hode.core.errors import suggestion
from hode.core.expression.tree import names
from hode.core.model.system import TIME, Model

# What can name one folder on every common file system.
_FOLDER_NAME = re.compile(r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]{0,79}')
DATA_FOLDER, HELD_OUT_FOLDER = "data", "data/validation"  # of a run
_TABLES_ONLY = ("experiment", "long", "sd", "censored", "format", "ignore", "validation")


@dataclass(frozen=True)
class Study:
    """A checked config, with its model, its truth and the path of its data."""

    document: Document
    config: Config
    name: str
    source: ResolvedModel  # of `model` or `discover`; for `simulate` without them, of the truth
    truth: Truth | None
    data_paths: tuple[Path, ...]
    discovery: Discovery | None = None
    field_truth: FieldTruth | None = None
    held_out: "Study | None" = None  # as this one, with the keys of `data.validation` in force
    also_where: Mapping[str, list[str]] = field(default_factory=dict)  # applied if it leaves rows
    lenient: bool = False  # `data.ignore` was written for another table, or passed in a run

    @property
    def data_path(self) -> Path | None:
        """The data file, or the first of them."""
        return next(iter(self.data_paths), None)

    def copies(self, folder: str) -> list[str]:
        """Return the names under which a run keeps the data files, in one of its folders."""
        return [f"{folder}/{name}" for name in distinct_names(self.data_paths)]

    def copied(self, folder: str) -> str | list[str]:
        """Return what `data.file` must be to name those copies."""
        return self.copies(folder) if self.config.data.by_file else self.copies(folder)[0]

    @property
    def model(self) -> Model:
        """The model as fitting sees it."""
        return self.source.model

    @property
    def columns(self) -> list[str]:
        """The names that are read from the data besides time and space, observed ones first."""
        model, found = self.model, self.discovery
        others = [*(found.measured if found else ()), *model.inputs, *model.covariates]
        others += [name for schedule in self.source.schedules for name in schedule.row_columns]
        return list(dict.fromkeys([*dict(model.observed), *others]))

    @property
    def written(self) -> WrittenModel:
        """The model as the user wrote it."""
        return self.source.written or WrittenModel.of_model(self.model)

    @property
    def start(self) -> str | None:
        """The text of `model.start`, a number or a date, if it is set."""
        return self.config.model.start if self.config.model else None

    def resolved(self) -> str:
        """Return the config as YAML, with every default spelled out and a run's own data files."""
        content: dict[str, Any] = self.config.model_dump(exclude_none=True) | {"name": self.name}
        if self.data_paths:
            content["data"]["file"] = self.copied(DATA_FOLDER)
        if self.held_out and "file" in content["data"]["validation"]:
            content["data"]["validation"]["file"] = self.held_out.copied(HELD_OUT_FOLDER)
        content = {key: content[key] for key in Config.model_fields if key in content}
        return to_yaml(content)


def load_study(
    document: Document,
    overrides: Sequence[str] = (),
    stored: bool = False,
    implied: Sequence[str] = (),
) -> Study:
    """Return the checked study. `stored` says that the config is that of a run directory."""
    path = document.path
    changed = {assignment.partition("=")[0].strip() for assignment in overrides}
    if stored and "method" in changed:
        forget_defaults(document)
    document.apply(overrides, implied)

    def paths(file: str | list[str] | None, *key: str) -> tuple[Path, ...]:
        # Nobody keeps new data in a finished run.
        replaced = stored and any(dotted(key[:size]) in changed for size in range(1, len(key) + 1))
        return locate(document, key, Path() if replaced else path.parent, file)

    config = complete(document)
    name = path.stem if config.name is None else config.name
    if not _FOLDER_NAME.fullmatch(name):
        cause = 'it names a folder: up to 80 characters, no leading dot, none of / \\ : * ? " < > |'
        raise document.error(("name",), cause)
    config = with_nonmem_defaults(document, _with_space(document, config))
    _require_table(document, config)
    discovery = resolve_discovery(document, config) if config.discover else None
    source, other = resolve_model(document, config) if config.model else (None, None)
    if discovery and config.discover:
        candidates = discovery_candidates(document, config.discover, discovery.whole)
        source = other = ResolvedModel(
            unknown_model(document, discovery, config), candidates=candidates
        )
    truth, field_truth = None, None
    if config.truth and config.data.space:
        field_truth = resolve_field_truth(document, config.truth)
    elif config.truth:
        measured = source.model if source else None
        truth = resolve_truth(document, config.truth, measured, config.solver)
    if not (source := source or (ResolvedModel(truth.model) if truth else None)):
        cause = "this section is required, or discover where no equation is known"
        raise document.error(("model",), cause)
    data_paths = paths(config.data.file, "data", "file")
    study = Study(document, config, name, source, truth, data_paths, discovery, field_truth)
    study = replace(study, lenient=stored and not any("ignore" in key for key in changed))
    if not data_paths:
        require_truth(study)
    _check_names(study, other.model.covariates if other else ())
    _check_likelihood(study)
    _check_figures(study)
    _check_profile(study)
    if (validation := config.data.validation) and other:
        own = paths(validation.file, "data", "validation", "file")
        study = replace(study, held_out=_held_out(study, other, own or data_paths))
    return study


def _held_out(study: Study, source: ResolvedModel, paths: tuple[Path, ...]) -> Study:
    """Return the study of the held-out record, with the keys of `data.validation` in force."""
    config, key = study.config, ("data", "validation")
    assert config.data.validation is not None
    changed = {name: value for name, value in config.data.validation if value is not None}
    if study.discovery and (initial := changed.get("initial")):
        source = ResolvedModel(with_initial(study.document, source.model, initial))
    sections: dict[str, Any] = {"data": config.data.model_copy(update=changed | {"train": None})}
    if config.model and "start" in changed:
        sections["model"] = config.model.model_copy(update={"start": changed["start"]})
    moved: dict[Key, Key] = {("data", name): (*key, name) for name in changed}
    if "start" in changed:
        moved["model", "start"] = (*key, "start")
    moved.setdefault(("data", "file"), key)
    unnamed = {c: v for c, v in config.data.where.items() if c not in sections["data"].where}
    other = replace(
        study,
        document=replace(study.document, moved=moved),
        config=config.model_copy(update=sections),
        source=source,
        truth=None,
        data_paths=paths,
        lenient=study.lenient or "ignore" not in changed,
        also_where={} if "file" in changed else unnamed,
    )
    _check_names(other, study.model.covariates)
    return other


def _check_names(study: Study, also: Sequence[str]) -> None:
    """Check that the keys of `data` map only names that are read from the data.

    `also` holds further names that `data.columns` may map.
    """
    data, observed = study.config.data, list(dict(study.model.observed))
    readable = list(dict.fromkeys([*study.columns, *data.space, *also]))
    beside = {"sd": data.sd, "censored": data.censored}  # columns that go with measurements
    for part, mapping in {"columns": data.columns, "staggered": data.staggered, **beside}.items():
        known = observed if part in beside else readable
        for name in mapping if isinstance(mapping, dict) else ():
            if name not in known:
                cause = f"'{name}' is not observed; the form is {{name in the model: column}}"
                hint = suggestion(name, known)
                raise study.document.error(("data", part, name), f"{cause}. {hint}")
    for name, columns in data.columns.items():
        if isinstance(columns, list) and (name not in observed or data.space):
            cause = "only an observed quantity in a table of times can have replicates"
            raise study.document.error(("data", "columns", name), cause)
    if len(data.time_columns) > 2:
        cause = "expected one column, or those of the date and the clock"
        raise study.document.error(("data", "time"), cause)
    for part, column in beside.items():
        if column and isinstance(column, str) and len(observed) > 1 and not data.long:
            cause = (
                f"name a column for each quantity that has one, as in {{{observed[0]}: {column}}}"
            )
            raise study.document.error(("data", part), cause)


def _check_likelihood(study: Study) -> None:
    """Check that counts and increments come from a table, and go to a method that can fit them."""
    config, model, sd = study.config, study.model, study.config.data.sd
    counted = [
        name for (name, _), kind in zip(model.observed, model.noise, strict=True) if kind.counted
    ]
    noise: Key = ("discover" if study.discovery else "model", "noise")
    for key, used, what in (
        (noise, counted, "counts"),
        (("model", "observe"), model.increments, "increments"),
    ):
        if used and config.method == "paper":
            raise study.document.error(key, f"method: paper cannot fit {what}; use the default")
        if used and (config.data.space or not config.data.file):
            raise study.document.error(key, f"{what} need a table of times in data.file")
    if stated := [name for name in counted if sd and (isinstance(sd, str) or name in sd)]:
        cause = f"{stated[0]} is counted, so its standard deviation follows from its mean"
        raise study.document.error(("data", "sd"), cause)


def _check_figures(study: Study) -> None:
    """Check that each name in the `figures` section is one that an axis can show."""
    model, section = study.model, study.config.figures
    shown: list[str] = [
        TIME,
        *model.states,
        *study.columns,
        *model.argument_names,
        *study.config.data.space,
    ]
    shown += [unknown.name for unknown in model.unknowns] + [e.name for e in model.declared]
    for part in ("labels", "units", "log"):
        for name in getattr(section, part):
            if name not in shown:
                cause = f"no axis shows '{name}'. {suggestion(name, dict.fromkeys(shown))}"
                raise study.document.error(("figures", part), cause)


def _check_profile(study: Study) -> None:
    """Check that each profile that is asked for can be computed."""
    key, wanted, model = ("uncertainty", "profile"), study.config.uncertainty.profile, study.model
    if wanted and study.config.data.space:
        raise study.document.error(key, "this is for ODEs, and cannot go with data.space")
    shared = [estimate.name for estimate in model.shared]
    for name in wanted:
        if name not in (*shared, "all"):
            cause = f"'{name}' is not an estimate that all experiments share"
            raise study.document.error(key, f"{cause}. {suggestion(name, [*shared, 'all'])}")


def _require_table(document: Document, config: Config) -> None:
    """Check that the keys which describe a table of measurements in time have one."""
    data = config.data
    keys: list[Key] = [("data", key) for key in _TABLES_ONLY if getattr(data, key)]
    keys += [("data", "file")] if data.by_file else []
    keys += [("model", key) for key in ("inputs", "doses") if getattr(config.model, key, None)]
    for key in keys:
        if data.space and key[1] not in ("experiment", "file"):
            raise document.error(key, "this is for tables, and cannot go with data.space")
        if not data.file:
            raise document.error(key, "it needs a table in data.file")
        if config.truth and key[1] in ("experiment", "file", "inputs", "doses"):
            cause = "it describes one experiment left to itself"
            raise document.error(("truth",), f"{cause}, so it cannot go with {dotted(key)}")


def with_hidden(study: Study, count: int) -> Study:
    """Return the study of `hidden: automatic`, once it is known to need so many hidden states."""
    assert study.discovery is not None
    discovery = replace(study.discovery, hidden=study.discovery.may_hide[:count], may_hide=())
    source = replace(study.source, model=unknown_model(study.document, discovery, study.config))
    found = replace(study, discovery=discovery, source=source, held_out=None)
    held_out = study.held_out and _held_out(found, source, study.held_out.data_paths)
    return replace(found, held_out=held_out)


def without_time(study: Study) -> Study:
    """Return the study of a field that turns out to be steady. Nothing may use the time."""
    found = study.discovery
    assert found is not None
    tokens = [*dict(found.user_tokens).values(), *found.vocabulary.own_motifs]
    used = [*found.measured, *(name for formula in tokens for name in names(formula))]
    for name in used:
        if name == TIME or TIME in (found.calculus.split(name) or ("", ()))[1]:
            raise study.document.error(("discover",), f"it uses {name}, but the data have no time")
    if study.source.candidates:
        raise study.document.error(("discover", "candidates"), "the data have no time")
    if found.known:
        raise study.document.error(("discover", "known"), "the data have no time")
    if max(found.orders) > 1:
        raise study.document.error(("discover", "time_order"), "the data have no time")
    return replace(study, discovery=replace(found, orders=(0,) * len(found.variables)))


def require_truth(study: Study) -> None:
    """Check that there is a truth, and that it can make all the data that the study reads."""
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
    """Return the config with `data.space`, which defaults to the truth's axes.

    It also checks that the sections go together.
    """
    if config.model and config.discover:
        cause = "it finds every equation, so it cannot go with a model section; remove one of them"
        raise document.error(("discover",), cause)
    made = list(config.truth.space or ()) if config.truth else None
    space = config.data.space or made or []
    if made is not None and made != space:
        raise document.error(("truth", "space"), f"expected the axes {', '.join(space)}")
    if space and not config.discover:
        raise document.error(("discover",), "a field needs this section, to name its variables")
    for_fields = {
        ("data", "axes"): config.data.axes,
        ("data", "staggered"): config.data.staggered,
        ("extrapolate", "boundary"): config.extrapolate.boundary,
    }
    for key, value in for_fields.items():
        if value and not space:
            raise document.error(key, "this is for fields, and needs data.space")
    return config.model_copy(update={"data": config.data.model_copy(update={"space": space})})


def to_yaml(content: Mapping[str, Any]) -> str:
    """Return validated sections as YAML for a run directory."""
    return yaml.safe_dump(_plain(content), sort_keys=False, allow_unicode=True, width=100)


def _plain(value: Any) -> Any:
    """Return nested data in which text that spells a number exactly is that number."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]+)?", value):
        number = float(value) if "." in value else int(value)
        return number if repr(number) == value else value
    return value
