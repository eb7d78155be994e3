"""Writing files so that a reader, or a crash, never meets half of one."""

import json
import math
import os
import uuid
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def to_json(value: Any) -> str:
    """Strict JSON: a number that is not finite becomes null."""

    def finite(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: finite(inner) for key, inner in item.items()}
        if isinstance(item, list | tuple):
            return [finite(inner) for inner in item]
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(finite(value), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def compilation_cache() -> Path:
    """A folder that only this user can write, since what it holds is run as code."""
    folder = user_cache_path("hode") / "compiled"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    # JAX writes an entry and then its time of use. One without that was cut short, and would make
    # every later write fail.
    with FileLock(folder / ".lockfile"):
        for entry in folder.glob("*-cache"):
            used = entry.with_name(f"{entry.name.removesuffix('-cache')}-atime")
            if not used.exists():
                entry.unlink()
    return folder
