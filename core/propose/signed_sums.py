"""Sums of columns in which most coefficients are exactly 1 or -1, by enumeration.

Such a sum is cheap to describe, so it can win on a short record although the same terms with free
coefficients would lose. A search that adds one column at a time cannot find it, since its parts
do not fit by themselves.
"""

from collections.abc import Callable
from functools import cache
from itertools import combinations, product
from math import comb
from typing import NamedTuple

import numpy as np

from hode.core.propose.subsets import Subset, SubsetSearch

_MOST_FREE = 2  # fitted coefficients in a sum
_MOST_SUMS = 300_000  # for one count of free columns and of units


class Costs(NamedTuple):
    """The description lengths of the parts of a sum, in nats."""

    columns: np.ndarray
    free: np.ndarray  # of fitting each column's coefficient
    units: Callable[[int, int], float]  # of saying that so many of so many coefficients are units


class Signed(NamedTuple):
    """A sum of columns with unit coefficients, and its total description length."""

    subset: Subset  # its score leaves out the prices
    free: int  # how many of its columns, the first ones, are fitted
    total: float


def best_signed(
    columns: np.ndarray,
    target: np.ndarray,
    prices: Costs,
    may_be_unit: np.ndarray,
    search: SubsetSearch,
) -> list[Signed]:
    """Return the `search.keep` best sums of `columns` (columns, rows), the best first."""
    allowed, found = np.flatnonzero(may_be_unit), []
    for free in range(min(_MOST_FREE, len(columns)) + 1) if len(allowed) else ():
        fitted = np.array(list(combinations(range(len(columns)), free)), int)
        basis = np.linalg.qr(columns[fitted].transpose(0, 2, 1))[0]
        rows = np.vstack([columns[allowed], -target])
        along = rows @ basis
        gram = rows @ rows.T - along @ along.transpose(0, 2, 1)
        for units in range(1, min(search.largest - free, len(allowed)) + 1):
            if len(fitted) * comb(len(allowed), units) * 2**units > _MOST_SUMS:
                break
            picks, signs = _choices(len(allowed), units)
            blocks = gram[:, picks[:, :, None], picks[:, None, :]]
            blocks = blocks.reshape(len(fitted), len(picks), -1)
            squares = blocks @ (signs[:, :, None] * signs[:, None, :]).reshape(len(signs), -1).T
            best, held = squares.argmin(axis=2), allowed[picks[:, :-1]]
            fitness = search.points / 2 * np.log(np.maximum(squares.min(axis=2), 0) + search.floor)
            total = fitness + prices.columns[held].sum(axis=1) + prices.units(units, units + free)
            total += (prices.columns + prices.free)[fitted].sum(axis=1, keepdims=True)
            total[(fitted[:, None, :, None] == held[None, :, None, :]).any(axis=(2, 3))] = np.inf
            for flat in np.argsort(total, axis=None, kind="stable")[: search.keep]:
                i, j = np.unravel_index(flat, total.shape)
                if np.isfinite(total[i, j]):
                    held_signs = signs[best[i, j], :-1]
                    remainder = target - held_signs @ columns[held[j]]
                    rest = np.linalg.lstsq(columns[fitted[i]].T, remainder)[0]
                    chosen = (*fitted[i].tolist(), *held[j].tolist())
                    coefficients = np.concatenate([rest, held_signs])
                    subset = Subset(chosen, coefficients, float(fitness[i, j]))
                    found.append(Signed(subset, free, float(total[i, j])))
    return sorted(found, key=lambda signed: signed.total)[: search.keep]


@cache
def _choices(columns: int, units: int) -> tuple[np.ndarray, np.ndarray]:
    """Return every choice of columns and every choice of signs, each followed by the target's."""
    picks = [(*chosen, columns) for chosen in combinations(range(columns), units)]
    return np.array(picks), np.array([(*s, 1.0) for s in product((1.0, -1.0), repeat=units)])
