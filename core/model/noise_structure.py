"""How noise departs from independent errors of one size: growth, correlation and process noise."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cholesky_banded, solve_banded

# The error of rounding is a sawtooth in the true value. Its correlation falls by a factor of e as
# that value moves by this share of a step.
_ROUNDING_MEMORY = 0.15


class Growth(NamedTuple):
    """A standard deviation that grows as a power of the value, down to that at `floor`."""

    floor: float
    power: float  # 1 for proportional noise, and 1/2 for counts

    def relative_sd(self, level: np.ndarray) -> np.ndarray:
        """Return the standard deviation at these values, up to a factor."""
        return np.hypot(self.floor, level) ** self.power


class Correlation(NamedTuple):
    """A share of the variance that persists between measurements, as an autoregressive process.

    It fades with `time` or, if it comes from rounding to a `step`, as the true value moves.
    """

    share: float
    time: float = math.inf
    step: float = math.inf

    @property
    def is_rounding(self) -> bool:
        """Whether it comes from rounding."""
        return self.step < math.inf

    def persistence(self, times: np.ndarray, level: np.ndarray) -> np.ndarray:
        """Return the correlation of the persistent part between successive measurements."""
        moved = np.abs(np.diff(level)) / (_ROUNDING_MEMORY * self.step)
        return np.exp(-np.abs(np.diff(times)) / self.time - moved)


class QuantityNoise(NamedTuple):
    """The structure of one quantity's measurement noise."""

    growth: Growth | None = None
    correlation: Correlation | None = None


class ProcessNoise(NamedTuple):
    """Random kicks to the states, which the dynamics carry forward.

    In one time scale they move each state by `drift` times the measurement noise, where both are
    shares of a typical size. For an amount they grow with this `power` of its value.
    """

    drift: float
    power: float = 0.0

    def relative_sd(self, nodes: np.ndarray) -> np.ndarray:
        """Return the size of the kicks at these states, (states, nodes), against `drift`."""
        sizes = np.abs(nodes)
        means = sizes.mean(axis=1, keepdims=True)
        amounts = (nodes.min(axis=1, keepdims=True) > -0.1 * means) & (means > 0)
        return self.drift * np.where(amounts, sizes / np.where(amounts, means, 1), 1) ** self.power


class NoiseStructure(NamedTuple):
    """One hypothesis about all the noise of a record."""

    quantities: tuple[QuantityNoise, ...]
    process: ProcessNoise | None = None

    @classmethod
    def plain(cls, quantities: int) -> "NoiseStructure":
        """Return independent errors of one size for each quantity."""
        return cls((QuantityNoise(),) * quantities)

    @classmethod
    def from_lists(cls, stored: Any) -> "NoiseStructure":
        """Return the structure whose tuples JSON has turned into lists."""
        quantities, process = stored
        each = (QuantityNoise(g and Growth(*g), c and Correlation(*c)) for g, c in quantities)
        return cls(tuple(each), process and ProcessNoise(*process))

    @property
    def grows(self) -> bool:
        """Whether any quantity's noise grows with its value."""
        return any(one.growth for one in self.quantities)

    @property
    def correlated(self) -> bool:
        """Whether any quantity's measurement noise is correlated."""
        return any(one.correlation for one in self.quantities)

    @property
    def dependent(self) -> bool:
        """Whether a residual says anything about the next."""
        return self.correlated or self.process is not None

    @property
    def drifts(self) -> bool:
        """Whether it is dependent in a way that could stand in for a misfit. Rounding is not."""
        timed = (one.correlation and not one.correlation.is_rounding for one in self.quantities)
        return self.process is not None or any(timed)

    @property
    def independent(self) -> "NoiseStructure":
        """This structure with its growth alone."""
        return NoiseStructure(tuple(QuantityNoise(one.growth) for one in self.quantities))


def decorrelated(
    columns: np.ndarray, share: float, persistence: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the innovations of correlated series, and half the log determinant of the correlation.

    Less `persistence` times its predecessor, each value is correlated with its neighbours alone.
    """
    white, differences = 1 - share, columns.copy()
    differences[1:] -= persistence[1:, None] * columns[:-1]
    variances = share * (1 - persistence**2) + white * (1 + persistence**2)
    factor = cholesky_banded([variances, -white * np.roll(persistence, -1)], lower=True)
    innovations = solve_banded((1, 0), factor, differences, check_finite=False)
    return innovations, float(np.log(factor[0]).sum())


def correlated_draw(share: float, persistence: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a random series of unit variance with this correlation."""
    white, fresh = rng.normal(size=(2, len(persistence)))
    recursion = [np.ones(len(persistence)), -np.roll(persistence, -1)]
    persistent = solve_banded((1, 0), recursion, np.sqrt(1 - persistence**2) * fresh)
    return np.sqrt(share) * persistent + np.sqrt(1 - share) * white
