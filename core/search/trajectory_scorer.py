"""The scorer for ODEs: candidates are refitted to the measurements, and improved by beam search."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hode.core.errors import ComputationError
from hode.core.inference.problem import Problem
from hode.core.laws.informed_prior import informed_prior
from hode.core.laws.terms import Structure, count_numbers, law_values
from hode.core.model.latent import latent_states
from hode.core.propose.proposal import Proposal
from hode.core.propose.reference import Reference
from hode.core.search.effort import Effort
from hode.core.search.evidence import SLIGHT_MISFIT
from hode.core.search.latent_scale import in_normal_scale
from hode.core.search.moves import Move, neighbours
from hode.core.search.noise_averaging import averaged_over_noise
from hode.core.search.noise_revision import NoiseRevisions
from hode.core.search.other_optima import other_optima
from hode.core.search.proposed_terms import ProposedTerms
from hode.core.search.pruning import without_idle_terms
from hode.core.search.ranking import HOPELESS, Ranking, is_elaborate, rank
from hode.core.search.refit import (
    LARGEST_TAPE,
    NEARBY,
    SCREEN,
    SEARCH,
    Refit,
    on_all_rows,
    refit,
    tape_size_for,
)
from hode.core.search.shortlist import CONTENDING, REACH, Shortlist, best_of_each_size, extends
from hode.core.search.unit_coefficients import with_unit_coefficients
from hode.core.tasks import Tasks, in_turn

SHORT_LAW = 3  # numbers

_ALL_ROUNDS = (*SCREEN, *SEARCH)
_EXACT = 1.01  # times the noise floor
_SLIGHT_REACH = 4.0  # as `REACH`, for a candidate that only adds small terms to another
_PROGRESS = 1.0  # nats: a round that gains less has found nothing new
_MOST_ATTEMPTS = 2  # for one structure, from different starts
_CROWDED = 20_000  # measurements times unknowns: the moves of two parents would fill the memory
_REFINED = 12  # candidates carried over to all rows


class TrajectoryScorer:
    """The scorer that refits candidate ODEs, and keeps each structure's best refit."""

    def __init__(self, problem: Problem, tasks: Tasks, whole: Problem | None = None) -> None:
        """`whole` is the problem with all rows, where `problem` is thinned."""
        self.problem, self.tasks, self.whole = problem, tasks, whole or problem
        self.on_thinned: list[Refit] = []  # the candidates of the search that led to this one
        self._revisions, self._effort = NoiseRevisions(), Effort.on(problem)
        self.clear()

    def clear(self) -> None:
        """Forget every candidate."""
        self.refits: dict[Structure, Refit] = {}
        self.attempts: dict[Hashable, int] = {}
        self.entered: dict[Structure, Proposal] = {}
        self.tape_size = 1  # the longest laws that are refitted, in tapes of the usual size
        self.too_long: set[Structure] = set()  # that were left out for that reason
        self.outgrown = False  # a law that no tape may hold promised to beat the leader
        self._waiting: list[Proposal] = []  # their proposals, until there is room
        self._proposed = ProposedTerms(len(self.problem.model.unknowns))
        self._expanded: set[Structure] = set()
        self._slight: set[Structure] = set()  # whose neighbours are their parent's over again

    @property
    def leader(self) -> Refit:
        """The best candidate so far."""
        if not self.refits:
            raise ComputationError("no proposed equation could be solved along the training window")
        return self.ranked()[0]

    @property
    def conclusive(self) -> bool:
        """Whether short laws fit exactly."""
        exact = self.exact
        return exact is not None and max(map(count_numbers, exact.candidate)) <= SHORT_LAW

    def revised(self) -> "tuple[TrajectoryScorer, list[Proposal], bool] | None":
        """Return the scorer with a more probable noise model, or else the one on all rows."""
        if revision := self._revisions.next(self.problem, self.ranked()):
            scorer = self._successor(revision[0])
            scorer._revisions = revision[1]
            return scorer, [*self._carried_over(self._effort.carried_over)], not self.on_thinned
        if len(self.problem.record.times) == len(self.whole.record.times):
            return None
        scorer = self._successor(self.whole)
        scorer.on_thinned = self.ranked()
        carried = [on_all_rows(self.problem, self.whole, x) for x in self._carried_over(_REFINED)]
        return scorer, carried, False

    def rank(self) -> Ranking:
        """Return the final ranking, with a note on each candidate that it had to leave out."""
        ranked, inflation = self.ranked(), self.variance_inflation
        if latent_states(self.problem.model):
            count, work = self._effort.finalists, partial(in_normal_scale, self.problem)
            ranked[:count] = self.tasks("Scaling the hidden states", work, ranked[:count])
        ranked += other_optima(self.problem, ranked[0], self.tasks)
        ranked.sort(key=lambda one: one.evidence.score(inflation))
        ranking = rank(self.problem, ranked, inflation, self.tasks, self.entered)
        ranking = averaged_over_noise(self.problem, ranking)
        listed = {finalist.refit.structure for finalist in ranking.finalists}
        lost = [one.candidate for key, one in self.entered.items() if key not in listed]
        return replace(ranking, unfitted=lost, too_long=len(self.too_long), outgrown=self.outgrown)

    def _successor(self, problem: Problem) -> "TrajectoryScorer":
        """Return an empty scorer that goes on from this one on another problem."""
        scorer = TrajectoryScorer(problem, self.tasks, self.whole)
        scorer.on_thinned, scorer.entered = self.on_thinned, self.entered
        scorer._proposed = self._proposed
        scorer.tape_size, scorer.too_long, scorer.outgrown = (
            self.tape_size,
            self.too_long,
            self.outgrown,
        )
        return scorer

    def _carried_over(self, count: int) -> list[Refit]:
        """Return the leaders, the best two of each size, and the user's candidates."""
        ranked = self.ranked()
        entered = [one for one in ranked if one.structure in self.entered]
        return list(
            dict.fromkeys([*ranked[:count], *best_of_each_size(ranked, self._effort), *entered])
        )

    @property
    def variance_inflation(self) -> float:
        """The variance inflation of the best candidate: what no structure has explained."""
        best = min(self.refits.values(), key=lambda r: r.evidence.score(), default=None)
        return best.evidence.variance_inflation if best else 1.0

    @property
    def exact(self) -> Refit | None:
        """The leader, if it fits down to the noise floor: no further term can then gain."""
        leader = min(self.refits.values(), key=lambda r: r.evidence.score(), default=None)
        return leader if leader and np.all(leader.fit.noise < _EXACT * self.problem.floor) else None

    @property
    def settled(self) -> bool:
        """Whether all candidates that come near the leader only add terms to it."""
        leader, others = self.leader, self.ranked()[1:]
        near = (r for r in others if r.evidence.score() < leader.evidence.score() + REACH)
        return not self._effort.rivals or all(extends(rival, leader) for rival in near)

    @property
    def doubtful(self) -> bool:
        """Whether the leader looks like an approximation."""
        return self.variance_inflation > 1 or is_elaborate(self.leader)

    @property
    def closest_fit(self) -> Refit:
        """The candidate with the least residuals."""
        return min(self.ranked(), key=lambda r: r.evidence.neg_log_likelihood)

    def closest(self) -> Reference:
        """Return the closest fit, as a reference to regress on.

        It may miss the law, but it traces it better than any network did.
        """
        closest = self.closest_fit
        arguments, count = self.problem.arguments_along(closest.fit), len(self.problem.mesh.time)
        values = [law_values(law, arguments, count) for law in closest.candidate]
        return Reference(closest.fit.with_law(), np.array(values))

    def ranked(self, variance_inflation: float | None = None) -> list[Refit]:
        """Return the refits, best first."""
        variance_inflation = variance_inflation or self.variance_inflation
        return sorted(self.refits.values(), key=lambda r: r.evidence.score(variance_inflation))

    def offer(self, label: str, proposals: Sequence[Proposal]) -> None:
        """Screen the proposals with loose gaps, and refit the promising ones in full."""
        by_variant = {proposal.variant: proposal for proposal in reversed(list(proposals))}
        fresh = list(by_variant.values())[::-1]
        self._proposed.add(fresh)
        self.entered |= {one.structure: one for one in fresh if one.entered}
        entered = [
            one
            for one in fresh
            if one.structure in self.entered and (one.entered or one.structure not in self.refits)
        ]
        fresh = [one for one in fresh if one not in entered][: self._effort.proposals]
        self._count([*entered, *fresh])
        most_full = self._effort.refits if self.refits else self._effort.first_refits
        screen = partial(refit, self.problem, SCREEN, tape_size=self.tape_size)
        screened = self.tasks(f"{label}: screening", screen, fresh)
        for proposal, outcome in zip(fresh, screened, strict=True):
            if not outcome and tape_size_for(self.problem, proposal) > self.tape_size:
                self.too_long.add(proposal.structure)
                self._waiting.append(proposal)
        promising = self._shortlist().promising([r for r in screened if r], most_full)
        first, rest = promising[: self._effort.first_batch], promising[self._effort.first_batch :]
        full = self._keep(self.tasks(f"{label}: refitting", self._refitter(), first))
        if rest and (exact := self.exact):
            rest = self._shortlist().beside(exact, first[0], rest)
        elif self.refits:
            rest = self._shortlist().contenders(rest)
        full += self._keep(self.tasks(f"{label}: refitting", self._refitter(), rest))
        unscreened = partial(refit, self.problem, _ALL_ROUNDS)
        full += self._keep(self.tasks(f"{label}: refitting", unscreened, entered))
        if not full:
            return
        full += self._keep(self.tasks(f"{label}: pruning", self._refitter(), self._pruned(full)))
        if not informed_prior(self.problem.model).favours_units:
            return
        variance_inflation = self.variance_inflation
        limit = self.leader.evidence.score(variance_inflation) + REACH
        near = [r for r in full if r.evidence.score(variance_inflation) < limit]
        proposed = (with_unit_coefficients(self.problem, r, variance_inflation) for r in near)
        held = [one for one in proposed if one]
        self._keep(self.tasks(f"{label}: unit coefficients", self._refitter(), held))

    def improve(self, label: str) -> bool:
        """Try one round of moves from the best unexpanded candidates. Return whether it gained."""
        variance_inflation, before = self.variance_inflation, self.leader
        parents = self._parents()
        self._expanded.update(parent.structure for parent in parents)
        leader = before.evidence.score(variance_inflation)

        def work(parent: Refit) -> list[Move]:
            # Candidates that explain the data share their trajectory, and so their best new laws.
            anew = variance_inflation > 1 or parent in (parents[0], parents[-1])
            # A step or a steep function needs fine steps, which the neighbours would inherit.
            substeps = min(parent.fit.substeps, before.fit.substeps)
            parent = replace(parent, fit=parent.fit._replace(substeps=substeps))
            worst, proposed = leader + CONTENDING, self._proposed.terms()
            return neighbours(self.problem, variance_inflation, parent, worst, anew, proposed)

        crowded = self.problem.record.counts.sum() * len(before.candidate) > _CROWDED
        moves_of_each = (in_turn if crowded else self.tasks)(f"{label}: moves", work, parents)
        predicted = [
            (parent.evidence.score(variance_inflation) + move.change, move)
            for parent, moves in zip(parents, moves_of_each, strict=True)
            for move in moves
        ]
        predicted = [(s, m) for s, m in predicted if not m.slight or s < leader + _SLIGHT_REACH]
        self._slight.update(m.proposal.structure for _, m in predicted if m.slight and m.change > 0)
        if exact := self.exact:
            predicted = [pair for pair in predicted if not extends(pair[1].proposal, exact)]
        wanted = [
            (score, move)
            for score, move in sorted(predicted, key=lambda pair: pair[0])
            if (move.essential or score < leader + CONTENDING) and self._open(move.proposal, score)
        ]
        admitted = self._enlarge_tape(
            [move.proposal for score, move in wanted if score < leader - REACH]
        )
        proposals: dict[Hashable, Proposal] = {}
        for _, move in wanted:
            if len(proposals) < self._effort.moves + move.essential * self._effort.essential:
                proposals.setdefault(move.proposal.variant, move.proposal)
        # That a structure failed along one latent trajectory says nothing of it along another.
        for score, move in sorted(predicted, key=lambda pair: -pair[0]):
            earlier = self.refits.get(move.proposal.structure)
            gave = earlier.evidence.score(variance_inflation) if earlier else np.inf
            if move.rewritten and score < min(leader, gave - REACH):
                proposals[move.proposal.variant] = move.proposal
        self.offer(label, [*proposals.values(), *admitted])
        if not self._has_gained_on(before) and (longer := self._longer_for_precise_data()):
            self.offer(label, longer)
        return self._has_gained_on(before)

    def _has_gained_on(self, before: Refit) -> bool:
        """Whether the leader is clearly better than an earlier one."""
        inflation = self.variance_inflation
        return self.leader.evidence.score(inflation) < before.evidence.score(inflation) - _PROGRESS

    def _longer_for_precise_data(self) -> list[Proposal]:
        """Return proposals that were too long, if precise data still leave a misfit.

        No move promises much against a misfit, but one of these may leave none at all.
        """
        precise = self.problem.noise_level(self.closest_fit.fit) < SLIGHT_MISFIT
        if not (precise and self.variance_inflation > 1):
            return []
        sized = (one for one in self._waiting if tape_size_for(self.problem, one) <= LARGEST_TAPE)
        return self._enlarge_tape(list(sized))

    def _enlarge_tape(self, promising: Sequence[Proposal]) -> list[Proposal]:
        """Allow longer laws if only they promise to beat the leader. That costs a compilation.

        Return the earlier proposals that were too long, and are no longer.
        """
        needed = min((tape_size_for(self.problem, proposal) for proposal in promising), default=0)
        self.outgrown |= needed > LARGEST_TAPE
        if not self.tape_size < needed <= LARGEST_TAPE:
            return []
        admitted = [one for one in self._waiting if tape_size_for(self.problem, one) <= needed]
        self.tape_size, self._waiting = (
            needed,
            [one for one in self._waiting if one not in admitted],
        )
        self.too_long -= {one.structure for one in admitted}
        return admitted

    def _pruned(self, refits: list[Refit]) -> list[Proposal]:
        """Return the new structures that pruning leaves, if they may come near the leader."""
        variance_inflation = self.variance_inflation
        leader = self.leader.evidence
        proposals: dict[Structure, Proposal] = {}
        limit = leader.neg_log_likelihood + REACH * variance_inflation
        for one in refits:
            close = one.evidence.neg_log_likelihood < limit
            if close and (found := without_idle_terms(self.problem, one, variance_inflation)):
                proposal, score = found[0], one.evidence.score(variance_inflation) + found[1]
                promising = score < leader.score(variance_inflation) + _SLIGHT_REACH
                if promising and self._open(proposal, score):
                    proposals.setdefault(proposal.structure, proposal)
        self._count(proposals.values())
        return list(proposals.values())

    def _count(self, proposals: Iterable[Proposal]) -> None:
        """Count one more attempt at each proposal."""
        for proposal in proposals:
            self.attempts[proposal.variant] = self.attempts.get(proposal.variant, 0) + 1

    def _refitter(self) -> Callable[[Proposal], Refit | None]:
        """Return the function that refits a proposal in full, unless it falls hopelessly behind."""
        if not self.refits:
            return partial(refit, self.problem, SEARCH)
        leader, inflation = self.leader, self.variance_inflation
        hopeless = leader.evidence.neg_log_likelihood + HOPELESS * inflation
        if inflation > 1:
            return partial(refit, self.problem, SEARCH, hopeless=hopeless, inflation=inflation)
        # No rival fits much closer than to white noise, so the leader's steps will do for all.
        return partial(refit, self.problem, NEARBY, substeps=leader.fit.substeps)

    def _open(self, proposal: Proposal, predicted: float) -> bool:
        """Whether a proposal is new, or promises more than its earlier attempt gave."""
        attempts = self.attempts.get(proposal.variant, 0)
        if attempts == 0 or attempts >= _MOST_ATTEMPTS:
            return attempts == 0
        variance_inflation, earlier = self.variance_inflation, self.refits.get(proposal.structure)
        if earlier:
            return predicted < earlier.evidence.score(variance_inflation) - REACH
        return predicted < self.leader.evidence.score(variance_inflation) + REACH / 3

    def _parents(self) -> list[Refit]:
        """Return the candidates to expand next: the leaders, and the closest fit.

        The trajectory of the closest fit is the best place to regress.
        """
        ranked, variance_inflation = self.ranked(), self.variance_inflation
        done = self._expanded | (self._slight - {ranked[0].structure})
        waiting = [r for r in ranked if r.structure not in done]
        if variance_inflation == 1:
            limit = ranked[0].evidence.score() + HOPELESS
            waiting = [r for r in waiting if r.evidence.score() < limit]
        if exact := self.exact:
            limit = exact.evidence.score() + REACH
            waiting = [r for r in waiting if r.evidence.score() < limit and not extends(r, exact)]
        closest = sorted(waiting, key=lambda r: r.evidence.neg_log_likelihood)
        return list(
            dict.fromkeys([*waiting[: self._effort.parents], *closest[: self._effort.rivals]])
        )

    def _shortlist(self) -> Shortlist:
        """Return the choice of screened candidates, as the refits so far set its bar."""
        return Shortlist(self.problem, self.ranked(), self.variance_inflation, self._effort)

    def _keep(self, refits: list[Refit | None]) -> list[Refit]:
        """Store the refits that are the best of their structure so far, and return them."""
        kept = []
        for new in filter(None, refits):
            old = self.refits.get(new.structure)
            if old is None or new.evidence.score() < old.evidence.score():
                self.refits[new.structure] = new
                kept.append(new)
        return kept
