"""The nodes at which a fit holds its own estimate of every state."""

from typing import NamedTuple

import numpy as np

from hode.core.data.record import Record

# Short records get nodes between their rows, so that each interval is nearly linear.
_LEAST_INTERVALS = 24
_INTERVALS_PER_TIME_SCALE = 3
_MOST_NODES_PER_ROW = 8


class Mesh(NamedTuple):
    """Node k is reached from node k - 1, or from the initial values where `restart` is set.

    Every row is a node. Repeated times and padding are intervals of length zero.
    """

    time: np.ndarray  # (nodes,)
    length: np.ndarray  # (nodes,): of the interval that ends here
    restart: np.ndarray  # (nodes,)
    target: np.ndarray  # (quantities, nodes): on the noise's scale, and 0 where not measured
    measured: np.ndarray  # (quantities, nodes)
    weight: np.ndarray  # (quantities, nodes)

    @property
    def distinct(self) -> np.ndarray:
        """The nodes that are neither padding nor a repeat."""
        return self.restart | (self.length > 0)


def build_mesh(record: Record, time_scale: float) -> Mesh:
    """`record` holds its values on the noise's scale."""
    edges = np.concatenate([[record.start], record.times])
    span = edges[-1] - edges[0]
    longest = min(span / _LEAST_INTERVALS, time_scale / _INTERVALS_PER_TIME_SCALE)
    longest = max(longest, span / max(_MOST_NODES_PER_ROW * len(record.times), _LEAST_INTERVALS))
    pieces = np.maximum(np.ceil(np.diff(edges) / longest - 1e-6), 1).astype(int)
    between = [
        np.linspace(a, b, count + 1)[1:]
        for a, b, count in zip(edges, edges[1:], pieces, strict=False)
    ]
    time = np.concatenate([edges[:1], *between])
    time = np.pad(time, (0, _padded(len(time)) - len(time)), mode="edge")
    values = np.full((record.values.shape[1], len(time)), np.nan)
    values[:, np.cumsum(pieces)] = record.values.T
    weight = np.ones(values.shape)
    weight[:, np.cumsum(pieces)] = record.weights.T
    length, restart = np.diff(time, prepend=time[0]), np.arange(len(time)) == 0
    return Mesh(time, length, restart, np.nan_to_num(values), ~np.isnan(values), weight)


def _padded(nodes: int) -> int:
    """Round up by at most a quarter, so that similar records share compiled code."""
    unit = 2 ** max(nodes.bit_length() - 3, 3)
    return -(-nodes // unit) * unit
