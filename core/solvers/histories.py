"""The histories of a model's delays, as the arrays that compiled code looks them up in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hode.core.data.delays import history
from hode.core.data.record import Experiment
from hode.core.model.parameters import Array
from hode.core.model.system import Model
from hode.core.solvers.compiled import padded

_NEVER = 1e300  # finite, so that a lag can be added
_LEAST_PIECES, _LEAST_EXPERIMENTS = 1024, 64  # of room, so that most records share compiled code


class Histories(NamedTuple):
    """The pieces of each delay in each experiment, end to end. A last one never arrives."""

    times: Array  # (pieces,)
    pieces: Array  # (4, pieces)
    boluses: Array  # (pieces,)
    first: Array  # (delays, experiments)
    last: Array
    is_dose: Array  # (delays,)

    @classmethod
    def of(cls, model: Model, experiments: Sequence[Experiment]) -> "Histories":
        """Return the histories of a model with delays."""
        parts = [history(model, one, delay) for delay in model.delays for one in experiments]
        tables = [np.vstack([times, pieces, boluses]) for (times, pieces), boluses in parts]
        end = np.array([[_NEVER, 0, 0, 0, 0, 0]]).T
        table = np.hstack([part for table in tables for part in (table, end)])
        table = padded(table, 0, _room(table.shape[1], _LEAST_PIECES))
        counts = np.array([len(one.boluses) for one in parts])
        last = np.cumsum(counts + 1) - 1
        ends = np.reshape([last - counts, last], (2, len(model.delays), -1))
        first, last = padded(ends, 0, _room(len(experiments), _LEAST_EXPERIMENTS))
        is_dose = np.array([delay.dose is not None for delay in model.delays])
        return cls(table[0], table[1:5], table[5], first, last, is_dose)

    def jumps(self, delay: int, experiment: int) -> np.ndarray:
        """Return the times of a history's boluses and steps. An interpolated input has none."""
        own = slice(self.first[delay, experiment], self.last[delay, experiment])
        steps = (np.diff(self.pieces[0, own]) != 0) & ~self.pieces[1:, own].any()
        return self.times[own][1:][steps | (self.boluses[own][1:] != 0)]


def _room(count: int, least: int) -> int:
    """Return the power of two that holds so many entries."""
    return 1 << (max(count, least) - 1).bit_length()
