"""Measurements, and the experiments that they come from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from hode.core.data.rounding import rounding_step
from hode.core.data.signal import Signal


@dataclass(frozen=True)
class Experiment:
    """The conditions of one experiment: its start, exogenous signals and boluses."""

    start: float  # the time of the initial values, at or before the first row
    name: str = ""
    exogenous: tuple[Signal, ...] = ()  # for each name of `Model.exogenous`
    boluses: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # each dose's distinct times and sizes
    tallies: tuple[np.ndarray, ...] = ()  # for each of `Model.increments`: the times of its rows
    subject: str = ""  # who may have several experiments, as the occasions of a NONMEM record
    run_in: float = 0.0  # the time from the start in which doses only lead up to a steady state

    @cached_property
    def bolus_times(self) -> np.ndarray:
        """The distinct times at which any bolus is given, ascending."""
        return np.unique(np.concatenate([np.zeros(0), *(times for times, _ in self.boluses)]))

    def breaks(self, first: float, last: float) -> np.ndarray:
        """Return the times strictly between these two that no step of a solver may cross."""
        knots = (signal.times for signal in self.exogenous)
        times = np.unique(np.concatenate([self.bolus_times, *knots]))
        return times[(times > first) & (times < last)]

    def since(self, increment: int, times: np.ndarray) -> np.ndarray:
        """Return when the interval began over which an increment is taken at each time.

        That is the row before, or the start. Between rows and after them, the interval slides on.
        """
        rows = self.tallies[increment]
        ends = np.r_[self.start, rows[rows > self.start]]
        return np.interp(times, ends, np.r_[self.start, ends[:-1]]) + np.maximum(
            times - ends[-1], 0
        )

    def cubics(self, times: np.ndarray) -> np.ndarray:
        """Return the cubics of the exogenous signals, from each time to the next break.

        The shape is (4, exogenous, times), with the lowest power first.
        """
        pieces = [one.cubics_at(times) for one in self.exogenous]
        return np.stack(pieces, axis=1) if pieces else np.zeros((4, 0, len(times)))

    def boluses_at(self, times: np.ndarray) -> np.ndarray:
        """Return the size of each dose's bolus at each time, or 0, as (doses, times)."""
        found = np.zeros((len(self.boluses), len(times)))
        for row, (when, sizes) in zip(found, self.boluses, strict=True):
            hit = np.isin(times, when)
            row[hit] = sizes[np.searchsorted(when, times[hit])]
        return found


@dataclass(frozen=True)
class Record:
    """The measurements of some experiments, in rows by experiment and then by time.

    Times may repeat. NaN marks what a row did not measure.
    """

    experiments: tuple[Experiment, ...]
    experiment: np.ndarray  # (rows,)
    times: np.ndarray  # (rows,)
    values: np.ndarray  # (rows, observed quantities)
    sd: np.ndarray | None = None  # like `values`: stated standard deviations
    stated: tuple[int, ...] = ()  # the quantities that have `sd`
    common: dict[str, float] = field(default_factory=dict)  # covariates that never differ
    lines: np.ndarray | None = None  # like `values`: where each stands in its file
    outliers: np.ndarray | None = None  # like `values`: those that are set aside, and else NaN
    # Like `values`: 1 where the true value is below that one, -1 where it is above, and else 0.
    censored: np.ndarray | None = None

    @classmethod
    def single(cls, start: float, times: np.ndarray, values: np.ndarray) -> "Record":
        """Return the record of one experiment without exogenous signals or doses."""
        return cls((Experiment(start),), np.zeros(len(times), int), times, values)

    @cached_property
    def measured(self) -> np.ndarray:
        """The mask of the `values` that are not missing."""
        return ~np.isnan(self.values)

    @cached_property
    def sides(self) -> np.ndarray:
        """`censored`, or zeros if nothing is."""
        return np.zeros(self.values.shape) if self.censored is None else self.censored

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of measurements of each quantity."""
        return self.measured.sum(axis=0)

    @cached_property
    def steps(self) -> list[float]:
        """The step to which each quantity was rounded, or 0."""
        return list(map(rounding_step, self.values.T))

    @cached_property
    def starts(self) -> np.ndarray:
        """The time of each experiment's initial values."""
        return np.array([one.start for one in self.experiments])

    @cached_property
    def begins(self) -> np.ndarray:
        """The time from which each experiment is of interest: its start, after any run-in."""
        return self.starts + [one.run_in for one in self.experiments]

    @cached_property
    def subjects(self) -> np.ndarray:
        """The number of each experiment's subject."""
        numbers: dict[str, int] = {}
        names = (one.subject or one.name for one in self.experiments)
        return np.array([numbers.setdefault(name, len(numbers)) for name in names])

    @cached_property
    def first_occasions(self) -> np.ndarray:
        """The first experiment of each subject."""
        return np.unique(self.subjects, return_index=True)[1]

    @property
    def subject_count(self) -> int:
        """The number of subjects."""
        return len(self.first_occasions)

    @cached_property
    def slices(self) -> list[slice]:
        """The rows of each experiment."""
        edges = np.searchsorted(self.experiment, np.arange(len(self.experiments) + 1)).tolist()
        return list(map(slice, edges, edges[1:]))

    @cached_property
    def ends(self) -> np.ndarray:
        """The time of each experiment's last row."""
        return self.times[[rows.stop - 1 for rows in self.slices]]

    def rows(self, keep: np.ndarray | slice) -> "Record":
        """Return the record with only these rows, and all of its experiments."""
        by_row = "experiment", "times", "values", "sd", "lines", "outliers", "censored"
        arrays = {name: getattr(self, name) for name in by_row}
        return replace(self, **{name: x[keep] for name, x in arrays.items() if x is not None})

    @cached_property
    def set_aside(self) -> np.ndarray:
        """The mask of the measurements that are outliers, and so are missing from `values`."""
        return np.zeros_like(self.measured) if self.outliers is None else ~np.isnan(self.outliers)

    @cached_property
    def as_read(self) -> np.ndarray:
        """The `values`, with the outliers back in their places."""
        return self.values if self.outliers is None else np.fmax(self.values, self.outliers)

    def without(self, outliers: np.ndarray) -> "Record":
        """Return the record with these measurements set aside, and no others."""
        if np.array_equal(outliers, self.set_aside):
            return self
        kept, aside = (np.where(mask, self.as_read, np.nan) for mask in (~outliers, outliers))
        return replace(self, values=kept, outliers=aside)

    def of(self, index: int) -> "Record":
        """Return the record of one experiment by itself."""
        part = self.rows(self.slices[index])
        return replace(part, experiments=(self.experiments[index],), experiment=0 * part.experiment)

    def reordered(self, order: Sequence[int]) -> "Record":
        """Return the record with the experiments at these places first, second and so on."""
        place = np.argsort(order)[self.experiment]
        experiments = tuple(self.experiments[e] for e in order)
        moved = replace(self, experiments=experiments, experiment=place)
        return moved.rows(np.argsort(place, kind="stable"))

    def __iter__(self) -> Iterator["Record"]:
        """Yield the record of each experiment."""
        return map(self.of, range(len(self.experiments)))

    def rmse(self, predicted: np.ndarray) -> float:
        """Return the RMSE of predictions, (quantities, rows), in the data's units.

        A prediction on the right side of a limit does not miss.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            misses = predicted.T - self.values
            misses[self.sides * misses < 0] = 0
            return float(np.sqrt(np.mean(misses[self.measured] ** 2)))

    def series(self, quantity: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the times at which one quantity was measured, and its values there."""
        keep = self.measured[:, quantity]
        return self.times[keep], self.values[keep, quantity]
