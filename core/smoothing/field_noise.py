"""The noise of a field: its size, its growth with the value, and its correlation."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hode.core.model.noise_structure import Growth
from hode.core.model.variance import GROWTHS, growth_at

VISIBLE = 1e-3  # of a field's spread: less is as likely the error of the solver that made it

_ORDER = 4  # of the differences that remove the signal
_STRIDES = (1, 2, 3, 4, 6, 8, 12)  # in cells, between the points of a difference
_LEVELLED = 0.3  # the power of the stride below which its differences have stopped growing
_REACHED = 0.9  # of their final size: the stride at which they get there is about the length
_LARGEST = 0.5  # of the spread: differences level off at the field's own size too
_UNCORRELATED = 0.1  # a correlation that counts as none
_SHARED = 1.5  # times: what a length, or a size, must exceed that of independent noise by
_LEAST_DIFFERENCES = 50
_SAMPLED = 200_000  # values that any estimate looks at
_CLEAR_GROWTH = 0.05  # nats for each value: as much as sizes that differ by about 60%


class FieldNoise(NamedTuple):
    """The noise of one variable's measurements."""

    sd: float  # the root mean square
    growth: Growth | None = None
    lengths: tuple[float, ...] = ()  # for each axis, the sum of the correlations over all lags
    factor: float = 1.0  # of the growth
    pattern: float = 0.0  # the size of further offsets, which each place keeps along the first axis

    def sizes(self, level: np.ndarray) -> np.ndarray | float:
        """Return the standard deviations at the values that were measured."""
        return self.factor * self.growth.relative_sd(level) if self.growth else self.sd

    def spectrum(self, shape: tuple[int, ...]) -> np.ndarray | float:
        """Return the relative power of each cosine mode, as of an autoregression on each axis."""
        if not (self.lengths or self.pattern):
            return 1.0
        halves = (np.pi * np.arange(count) / (2 * count) for count in shape)
        pairs = zip(self.lengths or [1.0] * len(shape), halves, strict=True)
        each = (n / (np.cos(k) ** 2 + (n * np.sin(k)) ** 2) for n, k in pairs)
        power = reduce(np.multiply.outer, each)
        power[0] += shape[0] * (self.pattern / self.sd) ** 2
        return power

    def draw(self, level: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return further noise at the values that were measured."""
        from scipy.fft import idctn

        noise = rng.normal(size=level.shape)
        if self.lengths or self.pattern:
            noise = idctn(noise * np.sqrt(self.spectrum(level.shape)), norm="ortho")
        noise *= self.sizes(level)
        return noise


def with_growth(noise: FieldNoise, level: np.ndarray, residuals: np.ndarray) -> FieldNoise:
    """Return the noise with any clear growth of the residuals about a smooth `level`."""
    index = np.random.default_rng(0).integers(level.size, size=min(level.size, _SAMPLED))
    index = index[~np.isnan(residuals.flat[index])]
    level, squares = level.flat[index], residuals.flat[index] ** 2 + 1e-300
    costs: dict[Growth | None, float] = {None: math.log(squares.mean()) / 2 - _CLEAR_GROWTH}
    for growth in (growth_at(one, level) for one in GROWTHS):
        sizes = growth.relative_sd(level)
        costs[growth] = math.log(np.mean(squares / sizes**2)) / 2 + np.log(sizes).mean()
    if not (best := min(costs, key=costs.__getitem__)):
        return noise
    sd = max(noise.sd, math.sqrt(squares.mean()))  # a few lines of the grid may miss the loud parts
    factor = sd / np.sqrt(np.mean(best.relative_sd(level) ** 2))
    return noise._replace(sd=sd, growth=best, factor=factor)


def with_correlation(white: FieldNoise, values: np.ndarray, spread: float) -> FieldNoise:
    """Return the noise of a grid with what neighbours share of it, from the sill of its variogram.

    High differences of a smooth field grow steeply with their stride. Those of noise level off
    once the stride is beyond its correlation, and are then a sample of the noise alone, which shows
    its correlation along the other axes. It must fade along every axis, or it could be the field.
    """
    sills = [sill for index in range(values.ndim) if (sill := _sill(values, index))]
    stride, sd, index, own = min(sills, default=(0, 0.0, 0, 0.0))
    if not VISIBLE * spread < sd < _LARGEST * spread:
        return white
    lengths = [
        own if other == index else _length(_differences(values, index, stride, other), other)
        for other in range(values.ndim)
    ]
    if not _SHARED < math.prod(lengths) < math.inf:
        return white
    return FieldNoise(max(sd, white.sd), None, tuple(lengths))


def with_pattern(
    noise: FieldNoise, values: np.ndarray, averaged: float, spread: float
) -> FieldNoise:
    """Return the noise with any fixed pattern: the roughness that the mean over the times keeps.

    The `values` are complete, and the other noise leaves that mean a deviation of `averaged`.
    """
    mean = values.mean(axis=0)
    each = [[_size(mean, index, stride) for stride in (1, 2)] for index in range(mean.ndim)]
    size = min((near for near, far in each if far < _SHARED * near), default=0.0)
    if noise.sd and size > max(_SHARED**2 * averaged, VISIBLE * spread):
        return noise._replace(pattern=math.sqrt(size**2 - averaged**2))
    return noise


def is_exact(values: np.ndarray) -> bool:
    """Whether most of a grid is free of visible noise along some axis."""
    sizes = (_size(values, index, 1, least=1) for index in range(values.ndim))
    return any(size <= VISIBLE * np.nanstd(values) for size in sizes)


def _size(values: np.ndarray, index: int, stride: int, least: int = _LEAST_DIFFERENCES) -> float:
    """Return the size of the differences along an axis, or NaN if there are not the `least`.

    It comes from their median, which ignores sharp features.
    """
    found = _differences(values, index, stride, index)
    found = np.abs(found[~np.isnan(found)])
    return float(np.median(found) / ndtri(0.75)) if len(found) >= least else math.nan


def _differences(values: np.ndarray, index: int, stride: int, also: int) -> np.ndarray:
    """Return high differences along one axis, of unit gain. Other axes but `also` are thinned."""
    others = [k for k in range(values.ndim) if k not in (index, also)]
    step = math.ceil((values.size / _SAMPLED) ** (1 / len(others))) if others else 1
    lines = values[tuple(slice(None, None, step if k in others else 1) for k in range(values.ndim))]
    lines = np.moveaxis(lines, index, 0)
    for _ in range(_ORDER):
        lines = lines[stride:] - lines[:-stride]
    return np.moveaxis(lines, 0, index) / math.sqrt(math.comb(2 * _ORDER, _ORDER))


def _sill(values: np.ndarray, index: int) -> tuple[int, float, int, float] | None:
    """Return the stride at which differences along an axis level off, if they do.

    With it come their size, the axis, and the noise's length.
    """
    sizes: list[float] = []
    for k, stride in enumerate(_STRIDES):
        sizes.append(_size(values, index, stride))
        if k and sizes[k] <= sizes[k - 1] * (stride / _STRIDES[k - 1]) ** _LEVELLED:
            rising = np.maximum.accumulate(sizes)
            length = float(np.interp(_REACHED * sizes[k], rising, _STRIDES[: k + 1]))
            return _STRIDES[k - 1], sizes[k], index, length
    return None


def _length(noise: np.ndarray, index: int) -> float:
    """Return the sum of the correlations over all lags along an axis; infinite if they persist.

    They come from the signs alone, by the arcsine law.
    """
    signs, length = np.sign(np.moveaxis(noise, index, 0)), 1.0
    for lag in range(1, min(2 * _STRIDES[-1], len(signs) // 4)):
        agreement = signs[lag:] * signs[:-lag]
        agreement = agreement[~np.isnan(agreement)]
        if len(agreement) < _LEAST_DIFFERENCES:
            return length
        if (correlation := math.sin(math.pi / 2 * agreement.mean())) < _UNCORRELATED:
            return length
        length += 2 * correlation
    return math.inf
