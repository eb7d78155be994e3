"""The readings of a table in each format: text, Parquet or a workbook, and any of them gzipped."""

import csv
import gzip
import io
import unicodedata
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from charset_normalizer import from_bytes

from hode.core.config.sections.data import DataSection
from hode.core.data import cells
from hode.core.data.cells import CellRow, QuotedCell, Reading
from hode.core.data.frames import as_file
from hode.core.data.workbook import sheets
from hode.core.errors import InputError

_DELIMITERS = (",", "\t", ";", "|", " ")
# With ASCII among them, tidy UTF-8 is taken at once, and a lone ≤ is not read as three signs.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "cp1252"]
_ANY_TEXT = 10.0  # of disorder, since a small table of numbers and signs looks like no language


def readings(path: Path, content: bytes, section: DataSection) -> list[Reading]:
    """Return a reading for each delimiter of a text file, or for each sheet of a workbook."""
    kind, encoding = path.suffix.lower(), section.encoding
    if kind == ".gz":
        kind, content = path.with_suffix("").suffix.lower(), _gunzipped(path, content)
    if kind in (".xlsx", ".xlsm"):
        return sheets(path, content)
    if kind in (".parquet", ".pq"):
        content, encoding = _parquet_as_csv(path, content, section.time), None
    text = unicodedata.normalize("NFC", _decoded(path, content, encoding).removeprefix("\ufeff"))
    return [Reading(partial(_lines, path, text, delimiter), delimiter) for delimiter in _DELIMITERS]


def _gunzipped(path: Path, content: bytes) -> bytes:
    """Return what a gzip file holds, within the limit on its size."""
    try:
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(cells.MAX_UNPACKED_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError(f"{path}: this is not a gzip file, or it is damaged") from None
    cells.require_small(path, len(content))
    return content


def _parquet_as_csv(path: Path, content: bytes, time: object) -> bytes:
    """Return a Parquet file as text, so that one set of rules reads both."""
    from pyarrow import ArrowException, parquet  # slow to import

    try:
        file = parquet.ParquetFile(io.BytesIO(content))
        cells.require_small(path, 8 * file.metadata.num_rows * file.metadata.num_columns)
        return as_file(file.read().to_pandas(), time, is_field=False).content
    except (ArrowException, OSError):
        raise InputError(f"{path}: this is not a Parquet file, or it is damaged") from None


def _decoded(path: Path, content: bytes, encoding: str | None) -> str:
    """Return the text of a file."""
    try:
        text = (
            content.decode(encoding)
            if encoding
            else from_bytes(content, threshold=_ANY_TEXT, cp_isolation=_ENCODINGS).best()
        )
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path}: data.encoding does not suit it: {error}") from None
    if text is None or "\0" in str(text):
        hint = "save it as CSV or XLSX, or name its encoding in data.encoding"
        raise InputError(f"{path}: this is not a text table; {hint}")
    return str(text)


def _lines(path: Path, text: str, delimiter: str) -> Iterator[CellRow]:
    """Yield the rows of a text table with this delimiter."""
    quoted = set()

    def cleaned() -> Iterator[str]:
        for number, line in enumerate(io.StringIO(text, newline=None), 1):
            if line.startswith('"'):
                quoted.add(number)
            elif line.lstrip().startswith("#"):  # an odd quote would swallow the rows after it
                line = line.replace('"', "")
            yield " ".join(line.split()) if delimiter == " " else line

    reader, line = csv.reader(cleaned(), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            # Line ends stay in a cell that may have swallowed rows, for the table to judge.
            row = [cell if "\n" in cell and delimiter in cell else cell.strip() for cell in row]
            yield line, [QuotedCell(row[0]), *row[1:]] if line in quoted else row
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"{path}:{line}: a quotation mark is never closed") from None
