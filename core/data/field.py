"""Measurements on a rectangular grid."""

from dataclasses import dataclass

import numpy as np

from hode.core.data.timing import Timing
from hode.core.model.system import TIME


@dataclass(frozen=True)
class Field:
    """Named arrays on a rectangular grid.

    Every array has the grid's shape. Axes ascend, and the time, if any, comes first.
    """

    axes: dict[str, np.ndarray]
    arrays: dict[str, np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of points along each axis."""
        return tuple(map(len, self.axes.values()))

    @property
    def steady(self) -> bool:
        """Whether the field has no time axis."""
        return TIME not in self.axes

    @property
    def times(self) -> np.ndarray:
        """The points of the time axis."""
        return self.axes[TIME]

    @property
    def space(self) -> dict[str, np.ndarray]:
        """The points of each axis in space."""
        return {name: points for name, points in self.axes.items() if name != TIME}

    def during(self, rows: slice) -> "Field":
        """Return the field at a slice of its times."""
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return Field(self.axes | {TIME: self.times[rows]}, arrays)


@dataclass(frozen=True)
class FieldDataset:
    """A field's training window, and the field from there to the end of the forecast."""

    train: Field
    whole: Field  # from the window's start to the end of the forecast or of the data
    until: float | None = None  # the end of the forecast; a steady field has none
    timing: Timing = Timing()  # noqa: RUF009 - it is immutable
