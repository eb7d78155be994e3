"""A record read as NONMEM reads it: its occasions, and the doses that its rows stand for."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hode.core.config.doses import Schedule
from hode.core.config.load import Study
from hode.core.data.numbers import to_number
from hode.core.data.table import LABEL, SUBJECT, Table, groups_of

COLUMNS = ("AMT", "MDV", "EVID", "RATE", "ADDL", "II", "SS", "CMT")
RESETS = (3, 4)  # values of EVID
FIRST_RUN_IN = 24  # doses: they come within 0.1% of a steady state if a half-life spans 2.4
_MOST_ADDITIONAL = 10_000
_MOMENT = 1e-14  # of a time

Refusal = tuple[np.ndarray, str, str]  # rows, a column, and why its values on them cannot be used


class Regimen(NamedTuple):
    """How the dose of each row of a table is given."""

    compartment: np.ndarray
    rate: np.ndarray  # positive for an infusion
    interval: np.ndarray
    additional: np.ndarray
    steady: np.ndarray
    lone: bool  # all doses go into one compartment

    @classmethod
    def of(cls, table: Table) -> "Regimen":
        """Return the regimen of a table. Without `CMT`, every compartment is 0."""
        cmt, *others = (numbers_in(table, x) for x in ("CMT", "RATE", "II", "ADDL", "SS"))
        cmt = np.where(cmt == 0, "CMT" in table.columns, cmt)  # 0 stands for the first
        return cls._make([cmt, *others, len(set(cmt[numbers_in(table, "AMT") != 0])) < 2])

    def takes(self, study: Study, schedule: Schedule, rows: Any = ...) -> np.ndarray:
        """Return which of some rows have the compartment of an entry of `model.doses`.

        The only entry for a column takes them all, if they all go to one place.
        """
        alone = sum(one.column == schedule.column for one in study.source.schedules) == 1
        own = np.isin(self.compartment[rows], [0, schedule.compartment or schedule.place])
        return own | (alone and self.lone and not schedule.compartment)

    @np.errstate(all="ignore")
    def durations(self, rows: np.ndarray, amounts: np.ndarray, stated: np.ndarray) -> np.ndarray:
        """Return how long the doses of some rows last: by their rate, or else as `stated`."""
        return np.where(self.rate[rows] > 0, amounts / self.rate[rows], stated)

    def repeats(self, rows: np.ndarray, run_in: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each dose that some rows stand for: its place among them, and its delay."""
        before = np.where(self.steady[rows] != 0, run_in, 0)
        counts = (before + 1 + self.additional[rows]).astype(int)
        which = np.repeat(np.arange(len(rows)), counts)
        number = np.arange(len(which)) - (np.cumsum(counts) - counts + before)[which]
        return which, number * self.interval[rows][which]


def numbers_in(table: Table, column: str) -> np.ndarray:
    """Return a column as numbers. As in NONMEM, whatever is missing is 0."""
    if not (cells := table.columns.get(column)):
        return np.zeros(len(table.lines))
    known = {x: to_number(x, "comma" if "," in x else "point") or 0.0 for x in set(cells)}
    return np.array([known[cell] for cell in cells])


def events(study: Study, table: Table) -> np.ndarray:
    """Return the rows that are doses or other events, and so no measurements."""
    dosed = numbers_in(table, "AMT") != 0 if study.config.data.format else False
    return (numbers_in(table, "EVID") != 0) | dosed


def just_after(times: np.ndarray) -> np.ndarray:
    """Return times that are later by too little to matter, and by enough to follow a bolus."""
    return times + _MOMENT * np.maximum(np.abs(times), 1e-6)


def in_occasions(table: Table, time: str, times: np.ndarray) -> tuple[Table, np.ndarray]:
    """Return the table with an experiment from each reset or steady state on, and its times.

    A measurement that is listed below a dose of the same time comes a moment after it.
    """
    fresh = np.isin(numbers_in(table, "EVID"), RESETS) | (numbers_in(table, "SS") != 0)
    dosed, subjects = numbers_in(table, "AMT") != 0, table.columns[LABEL]
    labels, after_a_dose = list(subjects), np.zeros(len(times), bool)
    for subject, rows in groups_of(subjects).items():
        occasion, latest, last_dose = 0, np.nan, np.nan
        for row in (row for row in rows if subject and not np.isnan(times[row])):
            if fresh[row] or not occasion:
                occasion, latest, last_dose = occasion + 1, np.nan, np.nan
            if times[row] < latest:
                cause = "the time runs backwards within a subject, which needs an EVID of 3 or 4"
                raise table.error(row, time, cause)
            latest, last_dose = times[row], times[row] if dosed[row] else last_dose
            after_a_dose[row] = times[row] == last_dose and not dosed[row]
            labels[row] = f"{subject} ({occasion})" if occasion > 1 else subject
    table = table.with_column(SUBJECT, subjects).with_column(LABEL, labels)
    return table, np.where(after_a_dose, just_after(times), times)


def unsupported(study: Study, table: Table) -> Iterator[Refusal]:
    """Yield what NONMEM would refuse, and what hode cannot do as NONMEM does."""
    regimen, amounts, evid = Regimen.of(table), numbers_in(table, "AMT"), numbers_in(table, "EVID")
    compartment, rate, interval, additional, steady, _ = regimen
    dosed, schedules = amounts != 0, [one for one in study.source.schedules if one.column]
    yield ~np.isin(evid, range(5)), "EVID", "expected 0, 1, 2, 3 or 4"
    yield amounts < 0, "AMT", "an amount cannot be negative"
    yield compartment < 0, "CMT", "hode cannot turn a compartment off"
    yield (
        ~np.isin(steady, (0, 1)),
        "SS",
        "hode reads only SS = 1, and no steady state added to another",
    )
    cause = "hode does not read the steady state of a constant infusion; give it an AMT and an II"
    yield (steady != 0) & ~dosed, "SS", cause
    whole = np.isin(additional, np.arange(_MOST_ADDITIONAL + 1))
    yield dosed & ~whole, "ADDL", f"expected a whole number from 0 to {_MOST_ADDITIONAL:,}"
    for column, repeated in (("ADDL", additional), ("SS", steady)):
        yield dosed & (repeated != 0) & ~(interval > 0), column, "it needs a positive II"
    yield dosed & (rate < 0) & (rate != -2), "RATE", "hode cannot model a rate; give it in RATE"
    if "EVID" in table.columns:
        cause = "this row has an amount, but is not marked as a dose"
        yield dosed & ~np.isin(evid, (1, 4)), "EVID", cause
    if schedules:
        taken = np.any([regimen.takes(study, one) for one in schedules], axis=0)
        yield dosed & ~taken, "CMT", "no entry of model.doses has this compartment"
    elif not (study.source.schedules or study.lenient):
        yield dosed, "AMT", "say where this dose goes, as in model.doses: {state: gut, column: AMT}"
