"""The nodes at which a fit holds its own estimate of every state."""

from typing import NamedTuple

import numpy as np

from hode.core.data.record import Record

# Short records get nodes between their rows, so that each interval is nearly linear.
_LEAST_INTERVALS = 24
_INTERVALS_PER_TIME_SCALE = 3
_MOST_NODES_PER_ROW = 8


class Mesh(NamedTuple):
    """The nodes of multiple shooting, with the intervals and the measurements at each.

    Node k is reached from node k - 1, or from the initial values where `restart` is set. Every row
    is a node, and so is every time at which an input breaks. Repeated times, boluses and padding
    are intervals of length zero. The experiments follow one another.
    """

    experiment: np.ndarray  # (nodes,)
    time: np.ndarray  # (nodes,)
    exogenous: np.ndarray  # (exogenous, nodes)
    length: np.ndarray  # (nodes,): of the interval that ends here
    cubics: np.ndarray  # (4, exogenous, nodes): over that interval
    boluses: np.ndarray  # (doses, nodes): within it
    restart: np.ndarray  # (nodes,)
    target: np.ndarray  # (quantities, nodes): on the noise's scale, and 0 where not measured
    measured: np.ndarray  # (quantities, nodes)
    is_row: np.ndarray  # (nodes,)
    opens: np.ndarray  # (increments, nodes): where the interval of the next increment begins

    @property
    def distinct(self) -> np.ndarray:
        """The nodes that are neither padding nor a repeat."""
        return self.restart | (self.length > 0) | self.boluses.any(axis=0)

    @property
    def rows(self) -> np.ndarray:
        """The node of each row of the record."""
        return np.flatnonzero(self.is_row)

    @property
    def since(self) -> np.ndarray:
        """The node at which each increment's running interval began, as (increments, nodes)."""
        latest = np.maximum.accumulate(self.opens * np.arange(len(self.time)), axis=1)
        return np.where(self.restart, latest, np.roll(latest, 1, axis=1))

    def at_nodes(self, by_row: np.ndarray, elsewhere: float) -> np.ndarray:
        """Return (rows, quantities) as (quantities, nodes), with a value where none is measured."""
        spread = np.full(self.measured.shape, elsewhere)
        spread[:, self.rows] = by_row.T
        return np.where(self.measured, spread, elsewhere)


def build_mesh(record: Record, time_scale: float) -> Mesh:
    """Return the padded mesh of a record whose values are on the noise's scale."""
    span = np.sum(record.ends - record.starts)
    longest = min(span / _LEAST_INTERVALS, time_scale / _INTERVALS_PER_TIME_SCALE)
    longest = max(longest, span / max(_MOST_NODES_PER_ROW * len(record.times), _LEAST_INTERVALS))
    parts = [_of_experiment(record, index, longest) for index in range(len(record.experiments))]
    count = sum(len(part.time) for part in parts)
    spare = np.full(_padded(count) - count, -1)
    padding = Mesh(*(array[..., spare] for array in parts[-1]))._asdict()
    blank = "length", "boluses", "restart", "target", "measured", "is_row", "opens"
    padding |= {key: np.zeros_like(padding[key]) for key in blank}
    return Mesh(*(np.concatenate(x, -1) for x in zip(*parts, padding.values(), strict=True)))


def _of_experiment(record: Record, index: int, longest: float) -> Mesh:
    """Return the mesh of one experiment, with no interval longer than `longest`."""
    one, rows = record.experiments[index], record.slices[index]
    times, last = record.times[rows], record.ends[index]
    # A node just after each bolus holds the state that it leaves.
    dosed = one.bolus_times[(one.bolus_times >= one.start) & (one.bolus_times < last)]
    tallies = [own[(own > one.start) & (own < last)] for own in one.tallies]
    breaks = np.setdiff1d(np.concatenate([one.breaks(one.start, last), *tallies]), times)
    edges = np.concatenate([[one.start], times, breaks, dosed])
    order = np.argsort(edges, kind="stable")
    edges, place = edges[order], np.argsort(order)
    pieces = np.maximum(np.ceil(np.diff(edges) / longest - 1e-6), 1).astype(int)
    node = np.cumsum([0, *pieces])
    within = np.arange(1, node[-1] + 1) - np.repeat(node[:-1], pieces)
    between = within * np.repeat(np.diff(edges) / pieces, pieces) + np.repeat(edges[:-1], pieces)
    time = np.concatenate([edges[:1], between])
    time[node] = edges
    before = np.concatenate([time[:1], time[:-1]])
    length, after_bolus = time - before, node[place[len(edges) - len(dosed) :]]
    boluses = np.zeros((len(one.boluses), len(time)))
    boluses[:, after_bolus], time[after_bolus] = one.boluses_at(dosed), np.nextafter(dosed, np.inf)
    values = np.full((record.values.shape[1], len(time)), np.nan)
    measuring = node[place[1 : 1 + len(times)]]
    values[:, measuring] = record.values[rows].T
    opens = np.zeros((len(tallies), len(time)), bool)
    for row, own in zip(opens, tallies, strict=True):  # after every replicate, and before a bolus
        row[np.searchsorted(time, [one.start, *own], "right") - 1] = row[0] = True
    return Mesh(
        np.full(len(time), index),
        time,
        one.cubics(time)[0],
        length,
        one.cubics(before),
        boluses,
        np.arange(len(time)) == 0,
        np.nan_to_num(values),
        ~np.isnan(values),
        np.isin(np.arange(len(time)), measuring),
        opens,
    )


def _padded(nodes: int) -> int:
    """Return a count rounded up by at most a quarter, as the nodes of stored fits are."""
    unit = 2 ** max(nodes.bit_length() - 3, 3)
    return -(-nodes // unit) * unit
