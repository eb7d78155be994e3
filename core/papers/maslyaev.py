"""The parts of Maslyaev and Hvatov: derivatives in any term, and a system from the front."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from hode.core.analysis.conclusion import Conclusion
from hode.core.analysis.field_conclusion import FieldRanking, conclude_field
from hode.core.analysis.fronts import describe_front
from hode.core.config.discovery import Discovery
from hode.core.errors import ComputationError
from hode.core.findings.fit import Findings
from hode.core.inference.problem import Problem
from hode.core.laws.canonical import expand
from hode.core.laws.explicit import solve_system
from hode.core.laws.relations import System
from hode.core.laws.terms import Candidate, spell
from hode.core.laws.tokens import Tokens, spatial_derivatives
from hode.core.methods.method import OdeDiscovery
from hode.core.model.system import TIME
from hode.core.papers.audit import audit_field, audited
from hode.core.propose.evolution.repeats import merged_front
from hode.core.propose.evolution.species import Evolved
from hode.core.propose.proposal import Proposal
from hode.core.propose.smoothed_series import SmoothedSeries
from hode.core.search.refit import SEARCH, refit
from hode.core.search.weak_form_scorer import WeakFormScorer
from hode.core.tasks import Tasks

_MEASURES = {"residual": "residual", "solution": "distance from the solution"}


class FreeTokens(Tokens):
    """Tokens among which any derivative may stand in any term. That breeds near-identities."""

    derivative_weight = 0.5
    waves_of_variables = False

    def _anchors(self) -> list[list[str]]:
        """Return all derivatives of each variable."""
        discovery = self.discovery
        return [
            [discovery.calculus.name(variable, *[TIME] * k) for k in range(1, order + 1)]
            + spatial_derivatives(discovery, variable)
            for variable, order in zip(discovery.variables, discovery.orders, strict=True)
        ]

    def _names(self) -> tuple[list[str], list[str]]:
        """Return the variables and external variables, and all derivatives."""
        derivatives = [name for anchors in self.anchors for name in anchors]
        return [*self.discovery.variables, *self.discovery.external], derivatives


def odes_from_front(found: OdeDiscovery) -> Conclusion:
    """Report the evolved system that a refit favours, with the evolution's own coefficients."""
    discovery, problem = found.series.discovery, found.scorer.problem
    front = merged_front(found.runs)
    groups = [front, *(run.pareto_set for run in found.runs)]
    chosen, proposal = _favourite(found.series, problem, groups, found.scorer.tasks)
    trees = [spell(law, problem.model.argument_names) for law in proposal.candidate]
    return audited(problem, trees, proposal, found.ranking).with_findings(
        **describe_front(discovery, chosen, front, found.runs),
        error_measure=_MEASURES[discovery.evolution.error],
    )


def pdes_from_front(
    discovery: Discovery, ranking: FieldRanking, runs: Sequence[Evolved]
) -> Findings:
    """Report the evolved system that cross-validation favours, with its own coefficients."""
    front = merged_front(runs)
    chosen = min(front, key=partial(_field_score, ranking.scorer))
    verdict = audit_field(discovery, ranking, chosen)
    return conclude_field(ranking, chosen, verdict).updated(
        **describe_front(discovery, chosen, front, runs),
        refitted=False,
        error_measure=_MEASURES[discovery.evolution.error],
    )


def _explicit(discovery: Discovery, system: System) -> Candidate | None:
    """Return a system as laws for its time derivatives, or None if it cannot be written so."""
    rates, implicit = solve_system(discovery, system)
    laws = [expand(tree) for tree in rates.values()]
    return None if implicit or None in laws else tuple(law or () for law in laws)


def _favourite(
    series: SmoothedSeries, problem: Problem, groups: Sequence[Sequence[System]], tasks: Tasks
) -> tuple[System, Proposal]:
    """Return the system that a refit favours, and its proposal with the evolved coefficients.

    It comes from the first group that has an explicit system.
    """
    for group in groups:
        candidates = {system: _explicit(series.discovery, system) for system in group}
        proposals = {
            s: Proposal(c, series.reference.fit) for s, c in candidates.items() if c is not None
        }
        work = partial(refit, problem, SEARCH)
        refits = tasks("Refitting the front", work, [*proposals.values()])
        scores = [one.evidence.score() if one else math.inf for one in refits]
        if proposals:
            return list(proposals.items())[int(np.argmin(scores))]
    raise ComputationError(
        "no system of the Pareto set can be solved for its time derivatives; "
        "raise discover.iterations, or use method: default"
    )


def _field_score(weak: WeakFormScorer, system: System) -> tuple[int, float]:
    """Return a system's sort key: its number of implicit equations, then its score.

    So systems that can be solved come first.
    """
    scores = []
    for validator, relation in zip(weak.validators, system, strict=True):
        candidate = validator.candidate(relation.lead, relation.products[1:])
        scores.append(candidate.score if candidate else math.inf)
    return len(solve_system(weak.discovery, system).implicit), sum(scores)
