"""The adaptive solution that stands for a fit, whole or, on a chaotic record, in segments."""

from dataclasses import dataclass, replace

import numpy as np

from hode.core.dynamics import system
from hode.core.dynamics.solve import Trajectory, solve
from hode.core.dynamics.system import Law
from hode.core.fit import likelihood
from hode.core.fit.problem import Problem
from hode.core.fit.shooting import Fit, Round, Shooting

_FAITHFUL = 1.2  # one trajectory stands for the fit if its noise is at most this many times larger
_CHAOTIC = 1e4  # growth of a small error over the record, beyond which segments are allowed
_SEGMENT_GROWTH = 100.0  # growth at which a new segment starts


@dataclass(frozen=True)
class Solution:
    """A law with its fitted numbers. `restarts` are the nodes at which later segments begin."""

    law: Law
    fit: Fit
    restarts: tuple[int, ...] = ()

    def at(self, problem: Problem, times: np.ndarray) -> Trajectory:
        """At sorted `times`, which may go on past the record."""
        model, node_times = problem.model, problem.mesh.time
        segment = np.searchsorted(node_times[list(self.restarts)], times, side="right")
        parts = []
        for index in np.unique(segment):
            node = self.restarts[index - 1] if index else 0
            initial = self.fit.nodes[:, node] if index else None
            within = times[segment == index]
            arguments = self.fit.theta, node_times[node], within, self.fit.sizes, initial
            parts.append(solve(model, self.law, *arguments))
        return Trajectory(
            times,
            np.hstack([part.states for part in parts]),
            np.hstack([part.unknowns for part in parts]),
            next((part.failure for part in parts if part.failure), None),
        )

    def observed(self, problem: Problem, path: Trajectory) -> np.ndarray:
        estimates = system.split(problem.model, self.fit.theta)[0]
        return system.observe(problem.model, estimates, path.times, path.states)


@dataclass(frozen=True)
class Checked:
    """A solution against the training record."""

    solution: Solution
    residuals: np.ndarray  # (quantities, rows), as `likelihood.residuals` gives them
    noise: np.ndarray
    rmse: float
    failure: str | None


def check(problem: Problem, solution: Solution) -> Checked:
    record = problem.record
    path = solution.at(problem, record.times)
    predicted = solution.observed(problem, path)
    residuals = likelihood.residuals(problem.model, record, predicted)
    with np.errstate(over="ignore"):
        squares = np.nansum(residuals**2, axis=1)
    noise = likelihood.noise_sizes(squares, record.counts, problem.floor)
    failure = path.failure
    if not failure and not np.isfinite(noise).all():
        quantity, row = np.unravel_index(np.nanargmax(np.abs(residuals)), residuals.shape)
        name = problem.model.observed[quantity].name
        what = "not positive" if predicted[quantity, row] <= 0 else "undefined"
        failure = f"the predicted {name} is {what} at t = {record.times[row]:.6g}"
    return Checked(solution, residuals, noise, likelihood.rmse(record, predicted), failure)


def verify(shooting: Shooting, fit: Fit) -> Checked:
    """Solve from the initial values. Use segments only where chaos is why that loses the fit."""
    problem = shooting.problem
    whole = check(problem, Solution(shooting.law, fit))
    if _is_faithful(whole):
        return whole
    transitions = shooting.run(fit, Round(1.0, 0))[1].gains.transition
    scaled = transitions * fit.sizes / fit.sizes[:, None]
    if not _restarts(scaled, _CHAOTIC):
        return whole
    parts = check(problem, replace(whole.solution, restarts=_restarts(scaled, _SEGMENT_GROWTH)))
    return parts if _is_faithful(parts) else whole


def _is_faithful(checked: Checked) -> bool:
    noise = checked.solution.fit.noise
    return not checked.failure and bool(np.all(checked.noise <= _FAITHFUL * noise))


def _restarts(transitions: np.ndarray, growth: float) -> tuple[int, ...]:
    """The nodes at which an error made at the previous one has grown by `growth`."""
    restarts, product = [], np.eye(transitions.shape[1])
    for node in range(1, len(transitions)):
        product = transitions[node] @ product
        if np.abs(product).max() > growth:
            restarts.append(node)
            product = np.eye(len(product))
    return tuple(restarts)
