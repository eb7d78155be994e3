"""From a config's `data` section and its tables to the records that train and validate."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any

import numpy as np

from hode.core.config.document import Key
from hode.core.config.load import Study
from hode.core.data import nonmem
from hode.core.data.arrays import is_array_file
from hode.core.data.clock import DEFAULT_HORIZON, ROUNDING, Clock, window_of
from hode.core.data.experiments import ExperimentRows, Samples, read_experiments
from hode.core.data.header import unit_of
from hode.core.data.held_out import on_same_clock, require_unseen, without_held_out
from hode.core.data.measurements import as_record
from hode.core.data.numbers import is_missing
from hode.core.data.record import Experiment, Record
from hode.core.data.rows import Rows, read_rows
from hode.core.data.selection import Contents, key_of
from hode.core.data.starts import require_possible
from hode.core.data.table import LABEL
from hode.core.data.timing import Timing
from hode.core.errors import InputError
from hode.core.model.system import TIME

_LEAST_MEASUREMENTS = 3  # of each quantity, in the training window
_LEAST_SUBJECTS = 3


@dataclass(frozen=True)
class Dataset:
    """The records of a study: for training, for validating the forecast, and held out."""

    train: Record
    validation: Record  # the rows after the window, up to the forecast's end; may have none
    whole: Record  # every row from the window's start
    ends: np.ndarray  # of each experiment's forecast
    timing: Timing = Timing()  # noqa: RUF009 - it is immutable
    series: tuple[dict[str, Samples], ...] = ({},)  # each experiment's `ExperimentRows.series`
    held_out: "Dataset | None" = None  # its `train` is the whole held-out record
    layout: dict[str, Any] = field(default_factory=dict)  # how the file was read
    titles: dict[str, str] = field(default_factory=dict)  # of the columns, by name
    excused: Sequence[tuple[float, str]] = ()  # as in `Rows`

    @property
    def until(self) -> float:
        """The latest end of any experiment's forecast."""
        return float(self.ends.max())

    def in_order(self, names: Sequence[str]) -> "Dataset":
        """Return the dataset with its experiments in the order of these names."""
        present = [experiment.name for experiment in self.train.experiments]
        order = list(map(present.index, names))
        train, later, whole = (
            one.reordered(order) for one in (self.train, self.validation, self.whole)
        )
        ends, series = self.ends[order], tuple(self.series[index] for index in order)
        return replace(self, train=train, validation=later, whole=whole, ends=ends, series=series)

    def of(self, index: int) -> "Dataset":
        """Return the dataset of one experiment by itself."""
        train, later, whole = (one.of(index) for one in (self.train, self.validation, self.whole))
        return Dataset(train, later, whole, self.ends[[index]], self.timing)


def from_table(study: Study, content: Contents, held_out: Contents | None = None) -> Dataset:
    """Return the dataset of a table. `held_out` is the content of `data.validation`'s files."""
    rows, other = table_rows(study, content), study.held_out
    if other is None or held_out is None:
        return _with_common(study, _dataset(study, rows))
    theirs = table_rows(other, held_out)
    if not set(content).isdisjoint(held_out):
        rows = without_held_out(study, rows, other, theirs)
    held = _dataset(other, on_same_clock(theirs, rows.clock.timing), to_fit=False)
    dataset = replace(_dataset(study, rows), held_out=held)
    require_unseen(study, dataset.train, held.train)
    return _with_common(study, dataset)


def from_arrays(study: Study, times: np.ndarray, values: np.ndarray) -> Dataset:
    """Return the dataset of one experiment with these times and values."""
    clock = Clock(study)
    start = clock.read(("model", "start"), study.start) if study.start else float(times[0])
    return _split(clock, Record.single(start, times, values))


def read_time(study: Study, dataset: Dataset, key: Key, text: str) -> float:
    """Return a number or a date of the config as a time of the dataset."""
    return Clock(study, dataset.timing).read(key, text)


def with_window(study: Study, dataset: Dataset, key: Key, last: float) -> Dataset:
    """Return the same rows, with the training window ending at `last`."""
    whole = dataset.whole
    margin = ROUNDING * np.ptp(whole.times)
    if last > whole.times.max() + margin:
        raise study.document.error(key, f"{last:g} lies after the last row, {whole.times.max():g}")
    inside = whole.times <= last + margin
    _require_enough(study, key, whole.rows(inside), whole.times)
    first = whole.times.min()
    if error := next((error for time, error in dataset.excused if first <= time <= last), None):
        raise InputError(error)
    return replace(dataset, train=whole.rows(inside), validation=whole.rows(~inside))


def table_rows(study: Study, content: Contents) -> Rows:
    """Return the rows of the study's table. A file of arrays is an error."""
    if study.data_path and is_array_file(study.data_path):
        cause = "this file holds arrays. Name the coordinates of its grid, or give a table"
        raise study.document.error(("data", "space"), cause)
    return read_rows(study, content, study.columns)


def _dataset(study: Study, rows: Rows, to_fit: bool = True) -> Dataset:
    """Return the dataset of some rows. Unless `to_fit`, they are not split at a window."""
    if not (found := read_experiments(study, rows)):
        raise study.document.error(("data", "file"), "the table holds no measurements")
    for schedule in study.source.schedules if to_fit else ():
        if not schedule.column:
            continue
        amounts = rows.values[:, study.columns.index(schedule.column)]
        if not np.nan_to_num(amounts).any():
            filtered = study.config.data.where
            hint = " If data.where drops their rows, use data.ignore." if filtered else ""
            raise study.document.error((*schedule.key, "column"), f"no row has a dose.{hint}")
    whole = as_record(study, rows, found)
    if to_fit:
        dataset = _split(rows.clock, whole)
        require_possible(study, dataset.train)
    else:
        whole = _started(study, whole)
        dataset = Dataset(whole, whole.rows(slice(0)), whole, whole.ends, rows.clock.timing)
    dataset = replace(
        dataset,
        series=tuple(one.series for one in found),
        layout=_layout(study, rows, found),
        titles=_titles(study, rows),
        excused=rows.excused,
    )
    return _within_inputs(study, dataset, found, to_fit)


def _layout(study: Study, rows: Rows, found: list[ExperimentRows]) -> dict[str, Any]:
    """Return how a table was read, for `hode check`."""
    table, layout, time = rows.table, rows.table.layout, study.config.data.time_columns
    measured = ~np.isnan(rows.values[:, : len(study.model.observed)]).all(axis=1)
    lines, named = table.places, {one.experiment.name for one in found}
    read = set(chain(*rows.columns))
    known = {layout.titles.get(column) for column in nonmem.COLUMNS if study.config.data.format}
    unused = (title for title in layout.unused if title not in known)
    return {
        "sheet": layout.sheet,
        "header_line": layout.header_line,
        "delimiter": layout.delimiter or None,
        "decimal": rows.decimal,
        "rows": len(set(lines)),
        "left_out": sorted(set(table.columns[LABEL]) - named - {""}),
        "rows_without_measurements": len(set(lines) - set(compress(lines, measured))),
        "time": [layout.titles[column] for column in time],
        "stated_time_unit": layout.units.get(time[0]) if time else None,
        "columns": {
            name: [layout.titles.get(column, column) for column in columns]
            for name, columns in zip(study.columns, rows.columns, strict=True)
        },
        "unused": [*unused, *(x for x in chain(*layout.untitled.values()) if x not in read)],
        "remarks": list(layout.remarks),
        "excused": [error for _, error in rows.excused],
    }


def _titles(study: Study, rows: Rows) -> dict[str, str]:
    """Return the title of each name that has one column, where that also gives its unit."""
    section, layout = study.config.data, rows.table.layout
    columns = {name: section.columns_of(name) for name in study.columns} | {
        TIME: section.time_columns
    }
    single = {name: own[0] for name, own in columns.items() if len(own) == 1}
    return {
        name: title if unit_of(title := layout.titles[column]) else f"{title} ({unit})"
        for name, column in single.items()
        if (unit := layout.units.get(column)) and not is_missing(unit)
    }


def _within_inputs(
    study: Study, dataset: Dataset, found: list[ExperimentRows], to_fit: bool
) -> Dataset:
    """Return the dataset with each forecast ending where its inputs do, if that is earlier.

    Inputs must be known wherever the equations are solved, so it is an error if they do not cover
    the training rows.
    """
    model, train, ends = study.model, dataset.train, dataset.ends.copy()
    for index, (experiment, one) in enumerate(zip(train.experiments, found, strict=True)):
        first, last, where = experiment.start, train.ends[index], in_experiment(experiment)
        signals = dict(zip(model.exogenous, experiment.exogenous, strict=True))
        spans = {name: (signals[name].times[0], end) for name, end in one.known_until.items()}
        spans |= {name: (times[0], times[-1]) for name, (times, _) in one.series.items()}
        for name, (begin, end) in spans.items():
            if begin > first or end < last:
                cause = f"{name} must be known from t = {first:g} to {last:g}{where}"
                cause += f", but its values run from {begin:g} to {end:g}"
                raise study.document.error(key_of(study, name), cause)
        for name, end in one.known_until.items():
            if end < ends[index] and to_fit and study.config.extrapolate.until:
                cause = f"{name} is known only until t = {end:g}{where}"
                raise study.document.error(("extrapolate", "until"), cause)
            ends[index] = min(ends[index], end)
    later = dataset.validation
    if not model.inputs:
        return dataset
    return replace(dataset, validation=later.rows(later.times <= ends[later.experiment]), ends=ends)


def _with_common(study: Study, dataset: Dataset) -> Dataset:
    """Return the dataset with the covariates recorded that no two experiments differ in."""
    seen: dict[str, set[float]] = {name: set() for name in study.model.covariates}
    parts = [(study.model, dataset)]
    if study.held_out and dataset.held_out:
        parts.append((study.held_out.model, dataset.held_out))
    for model, part in parts:
        for experiment in part.train.experiments:
            for name, signal in zip(model.covariates, experiment.exogenous, strict=False):
                seen.get(name, set()).update(signal.pieces[0].tolist())
    common = {name: values.pop() for name, values in seen.items() if len(values) == 1}
    train, whole = (replace(record, common=common) for record in (dataset.train, dataset.whole))
    return replace(dataset, train=train, whole=whole)


def in_experiment(experiment: Experiment) -> str:
    """Return the words that name an experiment in a message, or none if it has no name."""
    return f" in experiment '{experiment.name}'" if experiment.name else ""


def _require_enough(study: Study, key: Key, train: Record, times: np.ndarray) -> None:
    """Check that every quantity and every experiment has enough rows to train on."""
    error, span = study.document.error, f"the data run from t = {times.min():g} to {times.max():g}"
    exact = train.measured & (train.sides == 0)
    if study.model.effects and train.subject_count < _LEAST_SUBJECTS:
        cause = f"a population needs at least {_LEAST_SUBJECTS} subjects"
        raise error(("data", "experiment"), f"{cause}; with fewer, use per_experiment")
    for quantity, count in zip(study.model.observed, exact.sum(axis=0), strict=True):
        if count < _LEAST_MEASUREMENTS:
            kind = "measurements" if train.censored is None else "uncensored measurements"
            cause = f"{quantity.name} has {count} {kind} to train on"
            raise error(key, f"{cause}, and needs at least {_LEAST_MEASUREMENTS}; {span}")
    for experiment, rows in zip(train.experiments, train.slices, strict=True):
        if rows.start == rows.stop:
            cause = f"there is no row to train on{in_experiment(experiment)}"
            raise error(key, f"{cause}; data.where leaves it out, and data.validation holds it out")
    if np.ptp(train.times) == 0 and len(train.experiments) == 1:
        raise error(key, f"every training row has the same time, {train.times[0]:g}")
    if study.discovery:
        for single in train:
            for j, name in enumerate(dict(study.model.observed)):
                if len(np.unique(single.series(j)[0])) < _LEAST_MEASUREMENTS:
                    cause = f"{name} needs {_LEAST_MEASUREMENTS} times to train on"
                    raise error(key, cause + in_experiment(single.experiments[0]))


def _started(study: Study, train: Record) -> Record:
    """Return the record with each experiment's start at or before its first row.

    Under `discover` the start is that row, since the initial values are estimated there.
    """
    experiments, margin = [], ROUNDING * np.ptp(train.times)
    for experiment, rows in zip(train.experiments, train.slices, strict=True):
        first = float(train.times[rows.start])
        if first < experiment.start - margin:
            cause = f"it lies after the first training row, at t = {first:g}"
            cause += f"{in_experiment(experiment)}; start earlier, or narrow data.train"
            raise study.document.error(("model", "start"), cause)
        start = first if study.discovery else min(first, experiment.start)
        experiments.append(replace(experiment, start=start))
    if all(one.start == end for one, end in zip(experiments, train.ends, strict=True)):
        cause = "every measurement is at the start of its experiment, so none shows any dynamics"
        raise study.document.error(("data", "file"), cause)
    return replace(train, experiments=tuple(experiments))


def _split(clock: Clock, record: Record) -> Dataset:
    """Return a record split at the training window, with the end of each forecast."""
    study, times, index = clock.study, record.times, record.experiment
    train = record.rows(window_of(clock, times))
    _require_enough(study, ("data", "train" if study.config.data.train else "file"), train, times)
    train = _started(study, train)
    record = replace(record, experiments=train.experiments)
    firsts = train.times[[rows.start for rows in train.slices]]
    whole, later = record.rows(times >= firsts[index]), record.rows(times > train.ends[index])
    ends = whole.ends
    if not len(later.times):
        ends = ends + DEFAULT_HORIZON * (ends - train.begins)
    if study.config.extrapolate.until:
        ends = np.full(len(ends), clock.until(train.ends.max(), ends.max()))
    later = later.rows(later.times <= ends[later.experiment] + ROUNDING * np.ptp(times))
    return Dataset(train, later, whole, ends, clock.timing)
