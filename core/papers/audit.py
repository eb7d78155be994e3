"""A verdict on equations that are reported without a refit.

A published recipe has no way to tell whether its equations are right. So its candidates are
refitted, improved and ranked as in the default method, and the equations are held against that.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from hode.core.analysis.adequacy import Verdict, signs_of_misfit, verdict_on_misfit
from hode.core.analysis.conclusion import (
    Conclusion,
    FittedSystem,
    conclusion_of,
    digits_needed,
    signed_laws,
    with_ranking,
)
from hode.core.analysis.field_conclusion import FieldRanking
from hode.core.analysis.field_verdict import relation_text
from hode.core.analysis.standard_errors import standard_errors
from hode.core.analysis.verdict import judge
from hode.core.config.discovery import Discovery
from hode.core.expression.text import to_text
from hode.core.expression.tree import Expr
from hode.core.inference.problem import Problem
from hode.core.inference.solution import CheckedSolution, Solution, check
from hode.core.laws.constraints import clipped
from hode.core.laws.relations import System
from hode.core.laws.terms import Candidate, Term, all_terms, spell
from hode.core.laws.tokens import shape_of
from hode.core.propose.proposal import Proposal
from hode.core.search.misfit import Diagnosis, patterns_in
from hode.core.search.ranking import Ranking
from hode.core.solvers.tape import assemble, weight_capacity

_TAPE_SIZE = 16  # times the tape that refits have, since no equation of a front may be refused
# A number agrees with its refit if it is within this many standard errors, or within this share.
AGREES = (3.0, 0.01)


def audited(
    problem: Problem, trees: Sequence[Expr], reported: Proposal, ranking: Ranking | str
) -> Conclusion:
    """Report the `trees` as they are, with the verdict of holding them against a ranking.

    `reported` holds them as laws. In place of a ranking stands why there is none.
    """
    model, fit = (
        problem.model,
        reported.fit.with_law(np.zeros(weight_capacity(len(trees), _TAPE_SIZE))),
    )
    tape = assemble(list(map(clipped, model.unknowns, trees)), model.argument_names, _TAPE_SIZE)
    checked = check(problem, Solution(tape, fit))
    system = FittedSystem(checked.solution, signed_laws(problem, trees, fit))
    conclusion = conclusion_of(problem, system, checked).with_findings(refitted=False)
    if isinstance(ranking, str):
        reason = f"These equations cannot be tested against others: {ranking}."
        return conclusion.with_findings(
            verdict="poor-fit", reasons=[reason], weight=0.0, alternatives=(), conserved=()
        )
    structures = [finalist.refit.structure for finalist in ranking.finalists]
    places = [k for k, structure in enumerate(structures) if structure == reported.structure]
    verdict = _audit(problem, reported.candidate, checked, ranking, places)
    conclusion = with_ranking(problem, conclusion, ranking, verdict, places)
    return conclusion.with_findings(digits=digits_needed(problem, ranking.finalists[0]))


def _audit(
    problem: Problem,
    candidate: Candidate,
    checked: CheckedSolution,
    ranking: Ranking,
    places: list[int],
) -> Verdict:
    """Return the verdict on a candidate, whose structure has these `places` in the ranking."""
    weight, rmse = ranking.weights[places].sum(), ranking.finalists[0].checked.rmse
    label, reasons = judge(problem, ranking, None)
    reasons = [f"After a refit: {reason}" for reason in reasons if 0 in places]
    if 0 in places:
        doubts = list(_disagreements(problem, candidate, checked, ranking))
    else:
        doubts = [
            f"After a refit, this structure holds {weight:.0%} of the weight. The first "
            f"alternative holds {ranking.weights[0]:.0%}, with an RMSE of {rmse:.3g}."
        ]
    if checked.failure:
        label = "poor-fit"
        doubts.insert(0, f"These equations cannot be solved: {checked.failure}.")
    elif doubts:
        misfits = list(signs_of_misfit(problem, checked, _diagnosis(problem, checked)))
        if inexact := verdict_on_misfit(problem, checked, misfits):
            label, doubts = inexact.label, [*inexact.reasons, *doubts]
        elif label == "determined":
            label = "ambiguous"
    return Verdict(label, [*doubts, *reasons])


def _diagnosis(problem: Problem, checked: CheckedSolution) -> Diagnosis:
    """Return the patterns in the residuals of equations that were not refitted."""
    series = [
        row[kept] for row, kept in zip(checked.residuals, problem.record.measured.T, strict=True)
    ]
    return Diagnosis(patterns=patterns_in(problem, series, checked.noise))


def _disagreements(
    problem: Problem, candidate: Candidate, checked: CheckedSolution, ranking: Ranking
) -> Iterator[str]:
    """Yield a doubt if the recipe's numbers differ from the winner's, whose structure it has."""
    model, best = problem.model, ranking.finalists[0]
    reported = [*checked.solution.fit.parameters.shared]
    reported += [number for term in all_terms(candidate) for number in term.numbers]
    fitted = best.refit.parameters.common
    allowed = np.maximum(AGREES[0] * standard_errors(problem, ranking), AGREES[1] * abs(fitted))
    if np.any(np.abs(reported - fitted) > allowed):
        laws = [to_text(spell(law, model.argument_names), 4) for law in best.refit.candidate]
        pairs = [f"{u.name} = {law}" for u, law in zip(model.unknowns, laws, strict=True)]
        pairs += [f"{e.name} = {v:.4g}" for e, v in zip(model.shared, fitted, strict=False)]
        yield f"A refit keeps this structure but gives other numbers: {'; '.join(pairs)}."


def audit_field(discovery: Discovery, ranking: FieldRanking, chosen: System) -> Verdict:
    """Return the verdict on the paper's equations for a field, which are not refitted."""
    doubts, verdict = [], ranking.verdict
    for relation, winner in zip(chosen, ranking.best, strict=True):
        reported = {t.shape: t.coefficient for t in (Term(-1.0, relation.lead), *relation.law)}
        text = relation_text(discovery, winner)
        fitted = [t.coefficient for t in winner.relation.law]
        if relation.shapes != winner.relation.shapes:
            doubts.append(f"In the weak form, another structure wins: {text}.")
            continue
        lead = -reported[shape_of(winner.relation.lead)]
        normalised = [reported[t.shape] / lead for t in winner.relation.law]
        offsets = np.abs(np.subtract(normalised, fitted))
        errors = np.array(ranking.scorer.errors(winner.relation))
        if np.any(offsets > np.maximum(AGREES[0] * errors, AGREES[1] * np.abs(fitted))):
            doubts.append(f"The weak form keeps this structure but gives other numbers: {text}.")
    if doubts and verdict.label == "determined":
        return Verdict("ambiguous", doubts)
    return Verdict(verdict.label, doubts + verdict.reasons)
