"""The value of every token on a grid: arrays, coordinates, derivatives, the user's expressions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from hode.core.config.discovery import Discovery
from hode.core.data.field import Field
from hode.core.expression.evaluate import evaluate
from hode.core.laws.terms import Term
from hode.core.laws.tokens import Product
from hode.core.propose.evolution.regression import Features
from hode.core.solvers.stencils import along, central_width, stencil

_CACHED_BYTES = 700_000_000  # of derivatives and the user's tokens
_ACCURACY = {"finite-differences": 2, "weak": 8}  # the order of the differences' error
_SPARE_DEGREES = 4  # of a local polynomial beyond the order of its derivative, less one
_MOST_ROWS = 20_000  # points at which terms are compared one by one
_EDGE = 4  # points at each end, whose one-sided derivatives are left out


class TokenValues(Mapping[str, np.ndarray]):
    """The values of tokens by name, on a field that is already smooth.

    Values broadcast to the field's shape, and are computed on demand.
    """

    def __init__(self, discovery: Discovery, field: Field, share: float = 1.0) -> None:
        """It may fill this `share` of the memory for cached values."""
        self.discovery, self.field = discovery, field
        self.calculus = discovery.with_external
        self._user_tokens = dict(discovery.user_tokens)
        room = max(int(share * _CACHED_BYTES / (8 * math.prod(field.shape))), 2)
        self._derived = lru_cache(maxsize=room)(self._derive)

    def __reduce__(self) -> tuple:
        """Return what to pickle, which leaves out the cache."""
        return TokenValues, (self.discovery, self.field)

    def __getitem__(self, name: str) -> np.ndarray:
        """Return the values of an array, a coordinate, a derivative or a user's token."""
        if name in self.field.arrays:
            return self.field.arrays[name]
        if name in self.field.axes:
            return self.field.axes[name].reshape([-1 if a == name else 1 for a in self.field.axes])
        return self._derived(name)

    def __iter__(self) -> Iterator[str]:
        """Return an iterator over the names of the field's arrays only."""
        return iter(self.field.arrays)

    def __len__(self) -> int:
        """Return the number of the field's arrays."""
        return len(self.field.arrays)

    def product(self, product: Product) -> np.ndarray:
        """Return a term's values, with length 1 along any axis that it does not depend on."""
        values = product[0].values(self) if len(product) == 1 else Term(1.0, product).values(self)
        return np.array(values, ndmin=len(self.field.axes), copy=None)

    def _derive(self, name: str) -> np.ndarray:
        """Return the values of a derivative or of a user's token."""
        if not (found := self.calculus.split(name)):
            return evaluate(self._user_tokens[name], self)
        values, settings = self.field.arrays[found.variable], self.discovery.differentiation
        for index, (axis, points) in enumerate(self.field.axes.items()):
            if not (order := found.along.count(axis)):
                continue
            if settings.derivatives == "polynomial":
                degree = max(min(order + _SPARE_DEGREES, settings.window - 2), order)
                matrix = stencil(points, order, settings.window, degree)
            else:
                width = central_width(order, _ACCURACY[settings.derivatives])
                matrix = stencil(points, order, width)
            values = along(matrix, values, index)
        return np.ascontiguousarray(values)


class _Sampled(defaultdict[str, np.ndarray]):
    """The values of tokens at some points of the grid, computed on demand."""

    def __init__(self, token_values: TokenValues, where: tuple[np.ndarray, ...]) -> None:
        self.token_values, self.where = token_values, where

    def __missing__(self, name: str) -> np.ndarray:
        """Return a token's values at the points, and keep them."""
        values = np.broadcast_to(self.token_values[name], self.token_values.field.shape)
        self[name] = values[self.where]
        return self[name]


def sampled(token_values: TokenValues, most: int, seed: int) -> _Sampled:
    """Return the tokens' values at the grid's inner points, or at a random sample of them."""
    shape = np.array(token_values.field.shape)
    edge = np.minimum(_EDGE, shape // 8)
    size = math.prod(shape - 2 * edge)
    flat = np.sort(np.random.default_rng(seed).choice(size, min(size, most), replace=False))
    inner = np.unravel_index(flat, tuple(shape - 2 * edge))
    return _Sampled(token_values, tuple(i + e for i, e in zip(inner, edge, strict=True)))


def pointwise(token_values: TokenValues, seed: int) -> Features:
    """Return the features of terms at sampled points."""
    values = sampled(token_values, _MOST_ROWS, seed)
    ones = np.ones(len(values.where[0]))
    return Features(lambda product: Term(1.0, product).values(values) * ones, len(ones))
