"""The observation model: how measurements vary about predictions, and their likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, log_ndtr

from hode.core.model.censoring import most_likely_sd
from hode.core.model.counts import DISPERSIONS, FIRST_DISPERSION, LARGEST_DEVIANCE, least_cost
from hode.core.model.noise import POISSON, NoiseModel, linked, misses_of
from hode.core.model.noise_structure import NoiseStructure

_CHANCE = 1e-3  # below which residuals exceed their stated standard deviations


class NoiseEstimate(NamedTuple):
    """The most likely noise sizes for some residuals, and the likelihood that they give."""

    sizes: np.ndarray
    neg_log_likelihood: float  # with all constants, in the units in which the data were given


@dataclass(frozen=True, eq=False)
class ObservationModel:
    """Normal errors on the scale of each quantity's noise model, with a structure.

    A measurement's standard deviation is its quantity's noise size over its weight. The sizes are
    estimated with each fit, and are passed in as `sizes`. Counts have deviance residuals, whose
    standard deviation is stated to be 1.
    """

    noise: tuple[NoiseModel, ...]
    values: np.ndarray  # (rows, quantities); NaN where not measured
    structure: NoiseStructure
    dispersion: np.ndarray  # (quantities,): of those that are counts
    censored: np.ndarray | None = None  # as in `Record`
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
        censored: np.ndarray | None = None,
    ) -> "ObservationModel":
        """Return the model for measurements whose `stated` quantities have `sd`, in their units."""
        dispersion = np.array([FIRST_DISPERSION if one.dispersed else POISSON for one in noise])
        model = cls(noise, values, NoiseStructure.plain(len(noise)), dispersion, censored)
        if not (known := tuple(j for j, one in enumerate(noise) if one.counted or j in stated)):
            return model
        relative = np.ones(values.shape)
        for j in stated:
            assert sd is not None
            relative[:, j] = sd[:, j] / noise[j].unit(values[:, j])
        return replace(model, relative_sd=relative, stated=known)

    def with_structure(self, structure: NoiseStructure, level: np.ndarray) -> "ObservationModel":
        """Return this model with another structure, about the curve `level`.

        For a censored value, the noise that matters is that at its limit.
        """
        relative, level = np.ones(self.values.shape), np.where(self.limits, self.values, level)
        for j, (growth, _) in enumerate(structure.quantities):
            if j in self.stated and self.relative_sd is not None:
                relative[:, j] = self.relative_sd[:, j]
            elif growth:
                relative[:, j] = growth.relative_sd(level[:, j])
        return replace(self, structure=structure, relative_sd=relative, level=level)

    def with_likeliest_dispersion(self, predicted: np.ndarray) -> "ObservationModel":
        """Return this model with the dispersions that suit predictions, (quantities, rows)."""
        from scipy.optimize import minimize_scalar  # slow to import

        model, places = self, np.arange(len(self.noise))

        def changed(logarithm: float, j: int) -> ObservationModel:
            return replace(
                model, dispersion=np.where(places == j, np.exp(logarithm), model.dispersion)
            )

        def cost(logarithm: float, j: int) -> float:
            other = changed(logarithm, j)
            return other.estimate_from(other.residuals(predicted), 1e-100).neg_log_likelihood

        for j in (j for j, kind in enumerate(self.noise) if kind.dispersed):
            model = changed(minimize_scalar(cost, bounds=np.log(DISPERSIONS), args=(j,)).x, j)
        return model

    @property
    def inferred(self) -> list[int]:
        """The quantities whose growth and correlation are left to the data."""
        return [j for j, model in enumerate(self.noise) if model.inferred and j not in self.stated]

    @cached_property
    def measured(self) -> np.ndarray:
        """The mask of the `values` that are not missing."""
        return ~np.isnan(self.values)

    @cached_property
    def limits(self) -> np.ndarray:
        """The mask of the `values` that are censored."""
        return self.measured & (False if self.censored is None else self.censored != 0)

    @cached_property
    def exact(self) -> np.ndarray:
        """The mask of the `values` that are neither missing nor censored."""
        return self.measured & ~self.limits

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of each quantity's `exact` values."""
        return self.exact.sum(axis=0)

    @cached_property
    def targets(self) -> np.ndarray:
        """The measurements on the noise's scale, as (rows, quantities)."""
        return np.ascontiguousarray(linked(self.noise, self.values.T).T)

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each residual. Each quantity's exact ones have a geometric mean of 1."""
        if self.relative_sd is None:
            return np.ones(self.values.shape)
        return self.typical_sd / np.where(self.measured, self.relative_sd, self.typical_sd)

    @cached_property
    def typical_sd(self) -> np.ndarray:
        """The geometric mean of each quantity's `relative_sd`."""
        if self.relative_sd is None:
            return np.ones(len(self.noise))
        logs = np.log(np.where(self.exact, self.relative_sd, 1.0))
        return np.exp(logs.sum(axis=0) / np.maximum(self.counts, 1))

    def assumed_sd(self, sizes: np.ndarray) -> np.ndarray:
        """Return the standard deviations to fit with: those stated, and for the rest `sizes`."""
        if not self.stated:
            return sizes
        return np.where(np.isin(np.arange(len(sizes)), self.stated), self.typical_sd, sizes)

    def residuals(self, predicted: np.ndarray) -> np.ndarray:
        """Return the weighted residuals on the noise's scale, as (quantities, rows).

        They are NaN where nothing was measured, and infinite where nothing was predicted. That of
        a censored value is its margin.
        """
        sides = None if self.censored is None else self.censored.T
        with np.errstate(all="ignore"):
            misses = misses_of(self.noise, predicted, self.targets.T, sides, self.dispersion)
            misses *= self.weights.T
        return np.where(self.measured.T, np.where(np.isfinite(misses), misses, np.inf), np.nan)

    @np.errstate(all="ignore")
    def simulated(
        self, predicted: np.ndarray, sizes: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return predictions, (quantities, rows), with independent noise of these sizes."""
        about = replace(self, censored=None).with_structure(self.structure, predicted.T)
        assert about.relative_sd is not None
        sd = about.relative_sd * self.assumed_sd(sizes) / self.typical_sd
        columns = zip(self.noise, predicted, sd.T, self.dispersion, strict=True)
        return np.array([kind.drawn(x, s, dispersion, rng) for kind, x, s, dispersion in columns])

    def violations(self, residuals: np.ndarray) -> np.ndarray:
        """Return `residuals` with 0 for each prediction that is on the right side of its limit."""
        return np.where(self.limits.T, np.maximum(residuals, 0), residuals)

    def noise_sizes(self, squares: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
        """Return the most likely noise sizes for these sums of squares, down to `floor`."""
        return np.sqrt(squares / np.maximum(self.counts, 1) + floor**2)

    def estimate_from(self, residuals: np.ndarray, floor: np.ndarray | float) -> NoiseEstimate:
        """Return the most likely noise for `residuals`, down to `floor`."""
        with np.errstate(over="ignore"):
            squares = np.sum(residuals**2, axis=1, where=self.exact.T)
        return self.estimate(squares, floor, residuals)

    @np.errstate(all="ignore")
    def estimate(
        self, squares: np.ndarray, floor: np.ndarray | float, residuals: np.ndarray | None = None
    ) -> NoiseEstimate:
        """Return the same from the sums of squares of the exact values.

        The `residuals` are needed only for the margins of censored ones.
        """
        misses = self.noise_sizes(squares, floor)
        sizes, of_limits = misses.copy(), 0.0
        for j in np.flatnonzero(self.limits.any(axis=0)).tolist():
            assert residuals is not None
            margins, count = residuals[j, self.limits[:, j]], self.counts[j]
            if j not in self.stated and count:
                sizes[j] = most_likely_sd(count * misses[j] ** 2, count, margins)
            of_limits -= log_ndtr(-margins / self.assumed_sd(sizes)[j]).sum()
        assumed = self.assumed_sd(sizes)
        ratios = np.where(assumed == misses, 1.0, (misses / assumed) ** 2)
        value = self.counts @ (np.log(assumed) + ratios / 2) + of_limits + self.constant
        return NoiseEstimate(sizes, float(np.nan_to_num(value, nan=np.inf, posinf=np.inf)))

    def constants(self, quantity: int) -> np.ndarray:
        """Return what each exact value costs besides its residual and its standard deviation."""
        kind, values = self.noise[quantity], self.values[self.exact[:, quantity], quantity]
        if kind.counted:
            return least_cost(values, self.dispersion[quantity])
        return np.log(np.sqrt(2 * np.pi) * kind.unit(values))

    @cached_property
    def constant(self) -> float:
        """The sum of all `constants`."""
        return float(sum(self.constants(j).sum() for j in range(len(self.noise))))

    def overdispersion(self, sizes: np.ndarray) -> np.ndarray:
        """Return each quantity's mean square over its stated variance; 1 if chance explains it."""
        ratio = np.minimum(sizes / self.assumed_sd(sizes), 1e100) ** 2
        usual = [
            np.inf if k.dispersed else LARGEST_DEVIANCE if k.counted else 1 for k in self.noise
        ]
        return np.where(ratio > usual * chdtri(self.counts, _CHANCE) / self.counts, ratio, 1.0)

    def bessel_correction(self, fitted: int) -> float:
        """Return the noise's variance over that of the residuals, after fitting so many numbers."""
        count = self.counts.sum()
        return 1.0 if len(self.stated) == len(self.noise) else float(count / max(count - fitted, 1))


def autocorrelation(series: np.ndarray) -> float:
    """Return the lag-1 autocorrelation about zero, since an offset is a lack of fit too."""
    squares = series @ series
    return float(series[1:] @ series[:-1] / squares) if squares > 0 else 0.0
