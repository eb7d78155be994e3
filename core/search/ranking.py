"""The final ranking: leaders are polished, solved adaptively, and weighed against each other."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import softmax

from hode.core.errors import ComputationError
from hode.core.expression.text import readable
from hode.core.expression.tree import Expr, substitute
from hode.core.inference.problem import Problem
from hode.core.inference.solution import CheckedSolution, verify
from hode.core.laws.terms import Candidate, Structure, all_terms, count_numbers, spell
from hode.core.search.effort import Effort
from hode.core.search.equivalence import Equivalence
from hode.core.search.misfit import Diagnosis
from hode.core.search.population import (
    marginal,
    on_marginal_scale,
    with_noise_of,
    with_supported_spreads,
)
from hode.core.search.refit import POLISH, Refit, prepare, refit
from hode.core.tasks import Tasks

MOST_ALTERNATIVES = 20
_NEGLIGIBLE = 12.0  # nats behind the leader
HOPELESS = 60.0  # nats behind it: too far for a closer fit to make up
_ELABORATE = 6  # numbers in one law


@dataclass(frozen=True, eq=False)
class Finalist:
    """A leading candidate with its adaptive solution."""

    refit: Refit  # its evidence holds the negative log-likelihood of the adaptive solution
    checked: CheckedSolution


@dataclass(frozen=True)
class Ranking:
    """The finalists with their posterior probabilities, and what the search left out."""

    finalists: list[Finalist]  # best first
    weights: np.ndarray
    variance_inflation: float
    conserved: list[Expr]  # quantities that make some candidates the same as a simpler one
    lead: float = np.inf  # how many times closer the winner fits than any shorter candidate
    entered: Collection[Structure] = ()  # the user's candidates
    unfitted: Sequence[Candidate] = ()  # those of them that could not be fitted
    too_long: int = 0  # structures that were left out for their length
    outgrown: bool = False  # one of them promised to beat the winner
    timed_out: bool = False  # the time limit ended the search
    diagnosis: Diagnosis = field(default_factory=Diagnosis)  # of the winner's residuals
    neutral_weight: float = 1.0  # the winner's, with no favour for coefficients of 1 and -1


def finalise(problem: Problem, hopeless: float, candidate: Refit) -> Finalist | str:
    """Return a candidate polished and solved adaptively, or why it cannot be solved.

    It is not polished if its negative log-likelihood reaches `hopeless`.
    """
    before, inflation = candidate.evidence.neg_log_likelihood, candidate.evidence.variance_inflation
    if problem.model.effects:
        if not (fitted := marginal(problem, candidate) if before < hopeless else candidate):
            return "the equations of some subject blow up"
        best = _check(problem, fitted)
        return best.checked.failure or best
    polished = refit(problem, POLISH, candidate, inflation=inflation) if before < hopeless else None
    if polished is None or polished.evidence.neg_log_likelihood > before + 1:
        outcomes = [_check(problem, one) for one in (polished, candidate) if one]
    else:
        outcomes = [_check(problem, polished)]
    best = min(outcomes, key=lambda outcome: outcome.refit.evidence.score())
    return best.checked.failure or best


def _check(problem: Problem, candidate: Refit) -> Finalist:
    """Return a candidate as a finalist, with the likelihood of its adaptive solution."""
    problem = with_noise_of(problem, candidate)
    checked = verify(*prepare(problem, candidate))
    if not (problem.independent or checked.failure):
        return Finalist(candidate, checked)
    neg_log_likelihood = checked.neg_log_likelihood(problem)
    evidence = replace(
        candidate.evidence, neg_log_likelihood=np.inf if checked.failure else neg_log_likelihood
    )
    return Finalist(replace(candidate, evidence=evidence), checked)


def with_winner_settled(problem: Problem, ranking: Ranking) -> tuple[Problem, Ranking]:
    """Return a population's problem with its winner's noise, and that without idle spreads."""
    winner, *rivals = ranking.finalists
    if fitted := marginal(problem, winner.refit):
        settled = _check(problem, with_supported_spreads(problem, fitted))
        winner = winner if settled.checked.failure else settled
    return with_noise_of(problem, winner.refit), replace(ranking, finalists=[winner, *rivals])


def solved(problem: Problem, candidates: list[Refit], tasks: Tasks) -> list[Finalist]:
    """Return the candidates that can be solved, as finalists. Raise if there is none."""
    return _successes(_outcomes(problem, candidates, candidates, tasks))


def _outcomes(
    problem: Problem, ranked: list[Refit], candidates: list[Refit], tasks: Tasks
) -> list[Finalist | str]:
    """Return each candidate finalised. The first of `ranked` sets what counts as hopeless."""
    limits = (
        one.evidence.neg_log_likelihood + HOPELESS * one.evidence.variance_inflation
        for one in ranked
    )
    work = partial(finalise, problem, next(limits, np.inf))
    return tasks("Solving the leaders adaptively", work, candidates)


def _successes(outcomes: list[Finalist | str]) -> list[Finalist]:
    """Return the finalists among the outcomes, or raise `ComputationError` if there is none."""
    finalists = [outcome for outcome in outcomes if isinstance(outcome, Finalist)]
    if not finalists:
        cause = f": {outcomes[0]}" if outcomes else ""
        raise ComputationError(f"no fitted equations can be solved over the training window{cause}")
    return finalists


def _distinct(
    ranked: list[Refit], equivalence: Equivalence, variance_inflation: float, most: int
) -> tuple[list[Refit], set[Refit]]:
    """Drop candidates that are equivalent to a better one.

    Return the rest, and those that absorbed one.
    """
    distinct: list[Refit] = []
    standing_in = set()
    for rival in ranked:
        score = rival.evidence.score(variance_inflation)
        behind = score - ranked[0].evidence.score(variance_inflation)
        if len(distinct) >= most and behind > _NEGLIGIBLE:
            break
        leaders = distinct[:most]
        same = (b for b in leaders if equivalence.adds_nothing(rival, b, variance_inflation))
        if better := next(same, None):
            standing_in.add(better)
        else:
            distinct.append(rival)
    return distinct, standing_in


def rank(
    problem: Problem,
    ranked: list[Refit],
    variance_inflation: float,
    tasks: Tasks,
    entered: Collection[Structure] = (),
) -> Ranking:
    """Return the ranking of the distinct candidates, after solving the leaders adaptively.

    `ranked` is the search's own order. A candidate that cannot be solved stands for no other, and
    keeps none from the final: the one that happened to be left would get all the weight.
    """
    if problem.model.effects:
        ranked = on_marginal_scale(problem, ranked)
        variance_inflation = ranked[0].evidence.variance_inflation
    equivalence, left, most = Equivalence(problem, ranked[0]), ranked, Effort.on(problem).finalists
    outcomes: dict[Refit, Finalist | str] = {}
    while True:
        distinct, standing_in = _distinct(left, equivalence, variance_inflation, most)
        new = [one for one in distinct[:most] if one not in outcomes]
        outcomes |= zip(new, _outcomes(problem, left, new, tasks), strict=True)
        failed = {one for one in distinct[:most] if isinstance(outcomes[one], str)}
        if failed.isdisjoint([*standing_in, distinct[0]]) or len(failed) == len(left):
            break
        left = [one for one in left if one not in failed]
    behind = [one for one in left if one.structure in entered and one not in distinct[:most]]
    finalists = _successes([outcomes[one] for one in distinct[:most]])
    finalists.sort(key=lambda finalist: finalist.refit.evidence.score(variance_inflation))
    winner = finalists[0].refit
    # The many candidates behind the finalists can together hold much of the weight.
    everyone = [*(finalist.refit for finalist in finalists), *distinct[most:]]
    weights = softmax([-one.evidence.score(variance_inflation) for one in everyone])
    further = dict(zip(distinct[most:], weights[len(finalists) :], strict=True))
    shares = weights[: len(finalists)].tolist()
    for one, outcome in zip(behind, _outcomes(problem, left, behind, tasks), strict=True):
        if isinstance(outcome, Finalist):  # with no weight if a better candidate stands for it
            finalists.append(outcome)
            shares.append(further.get(one, 0.0))
    length = count_numbers(all_terms(winner.candidate))
    shorter = [
        r.evidence.neg_log_likelihood
        for r in ranked
        if count_numbers(all_terms(r.candidate)) < length
    ]
    gain = min(shorter, default=np.inf) - winner.evidence.neg_log_likelihood
    lead = float(np.exp(min(gain / problem.record.counts.sum(), 700)))
    return Ranking(
        finalists, np.array(shares), variance_inflation, equivalence.conserved, lead, set(entered)
    )


def is_elaborate(candidate: Refit) -> bool:
    """Whether some law has so many numbers that it could mimic most smooth functions."""
    return any(count_numbers(law) >= _ELABORATE for law in candidate.candidate)


def laws_text(problem: Problem, candidate: Candidate) -> str:
    """Return a candidate's laws in short, for a sentence."""
    pairs = zip(problem.model.unknowns, candidate, strict=True)
    laws = ((u.name, substitute(spell(law, u.arguments), problem.clock)) for u, law in pairs)
    return "; ".join(f"{name} = {readable(law, 3)}" for name, law in laws)
