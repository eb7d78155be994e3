"""Print how often each verdict is right, and how well intervals cover, for docs/noise.md.

    python benchmarks/trust.py [TASK ...] [--first N] [--count N]

Problems come from problems.py. Judge a change to the method on numbers that you have not looked at.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd
from harness import print_table
from problems import NOISES, TASKS, RandomProblem

import hode

VERDICTS = ("determined", "ambiguous", "approximate", "poor-fit")


def solved(problem: RandomProblem) -> dict[str, Any]:
    """Return the scores of hode's answer, and log them."""
    row = problem.scored(hode.run(problem.config(), data=problem.table, jobs=1, cache=True))
    print(problem.task, problem.number, problem.name, *row.values(), file=sys.stderr, flush=True)
    return row


def summary(label: str, rows: pd.DataFrame) -> list[str]:
    """Return the count of each verdict with those that have the true terms, and the coverage."""
    each = (rows[rows.verdict == verdict] for verdict in VERDICTS)
    counts = [f"{len(own)} ({own.true.sum()})" if len(own) else "0" for own in each]
    shares = [f"{rows[key].mean():.0%}" for key in ("listed", "covered", "banded") if key in rows]
    return [label, *counts, *shares]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=TASKS, help=", ".join(TASKS))
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=66)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    for task in options.tasks:
        problems = [RandomProblem(task, options.first + k) for k in range(options.count)]
        with ThreadPoolExecutor(options.jobs) as pool:
            rows = pd.DataFrame(pool.map(solved, problems))
        header = ["noise", *VERDICTS, *rows.columns[3:]]
        by_noise = [summary(noise, rows[rows.noise == noise]) for noise in NOISES]
        print_table(f"{task}: runs (true)", [header, *by_noise, summary("all", rows)])


if __name__ == "__main__":
    main()
