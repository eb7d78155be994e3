"""The parts of Grigorian, George and Arridge: Adam and L-BFGS, and one regression on the mean."""

from collections.abc import Mapping
from typing import Any

from hode.core.analysis.conclusion import Conclusion
from hode.core.errors import ComputationError
from hode.core.expression.tree import substitute
from hode.core.findings.fit import RegressionRow
from hode.core.inference.member import Member
from hode.core.inference.problem import Problem
from hode.core.laws.canonical import expand
from hode.core.laws.terms import spell
from hode.core.methods.method import LearnedRates, SearchOutcome
from hode.core.papers.audit import audited
from hode.core.propose import from_members
from hode.core.propose.from_rates import from_fronts
from hode.core.propose.front import Front, best_allowed, scores
from hode.core.propose.proposal import Proposal
from hode.core.propose.reference import targets
from hode.core.search.ranking import Ranking
from hode.core.search.search import Proposers
from hode.core.search.trajectory_scorer import TrajectoryScorer
from hode.core.solvers.network import Architecture


def train_with_adam(
    problem: Problem,
    architecture: Architecture,
    settings: Mapping[str, Any],
    seed: int,
    index: int,
    lead: Member | None,
) -> Member:
    """Train one member along a single adaptive solve, whatever the `lead` has found."""
    from hode.core.papers.adam_lbfgs import Recipe, train_by_recipe  # optax is slow to import

    return train_by_recipe(problem, Recipe(architecture, **settings), seed, index)


class MeanDistiller:
    """The distiller that reports the best regression on the members' mean, as it stands.

    The best is the row with the highest score. The whole fronts go to the search, which only audits
    that choice.
    """

    def __init__(self, rates: LearnedRates) -> None:
        self.problem, model = rates.problem, rates.problem.model
        self.mean = from_members.mean(list(rates.members.values()))
        wanted = targets(self.problem, self.mean, rows_only=True)
        self.fronts = rates.engine("Regressing on the mean", wanted, rates.seed)
        picks = list(map(best_allowed, model.unknowns, wanted, self.fronts))
        laws = [expand(tree) for tree in picks]
        pairs = zip(laws, picks, strict=True)
        self.trees = [spell(law, model.argument_names) if law else tree for law, tree in pairs]
        # If some pick is no sum of terms, this lacks a law, and so matches no candidate.
        self.picked = Proposal(tuple(law for law in laws if law is not None), self.mean.fit)

    @property
    def proposers(self) -> Proposers[TrajectoryScorer]:
        """The picked equations, and every other row of the fronts."""
        proposals = from_fronts(self.problem, self.mean, self.fronts)
        if len(self.picked.candidate) == len(self.trees):
            proposals.insert(0, self.picked)
        return Proposers([lambda scorer, number: proposals])

    def conclude(self, outcome: SearchOutcome) -> Conclusion:
        """Report the picked equations, with the verdict of their audit."""
        ranking: Ranking | str
        try:
            problem, ranking = outcome()
        except ComputationError as error:
            problem, ranking = self.problem, str(error)
        pairs = zip(problem.model.unknowns, self.fronts, strict=True)
        fronts = {unknown.name: self._rows(front) for unknown, front in pairs}
        return audited(problem, self.trees, self.picked, ranking).with_findings(fronts=fronts)

    def _rows(self, front: Front) -> list[RegressionRow]:
        """Return a front with the score of each row."""
        tokens = self.problem.model.tokens
        return [
            RegressionRow(
                expression=substitute(tree, tokens), complexity=size, loss=loss, score=score
            )
            for (size, loss, tree), score in zip(front, scores(front), strict=True)
        ]
