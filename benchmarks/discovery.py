"""Print the tables of docs/discover-results.md.

    python benchmarks/discovery.py recovery | fields | scale | epde PYTHON

`recovery` runs the two examples under noise. `fields` runs PDEs with each flaw of measurement.
`scale` runs fields of growing size. `epde` times the search beside that of EPDE 1.2.17, for which
PYTHON is a Python that can import it.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from field_problems import FLAWS, SYSTEMS, write
from harness import caller, print_table

from hode import run
from hode.core.expression.parse import parse, read_back
from hode.core.expression.text import readable
from hode.core.expression.tree import names
from hode.core.laws.canonical import expand
from hode.core.report.recovery import coefficient_error

HERE = Path(__file__).parent
HODE = [sys.executable, "-m", "hode"]
DRAWS = 3
NOISE = {"hunter_prey": (0, 5, 20), "burgers": (0, 5, 20, 50)}
# The example, its times, population, terms, orders of derivatives, and whether it has waves.
RACES = [("hunter_prey", 150, 12, 3, "1", True), ("burgers", 101, 8, 5, "1,3", False)]
ITERATIONS = 10
FIELD_NOISE, FIELD_SEED = 0.05, 10
GRIDS = [(250, 50, 50), (250, 100, 100), (250, 200, 200), (40, 63, 63, 63)]


def recovery(folder: Path) -> Iterator[list[str]]:
    hode = caller(f"--runs={folder}", "--quiet")
    yield ["example", "noise", "recovered", "determined", "determined but wrong", "error"]
    for name, levels in NOISE.items():
        for level in levels:
            settings = [(f"truth.noise={level}%", f"seed={seed}") for seed in range(DRAWS)]
            results = [hode("discover", name, *own) for own in settings]
            errors = [r["truth"]["coefficient_error"] for r in results if r["truth"]["recovered"]]
            sure = [r["truth"]["recovered"] for r in results if r["verdict"] == "determined"]
            counts = f"{len(errors)} of {DRAWS}", str(len(sure)), str(sure.count(False))
            yield [name, f"{level}%", *counts, f"{statistics.median(errors):.1e}" if errors else ""]


def fields(folder: Path) -> Iterator[list[str]]:
    """Whole runs with the forecast. Covered are the numbers within two standard errors."""
    yield [
        "flaw",
        "true terms",
        "determined",
        "determined but wrong",
        "error",
        "covered",
        "seconds",
    ]
    for flaw in FLAWS:
        errors, sure, covered, started = [], [], [], time.monotonic()
        for name, system in SYSTEMS.items():
            result = run(write(name, flaw, FIELD_NOISE, FIELD_SEED, folder / "field.npz"), jobs=1)
            state, text = list(system.equations.items())[-1]
            trees, rng = (result.rates[state], parse(text)), np.random.default_rng(0)
            points = {one: rng.uniform(0.5, 3, 100) for tree in trees for one in names(tree)}
            if is_true := (error := coefficient_error(*trees, points)) < 1:
                [law] = result.coefficients.values()
                pairs = zip(law, expand(trees[1]) or (), strict=True)
                covered += [abs(x.value - true.coefficient) < 2 * x.stderr for x, true in pairs]
                errors.append(error)
            sure += [is_true] if result.verdict == "determined" else []
        counts = f"{len(errors)} of {len(SYSTEMS)}", str(len(sure)), str(sure.count(False))
        shares = f"{statistics.median(errors):.1%}", f"{statistics.mean(covered):.0%}"
        yield [flaw, *counts, *shares, f"{(time.monotonic() - started) / len(SYSTEMS):.0f}"]


def scale(folder: Path) -> Iterator[list[str]]:
    """Drifting, spreading waves with 5% noise. Whole runs, with the forecast and the report."""
    yield ["grid", "points", "seconds", "for each million", "memory", "equation"]
    for shape in GRIDS:
        space = list("xyz"[: len(shape) - 1])
        axes = {"t": np.linspace(0, 2, shape[0])}
        axes |= {a: 2 * np.pi * np.arange(n) / n for a, n in zip(space, shape[1:], strict=True)}
        t, *grids = np.meshgrid(*axes.values(), indexing="ij", sparse=True)
        rng, u = np.random.default_rng(0), np.zeros(shape)
        for k in rng.integers(-4, 5, (12, len(space))):
            phase = sum(a * x for a, x in zip(k, grids, strict=True)) + rng.uniform(0, 7)
            u += np.exp(-0.05 * (k @ k) * t) * np.sin(phase - 0.7 * k[0] * t)
        np.savez(folder / "field.npz", u=u + 0.05 * u.std() * rng.normal(size=shape), **axes)
        data = {"file": "field.npz", "space": space, "axes": list(axes)}
        (folder / "field.yaml").write_text(
            json.dumps({"data": data, "discover": {"variables": "u"}})
        )
        call, started = [*HODE, "run", "field.yaml", "--json", "--quiet"], time.monotonic()
        process = subprocess.Popen(call, cwd=folder, stdout=subprocess.PIPE)
        assert process.stdout is not None
        result = json.load(process.stdout)
        memory = os.wait4(process.pid, 0)[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        seconds, millions = time.monotonic() - started, u.size / 1e6
        numbers = f"{millions:.1f} million", f"{seconds:.0f}", f"{seconds / millions:.1f}"
        yield [" × ".join(map(str, shape)), *numbers, f"{memory / 1e9:.1f} GB", _short(result)]


def epde(folder: Path, python: str) -> Iterator[list[str]]:
    """Medians of three. Ours is the evolution's time in the log, with its derivatives."""
    hode = caller(f"--runs={folder}", "--quiet")
    yield ["system", "EPDE", "hode", "ratio"]
    for name, rows, population, terms, orders, waves in RACES:
        made = Path(hode("simulate", name, "truth.noise=0")["run"])
        if (made / "simulated.npz").exists():
            arrays = dict(np.load(made / "simulated.npz"))
        else:
            table = np.genfromtxt(made / "simulated.csv", delimiter=",", names=True)[:rows]
            arrays = {column: table[column] for column in table.dtype.names}
        np.savez(folder / "race.npz", **arrays)
        sizes = [str(number) for number in (population, ITERATIONS, terms, orders, waves)]
        call = [python, str(HERE / "epde_search.py"), str(folder / "race.npz"), *sizes]
        settings = ["method=paper", "truth.noise=0", f"data.train=[0,{arrays['t'][-1]}]"]
        settings += [f"discover.population={population}", f"discover.iterations={ITERATIONS}"]
        settings += [f"discover.terms={terms}", "discover.space_order=3", "discover.rounds=0"]
        theirs, ours = [], []
        for seed in range(3):
            done = subprocess.run(call, capture_output=True, text=True, cwd=folder, check=True)
            theirs.append(float(done.stdout.split()[-1]))
            log = Path(hode("discover", name, *settings, f"seed={seed}")["run"], "log.txt")
            [line] = (line for line in log.read_text().splitlines() if "Evolving systems" in line)
            ours.append(float(line.split()[-2]))
        slow, fast = statistics.median(theirs), statistics.median(ours)
        yield [name, f"{slow:.1f} s", f"{fast:.2f} s", f"{slow / fast:.0f}"]


def _short(result: dict[str, Any]) -> str:
    return f"`{readable(read_back(result['equations']['u']), 3)}`"


def main() -> None:
    parts: dict[str, Any] = {"recovery": recovery, "fields": fields, "scale": scale, "epde": epde}
    part, *arguments = sys.argv[1:] or [""]
    if part not in parts or len(arguments) != (part == "epde"):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        print_table(part, parts[part](Path(folder), *arguments))


if __name__ == "__main__":
    main()
