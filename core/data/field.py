"""Measurements of a field, and the rectangular grid on which they are worked with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from frozendict import frozendict

from hode.core.data.timing import Timing
from hode.core.model.system import TIME

Axes = dict[str, np.ndarray]


class Samples(NamedTuple):
    """The values of one variable where they were measured: on a grid of its own, or scattered."""

    axes: Axes  # of that grid, which lacks those it is constant along; or each point's coordinates
    values: np.ndarray  # NaN where a cell is missing
    scattered: bool = False

    @property
    def places(self) -> Axes:
        """Each coordinate, in a shape that broadcasts to that of the values."""
        if self.scattered:
            return self.axes
        return dict(zip(self.axes, np.ix_(*self.axes.values()), strict=True))

    def as_points(self) -> "Samples":
        """Return the values that were measured, as scattered ones."""
        known = ~np.isnan(self.values)
        places = {a: np.broadcast_to(x, known.shape)[known] for a, x in self.places.items()}
        return Samples(places, self.values[known], scattered=True)

    def between(self, first: float, last: float) -> "Samples":
        """Return the samples of a span of time, with its ends."""
        if TIME not in self.axes:
            return self
        times = self.axes[TIME]
        if self.scattered:
            inside = (times >= first) & (times <= last)
            return Samples({a: x[inside] for a, x in self.axes.items()}, self.values[inside], True)
        rows = slice(np.searchsorted(times, first), np.searchsorted(times, last, "right"))
        return Samples(self.axes | {TIME: times[rows]}, self.values[rows])

    def measured_along(self, axis: str) -> np.ndarray:
        """Return the distinct places along an axis at which something was measured."""
        if self.scattered:
            return np.unique(self.axes[axis])
        others = tuple(k for k, other in enumerate(self.axes) if other != axis)
        return self.axes[axis][~np.isnan(self.values).all(axis=others)]


@dataclass(frozen=True)
class Field:
    """Named arrays on a rectangular grid, and any variables that were measured off it.

    Every array has the grid's shape, with NaN where it was not measured. Axes ascend, and the time,
    if any, comes first.
    """

    axes: Axes
    arrays: dict[str, np.ndarray]
    off_grid: Mapping[str, Samples] = frozendict()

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
    def space(self) -> Axes:
        """The points of each axis in space."""
        return {name: points for name, points in self.axes.items() if name != TIME}

    @property
    def names(self) -> list[str]:
        """The variables, on the grid or off it."""
        return [*self.arrays, *self.off_grid]

    def samples(self, name: str) -> Samples:
        """Return the measurements of a variable. One that was broadcast loses those axes again."""
        if name in self.off_grid:
            return self.off_grid[name]
        values = self.arrays[name]
        own = [bool(stride) or not any(values.strides) for stride in values.strides]
        axes = {a: x for (a, x), kept in zip(self.axes.items(), own, strict=True) if kept}
        return Samples(axes, values[tuple(slice(None) if kept else 0 for kept in own)])

    def during(self, rows: slice) -> "Field":
        """Return the field at a slice of its times."""
        times = self.times[rows]
        first = times[0] if times[0] > self.times[0] else -np.inf
        last = times[-1] if times[-1] < self.times[-1] else np.inf
        return Field(
            self.axes | {TIME: times},
            {name: array[rows] for name, array in self.arrays.items()},
            {name: samples.between(first, last) for name, samples in self.off_grid.items()},
        )


class TableLines(NamedTuple):
    """The lines of a table, and the place that each gives."""

    places: np.ndarray  # (rows, axes)
    lines: np.ndarray

    def at(self, place: Sequence[float]) -> int:
        """Return the line of a place."""
        return int(self.lines[np.argmin(np.abs(self.places - place).sum(axis=1))])


@dataclass(frozen=True)
class FieldDataset:
    """One experiment: its training window, and the field from there to the end of the forecast."""

    train: Field
    whole: Field  # from the window's start to the end of the forecast or of the data
    until: float | None = None  # the end of the forecast; a steady field has none
    timing: Timing = Timing()  # noqa: RUF009 - it is immutable
    name: str = ""  # where there are experiments
    lines: TableLines | None = None


class FieldPlan(NamedTuple):
    """One experiment of a prediction."""

    name: str
    field: Field  # it gives the grid, the external fields, any edges, and the start by default
    initial: dict[str, np.ndarray]  # in place of that start
    origin: float  # the time of the start
    times: np.ndarray
    is_record: bool  # the field holds the edges of this very solution
