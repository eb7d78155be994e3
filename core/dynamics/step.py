"""Fixed Tsit5 steps across many intervals at once, with their exact derivatives."""

from typing import NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from hode.core.config.model import Model
from hode.core.dynamics import system
from hode.core.dynamics.system import Array, Law, pointwise_slopes, product

_TABLEAU = diffrax.Tsit5.tableau
_STAGES = 6  # the seventh serves only the error estimate
_A = np.array(
    [np.pad(row, (0, _STAGES - len(row))) for row in (np.zeros(0), *_TABLEAU.a_lower[:-1])]
)
_B = np.array(_TABLEAU.b_sol[:_STAGES])
_C = np.array([0.0, *_TABLEAU.c[:-1]])
_INSIDE = np.clip(_C, 1e-7, 1 - 1e-7)  # an input may jump at either end of a step


class Flow(NamedTuple):
    """Where each interval ends, and how that depends on where it began and on `theta`."""

    end: Array  # (states, intervals)
    by_start: Array  # (states, states, intervals)
    by_theta: Array  # (intervals, states, theta)


def advance(
    model: Model, law: Law, theta: Array, t: Array, length: Array, start: Array, substeps: Array
) -> Flow:
    """Cross each interval in `substeps` equal steps. Refining needs no new compilation."""
    h = length / substeps

    def substep(index: Array, flow: Flow) -> Flow:
        step = _step(model, law, theta, t + index * h, h, flow.end)
        by_theta = jnp.einsum("ijk,kjp->kip", step.by_start, flow.by_theta) + step.by_theta
        return Flow(step.end, product(step.by_start, flow.by_start), by_theta)

    n, intervals = start.shape
    identity = jnp.broadcast_to(jnp.eye(n)[..., None], (n, n, intervals))
    still = Flow(start, identity, jnp.zeros((intervals, n, len(theta))))
    return jax.lax.fori_loop(0, substeps, substep, still)


def _step(model: Model, law: Law, theta: Array, t: Array, h: Array, x: Array) -> Flow:
    """One step, differentiated by its discrete adjoint.

    With stage slopes k_s = f(X_s) and F_s = df/dx at X_s, the end's derivative by k_s is
    L_s = h (b_s I + sum over j > s of a_js L_j F_j). The derivative by the start is then
    I + sum L_s F_s, and the one by theta is sum L_s df/dtheta.
    """
    n, intervals = x.shape
    a, c = jnp.asarray(_A), jnp.asarray(_INSIDE if model.inputs else _C)

    def stage(slopes: Array, s: Array) -> tuple[Array, tuple[Array, Array]]:
        point = x + h * sum(a[s, j] * slopes[j] for j in range(_STAGES - 1))
        unknowns = system.unknown_values(model, law, theta, t + c[s] * h, point)
        slope = system.known_rates(model, estimates, t + c[s] * h, point, unknowns, jnp)
        return jax.lax.dynamic_update_index_in_dim(slopes, slope, s, 0), (point, unknowns)

    def flat(stacked: Array) -> Array:
        return jnp.swapaxes(stacked, 0, 1).reshape(stacked.shape[1], _STAGES * intervals)

    def staged(slopes: Array) -> Array:
        return jnp.moveaxis(slopes.reshape(*slopes.shape[:2], _STAGES, intervals), 2, 0)

    estimates, weights = system.split(model, theta)
    slopes, visited = jax.lax.scan(stage, jnp.zeros((_STAGES, n, intervals)), jnp.arange(_STAGES))
    times, (points, unknowns) = (t + c[:, None] * h).ravel(), map(flat, visited)
    *by_inputs, u_weights = _rate_slopes(model, law, estimates, weights, times, points, unknowns)
    f_x, f_estimates, f_u = map(staged, by_inputs)
    u_weights = u_weights.reshape(_STAGES, intervals, *u_weights.shape[1:])

    def adjoint(pulled: Array, s: Array) -> tuple[Array, Array]:
        later = sum(a[j, s] * pulled[j] for j in range(1, _STAGES))
        by_slope = h * (jnp.asarray(_B)[s] * jnp.eye(n)[..., None] + later)
        pulled = jax.lax.dynamic_update_index_in_dim(pulled, product(by_slope, f_x[s]), s, 0)
        return pulled, by_slope

    pulled, by_slope = jax.lax.scan(adjoint, jnp.zeros_like(f_x), jnp.arange(_STAGES), reverse=True)
    by_estimates = jnp.einsum("sijk,sjpk->kip", by_slope, f_estimates)
    by_weights = jnp.einsum("siuk,skup->kip", jax.vmap(product)(by_slope, f_u), u_weights)
    end = x + h * sum(b * slope for b, slope in zip(_B, slopes, strict=True))
    by_theta = jnp.concatenate([by_estimates, by_weights], axis=2)
    return Flow(end, jnp.eye(n)[..., None] + sum(pulled), by_theta)


def _rate_slopes(
    model: Model, law: Law, estimates: Array, weights: Array, t: Array, x: Array, unknowns: Array
) -> tuple[Array, Array, Array, Array]:
    """Rates by states, by estimates and by unknowns, and unknowns by weights."""
    u_arguments, u_weights = law.slopes(weights, system.arguments(model, estimates, t, x, jnp))

    def linearised(x: Array, estimates: Array, unknowns: Array) -> Array:
        arguments = system.arguments(model, estimates, t, x, jnp)
        change = arguments - jax.lax.stop_gradient(arguments)
        unknowns += product(u_arguments, change[:, None])[:, 0]
        return system.known_rates(model, estimates, t, x, unknowns, jnp)

    f_x, f_estimates, f_u = pointwise_slopes(linearised, x, estimates, unknowns)
    return f_x, f_estimates, f_u, u_weights
