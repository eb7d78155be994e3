"""Fitted solutions along one time grid, within the training window and past it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hode.core.data.record import Record
from hode.core.dynamics.points import Points, locate
from hode.core.fit import likelihood
from hode.core.fit.problem import Problem
from hode.core.fit.trajectory import Solution

_POINTS_PER_TIME_SCALE = 12
_POINTS = (300, 5000)  # the least and the most
_FULL_CURVES = 12  # experiments; more share that many points among them
_FEWEST_POINTS = 24


@dataclass(frozen=True)
class Course:
    """Values by name at `points`: states, unknowns and observed quantities. NaN once diverged."""

    points: Points
    series: dict[str, np.ndarray]
    failure: str | None = None

    @property
    def times(self) -> np.ndarray:
        return self.points.time

    def at_rows(self, names: Sequence[str], record: Record) -> np.ndarray:
        """(names, rows) of a record whose times are among the points."""
        rows = locate(self.points, record.experiment, record.times)
        return np.array([self.series[name][rows] for name in names])

    def rmse(self, names: Sequence[str], record: Record) -> float:
        """NaN if the record has no rows."""
        return likelihood.rmse(record, self.at_rows(names, record)) if len(record.times) else np.nan

    def of(self, index: int) -> "Course":
        """One experiment by itself."""
        keep = self.points.experiment == index
        points = Points.of([self.points.experiments[index]], [self.times[keep]])
        return Course(points, {name: x[keep] for name, x in self.series.items()}, self.failure)


def even_times(problem: Problem, ends: np.ndarray) -> list[np.ndarray]:
    """For each experiment, enough times to draw a smooth curve."""
    starts, share = problem.record.starts, min(_FULL_CURVES / len(ends), 1)
    limits = np.maximum(share * np.array(_POINTS), _FEWEST_POINTS)
    counts = np.clip(_POINTS_PER_TIME_SCALE * (ends - starts) / problem.time_scale, *limits)
    return list(map(np.linspace, starts, ends, counts.astype(int)))


def curve_points(even: Sequence[np.ndarray], *records: Record) -> Points:
    """The even times, those of the records' rows, and both sides of each bolus."""
    times = []
    for index, experiment in enumerate(records[0].experiments):
        own, dosed = even[index], experiment.bolus_times
        dosed = dosed[(dosed >= own[0]) & (dosed < own[-1])]
        rows = (record.times[record.slices[index]] for record in records)
        times.append(np.unique(np.concatenate([own, *rows, dosed, np.nextafter(dosed, np.inf)])))
    return Points.of(records[0].experiments, times)


def follow(problem: Problem, points: Points, solution: Solution) -> Course:
    model, path = problem.model, solution.at(problem, points)
    names = [*model.states, *(u.name for u in model.unknowns), *(q.name for q in model.observed)]
    rows = [*path.states, *path.unknowns, *solution.observed(problem, points, path)]
    return Course(points, dict(zip(names, rows, strict=True)), path.failure)


def mean_course(courses: Sequence[Course]) -> Course:
    """The mean over members that have not diverged. It diverges once half of them have."""
    series, first = {}, courses[0]
    for name in first.series:
        stack = np.array([course.series[name] for course in courses])
        alive = np.isfinite(stack)
        mean = np.where(alive, stack, 0.0).sum(axis=0) / np.maximum(alive.sum(axis=0), 1)
        series[name] = np.where(2 * alive.sum(axis=0) > len(courses), mean, np.nan)
    failures = [course.failure for course in courses if course.failure]
    return Course(first.points, series, failures[0] if 2 * len(failures) >= len(courses) else None)
