"""Named series along some points. Figures need only this, and so no JAX."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hode.core.data.points import Points, locate
from hode.core.data.record import Record


@dataclass(frozen=True)
class Trajectory:
    """States, unknowns and observed quantities by name, at `points`; NaN once diverged."""

    points: Points
    series: dict[str, np.ndarray]
    failure: str | None = None

    @property
    def times(self) -> np.ndarray:
        """The time of each point."""
        return self.points.time

    def at_rows(self, names: Sequence[str], record: Record) -> np.ndarray:
        """Return the values, as (names, rows), at a record whose times are among the points."""
        rows = locate(self.points, record.experiment, record.times)
        return np.array([self.series[name][rows] for name in names])

    def rmse(self, names: Sequence[str], record: Record) -> float:
        """Return the RMSE against a record, or NaN if it has no rows."""
        return record.rmse(self.at_rows(names, record)) if len(record.times) else np.nan

    def at(self, points: Points) -> "Trajectory":
        """Return the values at some of its points."""
        rows = locate(self.points, points.experiment, points.time)
        return Trajectory(points, {name: x[rows] for name, x in self.series.items()}, self.failure)

    def of(self, index: int) -> "Trajectory":
        """Return the trajectory of one experiment by itself."""
        keep = self.points.experiment == index
        points = Points.of([self.points.experiments[index]], [self.times[keep]])
        return Trajectory(points, {name: x[keep] for name, x in self.series.items()}, self.failure)


def mean_trajectory(trajectories: Sequence[Trajectory]) -> Trajectory:
    """Return the mean of the members that have not diverged. It diverges once half have."""
    series, first = {}, trajectories[0]
    for name in first.series:
        stack = np.array([trajectory.series[name] for trajectory in trajectories])
        alive = np.isfinite(stack)
        mean = np.where(alive, stack, 0.0).sum(axis=0) / np.maximum(alive.sum(axis=0), 1)
        series[name] = np.where(2 * alive.sum(axis=0) > len(trajectories), mean, np.nan)
    failures = [trajectory.failure for trajectory in trajectories if trajectory.failure]
    failure = failures[0] if 2 * len(failures) >= len(trajectories) else None
    return Trajectory(first.points, series, failure)


class LawCurve(NamedTuple):
    """A learned law along one of its arguments."""

    unknown: str
    argument: str
    grid: np.ndarray
    values: np.ndarray
    band: tuple[np.ndarray, np.ndarray] | None
    covered: tuple[float, float]  # by the fit, within the training window
    at_rows: np.ndarray  # the argument wherever something was measured
    held: Mapping[str, float]  # the other arguments


PERCENTILES = (10, 50, 90)


class PredictiveCheck(NamedTuple):
    """One quantity's `PERCENTILES` in bins of time, and where those of a simulated study lie."""

    quantity: str
    times: np.ndarray
    values: np.ndarray  # corrected for their typical predictions
    centres: np.ndarray  # (bins,)
    observed: np.ndarray  # (percentiles, bins)
    lower: np.ndarray  # the same, with `upper` for 95% of the studies
    upper: np.ndarray
