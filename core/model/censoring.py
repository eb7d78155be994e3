"""The likelihood of a censored value: the probability of its side of the limit (Beal's M3).

A `margin` is how far a prediction lies on the wrong side, and so is negative on the right one.
"""

from collections.abc import Callable
from types import ModuleType

import numpy as np
from scipy.special import log_ndtr

from hode.core.model.parameters import Array

_CERTAIN = 7.0  # standard deviations on the right side, beyond which the probability rounds to 1
_NEWTON_STEPS = 8  # on a convex function, from nearby


def as_residual(margin: Array, xp: ModuleType = np, log_cdf: Callable = log_ndtr) -> Array:
    """Return the residual that costs what a margin does, both in standard deviations.

    Least squares on it is maximum likelihood. Far on the wrong side it is the margin itself.
    """
    return xp.sqrt(-2 * log_cdf(xp.minimum(-margin, _CERTAIN)))


def hazard(margin: np.ndarray) -> np.ndarray:
    """Return the slope of a margin's cost, by the margin in standard deviations."""
    return np.exp(-(margin**2) / 2 - log_ndtr(-margin)) / np.sqrt(2 * np.pi)


def most_likely_sd(squares: float, count: int, margins: np.ndarray) -> float:
    """Return the standard deviation for `count` exact values with these squares, and some limits.

    The negative log-likelihood is convex in its reciprocal (Olsen, 1978).
    """
    precision = np.sqrt(count / (squares + np.sum(np.maximum(margins, 0) ** 2)))
    for _ in range(_NEWTON_STEPS):
        rate = hazard(margins * precision)
        slope = squares * precision - count / precision + margins @ rate
        bend = squares + count / precision**2 + margins**2 @ (rate * (rate - margins * precision))
        precision = np.maximum(precision - slope / bend, precision / 2)
    return float(1 / precision)
