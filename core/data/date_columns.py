"""A column of dates as times. What could be read in two ways, the user has to settle."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from hode.core.config.load import Study
from hode.core.data import dates
from hode.core.data.clock import Clock
from hode.core.data.numbers import is_missing
from hode.core.data.table import Table
from hode.core.data.timing import SECONDS, Timing

_FULL_YEAR = re.compile(r"[0-9]{4}")
_ZONE = re.compile(r":[0-9.]+(?: ?[AaPp][Mm])? +([A-Z]{3,5})$")
_MOST_YEARS = 40  # that dates with two-digit years may span
_HOUR = timedelta(hours=1)
_CHANGE_MONTHS, _SUNDAY, _CHANGE_HOURS = (3, 4, 9, 10, 11), 6, range(1, 5)  # of summer time

Series = Sequence[Sequence[int]]  # the rows of each series, in the order of the file


def read_dates(study: Study, table: Table, column: str, series: Series) -> tuple[Clock, np.ndarray]:
    """Return the clock of a column of dates, and the dates as times.

    Time 0 is `model.start` if that is a date, and else the earliest row.
    """
    cells, order = table.columns[column], study.config.data.date_order or _order(table, column)
    found = _dates(table, column, order)
    clock, aware = Clock(study), [row for row, date in found.items() if date.tzinfo]
    _require_plain_years(table, column, found)
    _require_no_ranges(table, column, {row: found[row] for row in aware})
    if clock.zone:
        found = _with_repeated_hours(found, series)
        _require_own_zone(table, column, found, clock.zone)
    elif len(aware) < len(found):
        _require_one_zone(table, column, found, aware)
        _require_steady_clock(table, column, found, series)
    found = {row: clock.universal(date) for row, date in found.items()}
    first = cells[next(iter(found))].removesuffix(".0")
    digits = len(first) if first.isdigit() else 8
    in_utc = bool(aware) or study.config.data.time_zone not in (None, "UTC")
    clock = Clock(study, Timing(clock.unit, None, in_utc, order, digits))
    start = study.start and clock.date(("model", "start"), study.start)
    clock = replace(clock, timing=clock.timing._replace(origin=start or min(found.values())))
    times = np.full(len(cells), np.nan)
    for row, date in found.items():
        times[row] = (
            clock.elapsed(date) + dates.below_microseconds(cells[row]) / SECONDS[clock.unit]
        )
    return clock, times


def _order(table: Table, column: str) -> str | None:
    """Return the order that a column's dates prove, or None if none of them needs one."""
    cells = table.columns[column]
    for cell in cells:
        if len(possible := dates.orders(cell)) == 1:
            return possible.pop()
    for row, cell in enumerate(cells):
        if dates.DAY_AND_MONTH.search(cell) and dates.is_ambiguous(cell):
            cause = f"'{cell}' is ambiguous; set data.date_order to day-first or month-first"
            raise table.error(row, column, cause)
    return None


def _dates(table: Table, column: str, order: str | None) -> dict[int, datetime]:
    """Return the date of each row that has one."""
    found = {}
    for row, cell in enumerate(table.columns[column]):
        if is_missing(cell):
            continue
        if not (date := dates.to_date(cell, order)):
            raise table.error(row, column, f"'{cell[:40]}' is not a date")
        if order and order not in dates.orders(cell):
            raise table.error(row, column, f"'{cell}' is not {order} like the other dates")
        found[row] = date
    return found


def _require_plain_years(table: Table, column: str, found: dict[int, datetime]) -> None:
    """Check that abbreviated years can mean only one thing."""
    cells = table.columns[column]
    if not (short := [row for row in found if not _FULL_YEAR.search(cells[row])]):
        return
    span = int(np.ptp([date.toordinal() for date in found.values()]))
    parts = [dates.DAY_AND_MONTH.search(cells[row]) for row in short]
    triples = [list(map(int, p.groups())) for p in parts if p and len(p[1]) == 2]
    days = [365 * y + 30 * m + d for y, m, d in triples if m <= 12 and 0 < d <= 31]
    year_first = len(days) == len(short) and max(days) - min(days) < span / 2
    if year_first or span > 365 * _MOST_YEARS:
        cause = f"the year of '{cells[short[0]]}' is unclear; give four digits"
        raise table.error(short[0], column, cause)


def _require_no_ranges(table: Table, column: str, aware: dict[int, datetime]) -> None:
    """Check that no offsets are really the ends of ranges, as in 08:00-09:00."""
    offsets = {date.utcoffset() or timedelta(0): row for row, date in aware.items()}
    if len(offsets) > 2 and max(offsets) < timedelta(0):
        cause = "this looks like a range of times; give one time for each row"
        raise table.error(min(offsets.values()), column, cause)


def _require_own_zone(
    table: Table, column: str, found: dict[int, datetime], zone: ZoneInfo
) -> None:
    """Check that local times which name several zones name only the two seasons of this one."""
    named = {one[1]: row for row in found if (one := _ZONE.search(table.columns[column][row]))}
    for name, row in named.items() if len(named) > 1 else ():
        own = {found[row].replace(tzinfo=zone, fold=fold).tzname() for fold in (0, 1)}
        if not found[row].tzinfo and name not in own:
            raise table.error(row, column, f"{name} is not of {zone}; give offsets, as in +02:00")


def _require_one_zone(
    table: Table, column: str, found: dict[int, datetime], aware: Sequence[int]
) -> None:
    """Check that local times are all of one zone, and stand beside none with an offset."""
    cells = table.columns[column]
    zones = {zone[1]: row for row in found if (zone := _ZONE.search(cells[row]))}
    if len(zones) > 1:
        cause = f"the zones {' and '.join(zones)} are mixed; set data.time_zone, or give offsets"
        raise table.error(max(zones.values()), column, cause)
    if aware:
        cause = (
            "this time has an offset from UTC and others have none; set data.time_zone for those"
        )
        raise table.error(aware[0], column, cause)


def _require_steady_clock(
    table: Table, column: str, found: dict[int, datetime], series: Series
) -> None:
    """Check that no series repeats or skips an hour, as a clock with summer time does.

    It must be a step an hour off the usual one, or the only step back, in a Sunday's early hours.
    """
    for rows in ([row for row in one if row in found] for one in series):
        steps = [found[later] - found[earlier] for earlier, later in pairwise(rows)]
        if len(steps) < 3:
            continue
        usual, back = sorted(steps)[len(steps) // 2], sum(s < timedelta(0) for s in steps)
        for row, step in zip(rows[1:], steps, strict=True):
            date, slip = found[row], abs(abs(step - usual) - _HOUR)
            shifted = bool(usual) and slip <= min(abs(usual), _HOUR) / 20
            shifted |= back == 1 and -_HOUR <= step < timedelta(0)
            night = date.weekday() == _SUNDAY and date.hour in _CHANGE_HOURS
            if shifted and night and date.month in _CHANGE_MONTHS:
                cause = "the clock seems to change to or from summer time here; set data.time_zone"
                hint = "to its zone, such as Europe/Berlin, or to UTC if it does not change"
                raise table.error(row, column, f"{cause} {hint}")


def _with_repeated_hours(found: dict[int, datetime], series: Series) -> dict[int, datetime]:
    """Return local times, marked from where a series comes to an hour for the second time.

    The mark changes only a time that its zone does repeat.
    """
    marked = dict(found)
    for rows in ([row for row in one if row in found and not found[row].tzinfo] for one in series):
        rows = rows if not rows or found[rows[0]] <= found[rows[-1]] else rows[::-1]
        replicated, latest = len({found[row] for row in rows}) <= len(rows) / 2, datetime.min
        for row in rows:
            again = found[row] < latest or (found[row] == latest and not replicated)
            marked[row], latest = found[row].replace(fold=int(again)), max(latest, found[row])
    return marked
