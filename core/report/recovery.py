"""Whether equations have the true terms.

Terms are compared as functions at random points off the trajectory, so spelling does not matter.
"""

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from hode.core.config.truth import FieldTruth, Truth
from hode.core.data.field import Field
from hode.core.data.trajectory import Trajectory
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Call, Expr, Number, names, walk
from hode.core.findings.fit import Findings, Recovery
from hode.core.findings.systems import EquationSystem
from hode.core.model.system import TIME

# All of these are relative.
_RECOVERED = 0.25  # the error of a term's size
_SAME_SHAPE = 0.05  # the error of its shape, where it has constants inside a function
_SAME_FUNCTION = 0.005  # the error of another spelling of a law that is no polynomial
_ROUNDING = 1e-12
_LONGER = 4  # nodes that another spelling may add
_POINTS = 400
_MOST_DEGREE = 8

Sample = Mapping[str, np.ndarray]


class _Term(NamedTuple):
    """A term as its values at the sample."""

    values: np.ndarray
    functions: frozenset[str] = frozenset()  # none in a monomial


def recovery(truth: Truth, findings: Findings, trajectory: Trajectory) -> Recovery:
    """Return whether ODEs are the true ones. That stays open if their states are other ones."""
    if set(findings.rates) != set(truth.model.states):
        return Recovery()
    true = dict(zip(truth.model.states, truth.model.equations, strict=True))
    ranges = {TIME: trajectory.times} | {state: trajectory.series[state] for state in true}
    return _recovery(true, findings, ranges)


def field_recovery(truth: FieldTruth, findings: Findings, field: Field) -> Recovery:
    """Return whether PDEs are the true ones."""
    return _recovery(truth.equations, findings, field.axes | field.arrays)


def _recovery(true: Mapping[str, Expr], findings: Findings, ranges: Sample) -> Recovery:
    """Compare each system with the truth. A name without a range lies between -1 and 1."""

    def error(system: EquationSystem) -> float:
        found = system.rates
        if set(found) != set(true):
            return math.inf
        used = [name for tree in (*found.values(), *true.values()) for name in names(tree)]
        rng, points = np.random.default_rng(0), {}
        for name in dict.fromkeys([*limits, *used]):
            low, high = limits.get(name, (-1.0, 1.0))
            points[name] = rng.uniform(low, high if high > low else low + (abs(low) or 1), _POINTS)
        return max(coefficient_error(found[state], true[state], points) for state in true)

    limits = {name: (np.nanmin(values), np.nanmax(values)) for name, values in ranges.items()}
    errors = [error(one) for one in (findings, *findings.alternatives)]
    fronts = [[one for one in run.pareto_set if one.on_front] for run in findings.evolution]
    return Recovery(
        recovered=errors[0] <= _RECOVERED,
        coefficient_error=errors[0],
        listed=min(errors) < math.inf,
        on_front=sum(min(map(error, one)) <= _RECOVERED for one in fronts) if fronts else None,
    )


@np.errstate(all="ignore")
def coefficient_error(found: Expr, true: Expr, points: Sample) -> float:
    """Return the largest relative error of a term; infinite if the terms differ."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    inside = np.isfinite(_values(true, points))
    points = {name: values[inside] for name, values in points.items()}
    ours, theirs = _terms(found, points), _terms(true, points)
    if len(ours) == len(theirs):
        errors = np.reshape([_error(a, b) for a in ours for b in theirs], (len(ours),) * 2)
        worst = errors[linear_sum_assignment(np.minimum(errors, 1e100))].max(initial=0.0)
        if worst < math.inf:
            return float(worst)
    respelt = all(any(term.functions for term in terms) for terms in (ours, theirs))
    if respelt and len(list(walk(found))) <= len(list(walk(true))) + _LONGER:
        wanted = _values(true, points)
        error = np.linalg.norm(_values(found, points) - wanted) / np.linalg.norm(wanted)
        if error <= _SAME_FUNCTION:
            return float(error)
    return math.inf


def _values(tree: Expr, points: Sample) -> np.ndarray:
    """Return an expression at each point."""
    return evaluate(tree, points) * np.ones_like(next(iter(points.values())))


def _compare(ours: _Term, theirs: _Term) -> tuple[float, float]:
    """Return the factor between two terms, and the share of ours that it leaves."""
    factor = ours.values @ theirs.values / (theirs.values @ theirs.values)
    left = np.linalg.norm(ours.values - factor * theirs.values) / np.linalg.norm(ours.values)
    return float(factor), float(left)


def _error(ours: _Term, theirs: _Term) -> float:
    """Return the relative error of a term; infinite if it has another shape."""
    factor, left = _compare(ours, theirs)
    allowed = _SAME_SHAPE if theirs.functions else _ROUNDING
    same = ours.functions == theirs.functions and left <= allowed
    return max(abs(factor - 1), left if theirs.functions else 0.0) if same else math.inf


def _terms(tree: Expr, points: Sample) -> list[_Term]:
    """Return the terms of an expression, multiplied out and merged."""
    match tree:
        case Call("+" | "-" as op, (left, right)):
            second = right if op == "+" else Call("neg", (right,))
            return _merged([*_terms(left, points), *_terms(second, points)])
        case Call("neg", (operand,)):
            return [_Term(-values, functions) for values, functions in _terms(operand, points)]
        case Call("*", (left, right)):
            return _product(_terms(left, points), _terms(right, points))
        case Call("/", (left, right)):
            below = _terms(right, points)
            functions = below[0].functions if len(below) == 1 else frozenset("/")
            return _product(_terms(left, points), [_Term(1 / _values(right, points), functions)])
        case Call("**", (base, Number(power))) if power in range(1, _MOST_DEGREE + 1):
            return reduce(_product, [_terms(base, points)] * int(power))
        case Call(op):
            return _merged([_Term(_values(tree, points), frozenset([op.replace("sqrt", "**")]))])
    return _merged([_Term(_values(tree, points))])


def _product(left: list[_Term], right: list[_Term]) -> list[_Term]:
    """Return the product of two sums."""
    return _merged(
        _Term(a.values * b.values, a.functions | b.functions) for a in left for b in right
    )


def _merged(terms: Iterable[_Term]) -> list[_Term]:
    """Return the terms with like ones added up, and without those that cancel."""
    merged: list[_Term] = []
    for term in (term for term in terms if term.values.any()):
        for index, earlier in enumerate(merged):
            factor, left = _compare(term, earlier)
            if left <= _ROUNDING:
                merged[index] = earlier._replace(values=earlier.values + term.values)
                if abs(1 + factor) <= _ROUNDING:
                    del merged[index]
                break
        else:
            merged.append(term)
    return merged
