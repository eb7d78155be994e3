"""A record made ready for smoothing and training, which must not see its gross outliers."""

import numpy as np

from hode.core.data.rounding import rounding_step
from hode.core.inference.problem import Problem
from hode.core.smoothing.spikes import spikes

_GROSS = 0.1  # of the range of the central values: a smaller spike waits for a fitted model
_CENTRAL = (0.1, 0.9)  # quantiles


def screened(problem: Problem) -> Problem:
    """Return the problem without its gross spikes. A fitted model may yet take them back."""
    record = problem.record
    central = np.ptp(np.nanquantile(record.values, _CENTRAL, axis=0), axis=0)
    found = spikes_in(problem, record.values, np.ones(record.values.shape), _GROSS * central)
    return Problem.of(problem.model, record.without(found)) if found.any() else problem


def spikes_in(
    problem: Problem, series: np.ndarray, weights: np.ndarray, least: np.ndarray
) -> np.ndarray:
    """Return the mask of the spikes in weighted series that go with the record's values.

    None is smaller than its quantity's `least`, or than rounding can make it. A quantity with a
    named noise model has none, and a limit is none.
    """
    record, found = problem.record, np.zeros(series.shape, bool)
    series = np.where(record.sides == 0, series, np.nan)
    for j in (j for j, model in enumerate(problem.model.noise) if model.inferred):
        smallest = max(least[j], 1.5 * rounding_step(record.as_read[:, j])) * weights[:, j]
        found[:, j] = spikes(record.experiment, record.times, (series * weights)[:, j], smallest)
    return found
