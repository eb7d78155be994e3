"""Whether the doses that lead up to a steady state were enough to reach it."""

from collections.abc import Callable, Sequence

import numpy as np

from hode.core.data.points import Points
from hode.core.data.record import Experiment
from hode.core.data.trajectory import Trajectory
from hode.core.inference.problem import Problem

# What is left halfway through a run-in is about the root of what is left at its end.
_HALFWAY = 0.03


def unsettled(
    problem: Problem,
    experiments: Sequence[Experiment],
    doses: int,
    solve: Callable[[Points], Trajectory],
) -> str | None:
    """Return an observed quantity that still changes after a run-in of so many doses."""
    if not any(one.run_in for one in experiments):
        return None
    shares = np.array([doses // 2, doses]) / doses * (1 - 1e-9)  # each just before a dose
    times = [one.start + shares * one.run_in if one.run_in else shares[:0] for one in experiments]
    solved, sizes = (
        solve(Points.of(experiments, times)),
        np.nanmax(np.abs(problem.record.values), axis=0),
    )
    for (name, _), size in zip(problem.model.observed, sizes, strict=True):
        middle, end = solved.series[name].reshape(-1, 2).T
        if np.any(np.abs(end - middle) > _HALFWAY * np.maximum(np.abs(end), _HALFWAY * size)):
            return name
    return None
