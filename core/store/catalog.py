"""Reading run directories."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from hode.core.errors import InputError

FORMAT = 1
MANIFEST, CONFIG, RESULT, LOG, LOCK = "run.json", "config.yaml", "result.json", "log.txt", ".lock"

Status = Literal["running", "finished", "failed", "interrupted"]


class Artifact(BaseModel):
    """A file that a later run may reuse."""

    key: str  # a digest of all that it was computed from
    sha256: str
    reused_from: str | None = None


class Manifest(BaseModel):
    format: int = FORMAT
    command: str
    status: Status = "running"
    error: str | None = None
    seed: int
    started: str
    ended: str | None = None
    versions: dict[str, str]
    artifacts: dict[str, Artifact] = {}


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise InputError(
                f"{folder} has run format {content['format']}, and this hode reads up to {FORMAT}; "
                "upgrade hode"
            )
        return Manifest.model_validate(content)
    except FileNotFoundError:
        raise InputError(f"{folder} is not a run directory: it has no {MANIFEST}") from None
    except (OSError, ValueError, KeyError, TypeError, ValidationError):
        raise InputError(f"{path} is damaged") from None


def read_result(folder: Path) -> dict[str, Any]:
    if (status := read_manifest(folder).status) != "finished":
        raise InputError(f"{folder} did not finish, so it has no result; its status is {status}")
    try:
        return dict(json.loads((folder / RESULT).read_bytes()))
    except (OSError, ValueError, TypeError):
        raise InputError(f"{folder / RESULT} is damaged") from None


def numbered(folder: Path) -> list[Path]:
    """The runs of one name, oldest first."""
    runs = [path for path in folder.glob("[0-9]*") if path.name.isdecimal()]
    return sorted(runs, key=lambda path: int(path.name))


def list_runs(root: Path) -> Iterator[dict[str, Any]]:
    for folder in sorted(root.glob("*/")):
        for run in numbered(folder):
            try:
                manifest = read_manifest(run)
                finished = manifest.status == "finished"
                result = read_result(run) if finished else None
            except InputError as error:
                yield {"run": str(run), "status": "unreadable", "error": str(error)}
                continue
            entry = manifest.model_dump(include={"command", "status", "started", "error"})
            if manifest.status == "running" and not _is_locked(run):
                entry["status"] = "interrupted"
            yield {"run": str(run)} | entry | {"result": result}


def _is_locked(run: Path) -> bool:
    """A live process holds its run's lock, and the system frees that however the process dies."""
    if not (run / LOCK).exists():
        return False
    try:
        with FileLock(run / LOCK, timeout=0):
            return False
    except (Timeout, OSError):
        return True
