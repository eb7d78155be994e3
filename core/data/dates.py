"""The date that a text spells."""

import re
import warnings
from contextlib import suppress
from datetime import datetime, timedelta

DAY_AND_MONTH = re.compile(r"(?<![0-9:./-])([0-9]{1,2})[-/. ]+([0-9]{1,2})[-/. ]+([0-9]{2})(?!:)")
# From the month on, each further part may be left out: 202403 to 20240331120000.
COMPACT = re.compile(
    r"((?:19|20)[0-9]{2})(0[1-9]|1[0-2])(?:(0[1-9]|[12][0-9]|3[01])"
    r"(?:[_T -]?([01][0-9]|2[0-4])(?:([0-5][0-9])([0-5][0-9])?)?)?)?(?:\.0)?"
)
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:$|[T ][0-9]{2}:)")
# dateutil would reverse the sign of GMT+2, as POSIX does. A browser adds the zone's name.
_BESIDE_OFFSET = re.compile(r"(?:GMT|UTC) ?(?=[-+][0-9])|(?<=[0-9]) \([^()]*\)$")
_END_OF_DAY = re.compile(r"(?<=[T ])24(?=:00(?::00(?:\.0*)?)?$)")
_BELOW_MICROSECONDS = re.compile(r":[0-9]{2}[.,][0-9]{6}([0-9]+)")


def to_date(text: str, order: str | None = None) -> datetime | None:
    """Return the date in a text, with its offset if it has one. It needs a year and a month."""
    with suppress(ValueError, OverflowError):
        if compact := COMPACT.fullmatch(text):
            year, month, day, hour, minute, second = (int(x or 0) for x in compact.groups())
            return datetime(year, month, day or 1, 0, minute, second) + timedelta(hours=hour)
        text, midnights = _END_OF_DAY.subn("00", _BESIDE_OFFSET.sub("", text))
        date = _parsed(text, order == "day-first" and bool(DAY_AND_MONTH.search(text)))
        if date:
            date.utcoffset()  # raises if there can be no such offset
            return date + timedelta(days=midnights)
    return None


def _parsed(text: str, day_first: bool) -> datetime | None:
    """Return a date, or None if it would take its year or its month from a default."""
    if _ISO.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)  # a hundred times as fast
    from dateutil import parser

    with warnings.catch_warnings(action="ignore"):
        one, other = (
            parser.parse(text, default=datetime(year, month, 1), dayfirst=day_first)
            for year, month in ((2000, 1), (2004, 3))
        )
    return one if one == other else None


def below_microseconds(text: str) -> float:
    """Return the seconds of a date that lie below what `datetime` holds."""
    digits = _BELOW_MICROSECONDS.search(text)
    return float(f"0.000000{digits[1]}") if digits else 0.0


def orders(text: str) -> set[str]:
    """Return the orders of day and month that a text allows; both if it makes no difference."""
    numbers = DAY_AND_MONTH.search(text)
    day_first, month_first = (int(numbers[2]) <= 12, int(numbers[1]) <= 12) if numbers else (1, 1)
    return {o for o, fits in [("day-first", day_first), ("month-first", month_first)] if fits}


def is_ambiguous(text: str) -> bool:
    """Whether the date depends on the order of day and month."""
    return to_date(text, "day-first") != to_date(text, "month-first")
