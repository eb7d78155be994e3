"""Numbers such as -999, which loggers and archives write where they have no value."""

import re

import numpy as np

_NINES = re.compile(
    r"(-99|999)9*(\.9+)?|-32768|-32767|-?9\.91?e\+37"
)  # the last: a meter's overload
# How many times the range of the other values lies between them and it. Growth can leap upwards.
_APART = {True: 1.0, False: 10.0}  # by whether it is negative


def suspect(values: np.ndarray) -> float | None:
    """Return an extreme that is spelt like a placeholder and lies far off, or None."""
    lowest = np.fmin.reduce(values, None, initial=0)
    highest = np.fmax.reduce(values, None, initial=0)
    for extreme in (lowest, highest):
        if not _NINES.fullmatch(f"{extreme:.7g}"):
            continue
        others = values[(values != extreme) & ~np.isnan(values)]
        if not len(others):
            return float(extreme)
        gap, alone = np.abs(others - extreme).min(), extreme < 0 <= others.min()
        if alone or gap > _APART[bool(extreme < 0)] * np.ptp(others):
            return float(extreme)
    return None


def doubt(value: float) -> str:
    """Return the message that asks whether a suspect value stands for a missing one."""
    return (
        f"{value:.7g} lies far from the other values, and may stand for a missing one; "
        f"set data.missing to [{value:.7g}] if it does, or to [] if it is real"
    )
