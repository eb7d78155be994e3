"""The members and equations of a run of format 1, in the terms of the present format."""

import numpy as np

from hode.core.analysis.conclusion import (
    Conclusion,
    FittedSystem,
    Revision,
    fitted_system,
    ranking_from,
)
from hode.core.errors import ComputationError, InputError
from hode.core.expression.parse import read_back
from hode.core.expression.text import to_text
from hode.core.expression.tree import Call, Expr, Name, with_subtrees
from hode.core.findings.fit import Findings
from hode.core.findings.systems import EquationSystem
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution, check
from hode.core.laws.canonical import expand
from hode.core.laws.terms import Candidate
from hode.core.model.system import Model
from hode.core.model.variance import growth_of_residuals
from hode.core.pipeline.artifacts import Arrays, below, taped_solution, unpack
from hode.core.propose.proposal import Proposal
from hode.core.search.refit import SCREEN, SEARCH

_SAME_FIT = 1e-3  # of the spread of the data


def upgraded_arrays(problem: Problem, arrays: Arrays) -> Arrays:
    """Return a solution's arrays with named blocks, and with restarts as times and states."""
    if "failure" in arrays:
        return arrays
    mesh, nodes = problem.mesh, arrays["restarts"]
    shared, law = np.split(arrays["theta"], [len(problem.model.shared)])
    columns = mesh.experiment[nodes], mesh.time[nodes], arrays["nodes"][:, nodes].T
    blocks = {"shared": shared, "law": law, "per_experiment": arrays["own"]}
    return arrays | blocks | {"restarts": np.column_stack(columns)}


def conclusion_of(problem: Problem, findings: Findings, content: bytes) -> Conclusion:
    """Return the reported system and the draws. The alternatives were kept only as text."""
    arrays = unpack(content)
    solution, *draws = (
        taped_solution(upgraded_arrays(problem, below(prefix, arrays)))
        for prefix in ["", *(f"{number}/" for number in range(arrays["draws"]))]
    )
    _require_same_data(problem, solution, findings)
    laws, revision = _laws(problem.model, findings), None
    if findings.noise_grows:
        predicted = solution.observed(problem, problem.rows, solution.at(problem, problem.rows))
        structure = growth_of_residuals(problem.observation, predicted.T)
        revision = Revision(problem.record.set_aside, structure, predicted.T)
    candidate = _candidate(laws) if findings.refitted else None
    return Conclusion(findings, FittedSystem(solution, laws, candidate), (), draws, revision)


def _require_same_data(problem: Problem, solution: Solution, findings: Findings) -> None:
    """Check that the run's file reads as it did then, and so that its equations suit these data."""
    stored, same = findings.scores.train_rmse, solution.fit.nodes.shape[1] == len(problem.mesh.time)
    margin = _SAME_FIT * problem.spread.max()
    if not same or (stored and not abs(check(problem, solution).rmse - stored) <= margin):
        cause = "this run misread its data file, as the changelog explains"
        raise InputError(f"{findings.run}: {cause}; repeat it with hode run")


def refitted_alternative(
    problem: Problem, reported: FittedSystem, alternative: EquationSystem
) -> FittedSystem:
    """Return an alternative with the estimates that go with its laws, by fitting it again."""
    if (candidate := _candidate(_laws(problem.model, alternative))) is None:
        raise ComputationError("this alternative cannot be refitted; repeat the run with hode run")
    start = Proposal(candidate, reported.solution.fit)
    return fitted_system(problem, ranking_from(problem, start, (*SCREEN, *SEARCH)).finalists[0])


def _laws(model: Model, system: EquationSystem) -> tuple[Expr, ...]:
    """Return the laws, with the user's tokens as arguments again."""
    tokens = {read_back(to_text(formula)): Name(name) for name, formula in model.tokens.items()}
    return tuple(with_subtrees(system.laws[unknown.name], tokens) for unknown in model.unknowns)


def _candidate(laws: tuple[Expr, ...]) -> Candidate | None:
    """Return the laws as terms, without the clipping that keeps a sign."""
    found = []
    for tree in laws:
        clipped = isinstance(tree, Call) and tree.op in ("max", "min")
        if (law := expand(tree.args[0] if clipped and isinstance(tree, Call) else tree)) is None:
            return None
        found.append(tuple(term._replace(unit=abs(term.coefficient) == 1) for term in law))
    return tuple(found)
