"""The default method: the networks and the smoothed data propose, and the measurements decide."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hode.core.analysis.conclusion import Conclusion, conclude
from hode.core.analysis.field_conclusion import FieldRanking, conclude_field, field_coefficients
from hode.core.analysis.fronts import describe_front
from hode.core.analysis.verdict import judge
from hode.core.config.discovery import Discovery
from hode.core.expression.tree import names
from hode.core.findings.fit import Findings
from hode.core.inference.member import Member
from hode.core.inference.problem import Problem
from hode.core.inference.screening import screened
from hode.core.inference.thinning import thinned
from hode.core.inference.training import TrainingSettings, train
from hode.core.laws.relations import Relation, System, pareto_front, system_error
from hode.core.laws.tokens import ExplicitTokens, named
from hode.core.methods.method import Method, OdeDiscovery
from hode.core.methods.network_distiller import NetworkDistiller
from hode.core.model.system import TIME
from hode.core.propose.evolution.species import Evolved
from hode.core.propose.from_user import Candidates
from hode.core.search.cross_validation import FLOOR
from hode.core.search.refit import Refit
from hode.core.solvers.network import Architecture


def _prepare(problem: Problem, candidates: Candidates) -> Problem:
    """Set gross outliers aside, and let learned laws count the time from the record's start.

    The data's own clock stays where the user has written the time into a token or a candidate.
    """
    typed = [*problem.model.tokens.values(), *(x for trees in candidates.values() for x in trees)]
    typed += [form for one in problem.model.unknowns for form in one.vocabulary.own_motifs]
    own_clock = any(TIME in names(tree) for tree in typed)
    return replace(
        screened(problem), origin=0.0 if own_clock else float(problem.record.starts.min())
    )


def _train(
    problem: Problem,
    architecture: Architecture,
    settings: Mapping[str, Any],
    seed: int,
    index: int,
    lead: Member | None,
) -> Member:
    """Train one member by multiple shooting."""
    return train(problem, TrainingSettings(architecture, **settings), seed, index, lead)


def _report_odes(found: OdeDiscovery) -> Conclusion:
    """Report the winner, and the front of all refitted systems."""
    discovery, scorer, ranking = found.series.discovery.whole, found.scorer, found.ranking
    problem, finalists = scorer.problem, [finalist.refit for finalist in ranking.finalists]
    refits = {one.structure: one for one in (*(scorer.on_thinned or scorer.ranked()), *finalists)}
    front = pareto_front(_as_system(discovery, problem, one) for one in refits.values())
    winner = _as_system(discovery, problem, finalists[0])
    conclusion = conclude(problem, ranking, judge(problem, ranking, None), found.seed, scorer.tasks)
    return conclusion.with_findings(
        **describe_front(discovery, winner, front, found.runs, problem.clock),
        error_measure="distance from the solution",
    )


def _as_system(discovery: Discovery, problem: Problem, fitted: Refit) -> System:
    """Return a refit as a system of relations.

    An equation's error is its variable's distance from the solution, over its spread. A hidden
    state has the root mean square of those.
    """
    shares = fitted.fit.noise / problem.spread
    observed = dict(zip(dict(problem.model.observed), shares.tolist(), strict=True))
    errors = [
        observed.get(name, float(np.sqrt(np.mean(shares**2)))) for name in discovery.variables
    ]
    return tuple(map(Relation, map(named, discovery.rates), fitted.candidate, errors))


def _report_pdes(discovery: Discovery, ranking: FieldRanking, runs: Sequence[Evolved]) -> Findings:
    """Report the winner, and the front of all cross-validated systems."""
    # Past an exact fit, further terms would only show the rounding errors.
    inexact = system_error(ranking.winner) > FLOOR and any(discovery.orders)
    front: list[System] = [()]
    for candidates in ranking.ranked if inexact else ranking.rivals:
        closest = pareto_front((candidate.relation,) for candidate in candidates)
        front = pareto_front(system + last for system in front for last in closest)
    return conclude_field(ranking, ranking.winner, ranking.verdict).updated(
        **describe_front(discovery, ranking.winner, front, runs),
        **field_coefficients(ranking),
        ill_posed=not all(map(ranking.scorer.is_well_posed, ranking.winner)) or None,
        error_measure="residual on held-out parts",
    )


DEFAULT = Method(
    prepare=_prepare,
    thin=thinned,
    normalised_networks=True,
    train=_train,
    drop_poor_members=True,
    distiller=NetworkDistiller,
    finds_interpolation=True,
    tokens=ExplicitTokens,
    report_odes=_report_odes,
    report_pdes=_report_pdes,
)
