"""The private process in which the Python API computes.

JAX's precision, XLA's flags and the limits on threads hold for a whole process. So the caller's
process hands each call to a worker, and keeps its own settings. A worker stays for later calls,
with its compiled code, and ends as soon as its connection closes.
"""

import atexit
import gc
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from queue import SimpleQueue
from typing import Any, TypeVar

from hode.core.errors import ComputationError, InputError
from hode.core.pipeline import ONE_BLAS_THREAD
from hode.core.pipeline.executor import Progress, Reporter

Returned = TypeVar("Returned")

# At Python's default, a tenth of a run goes on searching JAX's and SymPy's objects for garbage.
# This is more than the imports make, so that a short run needs no search at all.
_OBJECTS_BETWEEN_COLLECTIONS = 600_000
_SECONDS_TO_END = 10.0
_SETTINGS = ("HODE_", "XDG_")  # the variables that a worker takes over anew for each call
_START = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from hode.core.pipeline.worker import serve; serve(int(sys.argv[1]))"
)

_idle: dict[int, list["_Worker"]] = {}  # by process, since a fork must not use its parent's
_in_this_process = threading.Event()


def use_this_process() -> None:
    """Compute without a worker from now on. That is for a process that is hode's alone."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    _in_this_process.set()


def call(function: Callable[..., Returned], *arguments: Any, reporter: Reporter) -> Returned:
    """Return `function(*arguments, reporter)`. Calls from several threads get a worker each."""
    if _in_this_process.is_set():
        return function(*arguments, reporter)
    idle = _idle.setdefault(os.getpid(), [])
    worker = _take(idle)
    try:
        failed, outcome = worker.perform(function, arguments, reporter)
    except BaseException:
        worker.end()
        raise
    idle.append(worker)
    if failed:
        raise outcome
    return outcome


@atexit.register
def _end_idle_workers() -> None:
    """End this process's workers, and wait for them."""
    for worker in _idle.pop(os.getpid(), []):
        worker.end()


def _take(idle: list["_Worker"]) -> "_Worker":
    """Return an idle worker that still lives, or a new one."""
    with suppress(IndexError):
        while (worker := idle.pop()).connection.poll():  # an idle one sends nothing but its end
            worker.end()
        return worker
    return _Worker()


class _Worker:
    """A worker, as its caller sees it. It has its own process group, and so gets no Ctrl-C."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            command = [
                sys.executable,
                "-P",
                "-c",
                _START,
                str(theirs.fileno()),
                *map(str, sys.path),
            ]
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env=os.environ | ONE_BLAS_THREAD,
            )

    def perform(self, function: Callable, arguments: tuple, reporter: Reporter) -> tuple[bool, Any]:
        """Relay a call's progress. Return whether it failed, and its error or its result."""
        settings = {name: x for name, x in os.environ.items() if name.startswith(_SETTINGS)}
        with ExitStack() as shown:
            with suppress(BrokenPipeError):  # receiving then tells
                self.connection.send((Path.cwd(), settings, function, arguments))
            advances: list[Progress] = []
            while True:
                match self._receive():
                    case "task", label, total:
                        advances = [shown.enter_context(reporter.task(label, total))]
                    case "advance", amount:
                        advances[0](amount)
                    case ["done"]:
                        shown.close()
                    case "note", message:
                        reporter.note(message)
                    case "warn", message:
                        reporter.warn(message)
                    case "outcome", failed, outcome:
                        return failed, outcome

    def end(self) -> None:
        """Close the connection, and wait while the worker marks any run as interrupted."""
        self.connection.close()
        try:
            self.process.wait(_SECONDS_TO_END)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _receive(self) -> tuple:
        """Return the worker's next message."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            cause = "hode's worker process ended, perhaps for lack of memory"
            raise ComputationError(cause) from None


class _Relay:
    """The `Reporter` of a worker, which passes everything on to the caller."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._guard = connection, threading.Lock()

    def send(self, *message: Any) -> None:
        """Send one message, from any thread, unless the caller is gone."""
        with self._guard, suppress(OSError):
            self._connection.send(message)

    @contextmanager
    def task(self, label: str, total: int) -> Iterator[Progress]:
        """Pass on a piece of work."""
        self.send("task", label, total)
        yield lambda amount: self.send("advance", amount)
        self.send("done")

    def note(self, message: str) -> None:
        """Pass on a note."""
        self.send("note", message)

    def warn(self, message: str) -> None:
        """Pass on a warning."""
        self.send("warn", message)


def serve(descriptor: int) -> None:
    """Be a worker, on the connection with this file descriptor."""
    use_this_process()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    connection, calls = Connection(descriptor), SimpleQueue[tuple]()
    relay = _Relay(connection)

    def listen() -> None:
        try:
            with suppress(EOFError, OSError):
                while True:
                    calls.put(connection.recv())
        finally:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    try:
        threading.Thread(target=listen, daemon=True).start()
        while True:
            relay.send("outcome", *_performed(relay, *calls.get()))
    except KeyboardInterrupt:
        os._exit(0)  # without waiting for threads that are inside compiled code


def _performed(
    relay: _Relay, folder: Path, settings: dict[str, str], function: Callable, arguments: tuple
) -> tuple[bool, Any]:
    """Return whether a call failed, and its error or its result."""
    for name in [name for name in os.environ if name.startswith(_SETTINGS)]:
        del os.environ[name]
    os.environ.update(settings)
    try:
        os.chdir(folder)
        return False, function(*arguments, relay)
    except Exception as error:
        expected = (InputError, ComputationError, OSError)
        failure = (
            error
            if isinstance(error, expected)
            else ComputationError(f"a fault in hode: {error!r}")
        )
        if not isinstance(error.__cause__ or error, expected):
            failure.add_note(traceback.format_exc())
        return True, failure
