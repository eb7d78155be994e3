"""The run directory that this process writes."""

import threading
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from itertools import count
from pathlib import Path

from filelock import FileLock

from hode.core.errors import InputError
from hode.core.store import catalog
from hode.core.store.catalog import Artifact, Manifest, Status
from hode.core.store.files import to_json, write_atomically


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Run:
    def __init__(
        self, folder: Path, command: str, seed: int, versions: dict[str, str], fresh: bool = False
    ) -> None:
        """Claim the next number in `folder`. `mkdir` is atomic, so no two processes share one.

        A `fresh` run recalls nothing.
        """
        try:
            folder.mkdir(parents=True, exist_ok=True)
            last = max((int(run.name) for run in catalog.numbered(folder)), default=0)
            for number in count(last + 1):
                with suppress(FileExistsError):
                    self.path = folder / f"{number:04d}"
                    self.path.mkdir()
                    break
        except OSError as error:
            cause = f"cannot make a run directory in {folder}: {error.strerror}"
            raise InputError(f"{cause}. Choose another place with --runs") from None
        self._alive = FileLock(self.path / catalog.LOCK, thread_local=False)
        self._alive.acquire()
        self._guard, self._fresh = threading.RLock(), fresh
        self.manifest = Manifest(command=command, seed=seed, started=_now(), versions=versions)
        self._save()

    def write(self, name: str, content: bytes | str) -> None:
        with self._guard:
            if self.manifest.status == "running":
                encoded = content.encode() if isinstance(content, str) else content
                write_atomically(self.path / name, encoded)

    def log(self, message: str) -> None:
        with self._guard:
            if self.manifest.status == "running":
                with (self.path / catalog.LOG).open("a", encoding="utf-8") as file:
                    file.write(f"{_now()} {message}\n")

    def record_version(self, package: str, version: str) -> None:
        with self._guard:
            self.manifest.versions[package] = version
            self._save()

    def keep(self, name: str, key: str, content: bytes, reused_from: str | None = None) -> None:
        """Write a file that later runs may reuse under `key`."""
        with self._guard:
            if self.manifest.status == "running":
                self.write(name, content)
                digest = sha256(content).hexdigest()
                artifact = Artifact(key=key, sha256=digest, reused_from=reused_from)
                self.manifest.artifacts[name] = artifact
                self._save()

    def recall(self, name: str, key: str) -> bytes | None:
        """An earlier run's file with this key, if one is intact. This run gets a copy, `name`."""
        for folder, stored_as, artifact in [] if self._fresh else self._earlier.get(key, []):
            try:
                content = (folder / stored_as).read_bytes()
            except OSError:
                continue
            if sha256(content).hexdigest() == artifact.sha256:
                self.keep(name, key, content, folder.name)
                return content
            self.log(f"{folder / stored_as} is damaged and is not reused")
        return None

    def close(self, status: Status, error: str | None = None) -> None:
        """From here on, the directory no longer changes."""
        with self._guard:
            with suppress(OSError):
                self.log(f"{status}: {error}" if error else status)
            self.manifest.status, self.manifest.error = status, error
            self.manifest.ended = _now()
            self._save()
            self._alive.release()
            (self.path / catalog.LOCK).unlink(missing_ok=True)

    @cached_property
    def _earlier(self) -> dict[str, list[tuple[Path, str, Artifact]]]:
        """The files of the other runs of this name by their keys, newest first."""
        found: dict[str, list[tuple[Path, str, Artifact]]] = {}
        for folder in reversed(catalog.numbered(self.path.parent)):
            with suppress(InputError):
                artifacts = {} if folder == self.path else catalog.read_manifest(folder).artifacts
                for name, artifact in artifacts.items():
                    found.setdefault(artifact.key, []).append((folder, name, artifact))
        return found

    def _save(self) -> None:
        write_atomically(self.path / catalog.MANIFEST, to_json(self.manifest.model_dump()).encode())
