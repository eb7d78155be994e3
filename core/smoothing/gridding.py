"""A complete grid from measurements with gaps, or at scattered points.

The fit is Whittaker's smoother, the mean of a Gaussian process: it minimises the squared misses
plus `ratio` * (|u|^2 + sum over the axes of |D^p u|^2 / k^2p), with D^p a high difference and k the
field's own wavenumber along that axis. The penalty is diagonal in a product of each axis's modes,
where it also preconditions conjugate gradients. Held-out measurements choose the `ratio`.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hode.core.data.field import Axes, Samples
from hode.core.solvers.stencils import along, stencil

_ORDER = 4  # of the penalised differences, which is that of the usual highest derivative
_RATIOS = 10.0 ** -np.arange(1, 13)  # of the noise's variance to the field's, tried in turn
_FIRST_RATIOS = (0.01, 0.01)  # of fits that only find the wavenumbers
_HELD_OUT = 0.1  # of the measurements
_OVERFIT = 0.95  # times the held-out misses: a closer fit has begun to follow the noise
_BETTER = 0.95  # times: what a lower ratio must do to those misses to be worth another
_LONGEST_EXACT = 1024  # points of an axis whose modes are computed; a longer one takes cosines
_TUNED_CELLS = 250_000  # of a larger grid, on which the penalty is chosen
_BLOCKS = 30  # of that size, to choose from
_STEPS = (15, 200)  # of conjugate gradients: the fewest that are allowed, and the most
_WORK = 2e7  # grid points times steps, of one solve
_WIDTHS = {1: 8, 2: 6}  # points that interpolate along an axis, by the number of such axes
_LEAST_WIDTH = 4


def resampled(
    values: np.ndarray, old: Axes, new: Axes, periods: Mapping[str, float] | None = None
) -> np.ndarray:
    """Return values interpolated from one grid to another along their last axes."""
    for index, (axis, x) in enumerate(old.items(), -len(old)):
        if not np.array_equal(x, new[axis]):
            matrix = stencil(x, 0, _WIDTHS[1], at=new[axis], period=(periods or {}).get(axis))
            values = along(matrix, values, index)
    return values


def interpolation(axes: Axes, places: Axes) -> sparse.csr_array:
    """Return the matrix from a flattened grid to scattered places."""
    between = [axis for axis, x in axes.items() if not np.isin(places[axis], x).all()]
    count = len(next(iter(places.values())))
    weights, cells = np.ones((count, 1)), np.zeros((count, 1), int)
    for axis, x in axes.items():
        distinct, which = np.unique(places[axis], return_inverse=True)
        own, index = np.ones((len(distinct), 1)), np.searchsorted(x, distinct)[:, None]
        if axis in between:
            matrix = stencil(x, 0, _WIDTHS.get(len(between), _LEAST_WIDTH), at=distinct)
            own, index = (one.reshape(len(distinct), -1) for one in (matrix.data, matrix.indices))
        weights = (weights[:, :, None] * own[which, None]).reshape(count, -1)
        cells = (len(x) * cells[:, :, None] + index[which, None]).reshape(count, -1)
    starts, size = weights.shape[1] * np.arange(count + 1), math.prod(map(len, axes.values()))
    return sparse.csr_array((weights.ravel(), cells.ravel(), starts), shape=(count, size))


class _Modes(NamedTuple):
    """The orthonormal eigenvectors of an axis's penalty, and its eigenvalues."""

    vectors: np.ndarray | None  # None for cosines
    roughness: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> "_Modes":
        """Return the modes of an axis. Unlike cosines, they leave the slope at its ends free."""
        count = len(points)
        if count > _LONGEST_EXACT:
            return cls(None, (2 * np.sin(np.pi * np.arange(count) / (2 * count))) ** (2 * _ORDER))
        rows = stencil(points, _ORDER, _ORDER + 1, at=points[_ORDER // 2 : -_ORDER // 2]).toarray()
        rows *= math.comb(2 * _ORDER, _ORDER) ** 0.5 / np.linalg.norm(rows, axis=1, keepdims=True)
        _, singular, vectors = np.linalg.svd(rows)
        return cls(vectors, np.pad(singular**2, (0, _ORDER)))


class _Penalty(NamedTuple):
    """The numbers of the penalty."""

    ratio: float
    wavenumbers: Sequence[float]  # in radians per cell


def _liveliest_part(samples: Samples, rng: np.random.Generator) -> Samples:
    """Return the block of a large grid in which most happens, among a few."""
    shape, left = list(samples.values.shape), float(_TUNED_CELLS)
    for rank, index in enumerate(np.argsort(shape)):
        shape[index] = min(shape[index], int(left ** (1 / (len(shape) - rank))))
        left /= shape[index]
    corners = rng.integers(np.subtract(samples.values.shape, shape) + 1, size=(_BLOCKS, len(shape)))

    def block(corner: np.ndarray) -> Samples:
        cells = [slice(first, first + count) for first, count in zip(corner, shape, strict=True)]
        pairs = zip(samples.axes.items(), cells, strict=True)
        return Samples({axis: x[own] for (axis, x), own in pairs}, samples.values[*cells])

    def variation(part: Samples) -> tuple[float, int]:
        known = part.values[~np.isnan(part.values)]
        return float(known.var() * len(known)) if len(known) else 0.0, len(known)

    return max(map(block, corners), key=variation)


class Gridding:
    """The smoother of one variable's measurements, tuned to them. It is linear in their values."""

    def __init__(self, samples: Samples, axes: Axes, rng: np.random.Generator) -> None:
        """`axes` are those of the grid, and the samples' own unless they are scattered."""
        from scipy.ndimage import gaussian_filter

        self._shape = tuple(map(len, axes.values()))
        self._modes = [_Modes.of(points) for points in axes.values()]
        self._matrix = interpolation(axes, samples.axes) if samples.scattered else None
        self._steps = int(np.clip(_WORK / math.prod(self._shape), *_STEPS))
        self._used = ~np.isnan(samples.values)
        counts = self._spread(1.0 * self._used)
        spacing = max(counts.mean() ** (-1 / len(axes)), 1.0)  # in cells
        self.density = np.maximum(gaussian_filter(counts, 1.5 * spacing), 0.0)  # for each cell
        self.typical_density = float(np.average(self.density, weights=self.density))
        self.centre = float(np.nanmean(samples.values))
        values = samples.values - self.centre
        if samples.scattered or values.size <= _TUNED_CELLS:
            self._path, start, self._inflation = self._tune(values, 0.5 / spacing, rng)
        else:
            part = _liveliest_part(samples, rng)
            tuned = Gridding(part, part.axes, rng)
            self._path, self._inflation = tuned._path, tuned._inflation
            start = self._approached(values, self._path[:-1])
        self._fit = self._solve(values, self._used, self._path[-1], start)
        fitted = self._to_grid(self._fit)
        misses = (values - self.at_samples(fitted))[self._used]
        self.noise = self._inflation * float(np.sqrt(np.mean(misses**2)))  # of a measurement
        self.completed = self.centre + self._completed(values, fitted)

    def _completed(self, values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Return a fit with its misses spread back onto the grid.

        That undoes the smoother's bias to first order, and leaves about white noise whose variance
        is that of a measurement over the density. So it can stand for a complete noisy field.
        """
        misses = np.where(self._used, values - self.at_samples(fitted), 0.0)
        return fitted + self._spread(misses) / np.maximum(self.density, self.typical_density)

    def error(self, noise: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a draw of the error of `completed`, with this noise at the measurements.

        A random field with the fit's spectrum is sampled like the data, and completed again. So
        the error is as large as the field wherever the measurements say nothing.
        """
        field = self._to_grid(self._fit * rng.choice([-1.0, 1.0], self._shape))
        values = self.at_samples(field) + noise
        return self._completed(values, self._to_grid(self._approached(values, self._path))) - field

    def at_samples(self, values: np.ndarray) -> np.ndarray:
        """Return a grid's values at the places of the measurements."""
        return values if self._matrix is None else self._matrix @ values.ravel()

    def _spread(self, values: np.ndarray) -> np.ndarray:
        """Return the transpose of `at_samples` applied to values."""
        return values if self._matrix is None else (values @ self._matrix).reshape(self._shape)

    def _tune(
        self, values: np.ndarray, wavenumber: float, rng: np.random.Generator
    ) -> tuple[list[_Penalty], np.ndarray, float]:
        """Lower the penalty while that predicts better. Return those up to the best, and its fit.

        Last comes the noise as a multiple of the fit's misses. It is the geometric mean of those
        and the held-out ones.
        """
        held = self._used & (rng.random(values.shape) < _HELD_OUT)
        trained, modes, path = self._used & ~held, np.zeros(self._shape), []
        waves, least, idle = [wavenumber] * len(self._shape), math.inf, 0
        for step, ratio in enumerate([*_FIRST_RATIOS, *_RATIOS], -len(_FIRST_RATIOS)):
            modes = self._solve(values, trained, penalty := _Penalty(ratio, waves), modes)
            fitted = self._to_grid(modes)
            waves = [self._wavenumber(fitted, index) for index in range(fitted.ndim)]
            if step < 0:
                continue
            path.append(penalty)
            misses = np.abs(values - self.at_samples(fitted))  # outliers sway squares too much
            inside, outside = misses[trained], misses[held if held.any() else trained]
            chance = 3 * outside.std() / math.sqrt(len(outside))
            overfits = inside.mean() < _OVERFIT * outside.mean() - chance
            idle = 0 if outside.mean() < _BETTER * least else idle + overfits
            if outside.mean() < least:
                inflation = float(np.mean(outside**2) / (np.mean(inside**2) or 1.0)) ** 0.25
                least, best = outside.mean(), (list(path), modes, inflation)
            if idle > 1:
                break
        return best

    def _approached(self, values: np.ndarray, path: Sequence[_Penalty]) -> np.ndarray:
        """Return the modes of the fit under a path's last penalty. Stiffer ones fill wide gaps."""
        modes = np.zeros(self._shape)
        for penalty in path[::-3][::-1]:
            modes = self._solve(values, self._used, penalty, modes)
        return modes

    def _wavenumber(self, fitted: np.ndarray, index: int) -> float:
        """Return the typical wavenumber along an axis in radians per cell, where there are data."""
        inner = self.density.take(range(1, self._shape[index] - 1), index)
        curvature = np.average(np.diff(fitted, 2, axis=index) ** 2, weights=inner)
        size = np.average(fitted**2, weights=self.density)
        return max((curvature / size) ** 0.25 if size else 0.0, 1 / self._shape[index])

    def _solve(
        self, values: np.ndarray, used: np.ndarray, under: _Penalty, start: np.ndarray
    ) -> np.ndarray:
        """Return the modes of the fit to the `used` values."""
        from scipy.sparse.linalg import LinearOperator, cg

        pairs = zip(self._modes, under.wavenumbers, strict=True)
        penalty = reduce(np.add.outer, (modes.roughness / k ** (2 * _ORDER) for modes, k in pairs))
        penalty = self.typical_density * under.ratio * (1 + penalty)

        def normal(flat: np.ndarray) -> np.ndarray:
            modes = flat.reshape(self._shape)
            seen = self._spread(used * self.at_samples(self._to_grid(modes)))
            return (self._to_modes(seen) + penalty * modes).ravel()

        square, inverse = (start.size, start.size), 1 / (self.typical_density + penalty.ravel())
        solution, _ = cg(
            LinearOperator(square, normal, dtype=float),
            self._to_modes(self._spread(np.where(used, values, 0.0))).ravel(),
            start.ravel(),
            rtol=0.01 * under.ratio**0.75,
            maxiter=self._steps,
            M=LinearOperator(square, lambda flat: inverse * flat, dtype=float),
        )
        return solution.reshape(self._shape)

    def _to_modes(self, values: np.ndarray, back: bool = False) -> np.ndarray:
        """Return a grid's coefficients in the modes, or with `back` the grid of coefficients."""
        from scipy.fft import dct, idct

        for vectors, _ in self._modes:  # each step moves the first axis to the end
            lines = values.reshape(len(values), -1).T
            if vectors is None:
                lines = (idct if back else dct)(lines, norm="ortho")
            else:
                lines = lines @ (vectors if back else vectors.T)
            values = lines.reshape(*values.shape[1:], len(values))
        return values

    def _to_grid(self, modes: np.ndarray) -> np.ndarray:
        """Return the grid that has these coefficients."""
        return self._to_modes(modes, back=True)
