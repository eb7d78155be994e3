"""The rows of a table that a config asks for, as numbers, and the times that it names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from hode.core.config.document import Key
from hode.core.config.load import Study
from hode.core.config.schema import EvenTime
from hode.core.data import dates, numbers
from hode.core.data.table import MissingColumn, Table, read_table
from hode.core.errors import InputError, suggestion

ROUNDING = 1e-9  # of the record's length: how far outside the window a row still counts as inside
_DAY = timedelta(days=1)


class NoTimes(InputError):
    """The table has no column of times."""


@dataclass(frozen=True)
class Clock:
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

    def until(self, end: float, default: float) -> float:
        """The end of the forecast, where training ends at `end`."""
        key, text = ("extrapolate", "until"), self.study.config.extrapolate.until
        if text and (default := self.read(key, text)) <= end:
            raise self.study.document.error(
                key, f"it must lie after the last training row, {end:g}"
            )
        return default


class Rows(NamedTuple):
    table: Table
    clock: Clock
    times: np.ndarray | None
    values: np.ndarray  # (rows, names)


def read_rows(study: Study, content: bytes, names: Sequence[str], timed: bool = True) -> Rows:
    """`names` are the config's; `data.columns` may map them to others."""
    section = study.config.data
    columns = [section.columns.get(name, name) for name in names]
    time = [section.time] if timed and isinstance(section.time, str) else []
    keys: dict[str, Key] = dict.fromkeys(time, ("data", "time"))
    keys |= {column: key_of(study, name) for name, column in zip(names, columns, strict=True)}
    table = _select(study, content, keys)
    dated = bool(time) and _holds_dates(table, *time)
    decimal = section.decimal or numbers.decimal_mark(table, columns + time * (not dated))
    values = np.column_stack([numbers.read_numbers(table, column, decimal) for column in columns])
    clock, times = Clock(study), None
    if isinstance(section.time, EvenTime):
        if table.blank_lines:
            cause = f"{table.path}:{table.blank_lines[0]} is empty, so later rows have no sure time"
            raise study.document.error(("data", "time"), f"{cause}; delete it or write NA there")
        times = section.time.step * np.arange(len(values))
    elif dated:
        clock, times = _days(study, table, section.time)
    elif time:
        times = numbers.read_numbers(table, section.time, decimal)
    return Rows(table, clock, times, values)


def key_of(study: Study, name: str) -> Key:
    """The key that asks for this column or array."""
    if name in study.config.data.columns:
        return "data", "columns", name
    if name in study.config.data.space:
        return "data", "space"
    listed = study.config.discover
    if listed is None:
        return "model", "observe"
    return "discover", next(
        k for k in ("variables", "external", "measured") if name in getattr(listed, k)
    )


def window_of(clock: Clock, times: np.ndarray) -> np.ndarray:
    """Which times lie within `data.train`."""
    key, window = ("data", "train"), clock.study.config.data.train
    first, last = [clock.read(key, end) for end in window] if window else (-np.inf, np.inf)
    if first >= last:
        raise clock.study.document.error(key, "the window must end after it begins")
    margin = ROUNDING * np.ptp(times)
    return (times >= first - margin) & (times <= last + margin)


def _select(study: Study, content: bytes, keys: dict[str, Key]) -> Table:
    """The rows that `data.where` keeps. `keys` has each column, with the key that asks for it."""
    section, document = study.config.data, study.document
    keys = {column: ("data", "where", column) for column in section.where} | keys
    assert study.data_path is not None
    try:
        table = read_table(study.data_path, content, list(keys))
    except MissingColumn as missing:
        key = keys[missing.name]
        advice = " data.columns maps a name to its column." * (key[0] != "data")
        kind = NoTimes if key == ("data", "time") else InputError
        raise kind(document.describe(key, f"{missing}{advice}")) from None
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
    return table


def _holds_dates(table: Table, column: str) -> bool:
    first = next((cell for cell in table.columns[column] if not numbers.is_missing(cell)), "0")
    numeric = any(numbers.to_number(first, mark) is not None for mark in ("point", "comma"))
    return not numeric and dates.to_date(first) is not None


def _days(study: Study, table: Table, column: str) -> tuple[Clock, np.ndarray]:
    """Time 0 is `model.start` if that is a date, and else the earliest row."""
    clock = Clock(study, None, study.config.data.date_order or dates.date_order(table, column))
    found = dates.read_dates(table, column, clock.order)
    start = study.start and clock.date(("model", "start"), study.start)
    origin = start or min(filter(None, found))
    days = np.array([(date - origin) / _DAY if date else np.nan for date in found])
    return replace(clock, origin=origin), days
