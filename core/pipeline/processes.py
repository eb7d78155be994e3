"""Other processes that take whole tasks: this machine's, or the workers of a Dask scheduler."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from hode.core.errors import ComputationError, InputError
from hode.core.pipeline.provenance import code, versions

_CONNECT_SECONDS = 20


def made_with() -> dict[str, str]:
    """Return the versions of the packages, and a digest of hode's own code."""
    return versions() | {"code": code()}


class Task(NamedTuple):
    """Work for another process."""

    work: bytes  # pickled
    expected: dict[str, str]  # the versions of the process that sends it
    cache: bool

    def perform(self, item: Any) -> Any:
        """Do the work, unless other code here would give results that nobody could repeat."""
        ours = made_with()
        for name in self.expected | ours:
            there, here = (versions.get(name, "missing") for versions in (ours, self.expected))
            if there != here:
                cause = f"a worker's {name} is {there}, and here it is {here}"
                raise ComputationError(f"{cause}; install the same")
        from hode.core.pipeline.setup import prepare_process  # it imports JAX

        prepare_process(self.cache)
        return pickle.loads(self.work)(item)


def was_lost(error: Exception) -> bool:
    """Whether a task failed because a process did. Dask's errors are known by name alone."""
    of_dask = "KilledWorker", "ClosedClientError", "CommClosedError", "FutureCancelledError"
    return isinstance(error, BrokenExecutor | CancelledError) or type(error).__name__ in of_dask


@contextmanager
def scheduler(address: str) -> Iterator[Executor]:
    """Yield the pool of a Dask scheduler, which repeats the tasks of a worker that dies."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'hode[cluster]'") from None
    where = {"scheduler_file": address} if address.endswith(".json") else {"address": address}
    if "scheduler_file" in where and not Path(address).is_file():
        raise InputError(f"--scheduler {address}: there is no such file")
    try:
        client = Client(**where, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: no scheduler answers ({error})") from None
    # Dask logs tracebacks when its scheduler dies, which the failure of the tasks already reports.
    logging.disable(logging.CRITICAL)
    try:
        with client:
            yield client.get_executor(pure=False)
    finally:
        logging.disable(logging.NOTSET)


def can_fork() -> bool:
    """Whether this is Linux, and no other thread could leave a lock held in a fork."""
    with suppress(OSError):
        return len(list(Path("/proc/self/task").iterdir())) == 1
    return False


@contextmanager
def processes(count: int, fork: bool = False) -> Iterator[Executor]:
    """Yield a pool that ignores Ctrl-C, and ends with this block or with this process.

    With `fork`, its processes start at the first task, and need not repeat this one's imports.
    """
    context = multiprocessing.get_context("fork" if fork else "spawn")
    theirs, ours = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(count, context, _follow, (theirs, ours if fork else None))
    try:
        yield pool
    finally:
        ours.close()
        pool.shutdown(cancel_futures=True)


def _follow(lifeline: Connection, inherited: Connection | None) -> None:
    """Make this process exit once the other end of the `lifeline` closes, which a fork inherits."""
    if inherited:
        inherited.close()

    def watch() -> None:
        lifeline.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
