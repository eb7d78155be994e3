"""The adaptive solution that stands for a fit, whole or, on a chaotic record, in segments."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from hode.core.data.points import Points, Restart
from hode.core.inference.mesh import Mesh
from hode.core.inference.multiple_shooting import Round, Shooting
from hode.core.inference.problem import Fit, Problem
from hode.core.model import equations
from hode.core.model.parameters import Parameters
from hode.core.solvers.adaptive import Integration, SolverSettings, solve
from hode.core.solvers.hybrid import LawFunction

_ROUGH, _ROUGH_RANGE = 1e-5, (1e-8, 1e-7)  # a tolerance over the relative noise, and its limits
_ROUGH_STEPS = 20_000  # a forecast that runs away takes all that it is given
_FAITHFUL = 1.2  # one trajectory stands for the fit if its noise is at most this many times larger
_CHAOTIC = 1e4  # growth of a small error over the record, beyond which segments are allowed
_SEGMENT_GROWTH = 100.0  # growth at which a new segment starts


@dataclass(frozen=True)
class Solution:
    """A law with its fitted numbers."""

    law: LawFunction
    fit: Fit
    restarts: Mapping[Restart, np.ndarray] = field(default_factory=dict)  # of later segments

    def solver(self, problem: Problem, rough: bool = False) -> SolverSettings:
        """Return the settings of the adaptive solver for this fit.

        A `rough` solution is only so close that its errors vanish beside the noise, which will do
        for networks, bands and plans.
        """
        sizes = np.minimum(self.fit.sizes, problem.ceilings.min(axis=1))
        if not rough:
            return SolverSettings(sizes, self.fit.implicit)
        noise = problem.observation.assumed_sd(self.fit.noise) / problem.spread
        tolerance = float(np.clip(_ROUGH * noise.min(), *_ROUGH_RANGE))
        return SolverSettings(sizes, self.fit.implicit, tolerance, _ROUGH_STEPS)

    def at(self, problem: Problem, points: Points, rough: bool = False) -> Integration:
        """Return the adaptive solution at the points, which may go on past the record."""
        solver = self.solver(problem, rough)
        return solve(problem.model, self.law, self.fit.parameters, points, solver, self.restarts)

    def with_parameters(self, parameters: Parameters) -> "Solution":
        """Return this solution with other numbers."""
        return replace(self, fit=self.fit._replace(parameters=parameters))

    def observed(self, problem: Problem, points: Points, path: Integration) -> np.ndarray:
        """Return the observed quantities along a path, as (quantities, points)."""

        def formulas(at: Points) -> np.ndarray:
            states = (path if at is points else self.at(problem, at)).states
            return equations.observe(problem.model, problem.conditions(self.fit, at), states)

        return points.observed(problem.model, formulas)


@dataclass(frozen=True)
class CheckedSolution:
    """A solution with its residuals on the training record."""

    solution: Solution
    residuals: np.ndarray  # (quantities, rows), as `ObservationModel.residuals` gives them
    noise: np.ndarray
    rmse: float
    failure: str | None
    stuck: bool = False  # the failure is for too many steps

    def neg_log_likelihood(self, problem: Problem) -> float:
        """Return the negative log-likelihood of the residuals, if they are independent."""
        return problem.observation.estimate_from(self.residuals, problem.floor).neg_log_likelihood

    def misses(self, problem: Problem) -> np.ndarray:
        """Return the RMS of each quantity's unweighted residuals, on the noise's scale."""
        misses = problem.observation.violations(self.residuals).T / problem.observation.weights
        with np.errstate(all="ignore"):
            return np.sqrt(
                np.nanmean(np.where(problem.record.measured, misses, np.nan) ** 2, axis=0)
            )


def check(problem: Problem, solution: Solution) -> CheckedSolution:
    """Return a solution with its residuals and noise sizes, or with why it fails."""
    record = problem.record
    path = solution.at(problem, problem.rows)
    predicted = solution.observed(problem, problem.rows, path)
    residuals = problem.observation.residuals(predicted)
    noise = problem.observation.estimate_from(residuals, problem.floor).sizes
    failure = path.failure
    if not failure and not np.isfinite(noise).all():
        quantity, row = np.unravel_index(np.nanargmax(np.abs(residuals)), residuals.shape)
        name = problem.model.observed[quantity].name
        what = "not positive" if predicted[quantity, row] <= 0 else "undefined"
        failure = f"the predicted {name} is {what} at t = {record.times[row]:.6g}"
    return CheckedSolution(
        solution, residuals, noise, record.rmse(predicted), failure, path.stuck is not None
    )


def verify(shooting: Shooting, fit: Fit) -> CheckedSolution:
    """Return the checked solution of a fit, solved from the initial values.

    It has segments only where chaos is why one trajectory loses the fit.
    """
    problem = shooting.problem
    whole = check(problem, Solution(shooting.law, fit))
    if _is_faithful(whole):
        return whole
    transitions, n = shooting.run(fit, Round(1.0, 0))[1].gains.transition, len(fit.sizes)
    scaled = transitions[:, :n, :n] * fit.sizes / fit.sizes[:, None]
    if not _restarts(problem.mesh, scaled, _CHAOTIC):
        return whole
    restarts = restarts_at(problem.mesh, fit, _restarts(problem.mesh, scaled, _SEGMENT_GROWTH))
    parts = check(problem, replace(whole.solution, restarts=restarts))
    jostled = problem.observation.structure.dependent and not parts.failure
    return parts if jostled or _is_faithful(parts) else whole


def restarts_at(mesh: Mesh, fit: Fit, nodes: Iterable[int]) -> dict[Restart, np.ndarray]:
    """Return the states from which segments start at these nodes."""
    return {(int(mesh.experiment[k]), float(mesh.time[k])): fit.nodes[:, k] for k in nodes}


def _is_faithful(checked: CheckedSolution) -> bool:
    """Whether the adaptive solution is about as close to the data as the fit itself."""
    noise = checked.solution.fit.noise
    return not checked.failure and bool(np.all(checked.noise <= _FAITHFUL * noise))


def _restarts(mesh: Mesh, transitions: np.ndarray, growth: float) -> tuple[int, ...]:
    """Return the nodes at which an error made at the previous restart has grown by `growth`."""
    restarts, product = [], np.eye(transitions.shape[1])
    for node in range(1, len(transitions)):
        product = transitions[node] @ product
        if mesh.restart[node] or np.abs(product).max() > growth:
            if not mesh.restart[node]:
                restarts.append(node)
            product = np.eye(len(product))
    return tuple(restarts)
