"""The equations that hode found, for NumPy and SciPy alone.

Run it to print the fitted trajectory as CSV, or import it:

    solve(times)                         # the states, as (times, states)
    predict(times, initial={...}, parameters={...}, inputs={...}, doses=[...], alternative=1)
"""

import csv
import sys

import numpy as np
from scipy.integrate import solve_ivp

STATES = ['x']
OBSERVED = []  # and derived
DOSED = []  # the state that each kind of dose goes into
FIXED = {}
# "cell" is the name as CSV has it, so that no spreadsheet takes it for a formula.
# An input has the times at which its pieces start, and their polynomials.
# A dose has its kind, time, size and duration.
EXPERIMENTS = [
    {
        "times": (0.0, 5.5, 300),
    },
]
# The reported system, and then the alternatives. Only a chaotic record has "restarts".
SYSTEMS = [
    {
        "laws": {
        },
        "estimates": {'k': 0.5946329421893151, 'x(0)': 4.997666853857419},
    },
]
SOLVER = {"method": "DOP853", "rtol": 1e-10, "atol": [1e-10]}


def rates(t, states, values=None, alternative=0):
    """Return the rate of change of each state, without any infusion."""
    values = fitted_values(0, alternative) if values is None else values
    [x] = states
    k = value_of('k', t, values)
    return [
        -k*x,
    ]


def initial_states(t, values):
    """Return the states at the start."""
    x_0 = value_of('x(0)', t, values)
    return [
        x_0,
    ]


def observe(t, states, values):
    """Return the quantities of OBSERVED."""
    return [
    ]


def dose_factors(t, values):
    """Return what the sizes of each kind of dose are multiplied by."""
    return [
    ]


def fitted_values(experiment=0, alternative=0):
    """Return the parameters, covariates and inputs, by name."""
    one, system = EXPERIMENTS[experiment], SYSTEMS[alternative]
    own = {name: each[experiment] for name, each in system.get("per_experiment", {}).items()}
    given = one.get("covariates", {}) | one.get("inputs", {})
    return FIXED | system.get("estimates", {}) | own | given


def value_of(name, t, values):
    """Return a number, a function of time, or (times, polynomials or levels) at the time t."""
    value = values[name]
    if isinstance(value, tuple):
        value = piece(value, t)
    return value(t) if callable(value) else value


def piece(signal, start):
    """Return the function that an input follows from `start` to its next time."""
    times, polynomials = signal
    index = int(np.maximum(np.searchsorted(times, start, side="right") - 1, 0))
    return lambda t: np.polyval(np.atleast_1d(polynomials[index]), t - times[index])


def predict(
    times=None, experiment=0, initial=None, parameters=None, inputs=None, doses=None, alternative=0
):
    """Return "t", the states and OBSERVED by name. NaN before the start and once it diverges.

    experiment   its place in EXPERIMENTS, from 0, or its name
    initial      {state: value} at the experiment's start
    parameters   {parameter or covariate: value}
    inputs       {input: a number, a function of time, or (times, levels) for steps}.
                 A fitted one keeps its last value.
    doses        [(state, time, amount)] or [(state, time, amount, duration)]
    alternative  its place in the list of alternatives; 0 is the reported system
    """
    if isinstance(experiment, str):
        experiment = {one.get("name"): k for k, one in enumerate(EXPERIMENTS)}[experiment]
    inputs = {name: tuple(x) if isinstance(x, list) else x for name, x in (inputs or {}).items()}
    one, changes = EXPERIMENTS[experiment], (parameters or {}) | inputs
    times = np.linspace(*one["times"]) if times is None else np.asarray(times, float)
    start, values = one["times"][0], fitted_values(experiment, alternative)
    named = {*(initial or ()), *(dose[0] for dose in doses or ())}
    if unknown := (changes.keys() - values.keys()) | (named - set(STATES)):
        raise KeyError(f"the model has no {', '.join(sorted(unknown))} to set")
    values |= changes
    first = dict(zip(STATES, initial_states(start, values))) | (initial or {})
    starts = {start: list(first.values())}
    if not (changes or initial) and doses is None:
        starts |= SYSTEMS[alternative].get("restarts", {}).get(experiment, {})
    if doses is None:
        factors = dose_factors(start, values)
        doses = [(DOSED[k], t, factors[k] * size, span) for k, t, size, span in one.get("doses", [])]
    if any(dose[1] < start for dose in doses):
        raise ValueError(f"a dose comes before the start, t = {start}")
    path = integrate(times, starts, values, [(*dose, 0)[:4] for dose in doses], alternative)
    with np.errstate(all="ignore"):
        observed = [observe(t, states, values) for t, states in zip(times, path)]
    columns = np.column_stack([times, path, np.reshape(observed, (len(times), len(OBSERVED)))])
    return dict(zip(["t", *STATES, *OBSERVED], columns.T))


def solve(times=None, experiment=0, **scenario):
    """Return the states, as (times, states). The keywords are those of `predict`."""
    found = predict(times, experiment, **scenario)
    return np.column_stack([found[state] for state in STATES])


def integrate(times, starts, values, doses, alternative):
    """Solve from one jump or bend to the next. A bolus comes just after its time."""
    path, state = np.full((len(times), len(STATES)), np.nan), None
    signals = {name: value for name, value in values.items() if isinstance(value, tuple)}
    cuts = {*starts, times.max(), *(t for own, _ in signals.values() for t in own)}
    cuts.update(t for _, begin, _, span in doses for t in (begin, begin + span))
    cuts = sorted(t for t in cuts if min(starts) <= t <= times.max())
    for start, end in zip(cuts, cuts[1:] + cuts[-1:]):
        if start in starts:
            state = path[times == start] = starts[start]
        if state is None or end == start:
            continue
        state, infused = np.array(state, float), np.zeros(len(STATES))
        for name, begin, amount, span in doses:
            if span == 0 and begin == start:
                state[STATES.index(name)] += amount
            elif begin <= (start + end) / 2 < begin + span:
                infused[STATES.index(name)] += amount / span
        now = values | {name: piece(signal, start) for name, signal in signals.items()}

        def field(t, states, now=now, infused=infused):
            return infused + rates(t, states, now, alternative)

        found = solve_ivp(field, (start, end), state, dense_output=True, **SOLVER)
        reached = (times > start) & (times <= found.t[-1])
        if reached.any():
            path[reached] = found.sol(times[reached]).T
        state = found.y[:, -1] if found.success else None
    return path


if __name__ == "__main__":
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["t", *STATES, *OBSERVED])
    for index, one in enumerate(EXPERIMENTS):
        rows = np.column_stack(list(predict(experiment=index).values())).tolist()
        writer.writerows(rows)
