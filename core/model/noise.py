"""Noise models: the scale on which a quantity's noise is additive and normal, or nearly so."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import numpy as np

from hode.core.model.parameters import Array

POISSON = 1e-12  # the dispersion at which a negative binomial is Poisson's, to rounding
_LEAST_MEAN = 1e-4  # counts: a mean that would be smaller, or negative, is bent to stay positive
_AT_THE_COUNT = 1e-3  # relative: nearer than this, the deviance is lost in rounding


@dataclass(frozen=True)
class NoiseModel:
    """Normal noise on the values themselves. A subclass puts it on another scale."""

    name: ClassVar[str] = "normal"
    support: ClassVar[str] = "finite"  # what a value must be, for messages
    scale: ClassVar[str] = ""  # what a miss is measured in, if not in the values, for messages
    relative: ClassVar[bool] = False  # small values are known more closely than large ones
    inferred: ClassVar[bool] = False  # its outliers and its structure are found from the data
    # If it is stated to grow with the value: the floors to choose from, in typical values.
    floors: ClassVar[tuple[float, ...]] = ()
    counted: ClassVar[bool] = False  # the values are counts, whose noise follows from their mean
    dispersed: ClassVar[bool] = False  # and from a dispersion, which is estimated

    def link(self, values: Array, xp: ModuleType = np) -> Array:
        """Return the values on the noise's scale. They are not finite outside the support."""
        return values

    def miss(
        self, predicted: Array, target: Array, side: Array, dispersion: Array, xp: ModuleType = np
    ) -> Array:
        """Return how far predictions lie above a `target`, which is on the noise's scale.

        `side` is 1 where the true value is below the target, -1 where it is above, and else 0.
        """
        return self.link(predicted, xp) - target

    def drawn(
        self, level: np.ndarray, sd: np.ndarray, dispersion: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return random measurements of these true values."""
        return level + sd * rng.normal(size=len(level))

    def unit(self, values: np.ndarray) -> np.ndarray:
        """Return how far each value moves for a step of 1 on the noise's scale."""
        return np.ones_like(values)

    def excludes(self, values: np.ndarray) -> np.ndarray:
        """Return which values lie outside the support. A missing value does not."""
        with np.errstate(all="ignore"):
            return ~np.isnan(values) & ~np.isfinite(self.link(values))


@dataclass(frozen=True)
class Automatic(NoiseModel):
    """Noise on the values themselves, whose growth, correlation and outliers the data decide."""

    name = "automatic"
    inferred = True


@dataclass(frozen=True)
class Proportional(NoiseModel):
    """Normal noise whose standard deviation is a share of the fitted value."""

    name = "proportional"
    floors = (1e-6,)


@dataclass(frozen=True)
class Combined(NoiseModel):
    """Normal noise whose variance is the sum of a constant and a proportional one."""

    name = "combined"
    floors = tuple(np.geomspace(1e-4, 100, 61).tolist())


@dataclass(frozen=True)
class LogNormal(NoiseModel):
    """Normal noise on the logarithm."""

    name = "lognormal"
    support = "positive"
    scale = "its logarithm"
    relative = True

    def link(self, values: Array, xp: ModuleType = np) -> Array:
        """Return the logarithms."""
        return xp.log(values)

    def miss(
        self, predicted: Array, target: Array, side: Array, dispersion: Array, xp: ModuleType = np
    ) -> Array:
        """Return the log ratios. A prediction of 0, as before a dose, is below any limit."""
        return xp.log(xp.where((side > 0) & (predicted < 1e-100), 1e-100, predicted)) - target

    def drawn(
        self, level: np.ndarray, sd: np.ndarray, dispersion: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the true values times random factors."""
        return level * np.exp(sd * rng.normal(size=len(level)))

    def unit(self, values: np.ndarray) -> np.ndarray:
        """Return the values, since a step of the logarithm is a relative change."""
        return values


@dataclass(frozen=True)
class Poisson(NoiseModel):
    """Counts. Twice their root has a standard deviation of about 1."""

    name = "poisson"
    support = "a count (a whole number from 0)"
    scale = "standard deviations"
    counted = True

    def link(self, values: Array, xp: ModuleType = np) -> Array:
        """Return twice the roots."""
        return 2 * xp.sqrt(xp.maximum(values, 0))

    def miss(
        self, predicted: Array, target: Array, side: Array, dispersion: Array, xp: ModuleType = np
    ) -> Array:
        """Return the deviance residuals, whose squares add up to twice the lost log-likelihood.

        They are nearly normal, so the probability of a limit is taken from them too, with the
        corrections for continuity and skewness. That is within about 0.02 of the exact one.
        """
        count = xp.round((target / 2) ** 2) - side / 2
        count += xp.abs(side) * (1 + 2 * dispersion * count) / 6
        positive = _LEAST_MEAN / 2 * xp.exp(xp.arcsinh(predicted / _LEAST_MEAN))
        mean = xp.where(count > 0, positive, xp.sqrt(predicted**2 + _LEAST_MEAN**4))
        near, middle = xp.abs(mean - count) < _AT_THE_COUNT * count, (2 * mean + count) / 3
        excess = xp.where(near, 1.0, mean - count)
        half = (count + 1 / dispersion) * xp.log1p(dispersion * excess / (1 + dispersion * count))
        half -= count * xp.log(mean / xp.where(count > 0, count, 1.0))
        precision = xp.where(near, 1 / (middle + dispersion * middle**2), 2 * half / excess**2)
        return (mean - count) * xp.sqrt(precision)

    def drawn(
        self, level: np.ndarray, sd: np.ndarray, dispersion: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Return random counts with these means. Where a mean is unknown, so is the count."""
        means = np.clip(np.nan_to_num(level), 0, 1e15)
        return 0 * level + rng.poisson(rng.gamma(1 / dispersion, dispersion * means))

    def excludes(self, values: np.ndarray) -> np.ndarray:
        """Return which values are no counts."""
        return (values < 0) | (values % 1 > 0)


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """Counts whose variance is the mean plus the dispersion times its square."""

    name = "negative-binomial"
    dispersed = True


NORMAL = NoiseModel()
_KINDS = Automatic(), NORMAL, LogNormal(), Proportional(), Combined(), Poisson(), NegativeBinomial()
NOISE_MODELS = {model.name: model for model in _KINDS}


def misses_of(
    noise: Sequence[NoiseModel],
    predicted: Array,
    target: Array,
    sides: Array | None,
    dispersion: Array,
    xp: ModuleType = np,
) -> Array:
    """Return each quantity's `miss`, as (quantities, points). Beyond a limit it is positive."""
    side = 0 * dispersion if sides is None else sides
    each = (
        one.miss(predicted[j], target[j], side[j], dispersion[j], xp) for j, one in enumerate(noise)
    )
    with np.errstate(all="ignore"):
        misses = xp.stack(list(each))
    return misses if sides is None else xp.where(sides < 0, -misses, misses)


def linked(noise: Sequence[NoiseModel], values: Array, xp: ModuleType = np) -> Array:
    """Return (quantities, points) with each row on the scale of its own noise model."""
    with np.errstate(all="ignore"):
        return xp.stack([model.link(values[j], xp) for j, model in enumerate(noise)])
