"""The child process that runs PySR. It is a script, and PySR's Python need not have hode.

Each line on standard input is a request in JSON. Each reply is a line that starts with `MARK`,
among whatever Julia prints. It ends with its input, or at its next line of progress once nobody
reads its output.
"""

import json
import os
import sys
import time
import traceback
from importlib import metadata
from typing import Any

MARK = "@hode "
_BRIEF = {"niterations": 1, "populations": 1, "verbosity": 0}

_compiled: list[list] = []


def arguments(version: str, request: dict) -> dict:
    """Return the arguments of `PySRRegressor`, for a serial search, since only that repeats."""
    old = int(version.split(".")[0]) < 1
    return {
        **request["options"],
        **({"procs": 0, "multithreading": False} if old else {"parallelism": "serial"}),
        "random_state": request["seed"],
        "deterministic": True,
        "batching": False,
        "precision": 64,
        "print_precision": 17,
        "progress": False,  # lines of text, and no bar
        "verbosity": 1,
        "temp_equation_file": True,
        "tempdir": os.curdir,
        "update": False,
    }


def _start(version: str) -> dict:
    """Start Julia, and return an empty reply."""
    import pysr

    if version.startswith("0.16."):  # later versions start Julia on import
        pysr.julia_helpers._load_backend(pysr.julia_helpers.init_julia())
    return {}


def _fit(version: str, request: dict) -> dict:
    """Run one search, and return its equations and the seconds that it took."""
    import numpy as np
    import pysr

    data, options = (
        (np.array(request["inputs"]).T, np.array(request["target"])),
        arguments(version, request),
    )
    if (operators := [options["binary_operators"], options["unary_operators"]]) not in _compiled:
        # Julia compiles in the first search with some operators, which is no part of its time.
        pysr.PySRRegressor(**options | _BRIEF).fit(*data)
        _compiled.append(operators)
    started = time.monotonic()
    regressor = pysr.PySRRegressor(**options)
    regressor.fit(*data)
    rows = [
        [int(row.complexity), float(row.loss), str(row.equation)]
        for row in regressor.equations_.itertuples()
    ]
    return {"rows": rows, "seconds": time.monotonic() - started}


def _reply(content: dict[str, Any]) -> None:
    """Write a reply on a marked line of its own."""
    sys.stdout.write(f"\n{MARK}{json.dumps(content)}\n")
    sys.stdout.flush()


def main() -> None:
    """Report PySR's version, and then answer requests until the input ends or one fails."""
    # Julia watches standard input for a key that stops the search, and would eat the requests.
    requests = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(sys.argv[1])  # PySR writes to the working directory
    try:
        version = metadata.version("pysr")
        _reply({"version": version})
        for line in requests:
            request = json.loads(line)
            _reply(_fit(version, request) if request else _start(version))
    except Exception as error:
        traceback.print_exc()
        _reply({"error": f"{type(error).__name__}: {str(error).strip()[:300]}"})


if __name__ == "__main__":
    main()
