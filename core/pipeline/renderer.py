"""Figures drawn by helper processes, since Matplotlib keeps to one core.

The helpers import it while this process is still importing JAX.
"""

import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress

from hode.core.pipeline.processes import can_fork, processes
from hode.core.report.figures.style import Plot, RenderedFigure, render, warm_up

_MOST_HELPERS = 3
# Importing Matplotlib costs as much as three figures, which this process must win back by helping.
_LONGEST_QUEUE = 6  # figures for each helper


class Renderer:
    """Hands figures to a `pool` of `helpers`, or else draws them in this process."""

    def __init__(self, pool: Executor | None = None, helpers: int = 0) -> None:
        self._pool, self._helpers = pool, helpers
        self._started: dict[str, Future] = {}

    def start(self, plots: Iterable[Plot]) -> None:
        """Hand plots to the helpers. A later plot of the same name is taken to be the same."""
        with suppress(BrokenExecutor):
            for plot in plots:
                if self._pool and plot.name not in self._started:
                    self._started[plot.name] = self._pool.submit(_render, pickle.dumps(plot))

    def figures(self, plots: Sequence[Plot]) -> Iterator[RenderedFigure]:
        """Yield the figures in any order. Of a long queue, this process draws the end."""
        self.start(plots)
        yield from (render(plot) for plot in plots if plot.name not in self._started)
        queue = [plot for name in self._started for plot in plots if plot.name == name]
        waiting = sum(not future.done() for future in self._started.values())
        if waiting > _LONGEST_QUEUE * self._helpers:
            while queue and self._started[queue[-1].name].cancel():
                yield render(queue.pop())
        for plot in queue:
            future = self._started[plot.name]
            lost = isinstance(future.exception(), BrokenExecutor)
            yield render(plot) if lost else future.result()


def helpers_for(many_figures: bool, jobs: int) -> int:
    """Return how many helpers repay their start. None do once there is no JAX to wait for."""
    if "jax" in sys.modules:
        return 0
    return min(jobs - 1, _MOST_HELPERS if many_figures else int(can_fork()))


@contextmanager
def start_renderer(helpers: int) -> Iterator[Renderer]:
    """Yield a renderer with this many helpers."""
    if not helpers:
        yield Renderer()
        return
    with processes(helpers, fork=can_fork()) as pool:
        for _ in range(helpers):
            pool.submit(warm_up)
        yield Renderer(pool, helpers)


def _render(plot: bytes) -> RenderedFigure:
    """Render a pickled plot."""
    return render(pickle.loads(plot))
