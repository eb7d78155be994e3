"""The sheets of an XLSX workbook as rows of cells."""

import io
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from hode.core.data.cells import (
    AS_ABOVE,
    UNCOMPUTED,
    CellRow,
    HiddenRow,
    Reading,
    StoredNumber,
    require_small,
)
from hode.core.errors import InputError

# A streamed sheet tells none of these, so they are read from its XML.
_MERGED_RANGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)([0-9]+):[A-Z]+([0-9]+)"')
_FORMULA = re.compile(
    rb'<c r="([A-Z]+)([0-9]+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v>([^<]*)</v>)?</c>'
)
_HIDDEN_ROW = re.compile(rb'<row (?=[^>]*\bhidden="(?:1|true)")[^>]*\br="([0-9]+)"')
_NEVER_COMPUTED = re.compile(rb'fullCalcOnLoad="(1|true)"')

_Mark = tuple[bytes, int, int, str]  # a column's letters, its first and last row, and their text


def sheets(path: Path, content: bytes) -> list[Reading]:
    """Return a reading for each sheet of a workbook."""
    from openpyxl import load_workbook  # slow to import

    try:
        archive = zipfile.ZipFile(io.BytesIO(content))
        require_small(path, sum(part.file_size for part in archive.infolist()))
        with warnings.catch_warnings(action="ignore"):
            book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        return [Reading(partial(_rows, path, archive, s), sheet=s.title) for s in book.worksheets]
    except InputError:
        raise
    except Exception:  # the library lets those of its parsers through
        raise _damaged(path) from None


def _damaged(path: Path) -> InputError:
    """Return the error for a file that the library cannot read."""
    return InputError(f"{path}: this is not an XLSX workbook, or it is damaged or encrypted")


def _rows(path: Path, archive: zipfile.ZipFile, sheet: Any) -> Iterator[CellRow]:
    """Yield the rows of a sheet, with marks for what is merged, uncomputed or hidden."""
    from openpyxl.utils import column_index_from_string

    sheet.reset_dimensions()  # programs write wrong ones
    try:
        source = archive.read(sheet._worksheet_path)
        marks = [(c, int(a) + 1, int(b), AS_ABOVE) for c, a, b in _MERGED_RANGE.findall(source)]
        marks = sorted([*marks, *_uncomputed(archive, source)], key=lambda mark: -mark[1])
        hidden, open_marks = set(map(int, _HIDDEN_ROW.findall(source))), list[_Mark]()
        for line, row in enumerate(sheet.rows, 1):
            while marks and marks[-1][1] <= line:
                open_marks.append(marks.pop())
            open_marks = [mark for mark in open_marks if mark[2] >= line]
            cells = list(map(_text, row))
            for letters, _, _, text in open_marks:
                column = column_index_from_string(letters.decode())
                cells += [""] * (column - len(cells))
                cells[column - 1] = text
            yield line, HiddenRow(cells) if line in hidden else cells
    except Exception:
        raise _damaged(path) from None


def _uncomputed(archive: zipfile.ZipFile, source: bytes) -> Iterator[_Mark]:
    """Yield each formula without a value.

    A program that cannot compute may store a 0 for each, and ask a spreadsheet to do it on loading.
    """
    formulas = _FORMULA.findall(source)
    books = (name for name in archive.namelist() if name.endswith("workbook.xml"))
    pending = any(_NEVER_COMPUTED.search(archive.read(name)) for name in books)
    computed = {column for column, _, value in formulas if value.strip(b"0.")}
    for column, row, value in formulas:
        if not value or (pending and column not in computed):
            yield column, int(row), int(row), UNCOMPUTED


def _text(cell: Any) -> str:
    """Return the value of a cell as text."""
    value = cell.value
    if isinstance(value, float):
        return StoredNumber(repr(value).removesuffix(".0"))
    early = isinstance(value, datetime) and value.year <= 1900
    if early and not re.search("[dy]", cell.number_format, re.IGNORECASE):  # a clock past 24:00
        from openpyxl.utils.datetime import to_excel

        value = timedelta(days=to_excel(value))
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value.total_seconds()), 60)
        sign = "-" if value < timedelta(0) else ""
        return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return "" if value is None else unicodedata.normalize("NFC", str(value).strip())
