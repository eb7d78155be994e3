"""Typical sizes, read from the data and the known equations, so that units do not matter."""

from typing import NamedTuple

import numpy as np

from hode.core.config.model import Model
from hode.core.data.record import Record
from hode.core.dynamics import system

_LEAST_SPREAD = 0.03  # of the mean: the size of a quantity that hardly varies
_DIFFERENCE_ORDERS = (2, 3, 4, 6)
_RESAMPLED_POINTS = 2048


class Scales(NamedTuple):
    time: float
    states: np.ndarray
    unknowns: np.ndarray


def spread(rows: np.ndarray) -> np.ndarray:
    """How much each row varies: 0 only for a row of zeros."""
    return np.hypot(np.nanstd(rows, axis=-1), _LEAST_SPREAD * np.nanmean(rows, axis=-1))


def roughness(times: np.ndarray, values: np.ndarray) -> float:
    """The noise's standard deviation, or more where the sampling is coarse; uses no model.

    A divided difference of order k removes polynomials below degree k and, scaled to unit norm,
    keeps the variance of white noise (Gasser, Sroka and Jennen-Steinmetz, 1986).
    """
    times, first = np.unique(times, return_index=True)
    values = values[first]
    estimates = [float(np.std(values))]
    for order in _DIFFERENCE_ORDERS:
        if len(times) < 2 * order + 1:
            break
        t, y = (np.lib.stride_tricks.sliding_window_view(v, order + 1) for v in (times, values))
        gaps = (t[:, :, None] - t[:, None, :]) / (t[:, -1] - t[:, 0])[:, None, None]
        weights = 1 / np.prod(gaps + np.eye(order + 1), axis=2)
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        estimates.append(float(np.sqrt(np.mean(np.sum(weights * y, axis=1) ** 2))))
    return min(estimates)


def time_scale(record: Record) -> float:
    """The lag at which the fastest quantity has typically moved by its standard deviation."""
    lags = [record.times[-1] - record.start]
    for quantity in range(record.values.shape[1]):
        times, values = record.series(quantity)
        if times[-1] == times[0] or np.ptp(values) == 0:
            continue
        grid, step = np.linspace(times[0], times[-1], _RESAMPLED_POINTS, retstep=True)
        even = np.interp(grid, times, values)
        enough = even.var() + min(roughness(times, values) ** 2, 0.3 * even.var())
        for lag in np.unique(np.geomspace(1, _RESAMPLED_POINTS // 2, 80).astype(int)):
            if np.mean((even[lag:] - even[:-lag]) ** 2) >= enough:
                lags.append(lag * step)
                break
    return float(min(lags))


def scales_along(
    model: Model, estimates: np.ndarray, times: np.ndarray, states: np.ndarray, time: float
) -> Scales:
    """Sizes along a trajectory, which may be a first guess with constant hidden states.

    A state that is constant there has the size of its value. A state at zero, and an unknown, is
    given the size at which it moves some other state by that state's size in `time`.
    """
    sizes = np.where(np.ptp(states, axis=1) > 0, spread(states), np.abs(states[:, 0]))
    n, zero = len(states), np.zeros((len(model.unknowns), len(times)))

    def rates(inputs: np.ndarray) -> np.ndarray:
        return system.known_rates(model, estimates, times, inputs[:n], inputs[n:])

    def balance(inputs: np.ndarray, row: int) -> float:
        """The least change in an input that matters to a state whose size is known."""
        moved = inputs + np.eye(len(inputs))[row, :, None]
        with np.errstate(all="ignore"):
            change = np.sqrt(np.mean((rates(moved) - rates(inputs)) ** 2, axis=1))
            needed = sizes / (time * change)
        needed = needed[np.isfinite(needed) & (needed > 0)]
        return float(needed.min()) if len(needed) else 0.0

    inputs = np.vstack([states, zero])
    for _ in range(n):
        for row in np.flatnonzero(sizes == 0).tolist():
            driven = time * np.sqrt(np.mean(rates(inputs)[row] ** 2))
            sizes[row] = balance(inputs, row) or (driven if np.isfinite(driven) else 0.0)
    sizes[sizes == 0] = np.exp(np.mean(np.log(sizes[sizes > 0]))) if sizes.any() else 1.0
    inputs[:n] = np.where(states.any(axis=1, keepdims=True), states, sizes[:, None])
    unknowns = [balance(inputs, n + k) or 1.0 for k in range(len(zero))]
    return Scales(time, sizes, np.array(unknowns))
