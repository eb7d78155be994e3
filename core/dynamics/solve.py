"""Adaptive solves with Diffrax. Every reported trajectory and score comes from here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from hode.core.config.model import Model
from hode.core.dynamics import radau, system
from hode.core.dynamics.points import Points, Restart, Route
from hode.core.dynamics.system import Array, Law, Setting

TOLERANCE = 1e-10
_MOST_STEPS = 100_000  # for one chunk of legs
_BURST = 500  # steps
_IMPLICIT_COST = 5  # of a step, in explicit ones
_LEGS, _POINTS = 128, 512  # in one call: fixed shapes, so all records share a compilation
_SAVED = 8  # times in a leg. An implicit solver gets one, since it does not interpolate.
_SMALLEST_STEP = 1e-13  # of a leg's length; ends a blow-up early
_BLOWN_UP = 1e6  # times a state's typical size


class Solver(NamedTuple):
    sizes: np.ndarray  # scale each state's absolute tolerance
    implicit: bool = False
    tolerance: float = TOLERANCE
    steps: int = _MOST_STEPS

    @property
    def name(self) -> str:
        return "Radau" if self.implicit else "Tsit5"


@dataclass(frozen=True)
class Trajectory:
    """States and unknowns, NaN from where the solve of an experiment failed."""

    times: np.ndarray
    states: np.ndarray  # (states, points)
    unknowns: np.ndarray  # (unknowns, points)
    failure: str | None = None  # where and why
    stuck: np.ndarray | None = None  # the states at which it ran out of steps


class _Leg(NamedTuple):
    start: Setting
    length: Array
    drive: Array
    jump: Array
    first: Array
    initial: Array
    saves: Array  # as shares of the length


class _Reached(NamedTuple):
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
    reached: _Reached


def solve(
    model: Model,
    law: Law,
    theta: np.ndarray,
    own: np.ndarray,
    points: Points,
    solver: Solver,
    starts: Mapping[Restart, np.ndarray] | None = None,
) -> Trajectory:
    """From the initial values, and anew from each of `starts`."""
    starts, weights = starts or {}, system.split(model, theta)[1]
    route = points.route(1 if solver.implicit else _SAVED, tuple(starts))
    initial = system.initial_state(model, system.setting(model, route.origins, theta, own))
    for k, place in enumerate(zip(route.origins.experiment, route.origins.time, strict=True)):
        initial[:, k] = starts.get(place, initial[:, k])
    legs = _legs(model, route, system.setting(model, route.legs, theta, own), initial)
    bare = replace(model, initial=())  # a record that starts elsewhere needs no new compilation
    carried, saved = (initial[:, 0], np.float64(np.inf)), [initial.T]
    failure, stuck = None, None
    for first in range(0, len(route.end), _LEGS):
        chunk, count = _padded(legs, first, _LEGS), min(len(route.end) - first, _LEGS)
        limits = solver.sizes, solver.tolerance, solver.steps
        carried, reached = jax.device_get(
            _solve(bare, solver.implicit, law, weights, chunk, count, carried, *limits)
        )
        saved.append(reached.path[:count].reshape(-1, len(initial)))
        for k in np.flatnonzero(~reached.finished[:count])[: failure is None]:
            t, scaled = chunk.start.t[k] + reached.share[k] * chunk.length[k], reached.state[k]
            name = points.experiments[route.legs.experiment[first + k]].name
            failure = _explain(model, name, float(t), scaled, reached.exhausted[k])
            stuck = scaled * solver.sizes if reached.exhausted[k] else None
    states = np.concatenate(saved)[route.slot].T
    states[:, ~np.isfinite(states).all(axis=0)] = np.nan
    unknowns = unknowns_at(model, law, weights, system.setting(model, points, theta, own), states)
    unknowns[:, np.isnan(states[0])] = np.nan
    return Trajectory(points.time, states, unknowns, failure, stuck)


def unknowns_at(
    model: Model, law: Law, weights: np.ndarray, at: Setting, states: np.ndarray
) -> np.ndarray:
    if not model.unknowns:
        return np.zeros((0, len(at.t)))
    arguments = system.arguments(model, at, states)
    chunks = (_padded(arguments, first, _POINTS) for first in range(0, len(at.t), _POINTS))
    return np.hstack([_values(law, weights, chunk) for chunk in chunks])[:, : len(at.t)]


@jax.jit
def _values(law: Law, weights: Array, arguments: Array) -> Array:
    return law.values(weights, arguments)


def _padded(tree: Array, first: int, size: int) -> Array:
    """A run of the last axis. Past the end, the last entry repeats."""
    return jax.tree.map(lambda x: x.take(np.arange(first, first + size), -1, mode="clip"), tree)


def _legs(model: Model, route: Route, start: Setting, initial: np.ndarray) -> _Leg:
    length, jump = route.end - start.t, system.dosed(model, start, route.boluses)
    saves = np.minimum((route.times.T - start.t) / length, 1.0)
    return _Leg(start, length, route.drive, jump, route.first, initial[:, route.trajectory], saves)


@partial(jax.jit, static_argnums=(0, 1))
def _solve(
    model: Model,
    implicit: bool,
    law: Law,
    weights: Array,
    legs: _Leg,
    count: Array,
    carried: tuple[Array, Array],
    sizes: Array,
    tolerance: Array,
    steps: Array,
) -> tuple[tuple[Array, Array], _Reached]:
    """`carried` is the state and the step size that the last leg left. A leg runs from 0 to 1."""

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
            radau.Radau(tolerance) if implicit else diffrax.Tsit5(),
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
        here = _Reached(path, share, jnp.where(alive, last, state), finished, spare <= 0)
        taken, covered = solution.stats["num_accepted_steps"], (share - walk.share) * leg.length
        return _Walk(
            walk.leg + ~paused,
            jnp.where(paused, share, 0.0),
            jnp.where(finished | paused, last * sizes, jnp.nan),
            jnp.where(taken > 1, 1.3 * covered / taken, jnp.maximum(walk.step, covered)),
            spare,
            jax.tree.map(lambda x, new: x.at[walk.leg].set(new), walk.reached, here),
        )

    tolerance = radau.looser(tolerance) if implicit else tolerance
    n, flags = len(sizes), jnp.zeros(_LEGS, bool)
    path = jnp.zeros((_LEGS, len(legs.saves), n))
    blank = _Reached(path, jnp.zeros(_LEGS), jnp.zeros((_LEGS, n)), flags, flags)
    end = jax.lax.while_loop(
        lambda walk: walk.leg < count, onward, _Walk(0, 0.0, *carried, steps, blank)
    )
    return (end.state, end.step), end.reached


def _explain(model: Model, experiment: str, t: float, scaled: np.ndarray, exhausted: bool) -> str:
    largest = int(np.argmax(np.abs(scaled)))
    if abs(scaled[largest]) > _BLOWN_UP ** (1 + exhausted):
        cause = f"{model.states[largest]} grows without bound"
    elif exhausted:
        cause = "it takes too many steps, so the equations are stiff or jump there"
    else:
        cause = "a rate is infinite or undefined there (a division by zero, or the log of zero?)"
    of = f" of experiment '{experiment}'" * bool(experiment)
    return f"the solve{of} stopped at t = {t:.6g}: {cause}"
