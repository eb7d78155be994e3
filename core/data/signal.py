"""Exogenous signals as functions of time: inputs, covariates and rates of infusion."""

from typing import NamedTuple

import numpy as np

from hode.core.data.noise_estimate import estimate_noise
from hode.core.model.equations import cubics_after

INTERPOLATIONS = ("held", "linear", "cubic", "spline")

_SMOOTH = 1e-3  # of its spread: the noise estimate up to which an input is a spline, which can ring
_STEPPED = 0.5  # of its samples equal the one before, where an input is taken to be held


class Signal(NamedTuple):
    """A piecewise cubic in time. Each piece holds until the next, and the last is constant."""

    times: np.ndarray
    pieces: np.ndarray  # (4, times): from the lowest power

    def cubics_at(self, times: np.ndarray) -> np.ndarray:
        """Return the piece that holds from each time on, in powers of the time since then.

        The shape is (4, times).
        """
        index = np.maximum(np.searchsorted(self.times, times, side="right") - 1, 0)
        return cubics_after(self.pieces[:, index], np.maximum(times - self.times[index], 0))


def held(times: np.ndarray, values: np.ndarray) -> Signal:
    """Return the zero-order hold of some samples: each value lasts until the next."""
    changes = np.concatenate([[True], np.diff(values) != 0])
    return Signal(times[changes], np.outer([1, 0, 0, 0], values[changes]))


def choose_interpolation(times: np.ndarray, values: np.ndarray) -> str:
    """Return the interpolation that suits the samples: `held` or `cubic`."""
    if np.ptp(values) == 0:
        return "held"
    stepped = np.mean(np.diff(values) == 0) > _STEPPED
    return "held" if stepped and not _is_smooth(times, values) else "cubic"


def interpolated(times: np.ndarray, values: np.ndarray, kind: str) -> Signal:
    """Return the signal through samples at distinct times: one of `INTERPOLATIONS`.

    `cubic` is the spline too, except that rough samples get cubics that never overshoot.
    """
    if kind == "held" or len(times) == 1:
        return held(times, values)
    signal = Signal(times, np.outer([1.0, 0, 0, 0], values))
    if kind == "linear":
        signal.pieces[1, :-1] = np.diff(values) / np.diff(times)
        return signal
    from scipy.interpolate import CubicSpline, PchipInterpolator  # slow to import

    curve = CubicSpline if kind == "spline" or _is_smooth(times, values) else PchipInterpolator
    signal.pieces[:, :-1] = curve(times, values).c[::-1]
    return signal


def _is_smooth(times: np.ndarray, values: np.ndarray) -> bool:
    """Whether the noise estimate is negligible beside the samples' standard deviation."""
    return bool(estimate_noise(times, values) <= _SMOOTH * values.std())
