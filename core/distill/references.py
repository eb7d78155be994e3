"""What is regressed on: trajectories, with the values that a fit gives its unknowns along them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hode.core.dynamics import system
from hode.core.fit.member import Member
from hode.core.fit.problem import Problem
from hode.core.fit.shooting import Fit
from hode.core.propose.front import Target
from hode.core.propose.terms import law_values
from hode.core.selection.refit import Refit


class Reference(NamedTuple):
    """`fit.theta` holds only the estimates."""

    fit: Fit
    unknowns: np.ndarray  # (unknowns, nodes)


def of_member(problem: Problem, member: Member) -> Reference:
    path = member.checked.solution.at(problem, problem.mesh.time)
    estimates = system.split(problem.model, member.fit.theta)[0]
    return Reference(member.fit._replace(theta=estimates, nodes=path.states), path.unknowns)


def of_refit(problem: Problem, refit: Refit) -> Reference:
    estimates = system.split(problem.model, refit.fit.theta)[0]
    arguments = problem.arguments_along(estimates, refit.fit.nodes)
    values = [law_values(law, arguments, len(problem.mesh.time)) for law in refit.candidate]
    return Reference(refit.fit._replace(theta=estimates), np.array(values))


def mean(references: Sequence[Reference]) -> Reference:
    theta, nodes, noise, sizes = (
        np.mean(arrays, axis=0) for arrays in zip(*(r.fit[:4] for r in references), strict=True)
    )
    fit = references[0].fit._replace(theta=theta, nodes=nodes, noise=noise, sizes=sizes)
    return Reference(fit, np.mean([r.unknowns for r in references], axis=0))


def central(references: Sequence[Reference]) -> Reference:
    """The mean, less the members whose hidden states took another course altogether."""
    nodes = np.array([r.fit.nodes / references[0].fit.sizes[:, None] for r in references])
    distances = np.sqrt(np.mean((nodes[:, None] - nodes[None]) ** 2, axis=(2, 3)))
    from_middle = distances[np.argmin(distances.sum(axis=1))]
    pairs = zip(references, from_middle, strict=True)
    return mean([r for r, distance in pairs if distance <= 2 * np.median(from_middle)])


def targets(problem: Problem, reference: Reference, rows_only: bool = False) -> list[Target]:
    """One for each unknown: at every node, or only at the times of the record's rows."""
    mesh = problem.mesh
    arguments = problem.arguments_along(reference.fit.theta, reference.fit.nodes)
    keep = mesh.distinct & (np.isin(mesh.time, problem.record.times) | (not rows_only))
    return [
        Target({name: arguments[name][keep] for name in unknown.arguments}, values[keep])
        for unknown, values in zip(problem.model.unknowns, reference.unknowns, strict=True)
    ]
