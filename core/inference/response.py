"""How the residuals of a fit respond to terms that are added to its rates."""

import numpy as np

from hode.core.inference.kalman import Gains
from hode.core.inference.mesh import Mesh

_BLOCK = 16  # nodes: longer blocks take fewer passes in Python, but larger matrix products


@np.errstate(all="ignore")
def response(mesh: Mesh, gains: Gains, entries: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the change in the whitened residuals from each term, as (laws, measurements, terms).

    `values`, (terms, nodes), are added to each law in turn, and `entries`, (laws, states, nodes),
    are the rates' derivatives by the laws. Intervals use the trapezoid rule, whose error only
    multiplies the small difference between two laws that both fit.
    """
    onward, innovations = _block_matrices(mesh, gains, entries)
    measured = _in_blocks(mesh.measured.T).reshape(len(onward), -1)
    states, row = onward.shape[2], 0
    at_nodes = np.vstack([values[:, 0], values.T, np.zeros((_BLOCK, len(values)))])
    inputs = np.zeros((len(entries), onward.shape[3], len(values)))
    found = np.empty((len(entries), measured.sum(), len(values)))
    for block, taken in enumerate(measured):
        inputs[:, states:] = at_nodes[block * _BLOCK :][: _BLOCK + 1]
        rows = innovations[block][:, taken]
        np.matmul(rows, inputs, out=found[:, row : (row := row + rows.shape[1])])
        inputs[:, :states] = onward[block] @ inputs
    return found if np.isfinite(np.vdot(found, found)) else np.nan_to_num(found, posinf=0, neginf=0)


def _block_matrices(mesh: Mesh, gains: Gains, entries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Kalman filter over each block of nodes, as matrices that serve every term.

    They act on the filter's mean before the block, followed by a term's values from the node before
    the block to its last. The first gives the mean after it, and the second its innovations. Their
    axes are (blocks, laws, outputs, inputs).
    """
    transition, observation, gain = (
        _in_blocks(np.asarray(x))[:, None]
        for x in (gains.transition, gains.observation, gains.gain)
    )
    gain = gain * _in_blocks(mesh.measured.T)[:, None, :, :, None]
    weight = _in_blocks(1 / np.sqrt(gains.variance))[:, None, :, :, None]
    entry, half = entries.transpose(2, 0, 1), mesh.length[:, None, None] / 2
    before, after = _in_blocks(half * np.vstack([entry[:1], entry[:-1]])), _in_blocks(half * entry)
    (laws, rates, _), (blocks, _, _, quantities, states) = entries.shape, observation.shape
    mean = np.tile(np.eye(states, states + _BLOCK + 1), (blocks, laws, 1, 1))
    rows = np.empty((blocks, laws, _BLOCK, quantities, mean.shape[3]))
    for k in range(_BLOCK):
        mean[:, :, :rates, states + k] += before[:, k]
        mean = transition[:, :, k] @ mean
        mean[:, :, :rates, states + k + 1] += after[:, k]
        for j in range(quantities):
            rows[:, :, k, j, None] = innovation = observation[:, :, k, j, None] @ mean
            mean -= gain[:, :, k, j, :, None] * innovation
    return mean, (rows * weight).reshape(blocks, laws, -1, mean.shape[3])


def _in_blocks(by_node: np.ndarray) -> np.ndarray:
    """Return an array whose first axis is the nodes as (blocks, nodes, ...), filled with zeros."""
    padding = np.zeros((-len(by_node) % _BLOCK, *by_node.shape[1:]), by_node.dtype)
    return np.concatenate([by_node, padding]).reshape(-1, _BLOCK, *by_node.shape[1:])
