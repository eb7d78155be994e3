"""The equations of a run of format 2, which had arrays of their own for each system and draw."""

from collections import defaultdict

import numpy as np


def solutions_of(arrays: dict[str, np.ndarray], systems: int) -> list[dict[str, np.ndarray]]:
    """Return the arrays of each system, and then of each draw."""
    folders: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for path, array in arrays.items():
        folder, _, name = path.partition("/")
        folders[folder][name] = array
    counts = {"system": systems, "draw": int(arrays["draws"])}
    return [folders[f"{kind}{number}"] for kind in counts for number in range(counts[kind])]
