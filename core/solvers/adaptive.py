"""Adaptive solves with Diffrax. Every reported trajectory and score comes from here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hode.core.data.points import IntegrationPlan, Points, Restart
from hode.core.model import equations
from hode.core.model.equations import Conditions
from hode.core.model.parameters import Array, Parameters
from hode.core.model.system import Model
from hode.core.solvers.compiled import compiled, padded
from hode.core.solvers.hybrid import LawFunction, is_switched, vector_field
from hode.core.solvers.intervals import (
    INTERVALS_PER_CALL,
    SWITCH_ERROR,
    Interval,
    integrate_intervals,
)
from hode.core.solvers.network import Network

TOLERANCE = 1e-10
_MOST_STEPS = 100_000  # for one chunk of integration intervals
_POINTS = 512  # in one call, for the same reason as `INTERVALS_PER_CALL`
_SAVED = 8  # times in an interval. An implicit solver gets one, since it does not interpolate.
_BLOWN_UP = 1e6  # times a state's typical size
_SWITCH_STEPS = 10  # times as many steps are allowed, since closing in on a switch takes dozens
_CHATTERING = 1e-6  # the loosest tolerance, for switches that trip without end


class SolverSettings(NamedTuple):
    """The choice of an adaptive solver, with its tolerances and its limit on steps."""

    sizes: np.ndarray  # scale each state's absolute tolerance
    implicit: bool = False
    tolerance: float = TOLERANCE
    steps: int = _MOST_STEPS

    @property
    def name(self) -> str:
        """The name of the Runge-Kutta method."""
        return "Radau" if self.implicit else "Tsit5"

    def limits(self, switched: bool) -> tuple[tuple[float, float], int]:
        """Return the usual and the loosest tolerance, and the most steps."""
        if not switched:
            return (self.tolerance, self.tolerance), self.steps
        usual = min(self.tolerance, max(self.tolerance / SWITCH_ERROR, TOLERANCE))
        return (usual, max(usual, _CHATTERING)), _SWITCH_STEPS * self.steps


@dataclass(frozen=True)
class Integration:
    """States and unknowns, NaN from where the solve of an experiment failed."""

    times: np.ndarray
    states: np.ndarray  # (states, points)
    unknowns: np.ndarray  # (unknowns, points)
    failure: str | None = None  # where and why
    stuck: np.ndarray | None = None  # the states at which it ran out of steps


def solve(
    model: Model,
    law: LawFunction,
    parameters: Parameters,
    points: Points,
    solver: SolverSettings,
    starts: Mapping[Restart, np.ndarray] | None = None,
) -> Integration:
    """Return the trajectory at the points, from the initial values and anew from any `starts`."""
    starts, rates = starts or {}, vector_field(model, law, False).with_numbers(parameters.common)
    width = 1 if solver.implicit else _SAVED
    plan = points.delayed(model, parameters).integration_plan(width, tuple(starts))
    initial = equations.initial_state(model, equations.conditions(model, plan.origins, parameters))
    for k, place in enumerate(zip(plan.origins.experiment, plan.origins.time, strict=True)):
        initial[:, k] = starts.get(place, initial[:, k])
    at_starts = equations.conditions(model, plan.intervals, parameters)
    intervals = _intervals(model, plan, at_starts, initial)
    carried, saved = (initial[:, 0], np.float64(np.inf)), [initial.T]
    failure, stuck, limits = None, None, solver.limits(is_switched(model, law))
    for first in range(0, len(plan.end), INTERVALS_PER_CALL):
        chunk = padded(intervals, first, INTERVALS_PER_CALL)
        count = min(len(plan.end) - first, INTERVALS_PER_CALL)
        carried, reached = integrate_intervals(
            solver.implicit, rates, chunk, count, carried, solver.sizes, *limits
        )
        saved.append(reached.path[:count].reshape(-1, len(initial)))
        unfinished = np.flatnonzero(~reached.finished[:count])
        if failure is None and len(unfinished):
            k = unfinished[0]
            t, scaled = chunk.start.t[k] + reached.share[k] * chunk.length[k], reached.state[k]
            name = points.experiments[plan.intervals.experiment[first + k]].name
            failure = _explain(model, name, float(t), scaled, reached.exhausted[k])
            stuck = scaled * solver.sizes if reached.exhausted[k] else None
    states = np.concatenate(saved)[plan.slot].T
    states[:, ~np.isfinite(states).all(axis=0)] = np.nan
    at_points = points.conditions(model, parameters)
    unknowns = unknowns_at(model, law, parameters.law, at_points, states)
    unknowns[:, np.isnan(states[0])] = np.nan
    return Integration(points.time, states, unknowns, failure, stuck)


def unknowns_at(
    model: Model, law: LawFunction, weights: np.ndarray, at: Conditions, states: np.ndarray
) -> np.ndarray:
    """Return the unknowns, (unknowns, points), at these conditions and states."""
    if not model.unknowns:
        return np.zeros((0, len(at.t)))
    return law_at(law, weights, equations.arguments(model, at, states))


def law_at(law: LawFunction, weights: np.ndarray, arguments: np.ndarray) -> np.ndarray:
    """Return the unknowns, (unknowns, points), at these arguments, (arguments, points)."""
    if not isinstance(law, Network):
        return law.values(weights, arguments)
    count = arguments.shape[1]
    chunks = (padded(arguments, first, _POINTS) for first in range(0, count, _POINTS))
    return np.hstack([_values(law, weights, chunk) for chunk in chunks])[:, :count]


@compiled()
def _values(law: Network, weights: Array, arguments: Array) -> Array:
    """Return the network's values for one chunk of points."""
    return law.values(weights, arguments)


def _intervals(
    model: Model, plan: IntegrationPlan, start: Conditions, initial: np.ndarray
) -> Interval:
    """Return a plan's integration intervals, as the compiled program takes them."""
    length = plan.end - start.t
    jump = equations.dosed(model, start, plan.boluses)
    saves = np.minimum((plan.times.T - start.t) / length, 1.0)
    start = start._replace(estimates=start.estimates[len(model.shared) :])
    return Interval(
        start, length, plan.cubics, jump, plan.first, initial[:, plan.trajectory], saves
    )


def _explain(model: Model, experiment: str, t: float, scaled: np.ndarray, exhausted: bool) -> str:
    """Return the message that says where and why a solve failed."""
    largest = int(np.argmax(np.abs(scaled)))
    if abs(scaled[largest]) > _BLOWN_UP ** (1 + exhausted):
        cause = f"{model.states[largest]} grows without bound"
    elif exhausted:
        cause = "it takes too many steps, so the equations are stiff or jump there"
    else:
        cause = "a rate is infinite or undefined there (a division by zero, or the log of zero?)"
    of = f" of experiment '{experiment}'" if experiment else ""
    return f"the solve{of} stopped at t = {t:.6g}: {cause}"
