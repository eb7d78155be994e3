"""Where tasks run, and who hears of their progress."""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from hode.core.fit.tasks import Item, Result
from hode.core.store.run import Run

Progress = Callable[[float], None]


class Reporter(Protocol):
    def task(self, label: str, total: int) -> AbstractContextManager[Progress]:
        """Shows a piece of work; the function that it yields adds to the amount done."""

    def note(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """Runs tasks on threads, which share compiled code and do not hold the GIL while it runs."""

    jobs: int
    reporter: Reporter
    run: Run
    heading: str = ""  # goes before every label and message

    def __call__(
        self, label: str, work: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
        return self.gradually(label, lambda item, _: work(item), items)

    def gradually(
        self, label: str, work: Callable[[Item, Progress], Result], items: Sequence[Item]
    ) -> list[Result]:
        """For long tasks. `work` is also given a function to tell the share that it has done."""
        if not items:
            return []

        def tracked(item: Item, advance: Progress) -> Result:
            done = 0.0

            def reach(share: float) -> None:
                nonlocal done
                advance(share - done)
                done = share

            result = work(item, reach)
            reach(1.0)
            return result

        label, started, pool = self.heading + label, time.monotonic(), ThreadPoolExecutor(self.jobs)
        try:
            with self.reporter.task(label, len(items)) as advance:
                futures = [pool.submit(tracked, item, advance) for item in items]
                for future in as_completed(futures):
                    future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        self.run.log(f"{label}: {len(items)} in {time.monotonic() - started:.2f} s")
        return [future.result() for future in futures]

    def note(self, message: str) -> None:
        self.run.log(self.heading + message)
        self.reporter.note(self.heading + message)

    def warn(self, message: str) -> None:
        self.run.log(f"warning: {self.heading}{message}")
        self.reporter.warn(self.heading + message)
