"""Whether the doses that lead up to a steady state were enough to reach it."""

import numpy as np

from hode.core.data.points import Points
from hode.core.data.record import Experiment
from hode.core.data.trajectory import Trajectory

# What is left halfway through a run-in is about the root of what is left at its end.
_HALFWAY = 0.03


def run_in_points(experiments: tuple[Experiment, ...], doses: int) -> Points:
    """Return the middle and the end of each run-in, at the same phase of the dosing."""
    shares = np.array([doses // 2, doses]) / doses * (1 - 1e-9)  # just before a dose
    times = [one.start + shares * one.run_in if one.run_in else shares[:0] for one in experiments]
    return Points.of(experiments, times)


def unsettled(solved: Trajectory, sizes: dict[str, float]) -> str | None:
    """Return a quantity that still changes at the end of a run-in, given the size of each."""
    for name, size in sizes.items():
        middle, end = solved.series[name].reshape(-1, 2).T
        if np.any(np.abs(end - middle) > _HALFWAY * np.maximum(np.abs(end), _HALFWAY * size)):
            return name
    return None
