"""A measured field made complete and filtered, and a way to see what its noise and gaps do."""

import math
from collections.abc import Mapping
from functools import partial, reduce

import numpy as np

from hode.core.data.field import Axes, Field, Samples
from hode.core.data.rounding import rounding_step
from hode.core.model.noise import NORMAL, Automatic, NoiseModel
from hode.core.model.system import TIME
from hode.core.smoothing.field_noise import (
    VISIBLE,
    FieldNoise,
    is_exact,
    with_correlation,
    with_growth,
    with_pattern,
)
from hode.core.smoothing.field_outliers import leaps, stuck
from hode.core.smoothing.filters import field_noise_estimate, spectral_filter
from hode.core.smoothing.gridding import Gridding, interpolation, resampled
from hode.core.tasks import Tasks

_LEAST_LEAP = 0.01  # of the spread: a smaller outlier does no harm
_SPARSE = 0.5  # of the typical density of measurements, as it is at the rim of a wide gap
_EXTREME = 0.05  # of the values at each end, which may all be outliers
_SAMPLED = 20_000  # values, that give the spread
_PASSES = 4  # of judging the outliers on the residuals
_SETTLED = 0.02  # of the outliers, and of the variance: a change that calls for no further pass


class FilteredVariable:
    """One variable without its outliers, with its gaps filled and its noise filtered.

    All that is done on the variable's own points, and only then interpolated to the field's grid.
    """

    def __init__(self, measured: Samples, axes: Axes, kind: NoiseModel, exact: bool) -> None:
        """Values that are `exact` only have their gaps filled."""
        self.measured, self._axes, self._exact = measured, axes, exact
        self._kind, self._own = (
            NORMAL if exact else kind,
            axes if measured.scattered else measured.axes,
        )
        self._gridding: Gridding | None = None
        drawn, robust = _drawn(measured.values), self._kind.inferred
        self.step = rounding_step(drawn) if robust else 0.0
        least = _LEAST_LEAP * np.clip(drawn, *np.quantile(drawn, [_EXTREME, 1 - _EXTREME])).std()
        self._stuck = robust and stuck(measured, least)
        self._set_aside(robust and self._stuck | leaps(measured, axes, least))
        completed, smooth = self._fit()
        for _ in range(_PASSES if robust else 0):
            if (found := self._judged()) is None:
                break
            self._set_aside(found)
            completed, smooth = self._fit()
        self.completed, self.smooth = self._on_grid(completed), self._on_grid(smooth)

    @property
    def count(self) -> int:
        """The number of measurements that count."""
        return int(np.count_nonzero(~np.isnan(self.kept.values)))

    @property
    def is_uniform(self) -> bool:
        """Whether it is known equally well everywhere."""
        return self._gridding is None and self.noise.growth is None

    @property
    def white_noise(self) -> float:
        """The size of the white noise on a complete grid that disturbs wide averages as much."""
        return self.noise.sd * math.sqrt(math.prod(self.noise.lengths) + self._aliased)

    @property
    def density(self) -> np.ndarray:
        """How densely each part of the grid was measured, relative to what is typical."""
        if self._gridding is None:
            return np.ones([1] * len(self._axes))
        return np.clip(self._on_grid(self._gridding.density / self._gridding.typical_density), 0, 1)

    @property
    def never_measured(self) -> np.ndarray:
        """The mask of the cells in space that are always missing, or far from any measurement."""
        if self._gridding is None:
            return np.zeros(1, bool)
        seen = self.density
        if not self.measured.scattered and self._gridding.typical_density > _SPARSE:
            seen = self._on_grid(1.0 * ~np.isnan(self.measured.values))  # even a thin wall
        return (seen.max(axis=0) if TIME in self._axes else seen) < _SPARSE

    def misses(self, solved: np.ndarray) -> Samples:
        """Return by how much values at the first times of the field's grid miss the measurements.

        The miss of an undefined value is infinite.
        """
        axes = self._axes | {TIME: self._axes[TIME][: len(solved)]}
        kept = self.kept
        if len(solved) < len(self._axes[TIME]):
            kept = kept.between(-np.inf, axes[TIME][-1])
        if kept.scattered:
            misses = interpolation(axes, kept.axes) @ solved.ravel() - kept.values
        else:
            misses = resampled(solved, axes, kept.axes) - kept.values
        misses[np.isnan(misses) & ~np.isnan(kept.values)] = np.inf
        return kept._replace(values=misses)

    def error(self, rng: np.random.Generator) -> np.ndarray:
        """Return a draw of the error that the noise and the gaps leave in `smooth`."""
        error = self.noise.draw(self._level, rng)
        if self._gridding:
            error = self._gridding.error(error, rng)
        return self._on_grid(self._filter(error))

    @property
    def _aliased(self) -> float:
        """The variance that sparse sampling adds to each mode, over that of the noise."""
        return 1 / self._gridding.typical_density - 1 if self._gridding else 0.0

    def _set_aside(self, outliers: np.ndarray | bool) -> None:
        """Keep the measurements that are not masked, and the flat indices of the others."""
        self.outliers, self.kept = np.flatnonzero(outliers), self.measured
        if len(self.outliers):
            self.kept = self.kept._replace(values=np.where(outliers, np.nan, self.kept.values))
        self.spread = float(_drawn(self.kept.values).std())

    def _fit(self) -> tuple[np.ndarray, np.ndarray]:
        """Find the noise and the filter. Return the complete values, and the filtered ones."""
        completed = values = self.kept.values
        if self.kept.scattered or np.isnan(values).any():
            self._gridding = Gridding(self.kept, self._own, np.random.default_rng(0))
            completed, self.noise = self._gridding.completed, FieldNoise(self._gridding.noise)
        else:
            self._gridding = None
            alone = Field(self._own, {"": values})
            self.noise = FieldNoise(0.0 if self._exact else field_noise_estimate(alone, ""))
        if self._kind.inferred and not self.kept.scattered and values.ndim > 1:
            self.noise = with_correlation(self.noise, values, self.spread)
            if TIME in self._own:
                averaged = self.white_noise / math.sqrt(len(completed))
                self.noise = with_pattern(self.noise, completed, averaged, self.spread)
        if self.step**2 / 12 > self.noise.sd**2:
            self.noise = self.noise._replace(sd=self.step / math.sqrt(12))  # flat parts hide it
        power = self.noise.spectrum(completed.shape) + self._aliased
        self._filter = spectral_filter(completed, self.noise.sd, power)
        smooth = self._filter(completed)
        self._level = self._gridding.at_samples(smooth) if self._gridding else smooth
        if self._kind != NORMAL and self.noise.sd > VISIBLE * self.spread:
            self.noise = with_growth(self.noise, self._level, values - self._level)
        return completed, smooth

    def _judged(self) -> np.ndarray | None:
        """Return the mask of the outliers among the residuals, or None if that changes little."""
        sizes = self.noise.sizes(self._level) / self.noise.sd if self.noise.growth else 1.0
        found = leaps(self.measured, self._axes, _LEAST_LEAP * self.spread, self._level, sizes)
        now = np.flatnonzero(found := found | self._stuck)
        added, taken_back = np.setdiff1d(now, self.outliers), np.setdiff1d(self.outliers, now)
        residuals = self.measured.values.flat[added] - self._level.flat[added]
        harm = np.sum(residuals**2) > _SETTLED * self.count * self.noise.sd**2
        few = len(added) + len(taken_back) <= _SETTLED * len(now)
        return None if few and not harm else found

    def _on_grid(self, values: np.ndarray) -> np.ndarray:
        """Return values on the variable's own grid at the points of the field's."""
        shape = [len(x) if axis in self._own else 1 for axis, x in self._axes.items()]
        values = np.ascontiguousarray(resampled(values, self._own, self._axes)).reshape(shape)
        return np.broadcast_to(values, tuple(map(len, self._axes.values())))


def _drawn(values: np.ndarray) -> np.ndarray:
    """Return a sample of the values that were measured."""
    known = values[~np.isnan(values)]
    return known[np.random.default_rng(0).integers(len(known), size=_SAMPLED)]


class FilteredField:
    """A field whose variables are each complete, and have passed the filter that they choose."""

    def __init__(self, measured: Field, kinds: Mapping[str, NoiseModel], tasks: Tasks) -> None:
        """`kinds` are the noise models of the variables. That of any other is automatic."""
        found = tasks("Filtering the noise", partial(_filtered, measured, kinds), measured.names)
        self.variables = dict(zip(measured.names, found, strict=True))
        self.field = Field(measured.axes, {n: x.smooth for n, x in self.variables.items()})
        self.completed = Field(measured.axes, {n: x.completed for n, x in self.variables.items()})

    @property
    def never_measured(self) -> np.ndarray:
        """The mask of the cells in space at which some variable was never measured."""
        return reduce(np.logical_or, (one.never_measured for one in self.variables.values()))

    def perturbed(self, rng: np.random.Generator) -> Field:
        """Return the filtered field with as much error again."""
        arrays = {name: one.smooth + one.error(rng) for name, one in self.variables.items()}
        return Field(self.field.axes, arrays)


def _filtered(field: Field, kinds: Mapping[str, NoiseModel], name: str) -> FilteredVariable:
    """Return one variable of a field, filtered.

    One that has no noise model is given: without noise, a leap in it is a point source or a wall.
    """
    samples = field.samples(name)
    exact = name not in kinds and not samples.scattered and is_exact(samples.values)
    return FilteredVariable(samples, field.axes, kinds.get(name, Automatic()), exact)
