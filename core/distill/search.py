"""From proposals to a pool of refitted equations: propose, decide, improve."""

from collections.abc import Sequence
from functools import partial

from hode.core.distill import proposals
from hode.core.distill.references import central
from hode.core.fit.problem import Problem
from hode.core.fit.tasks import Tasks
from hode.core.propose.front import Engine
from hode.core.propose.native import NARROW, WIDE
from hode.core.selection.reference import Reference
from hode.core.selection.search import Pool, decide


def search(
    problem: Problem,
    members: Sequence[Reference],
    pysr: Engine | None,
    rounds: int,
    seed: int,
    tasks: Tasks,
) -> Pool:
    middle, trials = central(members), []
    if pysr:
        propose = partial(proposals.from_engine, problem, pysr)
    else:
        propose = partial(proposals.free_form, problem, tasks)
        trials = proposals.from_library(problem, WIDE, middle)
        each = partial(proposals.from_library, problem, NARROW)
        trials += [t for own in tasks("Regressing on each member", each, members) for t in own]
    trials += propose(middle, seed)
    return decide(
        problem, trials, rounds, tasks, lambda reference, number: propose(reference, seed + number)
    )
