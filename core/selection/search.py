"""The pool of refitted candidates, and the beam search that improves it."""

from collections.abc import Hashable, Iterable
from functools import partial

from hode.core.fit.problem import Problem
from hode.core.fit.tasks import Tasks
from hode.core.propose.terms import Structure, all_terms
from hode.core.selection.evidence import structure_cost
from hode.core.selection.moves import neighbours
from hode.core.selection.refit import SCREEN, SEARCH, Refit, Trial, refit
from hode.core.selection.units import with_units

_BEAM = 4
_MOST_MOVES = 150  # screened in one round
_MOST_FULL = 50  # of those, refitted in full
_REACH = 15.0  # nats behind the leader, within which a candidate may still matter
_PROGRESS = 1.0  # nats: a round that gains less has found nothing new
_MOST_ATTEMPTS = 2  # for one structure, from different starts


class Pool:
    """Each structure's best refit so far."""

    def __init__(self, problem: Problem, tasks: Tasks) -> None:
        self.problem, self.tasks = problem, tasks
        self.refits: dict[Structure, Refit] = {}
        self.attempts: dict[Hashable, int] = {}
        self._expanded: set[Structure] = set()

    @property
    def redundancy(self) -> float:
        """That of the best candidate's residuals: what no structure has explained."""
        best = min(self.refits.values(), key=lambda r: r.evidence.score(), default=None)
        return best.evidence.redundancy if best else 1.0

    def ranked(self, redundancy: float | None = None) -> list[Refit]:
        redundancy = redundancy or self.redundancy
        return sorted(self.refits.values(), key=lambda r: r.evidence.score(redundancy))

    def offer(self, label: str, trials: Iterable[Trial], most_full: int = _MOST_FULL) -> None:
        """Screen the trials with loose gaps, and refit the promising ones in full."""
        fresh = list({trial.variant: trial for trial in reversed(list(trials))}.values())[::-1]
        for trial in fresh:
            self.attempts[trial.variant] = self.attempts.get(trial.variant, 0) + 1
        screened = self.tasks(f"{label}: screening", partial(refit, self.problem, SCREEN), fresh)
        promising = self._promising([r for r in screened if r], most_full)
        work = partial(refit, self.problem, SEARCH)
        full = self._keep(self.tasks(f"{label}: refitting", work, promising))
        if not full:
            return
        redundancy = self.redundancy
        limit = self.ranked()[0].evidence.score(redundancy) + _REACH
        near = [r for r in full if r.evidence.score(redundancy) < limit]
        held = [one for r in near if (one := with_units(self.problem, r, redundancy))]
        self._keep(self.tasks(f"{label}: unit coefficients", work, held))

    def improve(self, label: str) -> bool:
        """One round of moves from the best candidates not yet expanded. Whether it gained."""
        redundancy, before = self.redundancy, self.ranked()[0]
        parents = self._parents()
        self._expanded.update(parent.structure for parent in parents)
        work = partial(neighbours, self.problem, redundancy)
        leader = before.evidence.score(redundancy)
        predicted = [
            (parent.evidence.score(redundancy) + move.change, move)
            for parent, moves in zip(
                parents, self.tasks(f"{label}: moves", work, parents), strict=True
            )
            for move in moves
        ]
        wanted = [
            (score, move)
            for score, move in sorted(predicted, key=lambda pair: pair[0])
            if (move.essential or score < leader + _REACH) and self._open(move.trial, score)
        ]
        trials: dict[Hashable, Trial] = {}
        for _, move in wanted:
            if move.essential or len(trials) < _MOST_MOVES:
                trials.setdefault(move.trial.variant, move.trial)
        self.offer(label, trials.values())
        return any(
            self.ranked(r)[0].evidence.score(r) < before.evidence.score(r) - _PROGRESS
            for r in [self.redundancy]
        )

    def _open(self, trial: Trial, predicted: float) -> bool:
        """Whether it is new, or promises more than its earlier attempt gave."""
        attempts = self.attempts.get(trial.variant, 0)
        if attempts == 0 or attempts >= _MOST_ATTEMPTS:
            return attempts == 0
        redundancy, earlier = self.redundancy, self.refits.get(trial.structure)
        if earlier:
            return predicted < earlier.evidence.score(redundancy) - _REACH
        return predicted < self.ranked()[0].evidence.score(redundancy) + _REACH / 3

    def _parents(self) -> list[Refit]:
        """The leaders, and the closest fit: its trajectory is the best place to regress."""
        waiting = [r for r in self.ranked() if r.structure not in self._expanded]
        closest = min(waiting, key=lambda r: r.evidence.misfit, default=None)
        return list(dict.fromkeys([*waiting[:_BEAM], *filter(None, [closest])]))

    def _promising(self, screened: list[Refit], most: int) -> list[Refit]:
        """The best by score, and the best of each size, so that simple ones are not lost."""
        redundancy = self.redundancy
        if self.refits:
            # Closing the gaps can only worsen a fit, so this bounds a score from below.
            limit = self.ranked()[0].evidence.score(redundancy) + _REACH
            screened = [
                r
                for r in screened
                if r.evidence.misfit / redundancy + structure_cost(self.problem, r.candidate)
                < limit
                or len(self.refits) < _MOST_FULL
            ]
        screened.sort(key=lambda r: r.evidence.score(redundancy))
        by_size: dict[int, list[Refit]] = {}
        for one in screened:
            by_size.setdefault(len(all_terms(one.candidate)), []).append(one)
        return list(
            dict.fromkeys([*screened[:most], *(r for g in by_size.values() for r in g[:2])])
        )

    def _keep(self, refits: list[Refit | None]) -> list[Refit]:
        kept = []
        for new in filter(None, refits):
            old = self.refits.get(new.structure)
            if old is None or new.evidence.score() < old.evidence.score():
                self.refits[new.structure] = new
                kept.append(new)
        return kept
