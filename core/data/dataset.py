"""From a config's `data` section and its table to a training record and a validation record."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from hode.core.config.document import Key
from hode.core.config.load import Study
from hode.core.config.schema import EvenTime
from hode.core.data import dates, numbers
from hode.core.data.record import Record
from hode.core.data.table import MissingColumn, Table, read_table
from hode.core.errors import suggestion

_LEAST_MEASUREMENTS = 3  # of each quantity, in the training window
_ROUNDING = 1e-9  # of the record's length: how far outside the window a row still counts as inside
_DEFAULT_HORIZON = 0.5  # of the window: how far to forecast when no later rows exist
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Dataset:
    train: Record
    validation: Record  # the rows after the window, up to `until`; may have none
    whole: Record  # every row from the window's start
    until: float  # the end of the forecast
    origin: datetime | None = None  # the date of time 0, where the table has dates


@dataclass(frozen=True)
class _Clock:
    """Reads the times that a config gives, which are numbers or, like the table's, dates."""

    study: Study
    origin: datetime | None = None
    order: str | None = None

    def read(self, key: Key, text: str) -> float:
        if (
            "," not in text
            and (number := numbers.to_number(text)) is not None
            and np.isfinite(number)
        ):
            return number
        if (date := self.date(key, text)) is None:
            raise self.study.document.error(key, f"'{text}' is neither a number nor a date")
        if self.origin is None:
            raise self.study.document.error(
                key, f"'{text}' is a date, but the data's times are not"
            )
        return (date - self.origin) / _DAY

    def date(self, key: Key, text: str) -> datetime | None:
        if self.order is None and dates.is_ambiguous(text):
            raise self.study.document.error(key, f"'{text}' is ambiguous; write it as YYYY-MM-DD")
        return None if numbers.to_number(text) is not None else dates.to_date(text, self.order)


def from_table(study: Study, content: bytes) -> Dataset:
    table, names = _select(study, content)
    section = study.config.data
    timed = not isinstance(section.time, EvenTime)
    time = str(section.time)
    dated = timed and _holds_dates(table, time)
    decimal = section.decimal or numbers.decimal_mark(table, names + [time] * (timed and not dated))
    values = np.column_stack([numbers.read_numbers(table, name, decimal) for name in names])
    clock = _Clock(study)
    if isinstance(section.time, EvenTime):
        if table.blank_lines:
            cause = f"{table.path}:{table.blank_lines[0]} is empty, so later rows have no sure time"
            raise study.document.error(("data", "time"), f"{cause}; delete it or write NA there")
        times = section.time.step * np.arange(len(values))
    elif dated:
        clock, times = _days(study, table, time)
    else:
        times = numbers.read_numbers(table, time, decimal)
    for row in np.flatnonzero(np.isnan(times) & ~np.isnan(values).all(axis=1))[:1]:
        raise table.error(row, time, "this row has measurements but no time")
    if study.model.noise == "lognormal":
        for row, column in np.argwhere(values <= 0)[:1]:
            cause = f"{values[row, column]:g} is not positive, as model.noise: lognormal requires"
            raise table.error(row, names[column], cause)
    return _split(clock, times[~np.isnan(times)], values[~np.isnan(times)])


def from_arrays(study: Study, times: np.ndarray, values: np.ndarray) -> Dataset:
    return _split(_Clock(study), times, values)


def read_time(study: Study, dataset: Dataset, key: Key, text: str) -> float:
    return _Clock(study, dataset.origin, study.config.data.date_order).read(key, text)


def with_window(study: Study, dataset: Dataset, key: Key, last: float) -> Dataset:
    """The same rows, with the training window ending at `last`."""
    whole = dataset.whole
    margin = _ROUNDING * np.ptp(whole.times)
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


def _select(study: Study, content: bytes) -> tuple[Table, list[str]]:
    """The rows that `data.where` keeps, and the column of each observed quantity."""
    section, document = study.config.data, study.document
    observed = [quantity.name for quantity in study.model.observed]
    names = [section.columns.get(name, name) for name in observed]
    keys: dict[str, Key] = {column: ("data", "where", column) for column in section.where}
    if isinstance(section.time, str):
        keys[section.time] = ("data", "time")
    for name, column in zip(observed, names, strict=True):
        keys[column] = (
            ("data", "columns", name) if name in section.columns else ("model", "observe")
        )
    assert study.data_path is not None
    try:
        table = read_table(study.data_path, content, list(keys))
    except MissingColumn as missing:
        key = keys[missing.name]
        advice = " data.columns maps a name to its column." * (key[0] == "model")
        raise document.error(key, f"{missing}{advice}") from None
    for column, wanted in section.where.items():
        cells = table.columns[column]
        number = numbers.to_number(wanted)
        keep = [
            row
            for row, cell in enumerate(cells)
            if cell == wanted or (number is not None and numbers.to_number(cell) == number)
        ]
        if not keep:
            hint = suggestion(wanted, list(dict.fromkeys(cells))[:20])
            raise document.error(keys[column], f"no row has the value '{wanted}'. {hint}")
        columns = {name: [cells[row] for row in keep] for name, cells in table.columns.items()}
        table = replace(table, lines=[table.lines[row] for row in keep], columns=columns)
    return table, names


def _holds_dates(table: Table, column: str) -> bool:
    first = next((cell for cell in table.columns[column] if not numbers.is_missing(cell)), "0")
    numeric = any(numbers.to_number(first, mark) is not None for mark in ("point", "comma"))
    return not numeric and dates.to_date(first) is not None


def _days(study: Study, table: Table, column: str) -> tuple[_Clock, np.ndarray]:
    """Time 0 is `model.start` if that is a date, and else the earliest row."""
    clock = _Clock(study, None, study.config.data.date_order or dates.date_order(table, column))
    found = dates.read_dates(table, column, clock.order)
    start = study.start and clock.date(("model", "start"), study.start)
    origin = start or min(filter(None, found))
    days = np.array([(date - origin) / _DAY if date else np.nan for date in found])
    return replace(clock, origin=origin), days


def _split(clock: _Clock, times: np.ndarray, values: np.ndarray) -> Dataset:
    study, window_key = clock.study, ("data", "train")
    error, window = study.document.error, study.config.data.train
    if not len(times):
        raise error(("data", "file"), "the table holds no measurements")
    order = np.lexsort([*values.T[::-1], times])  # also replicates, so that row order never matters
    start = clock.read(("model", "start"), study.start) if study.start else float(times.min())
    whole = Record(start, times[order], values[order])
    whole = whole.rows(whole.measured.sum(axis=1) > 0)
    first, last = [clock.read(window_key, end) for end in window] if window else (-np.inf, np.inf)
    if first >= last:
        raise error(window_key, "the window must end after it begins")
    margin = _ROUNDING * np.ptp(times)
    train = whole.rows((whole.times >= first - margin) & (whole.times <= last + margin))
    _require_enough(study, window_key if window else ("data", "file"), train, times)
    if train.times[0] < start - margin:
        cause = f"it lies after the first training row, at t = {train.times[0]:g}"
        raise error(("model", "start"), f"{cause}; start earlier, or narrow data.train")
    train = replace(train, start=min(start, train.times[0]))
    end = train.times[-1]
    whole = replace(whole.rows(whole.times >= train.times[0]), start=train.start)
    validation = whole.rows(whole.times > end)
    until = whole.times[-1] if len(validation.times) else end + _DEFAULT_HORIZON * (end - start)
    if text := study.config.extrapolate.until:
        until = clock.read(("extrapolate", "until"), text)
        if until <= end:
            raise error(
                ("extrapolate", "until"), f"it must lie after the last training row, {end:g}"
            )
    validation = validation.rows(validation.times <= until + margin)
    return Dataset(train, validation, whole, until, clock.origin)
