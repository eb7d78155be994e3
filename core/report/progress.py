"""Progress on standard error: bars at a terminal, plain lines anywhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_SECONDS_BETWEEN_LINES = 10.0
_PATIENCE = 0.05  # of the time so far: the wait between the lines of a long task


class Terminal:
    """The reporter of the command line. A `quiet` one shows only warnings."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self._topic = ""

    @cached_property
    def console(self) -> "Console":
        """The terminal. Rich is slow to import, and plain lines do without it."""
        from rich.console import Console

        return Console(
            stderr=True,
            force_jupyter=False,
            markup=False,
            emoji=False,
            highlight=False,
            soft_wrap=True,
        )

    @contextmanager
    def task(self, label: str, total: int) -> Iterator[Callable[[float], None]]:
        """Show a piece of work. The function that it yields adds to the amount done."""
        if self.quiet or not sys.stderr.isatty():
            yield self._lines(label, total)
            return
        from rich import progress

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
        )
        with progress.Progress(*columns, console=self.console, transient=True) as bar:
            task = bar.add_task(label, total=total)
            yield lambda amount: bar.advance(task, amount)

    def note(self, message: str) -> None:
        """Show a message, unless quiet."""
        if not self.quiet:
            self._show(message)

    def warn(self, message: str) -> None:
        """Show a warning."""
        self._show(f"warning: {message}", "yellow")

    def _show(self, line: str, colour: str | None = None) -> None:
        """Write a line, which at a terminal goes above any bar."""
        if sys.stderr.isatty():
            self.console.print(line, style=colour)
        else:
            sys.stderr.write(f"{line}\n")
            sys.stderr.flush()

    def _lines(self, label: str, total: int) -> Callable[[float], None]:
        """Show a task as lines. Those that agree up to the first colon share their opening one."""
        if (topic := label.partition(":")[0]) != self._topic:
            self._topic = topic
            self.note(topic)
        done, started = 0.0, time.monotonic()
        shown = started

        def advance(amount: float) -> None:
            nonlocal done, shown
            done, now = done + amount, time.monotonic()
            wait = max(_SECONDS_BETWEEN_LINES, _PATIENCE * (now - started))
            if now - shown > wait and done < total:
                shown = now
                self.note(f"{label}: {done / total:.0%} after {now - started:.0f} s")

        return advance
