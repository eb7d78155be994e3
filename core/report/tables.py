"""Trajectories as CSV, at full precision. Headers are declared names, so never formulas."""

from collections.abc import Mapping

import numpy as np

from hode.core.config.model import TIME
from hode.core.report.scene import Scene


def to_csv(times: np.ndarray, series: Mapping[str, np.ndarray]) -> str:
    """A value that is not finite, as after a forecast has diverged, is an empty cell."""
    time = TIME
    while time in series:
        time += "_"
    rows = np.column_stack([times, *series.values()]).tolist()
    lines = (
        ",".join(repr(v).removesuffix(".0") if abs(v) < np.inf else "" for v in row) for row in rows
    )
    return "\n".join([",".join([time, *series]), *lines, ""])


def trajectories(scene: Scene) -> dict[str, str]:
    courses = {f"member-{index:03d}": course for index, course in scene.members.items()}
    if scene.network and scene.model.unknowns:
        courses["network"] = scene.network
    if scene.equations:
        courses["equations"] = scene.equations
    return {name: to_csv(course.times, course.series) for name, course in courses.items()}
