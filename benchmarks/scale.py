"""Time and peak memory as the rows, experiments, members, states and equations grow.

    python benchmarks/scale.py [rows] [experiments] [members] [states] [equations]

Each is a whole process that reuses no result. The memory is that of the largest process.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml
from harness import CONFIGS, print_table

from hode.core.expression.parse import read_back
from hode.core.expression.text import readable

Case = tuple[str, str, dict]  # what it is, the command, and the config


def rows(_: Path) -> Iterator[Case]:
    for count in (10_000, 100_000):
        config = yaml.safe_load((CONFIGS / "lotka_volterra3d.yaml").read_text())
        config["truth"] |= {"time": {"stop": 9, "step": 9 / count}, "noise": 0.05}
        yield f"{count:,} rows", "run", config | {"data": {}}


def experiments(folder: Path) -> Iterator[Case]:
    """Eight points after an oral dose, and a rate of elimination for each subject."""
    model = {
        "equations": {"gut": "-ka*gut", "C": "ka*gut - ke*C"},
        "parameters": {
            "ka": {"guess": 1, "min": 0},
            "ke": {"guess": 0.1, "min": 0, "per_experiment": True},
        },
        "initial": {"gut": "dose", "C": 0},
        "start": 0,
        "observe": ["C"],
    }
    for count in (100, 1000):
        rng, subject = np.random.default_rng(0), np.arange(count).repeat(8)
        t = np.tile([0.5, 1, 2, 3, 5, 8, 12, 18], count) * rng.uniform(0.9, 1.1, 8 * count)
        dose, ke = rng.uniform(5, 15, count)[subject], rng.uniform(0.1, 0.3, count)[subject]
        level = dose * 1.5 / (1.5 - ke) * (np.exp(-ke * t) - np.exp(-1.5 * t))
        table = np.column_stack([subject, dose, t, level + 0.1 * rng.normal(size=len(t))])
        np.savetxt(folder / "trial.csv", table, "%.6g", ",", header="id,dose,t,C", comments="")
        yield (
            f"{count:,} experiments",
            "run",
            {"data": {"file": "trial.csv", "experiment": "id"}, "model": model},
        )


def members(_: Path) -> Iterator[Case]:
    config = yaml.safe_load((CONFIGS / "lorenz5d.yaml").read_text())
    for count in (10, 100):
        yield f"{count} members", "ensemble", config | {"ensemble": {"members": count}}


def states(_: Path) -> Iterator[Case]:
    """Ten masses on springs, with their positions measured and the first one's force unknown."""
    equations, initial = {}, {}
    for k in range(10):
        neighbours = " + ".join(f"x{j}" for j in (k - 1, k + 1) if 0 <= j < 10)
        equations |= {f"x{k}": f"v{k}", f"v{k}": f"{neighbours} - 2*x{k}"}
        initial |= {f"x{k}": float(np.cos(k * k)), f"v{k}": 0}
    truth = {"equations": equations | {"v0": "x1 - 2*x0 - 0.6*x0**3 - 0.3*v0"}, "initial": initial}
    model = {"equations": equations | {"v0": "x1 + force"}, "initial": initial}
    model |= {"unknown": {"force": ["x0", "v0"]}, "observe": [f"x{k}" for k in range(10)]}
    yield (
        "20 states",
        "run",
        {"truth": truth | {"time": {"stop": 12, "step": 0.15}, "noise": 0.01}, "model": model},
    )


def equations(_: Path) -> Iterator[Case]:
    """Lorenz's ring of 1996, which is chaotic, with nothing known and 3% noise."""
    for count in (5, 10, 20):
        x = [f"x{k}" for k in range(count)]
        rates = {
            x[k]: f"({x[(k + 1) % count]} - {x[k - 2]})*{x[k - 1]} - {x[k]} + 8"
            for k in range(count)
        }
        initial = dict(zip(x, np.random.default_rng(0).normal(2, 4, count).tolist(), strict=True))
        truth = {
            "equations": rates,
            "initial": initial,
            "time": {"stop": 8, "step": 0.025},
            "noise": 0.03,
        }
        yield f"{count} equations", "discover", {"truth": truth, "discover": {"variables": x}}


def measure(folder: Path, label: str, command: str, config: dict) -> list[str]:
    (folder / "study.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    call = [sys.executable, "-m", "hode", command, "study.yaml", "--json", "--quiet", "--fresh"]
    started = time.monotonic()
    with subprocess.Popen(call, cwd=folder, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        result, usage = json.loads(process.stdout.read()), os.wait4(process.pid, 0)[2]
    memory = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    found = [f"`{readable(read_back(law), 3)}`" for law in result.get("unknowns", {}).values()]
    found += [
        f"ka = {entry['value']:.4g}" for name, entry in result["parameters"].items() if name == "ka"
    ]
    if command == "discover":
        found = [result["verdict"], f"recovered: {result['truth']['recovered']}"]
    return [
        label,
        command,
        f"{time.monotonic() - started:.0f} s",
        f"{memory:.1f} GB",
        ", ".join(found),
    ]


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rows, experiments, members, states, equations)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as name:
        for part in sys.argv[1:] or parts:
            table = [measure(Path(name), *case) for case in parts[part](Path(name))]
            print_table(part, [["size", "command", "time", "memory", "found"], *table])
