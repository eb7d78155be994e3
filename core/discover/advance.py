"""Discovered equations solved from a measured field: its start, its edges and its grid."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline

from hode.core.config.discovery import Discovery
from hode.core.config.model import TIME
from hode.core.data.field import Field, Fields
from hode.core.discover.smoothing import chosen_filter, noise_size
from hode.core.discover.weak import wavenumber
from hode.core.dynamics.lines import Effort, Lines, Solved, solve_lines
from hode.core.dynamics.stencils import along, stencil
from hode.core.expression.parse import read_back
from hode.core.expression.tree import names

Boundary = Literal["periodic", "measured"] | None

_FORECAST = Effort(accuracy=8, tolerance=1e-6, work=3e9)
_SEARCH = Effort(accuracy=4, tolerance=1e-4, work=1.5e7)  # for each individual of the evolution
_BELOW_NOISE = 0.003  # a tighter tolerance would only follow the ripples of a noisy start
_POINTS = {1: 1024, 2: 128, 3: 32}  # along an axis; a finer grid is solved on one just fine enough
_POINTS_PER_RADIAN = 6
_INTERPOLATION = 8  # points
_SEAM = 1.5  # times the roughest place inside, up to which the two ends join smoothly
_NOISY = 1e-4  # of the spread
_CLOSE = (
    1.5,
    0.01,
)  # times the noise, plus this share of the spread: a solution that needs no rival


class Projection(NamedTuple):
    """The window is solved from its first time, and what follows from its last."""

    field: Field  # the variables; NaN from where a solve failed
    periodic: list[str]
    failures: dict[str, str]  # of `train` and `forecast`
    limit: str | None  # why the forecast ends with the data


class Stage:
    def __init__(self, discovery: Discovery, field: Field, boundary: Boundary) -> None:
        self.discovery, self.field = discovery, field
        self.noise = {name: noise_size(field, name) for name in field.arrays}
        self.periods = {
            axis: period
            for axis in field.space
            if boundary != "measured" and (period := self._period(axis, boundary is None))
        }

    @cached_property
    def grid(self) -> dict[str, np.ndarray]:
        """The solver's own, which is even."""
        grid = {}
        for index, (axis, x) in enumerate(self.field.space.items(), 1):
            radians = len(x) * max(
                wavenumber(self._smooth[v], index) for v in self.discovery.variables
            )
            period = self.periods.get(axis)
            count = len(x) - (period is not None and math.isclose(period, np.ptp(x)))
            count = min(
                count, max(_POINTS[len(self.field.space)], int(_POINTS_PER_RADIAN * radians))
            )
            grid[axis] = np.linspace(x[0], x[0] + (period or np.ptp(x)), count, endpoint=not period)
        return grid

    def solve(
        self,
        equations: Mapping[str, str],
        known: Field,
        row: int,
        times: np.ndarray,
        effort: Effort,
    ) -> Solved:
        """From one `row` of the part of the field that is `known`."""
        discovery, trees = self.discovery, {s: read_back(text) for s, text in equations.items()}
        calculus = discovery.calculus._replace(
            variables=(*discovery.variables, *discovery.external)
        )
        lines = Lines(calculus, trees, self.grid, list(self.periods), self._measured)
        initial = {state: self._onto(self._snapshot(known, state, row)) for state in trees}
        share = min(self.noise[name] / self._sizes[name] for name in discovery.variables)
        effort = effort._replace(tolerance=max(effort.tolerance, _BELOW_NOISE * share))
        solved = solve_lines(lines, initial, self._sizes, times, effort)
        return solved._replace(
            states={v: self._back(solved.states[v]) for v in discovery.variables}
        )

    def distances(self, equations: Mapping[str, str]) -> list[float] | None:
        """Of each variable from its solution, as a share of its spread; None if there is none."""
        solved = self.solve(equations, self.field, 0, self.field.times, _SEARCH)
        if solved.failure:
            return None
        pairs = ((self.field.arrays[name], values) for name, values in solved.states.items())
        return [float(np.sqrt(np.mean((a - b) ** 2)) / (a.std() or 1.0)) for a, b in pairs]

    def misfit(self, solved: Solved) -> float:
        """At most 1 where a solution over the first times is as close as can be expected."""
        shares = []
        for name, values in solved.states.items():
            data = self.field.arrays[name][: len(values)]
            allowed = _CLOSE[0] * self.noise[name] + _CLOSE[1] * data.std() or 1.0
            shares.append(np.sqrt(np.mean((values - data) ** 2)) / allowed)
        return math.inf if solved.failure else float(max(shares))

    @cached_property
    def _smooth(self) -> dict[str, np.ndarray]:
        return {name: chosen_filter(self.field, name)(x) for name, x in self.field.arrays.items()}

    @cached_property
    def _histories(self) -> dict[str, np.ndarray]:
        found = {}
        for name in (*self.discovery.states, *self.discovery.external):
            variable, order = self._source(name)
            slope = stencil(self.field.times, order, _INTERPOLATION - 1)
            found[name] = (
                along(slope, self._smooth[variable], 0) if order else self._smooth[variable]
            )
        return found

    @cached_property
    def _sizes(self) -> dict[str, float]:
        return {name: float(np.abs(x).max()) or 1.0 for name, x in self._histories.items()}

    @cached_property
    def _measured(self) -> dict[str, Callable[[float], np.ndarray]]:
        times, measured = self.field.times, {}
        for name, history in self._histories.items():
            if name in self.discovery.external or len(self.periods) < len(self.field.space):
                flat = self._onto(history).reshape(len(times), -1)
                measured[name] = make_interp_spline(times, flat, min(3, len(times) - 1))
        return measured

    def _source(self, name: str) -> tuple[str, int]:
        found = name not in self.field.arrays and self.discovery.calculus.split(name)
        return (found.variable, len(found.along)) if found else (name, 0)

    def _snapshot(self, known: Field, state: str, row: int) -> np.ndarray:
        """By a local polynomial in time, since the filter is poor at the first and last times."""
        variable, order = self._source(state)
        values, at = known.arrays[variable], known.times[[row]]
        share = self.noise[variable] / (values.std() or 1.0)
        width, degree = _INTERPOLATION - 1, None
        if share > _NOISY:
            radians = 6 * share**0.2  # where a quartic's bias about equals its noise
            width, degree = max(round(radians / wavenumber(self._smooth[variable], 0)), width), 4
        [snapshot] = along(stencil(known.times, order, width, degree, at), values, 0)
        if share > _NOISY and known.space:
            snapshot = chosen_filter(Field(known.space, {state: snapshot}), state)(snapshot)
        # An amount that only the noise makes negative could run away from there.
        amount = not order and self._smooth[variable].min() > -self.noise[variable]
        return np.maximum(snapshot, 0.0) if amount else snapshot

    def _onto(self, values: np.ndarray) -> np.ndarray:
        return self._resampled(values, self.field.space, self.grid, {})

    def _back(self, values: np.ndarray) -> np.ndarray:
        return self._resampled(values, self.grid, self.field.space, self.periods)

    def _resampled(
        self,
        values: np.ndarray,
        old: Mapping[str, np.ndarray],
        new: Mapping[str, np.ndarray],
        periods: Mapping[str, float],
    ) -> np.ndarray:
        for index, (axis, x) in enumerate(old.items(), -len(old)):
            matrix = stencil(x, 0, _INTERPOLATION, at=new[axis], period=periods.get(axis))
            values = along(matrix, values, index)
        return values

    def _period(self, axis: str, only_if_smooth: bool) -> float | None:
        """The last point may repeat the first, or stop one step short of it."""
        x, index = self.field.axes[axis], list(self.field.axes).index(axis)
        arrays = [np.moveaxis(self.field.arrays[v], index, 0) for v in self.discovery.variables]

        def seam(count: int) -> tuple[float, float]:
            """The roughness where the first `count` points join, and the most anywhere else."""
            ratios = []
            for values in arrays:
                lines = values[:count].reshape(count, -1)[:, :: 1 + values[0].size // 2000]
                rough = np.diff(np.concatenate([lines, lines[:4]]), 4, axis=0)
                profile = np.sqrt(np.mean(rough**2, axis=1)) / (values.std() or 1.0)
                ratios.append((profile[-4:].max(), profile[:-4].max()))
            return max(ratios, key=lambda pair: pair[0] / (pair[1] + 1e-300))

        (short, inside), (repeated, _) = seam(len(x)), seam(len(x) - 1)
        if only_if_smooth and min(short, repeated) > _SEAM * inside + 1e-12:
            return None
        return float(
            np.ptp(x) if repeated < 0.7 * short else np.ptp(x) + (x[1] - x[0] + x[-1] - x[-2]) / 2
        )


def project(
    discovery: Discovery, equations: Mapping[str, str], fields: Fields, boundary: Boundary
) -> Projection:
    train, whole = fields.train, fields.whole
    stage = Stage(discovery, whole, boundary)
    within = stage.solve(equations, train, 0, train.times, _FORECAST)
    if boundary is None and stage.periods and stage.misfit(within) > 1:
        # Noise can hide a seam.
        rival = Stage(discovery, whole, "measured")
        other = rival.solve(equations, train, 0, train.times, _FORECAST)
        if rival.misfit(other) < stage.misfit(within) / 2:
            stage, within = rival, other
    used = {
        discovery.calculus._replace(variables=discovery.external).in_space(n)[0]
        for text in equations.values()
        for n in names(read_back(text))
    }
    needs = [f"the edges in {axis}" for axis in whole.space if axis not in stage.periods]
    needs += [n for n in discovery.external if n in used and np.ptp(whole.arrays[n], axis=0).any()]
    beyond = _later_times(whole.times, fields.until or 0.0)
    limit = f"it needs measurements of {' and '.join(needs)}" if needs and len(beyond) else None
    times = whole.times if limit else np.concatenate([whole.times, beyond])
    parts = {"train": within}
    if len(later := times[len(train.times) - 1 :]) > 1:
        parts["forecast"] = stage.solve(equations, train, -1, later, _FORECAST)
    arrays = {
        name: np.concatenate([part.states[name][i:] for i, part in enumerate(parts.values())])
        for name in discovery.variables
    }
    failures = {name: part.failure for name, part in parts.items() if part.failure}
    return Projection(
        Field(whole.axes | {TIME: times}, arrays), list(stage.periods), failures, limit
    )


def _later_times(times: np.ndarray, until: float) -> Sequence[float]:
    """As closely spaced as the data's, but no more of them."""
    count = min(round((until - times[-1]) / np.median(np.diff(times))), len(times))
    return np.linspace(times[-1], until, max(count, 0) + 1)[1:].tolist()
