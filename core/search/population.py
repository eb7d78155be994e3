"""A candidate of a population, fitted by its marginal likelihood.

The search ranks by a linearised one, which is quick. The finalists get this one.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hode.core.inference.multiple_shooting import Shooting
from hode.core.inference.population.density import Costs
from hode.core.inference.population.laplace import covariance_slopes
from hode.core.inference.population.maximum import Maximum, maximise
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.schur_complement import PerExperimentPosterior
from hode.core.model.noise import NORMAL
from hode.core.model.observation import ObservationModel
from hode.core.search.evidence import variance_inflation_of
from hode.core.search.refit import Refit, prepare
from hode.core.solvers.hybrid import varying_weights
from hode.core.solvers.tape import Tape

_WORTH_A_SPREAD = 1.0  # nats, as in Akaike's criterion
_IDLE_LIMIT = 2.0  # standard deviations on its right side, beyond which a limit tells nothing
_DOUBTFUL = 3.0  # standard errors from 0, within which a spread is tried without


class SpreadErrors(NamedTuple):
    """The standard errors of what `Fit.spreads` implies."""

    of_sd: np.ndarray  # (effects,)
    of_correlations: np.ndarray  # (effects, effects)


@dataclass(frozen=True, eq=False)
class PopulationRefit(Refit):
    """A refit whose evidence holds the marginal likelihood, with the noise that goes with it."""

    observation: ObservationModel
    errors: SpreadErrors
    costs: Costs  # of the measurements, at each subject's most probable effects


def marginal(
    problem: Problem, start: Refit, varying: np.ndarray | None = None, hopeless: float = np.inf
) -> PopulationRefit | None:
    """Return a candidate at its greatest marginal likelihood, or None if it cannot be solved.

    By default, every effect that applies to some number is `varying`.
    """
    if isinstance(start, PopulationRefit) and varying is None:
        return start
    problem = with_noise_of(problem, start)
    shooting, fit = prepare(problem, start)
    varying = _in_use(shooting) if varying is None else varying
    if not (found := maximise(shooting, fit, varying, hopeless)):
        return None
    (fit, observation), evidence = as_fitted(problem, found), start.evidence
    used, subjects = len(evidence.widths), problem.record.subjects
    root, free = found.information.root[:, :used] * evidence.widths, ~np.isnan(evidence.slope)
    if not np.isfinite(root).all():
        return None
    widths = problem.typical_sizes(fit).per_experiment
    relative = fit.spreads / widths[:, :1]
    follows = found.information.follows[..., :used] * evidence.widths / widths[:, :1]
    covariances = relative @ found.modes.covariances @ relative.T
    own = problem.with_observation(observation)
    residuals = problem.mesh.at_nodes(own.standardised_residuals(fit), 0.0)
    evidence = replace(
        evidence,
        neg_log_likelihood=found.modes.value,
        drift=0.0,
        variance_inflation=variance_inflation_of(own, fit, residuals),
        eigenvalues=np.linalg.svd(root[:, free], compute_uv=False) ** 2,
        root=np.asarray(np.linalg.qr(root, mode="r")),
        slope=np.where(free, found.slope[:used] * evidence.widths, np.nan),
        per_experiment=PerExperimentPosterior(widths, covariances[subjects], follows[subjects]),
    )
    candidate = start.with_numbers(fit.parameters.law).candidate
    own_parts = observation, _errors(found), found.modes.costs
    return PopulationRefit(candidate, fit, evidence, *own_parts, entered=start.entered)


def on_marginal_scale(problem: Problem, ranked: list[Refit]) -> list[Refit]:
    """Return the leader by its marginal likelihood, and the others moved by as much as it was."""
    if not (leader := marginal(problem, ranked[0])):
        return ranked
    shift = leader.evidence.data_cost - ranked[0].evidence.data_cost
    moved = (
        replace(x.evidence, neg_log_likelihood=x.evidence.neg_log_likelihood + shift)
        for x in ranked[1:]
    )
    return [leader, *(replace(x, evidence=e) for x, e in zip(ranked[1:], moved, strict=True))]


def with_noise_of(problem: Problem, fitted: Refit) -> Problem:
    """Return the problem with the noise that was fitted along with a population, if any was."""
    if isinstance(fitted, PopulationRefit):
        return problem.with_observation(fitted.observation)
    return problem


def as_least_squares(problem: Problem, fitted: PopulationRefit) -> tuple[Problem, Refit]:
    """Return the problem with normal errors whose likelihood has the same slopes and information.

    These are the working values and weights of a generalised linear model. Their residuals have a
    mean of zero, also where noise grows, and where values are censored or counted.
    """
    record, level = problem.record, problem.fitted_values(fitted.fit)
    values, sd = np.full((2, *level.shape), np.nan)
    information = np.maximum(fitted.costs.information, 1e-200)
    values[record.measured] = level[record.measured] - fitted.costs.slope / information
    sd[record.measured] = information**-0.5
    margins = problem.standardised_residuals(fitted.fit)
    values[problem.observation.limits & (margins < -_IDLE_LIMIT)] = np.nan
    every = tuple(range(level.shape[1]))
    record = replace(record, values=values, sd=sd, stated=every, censored=None, outliers=None)
    model = replace(problem.model, noise=(NORMAL,) * len(every))
    observation = ObservationModel.of(model.noise, record.values, sd, every)
    problem = replace(problem, model=model, record=record, observation=observation)
    return problem, replace(fitted, fit=fitted.fit._replace(noise=observation.typical_sd))


def _in_use(shooting: Shooting) -> np.ndarray:
    """Return which effects apply to something. A short law has no number for some of its own."""
    model, law = shooting.problem.model, shooting.law
    assert isinstance(law, Tape)
    weights = varying_weights(model, law.expressions(model.argument_names))
    return np.array([e.number is None or k in weights for k, e in enumerate(model.effects)])


def as_fitted(problem: Problem, found: Maximum) -> tuple[Fit, ObservationModel]:
    """Return the fit at a maximum, and the observation model that its noise sizes refer to."""
    level = problem.fitted_values(found.modes.fit)
    observation, sizes = found.laplace.density.fitted(level, found.modes.noise)
    if observation.stated:  # for those, the size tells how large the residuals are
        misses = observation.estimate_from(observation.residuals(level.T), problem.floor).sizes
        sizes[list(observation.stated)] = misses[list(observation.stated)]
    return found.modes.fit._replace(noise=sizes), observation


def with_supported_spreads(problem: Problem, fitted: PopulationRefit) -> PopulationRefit:
    """Return the fit in which each spread that gains less than it costs is 0, the weakest first."""
    kept: list[int] = []
    while True:
        varying = fitted.fit.effect_sd > 0
        ratios = np.where(varying, fitted.fit.effect_sd / (fitted.errors.of_sd + 1e-300), np.inf)
        ratios[kept] = np.inf
        if not ratios[weakest := int(np.argmin(ratios))] < _DOUBTFUL:
            return fitted
        varying[weakest] = False
        limit = fitted.evidence.neg_log_likelihood + _WORTH_A_SPREAD
        without = marginal(problem, fitted, varying, limit)
        if without and without.evidence.neg_log_likelihood < limit:
            fitted = without
        else:
            kept.append(weakest)


@np.errstate(all="ignore")
def _errors(found: Maximum) -> SpreadErrors:
    """Return the errors of the standard deviations and correlations, by the delta method."""
    spreads, count = found.modes.fit.spreads, len(found.entries[0])
    matrix, sd = found.information.variances, found.modes.fit.effect_sd
    sizes = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    scaled = matrix / sizes / sizes[:, None] + 1e-12 * np.eye(len(matrix))
    covariance = (np.linalg.inv(scaled) / sizes / sizes[:, None])[:count, :count]
    changes = covariance_slopes(spreads, found.entries) / np.outer(sd, sd)
    of_logs = np.einsum("jaa->ja", changes) / 2
    correlations = spreads @ spreads.T / np.outer(sd, sd)
    changes -= correlations * (of_logs[:, None] + of_logs[..., None])
    variances = (np.einsum("j...,jk,k...->...", x, covariance, x) for x in (of_logs * sd, changes))
    return SpreadErrors(*(np.sqrt(np.abs(np.nan_to_num(x))) for x in variances))
