"""Figures drawn by helper processes and by this one, since Matplotlib keeps to one core.

Nothing here imports it. The helpers do that while this process is still importing JAX.
"""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from hode.core.pipeline.elsewhere import processes

if TYPE_CHECKING:
    from hode.core.report.figures.plate import Drawing, Plate

MOST_HELPERS = 3


class Easel:
    def __init__(self, helpers: Executor | None = None) -> None:
        self._helpers = helpers
        self._started: dict[str, Future] = {}

    def start(self, drawings: Iterable["Drawing"]) -> None:
        """A later drawing of the same name is taken to be the same."""
        with suppress(BrokenExecutor):
            for drawing in drawings:
                if self._helpers and drawing.name not in self._started:
                    self._started[drawing.name] = self._helpers.submit(
                        _render, pickle.dumps(drawing)
                    )

    def plates(self, drawings: Sequence["Drawing"]) -> Iterator["Plate"]:
        """In any order. This process takes what no helper has begun, from the end."""
        from hode.core.report.figures.plate import render

        early = [drawing for drawing in drawings if drawing.name in self._started]
        late = [drawing for drawing in drawings if drawing.name not in self._started]
        while late:
            if len(late) > 1 and all(future.done() for future in self._started.values()):
                self.start(late[: len(late) // 2])
            early += [drawing for drawing in late if drawing.name in self._started]
            late = [drawing for drawing in late if drawing.name not in self._started]
            yield render(late.pop())
        for drawing in reversed(early):
            future = self._started[drawing.name]
            lost = future.cancel() or isinstance(future.exception(), BrokenExecutor)
            yield render(drawing) if lost else future.result()


@contextmanager
def easel(helpers: int) -> Iterator[Easel]:
    if not helpers:
        yield Easel()
        return
    with processes(helpers) as pool:
        for _ in range(helpers):
            pool.submit(_warm_up)
        yield Easel(pool)


def _render(drawing: bytes) -> "Plate":
    from hode.core.report.figures.plate import render

    return render(pickle.loads(drawing))


def _warm_up() -> None:
    from hode.core.report.figures import courses, plate  # noqa: F401 - for later

    plate.warm_up()
