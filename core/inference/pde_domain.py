"""A measured field as the place to solve equations in: its grid, its edges and where to start."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np
from frozendict import frozendict
from scipy.interpolate import make_interp_spline

from hode.core.config.discovery import Discovery, Edge
from hode.core.data.field import Axes, Field
from hode.core.expression.tree import Expr, names
from hode.core.model.system import TIME
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.smoothing.filters import chosen_filter
from hode.core.smoothing.gridding import resampled
from hode.core.smoothing.periodicity import period, wavenumber
from hode.core.solvers.method_of_lines import Accuracy, GridProblem, GridSolution, solve_lines
from hode.core.solvers.stencils import along, stencil

States = dict[str, np.ndarray]

_BELOW_NOISE = 0.003  # a tighter tolerance would only follow the ripples of a noisy start
_POINTS = {1: 1024, 2: 128, 3: 32}  # along an axis; a finer grid is solved on one just fine enough
_POINTS_PER_RADIAN = 6
_INTERPOLATION = 8  # points
_NOISY = 1e-4  # of the spread
_INSIDE = 1.5  # radians of the motion before the last time, from where the filter is reliable


class PdeDomain:
    """The grid, boundary conditions and initial states that a measured field gives a PDE."""

    def __init__(
        self,
        discovery: Discovery,
        filtered: FilteredField,
        stated: Mapping[str, Edge],
        obstacle: np.ndarray | None = None,
        initial: Mapping[str, np.ndarray] = frozendict(),
    ) -> None:
        """An axis whose edge is not `stated` is periodic if its ends join, and else measured.

        In and around the cells of an `obstacle`, the solution follows the data. The `initial`
        states take the place of the measured ones.
        """
        self.discovery, self.filtered, self.field = discovery, filtered, filtered.completed
        self.obstacle, self._initial, self._smooth = obstacle, initial, filtered.field.arrays
        self.noise = {name: one.white_noise for name, one in filtered.variables.items()}
        axes = [axis for axis in self.field.space if stated.get(axis, "periodic") == "periodic"]
        found = {a: period(self.field, discovery.variables, a, a not in stated) for a in axes}
        self.periods = {axis: length for axis, length in found.items() if length}
        self.edges: dict[str, Edge] = {
            axis: "periodic" if axis in self.periods else stated.get(axis, "measured")
            for axis in self.field.space
        }

    def needs(self, equations: Mapping[str, Expr]) -> list[str]:
        """Return what the solver takes from the data at every time, in words."""
        calculus, arrays = self.discovery.with_external, self.field.arrays
        used = {calculus.in_space(name)[0] for tree in equations.values() for name in names(tree)}
        found = [f"the edges in {axis}" for axis, kind in self.edges.items() if kind == "measured"]
        found += [] if self.obstacle is None else ["the rim of the part that was never measured"]
        external = (name for name in self.discovery.external if name in used)
        return found + [name for name in external if np.ptp(arrays[name], axis=0).any()]

    @cached_property
    def grid(self) -> Axes:
        """The solver's evenly spaced grid."""
        grid, plenty = {}, _POINTS.get(len(self.field.space), 0)
        for index, (axis, x) in enumerate(self.field.space.items(), 1):
            own = (wavenumber(values, index - 1) for values in self._initial.values())
            needed = int(_POINTS_PER_RADIAN * len(x) * max([self._wavenumber(index), *own]))
            length = self.periods.get(axis)
            repeats_first = length is not None and math.isclose(length, np.ptp(x))
            count = min(len(x) - 1 if repeats_first else len(x), max(plenty, needed))
            grid[axis] = np.linspace(x[0], x[0] + (length or np.ptp(x)), count, endpoint=not length)
        return grid

    @cached_property
    def first(self) -> States:
        """The states at the first time, from a local fit, since the filter is poor there."""
        measured = (state for state in self.discovery.states if state not in self._initial)
        return {state: self._local(self.field, state, 0) for state in measured} | {**self._initial}

    def near_end(self, known: FilteredField) -> tuple[int, States]:
        """Return the last row of `known` at which the states are reliable, and those states.

        `known` is the first part of the field.
        """
        noisy = max(map(self._share, self.discovery.variables)) > _NOISY
        count = len(known.field.times)
        inside = min(math.ceil(_INSIDE / self._wavenumber(0)), count // 4)
        row = count - 1 - (inside if noisy else 0)
        return row, {
            state: known.field.arrays[state][row]
            if state in self.discovery.variables
            else self._local(known.completed, state, row)
            for state in self.discovery.states
        }

    def solve(
        self, equations: Mapping[str, Expr], start: States, times: np.ndarray, effort: Accuracy
    ) -> GridSolution:
        """Return the solution for the variables at these times, on the field's grid."""
        variables, calculus = self.discovery.variables, self.discovery.with_external
        obstacle = None if self.obstacle is None else self._onto(1.0 * self.obstacle) > 0.25
        lines = GridProblem(calculus, equations, self.grid, self.edges, self._measured, obstacle)
        initial = {state: self._onto(values) for state, values in start.items()}
        for name in variables:
            # An amount that only the noise makes negative could run away from there.
            if min(self._smooth[name].min(), start[name].min() / 3) > -self.noise[name]:
                initial[name] = np.maximum(initial[name], 0.0)
        sizes = {name: max(self._sizes[name], float(np.ptp(x))) for name, x in start.items()}
        share = min(self.noise[name] / self._sizes[name] for name in variables)
        effort = effort._replace(tolerance=max(effort.tolerance, _BELOW_NOISE * share))
        states, failure = solve_lines(lines, initial, sizes, times, effort)
        space = self.grid, self.field.space, self.periods
        return GridSolution({name: resampled(states[name], *space) for name in variables}, failure)

    @cached_property
    def _histories(self) -> States:
        """Each state and external variable at all times, from the filtered field."""
        found = {}
        for name in (*self.discovery.states, *self.discovery.external):
            variable, order = self._source(name)
            found[name] = self._smooth[variable]
            if order:
                derivative = stencil(self.field.times, order, _INTERPOLATION - 1)
                found[name] = along(derivative, found[name], 0)
        return found

    @cached_property
    def _sizes(self) -> dict[str, float]:
        """The typical size of each state and external variable."""
        return {
            name: float(np.ptp(x) or np.abs(x).max()) or 1.0 for name, x in self._histories.items()
        }

    @cached_property
    def _measured(self) -> dict[str, Callable[[float], np.ndarray]]:
        """Interpolants in time, on the solver's grid, of what it takes from the data."""
        times, measured = self.field.times, {}
        followed = self.obstacle is not None or "measured" in self.edges.values()
        for name, history in self._histories.items():
            if followed or name in self.discovery.external:
                flat = self._onto(history).reshape(len(times), -1)
                measured[name] = make_interp_spline(times, flat, min(3, len(times) - 1))
        return measured

    def _local(self, known: Field, state: str, row: int) -> np.ndarray:
        """Return a state at one row, by a local polynomial in time and then a filter in space."""
        variable, order = self._source(state)
        if TIME not in self.filtered.variables[variable].measured.axes:  # a snapshot, at rest
            return self._smooth[variable][row] * (0.0 if order else 1.0)
        share, width, degree = self._share(variable), _INTERPOLATION - 1, None
        if share > _NOISY:
            radians = 2 * share**0.2  # where a quartic's bias about equals its noise
            width, degree = max(round(radians / self._wavenumber(0)), width), 4
        matrix = stencil(known.times, order, width, degree, known.times[[row]])
        [values] = along(matrix, known.arrays[variable], 0)
        if share > _NOISY and known.space:
            return chosen_filter(Field(known.space, {state: values}), state)(values)
        return values

    def _source(self, name: str) -> tuple[str, int]:
        """Return the measured variable behind a state, and the order of its time derivative."""
        found = name not in self.field.arrays and self.discovery.calculus.split(name)
        return (found.variable, len(found.along)) if found else (name, 0)

    def _share(self, name: str) -> float:
        """Return a variable's noise as a share of its standard deviation."""
        return self.noise[name] / (self.field.arrays[name].std() or 1.0)

    def _wavenumber(self, axis: int) -> float:
        """Return the variables' largest wavenumber along an axis, in radians per grid step."""
        return max(wavenumber(self._smooth[name], axis) for name in self.discovery.variables)

    def _onto(self, values: np.ndarray) -> np.ndarray:
        """Return values on the field's grid, interpolated onto the solver's."""
        return resampled(values, self.field.space, self.grid)
