"""The step to which a display or a file has rounded a series."""

import numpy as np

_OFF_GRID = 0.01  # of a step
_LEAST_LEVELS = 5  # distinct values: fewer lie on some grid by chance
_MOST_PARTS = 4  # steps between the closest two values


def rounding_step(values: np.ndarray) -> float:
    """Return the spacing of the grid that all values lie on, or 0 if there is none."""
    gaps = np.diff(np.unique(values[np.isfinite(values)]))
    if len(gaps) + 1 < _LEAST_LEVELS:
        return 0.0
    for step in gaps.min() / np.arange(1, _MOST_PARTS + 1):
        if np.all(np.abs(gaps / step - np.round(gaps / step)) < _OFF_GRID):
            return float(step)
    return 0.0
