"""The times of a table's rows: numbers, dates, clock times, durations, or a count of rows."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hode.core.config.load import Study
from hode.core.config.sections.data import EvenTime
from hode.core.data import dates, numbers
from hode.core.data.clock import Clock
from hode.core.data.date_columns import Series, read_dates
from hode.core.data.durations import has_two_parts, to_seconds
from hode.core.data.number_columns import read_numbers
from hode.core.data.table import BLOCK, LABEL, Table, groups_of
from hode.core.data.timing import SECONDS, Timing
from hode.core.errors import InputError

_MIDNIGHT = re.compile(r"[T ]00:00(:00(\.0*)?)?$")
_DAY = SECONDS["day"]
_STEPS_FROM_ZERO = 3  # within which a stopwatch has its first reading
_COARSEST = 1e-3  # of a step: how closely a double must hold each time


def holds_numbers(table: Table, columns: Sequence[str]) -> bool:
    """Whether the times are one column of plain numbers."""
    if len(columns) != 1:
        return False
    cells = _filled(table, columns[0])
    if cells and all(map(dates.COMPACT.fullmatch, cells)):
        return False
    first = next((cell for cell in cells if cell != "0"), "0")  # which may be a duration too
    return numbers.is_number(first) or (to_seconds(first) is None and not dates.to_date(first))


def read_times(study: Study, table: Table, decimal: str) -> tuple[Clock, np.ndarray]:
    """Return the clock of a table, and the time of each row; NaN where it has none."""
    section = study.config.data
    if isinstance(section.time, EvenTime):
        return Clock(study), section.time.step * _row_numbers(study, table)
    column, *second = section.time_columns
    quantities = table.columns[section.long.name] if section.long else table.columns[LABEL]
    series = list(groups_of(zip(table.columns[LABEL], quantities, strict=True)).values())
    if holds_numbers(table, section.time_columns):
        clock, times = Clock(study), _numbers(table, column, decimal)
    elif second:
        table = table.with_column(column, _joined(table, column, *second))
        clock, times = read_dates(study, table, column, series)
    elif to_seconds(_filled(table, column)[0]) is not None:
        clock = Clock(study, Timing(Clock(study).unit))
        times = _seconds(table, column, section.clock, series) / SECONDS[clock.unit]
    else:
        clock, times = read_dates(study, table, column, series)
        _require_no_clock(table, column, times, series)
    if not section.space:
        _require_one_table(table, times, series)
    return clock, times


def _filled(table: Table, column: str) -> list[str]:
    """Return the cells of a column that are not missing."""
    return [cell for cell in table.columns[column] if not numbers.is_missing(cell)]


def _numbers(table: Table, column: str, decimal: str) -> np.ndarray:
    """Return times that are plain numbers, unless they have more digits than a double holds."""
    times, faults = read_numbers(table, column, decimal)
    if faults:
        raise InputError(faults[min(faults)])
    if (count := len(set(_filled(table, column)))) > 2:
        step = (np.nanmax(times) - np.nanmin(times)) / count
        if np.spacing(np.nanmax(np.abs(times))) > _COARSEST * step:
            cause = "these times differ only in their last digits; count them from the first one"
            raise table.error(int(np.nanargmax(times)), column, cause)
    return times


def _joined(table: Table, date: str, clock: str) -> list[str]:
    """Return the cells of a date and a clock column, joined."""
    joined = []
    for row, (day, time) in enumerate(zip(table.columns[date], table.columns[clock], strict=True)):
        if numbers.is_missing(day) or numbers.is_missing(time):
            joined.append("")
            continue
        time = re.sub(r"^([0-9]{1,2})([0-9]{2})$", r"\1:\2", time)
        if ":" not in time or dates.to_date(time):
            hint = "data.time names the date and then the clock"
            raise table.error(row, clock, f"'{time[:40]}' is not a time of day; {hint}")
        joined.append(f"{_MIDNIGHT.sub('', day)} {time}")
    return joined


def _seconds(table: Table, column: str, parts: str | None, series: Series) -> np.ndarray:
    """Return clock times or durations in seconds. A clock may run past midnight."""
    cells, seconds = table.columns[column], np.full(len(table.lines), np.nan)
    for row, cell in enumerate(cells):
        if (found := to_seconds(cell, parts)) is not None:
            seconds[row] = found
        elif not numbers.is_missing(cell):
            raise table.error(row, column, f"'{cell[:40]}' is not a clock time or a duration")
    starts: dict[str, float] = {}  # of each experiment
    for rows in (np.array(one)[~np.isnan(seconds[one])] for one in series):
        if not (steps := np.diff(seconds[rows])).any():
            continue
        first, clocked = seconds[rows[0]], np.all(seconds[rows] <= _DAY) and ":" in cells[rows[0]]
        late = first > _STEPS_FROM_ZERO * np.median(np.abs(steps[steps != 0]))
        back = (steps < 0) & clocked & (steps.max() > 0)
        overnight = back & (steps + _DAY <= 2 * steps.max())
        of_day = clocked and (late or (first > 0 and overnight.any()))
        if not (of_day or parts) and (unclear := [r for r in rows if has_two_parts(cells[r])]):
            cause = "may be hours and minutes, or minutes and seconds; set data.clock"
            raise table.error(
                unclear[-1], column, f"'{cells[unclear[-1]]}' {cause} to h:min or min:s"
            )
        # From zero, a series may as well start again as pass midnight.
        if len(unclear_days := rows[1:][back & ~overnight if of_day else overnight]):
            cause = "the clock goes back, so the day is unclear; sort the rows, or name a date"
            raise table.error(unclear_days[0], column, f"{cause} as in data.time: [date, {column}]")
        seconds[rows[1:]] += _DAY * np.cumsum(overnight)
        start = starts.setdefault(table.columns[LABEL][rows[0]], first if of_day else 0.0)
        seconds[rows] += _DAY * (clocked and first < start - _DAY / 2)
    return seconds


def _require_no_clock(table: Table, column: str, times: np.ndarray, series: Series) -> None:
    """Check that dates which repeat do not leave the time of day to a column that is not used."""
    clocks = [
        name
        for name, cell in table.layout.unused.items()
        if ":" in cell and to_seconds(cell) is not None
    ]
    for rows in series if clocks else ():
        if len(repeats := np.flatnonzero(np.diff(times[rows]) == 0)):
            cause = f"this date repeats, and '{clocks[0]}' holds times of day; set data.time to "
            raise table.error(rows[repeats[0] + 1], column, f"{cause}[{column}, {clocks[0]}]")


def _require_one_table(table: Table, times: np.ndarray, series: Series) -> None:
    """Check that the times of a series do not start again under a repeated header."""
    headers = np.array(table.columns[BLOCK], int)
    for rows in (np.array(one)[~np.isnan(times[one])] for one in series):
        blocks = np.split(rows, np.flatnonzero(np.diff(headers[rows])) + 1)
        for earlier, later in pairwise(blocks):
            if (
                times[later].min() < times[earlier].max()
                and times[earlier].min() < times[later].max()
            ):
                cause = "the header repeats here, and the times start again. Give each table a file"
                hint = "and list those in data.file, or name them in a column for data.experiment"
                raise InputError(f"{table.path_of(later[0])}:{headers[later[0]]}: {cause} {hint}")


def _row_numbers(study: Study, table: Table) -> np.ndarray:
    """Return the index of each row within its experiment. A gap in the lines is an error."""
    key = "data", "time"
    if study.config.data.long:
        raise study.document.error(key, "a long table needs a column of times")
    counts, lines = np.zeros(len(table.lines)), np.array(table.lines)
    for group in groups_of(table.columns[LABEL]).values():
        gaps, counts[group] = np.diff(lines[group]), range(len(group))
        if len(skips := np.flatnonzero(gaps > gaps.min(initial=len(lines) + lines.max()))):
            cause = f"{table.path_of(group[0])}:{lines[group[skips[0]]] + 1} is empty or left out"
            raise study.document.error(
                key, f"{cause}, so later rows have no sure time; write NA there, or use data.ignore"
            )
    return counts
