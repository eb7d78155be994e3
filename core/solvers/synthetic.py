"""Data made from a config's `truth`."""

from collections.abc import Sequence
from functools import partial
from zlib import crc32

import numpy as np

from hode.core.config.truth import FieldTruth, Truth
from hode.core.data.field import Field
from hode.core.data.points import Points
from hode.core.data.record import Experiment
from hode.core.errors import ComputationError
from hode.core.expression.evaluate import evaluate
from hode.core.model import equations
from hode.core.model.parameters import Parameters
from hode.core.model.system import TIME
from hode.core.solvers.adaptive import Integration, SolverSettings, solve
from hode.core.solvers.network import Architecture, Network

_TOLERANCE = 1e-12  # of the true ODEs
_EFFORT = 8, 1e-9, 1e11  # the order of accuracy, the tolerance and the most work


def solve_truth(truth: Truth, times: np.ndarray) -> Integration:
    """Return the true trajectory at sorted `times`, none of them before the truth's start."""
    model, points = truth.model, _points(truth, times)
    sizes = np.abs([evaluate(initial, {}) for initial in model.initial])
    sizes = np.where(sizes > 0, sizes, sizes[sizes > 0].min() if sizes.any() else 1.0)
    solved = partial(solve, model, Network.unscaled(model, Architecture()), Parameters(), points)
    path = solved(SolverSettings(sizes, model.solver == "implicit", _TOLERANCE))
    if path.stuck is not None and model.solver == "automatic":
        return solved(SolverSettings(sizes, implicit=True))
    return path


def true_observed(truth: Truth, path: Integration) -> np.ndarray:
    """Return the observed quantities along a trajectory, without noise."""
    at = _points(truth, path.times).conditions(truth.model, Parameters())
    return equations.observe(truth.model, at, path.states)


def _points(truth: Truth, times: np.ndarray) -> Points:
    """Return the times as points of the truth's single experiment."""
    return Points.of([Experiment(float(truth.times[0]))], [times])


def simulate(truth: Truth, seed: int) -> tuple[Integration, np.ndarray]:
    """Return the true trajectory, and the noisy observed quantities as (times, quantities).

    Each quantity has a random stream of its own, so observing another one leaves it as it was.
    """
    path = solve_truth(truth, truth.times)
    if path.failure:
        raise ComputationError(f"truth: {path.failure}")
    columns = []
    clean = true_observed(truth, path)
    for quantity, values in zip(truth.model.observed, clean, strict=True):
        if not (finite := np.isfinite(values)).all():
            t = truth.times[~finite][0]
            raise ComputationError(f"truth: {quantity.name} is undefined at t = {t:.6g}")
        columns.append(_noisy(quantity.name, values, truth.noise, seed))
    return path, np.column_stack(columns)


def simulate_field(truth: FieldTruth, names: Sequence[str], seed: int) -> Field:
    """Return the named states of the true PDEs with noise, solved on a periodic grid."""
    # Slow to import.
    from hode.core.solvers.method_of_lines import Accuracy, GridProblem, solve_lines

    space = {axis: x for axis, x in truth.axes.items() if axis != TIME}
    grids = np.meshgrid(*space.values(), indexing="ij")
    scope = dict(zip(space, grids, strict=True))
    initial = {s: evaluate(tree, scope) + 0 * grids[0] for s, tree in truth.initial.items()}
    for state, values in initial.items():
        if not np.isfinite(values).all():
            raise ComputationError(f"truth: the initial {state} is undefined somewhere on the grid")
    largest = max(float(np.abs(values).max()) for values in initial.values()) or 1.0
    sizes = {state: float(np.abs(values).max()) or largest for state, values in initial.items()}
    lines = GridProblem(
        truth.calculus, truth.equations, space, dict.fromkeys(space, "periodic"), {}
    )
    states, failure = solve_lines(lines, initial, sizes, truth.axes[TIME], Accuracy(*_EFFORT))
    if failure:
        raise ComputationError(f"truth: {failure}")
    arrays = {name: _noisy(name, states[name], truth.noise, seed) for name in names}
    return Field(truth.axes, arrays)


def _noisy(name: str, values: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Return the values plus Gaussian noise of this `share` of their standard deviation."""
    rng = np.random.default_rng([seed, crc32(name.encode())])
    return values + share * values.std() * rng.normal(size=values.shape)
