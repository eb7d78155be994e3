"""One round of multiple shooting: the objective that it minimises and what it leaves behind."""

from typing import NamedTuple

import numpy as np

from hode.core.config.model import Estimate, Model
from hode.core.dynamics.system import Law
from hode.core.fit.descent import Linearised, Objective, descend
from hode.core.fit.problem import Fit, Problem
from hode.core.fit.stiffness import is_stiff

MOST_SUBSTEPS = 64
_SUSPECT = 16  # explicit substeps at which stiffness may be the cause
_INSTANT = 1e-4  # in time scales: the slack of an interval of length zero
_STEP_ERROR = 0.1  # the sum of squares, in units of the noise, that the fixed steps may be off by


class Round(NamedTuple):
    """`tightness` is the noise divided by the drift that the gaps may add in one time scale."""

    tightness: float
    iterations: int
    tolerance: float = 0.02


class Shooting(NamedTuple):
    """A law in a problem, and how the entries of `Fit.flat` are treated."""

    problem: Problem
    law: Law
    scale: np.ndarray  # (weights,): typical sizes; 0 holds a weight fixed
    centre: np.ndarray | float = 0.0  # of a normal prior
    precision: np.ndarray | float = 0.0
    target: np.ndarray | None = None  # in place of the mesh's
    geometric: np.ndarray | bool = False  # steps are taken in the logarithm
    frozen: np.ndarray | bool = False
    looseness: np.ndarray | float = 1.0  # (states,): of their gaps
    rows_that_count: float = np.inf  # fewer ask for less accurate steps

    def run(self, fit: Fit, plan: Round) -> tuple[Fit, Linearised, int]:
        """Descend at fixed noise sizes. Also gives the last linearisation and the steps tried."""
        model, mesh = self.problem.model, self.problem.mesh
        mesh = mesh if self.target is None else mesh._replace(target=self.target)
        task = model, fit.implicit, self.law, mesh, self._objective(fit, plan.tightness)
        own = fit.own if model.own else np.zeros((0, 1))
        found, steps = descend(
            *task, fit.theta, own, fit.nodes, plan.iterations, float(plan.tolerance)
        )
        return fit.with_flat(found.theta)._replace(nodes=found.nodes), found, int(steps)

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
                count = min(self.problem.record.counts.sum(), self.rows_that_count)
                if np.sum(change**2) <= _STEP_ERROR * squares / count:
                    return fit, found
            elif np.isinf(check.merit):
                return fit, found
            fit = finer

    def stepped(self, fit: Fit, tightness: float, most: int = MOST_SUBSTEPS) -> Fit:
        """With the steps that it needs where it stands: finer ones, or implicit ones."""
        plan, problem = Round(tightness, 0), self.problem
        fit, found = self.resolved(fit, plan, most)
        if np.isinf(found.merit) and fit.substeps < _SUSPECT:
            finer, found = self.resolved(fit._replace(substeps=_SUSPECT), plan, most)
            fit = finer if np.isfinite(found.merit) else fit
        suspect = (np.isinf(found.merit) or fit.substeps >= _SUSPECT) and not fit.implicit
        if suspect and problem.model.solver == "automatic" and is_stiff(problem, self.law, fit):
            implicit, found = self.resolved(fit._replace(substeps=1, implicit=True), plan, most)
            return implicit if np.isfinite(found.merit) else fit
        return fit

    def _negligible(self, fit: Fit) -> np.ndarray:
        record = self.problem.record
        return record.counts @ (self.problem.floor / record.assumed(fit.noise)) ** 2

    def _objective(self, fit: Fit, tightness: float) -> Objective:
        problem, model, flat = self.problem, self.problem.model, fit.flat
        noise = problem.record.assumed(fit.noise)
        level = np.exp(np.mean(np.log(noise / problem.spread)))
        duration = np.maximum(problem.mesh.length / problem.time_scale, _INSTANT)
        sizes = np.minimum((self.looseness * fit.sizes)[:, None], problem.ceilings)
        unbounded = np.inf + self.scale
        scale = np.concatenate(
            [estimate_scales(model, fit), self.scale, own_scales(model, fit).ravel()]
        )
        return Objective(
            noise=noise,
            slack=(level * sizes / tightness) ** 2 * duration,
            trust=np.float64(min(1.0, tightness**-2)),
            centre=np.broadcast_to(self.centre, flat.shape),
            precision=np.broadcast_to(self.precision, flat.shape),
            scale=np.where(self.frozen, 0.0, scale),
            lower=problem.for_each([e.lower for e in model.estimated], -unbounded),
            upper=problem.for_each([e.upper for e in model.estimated], unbounded),
            geometric=self.geometric & (flat > 0),
            substeps=np.int32(fit.substeps),
            negligible=self._negligible(fit),
        )


def estimate_scales(model: Model, fit: Fit) -> np.ndarray:
    """Typical sizes of the shared estimates."""
    pairs = zip(model.estimates, fit.theta, strict=False)
    return np.array([_scale(model, fit, estimate, value) for estimate, value in pairs])


def own_scales(model: Model, fit: Fit) -> np.ndarray:
    """Likewise of each experiment's own."""
    pairs = zip(model.own, fit.own, strict=True)
    return np.reshape([_scale(model, fit, estimate, row) for estimate, row in pairs], fit.own.shape)


def _scale(model: Model, fit: Fit, estimate: Estimate, values: np.ndarray) -> np.ndarray:
    """The value itself, unless it could be zero. For an initial value, the size of its state."""
    if estimate.state:
        return np.full(np.shape(values), fit.sizes[model.states.index(estimate.state)])
    least = 0.0 if estimate.lower > 0 else 0.1 * abs(estimate.guess)
    sizes = np.maximum(np.abs(values), least)
    return np.where(sizes > 0, sizes, min(estimate.upper - estimate.lower, 1.0))
