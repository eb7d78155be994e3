"""How a file's times became numbers, and the times that a config names."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from hode.core.config.document import Key
from hode.core.config.load import Study
from hode.core.data import dates, numbers
from hode.core.data.durations import to_seconds
from hode.core.data.timing import SECONDS, Timing

ROUNDING = 1e-9  # of the record's length: how far apart two times may be and still be the same
DEFAULT_HORIZON = 0.5  # of the window: how far to forecast when no later data exist
_PARTS = ("year", "month", "day", "hour", "minute", "second", "microsecond")


@dataclass(frozen=True)
class Clock:
    """A reader of the times in a config: numbers or, like the file's, dates or durations."""

    study: Study
    timing: Timing = Timing()  # noqa: RUF009 - it is immutable

    @property
    def unit(self) -> str:
        """What dates and durations count in."""
        return self.study.config.data.time_unit or "day"

    @property
    def zone(self) -> ZoneInfo | None:
        """The zone of local times, if the config names one."""
        name = self.study.config.data.time_zone
        try:
            return ZoneInfo(name) if name else None
        except (KeyError, ValueError, OSError):
            cause = f"'{name}' is no time zone; expected a name such as Europe/Berlin, or UTC"
            raise self.study.document.error(("data", "time_zone"), cause) from None

    def read(self, key: Key, text: str) -> float:
        """Return a number as it is, and a date or a duration in the unit of the times."""
        error, timing = self.study.document.error, self.timing
        if (date := self.date(key, text)) and timing.origin is None:
            raise error(key, f"'{text}' is a date, but the data's times are not")
        if date:
            parts = dict(zip(_PARTS, (getattr(date, part) for part in _PARTS), strict=True))
            with suppress(ValueError):
                return self.elapsed(timing.origin.replace(**parts))
            raise error(key, f"the file's calendar has no '{text}'")
        if "," not in text and (number := numbers.to_number(text)) is not None:
            self._require_unit(key, text)
            if np.isfinite(number):
                return number
        seconds = to_seconds(text, self.study.config.data.clock)
        if seconds is None or timing.unit is None or (timing.origin and ":" in text):
            raise error(key, f"'{text}' is neither a number nor a time like the data's")
        return seconds / SECONDS[self.unit]

    def _require_unit(self, key: Key, text: str) -> None:
        """Check that a number in the config cannot mean the file's own unit instead."""
        stored = self.timing.stored_unit
        if stored and not stored.startswith("d") and not self.study.config.data.time_unit:
            cause = f"the file counts {stored}, and t counts days from its first time"
            hint = f"write dates, or say what {text} counts with data.time_unit"
            raise self.study.document.error(key, f"{cause}; {hint}")

    def elapsed(self, date: Any) -> float:
        """Return the time of a date."""
        return float((date - self.timing.origin).total_seconds() / SECONDS[self.unit])

    def date(self, key: Key, text: str) -> datetime | None:
        """Return the date that a text spells, or None. An ambiguous one is an error."""
        order = self.timing.order or self.study.config.data.date_order
        compact = self.timing.unit and text.isdigit() and len(text) in (8, self.timing.digits)
        if numbers.to_number(text) is not None and not (compact and dates.COMPACT.fullmatch(text)):
            return None
        if order is None and dates.is_ambiguous(text):
            raise self.study.document.error(key, f"'{text}' is ambiguous; write it as YYYY-MM-DD")
        date = dates.to_date(text, order)
        return date and self.universal(date)

    def universal(self, date: datetime) -> datetime:
        """Return a date in UTC, if it has an offset or the config a zone; else as it is."""
        date = date if date.tzinfo else date.replace(tzinfo=self.zone)
        return date.astimezone(UTC).replace(tzinfo=None) if date.tzinfo else date

    def until(self, end: float, default: float) -> float:
        """Return `extrapolate.until`, which must lie after training's `end`, or `default`."""
        key, text = ("extrapolate", "until"), self.study.config.extrapolate.until
        if text and (default := self.read(key, text)) <= end:
            cause = f"it must lie after the last training row, {end:g}"
            raise self.study.document.error(key, cause)
        return default

    def window(self, times: np.ndarray) -> tuple[float, float]:
        """Return the ends of `data.train`, widened by what rounding does to these times."""
        key, window = ("data", "train"), self.study.config.data.train
        first, last = [self.read(key, end) for end in window] if window else (-np.inf, np.inf)
        if first >= last:
            raise self.study.document.error(key, "the window must end after it begins")
        known = times[~np.isnan(times)]
        margin = ROUNDING * np.ptp(known) if len(known) else 0.0
        return first - margin, last + margin


def window_of(clock: Clock, times: np.ndarray) -> np.ndarray:
    """Return which times lie within `data.train`."""
    first, last = clock.window(times)
    return (times >= first) & (times <= last)
