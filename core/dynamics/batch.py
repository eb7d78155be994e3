"""Many fits as one vectorised program, for a GPU.

Each task runs on its own thread, unchanged. Once all of them wait for a compiled function, the
largest group of like calls is made at once. Groups are padded to one size, so there is one
compilation, and a result does not depend on which calls happened to meet.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

SIZE = 128
_MOST_BYTES = 400_000  # of one call's arguments: a whole batch of longer records may not fit

_local = threading.local()
_vectorised: dict[Hashable, Callable[..., Any]] = {}


def accelerator() -> Any:
    return next((device for device in jax.devices() if device.platform != "cpu"), None)


def current() -> "Batch | None":
    return getattr(_local, "batch", None)


class Batch:
    def __init__(self, device: Any, size: int, tasks: int, cores: int) -> None:
        """For this many `tasks` on `size` threads."""
        self._device, self._size, self._left = device, size, tasks
        self._cores, self._guard = threading.Semaphore(cores), threading.Lock()
        self._waiting: dict[Hashable, list[tuple[list[np.ndarray], Future]]] = defaultdict(list)

    @contextmanager
    def task(self) -> Iterator[None]:
        _local.batch = self
        try:
            yield
        finally:
            _local.batch = None
            with self._guard:
                self._left -= 1
                self._serve()

    def call(
        self, key: Hashable, function: Callable, leaves: list[np.ndarray], alone: Callable
    ) -> Any:
        """Without a `key`, the call is made `alone`."""
        if key is None or sum(x.nbytes for x in leaves) > _MOST_BYTES:
            with self._cores:
                return alone()
        result: Future = Future()
        with self._guard:
            if key not in _vectorised:
                _vectorised[key] = jax.jit(jax.vmap(function))
            self._waiting[key].append((leaves, result))
            self._serve()
        return result.result()

    def abandon(self) -> None:
        """The tasks that have not started never will, so nothing waits for them."""
        with self._guard:
            self._left = 0
            self._serve()

    def _serve(self) -> None:
        while self._waiting and sum(map(len, self._waiting.values())) >= min(
            self._size, self._left
        ):
            key = max(self._waiting, key=lambda key: len(self._waiting[key]))
            calls, results = zip(*self._waiting.pop(key), strict=True)
            padded = calls + calls[:1] * (self._size - len(calls))
            try:
                stacked = jax.device_put(
                    list(map(np.stack, zip(*padded, strict=True))), self._device
                )
                leaves, tree = jax.tree.flatten(jax.device_get(_vectorised[key](*stacked)))
            except Exception as error:
                for result in results:
                    result.set_exception(error)
                continue
            for index, result in enumerate(results):
                result.set_result(jax.tree.unflatten(tree, [x[index].copy() for x in leaves]))
