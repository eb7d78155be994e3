"""Ratios of sparse polynomials, whose denominators no grid of tokens could cover.

A law u = P/Q makes u Q - P vanish, which is linear in the coefficients of both (Mangan, Brunton,
Proctor and Kutz, 2016). Each monomial in turn is fixed as the first of Q.
"""

from collections.abc import Mapping
from itertools import combinations_with_replacement

import numpy as np

from hode.core.expression.tree import Expr, Name, Number, call, chain
from hode.core.laws.canonical import expand
from hode.core.laws.terms import Law
from hode.core.propose.subsets import SubsetSearch, best_subsets

_SEARCH = SubsetSearch(points=15, floor=1e-12, largest=4, width=40, keep=12)
_KEEP = 2  # of each size, judged by the ratio itself


def ratios(arguments: Mapping[str, np.ndarray], target: np.ndarray) -> list[Law]:
    """Return the ratios of sparse polynomials, of degree 2 at most, that best fit the target."""
    monomials = [m for d in range(3) for m in combinations_with_replacement(arguments, d)]
    values = np.array(
        [np.prod([np.ones_like(target), *(arguments[a] for a in m)], axis=0) for m in monomials]
    )
    count, found = len(monomials), []
    for first in range(1 + len(arguments)):
        columns = np.vstack([values, -target * values])
        columns[count : count + first + 1] = 0
        size = np.linalg.norm(target * values[first]) or 1.0
        costs, goal = np.array([len(m) for m in monomials] * 2), target * values[first] / size
        for subset in best_subsets(columns, goal, costs, range(2 * count), _SEARCH):
            weights = np.zeros(2 * count)
            weights[count + first] = 1.0
            weights[list(subset.columns)] = subset.coefficients * size
            above, below = weights[:count] @ values, weights[count:] @ values
            if max(subset.columns) >= count and above.any() and below.min() * below.max() > 0:
                found.append((len(subset.columns), np.sum((above / below - target) ** 2), weights))
    laws = []
    for length in range(2, _SEARCH.largest + 1):
        ranked = sorted((f for f in found if f[0] == length), key=lambda f: f[1])
        for _, _, weights in ranked[:_KEEP]:
            top, bottom = (_polynomial(monomials, half) for half in np.split(weights, 2))
            laws.append(expand(call("/", top, bottom)))
    return [law for law in laws if law]


def _polynomial(monomials: list[tuple[str, ...]], weights: np.ndarray) -> Expr:
    """Return the sum of the monomials, each given by its factors, times their weights."""
    pairs = zip(weights.tolist(), monomials, strict=True)
    return chain("+", (chain("*", [Number(w), *map(Name, m)]) for w, m in pairs if w))
