"""Progress on standard error: bars at a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_SECONDS_BETWEEN_LINES = 10.0


class Terminal:
    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self.console = Console(
            stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True
        )

    @contextmanager
    def task(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        if self.quiet or not sys.stderr.isatty():
            yield self._lines(label, total)
            return
        columns = (
            TextColumn(label, markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        )
        with Progress(*columns, console=self.console, transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda: bar.advance(task)

    def note(self, message: str) -> None:
        if not self.quiet:
            self.console.print(message)

    def warn(self, message: str) -> None:
        self.console.print(f"warning: {message}", style="yellow")

    def _lines(self, label: str, total: int) -> Callable[[], None]:
        self.note(f"{label} ({total})" if total > 1 else label)
        done, shown = 0, time.monotonic()

        def advance() -> None:
            nonlocal done, shown
            done += 1
            if time.monotonic() - shown > _SECONDS_BETWEEN_LINES and done < total:
                shown = time.monotonic()
                self.note(f"{label}: {done} of {total}")

        return advance
