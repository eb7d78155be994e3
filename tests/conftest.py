import os
import subprocess
import sys

import pytest
from hypothesis import settings

settings.register_profile("hode", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("hode")


@pytest.fixture(scope="session")
def hode(tmp_path_factory):
    """Runs the real command in a process of its own, with a compilation cache of its own."""
    # The workers of pytest-xdist share it.
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"

    class Command:
        environment = os.environ | {"XDG_CACHE_HOME": str(cache)}

        def start(self, *arguments, cwd, **variables):
            # The tests already fill the cores.
            if arguments[0] not in ("check", "init", "runs") and "--jobs" not in arguments:
                arguments += ("--jobs", 1)
            return subprocess.Popen(
                [sys.executable, "-m", "hode", *map(str, arguments)],
                cwd=cwd,
                env=self.environment | variables,
                text=True,
                start_new_session=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )

        def __call__(self, *arguments, cwd, status=0, **variables):
            process = self.start(*arguments, cwd=cwd, **variables)
            out, err = process.communicate()
            assert process.returncode == status, err
            assert "Traceback" not in err
            return subprocess.CompletedProcess(arguments, status, out, err)

    return Command()
