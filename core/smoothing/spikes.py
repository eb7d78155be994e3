"""Single values that leap away from what their neighbours agree on.

Each value is predicted by a polynomial through its neighbours. It is a spike if it misses by far
more than is usual in the record, and also than those neighbours miss. So a kink, a fast feature
and a noisy stretch are no spikes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

FALSE_ALARM = 0.01  # the chance that a record of normal noise has a spike
_WINDOWS = ((0, 8), (1, 8), (2, 8), (3, 8), (4, 10), (6, 12))  # the degree, and the neighbours
_SAMPLED = 2000  # values of a long series, on which the window is chosen
_MOST_PASSES = 6
_RIDGE = 1e-10  # for neighbours with too few distinct times


class _Series(NamedTuple):
    """One quantity's values, by experiment and then by time."""

    experiment: np.ndarray
    times: np.ndarray
    values: np.ndarray


def spikes(
    experiment: np.ndarray, times: np.ndarray, values: np.ndarray, least: np.ndarray | float
) -> np.ndarray:
    """Return the mask of the spikes. None misses by less than `least`, or is a missing value."""
    found, least = np.zeros(len(values), bool), np.broadcast_to(least, values.shape)
    for _ in range(_MOST_PASSES):
        rows = np.flatnonzero(np.isfinite(values) & ~found)
        excess = _excess(_Series(experiment[rows], times[rows], values[rows]), least[rows])
        # A spike also spoils the predictions of its neighbours, so the worst go first.
        nearby = np.lib.stride_tricks.sliding_window_view(np.pad(excess, 4), 9).max(axis=1)
        if not (worst := (excess > 1) & (excess == nearby)).any():
            break
        found[rows[worst]] = True
    rows = np.flatnonzero(np.isfinite(values))
    found[rows] &= ~_in_a_feature(experiment[rows], found[rows])
    return found


def _in_a_feature(experiment: np.ndarray, leaps: np.ndarray) -> np.ndarray:
    """Return the leaps that follow one another: three in a row, or two at an experiment's end.

    One by one, the values of a fast first phase would each pass for a spike.
    """
    edges = np.diff(experiment, prepend=-1, append=-1) != 0
    run = np.cumsum(edges[:-1] | (leaps != np.roll(leaps, 1)))
    at_an_end = np.bincount(run, edges[:-1] | edges[1:]) > 0
    return leaps & (np.bincount(run) + at_an_end > 2)[run]


def _excess(series: _Series, least: np.ndarray) -> np.ndarray:
    """Return each value's miss over the most that noise would explain."""
    lengths, excess = np.bincount(series.experiment), np.zeros(max(len(least), 1))
    typical = np.median(lengths[series.experiment]) if len(least) else 0
    if not (windows := [one for one in _WINDOWS if one[1] < typical]):
        return excess
    sample = np.arange(0, len(least), 1 + len(least) // _SAMPLED)
    window = min(windows, key=lambda one: np.median(np.abs(_misses(series, sample, one)[1])))
    rows, misses, errors, local, surest = _misses(series, np.arange(len(least)), window)
    usual = np.median(np.abs(misses / errors)) / ndtri(0.75)
    limit = -stdtrit(len(rows) / 2, FALSE_ALARM / 2 / len(rows))
    with np.errstate(invalid="ignore"):  # a constant series has no spike, and no scale for one
        excess[rows] = surest / np.maximum(limit * errors * np.fmax(usual, local), least[rows])
    return excess


@np.errstate(all="ignore")
def _misses(series: _Series, rows: np.ndarray, window: Sequence[int]) -> tuple[np.ndarray, ...]:
    """Return the rows that have enough neighbours, and for each the miss of its prediction.

    With it come its standard error under noise of size 1, and the noise of the neighbours. That
    leaves out the worst of them, which may be a second spike or lie beyond a step. Last comes the
    lesser of the misses with that neighbour and without it.
    """
    (experiment, times, values), (degree, count) = series, window
    first, end = (np.searchsorted(experiment, experiment[rows], side) for side in ("left", "right"))
    rows, first, end = (x[end - first > count] for x in (rows, first, end))
    around = np.clip(rows - count // 2, first, end - count - 1)[:, None] + np.arange(count)
    around += around >= rows[:, None]
    offsets = times[around] - times[rows, None]
    offsets /= np.maximum(np.abs(offsets).max(axis=1, keepdims=True), 1e-300)
    design = offsets[..., None] ** np.arange(degree + 1)
    transposed = np.swapaxes(design, 1, 2)
    solver = np.linalg.solve(transposed @ design + _RIDGE * np.eye(degree + 1), transposed)
    rises = values[around] - values[rows, None]
    coefficients = solver @ rises[..., None]
    left = rises - (design @ coefficients)[..., 0]
    leverage = np.sum(design * np.swapaxes(solver, 1, 2), axis=2)
    deleted = left / np.maximum(1 - leverage, 1e-3)
    worst, misses = (np.arange(len(rows)), np.argmax(left * deleted, axis=1)), coefficients[:, 0, 0]
    squares = np.sum(left**2, axis=1) - (left * deleted)[worst]
    surest = np.minimum(np.abs(misses), np.abs(misses - (solver[:, 0] * deleted)[worst]))
    # The worst of so many normal residuals holds about half of their sum of squares.
    local = np.sqrt(2 * np.maximum(squares, 0) / (count - degree - 1))
    return rows, misses, np.sqrt(1 + np.sum(solver[:, 0] ** 2, axis=1)), local, surest
