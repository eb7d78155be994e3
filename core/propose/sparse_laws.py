"""Sparse laws whose inner constants are tuned before they are compared.

On a grid of constants, the true function seldom fits better than a long polynomial. So neighbours
on the grid are tried in pairs, which stands for any constant between them, and the best laws are
then tuned by variable projection.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import combinations, groupby, islice, pairwise, repeat

import numpy as np

from hode.core.laws.library import EVERYTHING, POLYNOMIAL, QUADRATIC, Library
from hode.core.laws.terms import Law, Shape, law
from hode.core.propose.regression import Regression, tune
from hode.core.propose.subsets import SubsetSearch, best_subsets

# The tier, the largest subset, the width of the beam, and the subsets kept of each size.
_SEARCHES = ((QUADRATIC, 7, 60, 3), (POLYNOMIAL, 7, 60, 3), (EVERYTHING, 5, 60, 4))
_MOST_SUPPORTS = 300  # sets of monomials that each function is tried with
_MOST_MONOMIALS = 3  # in such a set
_TUNED = 45  # laws with one function
_TUNED_OF_A_SHAPE, _TUNED_OF_A_LENGTH = 4, 8  # for each function, and each count of terms

Picks = tuple[int, ...]  # terms of a library: some monomials, and last a function


def tuned_laws(regression: Regression) -> list[Law]:
    """Return promising sparse laws from the token library, each with its numbers tuned."""
    library = regression.library
    columns, target = (regression.rows @ library.values.T).T, regression.target
    costs = np.array(list(map(regression.cost, library.terms)))
    laws = []
    for tier, *sizes in _SEARCHES:
        index = np.flatnonzero(library.tiers <= tier)
        search = SubsetSearch(regression.independent, regression.negligible, *sizes)
        kinds = [library.shapes[j] for j in index]
        for subset in best_subsets(columns[index], target, costs[index], kinds, search):
            laws.append(law(library.terms[j] for j in index[list(subset.columns)]))
    promising = _with_one_function(regression, library, columns, costs)
    varied = _varied(library, promising, _TUNED)
    for length in range(1, _MOST_MONOMIALS + 1):  # more terms hide how far off the grid lies
        of_length = (picks for picks in promising if len(picks) == length)
        varied += _varied(library, of_length, _TUNED_OF_A_LENGTH)
    laws += [law(library.terms[j] for j in picks) for picks in varied]
    return [one for one in (tune(regression, one) for one in dict.fromkeys(laws)) if one]


def _with_one_function(
    regression: Regression, library: Library, columns: np.ndarray, costs: np.ndarray
) -> list[Picks]:
    """Return laws of a few monomials and one function with constants, the most promising first."""
    by_shape: dict[Shape, list[int]] = {}
    for j, (term, shape) in enumerate(zip(library.terms, library.shapes, strict=True)):
        if len(term.numbers) > 1:
            by_shape.setdefault(shape, []).append(j)
    grids = [grid for grid in by_shape.values() if len(grid) > 1]
    if not grids:
        return []
    left, right = np.array([pair for grid in grids for pair in pairwise(grid)]).T
    counts = [len(grid) - 1 for grid in grids]
    starts = np.cumsum([0, *counts[:-1]])
    unit = columns / np.maximum(np.linalg.norm(columns, axis=1, keepdims=True), 1e-150)
    found: list[tuple[float, int, Picks]] = []
    for _, group in groupby(_supports(library), len):
        supports = list(group)
        monomials = np.array(supports, int)
        squares, nearer = _between(unit, regression.target, monomials, left, right)
        score = regression.independent / 2 * np.log(squares + regression.negligible) + costs[left]
        score = np.nan_to_num(score, nan=np.inf, posinf=np.inf)
        least = np.minimum.reduceat(score, starts, axis=1)  # of each shape
        pairs = np.where(score == least.repeat(counts, axis=1), np.arange(len(left)), len(left))
        best = np.minimum.reduceat(pairs, starts, axis=1)
        for i, order in enumerate(np.argsort(least, axis=1, kind="stable")[:, :_TUNED]):
            totals = (least[i, order] + costs[monomials[i]].sum()).tolist()
            found += zip(totals, nearer[i, best[i, order]].tolist(), repeat(supports[i]))
    return [(*support, j) for _, j, support in sorted(found)]


def _between(
    unit: np.ndarray, target: np.ndarray, supports: np.ndarray, left: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sum of squares that a column between two leaves, and the nearer of the two.

    Both are (supports, pairs). A support is fitted too, and `left` and `right` index the pairs.
    """
    basis = np.swapaxes(np.linalg.qr(np.swapaxes(unit[supports], 1, 2))[0], 1, 2)
    rest = target - np.einsum("sm,smr->sr", basis @ target, basis)
    on = (basis.reshape(-1, len(target)) @ unit.T).reshape(*supports.shape, len(unit))
    along, free = rest @ unit.T, np.maximum(1 - np.einsum("smc,smc->sc", on, on), 1e-14)
    aa, bb, ay, by = free[:, left], free[:, right], along[:, left], along[:, right]
    ab = np.sum(unit[left] * unit[right], axis=1) - np.sum(on[..., left] * on[..., right], axis=1)
    a, b = bb * ay - ab * by, aa * by - ab * ay
    between = (a * ay + b * by) / np.maximum(aa * bb - ab**2, 1e-28)
    by_left, by_right, whole = ay**2 / aa, by**2 / bb, np.sum(rest**2, axis=1, keepdims=True)
    gain = np.where(a * b > 0, between, np.maximum(by_left, by_right))
    return np.maximum(whole - gain, 1e-6 * whole), np.where(by_left > by_right, left, right)


def _varied(library: Library, laws: Iterable[Picks], most: int) -> list[Picks]:
    """Return the first `most` laws, with only a few for each shape of function."""
    tried: Counter[Shape] = Counter()
    chosen: list[Picks] = []
    for picks in laws:
        tried[shape := library.shapes[picks[-1]]] += 1
        if tried[shape] <= _TUNED_OF_A_SHAPE:
            chosen.append(picks)
        if len(chosen) == most:
            break
    return chosen


def _supports(library: Library) -> list[tuple[int, ...]]:
    """Return the small sets of monomials that each function is tried with, as indices."""
    monomials = np.flatnonzero(library.tiers <= POLYNOMIAL).tolist()
    if len(monomials) > 10:
        monomials = np.flatnonzero(library.tiers == QUADRATIC).tolist()
    every = (c for size in range(_MOST_MONOMIALS + 1) for c in combinations(monomials, size))
    return list(islice(every, _MOST_SUPPORTS))
