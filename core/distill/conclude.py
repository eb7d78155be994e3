"""From an ensemble to equations with a verdict."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hode.core.distill.search import search
from hode.core.fit.ensemble import Ensemble
from hode.core.fit.problem import Problem
from hode.core.fit.tasks import Tasks
from hode.core.fit.trajectory import Solution
from hode.core.selection.answer import describe
from hode.core.selection.ranking import Ranking, rank, solved
from hode.core.selection.refit import SEARCH, Trial, refit
from hode.core.selection.verdict import judge


class Conclusion(NamedTuple):
    solution: Solution  # of the best equations
    answer: dict[str, Any]


def distill(
    problem: Problem, ensemble: Ensemble, rounds: int, seed: int, tasks: Tasks
) -> Conclusion:
    members = list(ensemble.members.values())
    if problem.model.unknowns:
        pool = search(problem, members, rounds, seed, tasks)
        ranking = rank(problem, pool.ranked(), pool.redundancy, tasks)
        verdict = judge(problem, ranking, ensemble.noise)
    else:  # a plain parameter fit, whose members are its starts
        starts = [Trial((), member.fit) for member in members]
        refits = tasks("Refitting each start", partial(refit, problem, SEARCH), starts)
        optima = solved(problem, list(filter(None, refits)), tasks)
        best = min(optima, key=lambda optimum: optimum.refit.evidence.misfit)
        ranking = Ranking([best], np.ones(1), best.refit.evidence.redundancy, [])
        verdict = judge(problem, ranking, None, optima)
    return Conclusion(ranking.finalists[0].checked.solution, describe(problem, ranking, verdict))
