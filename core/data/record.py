"""The measurements of one experiment."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Record:
    """Rows in order of time. Times may repeat, and NaN marks what a row did not measure."""

    start: float  # the time of the initial values, at or before the first row
    times: np.ndarray  # (rows,)
    values: np.ndarray  # (rows, observed quantities)
    scatter: np.ndarray | None = None  # like `values`: each one's noise, relative to the typical

    @property
    def measured(self) -> np.ndarray:
        return ~np.isnan(self.values)

    @property
    def counts(self) -> np.ndarray:
        return self.measured.sum(axis=0)

    def rows(self, keep: np.ndarray) -> "Record":
        scatter = None if self.scatter is None else self.scatter[keep]
        return replace(self, times=self.times[keep], values=self.values[keep], scatter=scatter)

    @property
    def weights(self) -> np.ndarray:
        """Of the residuals. Their geometric mean over each quantity's measurements is 1."""
        return np.ones(self.values.shape) if self.scatter is None else 1 / self.scatter

    def series(self, quantity: int) -> tuple[np.ndarray, np.ndarray]:
        """The times and values at which one quantity was measured."""
        keep = self.measured[:, quantity]
        return self.times[keep], self.values[keep, quantity]
