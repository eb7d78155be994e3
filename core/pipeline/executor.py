"""Where tasks run, and who hears of their progress."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor as Pool
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Protocol

from hode.core.errors import ComputationError
from hode.core.pipeline import processes
from hode.core.pipeline.renderer import Renderer
from hode.core.store.run import Run
from hode.core.tasks import Item, Outcome

Progress = Callable[[float], None]


class Reporter(Protocol):
    """Whoever follows a computation."""

    def task(self, label: str, total: int) -> AbstractContextManager[Progress]:
        """Show a piece of work. The function that it yields adds to the amount done."""

    def note(self, message: str) -> None:
        """Show a message that may be left out."""

    def warn(self, message: str) -> None:
        """Show a message that the user must see."""


def available_cores() -> int:
    """Return the number of cores that this process may use, within any container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


@dataclass(frozen=True)
class Executor:
    """Maps work over items, with progress and a log. It is the pipeline's `Tasks`.

    Tasks run on threads, which share compiled code and do not hold the GIL while it runs. Those
    that are portable go to the `remote` pool of processes, if there is one.
    """

    jobs: int
    reporter: Reporter
    run: Run
    remote: Pool | None = None
    cache: bool = True  # whether compiled code is kept for later processes
    renderer: Renderer = field(default_factory=Renderer)
    heading: str = ""  # goes before every label and message

    def __call__(
        self,
        label: str,
        work: Callable[[Item], Outcome],
        items: Sequence[Item],
        portable: bool = False,
        keep: Callable[[int, Outcome], None] | None = None,
    ) -> list[Outcome]:
        """Return the results in order. `keep` gets each with its place as soon as it is there."""
        if not (portable and self.remote and items):
            return self.gradually(label, lambda item, _: work(item), items, keep)
        import cloudpickle

        task = processes.Task(cloudpickle.dumps(work), processes.made_with(), self.cache)
        with self.step(label, len(items)) as advance:
            try:
                futures = [self.remote.submit(task.perform, item) for item in items]
                return _gathered(futures, keep, advance)
            except Exception as error:
                if not processes.was_lost(error):
                    raise
                cause = "a process was killed, perhaps for lack of memory, or the scheduler is gone"
                raise ComputationError(f"{cause}; the same command carries on") from error

    def gradually(
        self,
        label: str,
        work: Callable[[Item, Progress], Outcome],
        items: Sequence[Item],
        keep: Callable[[int, Outcome], None] | None = None,
    ) -> list[Outcome]:
        """Map on threads, and give `work` a function to tell the share that it has done."""
        if not items:
            return []

        def tracked(item: Item, advance: Progress) -> Outcome:
            done = 0.0

            def reach(share: float) -> None:
                nonlocal done
                advance(share - done)
                done = share

            result = work(item, reach)
            reach(1.0)
            return result

        pool = ThreadPoolExecutor(self.jobs)
        try:
            with self.step(label, len(items)) as advance:
                return _gathered([pool.submit(tracked, item, advance) for item in items], keep)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @contextmanager
    def with_processes(self, tasks: int) -> Iterator["Executor"]:
        """Yield this executor with processes of this machine, unless it has a remote pool.

        They take seconds to start, and repay that where tasks spend their time in Python.
        """
        if self.remote or min(self.jobs, tasks) < 2:
            yield self
        else:
            with processes.processes(min(self.jobs, tasks)) as pool:
                yield replace(self, remote=pool)

    @contextmanager
    def step(self, label: str, total: int) -> Iterator[Progress]:
        """Report and time a piece of work."""
        label, started = self.heading + label, time.monotonic()
        with self.reporter.task(label, total) as advance:
            yield advance
        self.run.log(f"{label}: {total} in {time.monotonic() - started:.2f} s")

    def note(self, message: str) -> None:
        """Log and report a message that may be left out."""
        self.run.log(self.heading + message)
        self.reporter.note(self.heading + message)

    def warn(self, message: str) -> None:
        """Log and report a message that the user must see."""
        self.run.log(f"warning: {self.heading}{message}")
        self.reporter.warn(self.heading + message)


def _gathered(
    futures: Sequence[Future[Outcome]],
    keep: Callable[[int, Outcome], None] | None,
    advance: Progress | None = None,
) -> list[Outcome]:
    """Return the results in order. The first failure is raised at once."""
    places = {future: place for place, future in enumerate(futures)}
    for future in as_completed(futures):
        result = future.result()
        if keep:
            keep(places[future], result)
        if advance:
            advance(1.0)
    return [future.result() for future in futures]
