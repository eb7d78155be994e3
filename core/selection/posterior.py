"""Draws from the distribution over models: structures by their weights, numbers by refitting.

Each draw is the best fit to the data with a further helping of noise, under a prior whose centre
is drawn too (randomised maximum likelihood; Oliver, He and Reynolds, 1996). That is exact for a
linear model, and unlike a normal approximation it follows a curved ridge of equally good values.
"""

from functools import partial

import numpy as np

from hode.core.config.model import Estimate
from hode.core.fit.problem import Problem
from hode.core.fit.shooting import Round
from hode.core.fit.tasks import Tasks
from hode.core.fit.trajectory import Solution
from hode.core.selection.ranking import Finalist, Ranking
from hode.core.selection.refit import prepare

DRAWS = 79  # a further one falls between the second lowest and the second highest 95% of the time
_ROUNDS = (Round(30, 8, 0.1), Round(1e4, 8, 0.05))
_TOWARDS_BOUND = 0.8
_EXACT = 2.0  # times the noise floor


def draw_models(problem: Problem, ranking: Ranking, seed: int, tasks: Tasks) -> list[Solution]:
    """There are none where one structure fits the data exactly."""
    shares = np.cumsum(ranking.weights) / ranking.weights.sum()
    picks = np.searchsorted(shares, (np.arange(DRAWS) + 0.5) / DRAWS)
    if not picks.any() and np.all(ranking.finalists[0].checked.noise < _EXACT * problem.floor):
        return []
    jobs = [(ranking.finalists[pick], [seed, number]) for number, pick in enumerate(picks)]
    drawn = tasks("Drawing plausible models", partial(_draw, problem, ranking.redundancy), jobs)
    return list(filter(None, drawn))


def _draw(problem: Problem, redundancy: float, job: tuple[Finalist, list[int]]) -> Solution | None:
    finalist, rng = job[0], np.random.default_rng(job[1])
    shooting, fit = prepare(problem, finalist.refit.freed())
    evidence, mesh = finalist.refit.evidence, problem.mesh
    widths, spare = evidence.widths, (0, len(fit.theta) - len(evidence.widths))
    noise = problem.record.assumed(fit.noise) * np.sqrt(redundancy * problem.inflation(len(widths)))
    shaken = mesh.target + noise[:, None] / mesh.weight * rng.normal(size=mesh.target.shape)
    pull, own = rng.normal(size=len(widths)) / widths, evidence.own.widths.ravel()
    shifts = np.concatenate([np.pad(widths**2 * pull, spare), own * rng.normal(size=len(own))])
    shooting = shooting._replace(
        centre=fit.flat + shifts,
        precision=np.concatenate([np.pad(widths**-2.0, spare), own**-2.0]),
        target=shaken,
    )
    # Damped steps would hardly move along a ridge, so they start where the prior would take them.
    theta = fit.theta + np.pad(evidence.covariance(redundancy) @ pull, spare)
    for index, estimate in enumerate(problem.model.estimates):
        theta[index] = _within(theta[index], fit.theta[index], estimate)
    fit = fit._replace(theta=theta, noise=noise)
    for plan in _ROUNDS:
        fit, found, _ = shooting.run(fit, plan)
        if not np.isfinite(found.merit):
            return None
    return Solution(shooting.law, fit, finalist.checked.solution.restarts)


def _within(value: float, best: float, estimate: Estimate) -> float:
    """Most of the way to a bound at most, since a product could not recover from a zero."""
    bounds = best + _TOWARDS_BOUND * (np.array([estimate.lower, estimate.upper]) - best)
    return float(np.clip(value, *bounds))
