"""Adaptive solves with Diffrax. Every reported trajectory and score comes from here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from hode.core.config.model import Model
from hode.core.data.points import Points, Restart, Route
from hode.core.dynamics import system
from hode.core.dynamics.compiled import compiled
from hode.core.dynamics.legs import LEGS, Leg, cross
from hode.core.dynamics.system import Array, Law, Setting

TOLERANCE = 1e-10
_MOST_STEPS = 100_000  # for one chunk of legs
_POINTS = 512  # in one call, for the same reason as `LEGS`
_SAVED = 8  # times in a leg. An implicit solver gets one, since it does not interpolate.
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
    for first in range(0, len(route.end), LEGS):
        chunk, count = _padded(legs, first, LEGS), min(len(route.end) - first, LEGS)
        limits = solver.sizes, solver.tolerance, solver.steps
        carried, reached = cross(
            bare, solver.implicit, law, weights, chunk, count, carried, *limits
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


@compiled()
def _values(law: Law, weights: Array, arguments: Array) -> Array:
    return law.values(weights, arguments)


def _padded(tree: Array, first: int, size: int) -> Array:
    """A run of the last axis. Past the end, the last entry repeats."""
    return jax.tree.map(lambda x: x.take(np.arange(first, first + size), -1, mode="clip"), tree)


def _legs(model: Model, route: Route, start: Setting, initial: np.ndarray) -> Leg:
    length, jump = route.end - start.t, system.dosed(model, start, route.boluses)
    saves = np.minimum((route.times.T - start.t) / length, 1.0)
    return Leg(start, length, route.drive, jump, route.first, initial[:, route.trajectory], saves)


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
