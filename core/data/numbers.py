"""Cells to numbers. A cell that could be read in two ways is an error, never a guess."""

import re

from hode.core.data.cells import UNCOMPUTED, StoredNumber

_MISSING_WORDS = {"na", "n/a", "#n/a", "<na>", "n.a.", "nan", "null", "none", "missing"}
_MISSING = _MISSING_WORDS | {"", ".", "?", "-", "--", "\u2013", "\u2014"}
_LIMIT = re.compile(r"([<>]=?|[≤≥])\s*(.+)")
_BELOW_THE_LIMIT = {"BLQ", "BQL", "BLOQ", "LLOQ", "LOQ", "BLD", "BDL", "LOD"}
_MARKS = {"point": ".", "comma": ","}


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Return the pattern of a number with these decimal and thousands marks."""
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:[{thousands} '\u00a0\u202f\u2019][0-9]{{3}})+|[0-9]+)"
    return re.compile(
        rf"[-+]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    )


_PLAIN = re.compile(r"-?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?")  # most cells
_PATTERNS = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or a usual spelling of a missing value."""
    return cell.casefold() in _MISSING


def to_number(cell: str, decimal: str = "point") -> float | None:
    """Return the number that a cell spells with this decimal mark, or None."""
    if isinstance(cell, StoredNumber):
        return float(cell)
    cell = cell.replace("−", "-").replace("\u2013", "-")
    if decimal == "point" and _PLAIN.fullmatch(cell):
        return float(cell)
    if not _PATTERNS[decimal].fullmatch(cell):
        return None
    mark = _MARKS[decimal]
    return float(re.sub(rf"[^-+0-9eE{mark}]", "", cell).replace(mark, "."))


def is_number(cell: str) -> bool:
    """Whether a cell spells a number, with either decimal mark."""
    return any(to_number(cell, decimal) is not None for decimal in _MARKS)


def split_limit(cell: str) -> tuple[int, bool, str] | None:
    """Return the side of a cell such as `<0.1`, whether it includes its limit, and that limit."""
    if not ((found := _LIMIT.fullmatch(cell)) and is_number(found[2])):
        return None
    return 1 if found[1][0] in "<≤" else -1, found[1] not in "<>", found[2]


def why_not(cell: str, decimal: str) -> str:
    """Return the reason, for a message, why a cell is not read as a number."""
    shown = cell if len(cell) <= 40 else f"{cell[:40]}..."
    if cell == UNCOMPUTED:
        return f"it is {cell}; open the workbook in a spreadsheet and save it again"
    if split_limit(cell):
        return f"'{shown}' is a limit, which only a measurement in a table of times may be"
    if cell[0] in "<>≤≥" or cell.upper() in _BELOW_THE_LIMIT:
        return f"'{shown}' is censored, but lacks its limit; write that as in <0.1"
    if to_number(cell, decimal) is not None:
        return f"'{shown}' is too large"
    if is_number(cell):
        return f"'{shown}' does not use the decimal {decimal} that the rest of the table uses"
    return f"'{shown}' is not a number"
