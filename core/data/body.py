"""The rows below a header that hold data: without comments, units, totals and footers."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, pairwise, takewhile
from typing import NamedTuple

from hode.core.data import dates, durations, numbers
from hode.core.data.cells import UNCOMPUTED, CellRow, HiddenRow, QuotedCell, Reading
from hode.core.data.header import is_comment, uncommented
from hode.core.errors import InputError

_HASHED = re.compile(r"#\S+")
_VALUE = re.compile(r"[-+−.,<>≤≥ ]*[0-9]")
_TOTAL = re.compile(r"((grand )?total|sum|mean|average):?", re.IGNORECASE)  # even with a time
_SUMMARY = re.compile(
    r"((sub|grand )?totals?|sum(me)?|mean|average|avg|median|min(imum)?|max(imum)?|count"
    r"|s\.?d|s\.?e\.?m|std?\.? ?dev|gesamt|mittelwert)\b.{0,20}",
    re.IGNORECASE,
)


class Body(NamedTuple):
    """The rows below a header, and the lines that repeat it."""

    rows: list[CellRow]
    hashed: list[CellRow]  # comments that look like rows
    headers: list[int]


def read_body(path: str, way: Reading, header: CellRow, hidden_rows: str | None) -> Body:
    """Return the rows below a header, which are not yet checked."""
    body, (header_line, titles) = Body([], [], [header[0]]), header
    for line, cells in way.rows():
        if line <= header_line or not any(cells):
            continue
        if titles in (cells, uncommented(cells, way.delimiter)):
            body.headers.append(line)
        elif is_comment(cells):
            if len(cells) == len(titles) and _HASHED.fullmatch(cells[0]):
                body.hashed.append((line, cells))
        elif isinstance(cells, HiddenRow) and not hidden_rows:
            cause = "this row is hidden or filtered out; set data.hidden_rows to keep or skip"
            raise InputError(f"{path}:{line}: {cause}")
        elif not (isinstance(cells, HiddenRow) and hidden_rows == "skip"):
            body.rows.append((line, cells))
    return body


def has_row_names(rows: Sequence[CellRow], titles: Sequence[str], delimiter: str) -> bool:
    """Whether each row begins with a name that has no title, as R's `write.table` makes them.

    The names are quoted, or words, or count the rows. Between commas, those may be decimals.
    """
    firsts = [cells[0] for _, cells in rows if len(cells) == len(titles) + 1]
    named = all(isinstance(cell, QuotedCell) or cell[:1].isalpha() for cell in firsts)
    counted = delimiter != "," and firsts == [str(k + 1) for k in range(len(rows))]
    return len(firsts) == len(rows) and (named or counted) and any(cells[-1] for _, cells in rows)


def with_hashed(path: str, body: Body) -> list[CellRow]:
    """Return the rows, or else the comments that look like rows, if there are only those.

    In a first column that holds no numbers, #3 may be a label and not a comment. Among other rows
    it is an error, unless one of them has the label 3.
    """
    plain = {cells[0] for _, cells in body.rows}
    for line, (label, *_) in body.hashed if body.rows else ():
        if label[1:] not in plain:
            cause = f"'{label}' may be a label or start a comment; drop the #, or add a space"
            raise InputError(f"{path}:{line}: {cause}")
    return body.rows or body.hashed


def is_subheader(cells: Sequence[str], time: int | None, values: Sequence[int]) -> bool:
    """Whether a first row has words, such as s and mV, where the time and the `values` stand."""
    if time is None or _is_time(_cell(cells, time)):
        return False
    own = [_cell(cells, place) for place in (time, *values)]
    return not any(map(_VALUE.match, own)) and not all(map(numbers.is_missing, own))


def remarks(rows: Sequence[CellRow], time: int | None, values: Sequence[int]) -> set[int]:
    """Return the lines of totals, and of text that stands after the data."""
    if time is None or not rows:
        return _last_remarks(rows, values)
    timed = [_is_time(_cell(cells, time)) for _, cells in rows]
    found = _totals(rows, timed)
    end = max((k + 1 for k, has_time in enumerate(timed) if has_time), default=len(rows))
    for (before, _), (line, cells) in pairwise(rows[end - 1 :]):
        apart = line > before + 1 or before in found
        worded = not all(numbers.is_missing(cell) or numbers.is_number(cell) for cell in cells)
        if worded and (apart or not _has_value(cells, values)) and not _is_label_row(cells, time):
            found.add(line)
    return found


def _totals(rows: Sequence[CellRow], timed: Sequence[bool]) -> set[int]:
    """Return the lines that call themselves a summary. Only the last one may have a time.

    A word that also labels rows of data, as a subject named Max does, makes none.
    """
    words = [
        (line, (place, cell))
        for k, (line, cells) in enumerate(rows)
        if not timed[k] or k == len(rows) - 1
        for place, cell in enumerate(cells)
        if (_TOTAL if timed[k] else _SUMMARY).fullmatch(cell)
    ]
    data = compress(rows[:-1], timed) if words else ()
    labels = {label for _, cells in data for label in enumerate(cells)}
    return {line for line, word in words if word not in labels}


def _last_remarks(rows: Sequence[CellRow], values: Sequence[int]) -> set[int]:
    """Return the summaries and sentences that end a table without times."""
    counts = Counter(cells[0] for _, cells in rows)

    def is_remark(row: CellRow) -> bool:
        first = row[1][0]
        summary = counts[first] == 1 and bool(_SUMMARY.fullmatch(first))
        return summary or (" " in first and not _has_value(row[1], values))

    return {line for line, _ in takewhile(is_remark, rows[:0:-1])}


def _has_value(cells: Sequence[str], values: Sequence[int]) -> bool:
    """Whether a row has something like a number at one of these places."""
    return any(_VALUE.match(_cell(cells, place)) for place in values)


def _is_label_row(cells: Sequence[str], time: int) -> bool:
    """Whether a row lacks its time but has both a label and a number, as one of covariates does."""
    return not _cell(cells, time) and any(map(numbers.is_number, cells))


def _cell(cells: Sequence[str], place: int) -> str:
    """Return a cell, which is empty past the end of its row."""
    return cells[place] if place < len(cells) else ""


def _is_time(cell: str) -> bool:
    """Whether a cell may be a time. One that starts with a digit is, or else is a mistake."""
    if cell == UNCOMPUTED or (_VALUE.match(cell) and " " not in cell):
        return True
    return (
        numbers.is_number(cell)
        or durations.to_seconds(cell) is not None
        or bool(dates.to_date(cell))
    )


def require_whole(path: str, rows: Sequence[CellRow], header: CellRow, delimiter: str) -> None:
    """Check that each row of a text file has as many cells as the header, and no open quotation."""
    width = len(header[1])
    for line, cells in rows if delimiter else ():
        later = (part for cell in cells if "\n" in cell for part in cell.split("\n")[1:])
        if any(part.count(delimiter) >= width - 1 for part in later):
            cause = "a quotation mark is not closed, and takes in later rows"
            raise InputError(f"{path}:{line}: {cause}")
        if any(cells[width:]) or (delimiter == " " and len(cells) < width):
            raise InputError(
                f"{path}:{line}: {len(cells)} cells, but the header on line {header[0]} has "
                f"{width}. Is there a stray '{delimiter}', a decimal comma, or a missing title?"
            )
