"""The default's way from networks to equations: many sources propose, and the winner stands."""

from functools import cached_property, partial

import numpy as np

from hode.core.analysis.conclusion import Conclusion, conclude
from hode.core.analysis.verdict import judge
from hode.core.methods.latent_proposer import from_latent_starts
from hode.core.methods.method import LearnedRates, SearchOutcome
from hode.core.methods.ode_search import tuned_constants
from hode.core.propose import from_rates
from hode.core.propose.from_members import central
from hode.core.propose.native import NARROW, WIDE
from hode.core.propose.proposal import Proposal
from hode.core.search.search import Proposers
from hode.core.search.trajectory_scorer import TrajectoryScorer

_NOISE_FREE = 1e-3  # of the spread: what the networks leave of such data


class NetworkDistiller:
    """The distiller that regresses on the ensemble's central trajectory and on each member."""

    def __init__(self, rates: LearnedRates) -> None:
        self.rates, self.problem = rates, rates.problem
        self.middle = central(list(rates.members.values()))

    @property
    def proposers(self) -> Proposers[TrajectoryScorer]:
        """The sources of candidates: PySR if chosen, and else the library, ratios and Operon."""
        if self.rates.pysr:
            return Proposers([self._free_form], when_stalled=self._free_form)
        return Proposers(
            [
                lambda scorer, number: self._library,
                self._on_each_member,
                self._free_form,
                from_latent_starts,
            ],
            quick=self._if_noise_free,
            when_stalled=self._free_form,
            last={"Tuned constants": tuned_constants} if self.rates.rounds else {},
        )

    def conclude(self, outcome: SearchOutcome) -> Conclusion:
        """Report the winner, and hold it against how closely the networks fit."""
        (problem, ranking), rates = outcome(), self.rates
        verdict = judge(problem, ranking, rates.misses)
        return conclude(problem, ranking, verdict, rates.seed, rates.tasks)

    @cached_property
    def _library(self) -> list[Proposal]:
        """The best subsets of the library, along the central trajectory."""
        return from_rates.from_library(self.problem, WIDE, self.middle)

    def _if_noise_free(self, scorer: TrajectoryScorer, number: int) -> list[Proposal]:
        """Return the library's proposals, if the data leave room for an exact fit."""
        noisy = np.any(self.middle.fit.noise > _NOISE_FREE * self.problem.spread)
        return [] if noisy else self._library

    def _on_each_member(self, scorer: TrajectoryScorer, number: int) -> list[Proposal]:
        """Return the best few subsets along each member's trajectory."""
        each, members = partial(from_rates.from_library, self.problem, NARROW), self.rates.members
        found = self.rates.tasks("Regressing on each member", each, list(members.values()))
        return [proposal for proposals in found for proposal in proposals]

    def _free_form(self, scorer: TrajectoryScorer, number: int) -> list[Proposal]:
        """Return what genetic programming finds, in later rounds along the closest fit."""
        reference, seed = scorer.closest() if number else self.middle, self.rates.seed + number
        if self.rates.pysr:
            return from_rates.from_engine(self.problem, self.rates.pysr, reference, seed)
        return from_rates.free_form(self.problem, self.rates.tasks, reference, seed)
