"""The best of a parameter fit's starts, with a verdict."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hode.core.analysis.conclusion import Conclusion, conclude
from hode.core.analysis.verdict import AS_LIKELY, judge
from hode.core.data.points import Points
from hode.core.inference.ensemble import Ensemble
from hode.core.inference.member import most_likely
from hode.core.inference.multistart import best_of_each
from hode.core.inference.problem import Fit, Problem
from hode.core.propose.proposal import Proposal
from hode.core.search.noise_averaging import ranking_of_one
from hode.core.search.noise_revision import NoiseRevisions
from hode.core.search.population import with_noise_of
from hode.core.search.population_optima import distinct_optima, mirror_images
from hode.core.search.ranking import HOPELESS, Finalist, solved
from hode.core.search.refit import SEARCH, Refit, on_all_rows, refit
from hode.core.tasks import Tasks

_TIED = 0.01  # nats
_SAME = 1e-3  # relative: starts this close lead to one optimum
_ALIASED = 2.0  # times as much motion
_POINTS_PER_INTERVAL = 7  # of the mesh, at which the motion is measured


def fit_parameters(problem: Problem, ensemble: Ensemble, seed: int, tasks: Tasks) -> Conclusion:
    """Return the conclusion of a parameter fit, from the best of its starts.

    Of optima that are tied, the one nearest to the guesses is reported.
    """
    coarse = ensemble.problem
    members = most_likely(coarse, ensemble.members.values())
    hopeless = members[0].neg_log_likelihood(coarse) + HOPELESS + coarse.record.counts.sum()
    fits = [member.fit for member in members if member.neg_log_likelihood(coarse) <= hopeless]
    if problem.model.effects and coarse is not problem:
        fits = _optima_of_some_subjects(coarse, fits, tasks)
    elif problem.model.per_experiment and not problem.model.effects:
        fits.append(best_of_each(coarse, members))
    starts = [on_all_rows(coarse, problem, Proposal((), fit)) for fit in fits]
    refits, revisions = _refitted(problem, starts, tasks), NoiseRevisions()
    while refits and (revision := revisions.next(problem, refits[:1])):
        if not (again := _refitted(revision[0], refits, tasks)):
            break
        (problem, revisions), refits = revision, again
    optima = solved(problem, refits, tasks)
    mirrored = mirror_images(problem, optima) if problem.model.effects else []
    optima = _without_aliases(problem, optima, tasks)
    best = min([*_within(optima, _TIED), *mirrored], key=partial(_from_guesses, problem))
    ranking = ranking_of_one(problem, best)
    problem = with_noise_of(problem, ranking.finalists[0].refit)
    return conclude(problem, ranking, judge(problem, ranking, None, optima), seed, tasks)


def _refitted(problem: Problem, starts: Sequence[Proposal], tasks: Tasks) -> list[Refit]:
    """Return the distinct starts that can be refitted, the most likely first."""
    distinct: list[Proposal] = []
    for start in starts:
        values = start.fit.parameters.estimates
        if not any(np.allclose(values, one.fit.parameters.estimates, _SAME, 0) for one in distinct):
            distinct.append(start)
    refits = tasks("Refitting each start", partial(refit, problem, SEARCH), distinct)
    ranked = sorted(filter(None, refits), key=lambda one: one.evidence.data_cost)
    return distinct_optima(ranked) if ranked and problem.model.effects else ranked


def _optima_of_some_subjects(coarse: Problem, fits: Sequence[Fit], tasks: Tasks) -> list[Fit]:
    """Return the distinct optima of a thinned population, with wide spreads, and the guesses.

    Those are there for a number that these subjects left free to run off.
    """
    first = coarse.first_fit()
    optima = [x.fit for x in _refitted(coarse, [Proposal((), fit) for fit in fits], tasks)] or fits
    guessed = optima[0]._replace(parameters=first.parameters)
    return [fit._replace(spreads=first.spreads) for fit in (*optima, guessed)]


def _within(optima: Sequence[Finalist], nats: float) -> list[Finalist]:
    """Return the optima whose negative log-likelihood is within `nats` of the least."""
    least = min(optimum.refit.evidence.data_cost for optimum in optima)
    return [one for one in optima if one.refit.evidence.data_cost <= least + nats]


def _without_aliases(problem: Problem, optima: Sequence[Finalist], tasks: Tasks) -> list[Finalist]:
    """Return the optima that are about as likely as the best, without the aliases among them.

    Any cycle fits evenly spaced rows as well with whole turns added between them, and nobody means
    that. An alias moves far more than a calmer optimum, though the data can hardly tell them apart.
    """
    mesh, near = problem.mesh, _within(optima, AS_LIKELY)
    shares = np.linspace(-1, 0, _POINTS_PER_INTERVAL + 1)[1:]
    times = mesh.time[:, None] + mesh.length[:, None] * shares
    points = Points(problem.record.experiments, mesh.experiment.repeat(len(shares)), times.ravel())

    def motion(optimum: Finalist) -> float:
        solution = optimum.checked.solution
        observed = solution.observed(problem, points, solution.at(problem, points))
        steps = np.abs(np.diff(observed))[:, np.diff(points.experiment) == 0]
        return float(np.nansum(steps, axis=1) @ (1 / sizes))

    sizes = np.nanmax(np.abs(problem.record.values), axis=0) + problem.floor
    motions = tasks("Comparing the starts", motion, near)
    most = _ALIASED * min(motions)
    return [one for one, moved in zip(near, motions, strict=True) if moved <= most]


def _from_guesses(problem: Problem, optimum: Finalist) -> float:
    """Return the squared relative distance of an optimum from the user's guesses."""
    fitted, first = optimum.refit.parameters, problem.space.guesses
    values, guesses = (x.shared if problem.model.effects else x.estimates for x in (fitted, first))
    return float(np.sum(((values - guesses) / (np.hypot(values, guesses) + 1e-300)) ** 2))
