"""Adaptive solves with Diffrax. Every reported trajectory and score comes from here."""

from dataclasses import dataclass
from functools import partial

import diffrax
import jax
import numpy as np

from hode.core.config.model import Model
from hode.core.dynamics import system
from hode.core.dynamics.system import Array, Law

TOLERANCE = 1e-10
_MAX_STEPS = 100_000  # for one chunk of times; an explicit solver that needs more meets stiffness
_CHUNK = 256  # times saved by one call: a fixed shape, so records of any length share a compilation
_SMALLEST_STEP = 1e-13  # of the chunk's length; ends a blow-up early
_BLOWN_UP = 1e6  # times a state's typical size


@dataclass(frozen=True)
class Trajectory:
    """States and unknowns, NaN from where the solve failed."""

    times: np.ndarray
    states: np.ndarray  # (states, times)
    unknowns: np.ndarray  # (unknowns, times)
    failure: str | None = None  # where and why


def solve(
    model: Model,
    law: Law,
    theta: np.ndarray,
    start: float,
    times: np.ndarray,
    sizes: np.ndarray,
    initial: np.ndarray | None = None,
    tolerance: float = TOLERANCE,
) -> Trajectory:
    """Solve from `start` to the sorted `times`. `sizes` scales each state's absolute tolerance."""
    if initial is None:
        initial = system.initial_state(model, system.split(model, theta)[0], start)
    states = np.full((len(model.states), len(times)), np.nan)
    unknowns = np.full((len(model.unknowns), len(times)), np.nan)
    t, state, failure = np.float64(start), initial, None
    for first in range(0, len(times), _CHUNK):
        chunk = times[first : first + _CHUNK]
        padded = np.pad(chunk, (0, _CHUNK - len(chunk)), mode="edge")
        path, values, t, state, finished, exhausted = jax.device_get(
            _solve(model, law, theta, t, state, padded, sizes, tolerance)
        )
        reached = np.flatnonzero((chunk <= t) | finished)
        states[:, first + reached] = path[:, reached]
        unknowns[:, first + reached] = values[:, reached]
        if not finished:
            failure = _explain(model, float(t), state / sizes, exhausted)
            break
    lost = ~np.isfinite(states).all(axis=0)
    states[:, lost], unknowns[:, lost] = np.nan, np.nan
    return Trajectory(times, states, unknowns, failure)


@partial(jax.jit, static_argnums=0)
def _solve(
    model: Model,
    law: Law,
    theta: Array,
    start: Array,
    initial: Array,
    times: Array,
    sizes: Array,
    tolerance: Array,
) -> tuple[Array, ...]:
    def field(t: Array, scaled: Array, _: None) -> Array:
        return system.rates(model, law, theta, t[None], (scaled * sizes)[:, None])[:, 0] / sizes

    span = times[-1] - start
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(field),
        diffrax.Tsit5(),
        start,
        times[-1],
        1e-4 * span,
        initial / sizes,
        saveat=diffrax.SaveAt(subs=[diffrax.SubSaveAt(ts=times), diffrax.SubSaveAt(t1=True)]),
        stepsize_controller=diffrax.PIDController(
            rtol=tolerance, atol=tolerance, dtmin=_SMALLEST_STEP * span, force_dtmin=False
        ),
        adjoint=diffrax.ForwardMode(),  # the plainest loop: nothing here is differentiated
        max_steps=_MAX_STEPS,
        throw=False,
    )
    (path, last), (_, stopped) = solution.ys, solution.ts
    path = (path * sizes).T
    return (
        path,
        system.unknown_values(model, law, theta, times, path),
        stopped[0],
        last[0] * sizes,
        solution.result == diffrax.RESULTS.successful,
        solution.result == diffrax.RESULTS.max_steps_reached,
    )


def _explain(model: Model, t: float, scaled: np.ndarray, exhausted: bool) -> str:
    largest = int(np.argmax(np.abs(scaled)))
    if abs(scaled[largest]) > _BLOWN_UP:
        cause = f"{model.states[largest]} grows without bound"
    elif exhausted:
        cause = f"{_MAX_STEPS} steps were not enough, so the equations are stiff or jump there"
    else:
        cause = "a rate is infinite or undefined there (a division by zero, or the log of zero?)"
    return f"the solve stopped at t = {t:.6g}: {cause}"
