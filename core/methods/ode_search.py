"""The search over ODEs, with the user's own candidates and within the user's time."""

import time
from dataclasses import replace

from hode.core.laws.terms import Structure, is_polynomial
from hode.core.propose.from_rates import with_tuned_constants
from hode.core.propose.from_user import Candidates, entered_proposals
from hode.core.propose.proposal import Proposal
from hode.core.search.ranking import Ranking, laws_text
from hode.core.search.search import Proposers, search
from hode.core.search.trajectory_scorer import SHORT_LAW, TrajectoryScorer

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
    """Return laws tuned to the closest fit, unless a short polynomial leads beyond doubt.

    Moves know only a grid of constants, and from there a refit can stall in a curved valley, as
    that of a*exp(k*T).
    """
    plain = all(len(law) <= SHORT_LAW and is_polynomial(law) for law in scorer.leader.candidate)
    if scorer.doubtful or not (plain or scorer.exact):
        return with_tuned_constants(scorer.problem, scorer.closest())
    return []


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
