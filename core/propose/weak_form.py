"""The weak form on a grid: every term is averaged against smooth test functions.

A derivative that stands alone, or beside a power of its own variable, moves onto the test function
by parts (as in Messenger and Bortz, 2021). Other products are formed from the smoothed field first.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import Legendre, Polynomial
from scipy import sparse

from hode.core.data.field import Field
from hode.core.model.system import TIME
from hode.core.smoothing.periodicity import wavenumber
from hode.core.solvers.stencils import along, central_width, stencil

_SPARE_SMOOTHNESS = 3  # a test function's exponent beyond the highest derivative
_LEAST_REACH = 5  # points to each side, beyond the highest derivative's order
_MOST_REACH = 0.33  # of an axis
_EXACT_DEGREE = 9  # of the polynomials that the quadrature is exact for
_SPACING = 1.0  # between centres, in standard deviations of a test function
_MOST_ROWS = 6000  # test functions on the whole grid, roughly
_SCALES = 0.15 * 1.4 ** np.arange(10)  # a test function's deviation, in radians of the field
_ACCURACY = 8  # the order of the differences that give the slopes of a coefficient
_TOLERATED = (0.03, 0.15)  # the share of noise in the time derivative, and in the highest in space


class TestFunctions:
    """Test functions (1 - r^2)^p along one axis."""

    def __init__(self, points: np.ndarray, order: int, deviation: float, most: int) -> None:
        """`order` is the highest derivative, and `deviation` the width in grid steps."""
        self.points, self.exponent, count = points, order + _SPARE_SMOOTHNESS, len(points)
        widths = math.sqrt(2 * self.exponent + 3)
        reach = max(
            min(deviation * widths, _MOST_REACH * count),
            min(_LEAST_REACH + order, max(count // 4, order + 2)),
        )
        self.reach = min(round(reach), (count - 1) // 2)
        room = count - 1 - 2 * self.reach
        number = min(1 + math.ceil(room * widths / (_SPACING * self.reach)), room + 1, most)
        self.starts = np.linspace(0, room, number).round().astype(int)
        self.matrix, self._differences = cache(self._matrix), cache(self._difference_matrix)

    @property
    def independent(self) -> float:
        """The number of non-overlapping test functions that these are worth."""
        unit = self.matrix(0) / np.linalg.norm(self.matrix(0), axis=1, keepdims=True)
        return len(unit) ** 2 / float(np.sum((unit @ unit.T) ** 2))

    def times(self, factor: np.ndarray, order: int) -> np.ndarray:
        """Return `matrix` for a derivative times a `factor` along this axis, by Leibniz's rule."""
        slopes = [factor, *(self._differences(k) @ factor for k in range(1, order + 1))]
        parts = (math.comb(order, k) * (-1) ** k * slope for k, slope in enumerate(slopes))
        return np.sum([self.matrix(order - k) * part for k, part in enumerate(parts)], axis=0)

    def _difference_matrix(self, order: int) -> sparse.csr_array:
        """Return the matrix from values to their derivative."""
        return stencil(self.points, order, central_width(order, _ACCURACY))

    def _matrix(self, order: int) -> np.ndarray:
        """Return the matrix from values to each test function's weighted mean of a derivative.

        The trapezoid rule is all but exact for such test functions on an even grid. On any other,
        the smallest correction that is exact for polynomials makes up for it.
        """
        matrix = np.zeros((len(self.starts), len(self.points)))
        test = Polynomial([1, 0, -1]) ** self.exponent
        degree = min(_EXACT_DEGREE, self.reach + order)
        moments = [
            (Legendre.basis(d).deriv(order) * test.convert(kind=Legendre)).coef[0]
            for d in range(degree + 1)
        ]
        mean = test.convert(kind=Legendre).coef[0]
        for row, start in zip(matrix, self.starts, strict=True):
            x = self.points[start : start + 2 * self.reach + 1]
            half = (x[-1] - x[0]) / 2
            r = (x - x[0]) / half - 1
            weights = (-1) ** order * test.deriv(order)(r) * np.gradient(r) / 2
            basis, taper = np.polynomial.legendre.legvander(r, degree), 1.01 - r**2
            weights += taper * np.linalg.lstsq(basis.T * taper, moments - weights @ basis)[0]
            row[start : start + len(x)] = weights / mean / half**order
        if order:  # an offset would leak through what rounding leaves of each row's sum
            matrix -= matrix.sum(axis=1, keepdims=True) * self.matrix(0)
        return matrix


class WeakForm:
    """Test functions on a grid, as tensor products of those along each axis."""

    def __init__(self, test_functions: Mapping[str, TestFunctions]) -> None:
        self.test_functions = test_functions
        self.shape = tuple(len(tests.starts) for tests in test_functions.values())

    @cached_property
    def independent(self) -> float:
        """The number of independent rows that the test functions are worth."""
        return math.prod(tests.independent for tests in self.test_functions.values())

    def average(self, values: np.ndarray, derivative: Sequence[str] = ()) -> np.ndarray:
        """Return each test function's weighted mean of the values, or of their `derivative`."""
        return self.reduced(values, derivative).ravel()

    def reduced(self, values: np.ndarray, derivative: Sequence[str], but: str = "") -> np.ndarray:
        """Return `average` on the lattice of test functions, leaving one axis as it is."""
        axes = list(enumerate(self.test_functions))
        for index, axis in axes[:: -1 if but == axes[0][1] else 1]:  # an outer one needs no copy
            if axis != but:
                matrix = self.test_functions[axis].matrix(derivative.count(axis))
                values = _applied(matrix, values, index)
        return values

    def finished(
        self, reduced: np.ndarray, axis: str, order: int, factor: np.ndarray
    ) -> np.ndarray:
        """Return the averages along the last `axis` too, of a derivative times a `factor`."""
        matrix = self.test_functions[axis].times(factor, order)
        return _applied(matrix, reduced, list(self.test_functions).index(axis)).ravel()

    def noise_gain(self, derivative: Sequence[str]) -> float:
        """Return the standard deviation that `average` gives to white noise of size 1."""
        matrices = (
            tests.matrix(derivative.count(axis)) for axis, tests in self.test_functions.items()
        )
        return math.prod(float(np.linalg.norm(m)) / math.sqrt(len(m)) for m in matrices)


def _applied(matrix: np.ndarray, values: np.ndarray, index: int) -> np.ndarray:
    """Return a matrix applied along an axis, of length 1 if the values are constant on it."""
    constant = values.shape[index] == 1
    return along(matrix.sum(axis=1, keepdims=True) if constant else matrix, values, index)


def weak_forms(
    field: Field, noise: Mapping[str, float], orders: Mapping[str, int], experiments: int
) -> tuple[list[WeakForm], int]:
    """Return ever wider weak forms, and the place of the first that tolerates the noise.

    In that one, the noise is a small part of the derivatives. Narrow test functions keep more of
    the field's detail, and so tell more terms apart. Their widths along the axes follow the field's
    wavelengths. `field` is smooth, `noise` has its variables, and it is one of some `experiments`.
    """
    waves = [max(wavenumber(field.arrays[n], i) for n in noise) for i in range(len(field.axes))]
    most = max(round((_MOST_ROWS / experiments) ** (1 / len(field.axes))), 8)
    forms: dict[tuple[int, ...], WeakForm] = {}
    for scale in _SCALES:
        axes = zip(field.axes.items(), waves, strict=True)
        by_axis = {axis: TestFunctions(x, orders[axis], scale / k, most) for (axis, x), k in axes}
        forms.setdefault(tuple(tests.reach for tests in by_axis.values()), WeakForm(by_axis))
    excesses = []
    for form in forms.values():
        worst = max(_excess(form, field.arrays[n], size, orders) for n, size in noise.items())
        excesses.append(worst)
        if worst <= 1:
            break
    first = next(i for i, excess in enumerate(excesses) if excess <= max(1.2 * min(excesses), 1))
    return list(forms.values()), first


def _excess(form: WeakForm, values: np.ndarray, noise: float, orders: Mapping[str, int]) -> float:
    """Return how many times more noise the highest derivatives hold than is tolerated."""
    shares = {}
    for axis in form.test_functions:
        derivative = [axis] * orders[axis]
        signal = np.sqrt(np.mean(form.average(values, derivative) ** 2))
        shares[axis] = noise * form.noise_gain(derivative) / (signal or math.inf)
    # A field that is flat along one axis should not widen the test functions along all.
    in_space = min(share for axis, share in shares.items() if axis != TIME)
    return max(shares.get(TIME, 0) / _TOLERATED[0], in_space / _TOLERATED[1])
