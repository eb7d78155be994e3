"""Functions that are compiled once for each shape, and then found again.

JAX's own cache still traces a function on every start, which takes longer than a small fit.
"""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, Protocol

import jax
import numpy as np
from jax.experimental.serialize_executable import deserialize_and_load, serialize


class ProgramCache(Protocol):
    """A compilation cache that outlives the process."""

    def obtain(self, key: str, make: Callable[[], bytes]) -> bytes:
        """Return the bytes stored under `key`, from `make` if there are none yet."""


class Compiled:
    """A function compiled as by `jax.jit`, with its first arguments static.

    It runs on the CPU and gives NumPy arrays.
    """

    persistent: ProgramCache | None = None  # the compilation cache, for later processes

    def __init__(self, function: Callable[..., Any], static: int) -> None:
        self._function, self._static = function, static
        self._locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)
        self.programs: dict[Hashable, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        """Return the function's result, from the program for these static values and shapes."""
        static = arguments[: self._static]
        leaves, tree = jax.tree.flatten(arguments[self._static :])
        leaves = list(map(np.asarray, leaves))
        key = static, tree, tuple((x.shape, x.dtype) for x in leaves)

        def flat(*leaves: Any) -> Any:
            return self._function(*static, *jax.tree.unflatten(tree, leaves))

        if key not in self.programs:
            with self._locks[key]:
                if key not in self.programs:
                    self.programs[key] = self._program(key, flat, leaves)
        return jax.tree.map(np.asarray, self.programs[key](*leaves))

    def _program(self, key: Hashable, flat: Callable, leaves: list[np.ndarray]) -> Callable:
        """Return the executable for `key`, loaded from the compilation cache or compiled."""

        @cache
        def built() -> Any:
            return jax.jit(flat).lower(*leaves).compile()

        if self.persistent is None:
            return built()
        name = f"{self._function.__module__}.{self._function.__name__} {key!r}"
        content = self.persistent.obtain(name, lambda: pickle.dumps(serialize(built())))
        if built.cache_info().currsize:
            return built()
        _load_lapack()
        program, inputs, outputs = pickle.loads(content)
        return deserialize_and_load(program, inputs, outputs, "cpu", jax.devices("cpu")[:1])


def compiled(static: int = 0) -> Callable[[Callable], Compiled]:
    """Decorate a function whose first `static` arguments select its program."""
    return partial(Compiled, static=static)


def padded(tree: Any, first: int, size: int) -> Any:
    """Return `size` entries of each array's last axis, from `first` on, as a program takes them.

    Past the end, the last entry repeats.
    """
    places = np.arange(first, first + size)
    return jax.tree.map(lambda x: x.take(places, -1, mode="clip"), tree)


@cache
def _load_lapack() -> None:
    """Make JAX load LAPACK, which it does only on the way to compiling a call of it."""
    jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1))
