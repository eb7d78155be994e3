"""Distilling as Grigorian, George and Arridge do: the highest-scoring regression on the mean.

Those equations are reported as they are. The recipe has no way to tell whether they are right, so
the verdict comes from an audit: the fronts are refitted, improved and ranked as in the default
method, and the equations are held against that ranking.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hode.core.distill import references
from hode.core.distill.proposals import from_fronts
from hode.core.distill.references import Reference
from hode.core.distill.search import decide
from hode.core.dynamics.program import assemble, weight_capacity
from hode.core.errors import ComputationError
from hode.core.expression.text import to_text
from hode.core.fit.problem import Problem
from hode.core.fit.tasks import Tasks
from hode.core.fit.trajectory import Checked, Solution, check
from hode.core.propose.algebra import expand
from hode.core.propose.front import Engine, Front, highest_scoring, scores
from hode.core.propose.terms import Candidate, all_terms, spell, structure
from hode.core.selection import answer
from hode.core.selection.ranking import Ranking, rank
from hode.core.selection.refit import Trial
from hode.core.selection.verdict import Verdict, judge, misfits, standard_errors

_ROOM = 16  # times the tape that refits have, since no equation of a front may be refused
# A number agrees with its refit if it is within this many standard errors, or within this share.
_AGREES = (3.0, 0.01)


def by_recipe(
    problem: Problem,
    members: Sequence[Reference],
    engine: Engine,
    rounds: int,
    seed: int,
    tasks: Tasks,
) -> answer.Conclusion:
    model, mean = problem.model, references.mean(members)
    fronts = engine("Regressing on the mean", references.targets(problem, mean, True), seed)
    trees = [highest_scoring(front) for front in fronts]
    laws = [expand(tree) for tree in trees]
    names = model.argument_names
    trees = [spell(law, names) if law else tree for law, tree in zip(laws, trees, strict=True)]
    theta = np.pad(mean.fit.theta, (0, weight_capacity(len(trees))))
    checked = check(
        problem, Solution(assemble(trees, names, _ROOM), mean.fit._replace(theta=theta))
    )

    # It falls short of a law for each unknown, and so matches nothing, if one is no sum of terms.
    candidate = tuple(law for law in laws if law is not None)
    trials = [Trial(candidate, mean.fit)] * (None not in laws) + from_fronts(problem, mean, fronts)
    try:
        pool = decide(problem, trials, rounds, tasks)
        audit = _audit(
            problem, candidate, checked, rank(problem, pool.ranked(), pool.redundancy, tasks)
        )
    except ComputationError as error:
        reason = f"These equations cannot be tested against others: {error}."
        audit = answer.describe_verdict(Verdict("poor-fit", [reason]), 0.0, [], [])
    result = answer.describe_equations(model, trees, mean.fit.theta)
    result |= answer.describe_values(problem, mean.fit.theta) | audit
    result |= answer.describe_fit(problem, checked)
    result["fronts"] = {u.name: _describe(f) for u, f in zip(model.unknowns, fronts, strict=True)}
    return answer.Conclusion(checked.solution, result)


def _audit(
    problem: Problem, candidate: Candidate, checked: Checked, ranking: Ranking
) -> dict[str, Any]:
    own = [finalist.refit.structure == structure(candidate) for finalist in ranking.finalists]
    weight, rmse = float(ranking.weights @ own), ranking.finalists[0].checked.rmse
    label, reasons = judge(problem, ranking, None)
    reasons = [f"After a refit: {reason}" for reason in reasons if own[0]]
    if own[0]:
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
        unexplained = list(misfits(problem, checked, None))
        label = "poor-fit" if unexplained or label == "poor-fit" else "ambiguous"
        doubts = [*unexplained, *doubts]
    verdict = Verdict(label, [*doubts, *reasons])
    listed = answer.describe_finalists(problem, ranking)
    others = [entry for entry, same in zip(listed, own, strict=True) if not same]
    return answer.describe_verdict(verdict, weight, others, ranking.conserved)


def _disagreements(
    problem: Problem, candidate: Candidate, checked: Checked, ranking: Ranking
) -> Iterator[str]:
    """The structure is the winner's, but the numbers come from the networks."""
    model, best = problem.model, ranking.finalists[0]
    given = [*checked.solution.fit.theta[: len(model.estimates)]]
    given += [number for term in all_terms(candidate) for number in term.numbers]
    fitted = best.refit.fit.theta[: len(given)]
    allowed = np.maximum(_AGREES[0] * standard_errors(problem, ranking), _AGREES[1] * abs(fitted))
    if np.any(np.abs(given - fitted) > allowed):
        laws = [to_text(spell(law, model.argument_names), 4) for law in best.refit.candidate]
        pairs = [f"{u.name} = {law}" for u, law in zip(model.unknowns, laws, strict=True)]
        pairs += [f"{e.name} = {v:.4g}" for e, v in zip(model.estimates, fitted, strict=False)]
        yield f"A refit keeps this structure but gives other numbers: {'; '.join(pairs)}."


def _describe(front: Front) -> list[dict[str, Any]]:
    return [
        {"expression": to_text(tree), "complexity": complexity, "loss": loss, "score": score}
        for (complexity, loss, tree), score in zip(front, scores(front), strict=True)
    ]
