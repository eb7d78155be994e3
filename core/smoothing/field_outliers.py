"""Values of a field that leap away from their neighbours: dead pixels, spikes, stuck sensors.

This is Hampel's test. A value is held against the median of its neighbours and their spread about
it. A median follows a front or a peak, so those are no outliers.
"""

import itertools
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from hode.core.data.field import Axes, Samples
from hode.core.model.system import TIME
from hode.core.smoothing.spikes import FALSE_ALARM

_NEIGHBOURS = 48  # in two dimensions a square of 7, of which a dead line or a blob is a small part
_SAMPLED = 2000  # values, from which the usual leap is estimated
_BEND = 1.5  # times a leap, whose second difference is 2
# Of a line of the grid, such as a pixel's times or a row of a frame. One that leaps so often is
# wrong elsewhere too, if by less.
_STUCK = 0.3
_LEAST_STUCK = 8  # values, which outliers by chance do not reach
_AT_ONCE = 20_000  # values, for the memory of their neighbours

Neighbours = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of values, at some flat indices


def leaps(
    samples: Samples,
    axes: Axes,
    least: float,
    level: np.ndarray | float = 0.0,
    sizes: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Return the mask of the outliers, none of which leaps by less than `least`.

    The test is made on the residuals about a smooth `level`, over the noise's relative `sizes`.
    The value itself must leap too, since a filter rings at a step. The grid of `axes` measures the
    distance between scattered points.
    """
    values, found = samples.values, np.zeros(samples.values.shape, bool)
    around, sizes = (
        _nearest(samples, axes) if samples.scattered else _adjacent,
        np.broadcast_to(sizes, values.shape),
    )
    scaled = values - level
    scaled /= sizes
    drawn = np.random.default_rng(0).integers(values.size, size=_SAMPLED)
    limit = float(-ndtri(FALSE_ALARM / 2 / values.size) / ndtri(0.75))  # times a median's size
    usual = limit * np.nan_to_num(_median(_leap(scaled, around, drawn)[0][None])[0])
    bent = samples.scattered or _kinks(scaled, max(usual, least / sizes.max()))
    suspects = np.flatnonzero(bent & ~np.isnan(values))
    for start in range(0, len(suspects), _AT_ONCE):
        index = suspects[start : start + _AT_ONCE]
        (leap, spread), size = _leap(scaled, around, index), sizes.flat[index]
        far = (leap > np.maximum(limit * spread, usual)) & (leap * size > least)
        found.flat[index[far]] = _leap(values, around, index[far])[0] > (leap * size)[far] / 2
    return found if values.ndim == 1 or not found.any() else _with_lines(found, ~np.isnan(values))


def _with_lines(found: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Return a mask of outliers with the whole of each line of the grid that has many."""
    whole = found.copy()
    for index in range(found.ndim):
        count, length = (x.sum(axis=index, keepdims=True) for x in (found, known))
        whole |= known & (count > np.maximum(_STUCK * length, _LEAST_STUCK))
    return whole


def stuck(samples: Samples, least: float) -> np.ndarray | bool:
    """Return the mask of the pixels that never change, where the field often bends by `least`.

    That also finds the rim of an obstacle that was filled with a constant.
    """
    values = samples.values
    if samples.scattered or TIME not in samples.axes:
        return False
    still = np.fmax.reduce(values, axis=0) == np.fmin.reduce(values, axis=0)
    still &= np.count_nonzero(~np.isnan(values), axis=0) > _LEAST_STUCK
    bent = np.zeros(still.shape, bool)
    for index in range(still.ndim) if still.any() else ():
        sharp = np.abs(np.diff(values, 2, axis=index + 1)) > _BEND * least
        np.moveaxis(bent, index, 0)[1:-1] |= np.moveaxis(sharp.mean(axis=0), index, 0) > _STUCK
    return bool((still & bent).any()) and still & bent & ~np.isnan(values)


def _leap(values: np.ndarray, around: Neighbours, index: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return some values' distances from their neighbours' median, and the neighbours' own."""
    others = around(values, index)
    median = _median(others)
    return np.abs(values.flat[index] - median), _median(np.abs(others - median[:, None]))


def _median(rows: np.ndarray) -> np.ndarray:
    """Return the median of the numbers in each row, ten times faster than `nanmedian`."""
    counts = np.count_nonzero(~np.isnan(rows), axis=1)[:, None]
    middle = np.hstack([(counts - 1) // 2, counts // 2])
    return np.take_along_axis(np.sort(rows), middle, axis=1).mean(axis=1)


def _kinks(values: np.ndarray, least: float) -> np.ndarray:
    """Return the cells that may leap by `least`: those in or beside a sharp bend.

    Beside a gap, the bend is unknown.
    """
    found = np.zeros(values.shape, bool)
    for index in range(values.ndim):
        lines, marks = np.moveaxis(values, index, 0), np.moveaxis(found, index, 0)
        bends = lines[2:] + lines[:-2]
        bends -= lines[1:-1]
        bends -= lines[1:-1]
        sharp = ~(np.abs(bends, out=bends) < _BEND * least)
        for cells in (marks[:-2], marks[1:-1], marks[2:]):
            cells |= sharp
    return found


def _adjacent(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Return the nearest cells on a grid, as (indices, neighbours). Beyond its ends are NaN."""
    reach = int(np.ceil((_NEIGHBOURS + 1) ** (1 / values.ndim) / 2))
    box = np.array(list(itertools.product(range(-reach, reach + 1), repeat=values.ndim)))
    distance = np.sum(box**2, axis=1)
    offsets = box[(distance > 0) & (distance <= np.sort(distance)[_NEIGHBOURS])].T
    cells = np.array(np.unravel_index(index, values.shape))[:, :, None] + offsets[:, None]
    inside = np.clip(cells, 0, np.array(values.shape)[:, None, None] - 1)
    return np.where(np.all(cells == inside, axis=0), values[*inside], np.nan)


def _nearest(samples: Samples, axes: Axes) -> Neighbours:
    """Return the reader of the nearest scattered values."""
    from scipy.spatial import KDTree

    cells = np.transpose([np.interp(samples.axes[a], x, range(len(x))) for a, x in axes.items()])
    tree, count = KDTree(cells), min(_NEIGHBOURS + 1, len(cells))
    return lambda values, index: values[tree.query(cells[index], count)[1][:, 1:]]
