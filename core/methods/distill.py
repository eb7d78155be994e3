"""The stage from an ensemble to equations with a verdict."""

from typing import NamedTuple

from hode.core.analysis.conclusion import Conclusion
from hode.core.analysis.member_regression import across_members
from hode.core.findings.base import NOTHING
from hode.core.inference.ensemble import Ensemble
from hode.core.inference.problem import Problem
from hode.core.methods.method import LearnedRates, Method
from hode.core.methods.ode_search import search_odes
from hode.core.methods.parameter_fit import fit_parameters
from hode.core.propose.from_members import of_member
from hode.core.propose.from_user import Candidates
from hode.core.propose.front import Engine
from hode.core.search.population import with_noise_of
from hode.core.search.ranking import Ranking
from hode.core.search.trajectory_scorer import TrajectoryScorer
from hode.core.tasks import Tasks


class DistillSettings(NamedTuple):
    """What the user chose for this stage."""

    pysr: Engine | None = None  # in place of the native engine
    rounds: int = 0
    per_member: bool = False
    seed: int = 0
    candidates: Candidates = NOTHING
    time_limit: float | None = None


def distill(
    method: Method, problem: Problem, ensemble: Ensemble, settings: DistillSettings, tasks: Tasks
) -> Conclusion:
    """Return the conclusion of a search from the members, or of a plain parameter fit."""
    if not problem.model.unknowns:
        return fit_parameters(problem, ensemble, settings.seed, tasks)
    coarse, rounds, seed = ensemble.problem, settings.rounds, settings.seed
    members = {index: of_member(coarse, member) for index, member in ensemble.members.items()}
    rates = LearnedRates(coarse, members, ensemble.misses, settings.pysr, rounds, seed, tasks)
    distiller = method.distiller(rates)
    proposers = distiller.proposers

    def outcome() -> tuple[Problem, Ranking]:
        scorer = TrajectoryScorer(coarse, tasks, problem)
        scorer, ranking = search_odes(
            scorer, proposers, settings.candidates, rounds, settings.time_limit
        )
        return with_noise_of(scorer.problem, ranking.finalists[0].refit), ranking

    conclusion = distiller.conclude(outcome)
    if settings.per_member:
        per_member = across_members(coarse, members, rates.engine, seed)
        return conclusion.with_findings(per_member=per_member)
    return conclusion
