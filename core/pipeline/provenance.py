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
    """A digest of the core's sources whose paths start with one of `parts`; by default all."""
    root = Path(hode.core.__file__).parent
    sources = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py"))
    return digest(*((root / s).read_bytes() for s in sources if s.startswith(parts or "")))[:16]


def digest(*parts: object) -> str:
    """Of bytes, arrays, containers of them, and anything whose `repr` tells all."""
    whole = sha256()
    for part in parts:
        if is_dataclass(part):
            part = [getattr(part, field.name) for field in fields(part)]
        if isinstance(part, tuple | list | dict):
            part = digest(*(part.items() if isinstance(part, dict) else part))
        elif isinstance(part, np.ndarray):
            part = repr(part.shape).encode() + sha256(np.ascontiguousarray(part).data).digest()
        whole.update(sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return whole.hexdigest()
