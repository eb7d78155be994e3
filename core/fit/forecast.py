"""Fitted solutions along one time grid, within the training window and past it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hode.core.data.record import Record
from hode.core.fit import likelihood
from hode.core.fit.problem import Problem
from hode.core.fit.trajectory import Solution

_POINTS_PER_TIME_SCALE = 12
_POINTS = (300, 5000)  # the least and the most


@dataclass(frozen=True)
class Course:
    """Values by name at `times`: states, unknowns and observed quantities. NaN once diverged."""

    times: np.ndarray
    series: dict[str, np.ndarray]
    failure: str | None = None

    def rmse(self, names: Sequence[str], record: Record) -> float:
        """Against a record whose times are on the grid; NaN if it has no rows."""
        if not len(record.times):
            return np.nan
        rows = np.searchsorted(self.times, record.times)
        return likelihood.rmse(record, np.array([self.series[name][rows] for name in names]))


def even_times(problem: Problem, until: float) -> np.ndarray:
    """Enough times to draw a smooth curve."""
    start = problem.record.start
    count = int(np.clip(_POINTS_PER_TIME_SCALE * (until - start) / problem.time_scale, *_POINTS))
    return np.linspace(start, until, count)


def follow(problem: Problem, times: np.ndarray, solution: Solution) -> Course:
    model, path = problem.model, solution.at(problem, times)
    names = [*model.states, *(u.name for u in model.unknowns), *(q.name for q in model.observed)]
    rows = [*path.states, *path.unknowns, *solution.observed(problem, path)]
    return Course(times, dict(zip(names, rows, strict=True)), path.failure)


def mean_course(courses: Sequence[Course]) -> Course:
    """The mean over members that have not diverged. It diverges once half of them have."""
    series, first = {}, courses[0]
    for name in first.series:
        stack = np.array([course.series[name] for course in courses])
        alive = np.isfinite(stack)
        mean = np.where(alive, stack, 0.0).sum(axis=0) / np.maximum(alive.sum(axis=0), 1)
        series[name] = np.where(2 * alive.sum(axis=0) > len(courses), mean, np.nan)
    failures = [course.failure for course in courses if course.failure]
    return Course(first.times, series, failures[0] if 2 * len(failures) >= len(courses) else None)
