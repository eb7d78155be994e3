"""The adaptive solution that stands for a fit, whole or, on a chaotic record, in segments."""

from dataclasses import dataclass, replace

import numpy as np

from hode.core.data.points import Points
from hode.core.dynamics import system
from hode.core.dynamics.solve import Solver, Trajectory, solve
from hode.core.dynamics.system import Law
from hode.core.fit import likelihood
from hode.core.fit.mesh import Mesh
from hode.core.fit.problem import Fit, Problem
from hode.core.fit.shooting import Round, Shooting

_FAITHFUL = 1.2  # one trajectory stands for the fit if its noise is at most this many times larger
_CHAOTIC = 1e4  # growth of a small error over the record, beyond which segments are allowed
_SEGMENT_GROWTH = 100.0  # growth at which a new segment starts


@dataclass(frozen=True)
class Solution:
    """A law with its fitted numbers. `restarts` are the nodes at which later segments begin."""

    law: Law
    fit: Fit
    restarts: tuple[int, ...] = ()

    def solver(self, problem: Problem) -> Solver:
        return Solver(np.minimum(self.fit.sizes, problem.ceilings.min(axis=1)), self.fit.implicit)

    def at(self, problem: Problem, points: Points) -> Trajectory:
        """They may go on past the record."""
        mesh, fit = problem.mesh, self.fit
        starts = {(mesh.experiment[k], mesh.time[k]): fit.nodes[:, k] for k in self.restarts}
        solver = self.solver(problem)
        return solve(problem.model, self.law, fit.theta, fit.own, points, solver, starts)

    def observed(self, problem: Problem, points: Points, path: Trajectory) -> np.ndarray:
        return system.observe(problem.model, problem.setting(self.fit, points), path.states)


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
    path = solution.at(problem, problem.rows)
    predicted = solution.observed(problem, problem.rows, path)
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
    if not _restarts(problem.mesh, scaled, _CHAOTIC):
        return whole
    restarts = _restarts(problem.mesh, scaled, _SEGMENT_GROWTH)
    parts = check(problem, replace(whole.solution, restarts=restarts))
    return parts if _is_faithful(parts) else whole


def _is_faithful(checked: Checked) -> bool:
    noise = checked.solution.fit.noise
    return not checked.failure and bool(np.all(checked.noise <= _FAITHFUL * noise))


def _restarts(mesh: Mesh, transitions: np.ndarray, growth: float) -> tuple[int, ...]:
    """The nodes at which an error made at the previous one has grown by `growth`."""
    restarts, product = [], np.eye(transitions.shape[1])
    for node in range(1, len(transitions)):
        product = transitions[node] @ product
        if mesh.restart[node] or np.abs(product).max() > growth:
            restarts += [] if mesh.restart[node] else [node]
            product = np.eye(len(product))
    return tuple(restarts)
