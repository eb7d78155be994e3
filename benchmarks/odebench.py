"""Print how often `discover` recovers the systems of a file, under the protocol of ODEBench.

    python benchmarks/odebench.py SYSTEMS.yaml [--noise 0 0.05] [--seed N] [--ids ID ...]

The file lists systems with their constants written out, and two initial conditions for each:

    - id: 27
      equations: {x: x*(1.84 - 1.45*y), y: -y*(3.0 - 1.62*x)}
      initial: [[8.3, 3.4], [0.4, 0.65]]

hode gets 150 points on [0, 10] from the first, times 1 + noise * N(0, 1), and only the names of the
variables. The second is the unseen start (d'Ascoli et al., "ODEFormer", 2024).
"""

import argparse
import os
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sympy as sp
import yaml
from harness import print_table
from scipy.integrate import odeint
from scipy.optimize import linear_sum_assignment

import hode
from hode.core.expression.parse import parse
from hode.core.expression.symbolic import to_sympy

TIMES = np.linspace(0, 10, 150)
FOLLOWS = 0.9  # R², with each state weighted by its variance
SAME_COEFFICIENT, SAME_SHAPE = 0.25, 0.05  # relative, for one term
SAME_FUNCTION, LONGER = 0.005, 2  # for another spelling, which may have so many more operations
COLUMNS = ("follows", "from an unseen start", "true terms", "and `determined`", "wrong")

Equations = Mapping[str, sp.Expr]


def solution(equations: Equations, start: np.ndarray) -> np.ndarray:
    """Return the states at `TIMES`, as (times, states). Where the solver fails, they are NaN."""
    field = sp.lambdify([sp.symbols(list(equations)), sp.Symbol("t")], list(equations.values()))
    with np.errstate(all="ignore"):
        path, report = odeint(field, start, TIMES, rtol=1e-11, atol=1e-12, full_output=True)
    return path if report["message"] == "Integration successful." else np.nan * path


def follows(equations: Equations, truth: np.ndarray) -> bool:
    """Whether the equations follow a true trajectory from its start."""
    misses = solution(equations, truth[0]) - truth
    return bool(np.sum(misses**2) < (1 - FOLLOWS) * np.sum((truth - truth.mean(axis=0)) ** 2))


@np.errstate(all="ignore")
def is_true(found: sp.Expr, true: sp.Expr, points: pd.DataFrame) -> bool:
    """Whether an equation has the true terms, or is the true function in another short spelling.

    They are compared at `points`, which lie off the trajectory.
    """

    def values(expression: sp.Expr) -> np.ndarray:
        return sp.lambdify(sp.symbols(list(points)), expression)(*points.T.values) + 0 * points.t

    def distance(ours: np.ndarray, theirs: np.ndarray) -> float:
        return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))

    def match(ours: sp.Expr, theirs: sp.Expr) -> bool:
        x, y = values(ours), values(theirs)
        scale, shape = x @ y / (y @ y), 1e-6 if theirs.is_polynomial() else SAME_SHAPE
        return abs(scale - 1) <= SAME_COEFFICIENT and distance(x, scale * y) <= shape

    points = points[np.isfinite(values(true))]
    ours, theirs = (sp.Add.make_args(sp.expand(one)) for one in (found, true))
    pairs = np.array([[match(a, b) for b in theirs] for a in ours])
    if len(ours) == len(theirs) and pairs[linear_sum_assignment(pairs, maximize=True)].all():
        return True
    respelt = not found.is_polynomial() and found.count_ops() <= true.count_ops() + LONGER
    return respelt and distance(values(found), values(true)) <= SAME_FUNCTION


def scored(noise: float, seed: int, system: Mapping[str, Any]) -> list[bool]:
    """Return one system's marks in the `COLUMNS`, and log them with the equations."""
    true = {state: to_sympy(parse(str(text))) for state, text in system["equations"].items()}
    seen, unseen = (solution(true, np.array(start, float)) for start in system["initial"])
    rng = np.random.default_rng([seed, system["id"]])
    table = pd.DataFrame(seen * rng.normal(1, noise, seen.shape), columns=list(true))
    config = {"seed": seed, "data": {"time": "t"}, "discover": {"variables": list(true)}}
    result = hode.run(config, data=table.assign(t=TIMES), jobs=1, cache=True)
    found, visited = {state: result.equations[state] for state in true}, np.vstack([seen, unseen])
    box = rng.uniform(visited.min(axis=0), visited.max(axis=0), (500, len(true)))
    points = pd.DataFrame(box, columns=list(true)).assign(t=rng.uniform(0, TIMES[-1], len(box)))
    exact = all(is_true(found[state], true[state], points) for state in true)
    general, sure = follows(found, unseen), result.verdict == "determined"
    marks = [follows(found, seen), general, exact, exact and sure, sure and not (exact or general)]
    print(system["id"], *map(int, marks), found, file=sys.stderr, flush=True)
    return marks


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("systems", type=Path)
    parser.add_argument("--noise", type=float, nargs="+", default=[0.0, 0.05])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--ids", type=int, nargs="+")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    listed = yaml.safe_load(options.systems.read_text(encoding="utf-8"))
    systems = [one for one in listed if not options.ids or one["id"] in options.ids]
    rows = []
    for noise in options.noise:
        with ThreadPoolExecutor(options.jobs) as pool:
            marks = list(pool.map(partial(scored, noise, options.seed), systems))
        rows.append([f"{noise:.0%}", *(f"{share:.0%}" for share in np.mean(marks, axis=0))])
    print_table(f"{len(systems)} systems", [["noise", *COLUMNS], *rows])


if __name__ == "__main__":
    main()
