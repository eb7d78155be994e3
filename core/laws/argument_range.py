"""What the values of an argument say about the functions that it can stand in."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from hode.core.model.system import TIME

_NEAR_ZERO = 0.005  # of the largest value
_DIP = 0.02  # of the largest value: a fitted state that decays to zero may dip so far below it
_LEAST_ANGLE = 0.05  # radians
_MOST_WAVES = 40  # frequencies on the grid for waves in time
_WAVE_SPACING = 2.0  # radians over the record
_SPECTRAL_PEAKS = 3  # taken from each series


class ArgumentRange:
    """The range of one of the `arguments`, which lie along a trajectory."""

    def __init__(self, name: str, arguments: Mapping[str, np.ndarray]) -> None:
        self._arguments, values = arguments, arguments[name]
        self.low, self.high = float(values.min()), float(values.max())
        self.top, self.span = max(-self.low, self.high), self.high - self.low
        self.is_time, self.varies = name == TIME, self.span > 1e-9 * self.top
        self.is_amount = self.low > -_DIP * self.top
        self.reaches_zero = self.low < _NEAR_ZERO * self.top
        self.has_one_sign = self.low > 0 or self.high < 0
        self.may_be_angle = _LEAST_ANGLE < self.span < len(values) and not self.is_time

    @cached_property
    def frequencies(self) -> list[float]:
        """For the time: a grid of angular frequencies, then the other arguments' spectral peaks."""
        times = self._arguments[TIME]
        waves = np.arange(2, min(_MOST_WAVES, len(times) // 2) + 2)
        grid = (waves * _WAVE_SPACING / self.span).tolist()
        runs = np.split(np.arange(len(times)), 1 + np.flatnonzero(np.diff(times) < 0))
        longest = max(runs, key=len)  # of the experiments
        others = [y[longest] for n, y in self._arguments.items() if n != TIME and len(longest) > 2]
        peaks = (w for y in others for w in spectral_peaks(times[longest], y))
        return grid + sorted({w for w in peaks if w > grid[-1]})


def spectral_peaks(times: np.ndarray, values: np.ndarray) -> list[float]:
    """Return the angular frequencies at which the slope of a series has the most power."""
    even, step = np.linspace(times[0], times[-1], len(times), retstep=True)
    slope, size = np.diff(np.interp(even, times, values)), 8 * len(times)
    power = np.abs(np.fft.rfft((slope - slope.mean()) * np.hanning(len(slope)), size))
    peaks = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] > power[2:]))
    return (2 * np.pi * peaks[np.argsort(-power[peaks])[:_SPECTRAL_PEAKS]] / (size * step)).tolist()
