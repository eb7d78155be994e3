"""The search over ODEs, with the user's own candidates and within the user's time."""

import time
from dataclasses import replace
from functools import partial

from hode.core.laws.terms import Structure, is_polynomial
from hode.core.propose.from_rates import on_fitted_rates, tuned_and_edited
from hode.core.propose.from_user import Candidates, entered_proposals
from hode.core.propose.proposal import Proposal
from hode.core.propose.reference import combine
from hode.core.search.law_response import LawResponse
from hode.core.search.ranking import Ranking, laws_text
from hode.core.search.search import Proposers, search
from hode.core.search.trajectory_scorer import SHORT_LAW, TrajectoryScorer

_MOST_NODES = 1000  # beyond these, the closest fit's rates stand in for the measurements
_LONG = 10.0  # seconds, after which a search shows its leader


class _Watch:
    """Shows each new leader of a long search, and tells when its time is up."""

    def __init__(self, time_limit: float | None) -> None:
        self._started, self._limit = time.monotonic(), time_limit
        self._shown: Structure | None = None
        self.timed_out = False

    def go_on(self, scorer: TrajectoryScorer) -> bool:
        """Whether there is time for another round."""
        elapsed = time.monotonic() - self._started
        if elapsed > _LONG and (leader := scorer.leader).structure != self._shown:
            self._shown = leader.structure
            scorer.tasks.note(
                f"Leading after {elapsed:.0f} s: {laws_text(scorer.problem, leader.candidate)}"
            )
        self.timed_out = self._limit is not None and elapsed >= self._limit
        return not self.timed_out


def tuned_constants(scorer: TrajectoryScorer, number: int) -> list[Proposal]:
    """Return laws edited about the closest fit, unless a short polynomial leads beyond doubt.

    Moves know only a grid of constants, and from there a refit can stall in a curved valley, as
    that of a*exp(k*T).
    """
    plain = all(len(law) <= SHORT_LAW and is_polynomial(law) for law in scorer.leader.candidate)
    if (plain or scorer.exact) and not scorer.doubtful:
        return []
    problem, closest, reference = scorer.problem, scorer.closest_fit, scorer.closest()
    if len(problem.mesh.time) <= _MOST_NODES and (response := LawResponse.of(problem, closest)):
        regress = partial(response.regression, variance_inflation=scorer.variance_inflation)
        regressions = list(map(regress, range(len(closest.candidate))))
    else:
        regressions = on_fitted_rates(problem, reference)
    jobs = list(zip(regressions, closest.candidate, strict=True))
    return combine(
        reference, scorer.tasks("Editing laws", lambda job: tuned_and_edited(*job), jobs)
    )


def search_odes(
    scorer: TrajectoryScorer,
    proposers: Proposers[TrajectoryScorer],
    candidates: Candidates,
    rounds: int,
    time_limit: float | None,
) -> tuple[TrajectoryScorer, Ranking]:
    """Run the search. The user's `candidates` come last, when a close fit can start them well."""

    def entered(scorer: TrajectoryScorer, number: int) -> list[Proposal]:
        closest = scorer.closest()
        return entered_proposals(scorer.problem, closest, scorer.leader.candidate, candidates)

    if candidates:
        proposers = replace(proposers, last={**proposers.last, "Your candidates": entered})
    watch = _Watch(time_limit)
    scorer = search(scorer, proposers, rounds, watch.go_on)
    return scorer, replace(scorer.rank(), timed_out=watch.timed_out)
