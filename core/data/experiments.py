"""The rows of a table as experiments, each with its start, covariates, inputs and doses."""

import re
from typing import NamedTuple

import numpy as np

from hode.core.config.doses import Schedule
from hode.core.config.lags import negative_lag
from hode.core.config.load import Study
from hode.core.data import nonmem, numbers, signal
from hode.core.data.clock import ROUNDING
from hode.core.data.record import Experiment
from hode.core.data.rows import Rows
from hode.core.data.selection import bare_label, key_of
from hode.core.data.signal import Signal
from hode.core.data.table import LABEL, SUBJECT, groups_of
from hode.core.errors import InputError
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import names

MAX_EXPERIMENTS = 10_000
_SOON = 0.25  # of the last time; ages and years begin later

Samples = tuple[np.ndarray, np.ndarray]  # distinct times, and values


class ExperimentRows(NamedTuple):
    """One experiment, with its rows in the table and how far its inputs are known."""

    experiment: Experiment
    rows: np.ndarray  # of the table, in order of time
    known_until: dict[str, float]  # for each input
    series: dict[
        str, Samples
    ]  # of the derivatives and inputs that `discover` reads but does not fit


def read_experiments(study: Study, rows: Rows, start_by: float = np.inf) -> list[ExperimentRows]:
    """Return the experiments of a table, in the natural order of their names.

    An experiment without any measurement is left out. None starts later than `start_by`.
    """
    table, times, column = rows.table, rows.times, study.config.data.experiment
    assert times is not None
    lasting = [study.columns.index(name) for name in study.model.covariates]
    filled = ~np.isnan(np.delete(rows.values, lasting, axis=1)).all(axis=1)
    if len(untimed := np.flatnonzero(np.isnan(times) & filled)):
        cause = "this row has measurements but no time"
        raise table.error(untimed[0], study.config.data.time_columns[-1], cause)
    groups = groups_of(table.columns[LABEL])
    if column:
        if stray := [row for row in groups.get("", ()) if filled[row]]:
            cause = "this row has measurements but names no experiment"
            cell = table.columns[column][stray[0]]
            hint = f"; if '{cell}' is a name, set data.missing to []" if cell else ""
            raise table.error(stray[0], column, cause + hint)
        _check_labels(rows, column, groups)
    measured = ~np.isnan(rows.values[:, : len(study.model.observed)]).all(axis=1)
    if starts_at_zero(study, rows):
        start_by = min(start_by, 0.0)
    regimen = nonmem.Regimen.of(table) if study.config.data.format else None
    subjects = table.columns.get(SUBJECT, table.columns[LABEL])
    return [
        _Reader(study, rows, regimen, name, np.array(groups[name])).read(start_by)
        for name in sorted(groups, key=lambda x: (_natural(subjects[groups[x][0]]), _natural(x)))
        if measured[groups[name]].any()
        or (not study.model.observed and not np.isnan(times[groups[name]]).all())
    ]


def starts_at_zero(study: Study, rows: Rows) -> bool:
    """Whether the subjects of a population start at t = 0, although no row need say so.

    Their times count from a dose or a baseline if the first samples follow it closely. Inputs are
    not known before the first row, and that is also where NONMEM starts.
    """
    model, times, plain = study.model, rows.times, not rows.clock.timing.origin
    if not (model.effects and plain) or study.start or model.inputs or study.config.data.format:
        return False
    assert times is not None
    each = (times[group] for group in groups_of(rows.table.columns[LABEL]).values())
    first, last = np.transpose([(np.nanmin(x), np.nanmax(x)) for x in each if np.isfinite(x).any()])
    return bool(first.min() >= 0 and np.median(first) <= _SOON * np.median(last))


def _check_labels(rows: Rows, column: str, groups: dict[str, list[int]]) -> None:
    """Check that the experiments are not too many, and that no two labels nearly coincide."""
    if len(groups) > MAX_EXPERIMENTS:
        cause = f"column '{column}' names {len(groups):,} experiments"
        raise InputError(f"{rows.table.path}: {cause}, and at most {MAX_EXPERIMENTS:,} are allowed")
    seen: dict[str, str] = {}
    for label, group in groups.items():
        if label and (other := seen.setdefault(bare_label(label), label)) != label:
            cause = f"'{label}' and '{other}' may be one experiment or two; spell them alike, "
            raise rows.table.error(group[0], column, f"{cause}or more differently")


def _natural(label: str) -> tuple:
    """Return the key that sorts the numbers in labels by value, so that run2 precedes run10."""
    if (number := numbers.to_number(label, "comma" if "," in label else "point")) is not None:
        return 0, number, label
    parts = re.split(r"([0-9]+(?:[.,][0-9]+)?(?:e[-+]?[0-9]+)?)", label.casefold())
    return 1, [float(x.replace(",", ".")) if i % 2 else x for i, x in enumerate(parts)], label


class _Reader:
    """A reader of one experiment from its rows of the table."""

    def __init__(
        self, study: Study, rows: Rows, regimen: nonmem.Regimen | None, name: str, every: np.ndarray
    ) -> None:
        assert rows.times is not None
        self.regimen = regimen
        self.study, self.rows, self.name, self.every = study, rows, name, every
        timed = every[~np.isnan(rows.times[every])]
        self.index = timed[np.argsort(rows.times[timed], kind="stable")]
        self.times, self.place = rows.times[self.index], {n: j for j, n in enumerate(study.columns)}
        self.within = f" in experiment '{name}'" if name else ""

    def read(self, start_by: float) -> ExperimentRows:
        """Return the experiment. It starts at `model.start` or its first row, or by `start_by`."""
        study, model, first = self.study, self.study.model, self.times[:1]
        start = self.rows.clock.read(("model", "start"), study.start) if study.start else first[0]
        start = min(start, start_by)
        run_in = self._run_in(start)
        exogenous = list(map(self._covariate, model.covariates))
        self._check_lags(dict(zip(model.covariates, exogenous, strict=True)))
        covariates = {
            n: float(x.pieces[0, 0]) for n, x in zip(model.covariates, exogenous, strict=True)
        }
        start -= run_in
        known_until = {}
        for name in model.inputs:
            one, known_until[name] = self._input(name)
            exogenous.append(one)
        boluses = []
        for schedule in study.source.schedules:
            times, sizes, durations = self._doses(schedule, covariates, start)
            at, which = np.unique(times[durations == 0], return_inverse=True)
            boluses.append((at, np.bincount(which, sizes[durations == 0], len(at))))
            infusions = (x[durations > 0] for x in (times, sizes, durations))
            exogenous.append(self._infusion(start, *infusions))
        measured = study.discovery.measured if study.discovery else ()
        external = study.discovery.external if study.discovery else ()
        series = {
            n: self._series(n) for n in (*measured, *external) if n not in dict(model.observed)
        }
        tallies = tuple(self._tally(name, start) for name in model.increments)
        subjects = self.rows.table.columns.get(SUBJECT)
        subject = subjects[self.every[0]] if subjects else self.name
        conditions = tuple(exogenous), tuple(boluses), tallies
        experiment = Experiment(float(start), self.name, *conditions, subject, run_in)
        return ExperimentRows(experiment, self.index, known_until, series)

    def _column(self, name: str) -> np.ndarray:
        """Return a name's values on the rows that have a time, in order of time."""
        return self.rows.values[self.index, self.place[name]]

    def _error(self, row: int, name: str, cause: str) -> InputError:
        """Return the error for a name's cell on one row of the table."""
        return self.rows.table.error(row, self.rows.columns[self.place[name]][0], cause)

    def _run_in(self, start: float) -> float:
        """Return how much earlier than `start` the doses begin that lead up to a steady state."""
        if not self.regimen or not any(one.column for one in self.study.source.schedules):
            return 0.0
        offsets = self.regimen.repeats(self.index[:1], self._run_in_doses)[1]
        return max(start - self.times[0] - offsets[0], 0.0) if offsets[0] else 0.0

    @property
    def _run_in_doses(self) -> int:
        """The number of doses that lead up to a steady state."""
        return self.study.config.data.run_in or nonmem.FIRST_RUN_IN

    def _tally(self, name: str, start: float) -> np.ndarray:
        """Return the times of an increment's rows. One at the start can have counted nothing."""
        if name not in self.rows.tallied:  # the table has no measurements
            return np.unique(self.times)
        if len(early := self.index[(self.times <= start) & (np.abs(self._column(name)) > 0)]):
            cause = f"{name} is an increment, but no time has passed since the start, t = {start:g}"
            hint = "set model.start to when its first interval began"
            raise self._error(early[0], name, f"{cause}; {hint}")
        return np.unique(self.times[self.rows.tallied[name][self.index]])

    def _covariate(self, name: str) -> Signal:
        """Return a covariate, which must be constant within the experiment.

        In a NONMEM record it may change, and a row's value then holds since the row before.
        """
        values = self.rows.values[:, self.place[name]]
        filled = self.every[~np.isnan(values[self.every])]
        if not len(filled):
            raise self._error(self.every[0], name, f"{name} has no value{self.within}")
        if self.regimen and len(timed := np.flatnonzero(~np.isnan(values[self.index]))):
            times, first = np.unique(self.times[timed], return_index=True)
            since = np.r_[times[0], nonmem.just_after(times[:-1])]
            return signal.held(since, values[self.index][timed[first]])
        if len(differing := filled[values[filled] != values[filled[0]]]):
            row = differing[0]
            cause = (
                f"{name} changes from {values[filled[0]]:g} to {values[row]:g}{self.within}, but a "
                "column in an expression must be constant within each experiment. If it varies in "
                "time, list it under model.inputs"
            )
            if not self.name:
                cause += "; if it tells experiments apart, set data.experiment"
            raise self._error(row, name, cause)
        return signal.held(self.times[:1], values[filled[:1]])

    def _check_lags(self, covariates: dict[str, Signal]) -> None:
        """Check that no covariate makes a lag change, or be negative at the guesses."""
        study, values = self.study, {name: x.pieces[0, 0] for name, x in covariates.items()}
        values |= {estimate.name: estimate.guess for estimate in study.model.estimated}
        for delay in study.model.delays:
            columns = [name for name in names(delay.lag) if name in covariates]
            if changing := [name for name in columns if len(covariates[name].times) > 1]:
                why = f"a lag cannot change, but {changing[0]} does{self.within}"
                raise study.document.error(key_of(study, changing[0]), why)
            if columns and (cause := negative_lag(delay.lag, values)):
                raise study.document.error(key_of(study, columns[0]), cause + self.within)

    def _series(self, name: str, averaged: bool = True) -> Samples:
        """Return a name's samples. Values at one time are `averaged`, or else must agree."""
        filled = ~np.isnan(self._column(name))
        values = self._column(name)[filled]
        if not len(values):
            cause = f"{name} has no value{self.within}"
            raise self.study.document.error(key_of(self.study, name), cause)
        times, first, which = np.unique(self.times[filled], return_index=True, return_inverse=True)
        if averaged:
            return times, np.bincount(which, values) / np.bincount(which)
        if len(conflicts := np.flatnonzero(values != values[first][which])):
            k = conflicts[0]
            cause = f"the input {name} has two values at t = {times[which[k]]:g}{self.within}"
            if not self.name:
                cause += ". Should data.experiment tell experiments apart?"
            raise self._error(self.index[filled][k], name, cause)
        return times, values[first]

    def _input(self, name: str) -> tuple[Signal, float]:
        """Return an input's signal, and the time until which it is known.

        A held input is known until the last row, since that row could have changed it.
        """
        section = self.study.config.model
        times, values = self._series(name, averaged=not section)
        if section:
            kind: str = section.inputs[name] if isinstance(section.inputs, dict) else "held"
        else:
            kind = signal.choose_interpolation(times, values)
        stated = dict(self.study.discovery.interpolation if self.study.discovery else ())
        last = self.times[-1] if "held" in (kind, stated.get(name)) else times[-1]
        kind = stated.get(name, kind)
        return signal.interpolated(times, values, kind), float(last)

    def _doses(
        self, schedule: Schedule, covariates: dict[str, float], start: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the times, sizes and durations of a schedule's doses. A bolus lasts 0."""
        error, key = self.study.document.error, schedule.key
        if schedule.column:
            dosed = np.nan_to_num(self._column(schedule.column)) != 0
            dosed &= self.regimen.takes(self.study, schedule, self.index) if self.regimen else True
            row = {name: self._column(name)[dosed] for name in schedule.row_columns}
            times, sizes = self.times[dosed], row[schedule.column]
            durations = evaluate(schedule.duration, row) * np.ones(len(times))
            # An amount over a rate of 0 is how NONMEM writes a bolus.
            durations[durations == np.inf] = 0
            if self.regimen:
                durations = self.regimen.durations(self.index[dosed], sizes, durations)
            if len(invalid := np.flatnonzero(~(durations >= 0))):
                cause = "this dose needs a positive duration, or 0 for a bolus"
                raise self._error(self.index[dosed][invalid[0]], schedule.row_columns[-1], cause)
            if self.regimen:
                which, offsets = self.regimen.repeats(self.index[dosed], self._run_in_doses)
                times = np.where(offsets, self._on_rows(times[which] + offsets), times[which])
                times = np.where(offsets < 0, np.maximum(times, start), times)  # against rounding
                sizes, durations = sizes[which], durations[which]
            else:
                self._require_once(schedule.column, self.index[dosed], times, sizes)
        else:
            clock = self.rows.clock
            at = [
                clock.read((*key, "at"), t) if isinstance(t, str) else evaluate(t, covariates)
                for t in schedule.at
            ]
            times = self._on_rows(np.add.outer(at, schedule.offsets).ravel())
            sizes = np.ones(len(times))
            durations = evaluate(schedule.duration, covariates) * sizes
        durations = np.where(times + durations == times, 0.0, durations)
        if len(undefined := times[~((durations >= 0) & np.isfinite(durations))]):
            t = undefined[0]
            cause = f"the dose at t = {t:g}{self.within} needs a positive one, or 0 for a bolus"
            raise error((*key, "duration"), cause)
        if len(early := times[times < start]):
            t = early[0]
            cause = f"the dose at t = {t:g}{self.within} comes before the start, t = {start:g}"
            raise error(key, f"{cause}; set model.start to the time of the initial values")
        return times, sizes, durations

    def _require_once(
        self, name: str, rows: np.ndarray, times: np.ndarray, sizes: np.ndarray
    ) -> None:
        """Check that no dose repeats the time and the size of the one before it.

        Replicates and long tables tend to repeat a cell on every row of one time.
        """
        if len(repeats := rows[1:][(np.diff(times) == 0) & (np.diff(sizes) == 0)]):
            cause = "this may be a second dose or the same one again; give each on one row only"
            raise self._error(repeats[0], name, cause)

    def _infusion(
        self, start: float, times: np.ndarray, sizes: np.ndarray, durations: np.ndarray
    ) -> Signal:
        """Return the total rate of some infusions, as a piecewise constant signal."""
        ends = times + durations
        knots = np.unique([start, *times, *ends])
        rates = np.zeros(len(knots))
        for first, last, size in zip(times, ends, sizes, strict=True):
            during = slice(*np.searchsorted(knots, [first, last]))
            rates[during] += size / (last - first)
        return signal.held(knots, rates)

    def _on_rows(self, times: np.ndarray) -> np.ndarray:
        """Return the times, with each that is within rounding of a row's time moved onto it.

        Rounding must not decide whether a measurement comes before a dose or after it.
        """
        margin = ROUNDING * np.ptp(self.times)
        following = np.searchsorted(self.times, times - margin)
        near = self.times[np.minimum(following, len(self.times) - 1)]
        return np.where(np.abs(near - times) <= margin, near, times)
