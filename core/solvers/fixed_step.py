"""Fixed steps across many intervals at once, with their exact derivatives.

They are Tsit5's or, for stiff systems, those of Radau IIA with three stages. Both are of order 5.
"""

from collections.abc import Callable
from typing import NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from hode.core.model.equations import Conditions, slopes_after
from hode.core.model.parameters import Array
from hode.core.solvers import radau
from hode.core.solvers.hybrid import Pace, Slopes, VectorField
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

_AtStage = Callable[[Array, Array], Slopes]  # the field, at a share of the step and some states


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


class _Step(NamedTuple):
    """One step, with its derivatives by the start and by the rates at each stage."""

    end: Array
    by_start: Array
    by_slope: Array  # (stages, states, states, intervals)
    stages: Slopes  # stacked


def advance(
    implicit: bool, field: VectorField, intervals: MeshIntervals, start: Array, substeps: Array
) -> Flow:
    """Return the flow of a linearised field across each interval, in `substeps` equal steps.

    Refining needs no new compilation.
    """
    h = intervals.length / substeps

    def substep(index: Array, flow: Flow) -> Flow:
        def at_stage(share: Array, states: Array) -> Slopes:
            elapsed = (index + share) * h
            pace = Pace(h, h, slopes_after(intervals.cubics, elapsed), jnp.zeros_like(states))
            return field.linearised(intervals.after(elapsed), states, pace)

        if implicit:
            end, by_start, by_slope, stages = _radau(at_stage, h, flow.end, intervals.sizes)
        else:
            end, by_start, by_slope, stages = _tsit5(at_stage, h, flow.end)
        added = _by_parameters(by_slope, stages, len(intervals.start.estimates))
        by_parameters = product(by_start, flow.by_parameters) + added
        return Flow(end, product(by_start, flow.by_start), by_parameters)

    return jax.lax.fori_loop(0, substeps, substep, still(field, start))


def still(field: VectorField, start: Array) -> Flow:
    """Return the flow across no time."""
    n, count = start.shape
    identity = jnp.broadcast_to(jnp.eye(n)[..., None], (n, n, count))
    return Flow(start, identity, jnp.zeros((n, field.parameters, count)))


def _by_parameters(by_slope: Array, stages: Slopes, own: int) -> Array:
    """Return a step's derivatives by the parameters, of which the last `own` are per experiment."""
    count, n, _, lanes = by_slope.shape

    def add_stage(so_far: Array, stage: tuple[Array, Slopes]) -> tuple[Array, list[Array]]:
        weight, here = stage
        layers = [product(weight, by_layer) for by_layer in here.by_layers]
        return so_far + product(weight, here.direct[:, n:]), layers

    nothing = jnp.zeros_like(stages.direct[0, :, n:])
    direct, layers = jax.lax.scan(add_stage, nothing, (by_slope, stages))
    by_weights = [
        product(jnp.moveaxis(rows, 0, 2).reshape(-1, count, lanes), inputs).reshape(n, -1, lanes)
        for rows, inputs in zip(layers, stages.layer_inputs, strict=True)
    ]
    common, each = jnp.split(direct, [direct.shape[1] - own], axis=1)
    return jnp.concatenate([common, *by_weights, each], axis=1) if by_weights else direct


def _tsit5(field: _AtStage, h: Array, x: Array) -> _Step:
    """Return one step of Tsit5, differentiated by its discrete adjoint.

    With stage slopes k_s = f(X_s) and F_s = df/dx at X_s, the end's derivative by k_s is
    L_s = h (b_s I + sum over j > s of a_js L_j F_j). The derivative by the start is then
    I + sum L_s F_s, and the one by the parameters p is sum L_s df/dp.
    """
    (n, count), (a, b, c) = x.shape, map(jnp.asarray, (_A, _B, _C))
    identity, stages = jnp.eye(n)[..., None], jnp.arange(_STAGES, dtype=jnp.uint32)

    def stage(rates: Array, s: Array) -> tuple[Array, Slopes]:
        here = field(c[s], x + h * sum(a[s, j] * rates[j] for j in range(_STAGES - 1)))
        return jax.lax.dynamic_update_index_in_dim(rates, here.rates, s, 0), here

    def adjoint(by_slope: Array, s: Array) -> tuple[Array, Array]:
        pulled = product(by_slope[s], slopes.direct[s, :, :n])
        return by_slope + a[s, :, None, None, None] * h * pulled, pulled

    rates, slopes = jax.lax.scan(stage, jnp.zeros((_STAGES, n, count)), stages)
    last = b[:, None, None, None] * h * identity
    by_slope, pulled = jax.lax.scan(adjoint, last, stages, reverse=True)
    end = x + h * sum(weight * rate for weight, rate in zip(_B, rates, strict=True))
    return _Step(end, identity + sum(pulled), by_slope, slopes)


def _radau(field: _AtStage, h: Array, x: Array, typical: Array) -> _Step:
    """Return one step of Radau IIA, with its derivatives.

    Newton's method solves for the stages X = x + h A f(X), of which the last is the end.

    With M = I - h A F, and the last block row R of its inverse, the end's derivative by the start
    is the sum of the blocks of R, and the one by the stage slopes is h R A.
    """
    (n, count), stages = x.shape, len(radau.C)

    def linearise(points: Array) -> tuple[Array, Array, Array, Slopes]:
        """The sizes; the defect and M of each interval, in those units; and the slopes."""
        here = jax.lax.map(lambda stage: field(*stage), (radau.C, points))
        rates, f_x = here.rates, here.direct[:, :, :n]
        defect = x + h * jnp.einsum("ij,jak->iak", radau.A, rates) - points
        sizes = jnp.abs(points).max(axis=0) + typical[:, None]
        sizes = jnp.where(sizes > 0, sizes, 1.0)
        coupling = jnp.einsum("ij,jabk->kiajb", radau.A, h * f_x * sizes / sizes[:, None])
        matrix = jnp.eye(stages * n) - coupling.reshape(count, stages * n, stages * n)
        return sizes, (defect / sizes).reshape(-1, count).T, matrix, here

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
    sizes, _, matrix, slopes = linearise(points)
    wanted = jnp.broadcast_to(jnp.eye(stages * n)[:, -n:], (count, stages * n, n))
    row = solve_each(jnp.swapaxes(matrix, 1, 2), wanted).reshape(count, stages, n, n)
    row = jnp.transpose(row, (1, 3, 2, 0)) * sizes[:, None] / sizes
    by_slope = h * jnp.einsum("iabk,ij->jabk", row, radau.A)
    end = jnp.where(last < _ASTRAY, points[-1], jnp.nan)
    return _Step(end, row.sum(axis=0), by_slope, slopes)
