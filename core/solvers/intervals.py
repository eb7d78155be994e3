"""The compiled program that crosses a run of integration intervals with Diffrax."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from hode.core.model.equations import Conditions, slopes_after
from hode.core.model.parameters import Array
from hode.core.solvers.compiled import compiled
from hode.core.solvers.hybrid import Pace, VectorField

INTERVALS_PER_CALL = 128  # a fixed shape, so that all records share a compilation
_OVERFLOW = 1e100
_BURST = 500  # steps in one call of Diffrax
_PATIENCE = 5  # bursts in one interval, which cross some 20 switches, before the tolerance gives
_GIVING = 10.0  # the factor by which the tolerance may change after a burst
_IMPLICIT_COST = 5  # of a step, in explicit ones
_SMALLEST_STEP = 1e-13  # of an interval's length; ends a blow-up early
SWITCH_ERROR = 100.0  # times its estimate: about what a step across a switch errs by
# A step's last stage feels every switch within so many steps, and the other stages only their own
# side. That shows in the estimate of the error, so steps close in on a switch and skip no pulse.
_REACH = 1.25
_LAST_STAGE = 0.01  # of a step: no other stage is this near to its end


class Interval(NamedTuple):
    """Integration intervals, along the last axis of each array."""

    start: Conditions
    length: Array
    cubics: Array
    jump: Array
    first: Array
    initial: Array
    saves: Array  # as shares of the length


class IntervalEnds(NamedTuple):
    """The saved states of each integration interval, and where and how its solve ended."""

    path: Array  # (saves, states)
    share: Array
    state: Array
    finished: Array
    exhausted: Array


class _Walk(NamedTuple):
    """The state of the loop over integration intervals."""

    interval: Array
    share: Array  # of it that lies behind
    state: Array
    step: Array
    spare: Array  # steps
    tolerance: Array
    bursts: Array  # that this interval has taken
    reached: IntervalEnds


def _with_span(solver: Any) -> Any:
    """Return a kind of solver whose vector field gets the start and the end of each step."""

    class WithSpan(solver):
        def step(self, terms: Any, t0: Array, t1: Array, y0: Array, _: Any, *rest: Any) -> Any:
            return super().step(terms, t0, t1, y0, (t0, t1), *rest)

    return WithSpan


@compiled(static=1)
def integrate_intervals(
    implicit: bool,
    rates: VectorField,
    intervals: Interval,
    count: Array,
    carried: tuple[Array, Array],
    sizes: Array,
    tolerances: tuple[Array, Array],
    steps: Array,
) -> tuple[tuple[Array, Array], IntervalEnds]:
    """Integrate the first `count` intervals, and return what is carried on and their ends.

    `carried` is the state and the step size that the last interval left. Within an interval, time
    runs from 0 to 1. The tolerance is the first of `tolerances`, and gives way as far as the second
    where an interval takes too many steps, or too short a one. Switches are then blurred by as
    much, which brings one that would trip ever faster to rest.
    """
    import diffrax  # slow to import, and needed only to compile

    from hode.core.solvers.radau import Radau, looser

    def burst(walk: _Walk) -> _Walk:
        """Take one burst of steps, since Diffrax fixes its limit on steps when it compiles."""
        interval = jax.tree.map(lambda x: x[..., walk.interval], intervals)
        tolerance = looser(walk.tolerance) if implicit else walk.tolerance
        blur = SWITCH_ERROR * (walk.tolerance - tolerances[0]) * sizes[:, None]
        so_far = walk.reached.path[walk.interval]
        start, cubics = jax.tree.map(lambda x: x[..., None], (interval.start, interval.cubics))

        def field(share: Array, scaled: Array, span: tuple[Array, Array]) -> Array:
            (first, last), elapsed = span, share * interval.length
            step = jnp.full(1, (last - first) * interval.length)
            reach = jnp.where(last - share < _LAST_STAGE * (last - first), _REACH * step, 0.0)
            at = start.after(cubics, elapsed)
            pace = Pace(step, reach, slopes_after(cubics, elapsed), blur)
            slope = interval.length * rates(at, (scaled * sizes)[:, None], pace)[:, 0] / sizes
            # The controller shortens a step that meets a NaN, but is lost after an overflow.
            return jnp.where(jnp.abs(slope) < _OVERFLOW, slope, jnp.nan)

        fresh = jnp.where(interval.first, interval.initial, walk.state) + interval.jump
        state = jnp.where(walk.share == 0, fresh, walk.state) / sizes
        alive = jnp.isfinite(state).all() & (walk.spare > 0)
        begin = jnp.where(alive, walk.share, 1.0)  # a lost trajectory takes no steps
        saves = (
            diffrax.SubSaveAt(ts=jnp.maximum(interval.saves, begin)),
            diffrax.SubSaveAt(t1=True),
        )
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            _with_span(Radau)(tolerance) if implicit else _with_span(diffrax.Tsit5)(),
            begin,
            1.0,
            jnp.clip(walk.step / interval.length, 1e3 * _SMALLEST_STEP, 1.0),
            jnp.where(alive, state, jnp.nan),
            args=(begin, 1.0),
            saveat=diffrax.SaveAt(subs=saves),
            stepsize_controller=diffrax.PIDController(
                rtol=tolerance, atol=tolerance, dtmin=_SMALLEST_STEP, force_dtmin=False
            ),
            adjoint=diffrax.ForwardMode(),  # the plainest loop: nothing here is differentiated
            max_steps=_BURST,
            throw=False,
        )
        (path, [last]), (_, [share]) = solution.ys, solution.ts
        share = jnp.where(alive, share, walk.share)
        finished = alive & (solution.result == diffrax.RESULTS.successful)
        burst_over = solution.result == diffrax.RESULTS.max_steps_reached
        can_give = ~finished & (walk.tolerance < tolerances[1])
        paused = alive & ((burst_over & (share > walk.share)) | can_give)
        spare = walk.spare - (_IMPLICIT_COST if implicit else 1) * solution.stats["num_steps"]
        path = jnp.where((interval.saves <= share)[:, None] | finished, path * sizes, jnp.nan)
        path = jnp.where((interval.saves <= walk.share)[:, None] & (walk.share > 0), so_far, path)
        here = IntervalEnds(path, share, jnp.where(alive, last, state), finished, spare <= 0)
        taken = solution.stats["num_accepted_steps"]
        covered = (share - walk.share) * interval.length
        patient = burst_over & (walk.bursts < _PATIENCE) & (walk.tolerance == tolerances[0])
        factor = jnp.where(paused & ~patient, _GIVING, 1 / _GIVING)
        return _Walk(
            walk.interval + ~paused,
            jnp.where(paused, share, 0.0),
            jnp.where(finished | paused, jnp.where(share > 0, last * sizes, walk.state), jnp.nan),
            jnp.where(taken > 1, 1.3 * covered / taken, jnp.maximum(walk.step, covered)),
            spare,
            jnp.clip(walk.tolerance * factor, *tolerances),
            jnp.where(paused, walk.bursts + 1, 0),
            jax.tree.map(lambda x, new: x.at[walk.interval].set(new), walk.reached, here),
        )

    n, flags = len(sizes), jnp.zeros(INTERVALS_PER_CALL, bool)
    path = jnp.zeros((INTERVALS_PER_CALL, len(intervals.saves), n))
    shares, states = jnp.zeros(INTERVALS_PER_CALL), jnp.zeros((INTERVALS_PER_CALL, n))
    unreached = IntervalEnds(path, shares, states, flags, flags)
    first = _Walk(0, 0.0, *carried, steps, tolerances[0], 0, unreached)
    end = jax.lax.while_loop(lambda walk: walk.interval < count, burst, first)
    return (end.state, end.step), end.reached
