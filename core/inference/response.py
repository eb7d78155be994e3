"""How the residuals of a fit respond to terms that are added to its rates."""

from collections.abc import Callable

import numpy as np

from hode.core.inference.kalman import Gains
from hode.core.inference.mesh import Mesh


@np.errstate(all="ignore")
def response(mesh: Mesh, gains: Gains, terms: Callable[[int], np.ndarray]) -> np.ndarray:
    """Return the change in the whitened residuals from each term, as (measurements, terms).

    `terms` gives what they add to the rates at a node, as (states, terms). Intervals use the
    trapezoid rule, whose error only multiplies the small difference between two laws that both fit.
    """
    before, rows = terms(0), []
    mean, states = np.zeros((gains.transition.shape[1], before.shape[1])), len(before)
    for node, half in enumerate(mesh.length / 2):
        mean[:states] += half * before
        mean, before = gains.transition[node] @ mean, terms(node)
        mean[:states] += half * before
        for j in np.flatnonzero(mesh.measured[:, node]):
            innovation = gains.observation[node, j] @ mean
            mean -= np.outer(gains.gain[node, j], innovation)
            rows.append(innovation / np.sqrt(gains.variance[node, j]))
    return np.nan_to_num(np.array(rows), posinf=0.0, neginf=0.0)
