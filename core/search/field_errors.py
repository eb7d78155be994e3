"""The covariance of the numbers of a field's equation.

It has three parts. Noise moves the estimates as a further draw of it does, wherever on the field
that draw is laid. What the noise does not explain moves them as leaving out blocks of the field
does. And noise in the terms themselves biases them.
"""

from collections.abc import Sequence

import numpy as np

from hode.core.laws.relations import Relation
from hode.core.laws.terms import Term
from hode.core.propose.weak_columns import Column, WeakRows
from hode.core.search.token_tuning import constant_slopes

_RIDGE = 1e-12  # on unit columns


def residual(column: Column, relation: Relation) -> np.ndarray:
    """Return what a relation leaves of its lead."""
    return column(relation.lead) - sum(c * column(product) for c, product, _ in relation.law)


def covariance(
    rows: WeakRows, column: Column, shaken: Sequence[Column], relation: Relation
) -> np.ndarray:
    """Return the covariance of a relation's numbers, in the order of their terms.

    `shaken` are the columns with further draws of the noise. A known coefficient has none.
    """
    free = np.array([not (t.unit and k == 0) for t in relation.law for k in _places(t)])
    found = np.zeros((len(free), len(free)))
    if not free.any():
        return found
    slopes = _jacobian(rows, column, relation)[:, free]
    norms = np.maximum(np.linalg.norm(slopes, axis=0), 1e-150)
    slopes = slopes / norms
    gram = slopes.T @ slopes + _RIDGE * np.eye(len(norms))
    influence, misses = np.linalg.solve(gram, slopes.T).T, residual(column, relation)
    noises = [residual(other, relation) - misses for other in shaken]
    total = np.mean([_shifted(rows, influence, noise) for noise in noises], axis=0)
    unexplained = 1 - np.mean(np.square(noises)) / (np.mean(misses**2) or 1.0)
    total += max(unexplained, 0) * _jackknife(rows, slopes, gram, misses)
    moved = [_jacobian(rows, other, relation)[:, free] / norms - slopes for other in shaken]
    bias = np.linalg.solve(gram, np.mean([x.T @ y for x, y in zip(moved, noises, strict=True)], 0))
    found[np.ix_(free, free)] = (total + np.outer(bias, bias)) / np.outer(norms, norms)
    return found


def _places(term: Term) -> range:
    """Return the places of a term's numbers, of which the coefficient has the first."""
    return range(len(term.numbers))


def _jacobian(rows: WeakRows, column: Column, relation: Relation) -> np.ndarray:
    """Return the slopes of the law in its numbers, as (rows, numbers)."""
    slopes = []
    for coefficient, product, _ in relation.law:
        inner = constant_slopes(column, rows.axes, product)
        slopes += [column(product), *(coefficient * slope for slope in inner)]
    return np.nan_to_num(np.transpose(slopes))


def _shifted(rows: WeakRows, influence: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the covariance of the influence of a draw, over all its circular shifts."""
    total = np.zeros((influence.shape[1],) * 2)
    for lattice in rows.lattices(np.column_stack([influence, noise])):
        modes = np.fft.fftn(lattice, axes=range(lattice.ndim - 1)).reshape(-1, lattice.shape[-1])
        moved = modes[:, :-1] * np.abs(modes[:, -1:])
        count = len(modes) * int(np.count_nonzero(lattice[..., -1]))
        total += (moved.conj().T @ moved).real / max(count, 1)
    return total


def _jackknife(
    rows: WeakRows, slopes: np.ndarray, gram: np.ndarray, misses: np.ndarray
) -> np.ndarray:
    """Return the covariance from leaving out each block of rows in turn."""
    blocks = (rows.blocks == block for block in np.unique(rows.blocks))
    moves = np.array(
        [np.linalg.solve(gram - slopes[b].T @ slopes[b], slopes[b].T @ misses[b]) for b in blocks]
    )
    return moves.T @ moves
