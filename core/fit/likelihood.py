"""Residuals, noise sizes and scores of predictions against measurements."""

import numpy as np

from hode.core.config.model import Model
from hode.core.data.record import Record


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
    return np.sqrt(squares / counts + floor**2)


def neg_log_likelihood(model: Model, record: Record, noise: np.ndarray) -> float:
    """Of the measurements as they were given, with all constants, at the most likely `noise`."""
    value = record.counts @ (np.log(noise) + (1 + np.log(2 * np.pi)) / 2)
    if model.noise == "lognormal":
        value += np.nansum(np.log(record.values))
    return float(value)


def rmse(record: Record, predicted: np.ndarray) -> float:
    """Over all measurements, in the data's units. It is not finite if a prediction is not."""
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.mean((predicted.T - record.values)[record.measured] ** 2)))


def autocorrelation(series: np.ndarray) -> float:
    """Between neighbours, about zero and not about the mean: an offset is a misfit too."""
    squares = series @ series
    return float(series[1:] @ series[:-1] / squares) if squares > 0 else 0.0
