"""Print how often `discover` finds a system of two states from the first alone, for docs/hidden.md.

    python benchmarks/latent.py [--noise 0.01 0.03] [--draws N] [--first N]

An answer is right if it follows the measured state from a start that hode has not seen, with the
best hidden start, and has at most one term more than the truth. The systems are from problems.py.
"""

import argparse
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
import sympy as sp
from harness import print_table
from problems import SYSTEMS
from scipy.integrate import odeint
from scipy.optimize import least_squares

import hode

ROWS = 120
FOLLOWS = 0.97  # R² from the unseen start
COLUMNS = ("right", "and `determined`", "among the alternatives only", "`determined` but wrong")


def solution(rates: Mapping[str, sp.Expr], start: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the states, as (times, states). They are huge where the solver fails."""
    field = sp.lambdify([sp.symbols(list(rates)), sp.Symbol("t")], list(rates.values()))
    with np.errstate(all="ignore"):
        path, report = odeint(field, start, times, rtol=1e-9, atol=1e-11, full_output=True)
    solved = report["message"] == "Integration successful." and np.isfinite(path).all()
    return path if solved else np.full_like(path, 1e6)


def follows(system: hode.Result, unseen: np.ndarray, times: np.ndarray) -> bool:
    """Whether some hidden start makes a system follow the measured state of another record."""
    rates, start = system.equations, [system.initial[state].value for state in ("x", "h")]
    visited = solution(rates, np.array(start), times)[:, 1]

    def misses(hidden: np.ndarray, rows: int) -> np.ndarray:
        path = solution(rates, np.r_[unseen[0], hidden * visited.std()], times[:rows])
        return (path[:, 0] - unseen[:rows]) / unseen.std()

    for guess in np.quantile(visited, [[0.5], [0.1], [0.9]]) / (visited.std() or 1.0):
        for rows in (ROWS // 10, ROWS // 3, ROWS):
            guess = least_squares(misses, guess, args=(rows,), diff_step=1e-5, max_nfev=15).x
        if np.mean(misses(guess, ROWS) ** 2) < 1 - FOLLOWS:
            return True
    return False


def scored(job: tuple[float, str, int]) -> list[bool]:
    """Return the marks in the `COLUMNS` for a noise level, a system and a seed, and log them."""
    noise, name, seed = job
    system = SYSTEMS[name]
    true = {
        state: sum(value * sp.sympify(term) for term, value in terms.items())
        for state, terms in system.terms.items()
    }
    rng, times = np.random.default_rng(seed), np.linspace(0, system.end, ROWS)
    starts = np.array(system.start) * [[1, 1], [0.6, 1.6]] * rng.lognormal(0, 0.1, (2, 2))
    seen, unseen = (solution(true, start, times)[:, 0] for start in starts)
    table = pd.DataFrame({"t": times, "x": rng.normal(seen, noise * seen.std())})
    config = {"seed": seed, "data": {"time": "t"}, "discover": {"variables": "x", "hidden": "h"}}
    result = hode.run(config, data=table, jobs=1, cache=True)

    def is_short(found: hode.Result) -> bool:
        terms = sum(len(sp.Add.make_args(sp.expand(x))) for x in found.equations.values())
        return terms <= 1 + sum(map(len, system.terms.values()))

    general, sure = follows(result, unseen, times), result.verdict == "determined"
    right, others = general and is_short(result), filter(is_short, result.alternatives)
    listed = not right and any(follows(one, unseen, times) for one in others)
    marks = [right, right and sure, listed, sure and not general]
    print(*job, *map(int, marks), result.equations, file=sys.stderr, flush=True)
    return marks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--noise", type=float, nargs="+", default=[0.003, 0.01, 0.03, 0.1])
    parser.add_argument("--draws", type=int, default=1, help="of each system")
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options, rows = parser.parse_args(), []
    names = [name for name, system in SYSTEMS.items() if len(system.start) == 2]
    seeds = range(options.first, options.first + options.draws)
    for noise in options.noise:
        with ThreadPoolExecutor(options.jobs) as pool:
            marks = list(pool.map(scored, product([noise], names, seeds)))
        rows.append([f"{noise:.1%}", *map(str, np.sum(marks, axis=0))])
    print_table(f"Of {len(names) * len(seeds)} runs", [["noise", *COLUMNS], *rows])


if __name__ == "__main__":
    main()
