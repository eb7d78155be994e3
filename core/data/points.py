"""Times within experiments, and the integration intervals in which a solver reaches them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from hode.core.data.delays import lags_in, with_lags
from hode.core.data.record import Experiment
from hode.core.model import equations
from hode.core.model.parameters import Array, Parameters
from hode.core.model.system import Model

Restart = tuple[int, float]  # an experiment, and the time from which it has a new trajectory


class Places(NamedTuple):
    """Pairs of an experiment and a time, with the exogenous values there."""

    experiment: np.ndarray
    time: np.ndarray
    exogenous: np.ndarray  # (exogenous, places): what holds from that time on


class IntegrationPlan(NamedTuple):
    """The integration intervals by which a solver reaches some points.

    A trajectory is a run of intervals. Within an interval, no exogenous signal jumps or bends. A
    bolus comes at the start of an interval, and so after a point at the same time.
    """

    origins: Places  # of the trajectories
    intervals: Places  # where each starts
    end: np.ndarray  # (intervals,)
    trajectory: np.ndarray  # (intervals,)
    cubics: np.ndarray  # (4, exogenous, intervals): cubics in the time since the interval's start
    boluses: np.ndarray  # (doses, intervals)
    times: np.ndarray  # (intervals, width): to save at, padded with the end
    slot: np.ndarray  # (points,): among the origins, followed by the saved times

    @property
    def first(self) -> np.ndarray:
        """The mask of the intervals that begin a trajectory."""
        return np.diff(self.trajectory, prepend=-1) > 0


@dataclass(frozen=True, eq=False)
class Points:
    """The times at which a solution is wanted, by experiment and then by time.

    None lies before its experiment's start.
    """

    experiments: tuple[Experiment, ...]
    experiment: np.ndarray
    time: np.ndarray
    _plans: dict[tuple, IntegrationPlan] = field(default_factory=dict)
    _delayed: dict[tuple, "Points"] = field(default_factory=dict)  # for the latest lags only

    def __reduce__(self) -> tuple:
        """Return what to pickle, which leaves out what is cached."""
        return Points, (self.experiments, self.experiment, self.time)

    @classmethod
    def of(cls, experiments: Sequence[Experiment], times: Sequence[np.ndarray]) -> "Points":
        """Return the points from one array of times for each experiment."""
        index = np.repeat(np.arange(len(times)), [len(part) for part in times])
        return cls(tuple(experiments), index, np.concatenate(times))

    @cached_property
    def exogenous(self) -> np.ndarray:
        """The exogenous values that hold from each point on, as (exogenous, points)."""
        return np.hstack([self.experiments[e].cubics(times)[0] for e, times in self._each()])

    def delayed(self, model: Model, parameters: Parameters) -> "Points":
        """Return the points in experiments whose inputs and doses have their lags."""
        if not model.delays:
            return self
        lags = lags_in(model, self.experiments, parameters)
        if (points := self._delayed.get(key := (model.delays, lags.tobytes()))) is None:
            experiments = tuple(map(partial(with_lags, model), self.experiments, lags.T))
            self._delayed.clear()
            points = self._delayed[key] = Points(experiments, self.experiment, self.time)
        return points

    def conditions(self, model: Model, parameters: Parameters) -> equations.Conditions:
        """Return the conditions at the points."""
        return equations.conditions(model, self.delayed(model, parameters), parameters)

    def observed(self, model: Model, formulas_at: Callable[["Points"], np.ndarray]) -> np.ndarray:
        """Return the observed quantities, given their formulas at these points and any others."""
        observed = formulas_at(self)
        for k, j in enumerate(model.incremental):
            since = [self.experiments[e].since(k, times) for e, times in self._each()]
            earlier = Points(self.experiments, self.experiment, np.concatenate(since))
            observed[j] -= formulas_at(earlier)[j]
        return observed

    def integration_plan(self, width: int, restarts: tuple[Restart, ...] = ()) -> IntegrationPlan:
        """Return the plan with at most `width` distinct times in an interval. It is cached."""
        if (width, restarts) not in self._plans:
            self._plans[width, restarts] = _joined(list(self._trajectories(width, restarts)))
        return self._plans[width, restarts]

    def _each(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield the index and the times of each experiment that has points."""
        present, first = np.unique(self.experiment, return_index=True)
        return zip(present.tolist(), np.split(self.time, first[1:]), strict=True)

    def _trajectories(self, width: int, restarts: tuple[Restart, ...]) -> Iterator[IntegrationPlan]:
        """Yield the plan of each trajectory: from an experiment's start, and from each restart."""
        for index, times in self._each():
            experiment, later = self.experiments[index], [t for e, t in restarts if e == index]
            parts = np.split(times, np.searchsorted(times, later))
            for start, part in zip([experiment.start, *later], parts, strict=True):
                if len(part):
                    yield _trajectory(index, experiment, start, part, width)


def locate(among: Points | Places, experiment: Array, time: Array) -> np.ndarray:
    """Return the index of the first place with each pair of an experiment and a time.

    A pair is searched for as a complex number, since those sort by their real part first.
    """
    return np.searchsorted(among.experiment + 1j * among.time, experiment + 1j * time)


def _trajectory(
    index: int, experiment: Experiment, start: float, times: np.ndarray, width: int
) -> IntegrationPlan:
    """Return the plan of one trajectory from `start` through `times`. Its origin is slot -1."""
    distinct = np.unique(times[times > start])
    breaks = experiment.breaks(start, times[-1])
    cuts = [start], distinct[width - 1 :: width], distinct[-1:], breaks
    edges = np.unique(np.concatenate(cuts))
    interval = np.searchsorted(edges, distinct) - 1
    place = np.arange(len(distinct)) - np.searchsorted(interval, interval)
    saved = np.repeat(edges[1:, None], width, axis=1)
    saved[interval, place] = distinct
    slots = np.concatenate([[-1], interval * width + place])
    slot = slots[np.searchsorted(distinct, times, "right")]
    cubics, labels = experiment.cubics(edges), np.full(len(edges), index)
    return IntegrationPlan(
        Places(labels[:1], edges[:1], cubics[0, :, :1]),
        Places(labels[:-1], edges[:-1], cubics[0, :, :-1]),
        edges[1:],
        0 * labels[:-1],
        cubics[..., :-1],
        experiment.boluses_at(edges[:-1]),
        saved,
        slot,
    )


def _joined(parts: Sequence[IntegrationPlan]) -> IntegrationPlan:
    """Return the plans of single trajectories as one."""

    def along(arrays: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate(arrays, axis=-1)

    origins, intervals, end, _, cubics, boluses, times, slots = zip(*parts, strict=True)
    offsets = len(parts) + np.cumsum([0, *(part.size for part in times)])
    return IntegrationPlan(
        Places(*map(along, zip(*origins, strict=True))),
        Places(*map(along, zip(*intervals, strict=True))),
        along(end),
        np.repeat(np.arange(len(parts)), [len(part) for part in end]),
        along(cubics),
        along(boluses),
        np.concatenate(times),
        along([np.where(slot < 0, k, slot + offsets[k]) for k, slot in enumerate(slots)]),
    )
