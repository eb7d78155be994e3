"""The pool of refitted candidates, and the beam search that improves it."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial

import numpy as np

from hode.core.errors import ComputationError
from hode.core.fit.problem import Problem
from hode.core.fit.tasks import Tasks
from hode.core.propose.terms import Structure, all_terms
from hode.core.selection.evidence import structure_cost
from hode.core.selection.moves import neighbours
from hode.core.selection.pruning import without_idle_terms
from hode.core.selection.ranking import HOPELESS, is_elaborate
from hode.core.selection.reference import Reference, of_refit
from hode.core.selection.refit import SCREEN, SEARCH, Refit, Trial, refit
from hode.core.selection.units import with_units

_BEAM = 4
_MOST_MOVES = 150  # screened in one round
_MOST_FULL = 50  # of those, refitted in full
_FIRST_BATCH = 8  # refitted before the rest, which an exact fit among them would make needless
_EXACT = 1.01  # times the noise floor
_RIVAL_RESIDUALS = 3.0  # the log of a factor
_REACH = 15.0  # nats behind the leader, within which a candidate may still matter
_SLIGHT_REACH = 4.0  # the same, for one that only adds small terms to another
_PROGRESS = 1.0  # nats: a round that gains less has found nothing new
_MOST_ATTEMPTS = 2  # for one structure, from different starts
_FIRST_FULL = 80  # first proposals that are refitted in full
_PATIENCE = 2  # rounds without a gain that end the search


class Pool:
    """Each structure's best refit so far."""

    def __init__(self, problem: Problem, tasks: Tasks) -> None:
        self.problem, self.tasks = problem, tasks
        self.refits: dict[Structure, Refit] = {}
        self.attempts: dict[Hashable, int] = {}
        self._expanded: set[Structure] = set()
        self._slight: set[Structure] = set()  # whose neighbours are their parent's over again

    @property
    def redundancy(self) -> float:
        """That of the best candidate's residuals: what no structure has explained."""
        best = min(self.refits.values(), key=lambda r: r.evidence.score(), default=None)
        return best.evidence.redundancy if best else 1.0

    @property
    def exact(self) -> Refit | None:
        """The leader, if it fits down to the noise floor: no further term can then gain."""
        leader = min(self.refits.values(), key=lambda r: r.evidence.score(), default=None)
        return leader if leader and np.all(leader.fit.noise < _EXACT * self.problem.floor) else None

    @property
    def settled(self) -> bool:
        """Whether all that come near the leader only add terms to it."""
        leader, *others = self.ranked()
        near = (r for r in others if r.evidence.score() < leader.evidence.score() + _REACH)
        return all(_extends(rival, leader) for rival in near)

    @property
    def doubtful(self) -> bool:
        """Whether the leader looks like an approximation."""
        return self.redundancy > 1 or is_elaborate(self.ranked()[0])

    def closest(self) -> Reference:
        """The closest fit may miss the law, but it traces it better than any network did."""
        return of_refit(self.problem, min(self.ranked(), key=lambda r: r.evidence.misfit))

    def ranked(self, redundancy: float | None = None) -> list[Refit]:
        redundancy = redundancy or self.redundancy
        return sorted(self.refits.values(), key=lambda r: r.evidence.score(redundancy))

    def offer(self, label: str, trials: Iterable[Trial], most_full: int = _MOST_FULL) -> None:
        """Screen the trials with loose gaps, and refit the promising ones in full."""
        fresh = list({trial.variant: trial for trial in reversed(list(trials))}.values())[::-1]
        self._count(fresh)
        screened = self.tasks(f"{label}: screening", partial(refit, self.problem, SCREEN), fresh)
        promising = self._promising([r for r in screened if r], most_full)
        first, rest = promising[:_FIRST_BATCH], promising[_FIRST_BATCH:]
        full = self._keep(self.tasks(f"{label}: refitting", self._refitter(), first))
        if rest and (exact := self.exact):
            rest = self._beside(exact, first[0], rest)
        full += self._keep(self.tasks(f"{label}: refitting", self._refitter(), rest))
        if not full:
            return
        full += self._keep(self.tasks(f"{label}: pruning", self._refitter(), self._pruned(full)))
        redundancy = self.redundancy
        limit = self.ranked()[0].evidence.score(redundancy) + _REACH
        near = [r for r in full if r.evidence.score(redundancy) < limit]
        held = [one for r in near if (one := with_units(self.problem, r, redundancy))]
        self._keep(self.tasks(f"{label}: unit coefficients", self._refitter(), held))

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
        predicted = [(s, m) for s, m in predicted if not m.slight or s < leader + _SLIGHT_REACH]
        self._slight.update(m.trial.structure for _, m in predicted if m.slight and m.change > 0)
        if exact := self.exact:
            predicted = [pair for pair in predicted if not _extends(pair[1].trial, exact)]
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

    def _pruned(self, refits: list[Refit]) -> list[Trial]:
        """New structures that are left of them, and promise to come near the leader."""
        redundancy = self.redundancy
        leader = self.ranked()[0].evidence
        trials: dict[Structure, Trial] = {}
        for one in refits:
            close = one.evidence.misfit < leader.misfit + _REACH * redundancy
            if close and (found := without_idle_terms(self.problem, one, redundancy)):
                trial, score = found[0], one.evidence.score(redundancy) + found[1]
                if score < leader.score(redundancy) + _SLIGHT_REACH and self._open(trial, score):
                    trials.setdefault(trial.structure, trial)
        self._count(trials.values())
        return list(trials.values())

    def _count(self, trials: Iterable[Trial]) -> None:
        for trial in trials:
            self.attempts[trial.variant] = self.attempts.get(trial.variant, 0) + 1

    def _refitter(self) -> Callable[[Trial], Refit | None]:
        leader = next(iter(self.ranked()), None)
        hopeless = leader.evidence.misfit + HOPELESS * self.redundancy if leader else np.inf
        return partial(refit, self.problem, SEARCH, hopeless=hopeless)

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
        ranked, redundancy = self.ranked(), self.redundancy
        done = self._expanded | (self._slight - {ranked[0].structure})
        waiting = [r for r in ranked if r.structure not in done]
        if redundancy == 1:
            limit = ranked[0].evidence.score() + HOPELESS
            waiting = [r for r in waiting if r.evidence.score() < limit]
        if exact := self.exact:
            limit = exact.evidence.score() + _REACH
            waiting = [r for r in waiting if r.evidence.score() < limit and not _extends(r, exact)]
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

    def _beside(self, exact: Refit, best: Refit, screened: list[Refit]) -> list[Refit]:
        """Those that may fit exactly too, judged by the `best` screening, and short ones."""
        limit = best.evidence.misfit + _RIVAL_RESIDUALS * self.problem.record.counts.sum()
        sizes = {len(all_terms(r.candidate)): r for r in reversed(screened)}
        short = [r for size, r in sizes.items() if size < len(all_terms(exact.candidate))]
        rivals = [r for r in screened if r.evidence.misfit < limit and not _extends(r, exact)]
        return list(dict.fromkeys([*rivals, *short]))

    def _keep(self, refits: list[Refit | None]) -> list[Refit]:
        kept = []
        for new in filter(None, refits):
            old = self.refits.get(new.structure)
            if old is None or new.evidence.score() < old.evidence.score():
                self.refits[new.structure] = new
                kept.append(new)
        return kept


def _extends(trial: Trial, base: Trial) -> bool:
    pairs = zip(trial.structure, base.structure, strict=True)
    return trial.structure != base.structure and all(set(own) >= set(other) for own, other in pairs)


def decide(
    problem: Problem,
    trials: Iterable[Trial],
    rounds: int,
    tasks: Tasks,
    propose_again: Callable[[Reference, int], list[Trial]] | None = None,
) -> Pool:
    pool = Pool(problem, tasks)
    pool.offer("Proposals", trials, _FIRST_FULL)
    if not pool.refits:
        raise ComputationError("no proposed equation could be solved along the training window")
    return improved(pool, rounds, propose_again)


def improved(
    pool: Pool, rounds: int, propose_again: Callable[[Reference, int], list[Trial]] | None = None
) -> Pool:
    idle = 0
    for number in range(1, rounds + 1):
        idle = 0 if pool.improve(f"Round {number}") else idle + 1
        doubtful = pool.doubtful
        if propose_again and idle == 1 and doubtful:
            pool.offer(f"Round {number}", propose_again(pool.closest(), number))
        if idle >= _PATIENCE or (idle and pool.settled and not doubtful):
            break
    return pool
