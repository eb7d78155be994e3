"""The equations that hode found, for NumPy and SciPy alone.

Run it to print the trajectory as CSV, or import `rates` and `solve`.
"""

import csv
import sys

import numpy as np
from scipy.integrate import solve_ivp

STATES = ['x']
# "starts" has the states at the time at which each segment starts. Only chaos needs several.
EXPERIMENTS = [
    {
        "times": (0.0, 5.5, 300),
        "starts": {0.0: [4.997666853920798]},
    },
]
SOLVER = {"method": "DOP853", "rtol": 1e-10, "atol": [1e-10]}


def rates(t, states):
    [x] = states
    return [
        -0.5946329422107919*x,
    ]


def solve(times=None, experiment=0):
    """The states, as (times, states). NaN before the start, and where the solution is lost."""
    one = EXPERIMENTS[experiment]
    times = np.linspace(*one["times"]) if times is None else np.asarray(times, float)
    path = np.full((len(times), len(STATES)), np.nan)
    cuts = {*one["starts"], times.max()}
    cuts = sorted(t for t in cuts if min(one["starts"]) <= t <= times.max())
    state = None
    for start, end in zip(cuts, cuts[1:] + cuts[-1:]):
        if start in one["starts"]:
            state = path[times == start] = one["starts"][start]
        if state is not None and end > start:
            field = rates
            found = solve_ivp(field, (start, end), state, dense_output=True, **SOLVER)
            reached = (times > start) & (times <= found.t[-1])
            if reached.any():
                path[reached] = found.sol(times[reached]).T
            state = found.y[:, -1] if found.success else None
    return path


if __name__ == "__main__":
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["t", *STATES])
    for index, one in enumerate(EXPERIMENTS):
        rows = np.column_stack([np.linspace(*one["times"]), solve(experiment=index)]).tolist()
        writer.writerows(rows)
