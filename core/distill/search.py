"""From proposals to a pool of refitted equations: propose, decide, improve."""

from collections.abc import Callable, Sequence
from functools import partial

from hode.core.distill import proposals
from hode.core.distill.references import Reference, central, of_refit
from hode.core.errors import ComputationError
from hode.core.fit.problem import Problem
from hode.core.fit.tasks import Tasks
from hode.core.propose.front import Engine
from hode.core.propose.native import NARROW, WIDE
from hode.core.selection.ranking import is_elaborate
from hode.core.selection.refit import Trial
from hode.core.selection.search import Pool

_FIRST_FULL = 80  # first proposals that are refitted in full
_PATIENCE = 2  # rounds without a gain that end the search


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


def decide(
    problem: Problem,
    trials: list[Trial],
    rounds: int,
    tasks: Tasks,
    propose_again: Callable[[Reference, int], list[Trial]] | None = None,
) -> Pool:
    pool = Pool(problem, tasks)
    pool.offer("Proposals", trials, _FIRST_FULL)
    if not pool.refits:
        raise ComputationError("no proposed equation could be solved along the training window")
    idle = 0
    for number in range(1, rounds + 1):
        idle = 0 if pool.improve(f"Round {number}") else idle + 1
        doubtful = pool.redundancy > 1 or is_elaborate(pool.ranked()[0])
        if propose_again and idle == 1 and doubtful:
            # The closest fit may miss the law, but it traces it better than any network did.
            closest = of_refit(problem, min(pool.ranked(), key=lambda r: r.evidence.misfit))
            pool.offer(f"Round {number}", propose_again(closest, number))
        if idle >= _PATIENCE:
            break
    return pool
