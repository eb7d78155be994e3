"""A delimited text file as named columns of text, with the line that each row came from."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from hode.core.errors import InputError, suggestion

_DELIMITERS = (",", "\t", ";", "|", " ")
_HEADER_WITHIN = 200  # rows of titles and comments that may come first

Row = tuple[int, list[str]]  # a line number, and cells without their padding


class MissingColumn(InputError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


@dataclass(frozen=True)
class Table:
    path: Path
    delimiter: str
    lines: list[int]
    columns: dict[str, list[str]]  # by the names that were asked for
    blank_lines: list[int]  # between rows

    def error(self, row: int, column: str, cause: str) -> InputError:
        return InputError(f"{self.path}:{self.lines[row]}: column '{column}': {cause}")


def read_table(path: Path, content: bytes, wanted: Sequence[str]) -> Table:
    """The header is the first row that names all `wanted` columns. It fixes the delimiter."""
    decoded = from_bytes(content).best()
    if decoded is None or "\0" in (text := str(decoded).removeprefix("\ufeff")):
        raise InputError(f"{path}: this is not a text table; save it as CSV")
    delimiter, (header_line, header) = _find_header(path, text, wanted)
    places = {name: _place(path, header_line, header, name) for name in wanted}
    rows, blanks = [], []
    for line, cells in _rows(path, text, delimiter):
        if line <= header_line or _is_comment(cells) or cells == header:
            continue
        if not any(cells):
            blanks.append(line)
        elif any(cells[len(header) :]) or (delimiter == " " and len(cells) < len(header)):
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
    return Table(path, delimiter, lines, columns, [b for b in blanks if lines[0] < b < lines[-1]])


def _rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    # A comment's quotes are no part of the table, and an odd one would swallow the rows after it.
    lines = (
        line.replace('"', "") if line.lstrip().startswith("#") else line
        for line in io.StringIO(text, newline=None)
    )
    if delimiter == " ":
        lines = (" ".join(line.split()) for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path}:{line}: a quotation mark is never closed") from None


def _is_comment(cells: list[str]) -> bool:
    return bool(cells) and cells[0].startswith("#") and cells[0].upper() != "#N/A"


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())


def _find_header(path: Path, text: str, wanted: Sequence[str]) -> tuple[str, Row]:
    """A header may itself be a comment, as NumPy writes it."""
    names = {_fold(name) for name in wanted}
    best: tuple[tuple[int, ...], str, Row] | None = None
    for delimiter in _DELIMITERS:
        for line, cells in islice(_rows(path, text, delimiter), _HEADER_WITHIN):
            if comment := _is_comment(cells):
                first = cells[0].lstrip("# ")
                cells = [first, *cells[1:]] if first or delimiter != " " else cells[1:]
            found = len(names.intersection(map(_fold, cells)))
            width = 0 if delimiter == " " else sum(map(bool, cells))
            rank = (found == len(names), not comment, found, width if found < len(names) else 0)
            if any(cells) and (best is None or rank > best[0]):
                best = rank, delimiter, (line, cells)
    if best is None:
        raise InputError(f"{path}: the file is empty")
    return best[1:]


def _place(path: Path, line: int, header: list[str], name: str) -> int:
    places = [i for i, cell in enumerate(header) if cell == name]
    places = places or [i for i, cell in enumerate(header) if _fold(cell) == _fold(name)]
    if not places:
        hint = suggestion(name, filter(None, header[:50]))
        raise MissingColumn(name, f"{path}:{line} has no column '{name}'. {hint}")
    if len(places) > 1:
        raise InputError(f"{path}:{line}: {len(places)} columns are named '{name}'")
    return places[0]
