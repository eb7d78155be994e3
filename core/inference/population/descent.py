"""Quasi-Newton steps for many small problems at once: one for each subject."""

from typing import NamedTuple

import numpy as np

_LONGEST = 2.0  # step, in standard deviations of the population


class Descent(NamedTuple):
    """The best point of each problem so far, with its derivatives. The problems come first."""

    point: np.ndarray
    merit: np.ndarray  # infinite where no point has been solved; the slope then leads to 0
    slope: np.ndarray
    bend: np.ndarray
    reach: np.ndarray  # the share of Newton's step that is taken

    @property
    def steps(self) -> np.ndarray:
        """The next step of each problem."""
        newton = -np.linalg.solve(self.bend, self.slope[..., None])[..., 0]
        return newton * (self.reach / np.maximum(np.abs(newton).max(axis=1) / _LONGEST, 1))[:, None]

    def after(
        self,
        trial: np.ndarray,
        merit: np.ndarray,
        slope: np.ndarray,
        expected: np.ndarray,
        tried: np.ndarray,
    ) -> "Descent":
        """Return the descent after some problems have `tried` a point with this merit and slope.

        One that starts afresh takes its `expected` second derivatives.
        """
        fresh = tried & np.isinf(self.merit)
        better = fresh | (tried & (merit <= self.merit))
        updated = bfgs_update(self.bend, trial - self.point, slope - self.slope)
        usable = better & np.isfinite(updated).all(axis=(1, 2))
        bend = np.where(
            fresh[:, None, None], expected, np.where(usable[:, None, None], updated, self.bend)
        )
        reach = np.where(better, np.minimum(4 * self.reach, 1), self.reach / np.where(tried, 3, 1))
        point, slope = (
            np.where(better[:, None], *x) for x in ((trial, self.point), (slope, self.slope))
        )
        return Descent(point, np.where(better, merit, self.merit), slope, bend, reach)


def bfgs_update(bend: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Return second derivatives that agree with the `change` of the slope over a step.

    Powell's damping keeps them positive where the function is not convex. Leading axes are a stack.
    """
    pushed = (bend @ step[..., None])[..., 0]
    expected, found = (np.sum(step * x, axis=-1, keepdims=True) for x in (pushed, change))
    share = np.where(
        found > 0.2 * expected, 1.0, 0.8 * expected / np.maximum(expected - found, 1e-300)
    )
    change = share * change + (1 - share) * pushed
    added, removed = (
        x[..., None] * x[..., None, :] / np.sum(step * x, axis=-1)[..., None, None]
        for x in (change, pushed)
    )
    return bend + added - removed
