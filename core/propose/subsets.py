"""The best small subsets of a library's columns for a target, by beam search."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

Kind = TypeVar("Kind", bound=Hashable)

_TINY = 1e-150  # a norm whose square is still a number
_INDEPENDENT = 1e-13  # the least share of a column's square that the chosen ones must leave
_CHOICES_PER_SLOT = 4  # extensions looked at for each place in the beam; most are repeats
_FEW_COLUMNS = 600  # a rotation of more costs as much as all the searches that it would speed up
_SAMPLED = 8  # scores for each choice, from which a bound on the choices is taken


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


class Regressors(NamedTuple):
    """The columns of a library, ready to be searched for several targets.

    Columns of one kind are variants, and a subset has only one. A large library takes longer to
    read than to compute with, so its columns are neither copied nor scaled.
    """

    blocks: tuple[np.ndarray, ...]  # of columns, each (columns, rows)
    norms: np.ndarray
    kind: np.ndarray
    span: np.ndarray  # orthonormal rows, which span all targets and whatever is given with them
    on_span: np.ndarray  # the coordinates of the unit columns, (span, columns)

    @classmethod
    def of(cls, columns: np.ndarray, kind: np.ndarray, span: np.ndarray) -> "Regressors":
        """Return the regressors of `columns`, (columns, rows), whose kinds are integers."""
        norms = np.sqrt(np.einsum("cr,cr->c", columns, columns))
        if not np.all(finite := np.isfinite(norms)):  # a response that overflows explains nothing
            columns, norms = np.where(finite[:, None], columns, 0.0), np.where(finite, norms, 0.0)
        return cls((columns,), norms, kind, span, span @ columns.T / np.maximum(norms, _TINY))

    @classmethod
    def joined(cls, parts: Sequence["Regressors"]) -> "Regressors":
        """Return the columns of several regressors that have one span."""
        blocks, norms, kinds, spans, on_span = zip(*parts, strict=True)
        return cls(
            sum(blocks, ()), np.hstack(norms), np.hstack(kinds), spans[0], np.hstack(on_span)
        )

    def only(self, index: np.ndarray) -> "Regressors":
        """Return the columns at a sorted index."""
        if len(index) == len(self.norms):
            return self
        norms, kind, on_span = self.norms[index], self.kind[index], self.on_span[:, index]
        return Regressors((self.columns(index),), norms, kind, self.span, on_span)

    def compressed(self) -> "Regressors":
        """Return the same regressors, rotated into fewer rows if there are few of them."""
        if 2 * (len(self.span) + len(self.norms)) > min(self.span.shape[1], 2 * _FEW_COLUMNS):
            return self
        root = np.transpose(np.linalg.qr(np.vstack([self.span, *self.blocks]).T, mode="r"))
        return self._replace(blocks=(root[len(self.span) :],), span=root[: len(self.span)])

    def columns(self, index: np.ndarray) -> np.ndarray:
        """Return the columns at an index, as (columns, rows)."""
        if len(self.blocks) == 1:
            return self.blocks[0][index]
        found = np.empty((len(index), self.span.shape[1]))
        for block in self.blocks:
            within = (index >= 0) & (index < len(block))
            found[within], index = block[index[within]], index - len(block)
        return found

    def best_subsets(
        self,
        target: np.ndarray,
        costs: np.ndarray,
        search: SubsetSearch,
        given: np.ndarray | None = None,
    ) -> list[Subset]:
        """Return the best subsets of each size. A column with an infinite cost is left out.

        The orthonormal rows of `given` are fitted with every subset. The target is free of them.
        Both are in the coordinates of the `span`. Each subset in the beam keeps an orthonormal
        basis, so that the gain of every further column is one matrix product and stays accurate
        when columns are nearly collinear.
        """
        given = np.zeros((0, len(target))) if given is None else given
        kind, norms = self.kind, np.maximum(self.norms, _TINY)
        along, on_given = target[None] @ self.on_span, given @ self.on_span
        free = (self.norms / norms)[None] ** 2 - np.sum(on_given**2, axis=0)  # outside each basis
        target, given = target @ self.span, given @ self.span
        chosen, basis, residual = np.zeros((1, 0), int), np.zeros((1, 0, len(target))), target[None]
        found: list[Subset] = []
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
            chosen = np.concatenate([chosen[parent], added[:, None]], axis=1)
            direction = self.columns(added) / norms[added, None]
            basis, residual = basis[parent], residual[parent]
            for _ in range(2):  # twice is enough for Gram-Schmidt
                direction -= direction @ given.T @ given
                direction -= (np.swapaxes(basis @ direction[..., None], 1, 2) @ basis)[:, 0]
            direction /= np.sqrt(np.einsum("br,br->b", direction, direction))[:, None]
            basis = np.concatenate([basis, direction[:, None]], axis=1)
            picks, axes = chosen[: search.keep], basis[: search.keep]
            columns = self.columns(picks.ravel()).reshape(axes.shape) / norms[picks, None]
            triangles = axes @ np.swapaxes(columns, 1, 2)
            weights = np.linalg.solve(triangles, axes @ target[:, None])[..., 0] / norms[picks]
            found += map(Subset, map(tuple, picks.tolist()), weights, score[parent, added].tolist())
            if size < search.largest:
                explained = np.einsum("br,br->b", direction, residual)[:, None]
                residual = residual - explained * direction
                overlap = np.concatenate([direction @ block.T for block in self.blocks], 1) / norms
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
    span, length = np.linalg.qr(target[:, None])
    regressors = Regressors.of(columns, numbered(kinds)[0], span.T).compressed()
    return regressors.best_subsets(length[0], costs, search)


def numbered(kinds: Iterable[Kind]) -> tuple[np.ndarray, dict[Kind, int]]:
    """Return a number for each of the kinds, which equal ones share, and the number of each."""
    numbers: dict[Kind, int] = {}
    return np.array([numbers.setdefault(kind, len(numbers)) for kind in kinds], int), numbers


def _best_distinct(
    score: np.ndarray, chosen: np.ndarray, kind: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the best (subset, column) pairs that give different sets of kinds."""
    best = _least(score.ravel(), width * _CHOICES_PER_SLOT * (chosen.shape[1] + 1))
    parent, added = np.divmod(best, score.shape[1])
    sets = np.sort(np.concatenate([chosen[parent], kind[added, None]], axis=1)).T
    sets = sets.astype(np.min_scalar_type(sets.max(initial=0)), order="C")  # for a radix sort
    order = np.lexsort(sets)  # which is stable, so the best of equal sets comes first
    wanted, ordered = np.all(sets[1:] > sets[:-1], axis=0), sets[:, order]
    wanted[order[1:]] &= np.any(ordered[:, 1:] != ordered[:, :-1], axis=0)
    return parent[wanted][:width], added[wanted][:width]


def _least(values: np.ndarray, count: int) -> np.ndarray:
    """Return the places of the `count` least finite values, in order.

    The best subsets come first, so the start of the values bounds most of the rest out.
    """
    start = np.sort(values[: _SAMPLED * count])[count - 1 : count]
    within = np.flatnonzero(values <= np.fmin.reduce(start, initial=np.finfo(float).max))
    best = within[np.argsort(values[within], kind="stable")]
    return best[values[best] > -np.inf][:count]
