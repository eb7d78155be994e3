"""Time `hode run` on the paper's two systems, beside the paper's training alone.

    python benchmarks/speed.py

Each is a whole process that reuses no results. Cold means that no compiled code is cached.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONFIGS = Path(__file__).parent.parent / "configs"


def seconds(folder: Path, *arguments: str) -> float:
    call = [sys.executable, "-m", "hode", *arguments, "--fresh", "--quiet", f"--runs={folder}"]
    environment, started = os.environ | {"XDG_CACHE_HOME": str(folder)}, time.monotonic()
    subprocess.run(call, env=environment, stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - started


def main() -> None:
    print("| system | paper's ensemble, cold | run, cold | run, warm |\n|---|---|---|---|")
    for name in ("lotka_volterra3d", "lorenz5d"):
        config = str(CONFIGS / f"{name}.yaml")
        with tempfile.TemporaryDirectory() as folder:
            paper = seconds(Path(folder, "paper"), "ensemble", config, "--set=method=paper")
            ours = [seconds(Path(folder, "default"), "run", config) for _ in range(2)]
        cells = " | ".join(f"{taken:.0f} s ({taken / paper:.2f})" for taken in ours)
        print(f"| {name} | {paper:.0f} s | {cells} |", flush=True)


if __name__ == "__main__":
    main()
