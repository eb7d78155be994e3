"""Noise models: the scale on which a quantity's noise is additive and normal."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import numpy as np

from hode.core.model.parameters import Array


@dataclass(frozen=True)
class NoiseModel:
    """Normal noise on the values themselves. A subclass puts it on another scale."""

    name: ClassVar[str] = "normal"
    support: ClassVar[str] = "finite"  # what a value must be, for messages
    relative: ClassVar[bool] = False  # small values are known more closely than large ones
    inferred: ClassVar[bool] = False  # its outliers and its structure are found from the data
    # If it is stated to grow with the value: the floors to choose from, in typical values.
    floors: ClassVar[tuple[float, ...]] = ()

    def link(self, values: Array, xp: ModuleType = np) -> Array:
        """Return the values on the noise's scale. They are not finite outside the support."""
        return values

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
    relative = True

    def link(self, values: Array, xp: ModuleType = np) -> Array:
        """Return the logarithms."""
        return xp.log(values)

    def unit(self, values: np.ndarray) -> np.ndarray:
        """Return the values, since a step of the logarithm is a relative change."""
        return values


NORMAL = NoiseModel()
NOISE_MODELS = {
    model.name: model for model in (Automatic(), NORMAL, LogNormal(), Proportional(), Combined())
}


def linked(noise: Sequence[NoiseModel], values: Array, xp: ModuleType = np) -> Array:
    """Return (quantities, points) with each row on the scale of its own noise model."""
    with np.errstate(all="ignore"):
        return xp.stack([model.link(values[j], xp) for j, model in enumerate(noise)])
