"""From `data.file` to paths, and from those to the names of experiments and of a run's copies."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from hode.core.config.document import Document, Key
from hode.core.config.sections.base import as_list


def locate(
    document: Document, key: Key, folder: Path, file: str | list[str] | None
) -> tuple[Path, ...]:
    """Return the paths that a name, a pattern or a list of those stands for, each once."""
    paths: list[Path] = []
    for entry in map(os.path.expanduser, as_list(file or [])):
        names = [entry]
        if "*" in entry:  # every other character stands for itself
            pattern = "*".join(map(glob.escape, entry.split("*")))
            names = sorted(glob.glob(pattern, root_dir=folder))  # noqa: PTH207
            names = [
                name for name in names if not Path(name).name.startswith("~$")
            ]  # Excel's locks
        if not names:
            raise document.error(key, f"no file matches {folder / entry}")
        paths += [folder / name for name in names]
    return tuple({os.path.abspath(path): path for path in paths}.values())  # noqa: PTH100


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Return each file's name, after as many of its folders as tell the files apart."""
    names = [path.name for path in paths]
    if len(set(names)) == len(names):
        return names
    whole = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100
    return [path.relative_to(os.path.commonpath(whole)).as_posix() for path in whole]


def experiment_names(paths: Sequence[Path]) -> list[str]:
    """Return the distinct names of files, without their suffixes if they can do without."""
    names = distinct_names(paths)
    stems = [str(Path(name.removesuffix(".gz")).with_suffix("")) for name in names]
    return stems if len(set(stems)) == len(stems) else names
