"""Least squares on the adaptive solution itself, for a parameter fit that no fixed step resolves.

A rate that switches off within a hair's breadth, as that of a substrate which runs out, needs steps
that follow the switch. The slopes are finite differences, so this suits a few estimates only.
"""

from functools import lru_cache

import numpy as np

from hode.core.inference.kalman import Gains
from hode.core.inference.levenberg_marquardt import Linearised
from hode.core.inference.linearisation import Objective
from hode.core.inference.problem import Fit, Problem
from hode.core.model import equations
from hode.core.model.noise_structure import decorrelated
from hode.core.solvers.adaptive import SolverSettings, solve
from hode.core.solvers.hybrid import LawFunction

_TOLERANCE, _MOST_STEPS = 1e-8, 5000
_NUDGE = 1e-5  # relative: far above the tolerance


class SingleShooting:
    """One objective, as a function of the parameters alone."""

    def __init__(self, problem: Problem, law: LawFunction, fit: Fit, objective: Objective) -> None:
        self.problem, self.law, self.fit, self.objective = problem, law, fit, objective
        self.free = objective.scale > 0
        self._solved = lru_cache(2)(self._solve)
        self._linearised = lru_cache(2)(self._linearise)

    def minimise(self, iterations: int, tolerance: float) -> tuple[Linearised, int]:
        """Return the best point and the number of steps tried, as Levenberg-Marquardt does."""
        from scipy.optimize import least_squares  # slow to import

        objective, free, start = self.objective, self.free, self.fit.parameters.flat
        if not (iterations and free.any() and np.isfinite(self._linearised(*start).merit)):
            return self._linearised(*start), 0
        root, bounds = np.sqrt(objective.precision), (objective.lower[free], objective.upper[free])

        def whole(values: np.ndarray) -> np.ndarray:
            flat = start.copy()
            flat[free] = values
            return flat

        def residuals(values: np.ndarray) -> np.ndarray:
            flat = whole(values)
            return np.r_[self._solved(*flat)[1].ravel(), root * (flat - objective.centre)]

        def jacobian(values: np.ndarray) -> np.ndarray:
            columns = self._by_experiment(self._linearised(*whole(values)).whitened[..., 1:])
            return np.nan_to_num(np.vstack([columns, np.diag(root)])[:, free], posinf=0, neginf=0)

        found = least_squares(
            residuals,
            np.clip(start[free], *bounds),
            jacobian,
            bounds,
            x_scale=objective.scale[free],
            ftol=max(tolerance / self.problem.record.counts.sum(), _TOLERANCE),
            max_nfev=iterations + 1,
        )
        values = np.choose(found.active_mask + 1, [bounds[0], found.x, bounds[1]])
        return self._linearised(*whole(values)), found.nfev

    def _solve(self, *flat: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the states at the nodes, and the whitened residuals as (nodes, quantities)."""
        problem, objective = self.problem, self.objective
        fit = self.fit._replace(parameters=self.fit.parameters.with_flat(np.array(flat)))
        solver = SolverSettings(fit.sizes, fit.implicit, _TOLERANCE, _MOST_STEPS)
        states = solve(problem.model, self.law, fit.parameters, problem.nodes, solver).states
        residuals = self._residuals(fit, states)
        for j in np.flatnonzero(objective.share):
            rows = problem.mesh.measured[j]
            between = objective.share[j], objective.persistence[j, rows]
            residuals[j, rows] = decorrelated(residuals[j, rows, None], *between)[0][:, 0]
        return states, residuals.T

    def _residuals(self, fit: Fit, states: np.ndarray) -> np.ndarray:
        """Return the weighted residuals of these states, as (quantities, nodes)."""
        problem, objective = self.problem, self.objective
        formulas = equations.observe(problem.model, problem.conditions(fit), states)
        found = objective.residuals(
            problem.model.noise, problem.with_increments(formulas), problem.mesh
        )
        return np.where(problem.mesh.measured, found, 0.0)

    @np.errstate(all="ignore")
    def _linearise(self, *entries: float) -> Linearised:
        """Return the linearisation at a point. Each per-experiment estimate has one column."""
        flat, objective, layout = np.array(entries), self.objective, self.fit.parameters
        states, residuals = self._solved(*flat)
        steps = _NUDGE * np.maximum(np.abs(flat), objective.scale)
        steps = np.where(flat + steps > objective.upper, -steps, steps) + (steps == 0) * _NUDGE
        column = layout.with_flat(np.arange(len(flat)))
        groups = [*column.common[:, None].astype(int), *column.per_experiment]
        table = [residuals]
        for group in groups if np.isfinite(residuals).all() else ():
            moved = self._solve(*flat + steps * np.isin(np.arange(len(flat)), group))[1]
            step = steps[group][self.problem.mesh.experiment % len(group)]
            table.append((moved - residuals) / step[:, None])
        whitened = np.stack(table + [residuals] * (1 + len(groups) - len(table)), axis=2)
        merit = np.sum(residuals**2) + objective.precision @ (flat - objective.centre) ** 2
        merit = merit if np.isfinite(merit + whitened.sum()) else np.inf
        gains = self._gains(self.fit._replace(parameters=layout.with_flat(flat)), states)
        return Linearised(flat, states, merit, gains, whitened)

    def _gains(self, fit: Fit, states: np.ndarray) -> Gains:
        """Return a filter that corrects nothing, and carries nothing from one node to the next."""
        (n, count), objective = states.shape, self.objective
        here, nudges = self._residuals(fit, states), np.diag(_NUDGE * fit.sizes)
        slopes = [(self._residuals(fit, states + x[:, None]) - here) / x.sum() for x in nudges]
        variance = np.ones(here.shape)
        for j in np.flatnonzero(objective.share):  # only their product counts
            rows = self.problem.mesh.measured[j]
            between = objective.share[j], objective.persistence[j, rows]
            half_log = decorrelated(here[j, rows, None], *between)[1]
            variance[j, rows] = np.exp(2 * half_log / rows.sum())
        observation, none = np.transpose(slopes), np.zeros((count, n, n))
        return Gains(none, observation, none, 0 * observation, variance.T)

    def _by_experiment(self, columns: np.ndarray) -> np.ndarray:
        """Return (nodes, quantities, columns) as a matrix with a column for every parameter."""
        common, layout = self.fit.parameters.common_size, self.fit.parameters.per_experiment
        own = self.problem.mesh.experiment[:, None] == np.arange(layout.shape[1])
        local = columns[..., common:, None] * own[:, None, None]
        joined = [columns[..., :common], local.reshape(*columns.shape[:2], layout.size)]
        return np.concatenate(joined, axis=2).reshape(-1, common + layout.size)
