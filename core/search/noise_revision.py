"""The noise model, revised in turn with the candidates until neither changes the other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from hode.core.inference.problem import Problem
from hode.core.laws.terms import all_terms, count_numbers, is_timed
from hode.core.model.noise_structure import NoiseStructure
from hode.core.model.variance import named_structure
from hode.core.search.linearised import LinearisedFit
from hode.core.search.misfit import CLEAR, diagnose, patterns
from hode.core.search.noise_hypotheses import plausible_hypotheses, weighed
from hode.core.search.outliers import ABOVE_FLOOR, without_outliers
from hode.core.search.ranking import HOPELESS
from hode.core.search.refit import SCREEN, SEARCH, Refit, refit

_MOST_REVISIONS = 4
_GAIN = 2.0  # nats, by which a revision must improve on the noise model that is in use
_SETTLED = 0.01  # nats: the same, for a dispersion, which is fitted as it is named
_LEADERS, _SHORTER = 3, 4  # candidates that the noise is weighed with


class NoiseRevisions(NamedTuple):
    """How far the revisions have come."""

    done: int = 0
    misfit: bool = False  # no noise explains the residuals, so none may stand in for the law
    dispersions: int = 0  # revisions of those of counts, which do not count as `done`

    def next(
        self, problem: Problem, ranked: Sequence[Refit]
    ) -> "tuple[Problem, NoiseRevisions] | None":
        """Return the problem with a more probable noise model, given the candidates so far."""
        if self.dispersions < _MOST_REVISIONS and (other := _with_dispersion(problem, ranked[0])):
            return other, self._replace(dispersions=self.dispersions + 1)
        revisable = any(kind.inferred or kind.floors for kind in problem.model.noise)
        if not revisable or self.done > _MOST_REVISIONS:
            return None
        revised, leaders = problem, _representatives(ranked)
        if self.done < _MOST_REVISIONS:
            revised = without_outliers(problem, ranked[0] if self.done else _timeless(ranked))
        if revised is not problem:
            refits = (refit(revised, (*SCREEN, *SEARCH), one) for one in leaders)
            leaders = sorted(filter(None, refits), key=lambda one: one.evidence.score())
        if not leaders:
            return None
        revised, misfit = self._with_structure(revised, leaders)
        further = self._replace(done=self.done + 1, misfit=misfit)
        return None if revised is problem else (revised, further)

    def _with_structure(self, problem: Problem, leaders: Sequence[Refit]) -> tuple[Problem, bool]:
        """Return the problem with the most probable structure, and whether a misfit forbade it."""
        observation, level = problem.observation, problem.fitted_values(leaders[0].fit)
        present, quantities = observation.structure, range(len(observation.noise))
        if np.all(leaders[0].fit.noise < ABOVE_FLOOR * problem.floor):
            plain = NoiseStructure.plain(len(quantities))
            return problem.with_noise(plain, level) if present.dependent else problem, self.misfit
        fits = [LinearisedFit(problem, one, level) for one in leaders]
        hypotheses = plausible_hypotheses(fits[:1] + fits[_LEADERS:][:2])
        fixed = [j for j in quantities if j not in observation.inferred]
        named = named_structure(observation, level).quantities
        allowed = {
            one: cost
            for one, cost in hypotheses.items()
            if not (fixed and one.process)
            and not (problem.model.effects and one.dependent)
            and all(one.quantities[j] == named[j] for j in fixed)
        }
        structures, scores = weighed(fits, allowed)
        best, kind = _most_probable(structures, -logsumexp(-scores, axis=0))
        fit = fits[int(np.argmin(scores[:, structures.index(best)]))]
        stale = LinearisedFit(
            problem, fit.fitted, level if observation.level is None else observation.level
        )
        gain = stale.under(present).score - fit.under(best).score
        growing = all(present.quantities[j].growth for j in fixed if named[j].growth)
        if (_kind(present) == kind and gain < _GAIN and growing) or self.done == _MOST_REVISIONS:
            best = present
        # Kicks free the equations from following the record, which only clear evidence may do.
        if best.process and not present.process and diagnose(fit, hypotheses).instead > -CLEAR:
            best = present
        misfit = self.misfit
        if best.drifts and not misfit:  # a search under it may still find what the law lacks
            misfit = (
                diagnose(fit, hypotheses).refutes if best is present else bool(patterns(fit, best))
            )
        if best.drifts and misfit:
            best = (
                present if not present.drifts and present.grows == best.grows else best.independent
            )
        return problem if best is present else problem.with_noise(best, level), misfit


def _with_dispersion(problem: Problem, leader: Refit) -> Problem | None:
    """Return the problem with the dispersions that suit the leader, unless it has them."""
    if not any(kind.dispersed for kind in problem.model.noise):
        return None
    predicted = problem.fitted_values(leader.fit).T
    models = problem.observation, problem.observation.with_likeliest_dispersion(predicted)
    before, after = (x.estimate_from(x.residuals(predicted), problem.floor)[1] for x in models)
    return problem.with_observation(models[1]) if after < before - _SETTLED else None


def _timeless(ranked: Sequence[Refit]) -> Refit:
    """Return the best candidate without the time, in which another could spell out an outlier."""
    return min(ranked, key=lambda one: is_timed(one.candidate))


def _representatives(ranked: Sequence[Refit]) -> list[Refit]:
    """Return the leaders, and the best of each smaller size, which have absorbed less noise.

    A hopeless fit lies too far from any optimum to be linearised.
    """
    inflation = ranked[0].evidence.variance_inflation
    limit = ranked[0].evidence.score(inflation) + HOPELESS
    ranked = [one for one in ranked if one.evidence.score(inflation) <= limit]
    by_size = {count_numbers(all_terms(one.candidate)): one for one in reversed(ranked)}
    longest = count_numbers(all_terms(ranked[0].candidate))
    shorter = [by_size[size] for size in sorted(by_size, reverse=True) if size < longest]
    return list(dict.fromkeys([*ranked[:_LEADERS], *shorter[:_SHORTER]]))


def _kind(structure: NoiseStructure) -> tuple[bool, ...]:
    """Return what a structure says in words, without its numbers."""
    return structure.grows, structure.correlated, structure.drifts


def _most_probable(
    structures: Sequence[NoiseStructure], scores: np.ndarray
) -> tuple[NoiseStructure, tuple[bool, ...]]:
    """Return the best structure of the most probable kind, and that kind."""
    kinds = list(map(_kind, structures))
    kind = max(kinds, key=lambda kind: logsumexp(-scores[[one == kind for one in kinds]]))
    return structures[
        int(np.argmin(np.where([one == kind for one in kinds], scores, np.inf)))
    ], kind
