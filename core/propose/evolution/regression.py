"""Terms as columns. Each is evaluated once, and regressions work on their inner products."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from hode.core.laws.relations import Relation
from hode.core.laws.terms import Term, law
from hode.core.laws.tokens import Product

_CACHED_BYTES = 400_000_000  # of columns
_RIDGE = 1e-12  # on unit columns: keeps a Gram matrix of collinear ones positive definite


class Features:
    """Terms as normalised columns, with cached inner products, for sparse regression."""

    def __init__(
        self,
        evaluate: Callable[[Product], np.ndarray],
        rows: int,
        budget: float = np.inf,
        free: Sequence[Product] = (),
    ) -> None:
        """After `budget` terms besides the `free` ones, further ones are columns of zeros."""
        self._evaluate, self.rows, self.budget = evaluate, rows, budget + len(free)
        self._products = list(free)
        self._index = {product: number for number, product in enumerate(free)}
        self._inner: defaultdict[int, dict[int, float]] = defaultdict(dict)
        self._column = lru_cache(maxsize=_CACHED_BYTES // (8 * rows))(self._normalised)

    def regress(self, lead: Product, others: Sequence[Product], sparsity: float) -> Relation:
        """Return the sparse regression of the `lead` on the `others`.

        LASSO on the normalised terms, then plain least squares on those that survive.
        """
        numbers = [self._number(product) for product in (lead, *others)]
        gram = self._gram(numbers)
        if not others or not gram[0, 0]:
            return Relation(lead, (), 1.0)
        active = 1 + lasso(gram[1:, 1:], gram[0, 1:], sparsity).nonzero()[0]
        moments = gram[0, active]
        weights = np.linalg.solve(_with_ridge(gram[active[:, None], active]), moments)
        size = self._column(numbers[0])[1]
        terms = [
            Term(weight * size / self._column(numbers[i])[1], others[i - 1])
            for i, weight in zip(active.tolist(), weights.tolist(), strict=True)
        ]
        return Relation(lead, law(terms), math.sqrt(max(1 - weights.dot(moments), 1e-16)))

    def _number(self, product: Product) -> int:
        """Return a term's index, and assign the next one if the term is new."""
        if (number := self._index.get(product)) is None:
            number = self._index[product] = len(self._products)
            self._products.append(product)
        return number

    def _normalised(self, number: int) -> tuple[np.ndarray, float]:
        """Return a term's unit column and its norm; zeros if undefined or beyond the budget."""
        if number < self.budget:
            with np.errstate(all="ignore"):
                column = self._evaluate(self._products[number])
                if 0 < (norm := float(np.linalg.norm(column))) < np.inf:
                    return column / norm, norm
        return np.zeros(self.rows), 0.0

    def _gram(self, numbers: list[int]) -> np.ndarray:
        """Return the inner products of some normalised columns."""
        known = [self._inner[i] for i in numbers]
        for i, row in zip(numbers, known, strict=True):
            for j in numbers:
                if j not in row:
                    row[j] = self._inner[j][i] = float(self._column(i)[0].dot(self._column(j)[0]))
        return np.array([row[j] for row in known for j in numbers]).reshape(len(numbers), -1)


def _with_ridge(gram: np.ndarray) -> np.ndarray:
    """Return a Gram matrix of unit columns, made positive definite."""
    ridged = gram.copy()
    ridged.flat[:: len(gram) + 1] += _RIDGE
    return ridged


def lasso(gram: np.ndarray, moments: np.ndarray, sparsity: float) -> np.ndarray:
    """Return the b that minimises |X b - y|^2 + sparsity |b|_1, from X'X and X'y.

    Its dual asks for the nearest point of a polytope, which one non-negative least-squares
    problem gives exactly (Lawson and Hanson, 1974, chapter 23). Coordinate descent would crawl
    on columns as collinear as these.
    """
    from scipy.optimize import nnls  # slow to import

    count, root = len(gram), np.linalg.cholesky(_with_ridge(gram)).T
    matrix, goal = np.empty((count + 1, 2 * count)), np.zeros(count + 1)
    matrix[:-1, :count], matrix[:-1, count:], goal[-1] = root, -root, 1.0
    matrix[-1] = slack = np.concatenate([moments, -moments]) - sparsity / 2
    signed = nnls(matrix, goal, maxiter=100 * count)[0]
    return (signed[:count] - signed[count:]) / (1 - slack.dot(signed))
