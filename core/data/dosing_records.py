"""NONMEM's and Monolix's own columns: which rows measure nothing, and what is refused."""

from collections.abc import Iterator, Sequence

import numpy as np

from hode.core.config.doses import Schedule
from hode.core.config.load import Study
from hode.core.data.header import fold
from hode.core.data.number_columns import Faults
from hode.core.data.numbers import to_number
from hode.core.data.table import LABEL, Table, groups_of
from hode.core.expression.evaluate import evaluate

_REPEATS = {"ADDL": "additional doses", "SS": "a steady state"}
_KINDS = ("CMT", "ADM", "DVID", "YTYPE")  # of doses or of measurements
RECORD_COLUMNS = ("AMT", "MDV", "EVID", "RATE", "DUR", "TINF", "CENS", *_REPEATS, *_KINDS)
_RESETS = (3, 4)  # values of EVID


def _numbers(table: Table, column: str) -> np.ndarray:
    """Return a column as numbers. As in NONMEM, whatever is missing is 0."""
    if not (cells := table.columns.get(column)):
        return np.zeros(len(table.lines))
    known = {x: to_number(x, "comma" if "," in x else "point") or 0.0 for x in set(cells)}
    return np.array([known[cell] for cell in cells])


def _dose_rows(table: Table, column: str) -> np.ndarray:
    """Return the rows with an amount, but for one that fills its experiment as a covariate does."""
    dosed = _numbers(table, column) != 0
    for rows in groups_of(table.columns[LABEL]).values() if dosed.any() else ():
        dosed[rows] &= not dosed[rows].all()
    return dosed


def placeholders(study: Study, table: Table, column: str) -> np.ndarray:
    """Return the rows that hold no measurement: those so flagged, and a 0 beside a dose."""
    section, found = study.config.data, _numbers(table, "MDV") != 0
    found |= _numbers(table, "EVID") != 0
    amounts = {section.column_of(one.column) for one in study.source.schedules if one.column}
    for dosed in (_dose_rows(table, amount) for amount in {"AMT", *amounts} - {column}):
        if dosed.any():
            found |= dosed & [to_number(x.replace(",", ".")) == 0 for x in table.columns[column]]
    return found


def passed_over(
    study: Study, table: Table, measured: Sequence[tuple[str, np.ndarray]]
) -> Iterator[tuple[bool, Faults]]:
    """Yield the faults of values that matter and that the config does not use.

    `measured` has the rows that hold a value, for each observed quantity. As in `read_rows`, each
    set of faults comes with whether they concern only their own measurements.
    """
    for rows, column, cause in _unused(study, table, measured):
        title, found = table.layout.titles.get(column, column), np.flatnonzero(rows).tolist()
        yield column == "CENS", {row: str(table.error(row, title, cause)) for row in found}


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
        yield from _mixed(table, rows, cause) if "AMT" in table.columns else ()
    for schedule in (one for one in study.source.schedules if one.column):
        yield from _of_doses(study, table, schedule)
    if not (study.source.schedules or study.lenient) and (dosed := _dose_rows(table, "AMT")).any():
        inputs = {fold(study.config.data.column_of(name)) for name in study.model.inputs}
        repeated = np.any([_numbers(table, column) != 0 for column in _REPEATS], axis=0)
        for group in groups_of(table.columns[LABEL]).values():
            repeated[group] |= np.cumsum(dosed[group]) > 1
        cause = "the record has more doses than an initial value can stand for; set model.doses"
        yield dosed & repeated & (fold(table.layout.titles["AMT"]) not in inputs), "AMT", cause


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
        if not (values[~dosed].any() and values.all()):  # else it is a heart rate, or the like
            yield dosed & (values != 0) & ~agrees, column, cause
    yield from _mixed(table, dosed, "the doses go to several places; give each its own column")
    if "EVID" in table.columns:
        cause = "this row has an amount, but is not marked as a dose"
        yield dosed & ~np.isin(_numbers(table, "EVID"), (1, 4)), "EVID", cause


def _mixed(table: Table, rows: np.ndarray, cause: str) -> Iterator[tuple[np.ndarray, str, str]]:
    """Yield those of some rows that are of another kind than the first."""
    for column in (column for column in _KINDS if table.columns.get(column)):
        kinds = np.array(table.columns[column])
        yield rows & (kinds != kinds[np.argmax(rows)]), column, cause
