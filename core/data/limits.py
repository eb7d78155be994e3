"""Which measurements of a table are censored: by a sign in their cell, or by a column of flags."""

import numpy as np

from hode.core.config.load import Study
from hode.core.data import numbers
from hode.core.data.table import Table

_FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}


def flag_columns(study: Study) -> dict[str, str]:
    """Return the column of `data.censored` for each observed quantity that has one."""
    named = study.config.data.censored or {}
    return dict.fromkeys(dict(study.model.observed), named) if isinstance(named, str) else named


def take_limits(
    study: Study, table: Table, name: str, column: str, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the side of each row as in `Record.censored`, and which sides include their limit.

    Only `rows` count. Their cells lose any sign, in place, and then read as numbers.
    """
    sides, included, cells = np.zeros(len(rows)), np.zeros(len(rows), bool), table.columns[column]
    signed = {cell: found for cell in set(cells) if (found := numbers.split_limit(cell))}
    for row in (
        (row for row in np.flatnonzero(rows).tolist() if cells[row] in signed) if signed else ()
    ):
        sides[row], included[row], cells[row] = signed[cells[row]]
    if (flags := flag_columns(study).get(name)) is None:
        return sides, included
    for row in np.flatnonzero(rows).tolist():
        cell = table.columns[flags][row]
        word = 0.0 if numbers.is_missing(cell) else _FLAGS.get(cell.casefold())
        flag = numbers.to_number(cell.replace(",", ".")) if word is None else word
        if flag not in (-1, 0, 1):
            cause = "expected 1 for a value below its cell, -1 for one above, or 0"
            raise table.error(row, flags, f"{cause}, not '{cell[:40]}'")
        if flag and numbers.is_missing(cells[row]):
            raise table.error(
                row, column, "this value is censored, so its cell must hold the limit"
            )
        if flag * sides[row] < 0:
            raise table.error(row, flags, f"it contradicts the sign in column '{column}'")
        sides[row] = sides[row] or flag
    return sides, included
