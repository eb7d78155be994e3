"""The observation model: how measurements vary about predictions, and their likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from hode.core.model.noise import NoiseModel, linked
from hode.core.model.noise_structure import NoiseStructure

_CHANCE = 1e-3  # below which residuals exceed their stated standard deviations


@dataclass(frozen=True, eq=False)
class ObservationModel:
    """Normal errors on the scale of each quantity's noise model, with a structure.

    A measurement's standard deviation is its quantity's noise size over its weight. The sizes are
    estimated with each fit, and are passed in as `sizes`.
    """

    noise: tuple[NoiseModel, ...]
    values: np.ndarray  # (rows, quantities); NaN where not measured
    structure: NoiseStructure
    relative_sd: np.ndarray | None = None  # like `values`, on the noise's scale
    stated: tuple[int, ...] = ()  # the quantities whose `relative_sd` is the standard deviation
    level: np.ndarray | None = None  # like `values`: the curve that `structure` refers to

    @classmethod
    def of(
        cls,
        noise: tuple[NoiseModel, ...],
        values: np.ndarray,
        sd: np.ndarray | None = None,
        stated: tuple[int, ...] = (),
    ) -> "ObservationModel":
        """Return the model for measurements whose `stated` quantities have `sd`, in their units."""
        plain = NoiseStructure.plain(len(noise))
        if sd is None:
            return cls(noise, values, plain)
        relative = np.ones(values.shape)
        for j in stated:
            relative[:, j] = sd[:, j] / noise[j].unit(values[:, j])
        return cls(noise, values, plain, relative, stated)

    def with_structure(self, structure: NoiseStructure, level: np.ndarray) -> "ObservationModel":
        """Return this model with another structure, about the curve `level`."""
        relative = np.ones(self.values.shape)
        for j, (growth, _) in enumerate(structure.quantities):
            if j in self.stated and self.relative_sd is not None:
                relative[:, j] = self.relative_sd[:, j]
            elif growth:
                relative[:, j] = growth.relative_sd(level[:, j])
        return replace(self, structure=structure, relative_sd=relative, level=level)

    @property
    def inferred(self) -> list[int]:
        """The quantities whose growth and correlation are left to the data."""
        return [j for j, model in enumerate(self.noise) if model.inferred and j not in self.stated]

    @cached_property
    def measured(self) -> np.ndarray:
        """The mask of the `values` that are not missing."""
        return ~np.isnan(self.values)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of measurements of each quantity."""
        return self.measured.sum(axis=0)

    @cached_property
    def targets(self) -> np.ndarray:
        """The measurements on the noise's scale, as (rows, quantities)."""
        return np.ascontiguousarray(linked(self.noise, self.values.T).T)

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each residual. Each quantity's have a geometric mean of 1."""
        if self.relative_sd is None:
            return np.ones(self.values.shape)
        return self.typical_sd / np.where(self.measured, self.relative_sd, self.typical_sd)

    @cached_property
    def typical_sd(self) -> np.ndarray:
        """The geometric mean of each quantity's `relative_sd`."""
        if self.relative_sd is None:
            return np.ones(len(self.noise))
        logs = np.log(np.where(self.measured, self.relative_sd, 1.0))
        return np.exp(logs.sum(axis=0) / np.maximum(self.counts, 1))

    def assumed_sd(self, sizes: np.ndarray) -> np.ndarray:
        """Return the standard deviations to fit with: those stated, and for the rest `sizes`."""
        if not self.stated:
            return sizes
        return np.where(np.isin(np.arange(len(sizes)), self.stated), self.typical_sd, sizes)

    def residuals(self, predicted: np.ndarray) -> np.ndarray:
        """Return the weighted residuals on the noise's scale, as (quantities, rows).

        They are NaN where nothing was measured, and infinite where nothing was predicted.
        """
        with np.errstate(all="ignore"):
            misses = (linked(self.noise, predicted) - self.targets.T) * self.weights.T
        return np.where(self.measured.T, np.where(np.isfinite(misses), misses, np.inf), np.nan)

    def noise_sizes(self, squares: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """Return the most likely noise sizes for these sums of squares, down to `floor`."""
        return np.sqrt(squares / np.maximum(self.counts, 1) + floor**2)

    def neg_log_likelihood(self, sizes: np.ndarray) -> float:
        """Return minus the log density of the measurements, given the sizes of their residuals.

        It has all constants, and is a density in the units in which the data were given.
        """
        assumed = self.assumed_sd(sizes)
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.where(assumed == sizes, 1.0, (sizes / assumed) ** 2)
        value = self.counts @ (np.log(assumed) + (squares + np.log(2 * np.pi)) / 2)
        return float(value + self._log_units)

    @cached_property
    def _log_units(self) -> float:
        """The log Jacobian that takes a density on the noise's scale to the data's units."""
        units = [model.unit(x) for model, x in zip(self.noise, self.values.T, strict=True)]
        return float(np.nansum(np.log(np.column_stack(units))))

    def overdispersion(self, sizes: np.ndarray) -> np.ndarray:
        """Return each quantity's mean square over its stated variance; 1 if chance explains it."""
        ratio = np.minimum(sizes / self.assumed_sd(sizes), 1e100) ** 2
        return np.where(ratio > chdtri(self.counts, _CHANCE) / self.counts, ratio, 1.0)

    def bessel_correction(self, fitted: int) -> float:
        """Return the noise's variance over that of the residuals, after fitting so many numbers."""
        count = self.counts.sum()
        return 1.0 if len(self.stated) == len(self.noise) else float(count / max(count - fitted, 1))


def autocorrelation(series: np.ndarray) -> float:
    """Return the lag-1 autocorrelation about zero, since an offset is a lack of fit too."""
    squares = series @ series
    return float(series[1:] @ series[:-1] / squares) if squares > 0 else 0.0
