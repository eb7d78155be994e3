"""Data made from a config's `truth`."""

from zlib import crc32

import numpy as np

from hode.core.config.truth import Truth
from hode.core.dynamics import system
from hode.core.dynamics.network import Architecture, Network
from hode.core.dynamics.solve import Trajectory, solve
from hode.core.errors import ComputationError

_TOLERANCE = 1e-12
_NOTHING = np.zeros(0)


def true_path(truth: Truth, times: np.ndarray) -> Trajectory:
    """At sorted `times`, none of them before the truth's start."""
    start = float(truth.times[0])
    sizes = np.abs(system.initial_state(truth.model, _NOTHING, start))
    sizes = np.where(sizes > 0, sizes, sizes[sizes > 0].min() if sizes.any() else 1.0)
    no_law = Network.unscaled(truth.model, Architecture())
    return solve(truth.model, no_law, _NOTHING, start, times, sizes, tolerance=_TOLERANCE)


def simulate(truth: Truth, seed: int) -> tuple[Trajectory, np.ndarray]:
    """The true states, and the noisy observed quantities as (times, quantities).

    Each quantity has a random stream of its own, so observing another one leaves it as it was.
    """
    path = true_path(truth, truth.times)
    if path.failure:
        raise ComputationError(f"truth: {path.failure}")
    columns = []
    clean = system.observe(truth.model, _NOTHING, truth.times, path.states)
    for quantity, values in zip(truth.model.observed, clean, strict=True):
        for t in truth.times[~np.isfinite(values)][:1]:
            raise ComputationError(f"truth: {quantity.name} is undefined at t = {t:.6g}")
        rng = np.random.default_rng([seed, crc32(quantity.name.encode())])
        columns.append(values + truth.noise * values.std() * rng.normal(size=len(values)))
    return path, np.column_stack(columns)
