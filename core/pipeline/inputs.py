"""Everything that is checked before any long work starts. Nothing here imports JAX."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hode.core.config.load import Study, load_study
from hode.core.data.dataset import Dataset, from_arrays, from_table
from hode.core.expression.text import to_text
from hode.core.store import catalog

MAX_TABLE_BYTES = 200_000_000


@dataclass(frozen=True)
class Inputs:
    study: Study
    table: bytes | None  # the data file, read once so that the run's copy is what was fitted
    dataset: Dataset  # where `truth` makes the data, its times are real and its values are not

    @property
    def copy(self) -> str | None:
        """Where a run keeps the data file."""
        return f"data/{self.study.data_path.name}" if self.study.data_path else None


def read_inputs(source: Path, overrides: Sequence[str] = ()) -> Inputs:
    """`source` is a config or a run directory."""
    if stored := source.is_dir():
        catalog.read_manifest(source)
        source = source / catalog.CONFIG
    study = load_study(source, overrides, stored)
    if study.data_path is None:
        assert study.truth is not None
        blank = np.ones((len(study.truth.times), len(study.model.observed)))
        return Inputs(study, None, from_arrays(study, study.truth.times, blank))
    try:
        if study.data_path.stat().st_size > MAX_TABLE_BYTES:
            cause = f"{study.data_path} is larger than {MAX_TABLE_BYTES // 10**6} MB"
            raise study.document.error(("data", "file"), cause)
        table = study.data_path.read_bytes()
    except OSError as error:
        cause = f"cannot read {study.data_path}: {error.strerror}"
        raise study.document.error(("data", "file"), cause) from None
    return Inputs(study, table, from_table(study, table))


def describe_inputs(inputs: Inputs) -> dict[str, Any]:
    """How the config and the data were understood."""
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
        "name": study.name,
        "method": study.config.method,
        "ready_to": "run" if study.config.model else "simulate",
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
            "origin": dataset.origin
            and dataset.origin.isoformat(sep=" ").removesuffix(" 00:00:00"),
            "start": train.start,
            "train": [train.times[0], train.times[-1]],
            "until": dataset.until,
            "observed": observed,
        },
    }
