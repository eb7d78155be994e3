"""Where most of a set of plausible courses lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hode.core.fit.course import Course

_TAIL = 0.025


class Bands(NamedTuple):
    """Over the courses that have not diverged; NaN once half of them have."""

    lower: Course
    upper: Course
    diverged: np.ndarray  # their share at each point

    def of(self, index: int) -> "Bands":
        """One experiment by itself."""
        keep = self.lower.points.experiment == index
        return Bands(self.lower.of(index), self.upper.of(index), self.diverged[keep])


def bands_of(courses: Sequence[Course]) -> Bands:
    """Of n draws, the k-th lowest lies above a further one with the chance k/(n + 1)."""
    points, lower, upper = courses[0].points, {}, {}
    alive = np.array([np.isfinite(list(course.series.values())).all(axis=0) for course in courses])
    count, columns = alive.sum(axis=0), np.arange(len(points.time))
    rank = np.maximum(np.floor(_TAIL * (count + 1) + 1e-9).astype(int), 1)
    for name in courses[0].series:
        ordered = np.sort(
            np.where(alive, [course.series[name] for course in courses], np.nan), axis=0
        )
        ordered[:, 2 * count <= len(courses)] = np.nan
        lower[name], upper[name] = ordered[rank - 1, columns], ordered[count - rank, columns]
    return Bands(Course(points, lower), Course(points, upper), 1 - count / len(courses))
