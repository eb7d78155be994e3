"""The seconds that a clock time or a duration spells."""

import re

_CLOCK = re.compile(
    r"(-?)([0-9]+):([0-5][0-9])(?::([0-5][0-9]))?([.,][0-9]+)?(?: ?([ap])\.?m\.?)?", re.IGNORECASE
)
# As in `5 min`, `1h 30min`, `0 days 00:05:00` and `PT5M`.
_WORDED = re.compile(r"-?[0-9][0-9.,]* ?[a-zµ][a-zµ0-9.,:+ ]*|P[0-9DT][0-9.DTHMS]+", re.IGNORECASE)


def to_seconds(text: str, parts: str | None = None) -> float | None:
    """Return a duration, or a clock time since midnight. `parts` says what `12:30` means."""
    if clock := _CLOCK.fullmatch(text):
        sign, first, second, third, fraction, half = clock.groups()
        hours, minutes, seconds = int(first), int(second), int(third or 0)
        if third is None and not half and (fraction or parts == "min:s"):
            hours, minutes, seconds = 0, hours, minutes
        if half:
            hours = hours % 12 + 12 * (half.lower() == "p")
        total = 3600 * hours + 60 * minutes + seconds + float(f"0.{(fraction or '.')[1:]}0")
        return -total if sign else total
    if text == "0":
        return 0.0
    if not _WORDED.fullmatch(text) or re.search(r"[0-9],[0-9]{3}(?![0-9])", text):  # or thousands
        return None
    from pandas import Timedelta  # slow to import

    text = re.sub(r"(?<=[0-9]),(?=[0-9])", ".", text)
    text = re.sub(r"(?<=[0-9 ])[dw](?![a-z])", lambda unit: unit[0].upper(), text)  # as pandas asks
    try:
        return Timedelta(text) / Timedelta(seconds=1)
    except (ValueError, OverflowError):
        return None


def has_two_parts(text: str) -> bool:
    """Whether a text could be hours and minutes as well as minutes and seconds."""
    return to_seconds(text, "h:min") != to_seconds(text, "min:s") if ":" in text else False
