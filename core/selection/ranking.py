"""The final ranking: leaders are polished, solved adaptively, and weighed against each other."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hode.core.errors import ComputationError
from hode.core.expression.tree import Expr
from hode.core.fit import likelihood
from hode.core.fit.problem import Problem
from hode.core.fit.tasks import Tasks
from hode.core.fit.trajectory import Checked, verify
from hode.core.selection.equivalence import Equivalence
from hode.core.selection.refit import POLISH, Refit, prepare, refit

MOST_ALTERNATIVES = 20
_FINALISTS = 30
_MOST_COMPARED = 150


@dataclass(frozen=True, eq=False)
class Finalist:
    refit: Refit  # its evidence holds the misfit of the adaptive solution
    checked: Checked


@dataclass(frozen=True)
class Ranking:
    finalists: list[Finalist]  # best first
    weights: np.ndarray
    redundancy: float
    conserved: list[Expr]  # quantities that make some candidates the same as a simpler one


def finalise(problem: Problem, candidate: Refit) -> Finalist | str:
    """The candidate with its gaps closed, or why it cannot be solved."""
    polished = refit(problem, POLISH, candidate)
    if polished is None or polished.evidence.misfit > candidate.evidence.misfit + 1:
        outcomes = [_check(problem, one) for one in (polished, candidate) if one]
    else:
        outcomes = [_check(problem, polished)]
    best = min(outcomes, key=lambda outcome: outcome.refit.evidence.score())
    return best.checked.failure or best


def _check(problem: Problem, candidate: Refit) -> Finalist:
    checked = verify(*prepare(problem, candidate))
    misfit = likelihood.neg_log_likelihood(problem.model, problem.record, checked.noise)
    evidence = replace(candidate.evidence, misfit=np.inf if checked.failure else misfit)
    return Finalist(replace(candidate, evidence=evidence), checked)


def solved(problem: Problem, candidates: list[Refit], tasks: Tasks) -> list[Finalist]:
    outcomes = tasks("Solving the leaders adaptively", partial(finalise, problem), candidates)
    finalists = [outcome for outcome in outcomes if isinstance(outcome, Finalist)]
    if not finalists:
        cause = f": {outcomes[0]}" if outcomes else ""
        raise ComputationError(f"no fitted equations can be solved over the training window{cause}")
    return finalists


def rank(problem: Problem, ranked: list[Refit], redundancy: float, tasks: Tasks) -> Ranking:
    """`ranked` is the search's own order."""
    equivalence = Equivalence(problem, ranked[0])
    distinct: list[Refit] = []
    for rival in ranked[:_MOST_COMPARED]:
        if len(distinct) < _FINALISTS and not any(
            equivalence.adds_nothing(rival, better, redundancy) for better in distinct
        ):
            distinct.append(rival)
    finalists = solved(problem, distinct, tasks)
    finalists.sort(key=lambda finalist: finalist.refit.evidence.score(redundancy))
    scores = np.array([finalist.refit.evidence.score(redundancy) for finalist in finalists])
    weights = np.exp(scores[0] - scores)
    conserved = equivalence.conserved() if equivalence.used else []
    return Ranking(finalists, weights / weights.sum(), redundancy, conserved)
