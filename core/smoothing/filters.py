"""Fields with less noise: by a filter that the data choose, by a Gaussian, or by a network."""

from typing import NamedTuple

import numpy as np

from hode.core.config.discovery import Discovery
from hode.core.data.field import Field
from hode.core.data.noise_estimate import estimate_noise
from hode.core.model.system import TIME

_LINES = 200  # along each axis, from which the noise is estimated; it may be loud in only a few
# By the number of axes: the cosine modes along each that share an estimate of power.
_NEIGHBOURS = {1: 9, 2: 5, 3: 3, 4: 3}
_HALF_GAIN = 2.0  # the power, in units of the noise's, at which a mode is halved
_STEEPNESS = 6  # the exponent of the power in the gain
_ROUNDING = 1e-13  # of the largest value


class Filter(NamedTuple):
    """A filter that keeps the cosine modes whose neighbourhood stands above the noise.

    Wiener's filter does the same. This one's edge is steeper, since shrinking the modes that it
    keeps would bias nonlinear terms.
    """

    gain: np.ndarray | None = None  # None where the noise is only rounding

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Return the filtered values."""
        from scipy.fft import dctn, idctn

        if self.gain is None:
            return values
        return idctn(dctn(values, norm="ortho") * self.gain, norm="ortho", overwrite_x=True)


def field_noise_estimate(field: Field, name: str) -> float:
    """Return the standard deviation of an array's white noise, along its smoothest axis."""
    values, estimates = field.arrays[name], []
    for index, points in enumerate(field.axes.values()):
        lines = np.moveaxis(values, index, -1)
        chosen = np.random.default_rng(0).permutation(values.size // len(points))[:_LINES]
        picked = lines[np.unravel_index(chosen, lines.shape[:-1])] if values.ndim > 1 else [lines]
        estimates.append(np.sqrt(np.mean([estimate_noise(points, line) ** 2 for line in picked])))
    return float(min(estimates))


def chosen_filter(field: Field, name: str) -> Filter:
    """Return the filter for an array of a complete field, whose noise is white."""
    return spectral_filter(field.arrays[name], field_noise_estimate(field, name))


def spectral_filter(values: np.ndarray, noise: float, spectrum: np.ndarray | float = 1.0) -> Filter:
    """Return the filter for complete values, whose noise has this relative power in each mode."""
    from scipy.fft import dctn  # these are slow to import, and only `discover` needs them
    from scipy.ndimage import uniform_filter

    if noise <= _ROUNDING * max(values.max(), -values.min()):
        return Filter()
    power = np.minimum((dctn(values, norm="ortho") / noise) ** 2 / spectrum, 1e6)
    around = uniform_filter(power, _NEIGHBOURS[values.ndim])
    ratio = (np.maximum(around, power / 10) / _HALF_GAIN) ** _STEEPNESS
    precision = np.float32 if noise > 1e-4 * values.std() else float
    return Filter((ratio / (1 + ratio)).astype(precision))


def smoothed(discovery: Discovery, field: Field, seed: int) -> Field:
    """Return the field smoothed as `discover.smoothing` says.

    A Gaussian acts in space, or in time where there is none.
    """
    from scipy.ndimage import gaussian_filter

    _, method, width, _ = discovery.differentiation
    arrays = dict(field.arrays)
    for name, values in field.arrays.items():
        if method == "automatic":
            arrays[name] = chosen_filter(field, name)(values)
        elif method == "gaussian":
            widths = [width if axis != TIME or not field.space else 0.0 for axis in field.axes]
            arrays[name] = gaussian_filter(values, widths, mode="nearest")
        elif method == "network" and np.ptp(values) > 0:
            from hode.core.smoothing.neural_surface import network_surface  # it imports optax

            arrays[name] = network_surface(list(field.axes.values()), values, seed)
    return Field(field.axes, arrays)
