"""From a config's `data` section and its table to a training record and a validation record."""

from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np

from hode.core.config.document import Key
from hode.core.config.load import Study
from hode.core.data.arrays import is_array_file
from hode.core.data.record import Record
from hode.core.data.rows import ROUNDING, Clock, key_of, read_rows, window_of

_LEAST_MEASUREMENTS = 3  # of each quantity, in the training window
_DEFAULT_HORIZON = 0.5  # of the window: how far to forecast when no later rows exist


@dataclass(frozen=True)
class Dataset:
    train: Record
    validation: Record  # the rows after the window, up to `until`; may have none
    whole: Record  # every row from the window's start
    until: float  # the end of the forecast
    origin: datetime | None = None  # the date of time 0, where the table has dates
    # The times and values of what `discover` reads but does not fit, such as external variables.
    given: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)


def from_table(study: Study, content: bytes) -> Dataset:
    section, names, count = study.config.data, study.columns, len(study.model.observed)
    if study.data_path and is_array_file(study.data_path):
        cause = "this file holds arrays. Name the coordinates of its grid, or give a text table"
        raise study.document.error(("data", "space"), cause)
    table, clock, times, values = read_rows(study, content, names)
    assert times is not None
    for row in np.flatnonzero(np.isnan(times) & ~np.isnan(values).all(axis=1))[:1]:
        raise table.error(row, str(section.time), "this row has measurements but no time")
    if study.model.noise == "lognormal":
        for row, j in np.argwhere(values <= 0)[:1]:
            cause = f"{values[row, j]:g} is not positive, as model.noise: lognormal requires"
            raise table.error(row, section.columns.get(names[j], names[j]), cause)
    times, values = times[~np.isnan(times)], values[~np.isnan(times)]
    dataset = _split(clock, times, values[:, :count])
    for name, column in zip(names[count:], values.T[count:], strict=True):
        dataset = _with_series(
            study, dataset, name, times[~np.isnan(column)], column[~np.isnan(column)]
        )
    return dataset


def _with_series(
    study: Study, dataset: Dataset, name: str, times: np.ndarray, values: np.ndarray
) -> Dataset:
    """Replicates are averaged. No forecast goes past the end of an external variable."""
    times, row = np.unique(times, return_inverse=True)
    first, last = dataset.train.start, dataset.train.times[-1]
    if len(times) < _LEAST_MEASUREMENTS or times[0] > first or times[-1] < last:
        cause = f"{name} must be measured from t = {first:g} to {last:g}, where training runs"
        raise study.document.error(key_of(study, name), f"{cause}; data.train can narrow that")
    given = dataset.given | {name: (times, np.bincount(row, values) / np.bincount(row))}
    if not study.discovery or name not in study.discovery.external or dataset.until <= times[-1]:
        return replace(dataset, given=given)
    if study.config.extrapolate.until:
        cause = f"{name} is known only until t = {times[-1]:g}"
        raise study.document.error(("extrapolate", "until"), cause)
    validation = dataset.validation.rows(dataset.validation.times <= times[-1])
    return replace(dataset, validation=validation, until=times[-1], given=given)


def from_arrays(study: Study, times: np.ndarray, values: np.ndarray) -> Dataset:
    return _split(Clock(study), times, values)


def read_time(study: Study, dataset: Dataset, key: Key, text: str) -> float:
    return Clock(study, dataset.origin, study.config.data.date_order).read(key, text)


def with_window(study: Study, dataset: Dataset, key: Key, last: float) -> Dataset:
    """The same rows, with the training window ending at `last`."""
    whole = dataset.whole
    margin = ROUNDING * np.ptp(whole.times)
    if last > whole.times[-1] + margin:
        raise study.document.error(key, f"{last:g} lies after the last row, {whole.times[-1]:g}")
    inside = whole.times <= last + margin
    _require_enough(study, key, whole.rows(inside), whole.times)
    return replace(dataset, train=whole.rows(inside), validation=whole.rows(~inside))


def _require_enough(study: Study, key: Key, train: Record, times: np.ndarray) -> None:
    for quantity, count in zip(study.model.observed, train.counts, strict=True):
        if count < _LEAST_MEASUREMENTS:
            raise study.document.error(
                key,
                f"{quantity.name} has {count} measurements to train on, and needs at least "
                f"{_LEAST_MEASUREMENTS}; the data run from t = {times.min():g} to {times.max():g}",
            )
    if train.times[-1] == train.times[0]:
        raise study.document.error(key, f"every training row has the same time, {train.times[0]:g}")


def _split(clock: Clock, times: np.ndarray, values: np.ndarray) -> Dataset:
    study, window_key = clock.study, ("data", "train")
    error, window = study.document.error, study.config.data.train
    if not len(times):
        raise error(("data", "file"), "the table holds no measurements")
    order = np.lexsort([*values.T[::-1], times])  # also replicates, so that row order never matters
    start = clock.read(("model", "start"), study.start) if study.start else float(times.min())
    whole = Record(start, times[order], values[order])
    whole = whole.rows(whole.measured.sum(axis=1) > 0)
    margin = ROUNDING * np.ptp(times)
    train = whole.rows(window_of(clock, times[order])[~np.isnan(values[order]).all(axis=1)])
    _require_enough(study, window_key if window else ("data", "file"), train, times)
    if study.discovery:
        start = train.times[0]  # its initial values are all estimated
    if train.times[0] < start - margin:
        cause = f"it lies after the first training row, at t = {train.times[0]:g}"
        raise error(("model", "start"), f"{cause}; start earlier, or narrow data.train")
    train = replace(train, start=float(min(start, train.times[0])))
    end = train.times[-1]
    whole = replace(whole.rows(whole.times >= train.times[0]), start=train.start)
    validation = whole.rows(whole.times > end)
    until = whole.times[-1] if len(validation.times) else end + _DEFAULT_HORIZON * (end - start)
    until = clock.until(end, until)
    validation = validation.rows(validation.times <= until + margin)
    return Dataset(train, validation, whole, until, clock.origin)
