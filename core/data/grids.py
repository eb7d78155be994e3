"""From a config's `data` section and its file to a field. Axes are matched, never guessed."""

import math
from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np

from hode.core.config.document import Key
from hode.core.config.load import Study
from hode.core.config.sections.data import EvenTime
from hode.core.data import numbers, placeholders
from hode.core.data.arrays import Loaders, StoredArray, is_array_file, open_arrays
from hode.core.data.clock import DEFAULT_HORIZON, ROUNDING, Clock, window_of
from hode.core.data.field import Field, FieldDataset
from hode.core.data.header import sounds_like_time
from hode.core.data.rows import read_rows
from hode.core.data.selection import MissingTimeColumn, key_of
from hode.core.data.timing import SECONDS
from hode.core.errors import InputError, suggestion
from hode.core.model.system import TIME

LEAST_POINTS = 12  # along each axis: fewer hold no derivative that can be trusted


def from_file(study: Study, content: bytes) -> FieldDataset:
    """Return the fields of a file of arrays, or of a table."""
    assert study.data_path is not None
    if is_array_file(study.data_path):
        clock, field = _from_arrays(study, open_arrays(study.data_path, content))
    else:
        clock, field = _from_table(study, content)
    return split(clock, _complete(clock, field))


def split(clock: Clock, field: Field) -> FieldDataset:
    """Return a field's training window, and all from there to the end of the forecast."""
    study = clock.study
    error, config = study.document.error, study.config
    for axis, points in field.space.items():
        if len(points) < LEAST_POINTS:
            cause = f"{axis} has {len(points)} points, and needs at least {LEAST_POINTS}"
            raise error(("data", "space"), cause)
    if field.steady:
        if config.data.train:
            raise error(("data", "train"), "a steady field has no times to choose from")
        return FieldDataset(field, field)
    inside = np.flatnonzero(window_of(clock, field.times))
    if len(inside) < LEAST_POINTS:
        cause = f"there are {len(inside)} times to train on, and a field needs {LEAST_POINTS}"
        cause += f"; t runs from {field.times[0]:g} to {field.times[-1]:g}"
        raise error(("data", "train" if config.data.train else "time"), cause)
    first, end = field.times[inside[[0, -1]]]
    later = end < field.times[-1]
    until = field.times[-1] if later else end + DEFAULT_HORIZON * (end - first)
    until = clock.until(end, until)
    last = np.searchsorted(field.times, until + ROUNDING * (until - first), side="right")
    train, whole = (field.during(slice(inside[0], stop)) for stop in (inside[-1] + 1, last))
    return FieldDataset(train, whole, float(until), clock.timing)


def _from_arrays(study: Study, loaders: Loaders) -> tuple[Clock, Field]:
    """Return the clock and the field of a file of arrays, with its axes matched and sorted."""
    section, error = study.config.data, study.document.error
    if section.where:
        raise error(("data", "where"), "it selects rows of a table, and this file holds arrays")

    named = {section.column_of(name) for name in (*study.columns, *section.space)}

    def load(name: str, key: Key) -> StoredArray:
        near = [other for other in loaders if other.casefold() == name.casefold()]
        near = [other for other in near if other not in named]
        if key[1] == "time" and any(map(sounds_like_time, loaders.keys() - {*near})):
            near = []  # T is as often a temperature
        if name not in loaders and len(near) != 1:
            cause = f"{study.data_path} has no array '{name}'. {suggestion(name, loaders)}"
            if key[1] != "time":
                cause += " data.columns maps a name to its array."
            raise error(key, cause)
        return loaders[name if name in loaders else near[0]]()

    stored = {n: load(section.column_of(n), key_of(study, n)) for n in study.columns}
    coordinates = {n: load(section.column_of(n), key_of(study, n)) for n in section.space}
    first, clock = stored[study.columns[0]].values, Clock(study)
    timeless = section.time == TIME and TIME not in loaders and first.ndim == len(section.space)
    if isinstance(section.time, EvenTime):
        count = first.size // math.prod(len(_line(study, *c)) for c in coordinates.items())
        coordinates = {TIME: StoredArray(section.time.step * np.arange(count))} | coordinates
    elif not timeless:
        time = load(_time_name(study), ("data", "time"))
        if time.timing.unit:
            clock = Clock(study, time.timing._replace(unit=clock.unit))
            time = time._replace(values=time.values / SECONDS[clock.unit])
        coordinates = {TIME: time} | coordinates
    axes = {name: _line(study, name, array) for name, array in coordinates.items()}
    for name in section.space:
        axes[name] = _unwrapped(
            axes[name], coordinates[name].is_longitude or _is_longitude(study, name)
        )
    arrays = {}
    for name, array in stored.items():
        order = _order(study, name, array, coordinates, axes)
        values = array.values.transpose([order.index(axis) for axis in axes if axis in order])
        for index, axis in enumerate(axis for axis in axes if axis in order):
            if np.any(np.diff(axes[axis]) < 0):
                values = values.take(np.argsort(axes[axis]), index)
        shape = [len(axes[a]) if a in order else 1 for a in axes]
        values = np.ascontiguousarray(values).reshape(shape)
        arrays[name] = np.broadcast_to(values, tuple(map(len, axes.values())))
    return clock, Field({n: np.sort(x) for n, x in axes.items()}, arrays)


def _time_name(study: Study) -> str:
    """Return the name of the array of times."""
    name, *more = study.config.data.time_columns
    if more:
        raise study.document.error(("data", "time"), "a file of arrays has its times in one array")
    return name


def _is_longitude(study: Study, axis: str) -> bool:
    """Whether an axis, or its column, has the name of a longitude."""
    names = axis, study.config.data.column_of(axis)
    return any(name.casefold() in ("lon", "long", "longitude") for name in names)


def _unwrapped(points: np.ndarray, is_longitude: bool) -> np.ndarray:
    """Return degrees that pass 180 or 360 and start again as one run; other points as they are.

    They do so if their widest gap is not the one around the circle, and they are known to be
    longitudes or are stored in that order.
    """
    ordered = np.unique(points)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if ordered[0] < -180 or ordered[-1] > 360 or not 0 < gaps[-1] < gaps.max() / 1.5:
        return points
    moved = np.where(points > ordered[np.argmax(gaps)], points - 360, points)
    in_order = [len(set(np.sign(np.diff(one)))) == 1 for one in (points, moved)]
    return (
        moved + 360 * (moved.min() < -180) if is_longitude or in_order == [False, True] else points
    )


def _line(study: Study, name: str, stored: StoredArray) -> np.ndarray:
    """Return the points of an axis, also from a mesh that repeats them along other axes."""
    values, key = stored.values, ("data", "time" if name == TIME else "space")
    varying = [i for i in range(values.ndim) if np.ptp(values, axis=i).any()]
    if len(varying) != 1 or not np.isfinite(values).all():
        cause = f"{name} must hold finite numbers that vary along one axis of a rectangular grid"
        raise study.document.error(key, cause)
    line = values[tuple(slice(None) if i in varying else 0 for i in range(values.ndim))]
    ascending = np.sort(line)
    if len(repeated := ascending[1:][np.diff(ascending) == 0]):
        raise study.document.error(key, f"{name} holds {repeated[0]:g} more than once")
    return line


def _order(
    study: Study,
    name: str,
    stored: StoredArray,
    coordinates: Mapping[str, StoredArray],
    axes: Mapping[str, np.ndarray],
) -> Sequence[str]:
    """Return the axis of each dimension of an array. An external variable may lack some."""
    assert study.discovery is not None
    shape, section, error = stored.values.shape, study.config.data, study.document.error
    complete = name not in study.discovery.external
    orders = [
        order
        for order in permutations(axes, len(axes) if complete else len(shape))
        if tuple(len(axes[axis]) for axis in order) == shape
    ]
    lengths = ", ".join(f"{axis} has {len(points)}" for axis, points in axes.items())
    if not orders:
        raise error(key_of(study, name), f"{name} has the shape {shape}, but {lengths} points")
    own = {_dimension(one): axis for axis, one in coordinates.items() if one.dimensions}
    if labels := stored.dimensions:
        if foreign := [d for d in labels if d not in own and len(own) == len(axes)]:
            cause = f"{name} lies along {foreign[0]}, which is none of {', '.join(own)}"
            hint = "on a staggered grid, first interpolate every variable to the same points"
            raise error(key_of(study, name), f"{cause}; {hint}")
        pairs = ((o, zip(labels, o, strict=True)) for o in orders)
        orders = [o for o, each in pairs if all(_may_be(d, axis, own) for d, axis in each)]
    if section.axes:
        spelt = {column: axis for axis, column in section.columns.items()} | dict.fromkeys(
            section.time_columns, TIME
        )
        listed = [axis if axis in axes else spelt.get(axis, axis) for axis in section.axes]
        if sorted(listed) != sorted(axes):
            raise error(("data", "axes"), f"expected {', '.join(axes)}, each once, in some order")
        orders = [order for order in orders if list(order) == [a for a in listed if a in order]]
    if not orders:
        cause = f"it does not suit {name}, of the shape {shape}; {lengths} points"
        raise error(("data", "axes" if section.axes else "space"), cause)
    if len(orders) > 1 and section.axes:
        cause = f"{name} could lie along several axes; store it with the shape of the variables"
        raise error(key_of(study, name), cause)
    if len(orders) > 1:
        cause = f"{name} has the shape {shape}, which does not tell its axes apart ({lengths}"
        example = ", ".join(axes)
        raise error(("data", "axes"), f"{cause} points). List them in order, as in [{example}]")
    return orders[0]


def _dimension(coordinate: StoredArray) -> str:
    """Return the name of the dimension along which a coordinate varies."""
    assert coordinate.dimensions is not None
    values = coordinate.values
    return next(d for i, d in enumerate(coordinate.dimensions) if np.ptp(values, axis=i).any())


def _may_be(dimension: str, axis: str, own: Mapping[str, str]) -> bool:
    """Whether a dimension is an axis's own, or else neither is spoken for."""
    return own[dimension] == axis if dimension in own else axis not in own.values()


def _from_table(study: Study, content: bytes) -> tuple[Clock, Field]:
    """Return the clock and the field of a table with a row for each grid point, in any order."""
    section = study.config.data
    if isinstance(section.time, EvenTime):
        raise study.document.error(("data", "time"), "a field in a table needs a column of times")
    names = [*section.space, *study.columns]
    try:
        rows = read_rows(study, [content], names)
    except MissingTimeColumn:
        if section.time != TIME:
            raise
        rows = read_rows(study, [content], names, timed=False)
    columns = dict(zip(names, rows.values.T, strict=True))
    places = {TIME: rows.times} if rows.times is not None else {}
    places |= {name: columns.pop(name) for name in section.space}
    axes, indices = {}, []
    for axis, values in places.items():
        if len(missing := np.flatnonzero(np.isnan(values))):
            column = section.time_columns[-1] if axis == TIME else section.column_of(axis)
            raise rows.table.error(missing[0], column, "this row has no place on the grid")
        values = _unwrapped(values, True) if _is_longitude(study, axis) else values
        axes[axis], index = np.unique(values, return_inverse=True)
        indices.append(index)
    shape, count = tuple(map(len, axes.values())), len(rows.values)
    if math.prod(shape) > 2 * count:
        sizes = " × ".join(f"{len(points)} values of {axis}" for axis, points in axes.items())
        raise InputError(f"{rows.table.path}: {count} rows do not fill a grid of {sizes}")
    flat = np.ravel_multi_index(indices, shape)
    if len(repeats := np.setdiff1d(np.arange(count), np.unique(flat, return_index=True)[1])):
        row = repeats[0]
        earlier = rows.table.lines[int(np.argmax(flat == flat[row]))]
        cause = f"line {earlier} has the same {', '.join(axes)}"
        cause += ". Do data.time and data.space name every axis?"
        raise InputError(f"{rows.table.path}:{rows.table.lines[row]}: {cause}")
    arrays = {name: np.full(shape, np.nan) for name in columns}
    for name, values in columns.items():
        arrays[name].flat[flat] = values
    return rows.clock, Field(axes, arrays)


def _complete(clock: Clock, field: Field) -> Field:
    """Return the field up to its first gap after the window. One within the window is an error."""
    study, listed = clock.study, clock.study.config.data.missing
    if not field.steady and (inside := np.flatnonzero(window_of(clock, field.times))).size:
        field, trained = field.during(slice(inside[0], None)), len(inside)
    else:
        trained = len(next(iter(field.axes.values())))
    for name in field.arrays:
        values = field.arrays[name]
        known = np.abs(values) < 1e150
        if listed is None and (value := placeholders.suspect(values)):
            if np.any(values[:trained] == value):
                raise InputError(f"{study.data_path}: in {name}, {placeholders.doubt(value)}")
            known &= values != value
        for number in map(numbers.to_number, listed or ()):
            known &= number is None or ~np.isclose(values, number, rtol=1e-7, atol=0)
        if known.all():
            continue
        index = np.unravel_index(np.argmin(known), values.shape)
        if index[0] < trained:
            pairs = zip(field.axes.items(), index, strict=True)
            where = ", ".join(f"{axis} = {points[i]:g}" for (axis, points), i in pairs)
            cause = f"{name} has no value at {where}. A field needs one at every point of its grid"
            raise InputError(f"{study.data_path}: {cause}")
        field = field.during(slice(index[0]))
    return field
