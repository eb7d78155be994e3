"""From a config's `data` section and its files to fields, one for each experiment."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hode.core.config.files import experiment_names
from hode.core.config.load import Study
from hode.core.config.sections.data import EvenTime
from hode.core.data import numbers, placeholders
from hode.core.data.arrays import is_array_file, open_arrays
from hode.core.data.clock import DEFAULT_HORIZON, ROUNDING, Clock, window_of
from hode.core.data.field import Field, FieldDataset, Samples, TableLines
from hode.core.data.field_arrays import first_repeat, from_arrays, is_longitude, unwrapped
from hode.core.data.lattice import field_of, samples_at
from hode.core.data.rows import read_rows
from hode.core.data.selection import Contents, MissingTimeColumn, key_of
from hode.core.data.table import LABEL
from hode.core.errors import InputError
from hode.core.model.system import TIME

LEAST_POINTS = 12  # along each axis: fewer hold no derivative that can be trusted

_LARGEST = 1e150  # whose square is still a number; beyond it, a value stands for a missing one


class Measured(NamedTuple):
    """One experiment as its file has it."""

    name: str
    clock: Clock
    samples: Mapping[str, Samples]
    lines: TableLines | None = None


def from_files(study: Study, contents: Contents) -> tuple[FieldDataset, ...]:
    """Return the experiments in files of arrays, or in tables."""
    found = []
    for name, clock, samples, lines in measured_in(study, contents):
        within = f" in experiment {name}" if name else ""
        require_points(study, samples, within)
        fields = split(clock, field_of(samples), within)
        train = fields.train
        require_points(study, {one: train.samples(one) for one in train.names}, within)
        found.append(replace(fields, name=name, lines=lines))
    if len({one.train.steady for one in found}) > 1:
        raise study.document.error(("data", "time"), "only some of the files have times")
    return tuple(found)


def measured_in(study: Study, contents: Contents) -> Iterator[Measured]:
    """Yield each experiment's samples."""
    paths = study.data_paths
    if not any(map(is_array_file, paths)):
        yield from _from_table(study, contents)
        return
    if not all(map(is_array_file, paths)):
        raise study.document.error(("data", "file"), "list files of arrays or tables, not both")
    names = experiment_names(paths) if study.config.data.by_file else [""]
    for name, path, content in zip(names, paths, contents, strict=True):
        own = replace(study, data_paths=(path,))
        clock, samples = from_arrays(own, open_arrays(path, content))
        yield Measured(name, clock, {n: _blanked(clock, n, one) for n, one in samples.items()})


def split(clock: Clock, field: Field, within: str = "") -> FieldDataset:
    """Return a field's training window, and all from there to the end of the forecast."""
    study = clock.study
    error, config = study.document.error, study.config
    for axis, points in field.space.items():
        if len(points) < LEAST_POINTS:
            cause = f"the variables share {len(points)} points along {axis}{within}"
            raise error(("data", "space"), f"{cause}, and need at least {LEAST_POINTS}")
    if field.steady:
        if config.data.train:
            raise error(("data", "train"), "a steady field has no times to choose from")
        return FieldDataset(field, field)
    inside = np.flatnonzero(window_of(clock, field.times))
    if len(inside) < LEAST_POINTS:
        cause = f"there are {len(inside)} times to train on{within}, and a field needs "
        cause += f"{LEAST_POINTS}; t runs from {field.times[0]:g} to {field.times[-1]:g}"
        raise error(("data", "train" if config.data.train else "time"), cause)
    first, end = field.times[inside[[0, -1]]]
    later = end < field.times[-1]
    until = field.times[-1] if later else end + DEFAULT_HORIZON * (end - first)
    until = clock.until(end, until)
    last = np.searchsorted(field.times, until + ROUNDING * (until - first), side="right")
    train = field.during(slice(inside[0], inside[-1] + 1))
    whole = field.during(slice(inside[0], last)) if last > inside[-1] + 1 else train
    return FieldDataset(train, whole, float(until), clock.timing)


def require_points(study: Study, samples: Mapping[str, Samples], within: str) -> None:
    """Check that each variable was measured at enough places along each of its axes."""
    for name, one in samples.items():
        for axis in one.axes:
            if (count := len(one.measured_along(axis))) < LEAST_POINTS:
                places = "times" if axis == TIME else f"points along {axis}"
                cause = f"{name} has values at {count} {places}{within}"
                cause += f", and a field needs at least {LEAST_POINTS}"
                raise study.document.error(key_of(study, name), cause)


def _from_table(study: Study, contents: Contents) -> Iterator[Measured]:
    """Yield the experiments of tables with a row for each point, in any order."""
    section = study.config.data
    if isinstance(section.time, EvenTime):
        raise study.document.error(("data", "time"), "a field in a table needs a column of times")
    if section.staggered:
        cause = "in a table, each variable may have rows of its own, so this is not needed"
        raise study.document.error(("data", "staggered"), cause)
    names = [*section.space, *study.columns]
    try:
        every = read_rows(study, contents, names)
    except MissingTimeColumn:
        if section.time != TIME:
            raise
        every = read_rows(study, contents, names, timed=False)
    if (empty := np.isnan(every.values).all(axis=1)).any():  # such as dashes for the units
        every = every.only(np.flatnonzero(~empty).tolist())
    labels = np.array(every.table.columns[LABEL])
    if section.experiment and len(unnamed := np.flatnonzero(labels == "")):
        raise every.table.error(unnamed[0], section.experiment, "this row names no experiment")
    for label in dict.fromkeys(labels.tolist()):
        rows = every.only(np.flatnonzero(labels == label).tolist()) if label else every
        columns = dict(zip(names, rows.values.T, strict=True))
        places = {TIME: rows.times} if rows.times is not None else {}
        places |= {name: columns.pop(name) for name in section.space}
        for axis, values in places.items():
            if len(missing := np.flatnonzero(np.isnan(values))):
                column = section.time_columns[-1] if axis == TIME else section.column_of(axis)
                raise rows.table.error(missing[0], column, "this row has no place in the field")
            places[axis] = unwrapped(values, True) if is_longitude(study, axis) else values
        if repeat := first_repeat(places):
            (path, line), earlier = rows.table.places[repeat[0]], rows.table.lines[repeat[1]]
            cause = f"line {earlier} has the same {', '.join(places)}. Do data.time and data.space "
            cause += "name every axis, and does data.experiment tell any experiments apart?"
            raise InputError(f"{path}:{line}: {cause}")
        samples = {name: samples_at(places, values) for name, values in columns.items()}
        lines = TableLines(np.column_stack(list(places.values())), np.array(rows.table.lines))
        yield Measured(label, rows.clock, samples, lines)


def _blanked(clock: Clock, name: str, samples: Samples) -> Samples:
    """Return the samples without what stands for a missing value.

    A number that only may do so is an error within the training window.
    """
    study, values, listed = clock.study, samples.values, clock.study.config.data.missing
    known = np.abs(values) < _LARGEST
    if listed is None and (value := placeholders.suspect(values)):
        window = clock.window(samples.axes[TIME]) if TIME in samples.axes else (0, 0)
        if np.any(samples.between(*window).values == value):
            raise InputError(f"{study.data_path}: in {name}, {placeholders.doubt(value)}")
        known &= values != value
    for number in map(numbers.to_number, listed or ()):
        known &= number is None or ~np.isclose(values, number, rtol=1e-7, atol=0)
    if known.all():
        return samples
    if samples.scattered:
        return samples_at(samples.axes, np.where(known, values, np.nan))
    return samples._replace(values=np.where(known, values, np.nan))
