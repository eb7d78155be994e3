"""What a result was computed with: versions for the record, and digests for reuse."""

import platform
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path

import numpy as np

import hode.core

_PACKAGES = ("hode", "jax", "jaxlib", "diffrax", "numpy", "scipy", "sympy", "pyoperon")


@cache
def versions() -> dict[str, str]:
    found = {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    sources = sorted(Path(hode.core.__file__).parent.rglob("*.py"))
    return found | {"code": digest(*(source.read_bytes() for source in sources))[:16]}


def digest(*parts: object) -> str:
    """Of bytes, arrays and anything whose `repr` tells all."""
    whole = sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            part = repr(part.shape).encode() + part.tobytes()
        whole.update(sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return whole.hexdigest()
