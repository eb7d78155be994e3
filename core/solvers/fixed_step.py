"""Fixed steps across many intervals at once, with their exact derivatives.

They are Tsit5's or, for stiff systems, those of Radau IIA with three stages. Both are of order 5.
"""

from collections.abc import Callable
from typing import NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from hode.core.model.equations import Conditions
from hode.core.model.parameters import Array
from hode.core.solvers import radau
from hode.core.solvers.hybrid import VectorField
from hode.core.solvers.linear import product, solve_each

_TABLEAU = diffrax.Tsit5.tableau
_STAGES = 6  # the seventh serves only the error estimate
_A = np.array(
    [np.pad(row, (0, _STAGES - len(row))) for row in (np.zeros(0), *_TABLEAU.a_lower[:-1])]
)
_B = np.array(_TABLEAU.b_sol[:_STAGES])
_C = np.array([0.0, *_TABLEAU.c[:-1]])

_MOST_NEWTON_STEPS = 30
_CONVERGED, _ASTRAY = 1e-7, 1e-3  # the last relative correction; the error left is its square

_AtStage = Callable[[Array, Array], Array]  # the field, at a share of the step and some states


class MeshIntervals(NamedTuple):
    """The intervals of a mesh: the conditions at their starts, their lengths and their inputs."""

    start: Conditions
    length: Array  # (intervals,)
    cubics: Array  # (4, exogenous, intervals)
    sizes: Array  # (states,): the mean ones along the whole mesh

    def after(self, elapsed: Array) -> Conditions:
        """Return the conditions at the `elapsed` time within each interval."""
        return self.start.after(self.cubics, elapsed)


class Flow(NamedTuple):
    """Where each interval ends, and how that depends on where it began and on what is fitted."""

    end: Array  # (states, intervals)
    by_start: Array  # (states, states, intervals)
    by_parameters: Array  # (states, common numbers + per-experiment estimates, intervals)


def advance(
    implicit: bool, field: VectorField, intervals: MeshIntervals, start: Array, substeps: Array
) -> Flow:
    """Return the flow of a linearised field across each interval, in `substeps` equal steps.

    Refining needs no new compilation.
    """
    (n, count), h = start.shape, intervals.length / substeps

    def substep(index: Array, flow: Flow) -> Flow:
        def at_stage(share: Array, states: Array) -> Array:
            return field(intervals.after((index + share) * h), states)

        if implicit:
            step = _radau(at_stage, h, flow.end, intervals.sizes)
        else:
            step = _tsit5(at_stage, h, flow.end)
        by_parameters = product(step.by_start, flow.by_parameters) + step.by_parameters
        return Flow(step.end, product(step.by_start, flow.by_start), by_parameters)

    identity = jnp.broadcast_to(jnp.eye(n)[..., None], (n, n, count))
    still = Flow(start, identity, jnp.zeros((n, field.parameters, count)))
    return jax.lax.fori_loop(0, substeps, substep, still)


def _tsit5(field: _AtStage, h: Array, x: Array) -> Flow:
    """Return one step of Tsit5, differentiated by its discrete adjoint.

    With stage slopes k_s = f(X_s) and F_s = df/dx at X_s, the end's derivative by k_s is
    L_s = h (b_s I + sum over j > s of a_js L_j F_j). The derivative by the start is then
    I + sum L_s F_s, and the one by the parameters p is sum L_s df/dp.
    """
    (n, count), (a, b, c) = x.shape, map(jnp.asarray, (_A, _B, _C))
    identity, stages = jnp.eye(n)[..., None], jnp.arange(_STAGES, dtype=jnp.uint32)

    def stage(slopes: Array, s: Array) -> tuple[Array, Array]:
        here = field(c[s], x + h * sum(a[s, j] * slopes[j] for j in range(_STAGES - 1)))
        return jax.lax.dynamic_update_index_in_dim(slopes, here[:, 0], s, 0), here

    def adjoint(by_slope: Array, s: Array) -> tuple[Array, None]:
        pulled = product(by_slope[s], linearised[s, :, 1 : 1 + n])
        return by_slope + a[s, :, None, None, None] * h * pulled, None

    def add_stage(s: Array, so_far: Array) -> Array:
        return so_far + product(by_slope[s], linearised[s, :, 1:])

    slopes, linearised = jax.lax.scan(stage, jnp.zeros((_STAGES, n, count)), stages)
    last = b[:, None, None, None] * h * identity
    by_slope, _ = jax.lax.scan(adjoint, last, stages[1:], reverse=True)
    by_all = jax.lax.fori_loop(0, _STAGES, add_stage, jnp.zeros_like(linearised[0, :, 1:]))
    end = x + h * sum(weight * slope for weight, slope in zip(_B, slopes, strict=True))
    return Flow(end, identity + by_all[:, :n], by_all[:, n:])


def _radau(field: _AtStage, h: Array, x: Array, typical: Array) -> Flow:
    """Return one step of Radau IIA, with its derivatives.

    Newton's method solves for the stages X = x + h A f(X), of which the last is the end.

    With M = I - h A F, and the last block row R of its inverse, the end's derivative by the start
    is the sum of the blocks of R, and the one by the stage slopes is h R A.
    """
    (n, count), stages = x.shape, len(radau.C)

    def linearise(points: Array) -> tuple[Array, Array, Array, Array]:
        """The sizes, the defect and M, for each interval in units of those sizes, and df/dp."""
        here = jax.lax.map(lambda stage: field(*stage), (radau.C, points))
        rates, f_x, f_p = here[:, :, 0], here[:, :, 1 : 1 + n], here[:, :, 1 + n :]
        defect = x + h * jnp.einsum("ij,jak->iak", radau.A, rates) - points
        sizes = jnp.abs(points).max(axis=0) + typical[:, None]
        sizes = jnp.where(sizes > 0, sizes, 1.0)
        coupling = jnp.einsum("ij,jabk->kiajb", radau.A, h * f_x * sizes / sizes[:, None])
        matrix = jnp.eye(stages * n) - coupling.reshape(count, stages * n, stages * n)
        return sizes, (defect / sizes).reshape(-1, count).T, matrix, f_p

    def newton(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        points, _, done = carry
        sizes, defect, matrix, _ = linearise(points)
        change = solve_each(matrix, defect[..., None])[..., 0].T.reshape(points.shape)
        return points + change * sizes, jnp.abs(change).max(axis=(0, 1)), done + 1

    points, last, _ = jax.lax.while_loop(
        lambda carry: (carry[1].max() > _CONVERGED) & (carry[2] < _MOST_NEWTON_STEPS),
        newton,
        (jnp.broadcast_to(x, (stages, n, count)), jnp.ones(count), 0),
    )
    sizes, _, matrix, f_p = linearise(points)
    wanted = jnp.broadcast_to(jnp.eye(stages * n)[:, -n:], (count, stages * n, n))
    row = solve_each(jnp.swapaxes(matrix, 1, 2), wanted).reshape(count, stages, n, n)
    row = jnp.transpose(row, (1, 3, 2, 0)) * sizes[:, None] / sizes
    by_slope = h * jnp.einsum("iabk,ij->jabk", row, radau.A)
    end = jnp.where(last < _ASTRAY, points[-1], jnp.nan)
    return Flow(end, row.sum(axis=0), sum(map(product, by_slope, f_p)))
