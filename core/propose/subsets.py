"""The best small subsets of a library's columns for a target, by beam search."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

_INDEPENDENT = 1e-13  # the least share of a column's square that the chosen ones must leave
_CHOICES_PER_SLOT = 4  # extensions looked at for each place in the beam; most are repeats


class Subset(NamedTuple):
    """A choice of columns, with its coefficients and its score (lower is better)."""

    columns: tuple[int, ...]
    coefficients: np.ndarray
    score: float


class SubsetSearch(NamedTuple):
    """The settings of a search for subsets.

    A subset scores `points`/2 log(sum of squares + `floor`), plus the costs of its columns.
    """

    points: float
    floor: float
    largest: int  # columns in a subset
    width: int  # of the beam
    keep: int  # of each size


class Regressors:
    """The columns of a library, (columns, rows), ready to be searched for several targets.

    Columns of one kind are variants, and a subset has only one.
    """

    def __init__(self, columns: np.ndarray, kinds: Sequence[Hashable]) -> None:
        squares = np.einsum("cr,cr->c", columns, columns)
        self.norms = np.maximum(np.sqrt(squares), 1e-150)
        self.unit, self.squares = columns / self.norms[:, None], squares / self.norms**2
        labels: dict[Hashable, int] = {}
        self.kind = np.array([labels.setdefault(k, len(labels)) for k in kinds], int)

    def best_subsets(
        self,
        target: np.ndarray,
        costs: np.ndarray,
        search: SubsetSearch,
        given: np.ndarray | None = None,
    ) -> list[Subset]:
        """Return the best subsets of each size. A column with an infinite cost is left out.

        The orthonormal rows of `given` are fitted with every subset. The target is free of them.
        Each subset in the beam keeps an orthonormal basis, so that the gain of every further column
        is one matrix product and stays accurate when columns are nearly collinear.
        """
        unit, kind = self.unit, self.kind
        given = np.zeros((0, len(target))) if given is None else given
        if 2 * (len(unit) + len(given)) < len(target):  # then most rows can be rotated to zero
            root = np.linalg.qr(np.vstack([given, unit, target]).T, mode="r").T
            given, unit, target = root[: len(given)], root[len(given) : -1], root[-1]
        chosen, basis, residual = np.zeros((1, 0), int), np.zeros((1, 0, len(target))), target[None]
        on_given, along = given @ unit.T, residual @ unit.T
        free = (self.squares - np.sum(on_given**2, axis=0))[None]  # the share outside each basis
        found = []
        for size in range(1, search.largest + 1):
            squares = np.einsum("br,br->b", residual, residual)[:, None]
            left = squares - along**2 / np.maximum(free, _INDEPENDENT)
            score = np.log(np.maximum(left, 1e-14 * squares, out=left) + search.floor, out=left)
            score *= search.points / 2
            score += costs
            score += costs[chosen].sum(1, keepdims=True)
            score[free <= _INDEPENDENT] = np.inf
            width = search.width if size < search.largest else min(search.width, search.keep)
            parent, added = _best_distinct(score, kind[chosen], kind, width)
            if not len(parent):
                break
            chosen = np.column_stack([chosen[parent], added])
            direction, basis, residual = unit[added], basis[parent], residual[parent]
            for _ in range(2):  # twice is enough for Gram-Schmidt
                direction -= direction @ given.T @ given
                direction -= (np.swapaxes(basis @ direction[..., None], 1, 2) @ basis)[:, 0]
            direction /= np.sqrt(np.einsum("br,br->b", direction, direction))[:, None]
            basis = np.concatenate([basis, direction[:, None]], axis=1)
            picks, axes = chosen[: search.keep], basis[: search.keep]
            triangles = axes @ np.swapaxes(unit[picks], 1, 2)
            weights = np.linalg.solve(triangles, axes @ target[:, None])[..., 0] / self.norms[picks]
            found += map(Subset, map(tuple, picks.tolist()), weights, score[parent, added].tolist())
            if size < search.largest:
                explained = np.einsum("br,br->b", direction, residual)[:, None]
                residual, overlap = residual - explained * direction, direction @ unit.T
                along, free = along[parent] - explained * overlap, free[parent] - overlap**2
        return found


def best_subsets(
    columns: np.ndarray,
    target: np.ndarray,
    costs: np.ndarray,
    kinds: Sequence[Hashable],
    search: SubsetSearch,
) -> list[Subset]:
    """Return the best subsets of each size, of `columns` (columns, rows), for one target."""
    return Regressors(columns, kinds).best_subsets(target, costs, search)


def _best_distinct(
    score: np.ndarray, chosen: np.ndarray, kind: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best (subset, column) pairs that give different sets of kinds."""
    if not len(flat := score.ravel()):
        return np.zeros(0, int), np.zeros(0, int)
    count = min(width * _CHOICES_PER_SLOT * (chosen.shape[1] + 1), len(flat))
    best = np.argpartition(flat, count - 1)[:count]
    best = best[np.argsort(flat[best], kind="stable")]
    parent, added = np.divmod(best[np.isfinite(flat[best])], score.shape[1])
    sets = np.sort(np.column_stack([chosen[parent], kind[added]]), axis=1)
    order = np.lexsort(sets.T)  # which is stable, so the best of equal sets comes first
    wanted = np.all(sets[:, 1:] > sets[:, :-1], axis=1)
    wanted[order[1:]] &= np.any(sets[order[1:]] != sets[order[:-1]], axis=1)
    return parent[wanted][:width], added[wanted][:width]
