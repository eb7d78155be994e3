"""The names of a run's files, and its manifest."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

FORMAT = 3
MANIFEST, CONFIG, RESULT, LOG, LOCK = "run.json", "config.yaml", "result.json", "log.txt", ".lock"
EQUATIONS, SIMULATED_TABLE, SIMULATED_FIELD = "equations.npz", "simulated.csv", "simulated.npz"
SCENARIO, PREDICTION, SOURCE = "scenario.yaml", "prediction.csv", "source"

Status = Literal["running", "finished", "failed", "interrupted"]


def member_file(index: int) -> str:
    """Return the name of the file that holds one member of the ensemble."""
    return f"members/{index:03d}.npz"


def now() -> str:
    """Return the time, as a run records it."""
    return datetime.now(UTC).isoformat(timespec="seconds")


class Artifact(BaseModel):
    """A file that a later run may reuse."""

    key: str  # a digest of all that it was computed from
    sha256: str
    reused_from: str | None = None


class Manifest(BaseModel):
    """The content of `run.json`."""

    format: int = FORMAT
    command: str
    status: Status = "running"
    error: str | None = None
    seed: int
    started: str
    ended: str | None = None
    versions: dict[str, str]
    artifacts: dict[str, Artifact] = {}
