"""Residuals, noise sizes and scores of predictions against measurements."""

import numpy as np
from scipy.special import chdtri

from hode.core.config.model import Model
from hode.core.data.record import Record

_CHANCE = 1e-3


def residuals(model: Model, record: Record, predicted: np.ndarray) -> np.ndarray:
    """(quantities, rows) on the noise's scale: NaN if not measured, infinite if not predicted."""
    with np.errstate(all="ignore"):
        if model.noise == "lognormal":
            misses = np.log(predicted) - np.log(record.values.T)
        else:
            misses = predicted - record.values.T
        misses = misses * record.weights.T
    return np.where(record.measured.T, np.where(np.isfinite(misses), misses, np.inf), np.nan)


def noise_sizes(squares: np.ndarray, counts: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The most likely standard deviations, given sums of squares. They level off at `floor`."""
    return np.sqrt(squares / np.maximum(counts, 1) + floor**2)


def neg_log_likelihood(model: Model, record: Record, noise: np.ndarray) -> float:
    """Of the measurements as they were given, with all constants.

    `noise` is the size of the residuals, and so the most likely one where none is stated.
    """
    assumed = record.assumed(noise)
    with np.errstate(over="ignore", invalid="ignore"):
        squares = np.where(assumed == noise, 1.0, (noise / assumed) ** 2)
    value = record.counts @ (np.log(assumed) + (squares + np.log(2 * np.pi)) / 2)
    if model.noise == "lognormal":
        value += np.nansum(np.log(record.values))
    return float(value)


def excess(record: Record, noise: np.ndarray) -> np.ndarray:
    """Each quantity's mean square over its stated variance; 1 where chance explains that."""
    ratio = np.minimum(noise / record.assumed(noise), 1e100) ** 2
    return np.where(ratio > chdtri(record.counts, _CHANCE) / record.counts, ratio, 1.0)


def rmse(record: Record, predicted: np.ndarray) -> float:
    """Over all measurements, in the data's units. It is not finite if a prediction is not."""
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.mean((predicted.T - record.values)[record.measured] ** 2)))


def autocorrelation(series: np.ndarray) -> float:
    """Between neighbours, about zero and not about the mean: an offset is a misfit too."""
    squares = series @ series
    return float(series[1:] @ series[:-1] / squares) if squares > 0 else 0.0
