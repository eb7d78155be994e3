"""What the benchmarks that call hode on its examples share."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

CONFIGS = Path(__file__).parent.parent / "configs"
Hode = Callable[..., dict[str, Any]]


def caller(*options: str) -> Hode:
    """A function of the command, the example and settings, that gives the result."""

    def hode(command: str, config: str, *settings: str) -> dict[str, Any]:
        call = [sys.executable, "-m", "hode", command, str(CONFIGS / f"{config}.yaml"), "--json"]
        call += [*(f"--set={setting}" for setting in settings), *options]
        return json.loads(subprocess.run(call, stdout=subprocess.PIPE, check=True).stdout)

    return hode


def print_table(title: str, rows: Iterable[Sequence[str]]) -> None:
    header, *body = (f"| {' | '.join(row)} |" for row in rows)
    print(title, "", header, "|---" * header.count(" |") + "|", *body, "", sep="\n", flush=True)


def main(usage: str, parts: Mapping[str, Callable[[Hode], None]]) -> None:
    """Run the parts that the command line names, or else all."""
    named = list(takewhile(lambda word: not word.startswith("-"), sys.argv[1:]))
    options = sys.argv[1 + len(named) :]
    if not set(named) <= set(parts) or {"-h", "--help"} & set(options):
        sys.exit(f"{usage}\nThe parts are: {', '.join(parts)}")
    for part in named or parts:
        parts[part](caller(*options))
