"""The lags at which a step or a dose arrives just at a measurement.

The likelihood has a kink there, and often its optimum. Steps that count on one side's slope then
all fail, and the other numbers stop short of theirs unless such a lag is held.
"""

import numpy as np

from hode.core.data.delays import lags_in
from hode.core.expression.tree import names
from hode.core.inference.problem import Problem
from hode.core.model.parameters import Parameters

_NEAR = 0.01  # of the time between two rows: a fit that a kink has stopped is far nearer


def at_kinks(problem: Problem, parameters: Parameters) -> Parameters:
    """Return a flag for each number that puts a lag at a kink.

    Where a lag has both kinds of estimates, those of the experiment are enough.
    """
    model, record = problem.model, problem.record
    flags, lags = parameters.map(np.zeros_like), lags_in(model, record.experiments, parameters)
    for k, delay in enumerate(model.delays):
        used = names(delay.lag)
        shared, own = ([e.name in used for e in x] for x in (model.shared, model.per_experiment))
        for e, rows in enumerate(record.slices if any(shared + own) else ()):
            if _meet(problem.histories.jumps(k, e) + lags[k, e], np.unique(record.times[rows])):
                if any(own):
                    flags.per_experiment[own, e] = 1
                else:
                    flags.shared[shared] = 1
    return flags


def _meet(arrivals: np.ndarray, rows: np.ndarray) -> bool:
    """Whether any of the arrivals is near a row."""
    places = np.interp(arrivals, rows, np.arange(len(rows)), np.nan, np.nan)
    return bool(np.any(np.abs(places - np.round(places)) < _NEAR))
