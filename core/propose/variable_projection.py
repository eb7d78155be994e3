"""Sparse laws whose inner constants are tuned before they are compared.

On a grid of constants, the true function seldom fits better than a long polynomial. So neighbours
on the grid are tried in pairs, which stands for any constant between them, and the best laws are
then tuned by variable projection.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import combinations, groupby, islice, pairwise, repeat

import numpy as np
from scipy import sparse

from hode.core.laws.library import EVERYTHING, POLYNOMIAL, QUADRATIC, Library, build_library
from hode.core.laws.prior import shape_cost
from hode.core.laws.terms import Law, Shape, Term, law, law_values
from hode.core.model.system import Vocabulary
from hode.core.propose.subsets import SubsetSearch, best_subsets

# The tier, the largest subset, the width of the beam, and the subsets kept of each size.
_SEARCHES = ((QUADRATIC, 7, 60, 3), (POLYNOMIAL, 7, 60, 3), (EVERYTHING, 5, 60, 4))
_MOST_SUPPORTS = 300  # sets of monomials that each function is tried with
_MOST_MONOMIALS = 3  # in such a set
_TUNED = 45  # laws with one function
_TUNED_OF_A_SHAPE, _TUNED_OF_A_LENGTH = 4, 8  # for each function, and each count of terms
_NUMBER_COSTS = (2.0, 4.0)  # nats: typical Occam factors of a coefficient and of an inner constant
_ROUNDING = np.finfo(float).eps

Picks = tuple[int, ...]  # terms of a library: some monomials, and last a function


@dataclass(frozen=True, eq=False)
class Regression:
    """A regression problem whose rows are linear in the values at some points.

    `rows` turns values at the points of `arguments` into the rows that are compared.
    """

    arguments: dict[str, np.ndarray]
    values: np.ndarray
    rows: sparse.csr_array
    independent: float  # how many rows they are worth
    floor: float  # the share of the target that a law cannot be expected to fit
    vocabulary: Vocabulary

    @cached_property
    def target(self) -> np.ndarray:
        """The values that are fitted, one for each row."""
        return self.rows @ self.values

    @cached_property
    def negligible(self) -> float:
        """The residual sum of squares below which a closer fit means nothing."""
        return self.floor**2 * float(np.sum(self.target**2)) + 1e-300

    @np.errstate(all="ignore")
    def length(self, one: Law) -> float:
        """Return the length in nats of the description of the target by this law."""
        residuals = self.target - self.rows @ law_values(one, self.arguments, len(self.values))
        fitness = self.independent / 2 * np.log(residuals @ residuals + self.negligible)
        count = len(self.vocabulary.plain(self.arguments))
        cost = sum(shape_cost(t.shape, count) + _fitting_cost(t) for t in one)
        return float(fitness + cost) if fitness < np.inf else np.inf


def _fitting_cost(term: Term) -> float:
    """Return the typical Occam factor of a term's numbers, in nats."""
    return _NUMBER_COSTS[0] + _NUMBER_COSTS[1] * (len(term.numbers) - 1)


def tuned_laws(regression: Regression) -> list[Law]:
    """Return promising sparse laws from the token library, each with its numbers tuned."""
    library = build_library(regression.arguments, len(regression.values), regression.vocabulary)
    columns, target = (regression.rows @ library.values.T).T, regression.target
    costs = library.costs + np.array(list(map(_fitting_cost, library.terms)))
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


@np.errstate(all="ignore")
def tune(regression: Regression, one: Law) -> Law | None:
    """Return the law with its best numbers, or None if its terms are undefined or collinear.

    The coefficients are solved for at each set of inner constants.
    """
    from scipy.linalg.lapack import dgelss
    from scipy.optimize import leastsq  # slow to import

    target, ones = regression.target, np.ones(len(regression.values))
    start = np.array([c for t in one for c in t.numbers[1:]])
    sizes = np.where(start == 0, 1.0, start)
    places = list(pairwise(np.cumsum([0, *(len(t.numbers) - 1 for t in one)]).tolist()))

    @cache  # a difference in one constant moves only one term
    def column(index: int, *constants: float) -> tuple[Term, np.ndarray, float]:
        bare = one[index].with_numbers(iter([1.0, *constants]))
        values = regression.rows @ (bare.values(regression.arguments) * ones)
        norm = np.sqrt(values.dot(values))
        return bare, values / norm, norm

    @lru_cache(maxsize=1)  # the start is asked for thrice
    def solved(*constants: float) -> tuple[Iterable[tuple[Term, float]], np.ndarray]:
        found = [column(i, *constants[first:last]) for i, (first, last) in enumerate(places)]
        terms, units, norms = zip(*found, strict=True)
        if len(target) < len(one) or not all(0 < norm < np.inf for norm in norms):
            return (), 10 * target
        columns = np.array(units).T
        _, weights, _, rank, _, _ = dgelss(columns, target, _ROUNDING * len(target))
        if rank < len(one):
            return (), 10 * target
        weights = weights[: len(one)]
        return list(zip(terms, weights / norms, strict=True)), target - columns @ weights

    def residuals(scaled: np.ndarray) -> np.ndarray:
        return solved(*(scaled * sizes).tolist())[1].copy()

    best = start / sizes
    if 0 < len(start) < len(target):
        limits = {"maxfev": 12 * (1 + len(start)) ** 2, "ftol": 1e-4, "gtol": 1e-15, "xtol": 1e-12}
        best = leastsq(residuals, best, full_output=True, **limits)[0]
    fitted = solved(*(best * sizes).tolist())[0]
    return law(t._replace(coefficient=float(weight)) for t, weight in fitted) or None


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
