"""A ranking that allows for doubt about the noise, in its weights and in its standard errors."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, softmax

from hode.core.inference.problem import Problem
from hode.core.laws.informed_prior import informed_prior
from hode.core.search.covariate_trends import trends
from hode.core.search.linearised import LinearisedFit
from hode.core.search.misfit import CLEAR, diagnose, with_memory
from hode.core.search.noise_hypotheses import Hypotheses, plausible_hypotheses, weighed
from hode.core.search.outliers import ABOVE_FLOOR
from hode.core.search.population import PopulationRefit, as_least_squares
from hode.core.search.ranking import Finalist, Ranking, with_winner_settled

_LEAST_WEIGHT = 1e-5  # of a finalist that is weighed again


def averaged_over_noise(problem: Problem, ranking: Ranking) -> Ranking:
    """Return the ranking over all plausible noise, with the diagnosis of its winner.

    A named noise model is kept as it is, unless the residuals refute it.
    """
    if problem.model.effects:
        return _of_population(*with_winner_settled(problem, ranking))
    observation, winner = problem.observation, ranking.finalists[0].refit
    level = problem.fitted_values(winner.fit) if observation.level is None else observation.level
    contenders = np.flatnonzero(ranking.weights >= min(_LEAST_WEIGHT, ranking.weights[0]))
    fits = [LinearisedFit(problem, ranking.finalists[i].refit, level) for i in contenders]
    present, noisy = (
        {observation.structure: 0.0},
        np.any(winner.fit.noise > ABOVE_FLOOR * problem.floor),
    )
    hypotheses = plausible_hypotheses(fits[:2]) if noisy else present
    diagnosis = diagnose(fits[0], hypotheses)
    inferred = len(observation.inferred) == len(observation.noise)
    averaged = inferred and noisy and not diagnosis.refutes

    def weights(fits: list[LinearisedFit], plain: list[LinearisedFit]) -> np.ndarray:
        evidence = logsumexp(-weighed(fits, hypotheses if averaged else present).scores, axis=1)
        before_averaging = [fit.under(observation.structure).score for fit in plain]
        change = (evidence + before_averaging) / ranking.variance_inflation
        shares, before = ranking.weights.copy(), ranking.weights[contenders]
        if np.isfinite(change).any():
            shares[contenders] = before.sum() * softmax(
                np.log(before) + np.where(np.isfinite(change), change, -1e9)
            )
        return shares

    shares = weights(fits, fits) if averaged else ranking.weights
    order = np.argsort(-shares, kind="stable")
    neutral = shares
    if informed_prior(problem.model).favours_units:
        neutral = weights([LinearisedFit(problem, f.fitted, level, True) for f in fits], fits)
    if (best := fits[int(np.searchsorted(contenders, order[0]))]) is not fits[0]:
        diagnosis = diagnose(best, hypotheses)
    inflation = ranking.variance_inflation
    if noisy and (observation.inferred or diagnosis.refutes or diagnosis.pattern > CLEAR):
        inflation = max(inflation, _inflation(best, hypotheses))
    return replace(
        ranking,
        finalists=[ranking.finalists[i] for i in order],
        weights=shares[order],
        variance_inflation=inflation,
        diagnosis=with_memory(diagnosis, best),
        neutral_weight=float(neutral[order[0]]),
    )


def _of_population(problem: Problem, ranking: Ranking) -> Ranking:
    """Return the ranking with its diagnosis. Each finalist has fitted its own noise."""
    winner = ranking.finalists[0].refit
    followed = tuple(dict.fromkeys(trends(problem, winner.fit)))
    if isinstance(winner, PopulationRefit):
        problem, winner = as_least_squares(problem, winner)
    fit = LinearisedFit(problem, winner, problem.fitted_values(winner.fit))
    hypotheses = plausible_hypotheses([fit])
    diagnosis, inflation = diagnose(fit, hypotheses), ranking.variance_inflation
    if diagnosis.refutes or diagnosis.pattern > CLEAR:
        inflation = max(inflation, _inflation(fit, hypotheses))
    diagnosis = with_memory(diagnosis, fit)._replace(trends=followed)
    return replace(ranking, variance_inflation=inflation, diagnosis=diagnosis)


def _inflation(fit: LinearisedFit, hypotheses: Hypotheses) -> float:
    """Return the numbers' mean square error over the hypotheses, against that under the fit's own.

    At most, the whole record counts as two measurements.
    """
    structures, [scores] = weighed([fit], hypotheses)
    own = fit.under(fit.problem.observation.structure)
    if not (np.isfinite(scores).any() and len(own.step)):
        return 1.0
    others = [fit.under(structure) for structure in structures]
    errors = softmax(-scores) @ [one.variances + (one.step - own.step) ** 2 for one in others]
    return float(min(np.mean(errors / own.variances), fit.problem.record.counts.sum() / 2))


def ranking_of_one(problem: Problem, finalist: Finalist) -> Ranking:
    """Return the ranking of a candidate that has no rivals."""
    alone = Ranking([finalist], np.ones(1), finalist.refit.evidence.variance_inflation, [])
    return averaged_over_noise(problem, alone)
