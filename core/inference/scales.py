"""Typical sizes, read from the data and the known equations, so that units do not matter."""

from typing import NamedTuple

import numpy as np

from hode.core.data.noise_estimate import estimate_noise
from hode.core.data.record import Record
from hode.core.expression.tree import Name
from hode.core.model import equations
from hode.core.model.equations import Conditions
from hode.core.model.noise import linked
from hode.core.model.system import Model

# Of the mean. Solvers and doubles hold about ten digits of a value, and the noise floor asks for
# six digits of its spread.
_LEAST_SPREAD = 1e-4
_HIDDEN_SPREAD = 0.03  # the same for a hidden state, which a first fit may have left all but still
_DECADES = 10.0 ** np.arange(-15, 16)
_MOST_EXPERIMENTS = 60  # that are looked at
_RESAMPLED_POINTS = 2048  # of the even grid on which a time scale is found


class Scales(NamedTuple):
    """The typical sizes of the time, the states and the unknowns."""

    time: float
    states: np.ndarray
    unknowns: np.ndarray


def spread(rows: np.ndarray, least: np.ndarray | float = _LEAST_SPREAD) -> np.ndarray:
    """Return how much each row varies: 0 only for a row of zeros."""
    return np.hypot(np.nanstd(rows, axis=-1), least * np.nanmean(rows, axis=-1))


def pooled_noise_estimate(record: Record, quantity: int) -> float:
    """Return the noise estimate of a quantity, pooled over the experiments."""
    series = [one for part in _some(record) if len((one := part.series(quantity))[0])]
    series = series or [record.series(quantity)]
    squares, counts = [estimate_noise(*one) ** 2 for one in series], [len(one[0]) for one in series]
    return float(np.sqrt(np.average(squares, weights=counts)))


def _some(record: Record) -> list[Record]:
    """Return an evenly spaced sample of the experiments, each as a record."""
    count = len(record.experiments)
    return list(map(record.of, range(0, count, 1 + count // _MOST_EXPERIMENTS)))


def time_scale(record: Record) -> float:
    """Return the typical lag at which the fastest quantity has moved by its standard deviation."""
    lags = [lag for part in _some(record) if (lag := _time_scale(part)) > 0]
    return float(np.median(lags) if lags else np.max(record.ends - record.starts))


def _time_scale(record: Record) -> float:
    """Return the time scale of one experiment, which is at most its length."""
    lags = [record.times[-1] - record.starts[0]]
    for quantity in range(record.values.shape[1]):
        times, values = record.series(quantity)
        if not len(times) or times[-1] == times[0] or np.ptp(values) == 0:
            continue
        grid, step = np.linspace(times[0], times[-1], _RESAMPLED_POINTS, retstep=True)
        even = np.interp(grid, times, values)
        enough = even.var() + min(estimate_noise(times, values) ** 2, 0.3 * even.var())
        for lag in np.unique(np.geomspace(1, _RESAMPLED_POINTS // 2, 80).astype(int)):
            if np.mean((even[lag:] - even[:-lag]) ** 2) >= enough:
                lags.append(lag * step)
                break
    return float(min(lags))


def scales_along(model: Model, at: Conditions, states: np.ndarray, time: float) -> Scales:
    """Return the typical sizes along a trajectory.

    The trajectory may be a first guess with constant hidden states. A state that is constant there
    has the size of its value. A state at zero, and an unknown, gets the size at which it moves some
    other state by that state's size in `time`. An unknown is also large enough to cancel the known
    terms beside it.
    """
    least = np.where(np.isin(model.states, model.hidden_states), _HIDDEN_SPREAD, _LEAST_SPREAD)
    sizes = np.where(np.ptp(states, axis=1) > 0, spread(states, least), np.abs(states[:, 0]))
    n, zero = len(states), np.zeros((len(model.unknowns), len(at.t)))

    def rates(inputs: np.ndarray) -> np.ndarray:
        return equations.known_rates(model, at, inputs[:n], inputs[n:])

    def balance(inputs: np.ndarray, row: int, least: np.ndarray | float = 0.0) -> float:
        """Return the least change in an input that matters to a state whose size is known."""
        moved = inputs + np.eye(len(inputs))[row, :, None]
        with np.errstate(all="ignore"):
            change = np.sqrt(np.mean((rates(moved) - rates(inputs)) ** 2, axis=1))
            needed = np.maximum(sizes, time * least) / (time * change)
        needed = needed[np.isfinite(needed) & (needed > 0)]
        return float(needed.min()) if len(needed) else 0.0

    inputs = np.vstack([states, zero])
    for _ in range(n):
        for row in np.flatnonzero(sizes == 0).tolist():
            driven = time * np.sqrt(np.mean(rates(inputs)[row] ** 2))
            sizes[row] = balance(inputs, row) or (driven if np.isfinite(driven) else 0.0)
    sizes[sizes == 0] = np.exp(np.mean(np.log(sizes[sizes > 0]))) if sizes.any() else 1.0
    inputs[:n] = np.where(states.any(axis=1, keepdims=True), states, sizes[:, None])
    with np.errstate(all="ignore"):
        known = np.nan_to_num(np.abs(rates(inputs).mean(axis=1)), posinf=0.0)
    unknowns = [balance(inputs, n + k, known) or 1.0 for k in range(len(zero))]
    return Scales(time, sizes, np.array(unknowns))


@np.errstate(all="ignore")
def sizes_at_zero(
    model: Model, at: Conditions, states: np.ndarray, time: float, spreads: np.ndarray
) -> dict[str, float]:
    """Return a size for each parameter that is guessed to be 0, and so has none of its own.

    It is the least power of ten at which the parameter moves a state by its size, at the start or
    within `time`, or an observed quantity by its spread. It is 1 if it does nothing by itself.
    A lag has the size of `time`.
    """
    sizes = scales_along(model, at, states, time)
    states = np.where(states.any(axis=1, keepdims=True), states, sizes.states[:, None])
    unknowns = np.outer(sizes.unknowns, np.ones(len(at.t)))

    def effects(estimates: np.ndarray) -> np.ndarray:
        here = at._replace(estimates=estimates)
        moves = time * equations.known_rates(model, here, states, unknowns)
        moves += equations.initial_state(model, here)
        observed = linked(model.noise, equations.observe(model, here, states))
        return np.vstack([moves / sizes.states[:, None], observed / spreads[:, None]])

    def matters(index: int, value: float) -> bool:
        moved = at.estimates + value * np.eye(len(at.estimates))[index, :, None]
        return bool(np.any(np.mean((effects(moved) - effects(at.estimates)) ** 2, axis=1) > 0.1))

    lags = {delay.lag for delay in model.delays}
    return {
        estimate.name: time
        if Name(estimate.name) in lags
        else next((float(size) for size in _DECADES if matters(index, size)), 1.0)
        for index, estimate in enumerate(model.declared)
        if not (estimate.guess or estimate.state)
    }
