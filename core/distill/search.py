"""From proposals to a pool of refitted equations: propose, decide, improve."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hode.core.distill import proposals
from hode.core.distill.references import central
from hode.core.expression.tree import Name
from hode.core.fit.problem import Problem
from hode.core.fit.tasks import Tasks
from hode.core.propose.front import Engine
from hode.core.propose.native import NARROW, WIDE
from hode.core.propose.terms import count_numbers
from hode.core.selection.onward import reweighted
from hode.core.selection.reference import Reference
from hode.core.selection.refit import Trial
from hode.core.selection.search import Pool, decide, improved

_NOISE_FREE = 1e-3  # of the spread: what the networks leave of such data
_SHORT = 3  # numbers in a law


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
        if pool := _at_once(problem, middle, trials, rounds, tasks):
            return pool
        each = partial(proposals.from_library, problem, NARROW)
        trials += [t for own in tasks("Regressing on each member", each, members) for t in own]
    trials += propose(middle, seed)
    pool = decide(
        problem, trials, rounds, tasks, lambda reference, number: propose(reference, seed + number)
    )
    leader = pool.ranked()[0]
    plain = all(
        len(law) <= _SHORT and all(isinstance(form, Name) for term in law for form in term.shape)
        for law in leader.candidate
    )
    if not pysr and rounds and (pool.doubtful or not (plain or pool.exact)):
        # From a grid of constants, a refit can stall in a curved valley, as that of a*exp(k*T).
        pool.offer("Tuned constants", proposals.with_tuned_constants(problem, pool.closest()))
        for number in range(1, rounds + 1):
            if pool.ranked()[0] is leader or not pool.improve(f"Tuned constants, round {number}"):
                break
    return reweighted(pool, rounds)


def _at_once(
    problem: Problem, middle: Reference, trials: list[Trial], rounds: int, tasks: Tasks
) -> Pool | None:
    """Where short laws of the library fit exactly, no other source could propose better ones."""
    if np.any(middle.fit.noise > _NOISE_FREE * problem.spread):
        return None
    pool = Pool(problem, tasks)
    pool.offer("Proposals", trials)
    if not (exact := pool.exact) or max(map(count_numbers, exact.candidate)) > _SHORT:
        return None
    return improved(pool, rounds)
