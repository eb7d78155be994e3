"""Damped Gauss-Newton on theta and the nodes together: the one compiled program of a fit."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from hode.core.config.model import Model
from hode.core.dynamics import system
from hode.core.dynamics.step import advance
from hode.core.dynamics.system import Array, Law
from hode.core.fit import smoother
from hode.core.fit.mesh import Mesh

_FIRST_DAMPING = 1e-4  # of the largest curvature
_LEAST_DAMPING = 1e-15
_SHORTEST_STEP = 1e-3


class Objective(NamedTuple):
    """What is minimised: weighted residuals, gaps between intervals, and a penalty on theta."""

    noise: Array  # (quantities,): standard deviations
    slack: Array  # (states, nodes): the variance allowed to each gap
    trust: Array  # see `_evaluate`
    centre: Array  # (theta,): of a normal prior
    precision: Array
    scale: Array  # (theta,): typical sizes; 0 holds an entry fixed
    lower: Array
    upper: Array
    substeps: Array
    negligible: Array  # a sum of squares that counts as zero


class Linearised(NamedTuple):
    theta: Array
    nodes: Array  # (states, nodes)
    merit: Array
    gains: smoother.Gains
    whitened: Array  # (nodes, quantities, 1 + theta): the innovations, then their Jacobian
    predicted: Array


def _penalty(objective: Objective, theta: Array) -> Array:
    return objective.precision @ (theta - objective.centre) ** 2


def _evaluate(
    model: Model, law: Law, mesh: Mesh, objective: Objective, theta: Array, nodes: Array
) -> Linearised:
    """Linearise at one point.

    The penalised sum of squares exceeds that of the innovations by what a correction of the nodes
    alone would remove. With little slack that excess would veto all but tiny steps, so the merit
    counts only the share `trust` of it, in the manner of Fletcher's penalty function.
    """
    estimates, weights = system.split(model, theta)
    flow = advance(
        model,
        law,
        theta,
        mesh.time - mesh.length,
        mesh.length,
        jnp.roll(nodes, 1, axis=1).at[:, 0].set(nodes[:, 0]),
        objective.substeps,
    )

    def initial(_: Array, estimates: Array) -> Array:
        return system.initial_state(model, estimates, mesh.time, jnp)

    def residuals(states: Array, estimates: Array) -> Array:
        predicted = system.observe(model, estimates, mesh.time, states, jnp)
        predicted = jnp.where(mesh.measured, predicted, 1.0)
        predicted = jnp.log(predicted) if model.noise == "lognormal" else predicted
        misses = jnp.where(mesh.measured, predicted - mesh.target, 0.0)
        return misses * mesh.weight / objective.noise[:, None]

    def by_node(array: Array) -> Array:
        return jnp.moveaxis(array, -1, 0)

    def columns(value: Array, by_estimates: Array) -> Array:
        joined = by_node(jnp.concatenate([value[:, None], by_estimates], axis=1))
        return jnp.pad(joined, ((0, 0), (0, 0), (0, len(weights))))

    fresh = columns(
        initial(nodes, estimates) - nodes, system.pointwise_slopes(initial, nodes, estimates)[1]
    )
    carried = jnp.concatenate([(flow.end - nodes).T[..., None], flow.by_theta], axis=2)
    forcing = jnp.where(mesh.restart[:, None, None], fresh, carried)
    residual = residuals(nodes, estimates)
    observation, direct = system.pointwise_slopes(residuals, nodes, estimates)

    transition = jnp.where(mesh.restart, 0.0, flow.by_start)
    gains = smoother.gains(by_node(transition), by_node(observation), objective.slack.T)
    whitened, predicted = smoother.innovations(gains, forcing, columns(residual, direct))
    least = jnp.sum(whitened[..., 0] ** 2)
    full = jnp.sum(residual**2) + jnp.sum(forcing[..., 0].T ** 2 / objective.slack)
    merit = least + objective.trust * jnp.abs(full - least) + _penalty(objective, theta)
    merit = jnp.where(jnp.isfinite(merit + jnp.sum(whitened**2)), merit, jnp.inf)
    return Linearised(theta, nodes, merit, gains, whitened, predicted)


def _propose(at: Linearised, objective: Objective, damping: Array) -> tuple[Array, Array, Array]:
    """The damped step in theta and in the nodes, and the merit that it should reach."""
    table = at.whitened.reshape(-1, at.whitened.shape[-1])
    residual, jacobian = table[:, 0], table[:, 1:]
    pull = objective.precision * (at.theta - objective.centre)
    uphill = residual @ jacobian + pull
    blocked = (at.theta <= objective.lower) & (uphill > 0)
    blocked |= (at.theta >= objective.upper) & (uphill < 0)
    scale = jnp.where(blocked, 0.0, objective.scale)
    curvature = jnp.max(jnp.sum((jacobian * scale) ** 2, axis=0), initial=1e-100)
    ridge = objective.precision * scale**2 + damping * curvature
    scale /= jnp.sqrt(ridge)
    step = scale * _ridge(jacobian * scale, residual, pull * scale)
    step = jnp.clip(at.theta + step, objective.lower, objective.upper) - at.theta
    mix = jnp.concatenate([jnp.ones(1), step])
    whitened = at.whitened @ mix
    shift = smoother.corrections(at.gains, whitened, at.predicted @ mix)
    return step, shift.T, jnp.sum(whitened**2) + _penalty(objective, at.theta + step)


def _ridge(matrix: Array, residual: Array, offset: Array) -> Array:
    """The z that minimises |residual + matrix z|^2 + |z + offset|^2, by the smaller system."""
    rows, columns = matrix.shape
    residual -= matrix @ offset
    gram = matrix @ matrix.T if rows < columns else matrix.T @ matrix
    factor = jax.scipy.linalg.cho_factor(gram + jnp.eye(len(gram)), lower=True)
    if rows < columns:
        return -jax.scipy.linalg.cho_solve(factor, residual) @ matrix - offset
    return -jax.scipy.linalg.cho_solve(factor, residual @ matrix) - offset


class _Search(NamedTuple):
    best: Linearised
    theta: Array  # the trial point
    nodes: Array
    expected: Array
    damping: Array
    reach: Array  # the share of the step that is taken
    iteration: Array
    done: Array


@partial(jax.jit, static_argnums=0)
def descend(
    model: Model,
    law: Law,
    mesh: Mesh,
    objective: Objective,
    theta: Array,
    nodes: Array,
    iterations: Array,
    tolerance: Array,
) -> tuple[Linearised, Array]:
    """The best point found, and the number of steps tried. Its merit is infinite on failure.

    It stops once a step gains less than `tolerance` times the mean squared residual.
    """
    count = mesh.measured.sum()

    def iterate(search: _Search) -> _Search:
        trial = _evaluate(model, law, mesh, objective, search.theta, search.nodes)
        first = search.iteration == 0
        gain = search.best.merit - trial.merit
        accept = gain > 0
        best = jax.lax.cond(accept | first, lambda: trial, lambda: search.best)
        ratio = gain / (search.best.merit - search.expected)
        factor = jnp.where(accept, jnp.where(ratio > 0.6, 0.1, jnp.where(ratio > 0.25, 0.5, 2)), 6)
        damping = jnp.maximum(search.damping * jnp.where(first, 1, factor), _LEAST_DAMPING)
        reach = jnp.where(accept, jnp.minimum(2 * search.reach, 1), 0.7 * search.reach)
        step, shift, expected = _propose(best, objective, damping)
        expected = best.merit - reach * (2 - reach) * (best.merit - expected)
        small = tolerance * (best.merit + objective.negligible) / count
        settled = (jnp.abs(best.merit - expected) < small) & (jnp.abs(gain) < small)
        # Heavy damping also makes steps small. It is a sign of convergence only after a setback.
        settled &= (damping < 1e-10) | (ratio < 0.6)
        done = settled | (reach < _SHORTEST_STEP) | jnp.isinf(best.merit)
        return _Search(
            best,
            best.theta + reach * step,
            best.nodes + reach * shift,
            expected,
            damping,
            reach,
            search.iteration + 1,
            done,
        )

    n, size = nodes.shape
    m = len(model.observed)
    shapes = [(n, n), (m, n), (n, n), (m, n), (m,)]
    gains = smoother.Gains(*[jnp.zeros((size, *shape)) for shape in shapes])
    whitened, predicted = (jnp.zeros((size, rows, 1 + len(theta))) for rows in (m, n))
    blank = Linearised(theta, nodes, jnp.inf, gains, whitened, predicted)
    start = _Search(blank, theta, nodes, 0.0, _FIRST_DAMPING, 1.0, 0, False)
    end = jax.lax.while_loop(lambda s: ~s.done & (s.iteration <= iterations), iterate, start)
    return end.best, end.iteration - 1
