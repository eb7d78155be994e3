"""Which row of a file is its header, and which of its columns a name means."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

from hode.core.data.cells import CellRow, Reading
from hode.core.errors import InputError, suggestion

_SUGGESTED = 3  # titles in a message
_HEADER_WITHIN = 200  # rows of titles and comments that may come first
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])", re.IGNORECASE)
_UNIT = re.compile(r"(?<=\S) ?(?:\((.+)\)|\[(.+)\])$")
_TIME_WORD = re.compile(
    r"time|date|clock|stamp|elapsed|zeit|temps|tiempo"
    r"|(?<![a-z])(sec(ond)?|min(ute)?|hour|hr|day|week|month|year)s?(?![a-z])"
)
_TEMPERATURE = re.compile(r"[°º] ?[cfk]?|deg.*|celsius|kelvin|[cfk]")


class MissingColumn(InputError):
    """The table has no column of the name that was asked for."""

    def __init__(self, name: str, place: str, header: list[str]) -> None:
        self.name, self.place, self.header = name, place, list(filter(None, header[:50]))
        super().__init__(f"{place} has no column '{name}'. {suggestion(name, self.header)}")


class SheetError(InputError):
    """No sheet has the name that was asked for, or several hold the columns."""


def fold(name: str) -> str:
    """Return a name in the form for comparing: without case, extra spaces or Unicode's variants."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def unit_of(title: str) -> str | None:
    """Return the unit in brackets at the end of a column's title."""
    unit = _UNIT.search(title)
    return unit[1] or unit[2] if unit else None


def sounds_like_time(title: str) -> bool:
    """Whether a column's title, without its unit, speaks of time."""
    return bool(_TIME_WORD.search(fold(_UNIT.sub("", title))))


def is_comment(cells: list[str]) -> bool:
    """Whether a row begins with #, other than in a spreadsheet's error such as #N/A."""
    return bool(cells) and cells[0].startswith("#") and not _SPREADSHEET_ERROR.fullmatch(cells[0])


def uncommented(cells: list[str], delimiter: str) -> list[str]:
    """Return a row without any # at its start."""
    if not is_comment(cells):
        return cells
    first = cells[0].lstrip("# ")
    return [first, *cells[1:]] if first or delimiter != " " else cells[1:]


def _spellings(title: str) -> set[str]:
    """Return the folded names that a title answers to: with its unit, and without."""
    return {fold(title), fold(_UNIT.sub("", title))}


def find_header(path: Path, ways: list[Reading], wanted: Sequence[str]) -> tuple[Reading, CellRow]:
    """Return the reading and the row that best serve as the header of the `wanted` columns.

    A header may itself be a comment, as NumPy writes it.
    """
    names = {fold(name) for name in wanted}
    complete: dict[str | None, int] = {}
    best: tuple[tuple[int, ...], Reading, CellRow] | None = None
    for way in ways:
        if way.sheet in complete:  # no other delimiter can do better
            continue
        for line, cells in islice(way.rows(), _HEADER_WITHIN):
            comment, cells = is_comment(cells), uncommented(cells, way.delimiter)
            found = len(names & {name for cell in cells for name in _spellings(cell)})
            width = 0 if way.delimiter == " " else sum(map(bool, cells))
            rank = (found == len(names), not comment, found, width if found < len(names) else 0)
            if any(cells) and (best is None or rank > best[0]):
                best = rank, way, (line, cells)
            if found == len(names) and not comment:
                complete[way.sheet] = line
                break
    if best is None:
        raise InputError(f"{path}: the file is empty")
    if len(complete) > 1:
        listed = ", ".join(map(str, complete))
        raise SheetError(f"name one of the sheets that hold these columns: {listed}")
    return best[1:]


def places_of(header: Sequence[str], name: str, others: Collection[str]) -> list[int]:
    """Return the columns that a name may mean, where the config also asks for `others`.

    A title in the very same letters goes first, with or without a unit. Any other serves only if it
    is no other name's own.
    """
    name = unicodedata.normalize("NFC", name)
    bare = [_UNIT.sub("", title) for title in header]
    for titles in (header, bare):
        if places := [i for i, title in enumerate(titles) if title == name]:
            return places
    free = (i for i, title in enumerate(header) if title not in others and bare[i] not in others)
    return [i for i in free if fold(name) in _spellings(header[i])]


def rival_times(header: Sequence[str], place: int, name: str, used: Collection[int]) -> list[str]:
    """Return the titles that may be the time, if only its letter case makes a column like `name`.

    T is as often a temperature.
    """
    title = header[place]
    if name in (title, _UNIT.sub("", title)) or sounds_like_time(title):
        return []
    others = [one for i, one in enumerate(header) if one and i not in used]
    others = list(filter(sounds_like_time, others)) or others[:_SUGGESTED]
    doubtful = others or _TEMPERATURE.fullmatch(fold(unit_of(title) or "s"))
    return [title, *others] if doubtful else []
