"""What a result was computed with: versions for the record, and digests for reuse."""

import platform
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path

import numpy as np

import hode.core

_PACKAGES = ("hode", "jax", "jaxlib", "diffrax", "optax", "numpy", "scipy", "sympy", "pyoperon")


@cache
def versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that can change a result."""
    found = {
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


@cache
def code(*parts: str) -> str:
    """Return a digest of the core's packages or modules with these paths; by default of all."""
    root = Path(hode.core.__file__).parent
    sources = [
        path
        for part in parts or ("",)
        for path in sorted((root / part).rglob("*.py")) or [root / f"{part}.py"]
    ]
    return digest(*(path.read_bytes() for path in sources))[:16]


def digest(*parts: object) -> str:
    """Return a hash of bytes, arrays, containers of them, and anything whose `repr` tells all."""
    whole = sha256()
    for part in parts:
        if is_dataclass(part):  # the kinds of noise differ in nothing but their type
            part = [type(part).__name__, *(getattr(part, field.name) for field in fields(part))]
        if isinstance(part, tuple | list | dict):
            part = digest(*(part.items() if isinstance(part, dict) else part))
        elif isinstance(part, np.ndarray):
            part = repr(part.shape).encode() + sha256(np.ascontiguousarray(part).data).digest()
        whole.update(sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return whole.hexdigest()
