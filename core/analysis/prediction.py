"""Fitted equations solved in a scenario, with bands from the draws."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hode.core.analysis.conclusion import FittedSystem
from hode.core.data.points import Points, Restart
from hode.core.data.trajectory import Trajectory
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import names
from hode.core.inference.held_out import typical_parameters
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution
from hode.core.model import equations
from hode.core.model.parameters import Parameters
from hode.core.model.system import TIME, Model, Quantity
from hode.core.solvers.adaptive import Integration, solve

_OUTSIDE = 0.1  # of the range that the data cover
_SUBJECTS, _MOST_SOLVES = (79, 999), 10_000  # drawn from a population; and in all experiments


class Variant(NamedTuple):
    """The model of a scenario, where it is solved, and the estimates that the user has set."""

    model: Model
    derived: Sequence[Quantity]
    points: Points
    estimates: Mapping[str, float]
    resets: Mapping[str, float]  # states that take these values at the first point
    continues_the_fit: bool  # so a chaotic record keeps its segments


def predicted(
    problem: Problem,
    variant: Variant,
    solution: Solution,
    effects: np.ndarray | None = None,
    rough: bool = False,
) -> Trajectory:
    """Return the states, the observed and the derived quantities in a scenario.

    With `effects`, the subject who has those takes the place of everyone.
    """
    model, points = variant.model, variant.points
    parameters = parameters_in(problem, variant, solution.fit.parameters)
    if effects is not None:
        parameters.per_experiment[:] = effects[:, None]

    def integrate(points: Points, restarts: Mapping[Restart, np.ndarray]) -> Integration:
        solver = solution.solver(problem, rough)
        path = solve(model, solution.law, parameters, points, solver, restarts)
        if path.stuck is None or solver.implicit or model.solver != "automatic":
            return path
        return solve(
            model, solution.law, parameters, points, solver._replace(implicit=True), restarts
        )

    restarts = {}
    if variant.continues_the_fit:
        places = {one.name: index for index, one in enumerate(points.experiments)}
        fitted = [places[experiment.name] for experiment in problem.record.experiments]
        restarts = {(fitted[e], t): states for (e, t), states in solution.restarts.items()}
    elif variant.resets:
        start = float(points.time[0])
        before = integrate(
            Points.of(points.experiments, [np.array([start])] * len(points.experiments)), {}
        )
        for index, states in enumerate(before.states.T):
            pairs = zip(model.states, states, strict=True)
            restarts[index, start] = np.array([variant.resets.get(s, x) for s, x in pairs])
    path = integrate(points, restarts)

    def formulas(at: Points) -> np.ndarray:
        states = (path if at is points else integrate(at, restarts)).states
        return equations.observe(model, at.conditions(model, parameters), states)

    scope = equations.named_values(model, points.conditions(model, parameters), path.states)
    series = dict(zip(model.states, path.states, strict=True))
    series |= zip(dict(model.observed), points.observed(model, formulas), strict=True)
    for name, formula in variant.derived:
        series[name] = evaluate(formula, scope) * np.ones(len(points.time))
    return Trajectory(points, series, path.failure)


def virtual_subjects(
    solutions: Sequence[Solution], experiments: int
) -> list[tuple[Solution, np.ndarray]]:
    """Return subjects that span a population: each a draw of it, and its own effects.

    Their effects form a Latin hypercube, whose quantiles are steadier than a random sample's.
    """
    count, rng = int(np.clip(_MOST_SOLVES // experiments, *_SUBJECTS)), np.random.default_rng(0)
    quantiles = np.tile(ndtri((np.arange(count) + 0.5) / count), (len(solutions[0].fit.spreads), 1))
    pairs = zip(cycle(solutions), rng.permuted(quantiles, axis=1).T)
    return [(solution, solution.fit.spreads @ standard) for solution, standard in pairs]


def parameters_in(problem: Problem, variant: Variant, fitted: Parameters) -> Parameters:
    """Return the numbers for a scenario. A new experiment gets the medians of the fitted ones."""
    space, wanted = problem.space, [one.name for one in variant.points.experiments]
    each = typical_parameters(problem, fitted, len(wanted)).per_experiment
    places = {name: index for index, name in enumerate(space.experiments)}
    for index, name in enumerate(wanted):
        if name in places and len(each):
            each[:, index] = fitted.per_experiment[:, places[name]]
    chosen = replace(space, experiments=tuple(wanted)).filled(
        lambda estimate: variant.estimates.get(estimate.name, np.nan), np.nan * fitted.law
    )
    return chosen.map(
        lambda new, old: np.where(np.isnan(new), old, new), fitted._replace(per_experiment=each)
    )


def beyond_the_data(
    problem: Problem, variant: Variant, system: FittedSystem, prediction: Trajectory
) -> Iterator[str]:
    """Name each argument of a learned law that the scenario takes outside its fitted range."""
    model, solution = variant.model, system.solution
    if not (used := {name for law in system.laws for name in names(law)} - {TIME}):
        return
    nodes = solution.at(problem, problem.nodes).states
    fitted = equations.arguments(problem.model, problem.conditions(solution.fit), nodes)
    at = variant.points.conditions(model, parameters_in(problem, variant, solution.fit.parameters))
    reached = equations.arguments(model, at, np.array([prediction.series[s] for s in model.states]))
    for name, known, values in zip(problem.model.argument_names, fitted, reached, strict=True):
        known, values = known[np.isfinite(known)], values[np.isfinite(values)]
        if name in used and len(known) and len(values):
            low, high, margin = known.min(), known.max(), _OUTSIDE * np.ptp(known)
            if values.min() < low - margin or values.max() > high + margin:
                yield (
                    f"{name} runs from {values.min():.3g} to {values.max():.3g}, but the law was "
                    f"learned only from {low:.3g} to {high:.3g}."
                )
