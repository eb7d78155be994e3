"""Columns of cells to numbers, with one decimal mark for a whole table."""

from collections.abc import Sequence

import numpy as np

from hode.core.data.numbers import is_missing, to_number, why_not
from hode.core.data.table import Table

Faults = dict[int, str]  # by row, the message on a cell that cannot be used


def decimal_mark(table: Table, columns: Sequence[str]) -> str:
    """Return `point` or `comma`, from the first cell that only one of them can read."""
    proof: dict[str, tuple[int, str]] = {}
    doubtful: tuple[int, str] | None = None
    for column in columns:
        for row, cell in enumerate(table.columns[column]):
            point, comma = to_number(cell, "point"), to_number(cell, "comma")
            if (point is None) != (comma is None):
                mark = "comma" if point is None else "point"
                proof[mark] = min(proof.get(mark, (row, column)), (row, column))
                break
            if point != comma and ("," in cell or table.layout.delimiter == ";"):
                doubtful = doubtful or (row, column)
    if proof:
        return min(proof, key=lambda mark: proof[mark])
    if doubtful:
        cell = table.columns[doubtful[1]][doubtful[0]]
        cause = f"'{cell}' may have decimals or thousands; set data.decimal to point or comma"
        raise table.error(*doubtful, cause)
    return "point"


def read_numbers(table: Table, column: str, decimal: str) -> tuple[np.ndarray, Faults]:
    """Return a column as numbers, with NaN for a cell that is missing or has a fault."""
    values, faults = np.full(len(table.lines), np.nan), {}
    for row, cell in enumerate(table.columns[column]):
        if (value := to_number(cell, decimal)) is not None and abs(value) < 1e150:
            values[row] = value
        elif not is_missing(cell):
            faults[row] = str(table.error(row, column, why_not(cell, decimal)))
    return values, faults
