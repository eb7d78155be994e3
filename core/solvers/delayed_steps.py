"""Fixed steps across intervals within which delayed inputs break and delayed doses arrive.

The mesh does not depend on the lags. Each of its intervals is cut where something arrives, and
crossed piece by piece. If the rates change there from f to f', a longer lag adds f - f' to the
states, which is the slope that an arrival contributes.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from hode.core.data.delays import arrival
from hode.core.model.equations import Conditions, cubics_after
from hode.core.model.parameters import Array
from hode.core.solvers.fixed_step import Flow, MeshIntervals, advance, still
from hode.core.solvers.histories import Histories
from hode.core.solvers.hybrid import Pace, VectorField
from hode.core.solvers.linear import product


class Lanes(NamedTuple):
    """What delays need to know of some intervals, which are the last axis of each array."""

    experiment: Array
    since: Array  # the time of the node before, to the last digit
    until: Array
    lags: Array  # (delays, 1 + parameters, intervals): with their slopes
    jumps: Array  # (delays, states, 1 + parameters, intervals): from a bolus of size 1


class _Progress(NamedTuple):
    """The state of the loop over pieces."""

    now: Array
    piece: Array  # (delays, intervals): the one in force, in `Histories`
    flow: Flow
    goes_on: Array


def advance_delayed(
    implicit: bool,
    field: VectorField,
    intervals: MeshIntervals,
    start: Array,
    substeps: Array,
    histories: Histories,
    lanes: Lanes,
) -> tuple[Flow, Array]:
    """Return what `advance` does, and the cubics that the delayed signals follow at the ends."""
    delays = jnp.arange(len(lanes.lags))[:, None]

    def arrives(piece: Array) -> Array:
        return arrival(histories.times[piece], lanes.lags[:, 0], histories.is_dose[:, None])

    def delayed(piece: Array, now: Array) -> Array:
        return cubics_after(histories.pieces[:, piece], now - arrives(piece), jnp)

    def from_time(piece: Array, now: Array, length: Array) -> MeshIntervals:
        prompt = cubics_after(intervals.cubics, now - intervals.start.t, jnp)
        cubics = jnp.concatenate([prompt, delayed(piece, now)], axis=1)
        at = Conditions(now, cubics[0], intervals.start.estimates)
        return MeshIntervals(at, length, cubics, intervals.sizes)

    def cross(so_far: _Progress) -> _Progress:
        coming = arrives(so_far.piece + 1)
        now = jnp.minimum(coming.min(axis=0), lanes.until)
        arrived = (delays == jnp.argmin(coming, axis=0)) & (coming < lanes.until)
        stretch = from_time(so_far.piece, so_far.now, now - so_far.now)
        flow = advance(implicit, field, stretch, so_far.flow.end, substeps)
        piece = so_far.piece + arrived
        sizes = jnp.where(arrived, histories.boluses[piece], 0.0)
        jump = jnp.sum(sizes[:, None, None] * lanes.jumps, axis=0)

        def rates(side: tuple[Array, Array]) -> Array:
            here, step = from_time(side[0], now, intervals.length), intervals.length / substeps
            pace = Pace(step, step, here.cubics[1], jnp.zeros_like(start))
            return field.linearised(here.start, side[1], pace).rates

        end = flow.end + jump[:, 0]
        before, after = jax.lax.map(
            rates, (jnp.stack([so_far.piece, piece]), jnp.stack([flow.end, end]))
        )
        later = jnp.sum(arrived[:, None] * lanes.lags[:, 1:], axis=0)
        added = jump[:, 1:] + jnp.where(later != 0, (before - after)[:, None] * later, 0.0)
        carried = product(flow.by_start, so_far.flow.by_parameters) + flow.by_parameters
        flow = Flow(end, product(flow.by_start, so_far.flow.by_start), carried + added)
        return _Progress(now, piece, flow, arrived.any())

    piece = _last_before(histories, arrives, lanes)
    first = _Progress(lanes.since, piece, still(field, start), True)
    last = jax.lax.while_loop(lambda so_far: so_far.goes_on, cross, first)
    return last.flow, delayed(last.piece, lanes.until)


def _last_before(histories: Histories, arrives: Callable[[Array], Array], lanes: Lanes) -> Array:
    """Return the last piece of each delay that arrives before an interval, by bisection."""

    def halve(_: Array, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) // 2
        earlier = arrives(middle) < lanes.since
        return jnp.where(earlier, middle, ends[0]), jnp.where(earlier, ends[1], middle)

    ends = histories.first[:, lanes.experiment], histories.last[:, lanes.experiment]
    return jax.lax.fori_loop(0, len(histories.times).bit_length(), halve, ends)[0]
