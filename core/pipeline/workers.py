"""Where tasks run, and who hears of their progress."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from typing import Protocol

from hode.core.fit.tasks import Item, Result
from hode.core.store.run import Run


class Reporter(Protocol):
    def task(self, label: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        """Shows a piece of work; the function that it yields counts one step of it."""

    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Workers:
    """Runs tasks on threads, which share compiled code and do not hold the GIL while it runs."""

    def __init__(self, jobs: int, reporter: Reporter, run: Run) -> None:
        self.jobs, self.reporter, self.run = jobs, reporter, run

    def __call__(
        self, label: str, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        if not items:
            return []
        started, pool = time.monotonic(), ThreadPoolExecutor(self.jobs)
        try:
            with self.reporter.task(label, len(items)) as advance:
                futures = [pool.submit(work, item) for item in items]
                for future in as_completed(futures):
                    future.result()
                    advance()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self.run.log(f"{label}: {len(items)} in {time.monotonic() - started:.2f} s")
        return [future.result() for future in futures]

    def note(self, message: str) -> None:
        self.run.log(message)
        self.reporter.note(message)

    def warn(self, message: str) -> None:
        self.run.log(f"warning: {message}")
        self.reporter.warn(message)
