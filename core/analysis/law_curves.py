"""Each learned law against one argument at a time, with the others at their medians."""

from collections.abc import Collection, Mapping

import numpy as np

from hode.core.analysis.bands import central_range
from hode.core.analysis.conclusion import Conclusion
from hode.core.data.points import locate
from hode.core.data.trajectory import LawCurve, Trajectory
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr, names
from hode.core.inference.problem import Problem
from hode.core.model import equations
from hode.core.model.system import TIME, Model
from hode.core.solvers.adaptive import law_at

_POINTS = 100
_BEYOND = 0.25  # of the range that the data cover, to each side
_MOST_CURVES = 12
_MOST_DECADES = 6  # of a logarithmic axis, for an argument that decays and was not measured


def law_curves(
    problem: Problem, conclusion: Conclusion, fitted: Trajectory, logarithmic: Collection[str]
) -> list[LawCurve]:
    """Return the curves of the reported laws. `fitted` is their solution."""
    model, record, solution = problem.model, problem.record, conclusion.reported.solution
    states = np.array([fitted.series[state] for state in model.states])
    at = problem.conditions(solution.fit, fitted.points)
    window = (at.t <= record.ends[fitted.points.experiment]) & np.isfinite(states).all(axis=0)
    rows = locate(fitted.points, record.experiment, record.times)
    scope = equations.named_values(model, at, states)
    along = {
        name: evaluate(tree, scope) * np.ones(len(at.t)) for name, tree in model.arguments
    } | scope
    medians = {name: float(np.median(values[window])) for name, values in along.items()}
    panels = [
        (index, axis, axes)
        for index, law in enumerate(conclusion.reported.laws)
        for axes in [_axes(model, index, law)]
        for axis in axes
        if np.ptp(along[axis][window]) > 0
    ][:_MOST_CURVES]
    if not panels:
        return []
    grids = [
        _log_grid(along[axis][window], _least_measured(problem, axis))
        if axis in logarithmic and along[axis][window].max() > 0
        else _grid(along[axis][window])
        for _, axis, _ in panels
    ]
    arguments = np.hstack(
        [
            _arguments(model, medians, axis, grid)
            for (_, axis, _), grid in zip(panels, grids, strict=True)
        ]
    )
    values = np.array(
        [
            law_at(one.law, one.fit.parameters.law, arguments)
            for one in (solution, *conclusion.draws)
        ]
    )
    curves = []
    for (index, axis, axes), grid, part in zip(
        panels, grids, np.split(values, len(panels), axis=2), strict=True
    ):
        covered = along[axis][window]
        curves.append(
            LawCurve(
                unknown=model.unknowns[index].name,
                argument=axis,
                grid=grid,
                values=part[0, index],
                band=central_range(part[1:, index]) if conclusion.draws else None,
                covered=(covered.min(), covered.max()),
                at_rows=along[axis][rows],
                held={other: medians[other] for other in axes if other != axis},
            )
        )
    return curves


def _axes(model: Model, index: int, law: Expr) -> list[str]:
    """Return what a law varies with. Tokens are no axes, but what they are made of is."""
    used = names(law) or [
        a for a in model.unknowns[index].arguments if a not in (*model.tokens, TIME)
    ]
    if model.tokens.keys().isdisjoint(used):
        return [name for name in model.argument_names if name in used]
    within = (name for argument in used for name in names(dict(model.arguments)[argument]))
    return [
        name for name in dict.fromkeys(within) if name in (*model.states, *model.exogenous, TIME)
    ]


def _grid(values: np.ndarray) -> np.ndarray:
    """Return points across the covered range and past it. An amount stays an amount."""
    low, high = values.min() - _BEYOND * np.ptp(values), values.max() + _BEYOND * np.ptp(values)
    return np.linspace(max(low, 0) if values.min() > -1e-6 * values.max() else low, high, _POINTS)


def _log_grid(values: np.ndarray, least_measured: float) -> np.ndarray:
    """Return the same in the logarithm. A decay is not followed far below any measurement."""
    floor = min(least_measured, values.max()) / 10 or values.max() / 10**_MOST_DECADES
    low, high = np.log(max(values[values > 0].min(), floor)), np.log(values.max())
    margin = _BEYOND * (high - low) or 1.0
    return np.exp(np.linspace(low - margin, high + margin, _POINTS))


def _least_measured(problem: Problem, name: str) -> float:
    """Return the least positive measurement of a quantity, or 0 if it has none."""
    columns = zip(problem.model.observed, problem.record.values.T, strict=True)
    positive = [x for quantity, column in columns if quantity.name == name for x in column if x > 0]
    return float(min(positive, default=0.0))


def _arguments(
    model: Model, medians: Mapping[str, float], axis: str, grid: np.ndarray
) -> np.ndarray:
    """Return all arguments along a grid of one name."""
    scope = {**medians, axis: grid} | {one.name: grid for one in model.delays if one.signal == axis}
    rows = (grid if name == axis else evaluate(tree, scope) for name, tree in model.arguments)
    return np.array([row * np.ones(len(grid)) for row in rows])
