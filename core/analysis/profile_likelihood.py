"""Profile likelihood intervals: one number is held at ever farther values, the rest refitted."""

import math

import numpy as np
from scipy.special import ndtri, stdtrit

from hode.core.analysis.standard_errors import standard_errors
from hode.core.findings.estimates import ConfidenceInterval, LikelihoodProfile
from hode.core.inference.multiple_shooting import Round, Shooting
from hode.core.inference.noise_update import with_noise_after
from hode.core.inference.population.maximum import maximise
from hode.core.inference.problem import Fit, Problem
from hode.core.search.population import as_fitted
from hode.core.search.ranking import Ranking
from hode.core.search.refit import prepare

_ROUNDS = (Round(30, 8, 0.1), Round(1e4, 20, 1e-3), Round(1e4, 20, 1e-3))
_RISE = 0.4  # of the root of the deviance, that a step aims for
_MOST_STEPS = 30  # to each side
_FARTHEST = 1e4  # times a value's typical size, or its factor if it moves in the logarithm


def profile_likelihood(
    problem: Problem, ranking: Ranking, index: int
) -> tuple[ConfidenceInterval, LikelihoodProfile]:
    """Return the 95% interval and the profile of one entry of the winner's `Parameters.common`."""
    best = float(ranking.finalists[0].refit.parameters.common[index])
    (lower, below), (upper, above) = (_one_side(problem, ranking, index, side) for side in (-1, 1))
    critical = critical_deviance(problem, ranking.finalists[0].refit.parameters.common_size)
    values, deviance = zip(*reversed(below), (best, 0.0), *above, strict=True)
    interval = ConfidenceInterval(lower=lower, upper=upper)
    return interval, LikelihoodProfile(values=values, deviance=deviance, critical=critical)


def critical_deviance(problem: Problem, fitted: int) -> float:
    """Return the deviance at the ends of an interval, after fitting so many common numbers.

    Where the noise is estimated too, this gives Student's interval in a linear model.
    """
    record, correction = problem.record, problem.bessel_correction(fitted)
    count = record.subject_count if problem.model.effects else record.counts.sum()
    if correction == 1:
        return float(ndtri(0.975) ** 2)
    spare = count / correction
    return float(count * np.log1p(stdtrit(spare, 0.975) ** 2 / spare))


def _one_side(
    problem: Problem, ranking: Ranking, index: int, side: int
) -> tuple[float, list[tuple[float, float]]]:
    """Return one end of the interval, or NaN if there is none, and the points on the way."""
    refit = ranking.finalists[0].refit
    shooting, fit = prepare(problem, refit)
    start, size = fit.parameters, refit.evidence.widths[index]
    held = start.with_flat(np.arange(len(start.flat)) == index)
    shooting, best = shooting._replace(frozen=held, logarithmic=True), start.common[index]
    bound = problem.space.bounds(len(start.law))[side > 0].common[index]
    logarithmic = problem.space.logarithmic(len(start.law)).common[index] and best > 0
    size, farthest = (best, math.log(_FARTHEST)) if logarithmic else (size, _FARTHEST)

    def value_at(distance: float) -> float:
        value = best * math.exp(side * distance) if logarithmic else best + side * distance * size
        return float(side * min(side * value, side * bound))

    def refitted(fit: Fit, value: float) -> tuple[Fit, float]:
        moved = np.where(held.flat, value, fit.parameters.flat)
        return _refitted(shooting, fit._replace(parameters=start.with_flat(moved)))

    fit, least = refitted(fit, best)
    limit = math.sqrt(critical_deviance(problem, len(refit.evidence.widths)))
    step = _RISE * min(standard_errors(problem, ranking)[index] / size, 0.5)
    distances, roots = [0.0], [0.0]
    for _ in range(_MOST_STEPS):
        if roots[-1] >= limit or distances[-1] >= farthest or value_at(distances[-1]) == bound:
            break
        moved, likelihood = refitted(fit, value_at(distances[-1] + step))
        root = math.sqrt(max(2 * (likelihood - least) / ranking.variance_inflation, 0))
        if root - roots[-1] > 3 * _RISE:  # too far to interpolate, or the refit lost its way
            step /= 3
            continue
        fit, distances, roots = moved, [*distances, distances[-1] + step], [*roots, root]
        step *= np.clip(_RISE / max(root - roots[-2], 1e-9), 0.5, 3)
    points = [(value_at(x), root**2) for x, root in zip(distances[1:], roots[1:], strict=True)]
    if roots[-1] < limit:
        return (float(bound) if math.isfinite(bound) else math.nan), points
    from scipy.interpolate import PchipInterpolator  # slow to import

    values = [side * value_at(distance) for distance in distances]
    crossing = PchipInterpolator(values, roots).solve(limit, extrapolate=False)[-1]
    return side * float(crossing), points


def _refitted(shooting: Shooting, fit: Fit) -> tuple[Fit, float]:
    """Return the best fit near a start, and its negative log-likelihood; infinite on failure."""
    problem = shooting.problem
    if problem.model.effects:
        maximum = maximise(shooting, fit, fit.effect_sd > 0)
        return (as_fitted(problem, maximum)[0], maximum.modes.value) if maximum else (fit, math.inf)
    for plan in _ROUNDS:
        fit, found = shooting.resolved(fit, plan)
        if not np.isfinite(found.merit):
            return fit, math.inf
        fit, neg_log_likelihood = with_noise_after(problem, fit, found)
    return fit, neg_log_likelihood
