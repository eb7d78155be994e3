"""Everything that is checked before any long work starts. Nothing here imports JAX."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hode.core.config.load import Study, load_study, without_time
from hode.core.data import grids
from hode.core.data.arrays import is_array_file
from hode.core.data.clock import Clock
from hode.core.data.dataset import Dataset, from_arrays, from_table
from hode.core.data.field import Field, Fields
from hode.core.store import catalog

MAX_TABLE_BYTES = 200_000_000
MAX_ARRAY_BYTES = 2_000_000_000


@dataclass(frozen=True)
class Source:
    study: Study
    table: bytes | None  # the data file, read once so that the run's copy is what was fitted
    held_out: bytes | None = field(default=None, kw_only=True)  # where it has a file of its own

    @property
    def copy(self) -> str | None:
        """Where a run keeps the data file."""
        return f"data/{self.study.data_path.name}" if self.study.data_path else None

    @property
    def held_out_copy(self) -> str | None:
        other = self.study.held_out and self.study.held_out.data_path
        return f"data/validation/{other.name}" if other and self.held_out is not None else None

    @property
    def files(self) -> dict[str, bytes]:
        copies = {self.copy: self.table, self.held_out_copy: self.held_out}
        return {name: content for name, content in copies.items() if name and content is not None}

    @property
    def config(self) -> str:
        """As a run stores it."""
        return self.study.resolved(self.copy, self.held_out_copy)


@dataclass(frozen=True)
class Inputs(Source):
    dataset: Dataset  # where `truth` makes the data, its times are real and its values are not


@dataclass(frozen=True)
class FieldInputs(Source):
    fields: Fields  # likewise


def read_inputs(source: Path, overrides: Sequence[str] = ()) -> Inputs | FieldInputs:
    """`source` is a config or a run directory."""
    if stored := source.is_dir():
        catalog.read_manifest(source)
        source = source / catalog.CONFIG
    study = load_study(source, overrides, stored)
    if study.data_path is None and study.field_truth:
        return FieldInputs(
            study, None, grids.split(Clock(study), Field(study.field_truth.axes, {}))
        )
    if study.data_path is None:
        assert study.truth is not None
        blank = np.ones((len(study.truth.times), len(study.model.observed)))
        return Inputs(study, None, from_arrays(study, study.truth.times, blank))
    table, other, validation = _content(study), study.held_out, study.config.data.validation
    if study.config.data.space:
        fields = grids.from_file(study, table)
        return FieldInputs(without_time(study) if fields.train.steady else study, table, fields)
    own = _content(other) if other and validation and validation.file else None
    return Inputs(
        study, table, from_table(study, table, table if own is None else own), held_out=own
    )


def _content(study: Study) -> bytes:
    path = study.data_path
    assert path is not None
    try:
        most = MAX_ARRAY_BYTES if is_array_file(path) else MAX_TABLE_BYTES
        if path.stat().st_size > most:
            raise study.document.error(
                ("data", "file"), f"{path} is larger than {most // 10**6:,} MB"
            )
        return path.read_bytes()
    except (OSError, ValueError) as error:
        cause = f"cannot read {path}: {getattr(error, 'strerror', error)}"
        raise study.document.error(("data", "file"), cause) from None
