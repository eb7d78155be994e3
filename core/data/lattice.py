"""From points to the grid that they lie on, and from variables on any points to one field."""

import math
from collections.abc import Mapping

import numpy as np

from hode.core.data.field import Axes, Field, Samples
from hode.core.model.system import TIME

_LEAST_FILL = 0.1  # of a grid's cells: points that fill less of it are scattered
_OFF_STEP = 0.01  # of a step: what rounding may do to a point of an even axis
_ERRATIC = 1.35  # the usual ratio of neighbouring steps, beyond which they do not vary smoothly
_POINTS_PER_SAMPLE = 1.5  # along an axis of a grid through scattered points
_LEAST_GRID = 32  # points along such an axis, so that several test functions fit side by side


def samples_at(places: Axes, values: np.ndarray) -> Samples:
    """Return values at distinct points: on the grid that they fill, with gaps, or scattered."""
    known = ~np.isnan(values)
    places, values = {axis: x[known] for axis, x in places.items()}, values[known]
    axes = {axis: np.unique(x) for axis, x in places.items()}
    shared = len(axes) == 1 or all(2 * len(x) <= len(values) for x in axes.values())
    if not (shared and 0 < _LEAST_FILL * math.prod(map(len, axes.values())) <= len(values)):
        return Samples(places, values, scattered=True)
    axes = {axis: _with_skipped(x) for axis, x in axes.items()}
    grid = np.full(tuple(map(len, axes.values())), np.nan)
    grid[*(np.searchsorted(axes[axis], x) for axis, x in places.items())] = values
    return Samples(axes, grid)


def _with_skipped(points: np.ndarray) -> np.ndarray:
    """Return an even axis with the points that it skips, if those are at most half."""
    if len(points) < 3:
        return points
    steps = np.diff(points) / np.diff(points).min()
    whole = np.round(steps)
    if np.any(np.abs(steps / whole - 1) > _OFF_STEP) or whole.sum() > 2 * len(points):
        return points
    return np.interp(np.arange(whole.sum() + 1), np.cumsum([0, *whole]), points)


def field_of(samples: Mapping[str, Samples]) -> Field:
    """Return variables as a field on the grid of the first, where all of them were measured."""
    samples = {name: _unless_erratic(one) for name, one in samples.items()}
    first = next(iter(samples.values()))
    axes = _grid_through(first) if first.scattered else first.axes
    kept = {axis: _covered(axis, x, samples) for axis, x in axes.items()}
    arrays, off_grid = {}, {}
    for name, one in samples.items():
        if one.scattered or not all(np.array_equal(x, axes[a]) for a, x in one.axes.items()):
            off_grid[name] = one
            continue
        values = one.values.reshape([len(x) if a in one.axes else 1 for a, x in axes.items()])
        arrays[name] = np.broadcast_to(values, tuple(map(len, axes.values())))[*kept.values()]
    return Field({axis: x[kept[axis]] for axis, x in axes.items()}, arrays, off_grid)


def _covered(axis: str, points: np.ndarray, samples: Mapping[str, Samples]) -> slice:
    """Return the part of an axis that lies less than a step beyond any variable's measurements."""
    each = [one.measured_along(axis) for one in samples.values() if axis in one.axes]
    low, high = max(x[0] for x in each), min(x[-1] for x in each)
    first = max(int(np.searchsorted(points, low, "right")) - 1, 0)
    return slice(first, int(np.searchsorted(points, high)) + 1)


def _is_erratic(points: np.ndarray) -> bool:
    """Whether the steps of an axis jump about, so that a smooth field is rough along its index."""
    ratios = np.abs(np.diff(np.log(np.diff(points))))
    return len(ratios) > 0 and bool(np.median(ratios) > math.log(_ERRATIC))


def _unless_erratic(samples: Samples) -> Samples:
    """Return the samples, as scattered ones if they are sensors at arbitrary places on a line."""
    space = [x for axis, x in samples.axes.items() if axis != TIME]
    erratic = not samples.scattered and len(space) == 1 and _is_erratic(space[0])
    return samples.as_points() if erratic else samples


def _grid_through(samples: Samples) -> Axes:
    """Return a grid that is somewhat finer than scattered points.

    An axis keeps its own points if they are few and orderly, as the times of sensors are. Along
    the others it is even.
    """
    distinct = {axis: np.unique(x) for axis, x in samples.axes.items()}
    count = len(samples.values)
    own = {
        axis: _with_skipped(x)
        for axis, x in distinct.items()
        if count >= 4 * len(x) and (axis == TIME or not _is_erratic(x))
    }
    in_a_slice = count / math.prod(len(distinct[axis]) for axis in own)
    along_each = in_a_slice ** (1 / max(len(distinct) - len(own), 1))
    points = max(math.ceil(_POINTS_PER_SAMPLE * along_each), _LEAST_GRID)
    return {a: own.get(a, np.linspace(x[0], x[-1], points)) for a, x in distinct.items()}
