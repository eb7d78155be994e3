"""NONMEM's and Monolix's own columns: which rows measure nothing, and what is refused."""

from collections.abc import Iterator, Sequence

import numpy as np

from hode.core.config.doses import Schedule
from hode.core.config.load import Study
from hode.core.data import nonmem
from hode.core.data.header import fold
from hode.core.data.limits import flag_columns
from hode.core.data.nonmem import Refusal, numbers_in
from hode.core.data.number_columns import Faults
from hode.core.data.numbers import to_number
from hode.core.data.table import LABEL, Table, groups_of
from hode.core.expression.evaluate import evaluate

_REPEATS = {"ADDL": "additional doses", "SS": "a steady state"}
_KINDS = ("CMT", "ADM", "DVID", "YTYPE")  # of doses or of measurements
RECORD_COLUMNS = (*nonmem.COLUMNS, "DUR", "TINF", "CENS", *_KINDS[1:])
Measured = tuple[str, np.ndarray, np.ndarray | float]  # a name, its rows, and their censoring

_AS_NONMEM = "set data.format: nonmem"


def _dose_rows(table: Table, column: str) -> np.ndarray:
    """Return the rows with an amount, but for one that fills its experiment as a covariate does."""
    dosed = numbers_in(table, column) != 0
    for rows in groups_of(table.columns[LABEL]).values() if dosed.any() else ():
        dosed[rows] &= not dosed[rows].all()
    return dosed


def placeholders(study: Study, table: Table, column: str) -> np.ndarray:
    """Return the rows that hold no measurement: those so flagged, and a 0 beside a dose."""
    section, found = study.config.data, numbers_in(table, "MDV") != 0
    found |= nonmem.events(study, table)
    amounts = {section.column_of(one.column) for one in study.source.schedules if one.column}
    for dosed in (_dose_rows(table, amount) for amount in {"AMT", *amounts} - {column}):
        if dosed.any():
            found |= dosed & [to_number(x.replace(",", ".")) == 0 for x in table.columns[column]]
    return found


def passed_over(
    study: Study, table: Table, measured: Sequence[Measured]
) -> Iterator[tuple[bool, Faults]]:
    """Yield the faults of values that matter and that the config does not use.

    `measured` has the rows that hold a value, for each observed quantity. As in `read_rows`, each
    set of faults comes with whether they concern only their own measurements.
    """
    for rows, column, cause in _unused(study, table, measured):
        title, found = table.layout.titles.get(column, column), np.flatnonzero(rows).tolist()
        yield column == "CENS", {row: str(table.error(row, title, cause)) for row in found}


def _unused(study: Study, table: Table, measured: Sequence[Measured]) -> Iterator[Refusal]:
    """Yield rows, the column whose values on them would be passed over, and why that matters."""
    for name, rows, sides in measured:
        if name not in flag_columns(study):
            cause = "this value is a limit; name this column in data.censored"
            yield rows & (sides == 0) & (numbers_in(table, "CENS") != 0), "CENS", cause
        cause = f"{name} would mix measurements of several kinds; use data.long or data.ignore"
        yield from _mixed(table, rows, cause) if "AMT" in table.columns else ()
    for schedule in (one for one in study.source.schedules if one.column):
        yield from _of_doses(study, table, schedule)
    if study.config.data.format:
        yield from nonmem.unsupported(study, table)
        return
    later = np.ones(len(table.lines), bool)
    later[[rows[0] for rows in groups_of(table.columns[LABEL]).values()]] = False
    cause = f"this resets the system; {_AS_NONMEM}, or make each occasion an experiment"
    yield np.isin(numbers_in(table, "EVID"), nonmem.RESETS) & later, "EVID", cause
    if not (study.source.schedules or study.lenient) and (dosed := _dose_rows(table, "AMT")).any():
        inputs = {fold(study.config.data.column_of(name)) for name in study.model.inputs}
        repeated = np.any([numbers_in(table, column) != 0 for column in _REPEATS], axis=0)
        for group in groups_of(table.columns[LABEL]).values():
            repeated[group] |= np.cumsum(dosed[group]) > 1
        cause = "the record has more doses than an initial value can stand for; set model.doses"
        yield dosed & repeated & (fold(table.layout.titles["AMT"]) not in inputs), "AMT", cause


def _of_doses(study: Study, table: Table, schedule: Schedule) -> Iterator[Refusal]:
    """Yield the same for the doses that one entry of `model.doses` reads."""
    column_of = study.config.data.column_of
    own = {name: numbers_in(table, column_of(name)) for name in schedule.row_columns}
    amounts = own[schedule.row_columns[0]]
    dosed, durations = amounts != 0, np.nan_to_num(evaluate(schedule.duration, own), posinf=0.0)
    if as_nonmem := study.config.data.format:
        dosed &= (regimen := nonmem.Regimen.of(table)).takes(study, schedule)
        durations = regimen.durations(np.arange(len(dosed)), amounts, durations)
    for column, what in () if as_nonmem else _REPEATS.items():
        yield dosed & (numbers_in(table, column) != 0), column, f"to read {what}, {_AS_NONMEM}"
    for column in ("RATE", "DUR", "TINF"):
        values = numbers_in(table, column)
        with np.errstate(all="ignore"):
            stated = amounts / values if column == "RATE" else values
        agrees = np.where(values < 0, durations > 0, np.isclose(stated, durations, rtol=1e-2))
        formula = f"{schedule.column}/RATE" if column == "RATE" else column
        cause = f"this dose is an infusion; give its entry of model.doses the duration {formula}"
        if as_nonmem and column == "RATE":
            cause = "hode cannot estimate a duration; state it in the entry of model.doses"
            yield dosed & (values == -2) & ~agrees, column, cause
        elif not (values[~dosed].any() and values.all()):  # else it is a heart rate, or the like
            yield dosed & (values != 0) & ~agrees, column, cause
    if as_nonmem:
        return
    yield from _mixed(
        table, dosed, f"the doses go to several places; {_AS_NONMEM}, or give each a column"
    )
    if "EVID" in table.columns:
        cause = "this row has an amount, but is not marked as a dose"
        yield dosed & ~np.isin(numbers_in(table, "EVID"), (1, 4)), "EVID", cause


def _mixed(table: Table, rows: np.ndarray, cause: str) -> Iterator[Refusal]:
    """Yield those of some rows that are of another kind than the first."""
    for column in (column for column in _KINDS if table.columns.get(column)):
        kinds = np.array(table.columns[column])
        yield rows & (kinds != kinds[np.argmax(rows)]), column, cause
