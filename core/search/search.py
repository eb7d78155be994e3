"""The search: proposers offer candidates, and a scorer fits, improves and ranks them.

`distill` and `discover` run it alike, on ODEs and on fields. Only these two parts differ.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, Self, TypeVar

Offered = TypeVar("Offered")

_PATIENCE = 2  # rounds without a gain that end the search


class Scorer(Protocol[Offered]):
    """The part of a search that fits candidates, and keeps the best fit of each structure."""

    def offer(self, label: str, proposals: Sequence[Offered]) -> None:
        """Fit and score these proposals."""

    def improve(self, label: str) -> bool:
        """Try one round of moves from the leading candidates. Return whether that gained."""

    def clear(self) -> None:
        """Forget every candidate."""

    def revised(self) -> "tuple[Self, list[Offered], bool] | None":
        """Return a scorer that suits the data better, if there is one.

        With it come the proposals to carry over, and whether to search on from them.
        """

    @property
    def leader(self) -> object:
        """The best candidate so far."""

    @property
    def conclusive(self) -> bool:
        """Whether a short candidate fits so exactly that no proposer could do better."""

    @property
    def settled(self) -> bool:
        """Whether the leader has no rival that a further round could raise."""

    @property
    def doubtful(self) -> bool:
        """Whether the leader looks like an approximation."""


AnyScorer = TypeVar("AnyScorer", bound=Scorer)
Proposer = Callable[[AnyScorer, int], Sequence[Any]]  # of the scorer so far, and the round


@dataclass(frozen=True)
class Proposers(Generic[AnyScorer]):
    """The sources of candidates, by the moment at which each is asked."""

    first: Sequence[Proposer[AnyScorer]]  # together, at the start
    quick: Proposer[AnyScorer] | None = None  # before those, which a conclusive fit then spares
    when_stalled: Proposer[AnyScorer] | None = None  # after an idle round with a doubtful leader
    last: Mapping[str, Proposer[AnyScorer]] = field(default_factory=dict)  # in turn, by label


def search(
    scorer: AnyScorer,
    proposers: Proposers[AnyScorer],
    rounds: int,
    go_on: Callable[[AnyScorer], bool] = lambda scorer: True,
) -> AnyScorer:
    """Return the scorer that holds the candidates after a search.

    Its phases share the `rounds`, except that a later one always gets a round of its own.
    `go_on` is asked before each round, and may end the improving. Every source still proposes.
    """
    if proposers.quick and (proposals := proposers.quick(scorer, 0)):
        scorer.offer("Proposals", proposals)
        if not scorer.conclusive:
            scorer.clear()
    if not scorer.conclusive:
        proposals = [one for propose in proposers.first for one in propose(scorer, 0)]
        scorer.offer("Proposals", proposals)

    done = 0

    def numbers(scorer: AnyScorer) -> Iterator[int]:
        nonlocal done
        last = max(rounds, done + 1) if rounds else 0
        while done < last and go_on(scorer):
            yield (done := done + 1)

    def improve_while_gaining(scorer: AnyScorer, label: str) -> None:
        for number in numbers(scorer):
            if not scorer.improve(f"{label} {number}"):
                break

    _improve(scorer, numbers(scorer), proposers.when_stalled)
    for label, propose in proposers.last.items():
        leader = scorer.leader
        scorer.offer(label, propose(scorer, 0))
        if scorer.leader != leader:
            improve_while_gaining(scorer, f"{label}, round")
    while revision := scorer.revised():
        scorer, carried_over, search_on = revision
        rounds = rounds if search_on else 0
        scorer.offer("Proposals", carried_over)
        improve_while_gaining(scorer, "Round")
    return scorer


def _improve(
    scorer: AnyScorer, rounds: Iterable[int], when_stalled: Proposer[AnyScorer] | None
) -> None:
    """Make moves until two rounds gain nothing, or one does and the leader is beyond doubt."""
    idle = 0
    for number in rounds:
        idle = 0 if scorer.improve(f"Round {number}") else idle + 1
        doubtful = scorer.doubtful
        if when_stalled and idle == 1 and doubtful:
            scorer.offer(f"Round {number}", when_stalled(scorer, number))
        if idle >= _PATIENCE or (idle and scorer.settled and not doubtful):
            break
