"""One round of multiple shooting: the objective that it minimises and what it leaves behind."""

from typing import NamedTuple

import numpy as np

from hode.core.inference.capacity import minimised
from hode.core.inference.kinks import at_kinks
from hode.core.inference.levenberg_marquardt import Linearised
from hode.core.inference.linearisation import Objective
from hode.core.inference.problem import ADAPTIVE, Fit, Problem
from hode.core.inference.single_shooting import SingleShooting
from hode.core.inference.stiffness import is_stiff
from hode.core.model.parameters import NormalPrior, Parameters
from hode.core.solvers.hybrid import LawFunction

MOST_SUBSTEPS = 64
# More rows call for no finer steps in a fit that only proposes, as of a network or a population.
ROUGH_ROWS = 10
_SUSPECT = 16  # explicit substeps at which stiffness may be the cause
_MOST_KINKS = 4  # times that a round goes on from a kink, each of which may lead to another
_INSTANT = 1e-4  # in time scales: the slack of an interval of length zero
_STEP_ERROR = 0.1  # the sum of squares, in units of the noise, that the fixed steps may be off by


class Round(NamedTuple):
    """The settings of one minimisation.

    `tightness` is the noise divided by the drift that the gaps may add in one time scale.
    """

    tightness: float
    iterations: int
    tolerance: float = 0.02


class Shooting(NamedTuple):
    """A law in a problem, and how its parameters are treated."""

    problem: Problem
    law: LawFunction
    scale: np.ndarray  # (weights,): typical sizes; 0 holds a weight fixed
    prior: NormalPrior | None = None
    shaken: np.ndarray | float = 0.0  # (quantities, nodes): noise that is added to the measurements
    logarithmic: bool = False  # parameters that cannot be negative step in their logarithm
    frozen: Parameters | None = None  # flags
    looseness: np.ndarray | float = 1.0  # (states,): of their gaps
    rows_that_count: float = np.inf  # fewer ask for less accurate steps
    kicks: np.ndarray | float = 0.0  # (states, nodes): a draw of the process noise, standardised

    def run(self, fit: Fit, plan: Round) -> tuple[Fit, Linearised, int]:
        """Return the fit after one round, its last linearisation and the number of steps tried.

        The round is Levenberg-Marquardt at fixed noise sizes. Where it ends with a lag at a kink,
        it goes on with that lag held, and if that gains, with it free again.
        """
        fit, found, steps = self._minimised(fit, plan)
        model = self.problem.model  # among many subjects, some are always at a kink
        for _ in range(
            _MOST_KINKS if model.delays and plan.iterations and not model.effects else 0
        ):
            if not (held := at_kinks(self.problem, fit.parameters)).flat.any():
                break
            frozen = held.map(np.logical_or, self.frozen) if self.frozen else held
            moved, closer, more = self._replace(frozen=frozen)._minimised(fit, plan)
            slight = plan.tolerance * found.merit / self.problem.record.counts.sum()
            if not closer.merit < found.merit - slight:
                break
            fit, found, further = self._minimised(moved, plan)
            steps += more + further
        return fit, found, steps

    def _minimised(self, fit: Fit, plan: Round) -> tuple[Fit, Linearised, int]:
        """Return what `run` does, from one minimisation."""
        problem, limits = self.problem, (plan.iterations, float(plan.tolerance))
        objective = self._objective(fit, plan.tightness)
        if fit.substeps == ADAPTIVE:
            found, steps = SingleShooting(problem, self.law, fit, objective).minimise(*limits)
        else:
            found, steps = minimised(problem, self.law, fit, objective, limits)
        fitted = fit.parameters.with_flat(found.flat)
        return fit._replace(parameters=fitted, nodes=found.nodes), found, int(steps)

    def resolved(self, fit: Fit, plan: Round, most: int = MOST_SUBSTEPS) -> tuple[Fit, Linearised]:
        """Return the fit and linearisation of `run`, at a step size that resolves them.

        It halves the steps and runs again while that changes the residuals. Across a switch, their
        error only halves with them, so a parameter fit that needs the most turns to adaptive ones.
        """
        model = self.problem.model
        while True:
            fit, found, _ = self.run(fit, plan)
            if fit.substeps >= MOST_SUBSTEPS and model.switched and model.few_numbers:
                adaptive, exact, _ = self.run(fit._replace(substeps=ADAPTIVE), plan)
                return (adaptive, exact) if np.isfinite(exact.merit) else (fit, found)
            if fit.substeps >= most or fit.substeps == ADAPTIVE:
                return fit, found
            finer = fit._replace(substeps=2 * fit.substeps)
            check = self.run(finer, plan._replace(iterations=0))[1]
            if np.isfinite(found.merit + check.merit):
                change = check.whitened[..., 0] - found.whitened[..., 0]
                squares = np.sum(found.whitened[..., 0] ** 2) + self._negligible(fit)
                most_rows = min(self.rows_that_count, ROUGH_ROWS if model.effects else np.inf)
                count = min(self.problem.record.counts.sum(), most_rows)
                if np.sum(change**2) <= _STEP_ERROR * squares / count:
                    return fit, found
            elif np.isinf(check.merit):
                return fit, found
            fit = finer

    def with_step_size(self, fit: Fit, tightness: float, most: int = MOST_SUBSTEPS) -> Fit:
        """Return the fit with the finer, implicit or adaptive steps that it needs."""
        plan, problem = Round(tightness, 0), self.problem
        if fit.substeps == ADAPTIVE:
            return fit
        fit, found = self.resolved(fit, plan, most)
        if np.isinf(found.merit) and fit.substeps < _SUSPECT:
            finer, found = self.resolved(fit._replace(substeps=_SUSPECT), plan, most)
            fit = finer if np.isfinite(found.merit) else fit
        if np.isfinite(found.merit) and fit.substeps < _SUSPECT:
            return fit
        explicit = fit
        if not fit.implicit:
            if problem.model.solver != "automatic" or not is_stiff(problem, self.law, fit):
                return fit
            fit, found = self.resolved(fit._replace(substeps=1, implicit=True), plan, most)
        if problem.model.few_numbers and (np.isinf(found.merit) or fit.substeps >= most):
            return fit._replace(substeps=ADAPTIVE)
        return fit if np.isfinite(found.merit) else explicit

    def prior_at(self, fit: Fit) -> NormalPrior:
        """Return the prior. Random effects have the fit's own spreads, without correlation."""
        centre, precision = self.prior or NormalPrior.flat_around(fit.parameters.map(np.zeros_like))
        if self.problem.model.effects:
            widths = self.problem.typical_sizes(fit).per_experiment
            centre = centre._replace(per_experiment=0 * widths)
            precision = precision._replace(per_experiment=widths**-2.0)
        return NormalPrior(centre, precision)

    def _negligible(self, fit: Fit) -> np.ndarray:
        """Return the weighted sum of squares of residuals at the noise floor."""
        observation = self.problem.observation
        return observation.counts @ (self.problem.floor / observation.assumed_sd(fit.noise)) ** 2

    def _objective(self, fit: Fit, tightness: float) -> Objective:
        """Return what a round minimises, with every block of parameters flattened."""
        problem, values = self.problem, fit.parameters
        noise = problem.observation.assumed_sd(fit.noise)
        duration = np.maximum(problem.mesh.length / problem.time_scale, _INSTANT)
        sizes = np.minimum((self.looseness * fit.sizes)[:, None], problem.ceilings)
        unit = problem.noise_level(fit) * sizes * np.sqrt(duration)
        process = problem.observation.structure.process
        jostling = process.relative_sd(fit.nodes) if process else 0.0
        weight, share, persistence, censored = problem.node_noise
        prior = self.prior_at(fit)
        scale = problem.typical_sizes(fit, self.scale).flat
        lower, upper = problem.space.bounds(len(values.law))
        logarithmic = problem.space.logarithmic(len(values.law)).flat > 0
        if self.frozen:
            scale, logarithmic = (
                np.where(self.frozen.flat, 0.0, scale),
                logarithmic & (self.frozen.flat == 0),
            )
        return Objective(
            noise=noise[:, None] / weight,
            share=share,
            persistence=persistence,
            censored=censored,
            dispersion=problem.observation.dispersion,
            shaken=self.shaken + np.zeros(weight.shape),
            slack=(unit * np.maximum(jostling, 1 / tightness)) ** 2,
            kicks=unit * jostling * self.kicks,
            trust=np.float64(min(1.0, max(1 / tightness, process.drift if process else 0) ** 2)),
            centre=prior.centre.flat,
            precision=prior.precision.flat,
            scale=scale,
            lower=lower.flat,
            upper=upper.flat,
            logarithmic=self.logarithmic & logarithmic & (values.flat > 0),
            substeps=np.int32(fit.substeps),
            negligible=self._negligible(fit),
        )
