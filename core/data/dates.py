"""Cells to dates. Where day and month could be swapped, the user has to say which is which."""

import re
import warnings
from datetime import UTC, datetime

from dateutil import parser

from hode.core.data.numbers import is_missing
from hode.core.data.table import Table

_DAY_AND_MONTH = re.compile(r"([0-9]{1,2})[-/. ]+([0-9]{1,2})[-/. ]+[0-9]{2}")


def to_date(text: str, order: str | None = None) -> datetime | None:
    """None unless the text gives a year and a month. Dates with a time zone are put into UTC."""
    day_first = order == "day-first" and bool(_DAY_AND_MONTH.match(text))
    try:
        with warnings.catch_warnings(action="ignore"):
            one, other = (
                parser.parse(text, default=datetime(year, month, 1), dayfirst=day_first)
                for year, month in ((2000, 1), (2004, 3))
            )
    except (ValueError, OverflowError):
        return None
    if one != other:
        return None
    return one.astimezone(UTC).replace(tzinfo=None) if one.tzinfo else one


def orders(text: str) -> set[str]:
    """The orders in which the text is a date; both if that makes no difference."""
    numbers = _DAY_AND_MONTH.match(text)
    day_first, month_first = (int(numbers[2]) <= 12, int(numbers[1]) <= 12) if numbers else (1, 1)
    return {o for o, fits in [("day-first", day_first), ("month-first", month_first)] if fits}


def is_ambiguous(text: str) -> bool:
    return to_date(text, "day-first") != to_date(text, "month-first")


def date_order(table: Table, column: str) -> str | None:
    """The order that the column's own dates prove, or None if none of them needs one."""
    cells = table.columns[column]
    for cell in cells:
        if len(possible := orders(cell)) == 1:
            return possible.pop()
    for row, cell in enumerate(cells):
        if _DAY_AND_MONTH.match(cell) and is_ambiguous(cell):
            cause = f"'{cell}' is ambiguous; set data.date_order to day-first or month-first"
            raise table.error(row, column, cause)
    return None


def read_dates(table: Table, column: str, order: str | None) -> list[datetime | None]:
    dates: list[datetime | None] = []
    for row, cell in enumerate(table.columns[column]):
        dates.append(None if is_missing(cell) else to_date(cell, order))
        if dates[-1] is None and not is_missing(cell):
            raise table.error(row, column, f"'{cell[:40]}' is not a date")
        if order and order not in orders(cell):
            raise table.error(row, column, f"'{cell}' is not {order} like the other dates")
    return dates
