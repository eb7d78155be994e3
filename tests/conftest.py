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
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}

    class Command:
        def start(self, *arguments, cwd, **variables):
            return subprocess.Popen(
                [sys.executable, "-m", "hode", *map(str, arguments)],
                cwd=cwd,
                env=environment | variables,
                text=True,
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
