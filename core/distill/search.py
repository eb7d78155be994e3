"""From an ensemble to a pool of refitted equations: propose, decide, improve."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hode.core.distill.proposals import NARROW, WIDE, Reference, free_form, from_library
from hode.core.dynamics import system
from hode.core.errors import ComputationError
from hode.core.fit.problem import Problem
from hode.core.fit.tasks import Tasks
from hode.core.fit.train import Member
from hode.core.propose.terms import law_values
from hode.core.selection.ranking import is_elaborate
from hode.core.selection.refit import Refit
from hode.core.selection.search import Pool

_FIRST_FULL = 80  # first proposals that are refitted in full
_PATIENCE = 2  # rounds without a gain that end the search


def search(
    problem: Problem, members: Sequence[Member], rounds: int, seed: int, tasks: Tasks
) -> Pool:
    references = [_of_member(problem, member) for member in members]
    central = _central(problem, references)
    trials = from_library(problem, WIDE, central)
    for more in tasks(
        "Regressing on each member", partial(from_library, problem, NARROW), references
    ):
        trials += more
    trials += free_form(problem, central, seed, tasks)
    pool = Pool(problem, tasks)
    pool.offer("Proposals", trials, _FIRST_FULL)
    if not pool.refits:
        raise ComputationError("no proposed equation could be solved along the training window")
    idle = 0
    for number in range(1, rounds + 1):
        idle = 0 if pool.improve(f"Round {number}") else idle + 1
        if idle == 1 and (pool.redundancy > 1 or is_elaborate(pool.ranked()[0])):
            # The closest fit may miss the law, but it traces it better than any network did.
            closest = _of_refit(problem, min(pool.ranked(), key=lambda r: r.evidence.misfit))
            pool.offer(f"Round {number}", free_form(problem, closest, seed + number, tasks))
        if idle >= _PATIENCE:
            break
    return pool


def _of_member(problem: Problem, member: Member) -> Reference:
    path = member.checked.solution.at(problem, problem.mesh.time)
    estimates = system.split(problem.model, member.fit.theta)[0]
    return Reference(member.fit._replace(theta=estimates, nodes=path.states), path.unknowns)


def _of_refit(problem: Problem, refit: Refit) -> Reference:
    estimates = system.split(problem.model, refit.fit.theta)[0]
    arguments = problem.arguments_along(estimates, refit.fit.nodes)
    values = [law_values(law, arguments, len(problem.mesh.time)) for law in refit.candidate]
    return Reference(refit.fit, np.array(values))


def _central(problem: Problem, references: list[Reference]) -> Reference:
    """The mean of the members, less those whose hidden states took another course altogether."""
    nodes = np.array([r.fit.nodes / references[0].fit.sizes[:, None] for r in references])
    distances = np.sqrt(np.mean((nodes[:, None] - nodes[None]) ** 2, axis=(2, 3)))
    from_middle = distances[np.argmin(distances.sum(axis=1))]
    near = [
        r for r, d in zip(references, from_middle, strict=True) if d <= 2 * np.median(from_middle)
    ]
    theta, nodes, noise, sizes = (
        np.mean(arrays, axis=0) for arrays in zip(*(r.fit[:4] for r in near), strict=True)
    )
    fit = near[0].fit._replace(theta=theta, nodes=nodes, noise=noise, sizes=sizes)
    return Reference(fit, np.mean([r.unknowns for r in near], axis=0))
