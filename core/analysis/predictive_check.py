"""The visual predictive check: percentiles of the data, beside those of simulated repeats of them.

Each value is scaled by how its typical prediction compares with that of its bin, so that doses and
covariates do not spread it (Bergstrand, Hooker, Wallin and Karlsson, 2011).
"""

import numpy as np

from hode.core.analysis.bands import central_range
from hode.core.data.trajectory import PERCENTILES, PredictiveCheck
from hode.core.inference.held_out import as_typical, with_new_subjects
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution
from hode.core.tasks import Tasks

_REPEATS, _MOST_VALUES = (79, 199), 500_000  # of the study; and simulated in all
_FINEST_BINS, _MOST_BINS, _LEAST_IN_A_BIN = 500, 12, 10  # the first are merged into the second


def predictive_checks(problem: Problem, solution: Solution, tasks: Tasks) -> list[PredictiveCheck]:
    """Return the check of each observed quantity of a population."""

    def predicted(one: Solution) -> np.ndarray:
        return one.observed(problem, problem.rows, one.at(problem, problem.rows, rough=True))

    def repeat(number: int) -> np.ndarray:
        rng = np.random.default_rng(number)
        level = predicted(solution.with_parameters(with_new_subjects(problem, solution.fit, rng)))
        return problem.observation.simulated(level, solution.fit.noise, rng)

    count = int(np.clip(_MOST_VALUES // problem.record.counts.sum(), *_REPEATS))
    repeats = np.array(tasks("Simulating the population", repeat, range(count)))
    typical = predicted(as_typical(problem, solution))
    return [_check(problem, j, typical[j], repeats[:, j]) for j in range(len(typical))]


def _check(problem: Problem, j: int, typical: np.ndarray, repeats: np.ndarray) -> PredictiveCheck:
    """Return the check of one quantity. Data and repeats alike stop at its limits."""
    record = problem.record
    rows, values, sides = record.measured[:, j], record.values[:, j], record.sides[:, j]
    limits = (
        values[rows & (sides > 0)].max(initial=-np.inf),
        values[rows & (sides < 0)].min(initial=np.inf),
    )
    table, typical, times = np.vstack([values, repeats])[:, rows], typical[rows], record.times[rows]
    table = np.clip(table, *limits) if limits[0] < limits[1] else table
    bins, typical = _bins(times), np.clip(typical, *limits)
    for own in (own for own in bins if np.all(typical[own] > 0)):
        table[:, own] *= np.median(typical[own]) / typical[own]
    finite = np.isfinite(table).all(axis=1)
    found = np.stack(
        [np.percentile(table[finite][:, own], PERCENTILES, axis=1).T for own in bins], axis=2
    )
    lower, upper = np.reshape(
        central_range(found[1:].reshape(len(found) - 1, -1)), (2, *found.shape[1:])
    )
    centres = np.array([np.median(times[own]) for own in bins])
    return PredictiveCheck(
        problem.model.observed[j].name, times, table[0], centres, found[0], lower, upper
    )


def _bins(times: np.ndarray) -> list[np.ndarray]:
    """Return the rows of a few bins that are full enough, and part where the times have gaps."""
    shares = np.linspace(0, 1, _FINEST_BINS + 1)[1:]
    ordered, ends = np.sort(times), np.unique(np.quantile(times, shares, method="inverted_cdf"))
    while len(ends) > 1:
        stops = np.searchsorted(ordered, ends, "right")
        sizes = np.diff(stops, prepend=0)
        costs = (sizes[:-1] + sizes[1:]) ** 2 * (ordered[stops[:-1]] - ends[:-1])
        if len(ends) <= _MOST_BINS:
            if not (sparse := np.minimum(sizes[:-1], sizes[1:]) < _LEAST_IN_A_BIN).any():
                break
            costs[~sparse] = np.inf
        ends = np.delete(ends, np.argmin(costs))
    which = np.searchsorted(ends, times)
    return [np.flatnonzero(which == number) for number in range(len(ends))]
