"""NONMEM's and Monolix's own columns: which rows measure nothing, and what is refused."""

from collections.abc import Iterator, Sequence

import numpy as np

from hode.core.config.doses import Schedule
from hode.core.config.load import Study
from hode.core.data.numbers import to_number
from hode.core.data.table import LABEL, Table, groups_of
from hode.core.expression.evaluate import evaluate

_REPEATS = {"ADDL": "additional doses", "SS": "a steady state"}
_KINDS = ("CMT", "ADM", "DVID", "YTYPE")  # of doses or of measurements
RECORD_COLUMNS = ("AMT", "MDV", "EVID", "RATE", "DUR", "TINF", "CENS", *_REPEATS, *_KINDS)
_RESETS = (3, 4)  # values of EVID


def _cells(table: Table, column: str) -> list[str]:
    """Return a column, which the config may have asked for in small letters; empty if none."""
    return table.columns.get(column) or table.columns.get(column.lower(), [])


def _numbers(table: Table, column: str) -> np.ndarray:
    """Return a column as numbers. As in NONMEM, whatever is missing is 0."""
    if not (cells := _cells(table, column)):
        return np.zeros(len(table.lines))
    known = {x: to_number(x, "comma" if "," in x else "point") or 0.0 for x in set(cells)}
    return np.array([known[cell] for cell in cells])


def placeholders(study: Study, table: Table, column: str) -> np.ndarray:
    """Return the rows that hold no measurement: those so flagged, and a 0 beside a dose."""
    found, section = (
        (_numbers(table, "MDV") != 0) | (_numbers(table, "EVID") != 0),
        study.config.data,
    )
    amounts = {section.column_of(one.column) for one in study.source.schedules if one.column}
    for dosed in (_numbers(table, amount) != 0 for amount in {"AMT", *amounts} - {column}):
        each = (dosed[rows].all() for rows in groups_of(table.columns[LABEL]).values() if rows[1:])
        if dosed.any() and not any(each):  # else the amount is a covariate
            zeros = [to_number(x.replace(",", ".")) == 0 for x in table.columns[column]]
            found |= dosed & zeros
    return found


def require_understood(
    study: Study, table: Table, measured: Sequence[tuple[str, np.ndarray]]
) -> None:
    """Check that the config uses every value of the record's own columns that matters.

    `measured` has the rows that hold a value, for each observed quantity.
    """
    for rows, column, cause in _unused(study, table, measured):
        if rows.any():
            raise table.error(int(np.argmax(rows)), table.layout.titles.get(column, column), cause)


def _unused(
    study: Study, table: Table, measured: Sequence[tuple[str, np.ndarray]]
) -> Iterator[tuple[np.ndarray, str, str]]:
    """Yield rows, the column whose values on them would be passed over, and why that matters."""
    later = np.ones(len(table.lines), bool)
    later[[rows[0] for rows in groups_of(table.columns[LABEL]).values()]] = False
    cause = "this resets the system, which hode does not do; make each occasion an experiment"
    yield np.isin(_numbers(table, "EVID"), _RESETS) & later, "EVID", cause
    for name, rows in measured:
        cause = "this value is a limit, which hode cannot fit; set data.ignore to leave it out"
        yield rows & (_numbers(table, "CENS") != 0), "CENS", cause
        cause = f"{name} would mix measurements of several kinds; use data.long or data.ignore"
        yield from _mixed(table, rows, cause) if _cells(table, "AMT") else ()
    for schedule in (one for one in study.source.schedules if one.column):
        yield from _of_doses(study, table, schedule)


def _of_doses(
    study: Study, table: Table, schedule: Schedule
) -> Iterator[tuple[np.ndarray, str, str]]:
    """Yield the same for the doses that one entry of `model.doses` reads."""
    column_of = study.config.data.column_of
    own = {name: _numbers(table, column_of(name)) for name in schedule.row_columns}
    amounts = own[schedule.row_columns[0]]
    dosed, durations = amounts != 0, np.nan_to_num(evaluate(schedule.duration, own), posinf=0.0)
    for column, what in _REPEATS.items():
        cause = f"hode does not read {what}; give each dose a row, or use every and count"
        yield dosed & (_numbers(table, column) != 0), column, cause
    for column in ("RATE", "DUR", "TINF"):
        values = _numbers(table, column)
        with np.errstate(all="ignore"):
            stated = amounts / values if column == "RATE" else values
        agrees = np.where(values < 0, durations > 0, np.isclose(stated, durations, rtol=1e-2))
        formula = f"{schedule.column}/RATE" if column == "RATE" else column
        cause = f"this dose is an infusion; give its entry of model.doses the duration {formula}"
        yield dosed & (values != 0) & ~agrees, column, cause
    yield from _mixed(table, dosed, "the doses go to several places; give each its own column")
    if _cells(table, "EVID"):
        cause = "this row has an amount, but is not marked as a dose"
        yield dosed & ~np.isin(_numbers(table, "EVID"), (1, 4)), "EVID", cause


def _mixed(table: Table, rows: np.ndarray, cause: str) -> Iterator[tuple[np.ndarray, str, str]]:
    """Yield those of some rows that are of another kind than the first."""
    for column in (column for column in _KINDS if _cells(table, column)):
        kinds = np.array(_cells(table, column))
        yield rows & (kinds != kinds[np.argmax(rows)]), column, cause
