"""What the times of a file are: plain numbers, or dates or durations in some unit."""

from typing import Any, NamedTuple

SECONDS = {"s": 1.0, "min": 60.0, "h": 3600.0, "day": 86400.0}
UNIT_NAMES = {"s": "seconds", "min": "minutes", "h": "hours", "day": "days"}


class Timing(NamedTuple):
    """What a file's times are. Plain numbers have no `unit`."""

    unit: str | None = None  # that dates or durations count in
    origin: Any = None  # the date of time 0: a `datetime`, or its like in another calendar
    in_utc: bool = False  # the dates had offsets or a zone
    order: str | None = None  # of day and month
    digits: int = 8  # of a date without separators
    stored_unit: str | None = None  # that a NetCDF file itself counts in

    @property
    def since(self) -> str | None:
        """The origin as text, without its time at midnight."""
        if self.origin is None:
            return None
        text = self.origin.isoformat(sep=" ")
        return f"{text} UTC" if self.in_utc else text.removesuffix(" 00:00:00")

    @property
    def label(self) -> str | None:
        """What the time counts, in words."""
        counted = UNIT_NAMES[self.unit] if self.unit else None
        return f"{counted} since {self.since}" if self.since else counted
