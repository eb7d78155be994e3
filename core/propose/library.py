"""The token library: every term that is tried by regression, evaluated along a trajectory."""

from collections.abc import Iterator, Mapping
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np

from hode.core.dynamics.program import weight_name
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Name, call
from hode.core.propose.prior import shape_cost
from hode.core.propose.terms import Factor, Term, term

QUADRATIC, POLYNOMIAL, EVERYTHING = range(3)  # nested tiers, each of which is searched by itself

_MOST_MONOMIALS = 300  # of one degree above the second
_MOST_ARGUMENTS_FOR_PRODUCTS = 8  # beyond this, functions are multiplied only by their own argument
_HALF_SATURATIONS = (0.03, 0.1, 0.3, 1.0, 3.0)  # of the argument's largest value
_GROWTHS = (-10.0, -4.0, -1.5, 1.5, 4.0)  # e-foldings over the argument's range
_STEEPNESSES = (1.5, 4.0)
_EXPONENTS = (0.7, 1.5)
_MOST_WAVES = 40
_WAVE_SPACING = 1.0  # radians over the argument's range

_CONSTANT = Name(weight_name(0))


class Library(NamedTuple):
    terms: list[Term]  # with coefficient 1
    values: np.ndarray  # (terms, points)
    costs: np.ndarray
    tiers: np.ndarray


def build_library(arguments: Mapping[str, np.ndarray], points: int) -> Library:
    """Constants inside tokens come from grids that are set by each argument's own range."""
    plain = {name: Factor(Name(name)) for name in arguments}
    entries: list[tuple[Term, np.ndarray, int]] = []

    def add(names: tuple[str, ...], extra: list[Factor], values: np.ndarray, tier: int) -> None:
        for name in names:
            values = values * arguments[name]
        entries.append((term([*(plain[name] for name in names), *extra]), values, tier))

    for degree in range(5):
        count = comb(len(arguments) + degree - 1, degree) if degree else 1
        if degree <= 2 or count <= _MOST_MONOMIALS / (10 if degree == 4 else 1):
            tier = QUADRATIC if degree <= 2 else POLYNOMIAL if degree == 3 else EVERYTHING
            for names in combinations_with_replacement(arguments, degree):
                add(names, [], np.ones(points), tier)
    for name, x in arguments.items():
        others = arguments if len(arguments) <= _MOST_ARGUMENTS_FOR_PRODUCTS else [name]
        for factor, numerators in _functions(name, x):
            constants = {weight_name(i): c for i, c in enumerate(factor.constants)}
            values = evaluate(factor.form, {name: x} | constants)
            multipliers = [(), *((o,) for o in others if numerators or o != name)]
            powers = [(name,) * power for power in numerators or [0]]
            for names in dict.fromkeys(tuple(sorted(p + m)) for p in powers for m in multipliers):
                add(names, [factor], values, EVERYTHING)
    with np.errstate(over="ignore"):
        entries = [entry for entry in entries if 0 < np.sum(entry[1] ** 2) < np.inf]
    terms, columns, tiers = zip(*entries, strict=True)
    costs = [shape_cost(t.shape, len(arguments)) for t in terms]
    return Library(list(terms), np.array(columns), np.array(costs), np.array(tiers))


def _functions(name: str, values: np.ndarray) -> Iterator[tuple[Factor, tuple[int, ...]]]:
    """Functions of one argument, each with the powers of that argument that go with it.

    No powers at all means that the argument itself must not multiply the function.
    """
    x, top, extent = Name(name), float(np.abs(values).max()), float(np.ptp(values))
    if extent <= 1e-9 * top:
        return
    scaled = call("*", _CONSTANT, x)
    # A fitted state that decays to zero may dip slightly below it.
    positive = values.min() > -0.02 * top
    for share in _HALF_SATURATIONS:
        if positive:
            yield Factor(call("/", 1, call("+", _CONSTANT, x)), (share * top,)), (0, 1)
        hill = call("/", 1, call("+", _CONSTANT, call("**", x, 2)))
        yield Factor(hill, ((share * top) ** 2,)), (0, 2)
    for growth in _GROWTHS:
        if abs(growth) * top / extent < 200:
            yield Factor(call("exp", scaled), (growth / extent,)), (0,)
    for steepness in _STEEPNESSES:
        yield Factor(call("tanh", scaled), (steepness / top,)), (0,)
    if positive:
        yield Factor(call("sqrt", x)), (0,)
    if values.min() > 0:
        yield Factor(call("log", x)), (0,)
        for exponent in _EXPONENTS:
            yield Factor(call("**", x, _CONSTANT), (exponent,)), ()
    if values.min() > 0 or values.max() < 0:
        yield Factor(call("/", 1, x)), ()
    else:
        yield Factor(call("abs", x)), (0,)
    # An argument that runs one way, like the time, may hold many periods.
    monotonic = np.all(np.diff(values) > 0)
    waves = min(_MOST_WAVES, len(values) // 2) if monotonic and name == "t" else 4
    for op in ("sin", "cos"):
        if 0.3 < extent < len(values):
            yield Factor(call(op, x)), (0,)
        for wave in range(2, waves + 2):
            radians = wave * _WAVE_SPACING * (1.5 if waves == 4 else 2)
            yield Factor(call(op, scaled), (radians / extent,)), (0,)
