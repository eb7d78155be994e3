"""Terms as columns of the weak form, over all experiments, with rows that count as they deserve."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from threading import Semaphore

import numpy as np

from hode.core.config.calculus import Derivative, DerivativeNames
from hode.core.data.field import Field
from hode.core.errors import ComputationError
from hode.core.expression.tree import Name
from hode.core.laws.terms import Term, arguments_of
from hode.core.laws.tokens import Product, named
from hode.core.model.system import TIME
from hode.core.propose.token_values import TokenValues
from hode.core.propose.weak_form import WeakForm
from hode.core.smoothing.filtered_field import FilteredField

Column = Callable[[Product], np.ndarray]

_CACHED_COLUMNS = 4000
_POINTS_AT_ONCE = 25_000_000  # over all tasks, so that memory does not grow with the cores
_PARTS = 4  # into which each axis is cut, to make blocks of rows
_AS_CERTAIN = 1.5  # times the typical error, up to which a row counts in full
_PRECISE = 1e-4  # of the lead: a smaller error of a row makes no difference
_LEAST_WEIGHT = 0.1  # a row with less tells of the filling of a gap, and not of the data
_TOUCHING = 1e-4  # of a test function's mass, within an obstacle
_LEAST_CLEAR = 0.25  # of the rows: those that overlap an obstacle least are always kept
_MEASURED_IN_A_ROW = 4  # the fewest measurements that make an independent row


def by_parts(calculus: DerivativeNames, product: Product) -> Derivative | None:
    """Return the derivative D and the variable u for which the product is D(u^n)/n, if any."""
    for form, _ in product:
        found = isinstance(form, Name) and calculus.split(form.name)
        if found and found.along and product.count(*named(found.variable)) == len(product) - 1:
            return found if 1 in (len(product), len(found.along)) else None
    return None


def with_coefficient(axes: Sequence[str], product: Product) -> tuple[str, Product, Product]:
    """Return the first axis that some factors depend on alone, those factors, and the others."""
    for axis in axes:
        if own := tuple(f for f in product if arguments_of((f.form,)) == (axis,)):
            return axis, own, tuple(f for f in product if f not in own)
    return "", (), product


class WeakColumns:
    """The columns of terms in one field, integrated by parts where possible.

    A coefficient that varies along one axis joins the test functions. So all such coefficients of
    a term share one pass over the grid.
    """

    def __init__(self, form: WeakForm, values: TokenValues) -> None:
        self._form, self._values = form, values
        self._reduced = lru_cache(_CACHED_COLUMNS // 8)(partial(_reduced, form, values))

    @np.errstate(all="ignore")
    def __call__(self, product: Product) -> np.ndarray:
        """Return a term's column."""
        form, values = self._form, self._values
        axis, coefficient, rest = with_coefficient(list(values.field.axes), product)
        found, along, power = by_parts(values.calculus, rest), tuple[str, ...](), 1
        if found and values.calculus.name(found.variable, *found.along) not in values.field.arrays:
            rest, along, power = named(*[found.variable] * len(rest)), found.along, len(rest)
        if not coefficient:
            return form.average(values.product(rest), along) / power
        factor = Term(1.0, coefficient).values({axis: values.field.axes[axis]})
        others = tuple(other for other in along if other != axis)
        reduced = self._reduced(rest, others, axis)
        return form.finished(reduced, axis, along.count(axis), factor) / power


def _reduced(
    form: WeakForm, values: TokenValues, product: Product, along: tuple[str, ...], axis: str
) -> np.ndarray:
    """Return a term averaged along all axes but one."""
    return form.reduced(values.product(product), along, axis)


class WeakRows:
    """The test functions of all experiments, each weighted by how well the data know its part."""

    def __init__(
        self,
        forms: Sequence[WeakForm],
        fields: Sequence[FilteredField],
        draws: Sequence[Sequence[Field]],
        orders: Mapping[str, int],
        obstacles: bool,
    ) -> None:
        """`draws` are each field with further errors, and `orders` are those in time.

        With `obstacles`, rows keep clear of the places that were never measured.
        """
        self.forms = forms
        each = [_weights(*one, orders) for one in zip(forms, fields, draws, strict=True)]
        for form, field, (own, _) in zip(forms, fields, each, strict=True) if obstacles else ():
            overlap = form.average(np.array(field.never_measured, float, ndmin=len(form.shape)))
            own[overlap > max(_TOUCHING, np.quantile(overlap[own > 0], _LEAST_CLEAR))] = 0.0
        weights = np.concatenate([own for own, _ in each])
        levels = np.repeat([level for _, level in each], [len(own) for own, _ in each])
        levels = np.maximum(levels, _LEAST_WEIGHT * levels.max())  # a blank must not outweigh all
        self._kept = np.flatnonzero(weights)
        if not len(self._kept):
            raise ComputationError("no part of the field has enough measurements of every variable")
        self._weights = (weights * levels.min() / levels)[self._kept]
        self.independent = 0.0  # the number of rows that they are worth
        for form, field, (own, _) in zip(forms, fields, each, strict=True):
            measured = min(field.variables[name].count for name in orders) / _MEASURED_IN_A_ROW
            count = form.independent * float(np.mean(own > 0))
            if any(field.variables[name].noise.pattern for name in orders):  # it never changes
                count /= form.test_functions[TIME].independent
            self.independent += min(count, measured)
        # For each row: the number of its block, and one that neighbouring blocks do not share.
        self.blocks, self.diagonals = np.hstack(list(map(_blocks, forms)))[:, self._kept]
        self.axes = {
            axis: np.unique(np.concatenate([f.test_functions[axis].points for f in forms]))
            for axis in forms[0].test_functions
        }

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self._kept)

    def columns(self, values: Sequence[TokenValues]) -> Column:
        """Return the cached function from a term to its column, for each experiment's `values`."""
        each = list(map(WeakColumns, self.forms, values))
        room = Semaphore(max(_POINTS_AT_ONCE // max(math.prod(x.field.shape) for x in values), 1))
        kept, weights, axes = self._kept, self._weights, list(self.axes)

        def column(product: Product) -> np.ndarray:
            with room:
                return np.concatenate([own(product) for own in each])[kept] * weights

        # Terms with a varying coefficient are many and cheap, and must not push out the others.
        plain, varying = (lru_cache(_CACHED_COLUMNS)(column) for _ in range(2))
        return lambda product: (varying if with_coefficient(axes, product)[0] else plain)(product)

    def lattices(self, columns: np.ndarray) -> list[np.ndarray]:
        """Return (rows, columns) on each experiment's lattice of rows, with 0 for dropped ones."""
        sizes = [math.prod(form.shape) for form in self.forms]
        full = np.zeros((sum(sizes), columns.shape[1]))
        full[self._kept] = columns
        parts = zip(np.split(full, np.cumsum(sizes)[:-1]), self.forms, strict=True)
        return [part.reshape(*form.shape, -1) for part, form in parts]


def _blocks(form: WeakForm) -> np.ndarray:
    """Return for each row the number of its block, and of that block's diagonal."""
    parts = np.meshgrid(*(np.arange(n) * _PARTS // n for n in form.shape), indexing="ij")
    diagonal = sum((i + 1) * part for i, part in enumerate(parts))
    return np.reshape([np.ravel_multi_index(parts, [_PARTS] * len(parts)), diagonal], (2, -1))


def _weights(
    form: WeakForm, field: FilteredField, draws: Sequence[Field], orders: Mapping[str, int]
) -> tuple[np.ndarray, float]:
    """Return the weight of each row of one experiment, and the error of a typical row.

    A row's error comes from the draws. It is typical where there is something to see.
    """
    from scipy.ndimage import uniform_filter

    weights, levels = np.ones(math.prod(form.shape)), []
    for name, variable in field.variables.items():
        along = [TIME] * orders.get(name, 0)
        lead = form.average(variable.smooth, along)
        squares = np.mean([(form.average(x.arrays[name], along) - lead) ** 2 for x in draws], 0)
        covered = form.average(variable.density) ** 4  # which falls steeply towards a gap
        seen = (lead if along else lead - np.median(lead)) ** 2 * covered
        level = max(math.sqrt(squares.mean()), _PRECISE * math.sqrt(seen.mean()), 1e-150)
        if not variable.is_uniform and seen.any():
            errors = np.sqrt(np.abs(uniform_filter(squares.reshape(form.shape), 3))).ravel()
            typical = np.quantile(errors, 0.5, weights=seen, method="inverted_cdf")
            level = max(float(typical), _PRECISE * math.sqrt(seen.mean()))
            weights = np.minimum(weights, 1 / np.maximum(errors / (_AS_CERTAIN * level), 1))
        levels += [level] if name in orders else []
    return np.where(weights < _LEAST_WEIGHT, 0.0, weights), float(np.exp(np.log(levels).mean()))
