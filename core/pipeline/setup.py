"""What a process does before it computes."""

import os
from functools import cache

import jax
import scipy.linalg  # noqa: F401 - loads the BLAS that JAX calls, so that its threads can be limited
from jaxlib.xla_client import get_topology_for_devices
from threadpoolctl import threadpool_limits

from hode.core.pipeline.provenance import code, digest, versions
from hode.core.solvers.compiled import Compiled
from hode.core.store.cache import CompilationCache

# The code that compiled programs depend on.
_COMPILED = ("expression", "model", "solvers", "inference", "papers/adam_lbfgs")


def prepare_process(write_cache: bool) -> str | None:
    """Limit the threads and open the compilation cache. Return the reason if that cannot be."""
    _limit_threads()
    try:
        Compiled.persistent = CompilationCache(_circumstances(), write_cache)
    except OSError as error:
        Compiled.persistent = None
        return str(error)
    return None


@cache
def _limit_threads() -> None:
    """Give each library one thread. Tasks fill the cores, and it fixes the order of every sum."""
    threadpool_limits(1)


@cache
def _circumstances() -> str:
    """Return a digest of all that a compiled program depends on, besides its arguments."""
    # A home directory may serve machines with other processors, and a program is for exactly one.
    processor = get_topology_for_devices(jax.devices()).fingerprint()
    flags = [item for item in sorted(os.environ.items()) if item[0].startswith(("XLA_", "JAX_"))]
    return digest(versions(), code(*_COMPILED), processor, flags)
