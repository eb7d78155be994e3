"""The compiled program that crosses a run of legs with Diffrax."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from hode.core.config.model import Model
from hode.core.dynamics import system
from hode.core.dynamics.compiled import compiled
from hode.core.dynamics.system import Array, Law, Setting

LEGS = 128  # in one call: a fixed shape, so that all records share a compilation
_BURST = 500  # steps
_IMPLICIT_COST = 5  # of a step, in explicit ones
_SMALLEST_STEP = 1e-13  # of a leg's length; ends a blow-up early


class Leg(NamedTuple):
    start: Setting
    length: Array
    drive: Array
    jump: Array
    first: Array
    initial: Array
    saves: Array  # as shares of the length


class Reached(NamedTuple):
    path: Array  # (saves, states)
    share: Array
    state: Array
    finished: Array
    exhausted: Array


class _Walk(NamedTuple):
    leg: Array
    share: Array  # of it that lies behind
    state: Array
    step: Array
    spare: Array  # steps
    reached: Reached


@compiled(static=2)
def cross(
    model: Model,
    implicit: bool,
    law: Law,
    weights: Array,
    legs: Leg,
    count: Array,
    carried: tuple[Array, Array],
    sizes: Array,
    tolerance: Array,
    steps: Array,
) -> tuple[tuple[Array, Array], Reached]:
    """`carried` is the state and the step size that the last leg left. A leg runs from 0 to 1."""
    import diffrax  # slow to import, and needed only to compile

    from hode.core.dynamics.radau import Radau, looser

    def onward(walk: _Walk) -> _Walk:
        """A leg is crossed in bursts, since Diffrax fixes its limit on steps when it compiles."""
        leg, so_far = jax.tree.map(lambda x: x[..., walk.leg], legs), walk.reached.path[walk.leg]
        start, drive = jax.tree.map(lambda x: x[..., None], (leg.start, leg.drive))

        def field(share: Array, scaled: Array, _: None) -> Array:
            at = start.after(drive, share * leg.length)
            rates = system.rates(model, law, weights, at, (scaled * sizes)[:, None])
            return leg.length * rates[:, 0] / sizes

        fresh = jnp.where(leg.first, leg.initial, walk.state) + leg.jump
        state = jnp.where(walk.share == 0, fresh, walk.state) / sizes
        alive = jnp.isfinite(state).all() & (walk.spare > 0)
        saves = diffrax.SubSaveAt(ts=jnp.maximum(leg.saves, walk.share)), diffrax.SubSaveAt(t1=True)
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            Radau(tolerance) if implicit else diffrax.Tsit5(),
            walk.share,
            1.0,
            jnp.clip(walk.step / leg.length, 1e3 * _SMALLEST_STEP, 1.0),
            jnp.where(alive, state, jnp.nan),
            saveat=diffrax.SaveAt(subs=saves),
            stepsize_controller=diffrax.PIDController(
                rtol=tolerance, atol=tolerance, dtmin=_SMALLEST_STEP, force_dtmin=False
            ),
            adjoint=diffrax.ForwardMode(),  # the plainest loop: nothing here is differentiated
            max_steps=_BURST,
            throw=False,
        )
        (path, [last]), (_, [share]) = solution.ys, solution.ts
        finished = alive & (solution.result == diffrax.RESULTS.successful)
        paused = (
            alive & (solution.result == diffrax.RESULTS.max_steps_reached) & (share > walk.share)
        )
        spare = walk.spare - (_IMPLICIT_COST if implicit else 1) * solution.stats["num_steps"]
        path = jnp.where((leg.saves <= share)[:, None] | finished, path * sizes, jnp.nan)
        path = jnp.where((leg.saves <= walk.share)[:, None] & (walk.share > 0), so_far, path)
        here = Reached(path, share, jnp.where(alive, last, state), finished, spare <= 0)
        taken, covered = solution.stats["num_accepted_steps"], (share - walk.share) * leg.length
        return _Walk(
            walk.leg + ~paused,
            jnp.where(paused, share, 0.0),
            jnp.where(finished | paused, last * sizes, jnp.nan),
            jnp.where(taken > 1, 1.3 * covered / taken, jnp.maximum(walk.step, covered)),
            spare,
            jax.tree.map(lambda x, new: x.at[walk.leg].set(new), walk.reached, here),
        )

    tolerance = looser(tolerance) if implicit else tolerance
    n, flags = len(sizes), jnp.zeros(LEGS, bool)
    path = jnp.zeros((LEGS, len(legs.saves), n))
    blank = Reached(path, jnp.zeros(LEGS), jnp.zeros((LEGS, n)), flags, flags)
    end = jax.lax.while_loop(
        lambda walk: walk.leg < count, onward, _Walk(0, 0.0, *carried, steps, blank)
    )
    return (end.state, end.step), end.reached
