"""A file's arrays as a field's samples. Axes are matched, never guessed."""

import math
from collections.abc import Mapping, Sequence
from itertools import permutations

import numpy as np

from hode.core.config.discovery import COMPLEX_PARTS
from hode.core.config.document import Key
from hode.core.config.load import Study
from hode.core.config.sections.data import EvenTime
from hode.core.data.arrays import Loaders, StoredArray
from hode.core.data.clock import Clock
from hode.core.data.field import Axes, Samples
from hode.core.data.header import sounds_like_time
from hode.core.data.lattice import samples_at
from hode.core.data.selection import key_of
from hode.core.data.timing import SECONDS
from hode.core.errors import InputError, suggestion
from hode.core.model.system import TIME

Coordinates = Mapping[str, StoredArray]


class ComplexVariable(InputError):
    """A variable's array is complex, so that its two parts must take its place."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


def from_arrays(study: Study, loaders: Loaders) -> tuple[Clock, dict[str, Samples]]:
    """Return the clock, and the samples of each variable with their axes matched and sorted."""
    section = study.config.data
    for key in ("where", "experiment"):
        if getattr(section, key):
            cause = "it names a column of a table, and this file holds arrays"
            hint = "; list a file for each experiment" if key == "experiment" else ""
            raise study.document.error(("data", key), cause + hint)
    stored = {name: _variable(study, loaders, name) for name in study.columns}
    first = stored[study.columns[0]].values
    clock, coordinates = _coordinates(study, loaders, first)
    if _are_points(first, {axis: coordinates[axis] for axis in section.space}, len(coordinates)):
        return clock, _at_points(study, stored, coordinates)
    return clock, {
        name: _on_grid(study, name, array, _staggered(study, loaders, name, array, coordinates))
        for name, array in stored.items()
    }


def _are_points(variable: np.ndarray, space: Coordinates, axes: int) -> bool:
    """Whether the coordinates in space give each point, and not the `axes` of a grid."""
    listed = variable.ndim < axes and len({one.values.shape for one in space.values()}) == 1
    return listed or any(len(_varying(one.values)) > 1 for one in space.values())


def _load(study: Study, loaders: Loaders, name: str, key: Key) -> StoredArray:
    """Return the array of this name, or the only one that differs from it in case."""
    section = study.config.data
    named = {section.column_of(one) for one in (*study.columns, *section.space)}
    near = [other for other in loaders if other.casefold() == name.casefold()]
    near = [other for other in near if other not in named]
    if key[1] == "time" and any(map(sounds_like_time, loaders.keys() - {*near})):
        near = []  # T is as often a temperature
    if name not in loaders and len(near) != 1:
        cause = f"{study.data_path} has no array '{name}'. {suggestion(name, loaders)}"
        if key[1] != "time":
            cause += " data.columns maps a name to its array."
        raise study.document.error(key, cause)
    return loaders[name if name in loaders else near[0]]()


def _variable(study: Study, loaders: Loaders, name: str) -> StoredArray:
    """Return the real array of a variable. `psi_re` and `psi_im` are the parts of `psi`."""
    section, (stem, _, part) = study.config.data, name.rpartition("_")
    column, parts = section.column_of(name), [f"{stem}_{one}" for one in COMPLEX_PARTS]
    if name in parts and column not in loaders and stem in loaders:
        column = stem
    array = _load(study, loaders, column, key_of(study, name))
    shared = column == stem or {*map(section.column_of, parts)} == {column}
    if name in parts and (shared or np.iscomplexobj(array.values)):
        values = array.values.imag if COMPLEX_PARTS.index(part) else array.values.real
        return array._replace(values=np.where(np.isnan(array.values), np.nan, values))
    if np.iscomplexobj(array.values):
        cause = f"'{column}' is complex, and {name} is real"
        raise ComplexVariable(study.document.describe(key_of(study, name), cause), name)
    return array


def _coordinate(study: Study, loaders: Loaders, axis: str, name: str, key: Key) -> StoredArray:
    """Return the array of a coordinate, with times in their unit and longitudes marked."""
    array = _load(study, loaders, name, key)
    if np.iscomplexobj(array.values) or not np.isfinite(array.values).all():
        raise study.document.error(key, f"{axis} must hold finite real numbers")
    if axis == TIME:
        unit = SECONDS[Clock(study).unit] if array.timing.unit else 1
        return array._replace(values=array.values / unit)
    return array._replace(is_longitude=array.is_longitude or is_longitude(study, axis))


def _coordinates(study: Study, loaders: Loaders, first: np.ndarray) -> tuple[Clock, Coordinates]:
    """Return the clock and the coordinates of the `first` variable, the time before the others."""
    section, clock = study.config.data, Clock(study)
    space = {
        axis: _coordinate(study, loaders, axis, section.column_of(axis), key_of(study, axis))
        for axis in section.space
    }
    if isinstance(section.time, EvenTime):
        places = math.prod(len(np.unique(one.values)) for one in space.values())
        if _are_points(first, space, len(space) + 1):
            places = max(one.values.size for one in space.values())
        return clock, {
            TIME: StoredArray(section.time.step * np.arange(first.size // places))
        } | space
    in_space = first.ndim == len(space) or all(
        x.values.shape == first.shape for x in space.values()
    )
    if section.time == TIME and TIME not in loaders and in_space:
        return clock, space
    name, *more = section.time_columns
    if more:
        raise study.document.error(("data", "time"), "a file of arrays has its times in one array")
    time = _coordinate(study, loaders, TIME, name, ("data", "time"))
    if time.timing.unit:
        clock = Clock(study, time.timing._replace(unit=clock.unit))
    return clock, {TIME: time} | space


def _staggered(
    study: Study, loaders: Loaders, name: str, array: StoredArray, coordinates: Coordinates
) -> Coordinates:
    """Return a variable's own coordinates: as `data.staggered` or its dimensions name them."""
    stated = study.config.data.staggered.get(name, {})
    if array.dimensions and all(one.dimensions for one in coordinates.values()) and not stated:
        own = {_dimension(one): axis for axis, one in coordinates.items()}
        foreign = [d for d in array.dimensions if d not in own]
        free = [axis for d, axis in own.items() if d not in array.dimensions]
        fitting = [
            dict(zip(axes, foreign, strict=True))
            for axes in permutations(free, len(foreign))
            if all(_beside(loaders, d, coordinates[a]) for a, d in zip(axes, foreign, strict=True))
        ]
        if len(fitting) > 1:  # equal ranges, as on a square: xu goes with x
            fitting = [one for one in fitting if all(axis in d for axis, d in one.items())]
        if len(fitting) != 1:
            cause = f"{name} lies along {foreign[0]}, which is none of {', '.join(own)}"
            hint = f"if it is staggered, name its coordinates, as in {{{name}: {{axis: array}}}}"
            raise study.document.error(("data", "staggered"), f"{cause}; {hint}")
        [stated] = fitting
    found = dict(coordinates)
    for axis, column in stated.items():
        key = "data", "staggered", name, axis
        if axis not in coordinates:
            raise study.document.error(key, f"it is no axis. {suggestion(axis, coordinates)}")
        found[axis] = own_axis = _coordinate(study, loaders, axis, column, key)
        if axis == TIME and own_axis.timing.origin and coordinates[TIME].timing.origin:
            later = Clock(study, coordinates[TIME].timing).elapsed(own_axis.timing.origin)
            found[axis] = own_axis._replace(values=own_axis.values + later)
    return found


def _beside(loaders: Loaders, dimension: str, coordinate: StoredArray) -> bool:
    """Whether a dimension has points of its own, which end within a step of a coordinate's."""
    if dimension not in loaders:
        return False
    own, other = np.unique(loaders[dimension]().values), np.unique(coordinate.values)
    return bool(np.abs(own[[0, -1]] - other[[0, -1]]).max() <= np.diff(other).max())


def _on_grid(study: Study, name: str, array: StoredArray, coordinates: Coordinates) -> Samples:
    """Return an array on the ascending axes that it lies along."""
    axes = {axis: _line(study, axis, one) for axis, one in coordinates.items()}
    order = _order(study, name, array, coordinates, axes)
    axes = {axis: x for axis, x in axes.items() if axis in order}
    values = array.values.transpose([order.index(axis) for axis in axes])
    for index, points in enumerate(axes.values()):
        if np.any(np.diff(points) < 0):
            values = values.take(np.argsort(points), index)
    return Samples({axis: np.sort(x) for axis, x in axes.items()}, np.ascontiguousarray(values))


def _at_points(study: Study, stored: Coordinates, coordinates: Coordinates) -> dict[str, Samples]:
    """Return variables whose coordinates give each point: sensors, or a curved mesh."""
    first, whole = next(iter(stored.items()))

    def spread(name: str, array: StoredArray) -> np.ndarray:
        shape, own = whole.values.shape, array.values.shape
        spare = len(shape) - len(own)
        starts = [k for k in dict.fromkeys((0, spare)) if k >= 0 and shape[k:][: len(own)] == own]
        if array.dimensions and whole.dimensions:
            starts = [k for k in starts if whole.dimensions[k:][: len(own)] == array.dimensions]
        if len(starts) != 1:
            key = ("data", "time") if name == TIME else key_of(study, name)
            how = "could lie along either end of" if starts else "does not suit"
            cause = f"{name} has the shape {own}, which {how} the shape {shape} of {first}"
            raise study.document.error(key, f"{cause}; store it with that shape")
        padded = array.values.reshape(own + (1,) * (spare - starts[0]))
        return np.broadcast_to(padded, shape).ravel()

    places = {axis: spread(axis, one) for axis, one in coordinates.items()}
    places |= {a: unwrapped(places[a], True) for a, one in coordinates.items() if one.is_longitude}
    if repeat := first_repeat(places):
        where = ", ".join(f"{axis} = {x[repeat[0]]:g}" for axis, x in places.items())
        raise study.document.error(("data", "space"), f"{first} has two values at {where}")
    return {name: samples_at(places, spread(name, array)) for name, array in stored.items()}


def first_repeat(places: Axes) -> tuple[int, int] | None:
    """Return the first point that has the place of an earlier one, and that one."""
    order = np.lexsort(list(places.values()))
    same = np.flatnonzero(np.all([np.diff(x[order]) == 0 for x in places.values()], axis=0))
    return min(zip(order[same + 1].tolist(), order[same].tolist(), strict=True), default=None)


def is_longitude(study: Study, axis: str) -> bool:
    """Whether an axis, or its column, has the name of a longitude."""
    names = axis, study.config.data.column_of(axis)
    return any(name.casefold() in ("lon", "long", "longitude") for name in names)


def unwrapped(points: np.ndarray, known: bool) -> np.ndarray:
    """Return degrees that pass 180 or 360 and start again as one run; other points as they are.

    They do so if their widest gap is not the one around the circle, and they are `known` to be
    longitudes or are stored in that order.
    """
    ordered = np.unique(points)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    if ordered[0] < -180 or ordered[-1] > 360 or not 0 < gaps[-1] < gaps.max() / 1.5:
        return points
    moved = np.where(points > ordered[np.argmax(gaps)], points - 360, points)
    in_order = [len(set(np.sign(np.diff(one)))) == 1 for one in (points, moved)]
    return moved + 360 * (moved.min() < -180) if known or in_order == [False, True] else points


def _varying(values: np.ndarray) -> list[int]:
    """Return the dimensions along which an array varies."""
    return [i for i in range(values.ndim) if np.ptp(values, axis=i).any()]


def _line(study: Study, name: str, stored: StoredArray) -> np.ndarray:
    """Return the points of an axis, also from a mesh that repeats them along other axes."""
    values, key = stored.values, ("data", "time" if name == TIME else "space")
    if len(varying := _varying(values)) != 1:
        raise study.document.error(key, f"{name} must vary along one axis of the grid")
    line = values[tuple(slice(None) if i in varying else 0 for i in range(values.ndim))]
    ascending = np.sort(line)
    if len(repeated := ascending[1:][np.diff(ascending) == 0]):
        raise study.document.error(key, f"{name} holds {repeated[0]:g} more than once")
    return line if name == TIME else unwrapped(line, stored.is_longitude)


def _order(
    study: Study,
    name: str,
    stored: StoredArray,
    coordinates: Coordinates,
    axes: Axes,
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
        cause = f"{name} has the shape {shape}, but {lengths} points"
        raise error(key_of(study, name), f"{cause}. data.staggered names any of its own")
    own = {_dimension(one): axis for axis, one in coordinates.items() if one.dimensions}
    if labels := stored.dimensions:
        pairs = ((o, zip(labels, o, strict=True)) for o in orders)
        orders = [o for o, each in pairs if all(_may_be(d, axis, own) for d, axis in each)]
    if section.axes:
        spelt = {column: axis for axis, column in section.columns.items()} | dict.fromkeys(
            section.time_columns, TIME
        )
        listed = [axis if axis in axes else spelt.get(axis, axis) for axis in section.axes]
        listed = [axis for axis in listed if axis != TIME or TIME in axes]  # a snapshot has none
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
    """Return the name of the dimension along which a coordinate varies, if it does."""
    assert coordinate.dimensions is not None
    return next((coordinate.dimensions[i] for i in _varying(coordinate.values)), "")


def _may_be(dimension: str, axis: str, own: Mapping[str, str]) -> bool:
    """Whether a dimension is an axis's own, or else neither is spoken for."""
    return own[dimension] == axis if dimension in own else axis not in own.values()
