"""Simulated populations: whether intervals cover, which law is found, and how the time grows.

    python benchmarks/population.py [coverage] [laws] [scale] [--draws N] [--first SEED]

A drug is taken by mouth, at four doses. It is measured with 15% noise, down to a limit.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
import yaml
from harness import print_table
from scipy.integrate import odeint

import hode

TYPICAL = {"ka": 1.2, "k": 0.15, "V": 30.0}
SPREADS = {"ka": 0.4, "k": 0.3, "V": 0.2}
RICH = np.array([0.5, 1, 2, 4, 6, 9, 12, 18, 24, 36])
LAWS: dict[str, Callable] = {
    "linear": lambda c, k: k * c,
    "saturable": lambda c, k: 10 * k * c / (5 + c),
    "second order": lambda c, k: 0.1 * k * c**2,
}
DATA = {"experiment": "id"}
KNOWN = {
    "equations": {"gut": "-ka*gut", "C": "ka*gut/V - k*C"},
    "parameters": {
        n: {"guess": x, "population": "lognormal"} for n, x in [("ka", 2), ("k", 0.1), ("V", 20)]
    },
    "initial": {"gut": "dose", "C": 0},
    "start": 0,
    "observe": ["C"],
}
LEARNED = KNOWN | {
    "equations": {"gut": "-ka*gut", "C": "ka*gut/V - loss"},
    "parameters": {name: KNOWN["parameters"][name] for name in ("ka", "V")},
    "unknown": {"loss": {"of": ["C"], "never": "negative", "zero_when": ["C"], "population": True}},
}


def study(seed: int, subjects: int, samples: int, law: str = "linear") -> pd.DataFrame:
    rng, rows = np.random.default_rng(seed), []
    for subject in range(subjects):
        ka, k, volume = (TYPICAL[n] * np.exp(SPREADS[n] * rng.normal()) for n in TYPICAL)

        def rates(x: np.ndarray, _: float, ka=ka, k=k, volume=volume) -> list[float]:
            return [-ka * x[0], ka * x[0] / volume - LAWS[law](x[1], k)]

        dose, times = 100 * 2 ** (subject % 4), np.sort(rng.choice(RICH, samples, replace=False))
        level = odeint(rates, [dose, 0], [0, *times], rtol=1e-9, atol=1e-12)[1:, 1]
        level *= 1 + 0.15 * rng.normal(size=samples)
        cells = (f"{x:.4g}" if x >= 0.2 else "<0.2" for x in level)
        rows += [(subject, dose, t, cell) for t, cell in zip(times, cells, strict=True)]
    return pd.DataFrame(rows, columns=["id", "dose", "t", "C"])


def coverage(seeds: range) -> Iterator[list[str]]:
    yield ["Design", "Typical values", "Spreads", "Spreads set to 0", "`determined`"]
    for subjects, samples in ((12, 10), (60, 3)):
        typical, spreads, zeros, sure = [], [], [], []
        for seed in seeds:
            config = {"data": DATA, "model": KNOWN, "ensemble": {"members": 1}}
            result = hode.run(config, data=study(seed, subjects, samples))
            sure.append(result.verdict == "determined")
            for name, x in result.parameters.items():
                typical.append(abs(np.log(x.value / TYPICAL[name])) < 1.96 * x.stderr / x.value)
                zeros.append(not x.sd)
                if x.sd:
                    spreads.append(abs(np.log(x.sd / SPREADS[name])) < 1.96 * x.sd_stderr / x.sd)
        shares = (f"{np.mean(x):.0%}" for x in (typical, spreads, zeros, sure))
        yield [f"{subjects} subjects of {samples} samples", *shares]


def laws(seeds: range) -> Iterator[list[str]]:
    yield ["Law", "Found", "`determined`", "Wrong and `determined`", "Median time"]
    c = sympy.Symbol("C")
    for name, law in LAWS.items():
        outcomes = []
        for seed in seeds:
            started = time.monotonic()
            result = hode.run({"data": DATA, "model": LEARNED}, data=study(seed, 16, 10, name))
            found, true = result.unknowns["loss"], law(c, TYPICAL["k"])
            print(name, seed, result.verdict, found, file=sys.stderr)
            exact = _shape(found) == _shape(true)
            sure = result.verdict == "determined"
            outcomes.append([exact, sure, sure and not exact, time.monotonic() - started])
        *counts, seconds = np.transpose(outcomes)
        yield [name, *(f"{x.sum():.0f} of {len(x)}" for x in counts), f"{np.median(seconds):.0f} s"]


def _shape(law: sympy.Expr) -> list[list[tuple[int, ...]]] | None:
    """The powers in the numerator and the denominator of a rational law."""
    if not law.is_rational_function():
        return None
    return [sympy.Poly(part, *law.free_symbols).monoms() for part in law.as_numer_denom()]


def scale(seeds: range) -> Iterator[list[str]]:
    yield ["Subjects", "Time of `hode run`", "For each subject"]
    with tempfile.TemporaryDirectory() as folder:
        config = {"data": DATA | {"file": "study.csv"}, "model": KNOWN}
        Path(folder, "study.yaml").write_text(yaml.safe_dump(config))
        for subjects in (30, 100, 300, 1000):
            study(seeds[0], subjects, 6).to_csv(Path(folder, "study.csv"), index=False)
            call, started = (
                [sys.executable, "-m", "hode", "run", "study.yaml", "--json"],
                time.monotonic(),
            )
            done = subprocess.run(call, cwd=folder, stdout=subprocess.PIPE, check=True)
            seconds, k = time.monotonic() - started, json.loads(done.stdout)["parameters"]["k"]
            assert abs(k["value"] - TYPICAL["k"]) < 4 * k["stderr"]
            yield [f"{subjects:,}", f"{seconds:.0f} s", f"{seconds / subjects:.2g} s"]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (coverage, laws, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--draws", type=int)
    parser.add_argument("--first", type=int, default=0)
    options = parser.parse_args()
    for name in options.parts:
        draws = options.draws or (40 if name == "coverage" else 4)
        print_table(name, parts[name](range(options.first, options.first + draws)))
