"""A file as rows of cells, in each of the ways that it might be read."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from hode.core.errors import InputError

MAX_UNPACKED_BYTES = 1_000_000_000

CellRow = tuple[int, list[str]]  # a line number, and cells without their padding

AS_ABOVE = "\0"  # a cell that is merged with the one above it
UNCOMPUTED = "a formula without a value"


class StoredNumber(str):
    """A number that a workbook holds as one, so that no decimal mark applies."""


class QuotedCell(str):
    """The first cell of a line of text, if it stands in quotation marks."""


class HiddenRow(list[str]):
    """The cells of a row that a workbook does not show."""


class Reading(NamedTuple):
    """One way to read a file as rows of cells: with a delimiter, or from a sheet."""

    rows: Callable[[], Iterator[CellRow]]
    delimiter: str = ""
    sheet: str | None = None


def require_small(path: Path, unpacked: int) -> None:
    """Check that a compressed file of so many bytes is within the limit."""
    if unpacked > MAX_UNPACKED_BYTES:
        raise InputError(f"{path}: unpacked, it is larger than {MAX_UNPACKED_BYTES // 10**6:,} MB")
