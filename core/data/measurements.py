"""The measurements of a table, in one order whatever its layout and the order of its rows."""

from collections.abc import Sequence

import numpy as np

from hode.core.config.load import Study
from hode.core.data.experiments import ExperimentRows
from hode.core.data.record import Record
from hode.core.data.rows import Rows

_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplicative hash


def as_record(study: Study, rows: Rows, found: Sequence[ExperimentRows]) -> Record:
    """Return the record of the experiments' measurements, in a canonical order.

    A time's k-th row has the k-th replicate of each quantity. Replicates are in the order of a
    hash, since in order of size their residuals would correlate.
    """
    assert rows.times is not None
    names = list(dict(study.model.observed))
    index = np.concatenate([one.rows for one in found])
    experiment = np.repeat(np.arange(len(found)), [len(one.rows) for one in found])
    times, values = rows.times[index], rows.values[index, : len(names)]
    lines, sides = np.array(rows.table.lines)[index], rows.censored[index]
    sd = np.column_stack(
        [rows.deviations.get(name, np.ones(len(rows.values)))[index] for name in names]
    )
    moment = np.cumsum(np.r_[True, (np.diff(times) != 0) | (np.diff(experiment) != 0)]) - 1
    counts = np.array([np.bincount(moment, column) for column in ~np.isnan(values.T)], int)
    needed = counts.max(axis=0)
    offsets = np.cumsum(needed) - needed
    merged = np.full((4, needed.sum(), len(names)), np.nan)
    for j, count in enumerate(counts):
        measured = np.flatnonzero(~np.isnan(values[:, j]))
        hashes = (values[measured, j] + 0.0).view(np.uint64) * _SCRAMBLE
        measured = measured[
            np.lexsort([sides[measured, j], sd[measured, j], hashes, moment[measured]])
        ]
        rank = np.arange(len(measured)) - (np.cumsum(count) - count)[moment[measured]]
        entries = values[measured, j], sd[measured, j], lines[measured], sides[measured, j]
        merged[:, offsets[moment[measured]] + rank, j] = entries
    first = np.repeat(np.unique(moment, return_index=True)[1], needed)
    stated = tuple(j for j, name in enumerate(names) if name in rows.deviations)
    experiments = tuple(one.experiment for one in found)
    return Record(
        experiments,
        experiment[first],
        times[first],
        merged[0],
        merged[1] if stated else None,
        stated,
        lines=merged[2],
        censored=censored if (censored := np.nan_to_num(merged[3])).any() else None,
    )
