"""CPU time on random noisy problems: whole commands, and a repeated fit from Python against SciPy.

    python benchmarks/noisy.py [--count N] [--first K] [--against COMMAND]

Each task starts from an empty cache of compiled code, and no result is reused. `--against` names
another hode, such as that of an earlier release, which runs each problem after this one.
"""

import argparse
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import sympy as sp
import yaml
from harness import print_table
from problems import RandomProblem
from scipy.integrate import odeint
from scipy.optimize import least_squares

import hode


def cpu_seconds(command: list[str], problem: RandomProblem, folder: Path) -> float:
    folder.mkdir(exist_ok=True)
    config = problem.config()
    config["data"]["file"] = "table.csv"
    problem.table.to_csv(folder / "table.csv", index=False)
    (folder / "study.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run(
        [*command, "run", "study.yaml", "--fresh", "--quiet"],
        cwd=folder,
        env=os.environ | {"XDG_CACHE_HOME": str(folder)},
        capture_output=True,
        check=True,
    )
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def whole_commands(numbers: range, against: str | None) -> Iterator[list[str]]:
    commands = [[sys.executable, "-m", "hode"], *([shlex.split(against)] if against else [])]
    yield ["task", "the first run", "median", "mean", *(["the other's mean"] if against else [])]
    for task in ("parameters", "discover", "hidden"):
        with tempfile.TemporaryDirectory() as folder:
            rows = [
                [cpu_seconds(one, problem, Path(folder, str(k))) for k, one in enumerate(commands)]
                for problem in (RandomProblem(task, number) for number in numbers)
            ]
        ours, *others = np.transpose(rows)
        times = [f"{seconds:.1f} s" for seconds in (ours[0], np.median(ours), ours.mean())]
        yield [task, *times, *(f"{x.mean():.1f} s ({ours.mean() / x.mean():.2f})" for x in others)]


def scipy_seconds(model: dict, table: pd.DataFrame) -> float:
    """Time least squares around LSODA from the guesses, with no errors, bands or noise model."""
    states, names = list(model["equations"]), list(model["parameters"])
    arguments = [sp.symbols(states), sp.Dummy(), sp.symbols(names)]
    rates = sp.lambdify(arguments, list(map(sp.sympify, model["equations"].values())))
    times, data = table["t"].to_numpy() - table["t"][0], table[states].to_numpy()
    guesses, sizes = np.array([model["parameters"][n]["guess"] for n in names]), data.std(axis=0)

    def misses(scaled: np.ndarray) -> np.ndarray:
        start, logs = np.split(scaled, [len(states)])
        path = odeint(rates, start * sizes, times, (guesses * np.exp(logs),), atol=1e-9 * sizes)
        return np.nan_to_num((path - data) / sizes, nan=1e3).ravel()

    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):  # of trial steps that cannot be solved
        least_squares(misses, np.r_[data[0] / sizes, np.zeros(len(names))])
    return time.perf_counter() - started


def from_python(numbers: range) -> Iterator[list[str]]:
    rows = []
    for problem in (RandomProblem("parameters", number) for number in numbers):
        config, table = problem.config() | {"ensemble": {"members": 1}}, problem.table
        hode.run(config, data=table.iloc[:-1])
        started = time.perf_counter()
        hode.run(config, data=table)
        rows.append([time.perf_counter() - started, scipy_seconds(config["model"], table)])
    ours, plain = np.transpose(rows)
    yield ["`hode.run`", "SciPy", "ratio"]
    yield [
        f"{np.median(ours):.2f} s",
        f"{np.median(plain):.2f} s",
        f"{np.median(ours / plain):.1f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=24)
    parser.add_argument("--against", metavar="COMMAND")
    options = parser.parse_args()
    chosen = range(options.first, options.first + options.count)
    print_table("CPU time of hode run", whole_commands(chosen, options.against))
    print_table("A second fit of a model from one start: medians", from_python(chosen))
