"""A table as named columns of text, with the line that each row came from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from hode.core.data.cells import Reading, Row, readings
from hode.core.errors import InputError, suggestion

_HEADER_WITHIN = 200  # rows of titles and comments that may come first
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])", re.IGNORECASE)
_NUMBERED = re.compile(r"#[0-9]+")


class MissingColumn(InputError):
    def __init__(self, name: str, place: str, header: list[str]) -> None:
        self.name, self.place, self.header = name, place, list(filter(None, header[:50]))
        super().__init__(f"{place} has no column '{name}'. {suggestion(name, self.header)}")


class WhichSheet(InputError):
    """No sheet has the name that was asked for, or several hold the columns."""


@dataclass(frozen=True)
class Table:
    path: str  # with the sheet, if any
    sheet: str | None
    delimiter: str
    header_line: int
    lines: list[int]
    columns: dict[str, list[str]]  # by the names that were asked for
    blank_lines: list[int]  # between rows

    def error(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.path}:{self.lines[row]}: column '{column}': {cause}")

    def rows(self, keep: Sequence[int]) -> "Table":
        columns = {name: [cells[row] for row in keep] for name, cells in self.columns.items()}
        return replace(self, lines=[self.lines[row] for row in keep], columns=columns)


def read_table(
    file: Path,
    content: bytes,
    wanted: Sequence[str],
    optional: Sequence[str] = (),
    labels: Sequence[str] = (),
    sheet: str | None = None,
) -> Table:
    """The header is the first row that names all `wanted` columns. It fixes delimiter and sheet."""
    ways = readings(file, content)
    sheets = [way.sheet for way in ways if way.sheet]
    if sheet and not (ways := [way for way in ways if fold(way.sheet or "") == fold(sheet)]):
        hint = suggestion(sheet, sheets) if sheets else "It is not a workbook."
        raise WhichSheet(f"{file} has no sheet '{sheet}'. {hint}")
    way, (header_line, header) = _find_header(file, ways, wanted)
    path, delimiter = f"{file}[{way.sheet}]" if way.sheet else str(file), way.delimiter
    present = [name for name in optional if fold(name) in map(fold, header)]
    places = {name: _place(f"{path}:{header_line}", header, name) for name in (*wanted, *present)}
    # In a first column of `labels`, #3 is a label and starts no comment.
    labelled = 0 in (places[name] for name in labels)
    rows, blanks = [], []
    for line, cells in way.rows():
        if line <= header_line or cells == header:
            continue
        if _is_comment(cells):
            if labelled and _NUMBERED.fullmatch(cells[0]) and len(cells) == len(header):
                rows.append((line, cells))
            continue
        if not any(cells):
            blanks.append(line)
        elif delimiter and (
            any(cells[len(header) :]) or (delimiter == " " and len(cells) < len(header))
        ):
            raise InputError(
                f"{path}:{line}: {len(cells)} cells, but the header on line {header_line} has "
                f"{len(header)}. Is there a stray '{delimiter}', or a decimal comma?"
            )
        else:
            rows.append((line, cells + [""] * (len(header) - len(cells))))
    if not rows:
        raise InputError(f"{path}: there are no rows below the header on line {header_line}")
    lines = [line for line, _ in rows]
    columns = {name: [cells[place] for _, cells in rows] for name, place in places.items()}
    blanks = [line for line in blanks if lines[0] < line < lines[-1]]
    return Table(path, way.sheet, delimiter, header_line, lines, columns, blanks)


def fold(name: str) -> str:
    return " ".join(name.casefold().split())


def _is_comment(cells: list[str]) -> bool:
    """A row that begins with a spreadsheet's error is none."""
    return bool(cells) and cells[0].startswith("#") and not _SPREADSHEET_ERROR.fullmatch(cells[0])


def _find_header(path: Path, ways: list[Reading], wanted: Sequence[str]) -> tuple[Reading, Row]:
    """A header may itself be a comment, as NumPy writes it."""
    names, complete = {fold(name) for name in wanted}, {}
    best: tuple[tuple[int, ...], Reading, Row] | None = None
    for way in ways:
        for line, cells in islice(way.rows(), _HEADER_WITHIN):
            if comment := _is_comment(cells):
                first = cells[0].lstrip("# ")
                cells = [first, *cells[1:]] if first or way.delimiter != " " else cells[1:]
            found = len(names.intersection(map(fold, cells)))
            width = 0 if way.delimiter == " " else sum(map(bool, cells))
            rank = (found == len(names), not comment, found, width if found < len(names) else 0)
            if any(cells) and (best is None or rank > best[0]):
                best = rank, way, (line, cells)
            if way.sheet and found == len(names):
                complete[way.sheet] = line
    if best is None:
        raise InputError(f"{path}: the file is empty")
    if len(complete) > 1:
        raise WhichSheet(f"name one of the sheets that hold these columns: {', '.join(complete)}")
    return best[1:]


def _place(place: str, header: list[str], name: str) -> int:
    places = [i for i, cell in enumerate(header) if cell == name]
    places = places or [i for i, cell in enumerate(header) if fold(cell) == fold(name)]
    if not places:
        raise MissingColumn(name, place, header)
    if len(places) > 1:
        raise InputError(f"{place}: {len(places)} columns are named '{name}'")
    return places[0]
