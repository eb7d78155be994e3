"""A fitted candidate without the terms or inner constants that its own covariance shows idle."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from hode.core.inference.problem import Problem
from hode.core.laws.canonical import expand
from hode.core.laws.informed_prior import informed_prior
from hode.core.laws.terms import Candidate, all_terms, count_numbers, expression
from hode.core.propose.proposal import Proposal
from hode.core.search.evidence import VAGUE, fitting_cost, structure_cost
from hode.core.search.refit import Refit

_NEAR_ZERO = 3.5  # standard errors
_IDLE = 4.0  # nats: the most that the negative log-likelihood may rise for a dropped term


def without_a_constant(
    problem: Problem, parent: Refit, variance_inflation: float
) -> Iterator[tuple[Candidate, float]]:
    """Yield the candidate without each inner constant that may be zero.

    With each comes the predicted rise in the negative log-likelihood. The other numbers make up for
    the constant.
    """
    terms, block = all_terms(parent.candidate), parent.evidence.law_block
    inner = np.array([i > 0 for term in terms for i in range(len(term.numbers))], bool)
    if not inner.any():
        return
    numbers = np.array([number for term in terms for number in term.numbers])
    covariance = parent.evidence.covariance(variance_inflation, VAGUE)[block, block]
    distances = np.abs(numbers) / np.sqrt(np.diag(covariance))
    owner = [k for k, law in enumerate(parent.candidate) for _ in range(count_numbers(law))]
    for j in np.flatnonzero(inner & (distances < _NEAR_ZERO)):
        moved = _moved(numbers, -covariance[j] * numbers[j] / covariance[j, j])
        moved[j] = 0.0
        laws = list(parent.with_numbers(moved).freed().candidate)
        shorter = expand(expression(laws[owner[j]]))
        if shorter and count_numbers(shorter) < count_numbers(laws[owner[j]]):
            laws[owner[j]] = shorter
            yield tuple(laws), float(distances[j] ** 2 / 2)


def without_idle_terms(
    problem: Problem, parent: Refit, variance_inflation: float
) -> tuple[Proposal, float] | None:
    """Return the candidate after backward elimination, and the predicted change of the score.

    It is None if no term is idle. A long candidate may hold the true law and still lie too far
    behind for the beam to reach it.
    """
    terms, evidence = all_terms(parent.candidate), parent.evidence
    first = evidence.law_block.start
    numbers = np.array([number for term in terms for number in term.numbers])
    owner = np.repeat(np.arange(-1, len(terms)), [first, *(len(t.numbers) for t in terms)])
    places = np.searchsorted(owner, np.arange(len(terms)))
    root = evidence.root / np.sqrt(variance_inflation)
    sizes = numbers[places - first] / evidence.widths[places]

    of_term = owner == np.arange(len(terms))[:, None]
    losses = root[:, places] * sizes
    dropped: list[int] = []
    rise, step = 0.0, np.zeros(len(owner))
    while len(dropped) < len(terms) - 1:
        options = [i for i in range(len(terms)) if i not in dropped]
        free = ~(of_term[options] | of_term[dropped].any(axis=0))
        lost = losses[:, options].T + losses[:, dropped].sum(axis=1)
        rises, steps = _made_up_for(root, free, lost)
        idlest = int(np.argmin(rises))
        if not rises[idlest] < rise + _IDLE:
            break
        dropped.append(options[idlest])
        rise, step = float(rises[idlest]), steps[idlest]
    if not dropped:
        return None
    moved = parent.with_numbers(_moved(numbers, (step * evidence.widths)[first:])).freed().candidate
    index = count()
    candidate = tuple(tuple(t for t in law if next(index) not in dropped) for law in moved)
    saved = structure_cost(problem, parent.candidate) - structure_cost(problem, candidate)
    unit_cost = informed_prior(problem.model).unit_cost
    saved += unit_cost(sum(t.unit for t in terms), len(terms))
    saved -= unit_cost(0, len(terms) - len(dropped))
    fitted = ~np.isin(np.arange(len(owner)), places[[t.unit for t in terms]])
    saved += _occam(root[:, fitted]) - _occam(root[:, ~np.isin(owner, dropped)])
    return Proposal(candidate, parent.fit), rise - saved


def _made_up_for(
    root: np.ndarray, free: np.ndarray, lost: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rise in the negative log-likelihood and the step in widths, for each option.

    In each, the `free` numbers make up for the `lost` part of the fit. Priors keep the step short.
    """
    rows, count = root.shape
    tables = np.zeros((len(free), rows + count, count + 1))
    tables[:, :rows, :-1], tables[:, :rows, -1] = root * free[:, None], lost
    tables[:, rows:, :-1] = np.eye(count)
    triangles = np.asarray(np.linalg.qr(tables, mode="r"))[:, :count]
    steps = free * np.linalg.solve(triangles[..., :-1], triangles[..., -1:])[..., 0]
    return np.sum((steps @ root.T - lost) ** 2, axis=1) / 2, steps


def _occam(root: np.ndarray) -> float:
    """Return the cost of fitting, from a root of the information matrix."""
    return fitting_cost(np.linalg.svd(root, compute_uv=False) ** 2)


def _moved(numbers: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the numbers after a step, except those whose sign it would change.

    No linear step is good as far as a change of sign.
    """
    return np.where((numbers + step) * numbers > 0, numbers + step, numbers)
