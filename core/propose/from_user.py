"""The user's own candidate laws, with a start for each constant that they leave open."""

from collections.abc import Mapping, Sequence

import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Call, Expr, names, walk
from hode.core.inference.problem import Problem
from hode.core.laws.terms import Candidate, Law
from hode.core.laws.typed_law import TypedLaw
from hode.core.propose.front import Target
from hode.core.propose.proposal import Proposal
from hode.core.propose.reference import Reference, targets

Candidates = Mapping[str, Sequence[Expr]]  # by the name of the unknown

_STARTS = 24  # random ones, for a candidate with open constants
_EXPONENTS = (0.6, 3.9)  # the range in which an open exponent starts
_EVALUATIONS = 60  # from each start
_ROWS = 300  # of the target, which only has to start the refit
_FAR = 1e12  # the relative residual where a law is undefined


def entered_proposals(
    problem: Problem, reference: Reference, leader: Candidate, candidates: Candidates
) -> list[Proposal]:
    """Return each candidate beside the `leader`'s laws for the other unknowns.

    The k-th candidates of several unknowns are also tried together.
    """
    tuned = [
        [_tuned(target, tree) for tree in candidates.get(unknown.name, ())]
        for unknown, target in zip(problem.model.unknowns, targets(problem, reference), strict=True)
    ]
    choices = [{k: one} for k, laws in enumerate(tuned) for one in laws]
    for rank in range(max(map(len, tuned))):
        choices.append({k: laws[rank] for k, laws in enumerate(tuned) if rank < len(laws)})
    systems = (tuple(chosen.get(k, one) for k, one in enumerate(leader)) for chosen in choices)
    return [Proposal(system, reference.fit, entered=True) for system in dict.fromkeys(systems)]


def _tuned(target: Target, tree: Expr) -> Law:
    """Return the law with the constants that best follow the target, from several starts."""
    from scipy.optimize import least_squares  # slow to import

    typed, rows = (
        TypedLaw(tree, target.arguments),
        slice(None, None, 1 + len(target.values) // _ROWS),
    )
    arguments, wanted = {name: x[rows] for name, x in target.arguments.items()}, target.values[rows]
    if not (constants := typed.constants):
        return typed.law(np.zeros(0))
    rng, spread = np.random.default_rng(0), np.abs(wanted).max() or 1.0
    sizes = [1.0, spread, *(np.abs(values).mean() or 1.0 for values in arguments.values())]
    powers = (node for node in walk(tree) if isinstance(node, Call) and node.op == "**")
    exponents = {name for node in powers for name in names(node.args[1])}

    def start(name: str) -> float:
        if name in exponents:
            return rng.uniform(*_EXPONENTS)
        return rng.choice(sizes) ** rng.choice([-1, 1, 1]) * rng.lognormal()

    def residuals(values: np.ndarray) -> np.ndarray:
        fitted = evaluate(typed.tree, arguments | dict(zip(constants, values, strict=True)))
        return np.nan_to_num((fitted - wanted) / spread, nan=_FAR).clip(-_FAR, _FAR)

    starts = np.array([list(map(start, constants)) for _ in range(_STARTS)])
    with np.errstate(all="ignore"):
        fits = [least_squares(residuals, x, x_scale=x, max_nfev=_EVALUATIONS) for x in starts]
    return typed.law(min(fits, key=lambda fit: fit.cost).x)
