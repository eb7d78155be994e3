"""Fitted solutions along one time grid, within the training window and past it."""

from collections.abc import Sequence

import numpy as np

from hode.core.data.points import Points
from hode.core.data.record import Experiment, Record
from hode.core.data.trajectory import Trajectory
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution

_POINTS_PER_TIME_SCALE = 12
_POINTS = (300, 5000)  # the least and the most
_FULL_CURVES = 12  # experiments; more share that many points among them
_FEWEST_POINTS = 24  # for one experiment, however many there are


def even_times(problem: Problem, ends: np.ndarray) -> list[np.ndarray]:
    """Return for each experiment enough evenly spaced times to draw a smooth curve."""
    starts, share = problem.record.begins, min(_FULL_CURVES / len(ends), 1)
    limits = np.maximum(share * np.array(_POINTS), _FEWEST_POINTS)
    counts = np.clip(_POINTS_PER_TIME_SCALE * (ends - starts) / problem.time_scale, *limits)
    return list(map(np.linspace, starts, ends, counts.astype(int)))


def curve_points(even: Sequence[np.ndarray], *records: Record) -> Points:
    """Return the even times, those of the records' rows, and both sides of each bolus."""
    times = []
    for index, experiment in enumerate(records[0].experiments):
        rows = (record.times[record.slices[index]] for record in records)
        times.append(curve_times(experiment, even[index], *rows))
    return Points.of(records[0].experiments, times)


def curve_times(experiment: Experiment, grid: np.ndarray, *rows: np.ndarray) -> np.ndarray:
    """Return a grid with further times, and with both sides of each bolus within it."""
    dosed = experiment.bolus_times
    dosed = dosed[(dosed >= grid[0]) & (dosed < grid[-1])]
    return np.unique(np.concatenate([grid, *rows, dosed, np.nextafter(dosed, np.inf)]))


def trajectory_of(
    problem: Problem, points: Points, solution: Solution, rough: bool = False
) -> Trajectory:
    """Return a solution's states, unknowns and observed quantities at the points."""
    model, path = problem.model, solution.at(problem, points, rough)
    names = [*model.states, *(u.name for u in model.unknowns), *(q.name for q in model.observed)]
    rows = [*path.states, *path.unknowns, *solution.observed(problem, points, path)]
    return Trajectory(points, dict(zip(names, rows, strict=True)), path.failure)
