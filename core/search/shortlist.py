"""Which candidates are worth a full refit, once they have been screened with loose gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hode.core.inference.problem import Problem
from hode.core.laws.terms import all_terms
from hode.core.propose.proposal import Proposal
from hode.core.search.effort import Effort
from hode.core.search.evidence import structure_cost
from hode.core.search.ranking import MOST_ALTERNATIVES
from hode.core.search.refit import Refit

REACH = 15.0  # nats behind the leader, within which a candidate may still matter
CONTENDING = 10.0  # the same, for a predicted score, which is seldom too high

_CLOSER = 1.0  # nats, by which a candidate must fit better to move the Pareto front
_RIVAL_RESIDUALS = 3.0  # the log of a factor


class Shortlist(NamedTuple):
    """The refits so far, against which screened candidates are held."""

    problem: Problem
    ranked: Sequence[Refit]  # best first
    variance_inflation: float
    effort: Effort

    def promising(self, screened: list[Refit], most: int) -> list[Refit]:
        """Return the best by score, and the best of each size, so that simple ones are kept."""
        inflation = self.variance_inflation

        def lower_bound(one: Refit) -> float:
            # Closing the gaps can only worsen a fit, so this bounds a score from below.
            data_cost = one.evidence.neg_log_likelihood / inflation
            return data_cost + structure_cost(self.problem, one.candidate)

        if len(self.ranked) >= self.effort.refits:
            leader = self.ranked[0].evidence
            limit = leader.score(inflation) + REACH
            if self.problem.observation.structure.dependent:  # every candidate has about as much
                limit -= leader.drift / inflation
            screened = [one for one in screened if lower_bound(one) < limit]
        screened.sort(key=lambda one: one.evidence.score(inflation))
        return list(dict.fromkeys([*screened[:most], *best_of_each_size(screened, self.effort)]))

    def contenders(self, screened: list[Refit]) -> list[Refit]:
        """Return the candidates that may gain weight, or a place on the Pareto front.

        The first few also stay while there are too few refits to list as alternatives.
        """
        inflation, leader = self.variance_inflation, self.ranked[0].evidence
        fitted = [(_size(one), one.evidence.data_cost) for one in self.ranked]

        def excess(one: Refit) -> float:
            # Half of what open gaps add to the determinant, they take from the residuals.
            return (one.evidence.drift - leader.drift) / 2

        def is_near(one: Refit) -> bool:
            closed = one.evidence.score(inflation) - excess(one) / inflation
            return closed < leader.score(inflation) + CONTENDING

        def is_on_front(one: Refit) -> bool:
            closest = min((cost for size, cost in fitted if size <= _size(one)), default=np.inf)
            return one.evidence.data_cost - excess(one) < closest - _CLOSER

        listed = screened[
            : max(min(MOST_ALTERNATIVES, self.effort.finalists) - len(self.ranked), 0)
        ]
        front = filter(is_on_front, best_of_each_size(screened, self.effort))
        return list(dict.fromkeys([*listed, *filter(is_near, screened), *front]))

    def beside(self, exact: Refit, best: Refit, screened: list[Refit]) -> list[Refit]:
        """Return the candidates that are still worth a refit beside an exact fit.

        They are the shorter ones, and those that may fit exactly too, judged by the `best`
        screening.
        """
        count = self.problem.record.counts.sum()
        limit = best.evidence.neg_log_likelihood + _RIVAL_RESIDUALS * count
        sizes = {_size(one): one for one in reversed(screened)}
        short = [one for size, one in sizes.items() if size < _size(exact)]
        rivals = [
            r for r in screened if r.evidence.neg_log_likelihood < limit and not extends(r, exact)
        ]
        return list(dict.fromkeys([*rivals, *short[: self.effort.sizes]]))


def extends(proposal: Proposal, base: Proposal) -> bool:
    """Whether a proposal has all the terms of `base`, and more."""
    pairs = zip(proposal.structure, base.structure, strict=True)
    contains = (set(shapes) >= set(base_shapes) for shapes, base_shapes in pairs)
    return proposal.structure != base.structure and all(contains)


def best_of_each_size(ranked: Sequence[Refit], effort: Effort) -> list[Refit]:
    """Return the first two candidates with each count of terms, as far as the effort goes."""
    by_size: dict[int, list[Refit]] = {}
    for one in ranked:
        by_size.setdefault(_size(one), []).append(one)
    return [one for group in by_size.values() for one in group[:2]][: effort.sizes]


def _size(proposal: Proposal) -> int:
    """Return the number of terms."""
    return len(all_terms(proposal.candidate))
