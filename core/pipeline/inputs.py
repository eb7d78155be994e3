"""Everything that is checked before any long work starts. Nothing here imports JAX."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from frozendict import frozendict

from hode.core.config.discovery import COMPLEX_PARTS
from hode.core.config.document import Document, Key, as_yaml
from hode.core.config.load import (
    DATA_FOLDER,
    HELD_OUT_FOLDER,
    Study,
    load_study,
    with_hidden,
    without_time,
)
from hode.core.data import grids
from hode.core.data.arrays import is_array_file
from hode.core.data.clock import Clock
from hode.core.data.dataset import Dataset, from_arrays, from_table
from hode.core.data.field import Field, FieldDataset
from hode.core.data.field_arrays import ComplexVariable
from hode.core.data.selection import Contents
from hode.core.errors import suggestion
from hode.core.expression.text import to_text
from hode.core.expression.tree import FUNCTIONS, Call, Expr, walk
from hode.core.findings.fit import Findings
from hode.core.laws.canonical import with_plain_constants
from hode.core.laws.known_terms import known_law
from hode.core.model.system import OPERATORS
from hode.core.store.manifest import SCENARIO, SIMULATED_FIELD, SIMULATED_TABLE
from hode.core.store.stored_run import StoredRun

MAX_TABLE_BYTES = 200_000_000
MAX_ARRAY_BYTES = 2_000_000_000

_BY_VARIABLE = (  # the keys that list variables, or say something of each
    *(("discover", key) for key in ("variables", "external", "measured", "time_order", "noise")),
    *(("data", key) for key in ("columns", "staggered")),
)


class Request(NamedTuple):
    """A config or a scenario as the user gave it."""

    document: Document
    overrides: Sequence[str] = ()
    stored: bool = False  # it is that of a run
    in_memory: Mapping[str, bytes] = frozendict()  # files, by the names that it has for them
    implied: Sequence[str] = ()  # like `overrides`, from other arguments

    @classmethod
    def of_run(cls, run: StoredRun, overrides: Sequence[str] = ()) -> "Request":
        """Return the request that repeats a run."""
        return cls(run.config(), overrides, True, run.held or {})

    @classmethod
    def of_prediction(cls, run: StoredRun) -> "Request":
        """Return the scenario that a prediction was made for."""
        return cls(run.document(SCENARIO), (), True, run.held or {})


@dataclass(frozen=True)
class Source:
    """A study with the content of its data files, read once so that a run copies what it fitted."""

    study: Study
    table: Contents | None
    held_out: Contents | None = field(default=None, kw_only=True)  # where it has files of its own

    @property
    def files(self) -> dict[str, bytes]:
        """The data files, by their names in a run."""
        files = dict(zip(self.study.copies(DATA_FOLDER), self.table or (), strict=True))
        if self.study.held_out and self.held_out:
            files |= zip(self.study.held_out.copies(HELD_OUT_FOLDER), self.held_out, strict=True)
        return files

    @property
    def config(self) -> str:
        """The config as a run stores it."""
        return self.study.resolved()


@dataclass(frozen=True)
class TableInputs(Source):
    """The inputs of a study of time series."""

    dataset: Dataset  # where `truth` makes the data, its times are real and its values are not


@dataclass(frozen=True)
class FieldInputs(Source):
    """The inputs of a study of a field."""

    fields: tuple[FieldDataset, ...]  # of each experiment; likewise


Inputs = TableInputs | FieldInputs


def read_inputs(request: Request) -> Inputs:
    """Return a checked study with its data."""
    study = load_study(request.document, request.overrides, request.stored, request.implied)
    _check_candidates(study)
    _check_tokens(study)
    try:
        inputs = _with_data(study, request.in_memory)
    except ComplexVariable as found:
        return read_inputs(
            request._replace(implied=[*request.implied, *_in_parts(study, found.name)])
        )
    _check_drawn(inputs)
    return inputs


def _in_parts(study: Study, name: str) -> Iterator[str]:
    """Yield the settings that put the two parts of a complex variable in its place."""
    parts, config = [f"{name}_{part}" for part in COMPLEX_PARTS], study.config.model_dump()
    config["data"]["columns"].setdefault(name, name)
    for section, key in _BY_VARIABLE:
        if isinstance(old := config[section][key], list | dict) and name in old:
            pairs = [(new, one) for one in old for new in (parts if one == name else [one])]
            new = {n: old[one] for n, one in pairs} if isinstance(old, dict) else [*dict(pairs)]
            yield f"{section}.{key}={as_yaml(new)}"


def inputs_of_run(run: StoredRun, findings: Findings) -> Inputs:
    """Return what a run was fitted to: with the data that it simulated, and in its own order."""
    inputs = read_inputs(Request.of_run(run))
    study = inputs.study
    if isinstance(inputs, FieldInputs):
        if inputs.table is not None:
            return inputs
        assert study.field_truth is not None
        arrays = np.load(io.BytesIO(run.read(SIMULATED_FIELD)), allow_pickle=False)
        made = Field(study.field_truth.axes, {name: arrays[name] for name in study.columns})
        return replace(inputs, fields=(grids.split(Clock(study), made),))
    inputs = as_discovered(inputs, findings)
    inputs = with_run_in(inputs, findings.run_in) if findings.run_in else inputs
    if inputs.table is None:
        rows = np.loadtxt(run.read(SIMULATED_TABLE).splitlines()[1:], delimiter=",", ndmin=2)
        return replace(inputs, dataset=from_arrays(study, rows[:, 0], rows[:, 1:]))
    if findings.experiments:
        order = [experiment.name for experiment in findings.experiments]
        return replace(inputs, dataset=inputs.dataset.in_order(order))
    return inputs


def as_discovered(inputs: TableInputs, findings: Findings) -> TableInputs:
    """Return the inputs with the hidden states and the interpolation that `discover` found."""
    study, kinds = inputs.study, findings.interpolation
    if study.discovery and (names := study.discovery.may_hide):
        study = with_hidden(study, len(set(names) & set(findings.rates)))
    if not kinds or inputs.table is None:
        return replace(inputs, study=study)

    def stating(study: Study) -> Study:
        assert study.discovery is not None
        stated = (*study.discovery.interpolation, *kinds.items())
        discovery = replace(study.discovery, interpolation=stated)
        return replace(
            study, discovery=discovery, held_out=study.held_out and stating(study.held_out)
        )

    dataset = from_table(study := stating(study), inputs.table, inputs.held_out or inputs.table)
    return replace(inputs, study=study, dataset=dataset)


def with_run_in(inputs: TableInputs, doses: int) -> TableInputs:
    """Return the inputs with so many doses before each steady state."""

    def stating(study: Study) -> Study:
        data = study.config.data.model_copy(update={"run_in": doses})
        config = study.config.model_copy(update={"data": data})
        return replace(study, config=config, held_out=study.held_out and stating(study.held_out))

    assert inputs.table is not None
    dataset = from_table(
        study := stating(inputs.study), inputs.table, inputs.held_out or inputs.table
    )
    return replace(inputs, study=study, dataset=dataset)


def data_content(study: Study, in_memory: Mapping[str, bytes]) -> Contents:
    """Return the content of each of a study's data files."""
    return tuple(_content(study, path, in_memory) for path in study.data_paths)


def _content(study: Study, path: Path, in_memory: Mapping[str, bytes]) -> bytes:
    """Return the content of one data file."""
    for name, content in in_memory.items():
        if path == study.document.path.parent / name or path == Path(name):
            return content
    try:
        most = MAX_ARRAY_BYTES if is_array_file(path) else MAX_TABLE_BYTES
        if path.stat().st_size > most:
            cause = f"{path} is larger than {most // 10**6:,} MB"
            raise study.document.error(("data", "file"), cause)
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = f"cannot read {path}: {getattr(error, 'strerror', error)}"
        raise study.document.error(("data", "file"), cause) from None


def _with_data(study: Study, in_memory: Mapping[str, bytes]) -> Inputs:
    """Return a study with its data, or with the grid on which the truth will make them."""
    if study.data_path is None and study.field_truth:
        empty = Field(study.field_truth.axes, {})
        return FieldInputs(study, None, (grids.split(Clock(study), empty),))
    if study.data_path is None:
        assert study.truth is not None
        blank = np.ones((len(study.truth.times), len(study.model.observed)))
        return TableInputs(study, None, from_arrays(study, study.truth.times, blank))
    table, validation = data_content(study, in_memory), study.config.data.validation
    if study.config.data.space:
        fields = grids.from_files(study, table)
        return FieldInputs(without_time(study) if fields[0].train.steady else study, table, fields)
    other = study.held_out
    own = data_content(other, in_memory) if other and validation and validation.file else None
    dataset = from_table(study, table, table if own is None else own)
    return TableInputs(study, table, dataset, held_out=own)


def _check_candidates(study: Study) -> None:
    """Check that each of the user's candidates and known terms can be fitted."""
    discovery, error = study.discovery, study.document.error
    for name, trees in study.source.candidates.items():
        key = ("discover", "candidates") if discovery else ("model", "unknown", name, "candidates")
        for tree in trees:
            _check_operators(study, key, tree, to_text(tree))
            field = discovery if study.config.data.space else None
            if field and not with_plain_constants(tree, field.variables_in(tree)):
                cause = "it is zero, or has a variable in an exponent"
                raise error(key, f"{to_text(tree)} cannot be fitted: {cause}")
    for _, tree in discovery.known if discovery else ():
        _check_operators(study, ("discover", "known"), tree, to_text(tree))
        if discovery and not known_law(tree, discovery.variables_in(tree)):
            cause = "it is zero, or has a variable in an exponent"
            raise error(("discover", "known"), f"{to_text(tree)} cannot be fitted: {cause}")


def _check_tokens(study: Study) -> None:
    """Check that each of the user's tokens with free constants can be fitted."""
    of_keys = {("model", "unknown", one.name): one.vocabulary for one in study.model.unknowns}
    for key, words in (
        {("discover",): study.discovery.vocabulary} if study.discovery else of_keys
    ).items():
        for motif in words.own_motifs:
            _check_operators(study, (*key, "tokens"), motif, "a token with free constants")


def _check_operators(study: Study, key: Key, tree: Expr, label: str) -> None:
    """Check that a tree holds only the functions that a law may."""
    for node in walk(tree):
        if isinstance(node, Call) and node.op in FUNCTIONS and node.op not in OPERATORS:
            raise study.document.error(
                key, f"{label} cannot be fitted: a law may not hold {node.op}"
            )


def _check_drawn(inputs: Inputs) -> None:
    """Check that the experiments to draw are in the data."""
    known = ["all"]
    if isinstance(inputs, TableInputs):
        datasets = filter(None, [inputs.dataset, inputs.dataset.held_out])
        known += [one.name for dataset in datasets for one in dataset.train.experiments]
    else:
        known += [one.name for one in inputs.fields]
    for name in inputs.study.config.figures.experiments:
        if name not in known:
            cause = f"there is no experiment '{name}'. {suggestion(name, filter(None, known))}"
            raise inputs.study.document.error(("figures", "experiments"), cause)
