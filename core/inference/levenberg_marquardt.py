"""Levenberg-Marquardt on the parameters and the nodes together: a fit's one compiled program."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from hode.core.inference import kalman
from hode.core.inference.kalman import Filtered
from hode.core.inference.linearisation import Objective, Point, Task, blank_filter, linearise
from hode.core.inference.node_block import BLOCK
from hode.core.model.noise import NoiseModel
from hode.core.model.parameters import Array
from hode.core.solvers.compiled import compiled
from hode.core.solvers.linear import solve_each

_FIRST_DAMPING = 1e-4  # of the largest curvature
_LEAST_DAMPING = 1e-15
# A step that gains what was predicted, to within this share, cuts the damping by this factor.
_LINEAR, _AFTER_LINEAR = 0.02, 1e-4
_SHORTEST_STEP = 1e-3  # the share of a proposed step below which the loop gives up
_LONGEST_LEAP = 2.0  # of a logarithm, in one step
_DUAL = 0.8  # rows for each column, up to which the dual system is the quicker one
_EIGHTHS = 8  # of a table: its Gram matrix is taken over as many as hold rows


class Linearised(NamedTuple):
    """A point with its merit, and the Kalman filter of the problem linearised there."""

    flat: Array  # the parameters, as `Parameters.flat`
    nodes: Array  # (states, nodes)
    merit: Array
    gains: kalman.Gains
    whitened: Array  # (nodes, quantities, columns): the innovations, then their Jacobian


def _step(task: Task, at: Point, kept: Filtered, damping: Array) -> Array:
    """Return the damped step in the parameters."""
    objective, flat, logarithmic = task.objective, at.flat, task.objective.logarithmic
    (_, quantities, columns), capacity = kept.whitened.shape, at.nodes.shape[1]
    (values, experiments), common = task.per_experiment, len(task.parts(flat)[0])
    uphill, squares = at.moments[1 : 1 + common], at.squares[1 : 1 + common]

    def table(nodes: int) -> Array:
        return jax.lax.dynamic_slice_in_dim(kept.whitened, at.first, nodes).reshape(-1, columns)

    if values:
        joined, local = jnp.split(table(capacity), [1 + common], axis=1)
        experiment = jnp.repeat(task.mesh.experiment, quantities)
        total = partial(jax.ops.segment_sum, segment_ids=experiment, indices_are_sorted=True)
        total = partial(total, num_segments=experiments)
        uphill = jnp.concatenate([uphill, total(joined[:, :1] * local).T.ravel()])
        squares = jnp.concatenate([squares, total(local**2).T.ravel()])
    pull = objective.precision * (flat - objective.centre)
    uphill += pull
    slip = jnp.where(logarithmic, 1e-12 * flat, 0.0)
    blocked = (flat - slip <= objective.lower) & (uphill > 0)
    blocked |= (flat + slip >= objective.upper) & (uphill < 0)
    scale = jnp.where(blocked, 0.0, jnp.where(logarithmic, flat, objective.scale))
    curvature = jnp.max(squares * scale**2, initial=1e-100)
    scale /= jnp.sqrt(objective.precision * scale**2 + damping * curvature)
    (size, local_size), (offset, local_offset) = task.parts(scale), task.parts(pull * scale)
    if values:
        local *= local_size.T[experiment]
        joined = joined.at[:, 0].add(-jnp.sum(local * local_offset.T[experiment], axis=1))
        shared, per_experiment = _arrow(joined, local, size, offset, experiment, total)
        step = scale * jnp.concatenate([shared, (per_experiment.T - local_offset).ravel()])
    else:
        step = scale * _ridge_on_nodes(table, task.count, capacity, quantities, size, offset)
    lower, upper = objective.lower, objective.upper
    leaps = [jnp.clip(jnp.log(b / flat), -_LONGEST_LEAP, _LONGEST_LEAP) for b in (lower, upper)]
    linear = jnp.clip(flat + step, lower, upper) - flat
    return jnp.where(logarithmic, flat * jnp.clip(step / flat, *leaps), linear)


def _follow(task: Task, at: Point, kept: Filtered, step: Array) -> tuple[Array, Array]:
    """Return the shift of the nodes that goes with a step, and the merit that both should reach."""
    common, each = task.parts(step)

    def node(done: Array, carried: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (adjoint, shifts, squares), place = carried, task.count - 1 - done
        gains, *columns = jax.tree.map(lambda array: array[at.first + place], kept)
        mix = jnp.concatenate([jnp.ones(1), common, each[:, task.mesh.experiment[place]]])
        whitened, predicted = ((one * mix).sum(axis=1) for one in columns)
        adjoint, shift = kalman.smoothed(adjoint, Filtered(gains, whitened, predicted))
        shifts = jax.lax.dynamic_update_index_in_dim(shifts, shift[: len(shifts)], place, 1)
        return adjoint, shifts, squares + jnp.sum(whitened**2)

    start = jnp.zeros(kept.predicted.shape[1]), jnp.zeros_like(at.nodes), 0.0
    _, shifts, squares = jax.lax.fori_loop(jnp.uint32(0), task.count, node, start)
    return shifts, squares + task.objective.penalty(at.flat + step)


def _moved(objective: Objective, flat: Array, step: Array) -> Array:
    """Return the parameters after a step, which the logarithmic ones take as a factor."""
    leapt = jnp.clip(flat * jnp.exp(step / flat), objective.lower, objective.upper)
    return jnp.where(objective.logarithmic, leapt, flat + step)


def _ridge_on_nodes(
    table: Callable[[int], Array],
    count: Array,
    capacity: int,
    quantities: int,
    size: Array,
    offset: Array,
) -> Array:
    """Return `_ridge` on the `table` of the first `count` nodes, or of not many more."""

    def primal() -> Array:
        ends = [capacity * (k + 1) // _EIGHTHS for k in range(_EIGHTHS)]
        grams = [lambda end=end: table(end).T @ table(end) for end in ends]
        return _normal_equations(jax.lax.switch((count - 1) // ends[0], grams), size, offset)

    few = min(int(_DUAL * len(size) / quantities) // BLOCK * BLOCK, capacity)
    if few <= BLOCK:
        return primal()
    if few == capacity:
        return _ridge(table(few), size, offset)
    return jax.lax.cond(count <= few, lambda: _ridge(table(few), size, offset), primal)


def _ridge(joined: Array, size: Array, offset: Array) -> Array:
    """Return the z that minimises |r + J (size z)|^2 + |z + offset|^2, for `joined` = [r, J].

    Of the primal and the dual system, the smaller one is solved.
    """
    if len(joined) >= len(size):
        return _normal_equations(joined.T @ joined, size, offset)
    matrix = joined[:, 1:] * size
    return -_regularised(matrix @ matrix.T, joined[:, 0] - matrix @ offset) @ matrix - offset


def _normal_equations(gram: Array, size: Array, offset: Array) -> Array:
    """Return what `_ridge` does, from the Gram matrix of [r, J]."""
    return -_regularised(gram[1:, 1:] * size * size[:, None], gram[0, 1:] * size + offset)


def _regularised(gram: Array, right: Array) -> Array:
    """Solve a system whose matrix is a Gram matrix plus the identity."""
    factor = jax.scipy.linalg.cho_factor(gram + jnp.eye(len(gram)), lower=True)
    return jax.scipy.linalg.cho_solve(factor, right)


def _arrow(
    joined: Array, local: Array, size: Array, offset: Array, experiment: Array, total: Callable
) -> tuple[Array, Array]:
    """Return the common and the per-experiment solution of a block-arrow ridge regression.

    This is `_ridge` with further unknowns for each experiment. A
    Schur complement removes them one experiment at a time, so the work is linear in the
    experiments.
    """
    gram = total(local[:, :, None] * local[:, None]) + jnp.eye(local.shape[1])
    follows = solve_each(gram, total(local[:, :, None] * joined[:, None]))
    left = joined - jnp.sum(local[:, :, None] * follows[experiment], axis=1)
    reduced = jnp.concatenate([left, follows.reshape(-1, joined.shape[1])])
    shared = _ridge(reduced, size, offset)
    return shared, -follows @ jnp.concatenate([jnp.ones(1), size * shared])


class _Search(NamedTuple):
    """The state of the Levenberg-Marquardt loop."""

    best: Point
    kept: Filtered  # at the best point and at the trial point, one after the other
    flat: Array  # the parameters of the trial point
    nodes: Array
    expected: Array
    damping: Array
    reach: Array  # the share of the step that is taken
    iteration: Array
    done: Array


@compiled(static=4)
def minimise(
    noise: tuple[NoiseModel, ...],
    incremental: tuple[int, ...],
    implicit: bool,
    per_experiment: tuple[int, int],
    data: tuple,
    flat: Array,
    nodes: Array,
    iterations: Array,
    tolerance: Array,
) -> tuple[Point, Filtered, Array]:
    """Return the best point found, arrays that hold its filter, and the number of steps tried.

    The first five arguments make a `Task`. The merit is infinite on failure. The loop stops once a
    step gains less than `tolerance` times the mean squared residual.
    """
    task, capacity = Task(noise, incremental, implicit, per_experiment, *data), nodes.shape[1]
    objective = task.objective
    count = jnp.sum(task.mesh.measured & (jnp.arange(capacity) < task.count))

    def iterate(search: _Search) -> _Search:
        spare = capacity - search.best.first
        proposal, kept = linearise(task, search.flat, search.nodes, search.kept, spare)
        first = search.iteration == 0
        gain = search.best.merit - proposal.merit
        accept = gain > 0
        best = jax.tree.map(partial(jnp.where, accept | first), proposal, search.best)
        ratio = gain / (search.best.merit - search.expected)
        factor = jnp.where(accept, jnp.where(ratio > 0.6, 0.1, jnp.where(ratio > 0.25, 0.5, 2)), 6)
        if task.field.network is None:  # along its curved valleys, a network gains nothing by this
            factor = jnp.where(jnp.abs(ratio - 1) < _LINEAR, _AFTER_LINEAR, factor)
        damping = jnp.maximum(search.damping * jnp.where(first, 1, factor), _LEAST_DAMPING)
        reach = jnp.where(accept, jnp.minimum(2 * search.reach, 1), 0.7 * search.reach)
        step = _step(task, best, kept, damping)
        shift, expected = _follow(task, best, kept, step)
        expected = best.merit - reach * (2 - reach) * (best.merit - expected)
        small = tolerance * (best.merit + objective.negligible) / count
        settled = (jnp.abs(best.merit - expected) < small) & (jnp.abs(gain) < small)
        # Heavy damping also makes steps small. It is a sign of convergence only after a setback.
        settled &= (damping < 1e-10) | (ratio < 0.6)
        done = settled | (reach < _SHORTEST_STEP) | jnp.isinf(best.merit)
        return _Search(
            best,
            kept,
            _moved(objective, best.flat, reach * step),
            best.nodes + reach * shift,
            expected,
            damping,
            reach,
            search.iteration + 1,
            done,
        )

    kept, sums = blank_filter(task, len(nodes), 2 * capacity), jnp.zeros(1 + task.field.parameters)
    blank = Point(flat, nodes, jnp.inf, sums, sums, jnp.uint32(capacity))
    start = _Search(blank, kept, flat, nodes, 0.0, _FIRST_DAMPING, 1.0, 0, False)
    end = jax.lax.while_loop(lambda s: ~s.done & (s.iteration <= iterations), iterate, start)
    return end.best, end.kept, end.iteration - 1
