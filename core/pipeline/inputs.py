"""Everything that is checked before any long work starts. Nothing here imports JAX."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from hode.core.config.load import Study, load_study, without_time
from hode.core.data import grids
from hode.core.data.arrays import is_array_file
from hode.core.data.dataset import Dataset, from_arrays, from_table
from hode.core.data.field import Field, Fields
from hode.core.data.rows import Clock
from hode.core.expression.text import to_text
from hode.core.store import catalog

MAX_TABLE_BYTES = 200_000_000
MAX_ARRAY_BYTES = 2_000_000_000


@dataclass(frozen=True)
class Source:
    study: Study
    table: bytes | None  # the data file, read once so that the run's copy is what was fitted

    @property
    def copy(self) -> str | None:
        """Where a run keeps the data file."""
        return f"data/{self.study.data_path.name}" if self.study.data_path else None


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
    try:
        most = MAX_ARRAY_BYTES if is_array_file(study.data_path) else MAX_TABLE_BYTES
        if study.data_path.stat().st_size > most:
            cause = f"{study.data_path} is larger than {most // 10**6:,} MB"
            raise study.document.error(("data", "file"), cause)
        table = study.data_path.read_bytes()
    except OSError as error:
        cause = f"cannot read {study.data_path}: {error.strerror}"
        raise study.document.error(("data", "file"), cause) from None
    if not study.config.data.space:
        return Inputs(study, table, from_table(study, table))
    fields = grids.from_file(study, table)
    return FieldInputs(without_time(study) if fields.train.steady else study, table, fields)


def describe_inputs(inputs: Inputs | FieldInputs) -> dict[str, Any]:
    """How the config and the data were understood."""
    study, discovery = inputs.study, inputs.study.discovery
    ready = "run" if study.config.model or discovery else "simulate"
    described: dict[str, Any] = {
        "name": study.name,
        "method": study.config.method,
        "ready_to": ready,
    }
    if discovery:
        described["discover"] = {
            "equations_for": list(discovery.rates),
            "tokens": [*discovery.vocabulary.families, *dict(discovery.own)],
            "external": list(discovery.external),
            "measured": list(discovery.measured),
        }
    if isinstance(inputs, FieldInputs):
        return described | {"field": _describe_field(inputs)}
    return described | _describe_table(inputs)


def _describe_field(inputs: FieldInputs) -> dict[str, Any]:
    study, train, whole = inputs.study, inputs.fields.train, inputs.fields.whole
    return {
        "file": study.data_path and str(study.data_path),
        "origin": _date(inputs.fields.origin),
        "axes": {
            axis: {
                "points": len(x),
                "range": [x[0], x[-1]],
                "even": bool(np.allclose(np.diff(x), x[1] - x[0], 1e-3, 0)),
            }
            for axis, x in whole.axes.items()
        },
        "ranges": {name: [values.min(), values.max()] for name, values in whole.arrays.items()},
        "train": None if train.steady else [train.times[0], train.times[-1]],
        "until": inputs.fields.until,
    }


def _date(origin: datetime | None) -> str | None:
    return origin.isoformat(sep=" ").removesuffix(" 00:00:00") if origin else None


def _describe_table(inputs: Inputs) -> dict[str, Any]:
    study, dataset, model = inputs.study, inputs.dataset, inputs.study.model
    train, validation = dataset.train, dataset.validation
    observed = {}
    for j, quantity in enumerate(model.observed):
        values = train.series(j)[1]
        observed[quantity.name] = {
            "formula": to_text(quantity.formula),
            "train": len(values),
            "validation": int(validation.counts[j]),
        }
        if inputs.table is not None:
            column = study.config.data.columns.get(quantity.name, quantity.name)
            observed[quantity.name] |= {"column": column, "range": [min(values), max(values)]}
    return {
        "equations": dict(zip(model.states, map(to_text, model.equations), strict=True)),
        "initial": dict(zip(model.states, map(to_text, model.initial), strict=True)),
        "hidden": list(model.hidden_states),
        "unknown": {unknown.name: list(unknown.arguments) for unknown in model.unknowns},
        "fixed": dict(model.fixed),
        "estimated": {
            e.name: {"guess": e.guess, "min": e.lower, "max": e.upper} for e in model.estimates
        },
        "noise": model.noise,
        "data": {
            "file": study.data_path and str(study.data_path),
            "origin": _date(dataset.origin),
            "start": train.start,
            "train": [train.times[0], train.times[-1]],
            "until": dataset.until,
            "observed": observed,
        },
    }
