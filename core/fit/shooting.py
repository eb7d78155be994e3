"""One round of multiple shooting: the objective that it minimises and what it leaves behind."""

from typing import NamedTuple

import jax
import numpy as np

from hode.core.config.model import Model
from hode.core.dynamics import system
from hode.core.dynamics.system import Law
from hode.core.fit.descent import Linearised, Objective, descend
from hode.core.fit.problem import Problem

MOST_SUBSTEPS = 64
_INSTANT = 1e-4  # in time scales: the slack of an interval of length zero
_STEP_ERROR = 0.1  # the sum of squares, in units of the noise, that the fixed steps may be off by


class Fit(NamedTuple):
    """Where a fit stands. `theta` is the model's estimates followed by the law's weights."""

    theta: np.ndarray
    nodes: np.ndarray  # (states, nodes)
    noise: np.ndarray  # (quantities,)
    sizes: np.ndarray  # (states,)
    substeps: int = 1


class Round(NamedTuple):
    """`tightness` is the noise divided by the drift that the gaps may add in one time scale."""

    tightness: float
    iterations: int
    tolerance: float = 0.02


class Shooting(NamedTuple):
    """A law in a problem, and how its entries of theta are treated."""

    problem: Problem
    law: Law
    scale: np.ndarray  # (weights,): typical sizes; 0 holds a weight fixed
    centre: np.ndarray | float = 0.0  # (theta,): of a normal prior
    precision: np.ndarray | float = 0.0
    target: np.ndarray | None = None  # in place of the mesh's

    def run(self, fit: Fit, plan: Round) -> tuple[Fit, Linearised, int]:
        """Descend at fixed noise sizes. Also gives the last linearisation and the steps tried."""
        model, mesh = self.problem.model, self.problem.mesh
        mesh = mesh if self.target is None else mesh._replace(target=self.target)
        objective = self._objective(fit, plan.tightness)
        limits = plan.iterations, plan.tolerance
        found, steps = jax.device_get(
            descend(model, self.law, mesh, objective, fit.theta, fit.nodes, *limits)
        )
        return fit._replace(theta=found.theta, nodes=found.nodes), found, int(steps)

    def resolved(self, fit: Fit, plan: Round, most: int = MOST_SUBSTEPS) -> tuple[Fit, Linearised]:
        """Like `run`, but halves the steps and runs again while that changes the residuals."""
        while True:
            fit, found, _ = self.run(fit, plan)
            if fit.substeps >= most:
                return fit, found
            finer = fit._replace(substeps=2 * fit.substeps)
            check = self.run(finer, plan._replace(iterations=0))[1]
            if np.isfinite(found.merit + check.merit):
                change = check.whitened[..., 0] - found.whitened[..., 0]
                squares = np.sum(found.whitened[..., 0] ** 2) + self._negligible(fit)
                if np.sum(change**2) <= _STEP_ERROR * squares / self.problem.record.counts.sum():
                    return fit, found
            elif np.isinf(check.merit):
                return fit, found
            fit = finer

    def _negligible(self, fit: Fit) -> np.ndarray:
        return self.problem.record.counts @ (self.problem.floor / fit.noise) ** 2

    def _objective(self, fit: Fit, tightness: float) -> Objective:
        problem, model = self.problem, self.problem.model
        level = np.exp(np.mean(np.log(fit.noise / problem.spread)))
        duration = np.maximum(problem.mesh.length / problem.time_scale, _INSTANT)
        unbounded = np.full(len(self.scale), np.inf)
        return Objective(
            noise=fit.noise,
            slack=np.outer((level * fit.sizes / tightness) ** 2, duration),
            trust=np.float64(min(1.0, tightness**-2)),
            centre=np.broadcast_to(self.centre, fit.theta.shape),
            precision=np.broadcast_to(self.precision, fit.theta.shape),
            scale=np.concatenate([estimate_scales(model, fit), self.scale]),
            lower=np.concatenate([[e.lower for e in model.estimates], -unbounded]),
            upper=np.concatenate([[e.upper for e in model.estimates], unbounded]),
            substeps=np.int32(fit.substeps),
            negligible=self._negligible(fit),
        )


def estimate_scales(model: Model, fit: Fit) -> np.ndarray:
    """Typical sizes of the estimates: their own, or for an initial value that of its state."""
    sizes = []
    for estimate, value in zip(model.estimates, system.split(model, fit.theta)[0], strict=True):
        if estimate.state:
            sizes.append(fit.sizes[model.states.index(estimate.state)])
        else:
            width = estimate.upper - estimate.lower
            sizes.append(max(abs(value), 0.1 * abs(estimate.guess)) or min(width, 1.0))
    return np.array(sizes)
