"""Stands in for PySR in tests of the child process. MOCK_PYSR says how it behaves."""

import os
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

BEHAVIOUR = os.environ.get("MOCK_PYSR", "")
if BEHAVIOUR == "offline":
    raise OSError("Julia cannot be downloaded")
compiled = False


class PySRRegressor:
    def __init__(self, timeout_in_seconds, verbosity, **_):
        self.limit, self.warming_up = timeout_in_seconds, not verbosity

    def fit(self, table, target):
        """A linear regression."""
        global compiled
        if BEHAVIOUR == "compiles" and not compiled:
            time.sleep(1.2 * self.limit)
        compiled = True
        if self.warming_up:
            return
        Path(os.environ["MOCK_PYSR_PID"]).write_text(str(os.getpid()))
        started = time.monotonic()
        print("Progress: 1 / 4 total iterations (25.000%)", flush=True)
        while BEHAVIOUR == "endless" and time.monotonic() - started < self.limit:
            print("Progress: 2 / 4 total iterations (50.000%)", flush=True)
            time.sleep(0.05)
        while BEHAVIOUR == "silent":
            time.sleep(1)
        if BEHAVIOUR == "crash":
            os._exit(139)
        weights = np.linalg.lstsq(table, target)[0]
        linear = " + ".join(f"(x{i} * {float(weight)!r})" for i, weight in enumerate(weights))
        rows = [
            SimpleNamespace(complexity=1, loss=target.var(), equation=repr(float(target.mean()))),
            SimpleNamespace(complexity=7, loss=np.var(table @ weights - target), equation=linear),
        ]
        self.equations_ = SimpleNamespace(itertuples=lambda: rows)
