"""What is regressed on: a trajectory, with the values that its unknowns take along it."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from hode.core.data.points import locate
from hode.core.inference.problem import NOISE_FLOOR, Fit, Problem
from hode.core.laws.terms import Law
from hode.core.propose.front import Target
from hode.core.propose.proposal import Proposal

_OF_NOISE = 0.03  # many measurements fix a rate more closely than one


class Reference(NamedTuple):
    """A fit with no law, and the values of the unknowns at its nodes."""

    fit: Fit
    unknowns: np.ndarray  # (unknowns, nodes)


def accuracy(problem: Problem, reference: Reference) -> float:
    """Return the relative error below which following a fit's rates says nothing of the data."""
    return max(_OF_NOISE * problem.noise_level(reference.fit), NOISE_FLOOR)


def targets(problem: Problem, reference: Reference, rows_only: bool = False) -> list[Target]:
    """Return a regression target for each unknown, at every node or only at the record's rows."""
    mesh = problem.mesh
    arguments = problem.arguments_along(reference.fit)
    rows = np.unique(locate(problem.nodes, problem.record.experiment, problem.record.times))
    keep = rows if rows_only else mesh.distinct
    return [
        Target({n: arguments[n][keep] for n in unknown.arguments}, values[keep], unknown.vocabulary)
        for unknown, values in zip(problem.model.unknowns, reference.unknowns, strict=True)
    ]


def combine(reference: Reference, ranked: Sequence[Sequence[Law]]) -> list[Proposal]:
    """Return proposals that combine the ranked laws of the unknowns, in the order of their ranks.

    Each law goes with the best for the other unknowns, and laws of equal rank go with each other.
    """
    if not all(ranked):
        return []
    best = tuple(laws[0] for laws in ranked)
    candidates = []
    for laws in zip_longest(*ranked):
        candidates += [laws] if None not in laws else []
        candidates += [
            (*best[:k], one, *best[k + 1 :]) for k, one in enumerate(laws) if one is not None
        ]
    return [Proposal(candidate, reference.fit) for candidate in candidates]
