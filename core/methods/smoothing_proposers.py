"""Proposals for whole ODE systems, by regression on the smoothed measurements."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from hode.core.inference.problem import Problem
from hode.core.inference.stiffness import is_stiff
from hode.core.laws.constraints import obeys
from hode.core.laws.terms import Law, all_terms, count_numbers, is_polynomial
from hode.core.methods.ode_search import tuned_constants
from hode.core.model.system import Unknown
from hode.core.propose import operon
from hode.core.propose.law_search import searched
from hode.core.propose.proposal import Proposal
from hode.core.propose.rational import ratios
from hode.core.propose.reference import Reference, combine
from hode.core.propose.regression import Regression, tune
from hode.core.propose.smoothed_series import SmoothedSeries
from hode.core.propose.sparse_laws import tuned_laws
from hode.core.search.refit import prepare
from hode.core.search.search import Proposers
from hode.core.search.trajectory_scorer import TrajectoryScorer
from hode.core.tasks import Tasks

_PROPOSALS, _FEW_PROPOSALS = 24, 6  # for one equation, besides the best of each length
_OF_EACH_LENGTH = 2
_SHORT = 4  # terms


class _Job(NamedTuple):
    """One equation, its regression, its evolved laws, and how many laws to propose."""

    unknown: Unknown
    regression: Regression
    evolved: Sequence[Law]
    most: int
    first: bool = True  # and not after a search has stalled


def smoothing_proposers(
    series: SmoothedSeries, evolved: Sequence[Sequence[Law]], seed: int, tasks: Tasks
) -> Proposers[TrajectoryScorer]:
    """Return the proposers that regress on the smoothed series.

    `evolved` has the evolution's laws for each equation.
    """
    unknowns = series.problem.model.unknowns

    def propose(reference: Reference, jobs: list[_Job], number: int = 0) -> list[Proposal]:
        return combine(reference, tasks("Proposing", partial(_proposals, seed + number), jobs))

    def first(scorer: TrajectoryScorer, number: int) -> list[Proposal]:
        each = zip(unknowns, series.regressions(), evolved, strict=True)
        proposals = propose(series.reference, [_Job(*one, _PROPOSALS) for one in each])
        if series.doubtful:
            exact = SmoothedSeries(series.discovery, series.problem, exact=True)
            jobs = [
                _Job(*one, (), _FEW_PROPOSALS)
                for one in zip(unknowns, exact.regressions(), strict=True)
            ]
            proposals = propose(exact.reference, jobs) + proposals
        return _with_solver(series.problem, proposals)

    def along_closest(scorer: TrajectoryScorer, number: int) -> list[Proposal]:
        if scorer.variance_inflation == 1:  # the data are explained, though perhaps at length
            return tuned_constants(scorer, number)
        closest = scorer.closest()
        each = zip(unknowns, series.along(closest), strict=True)
        return propose(closest, [_Job(*one, (), _PROPOSALS, False) for one in each], number)

    def with_motifs(scorer: TrajectoryScorer, number: int) -> list[Proposal]:
        # A doubtful leader has had `along_closest`, and a polynomial has no constants to tune.
        tunable = any(len(term.numbers) > 1 for term in all_terms(scorer.leader.candidate))
        return tuned_constants(scorer, number) if tunable and not scorer.doubtful else []

    last = {"Tuned constants": with_motifs} if series.discovery.rounds else {}
    return Proposers([first], when_stalled=along_closest, last=last)


def _with_solver(problem: Problem, proposals: list[Proposal]) -> list[Proposal]:
    """Return the proposals, all with the implicit solver if the best of them is stiff."""
    if proposals and problem.model.solver == "automatic":
        shooting, fit = prepare(problem, proposals[0])
        if is_stiff(problem, shooting.law, fit):
            return [Proposal(one.candidate, one.fit._replace(implicit=True)) for one in proposals]
    return proposals


def _proposals(seed: int, job: _Job) -> list[Law]:
    """Return tuned laws for one equation, the most promising first."""
    regression, laws, vocabulary = job.regression, list(job.evolved), job.regression.vocabulary
    families, sparse = vocabulary.families, tuned_laws(regression)
    plain = {name: regression.arguments[name] for name in vocabulary.likely(regression.arguments)}
    if "rational" in families:
        laws += ratios(plain, regression.values)
    # If a short polynomial only passes for a free form, its misfit will bring Operon in later.
    best = min(sparse, key=regression.length, default=())
    needless = job.first and len(best) <= _SHORT and is_polynomial(best)
    if "free-form" in families and operon.available() and not needless:
        for operators in operon.OPERATOR_SETS:
            laws += operon.evolve(plain, regression.values, operators, seed)
    tuned = (tune(regression, one) for one in laws if one)
    distinct = searched(regression, [*filter(None, tuned), *sparse])
    distinct = [one for one in distinct if obeys(job.unknown, one, regression.arguments)]
    by_length: dict[int, list[Law]] = {}
    for one in distinct:
        by_length.setdefault(count_numbers(one), []).append(one)
    shorter = (group for n, group in by_length.items() if n <= count_numbers(distinct[0]) + 2)
    short = [one for group in shorter for one in group[:_OF_EACH_LENGTH]]
    return list(dict.fromkeys([*distinct[: job.most], *short]))
