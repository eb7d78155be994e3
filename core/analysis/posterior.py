"""Draws from the distribution over models: structures by their weights, numbers by refitting.

Each draw is the best fit to the data with a further helping of noise, under a prior whose centre
is drawn too (randomised maximum likelihood; Oliver, He and Reynolds, 1996). That is exact for a
linear model, and unlike a normal approximation it follows a curved ridge of equally good values.
"""

from functools import partial

import numpy as np

from hode.core.data.points import locate
from hode.core.inference.multiple_shooting import Round, Shooting
from hode.core.inference.problem import ADAPTIVE, Fit, Problem
from hode.core.inference.solution import Solution, restarts_at
from hode.core.model.latent import latent_states
from hode.core.model.parameters import Array, NormalPrior
from hode.core.search.population import PopulationRefit
from hode.core.search.ranking import Finalist, Ranking
from hode.core.search.refit import Refit, prepare
from hode.core.tasks import Tasks

DRAWS = 79  # a further one falls between the second lowest and the second highest 95% of the time
_ROUNDS = (Round(30, 8, 0.1), Round(1e4, 8, 0.05))
# With so many times the prior's information in every direction there is no ridge, and a draw lies
# so near the finalist that one round from there finds it.
_PINNED, _NEARBY = 25.0, Round(1e4, 16, 0.05)
# With so many it is normal: a few steps find it, and single shooting is spared its slow refits.
_NORMAL, _LINEAR = 2500.0, Round(1e4, 4, 0.05)
_TOWARDS_BOUND = 0.8  # the share of the way to a bound that a draw's start may go
_SLIP = 4.0  # of a merit, which counts twice the negative log-likelihood
_SAME_COORDINATE = 0.3  # of a latent state's size
_SURE = 3.0  # standard errors from 0; and the largest step in a logarithm
_LOOSEST_SPREAD = (
    0.5  # relative. One that is looser trades against another, and their sum is known.
)
_EXACT = 2.0  # times the noise floor


def draw_models(
    problem: Problem, ranking: Ranking, seed: int, tasks: Tasks
) -> tuple[list[Solution], int]:
    """Return draws from the posterior over models, and how many more could not be fitted.

    There are none where one structure fits exactly.
    """
    weights = ranking.weights * [
        _in_same_coordinates(problem, ranking, x) for x in ranking.finalists
    ]
    shares = np.cumsum(weights) / weights.sum()
    picks = np.searchsorted(shares, (np.arange(DRAWS) + 0.5) / DRAWS)
    if not (picks.any() or problem.model.effects) and np.all(
        ranking.finalists[0].checked.noise < _EXACT * problem.floor
    ):
        return [], 0
    jobs = [(ranking.finalists[pick], [seed, number]) for number, pick in enumerate(picks)]
    draws = tasks(
        "Drawing plausible models", partial(_draw, problem, ranking.variance_inflation), jobs
    )
    return list(filter(None, draws)), sum(draw is None for draw in draws)


def _in_same_coordinates(problem: Problem, ranking: Ranking, rival: Finalist) -> bool:
    """Whether a rival's latent states mean what the winner's do, so that one band can hold both."""
    latent, ours = list(latent_states(problem.model)), ranking.finalists[0].refit.fit
    apart = np.sqrt(np.mean((rival.refit.fit.nodes[latent] - ours.nodes[latent]) ** 2, axis=1))
    return bool(np.all(apart <= _SAME_COORDINATE * ours.sizes[latent]))


def _draw(
    problem: Problem, variance_inflation: float, job: tuple[Finalist, list[int]]
) -> Solution | None:
    """Return one draw of a finalist's numbers, or None if its refit fails."""
    finalist, rng = job[0], np.random.default_rng(job[1])
    shooting, fit = prepare(problem, finalist.refit.freed())
    if problem.model.effects:
        drawn = _of_population(problem, variance_inflation, finalist.refit, fit, rng)
        return Solution(shooting.law, drawn)
    evidence, mesh, best = finalist.refit.evidence, problem.mesh, fit.parameters
    widths, padding = evidence.widths, (0, best.common_size - len(evidence.widths))
    inflation = variance_inflation * problem.bessel_correction(len(widths))
    information = np.r_[np.linalg.svd(evidence.root, compute_uv=False) ** 2, evidence.eigenvalues]
    pinned = information.min(initial=np.inf) / variance_inflation

    def moved(fit: Fit, step: np.ndarray) -> Fit:
        values = best.with_common(best.common + np.pad(step, padding))
        bounds = problem.space.bounds(len(best.law))
        return fit._replace(parameters=values.map(_within, best, *bounds))

    if fit.substeps == ADAPTIVE and pinned > _NORMAL and not problem.model.per_experiment:
        step = evidence.covariance_root(inflation) @ rng.normal(size=len(widths))
        return Solution(shooting.law, moved(fit, step))
    noise = problem.observation.assumed_sd(fit.noise) * np.sqrt(inflation)
    shaken = noise[:, None] * problem.node_noise.draw(rng)
    pull, each = rng.normal(size=len(widths)) / widths, evidence.per_experiment.widths.ravel()
    shifts = np.concatenate([np.pad(widths**2 * pull, padding), each * rng.normal(size=len(each))])
    precision = np.concatenate([np.pad(widths**-2.0, padding), each**-2.0])
    prior = NormalPrior(best.with_flat(best.flat + shifts), best.with_flat(precision))
    shooting = shooting._replace(prior=prior, shaken=shaken, kicks=rng.normal(size=fit.nodes.shape))
    fit = fit._replace(noise=noise)
    if pinned > _PINNED:
        drawn, found, _ = shooting.run(fit, _LINEAR if pinned > _NORMAL else _NEARBY)
        refitted = drawn if np.isfinite(found.merit) else None
    else:
        # Damped steps would hardly move along a ridge, so they start where the prior takes them.
        start = moved(fit, evidence.covariance(variance_inflation) @ pull)
        refitted = _along_a_ridge(shooting, start, fit)
    nodes = [int(locate(problem.nodes, *place)) for place in finalist.checked.solution.restarts]
    return (
        Solution(shooting.law, refitted, restarts_at(mesh, refitted, nodes)) if refitted else None
    )


def _of_population(
    problem: Problem, variance_inflation: float, refit: Refit, fit: Fit, rng: np.random.Generator
) -> Fit:
    """Return a draw of the typical values, the spreads and each subject's effects.

    It is normal, in the logarithm of each number whose sign is sure, and needs no refit.
    """
    evidence, best, subjects = refit.evidence, fit.parameters, problem.record.subjects
    inflation = variance_inflation * problem.bessel_correction(0)
    root, (widths, covariances, follows) = (
        evidence.covariance_root(inflation),
        evidence.per_experiment,
    )
    step, common = root @ rng.normal(size=len(root)), best.common
    values = common[: len(step)]
    signed = (np.abs(values) > _SURE * np.linalg.norm(root, axis=1)) | (values > 0) & (
        problem.space.logarithmic(len(best.law)).common[: len(step)] > 0
    )
    factors = np.exp(np.clip(step / np.where(signed, values, np.inf), -_SURE, _SURE))
    values[:] = np.where(signed, values * factors, values + step)
    variances, axes = np.linalg.eigh(covariances)
    own = (
        np.sqrt(variances.clip(0))
        * rng.normal(size=(problem.record.subject_count, len(widths)))[subjects]
    )
    shifts = np.einsum("eab,eb->ea", axes, own) - follows @ (step / evidence.widths)
    moved = best.with_common(common)._replace(
        per_experiment=best.per_experiment + shifts.T * widths
    )
    errors = (
        refit.errors.of_sd / widths[:, 0]
        if isinstance(refit, PopulationRefit)
        else 0 * widths[:, 0]
    )
    spreads = (
        fit.spreads
        * np.abs(1 + np.minimum(errors, _LOOSEST_SPREAD) * rng.normal(size=len(errors)))[:, None]
    )
    bounds = problem.space.bounds(len(best.law))
    return fit._replace(parameters=moved.map(_within, best, *bounds), spreads=spreads)


def _along_a_ridge(shooting: Shooting, start: Fit, finalist: Fit) -> Fit | None:
    """Return the refit from `start`, or if that loses its way from the finalist's own numbers."""
    worst = shooting.run(finalist, _ROUNDS[-1]._replace(iterations=0))[1].merit + _SLIP
    for drawn in (start, finalist):
        for plan in _ROUNDS:
            drawn, found, _ = shooting.run(drawn, plan)
        if np.isfinite(found.merit) and found.merit <= worst:
            return drawn
    return None


def _within(values: Array, best: Array, lower: Array, upper: Array) -> np.ndarray:
    """Return values kept short of their bounds, since a product could not recover from a zero."""
    return np.clip(values, *(best + _TOWARDS_BOUND * (bound - best) for bound in (lower, upper)))
