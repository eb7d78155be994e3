"""PDEs by the method of lines: central differences in space, and an adaptive solver in time."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.integrate import RK45, Radau
from scipy.ndimage import maximum_filter1d

from hode.core.config.calculus import DerivativeNames
from hode.core.config.discovery import Edge
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr, names
from hode.core.model.system import TIME
from hode.core.solvers.stencils import central_width, stencil

TOO_STIFF = "the equations are too stiff for a grid this fine"

_BLOWN_UP = 1e6  # times a state's size
_STABLE_STEP = 3.0  # of the explicit solver, times the Jacobian's norm
# Work counts the values that are computed. These are measured, and need only be roughly right.
_CALL_OVERHEAD = 2500
_IMPLICIT_CALLS = 10_000
_FACTORISATIONS = {0: 0.0, 1: 1.0, 2: 1.5, 3: 2.0}  # their work, as a power of the unknowns


class GridProblem(NamedTuple):
    """Equations on an even grid. Without space they are ODEs."""

    calculus: DerivativeNames  # its variables include the external ones
    equations: Mapping[str, Expr]
    space: Mapping[str, np.ndarray]
    edges: Mapping[str, Edge]
    # Flat arrays at a time: external variables, and states for where they follow the data.
    measured: Mapping[str, Callable[[float], np.ndarray]]
    obstacle: np.ndarray | None = None  # the mask of cells in which the equations do not hold


class Accuracy(NamedTuple):
    """The order in space, the tolerance in time and the limit on work of a PDE solve."""

    accuracy: int  # the order of the differences in space
    tolerance: float
    work: float


class GridSolution(NamedTuple):
    """The states of a PDE solve, and why it failed if it did."""

    states: dict[str, np.ndarray]  # (times, *space); NaN from where the solve failed
    failure: str | None


class _Rates:
    """The right-hand side of the ODEs that discretising in space gives."""

    def __init__(self, lines: GridProblem, accuracy: int) -> None:
        self.lines, self.calls = lines, 0
        self.shape = tuple(map(len, lines.space.values()))
        self.size = math.prod(self.shape)
        grids = np.meshgrid(*lines.space.values(), indexing="ij")
        self.coordinates = {axis: x.ravel() for axis, x in zip(lines.space, grids, strict=True)}
        used = dict.fromkeys(name for tree in lines.equations.values() for name in names(tree))
        self.tokens = {n: lines.calculus.in_space(n) for n in used if n not in lines.calculus.axes}
        self.operators = {
            name: self._operator(axes, accuracy, source in lines.equations)
            for name, (source, axes) in self.tokens.items()
        }
        # As many layers follow the measurements as a central difference reaches.
        edge, fixed = np.zeros((2, *self.shape), bool)
        for index, (axis, kind) in enumerate(lines.edges.items()):
            order = max((axes.count(axis) for _, axes in self.tokens.values()), default=0)
            layers = (
                min(central_width(order, accuracy) // 2, self.shape[index] // 4) if order else 0
            )
            if kind == "measured":
                np.moveaxis(edge, index, 0)[[*range(layers), *range(-layers, 0)]] = True
            elif kind == "fixed":
                np.moveaxis(fixed, index, 0)[[0, -1]] = True
            if lines.obstacle is not None:
                edge |= maximum_filter1d(lines.obstacle, 2 * layers + 1, index)
        self.edge, self.free = np.flatnonzero(edge), 1.0 - (edge | fixed).ravel()

    def _operator(self, axes: tuple[str, ...], accuracy: int, of_state: bool) -> sparse.csr_array:
        """Return the matrix of a spatial derivative on the flattened grid."""
        factors = [sparse.eye_array(1)]
        for axis, x in self.lines.space.items():
            order, kind = axes.count(axis), self.lines.edges[axis]
            width = central_width(order, accuracy)
            if not order:
                factors.append(sparse.eye_array(len(x)))
            elif of_state and kind in ("fixed", "insulated"):
                factors.append(_mirrored(x, order, width, odd=kind == "fixed"))
            else:
                period = len(x) * (x[1] - x[0]) if kind == "periodic" else None
                factors.append(stencil(x, order, width, period=period))
        return sparse.csr_array(reduce(sparse.kron, factors))

    def states(self, t: float, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Return the flat array of each state, with its edges set to the measurements."""
        states = dict(zip(self.lines.equations, flat.reshape(-1, self.size).copy(), strict=True))
        if len(self.edge):
            for name, values in states.items():
                values[self.edge] = self.lines.measured[name](t)[self.edge]
        return states

    def _scope(self, t: float, flat: np.ndarray) -> dict[str, np.ndarray | float]:
        """Return the value of every name that the equations use."""
        arrays = self.states(t, flat)
        scope: dict[str, np.ndarray | float] = {TIME: t, **self.coordinates}
        for name, (source, axes) in self.tokens.items():
            if source not in arrays:
                arrays[source] = self.lines.measured[source](t)
            scope[name] = self.operators[name] @ arrays[source] if axes else arrays[source]
        return scope

    def __call__(self, t: float, flat: np.ndarray) -> np.ndarray:
        """Return the rates of all states, end to end and zero at the edges."""
        self.calls += 1
        scope = self._scope(t, flat)
        rates = [evaluate(tree, scope) * self.free for tree in self.lines.equations.values()]
        return np.concatenate(rates)

    def jacobian(self, t: float, flat: np.ndarray) -> sparse.csc_array:
        """Return the sparse Jacobian of the rates.

        Each token enters point by point, so one difference gives its slope everywhere.
        """
        scope, states = self._scope(t, flat), list(self.lines.equations)
        blocks = [[sparse.csr_array((self.size, self.size)) for _ in states] for _ in states]
        for row, tree in zip(blocks, self.lines.equations.values(), strict=True):
            here = evaluate(tree, scope)
            for name in names(tree):
                if name in self.tokens and (token := self.tokens[name])[0] in states:
                    step = 1e-7 * (np.abs(scope[name]).max() or 1.0)
                    slope = (evaluate(tree, scope | {name: scope[name] + step}) - here) / step
                    left = sparse.diags_array(np.nan_to_num(slope) * self.free)
                    right = sparse.diags_array(self.free)
                    row[states.index(token[0])] += left @ self.operators[name] @ right
        return sparse.block_array(blocks, format="csc")


def _mirrored(x: np.ndarray, order: int, width: int, odd: bool) -> sparse.csr_array:
    """Return central differences on a field that is mirrored in the ends of its axis.

    An even image has no slope there, and an `odd` one about the end's value keeps that value.
    """
    index, last = np.arange(-(width // 2), len(x) + width // 2), len(x) - 1
    same, end = sparse.eye_array(len(x), format="csr"), np.clip(index, 0, last)
    image = 2 * same[end] - same[2 * end - index] if odd else same[2 * end - index]
    return stencil(x[0] + (x[1] - x[0]) * index, order, width, at=x) @ image


@np.errstate(all="ignore")
def solve_lines(
    lines: GridProblem,
    initial: Mapping[str, np.ndarray],
    sizes: Mapping[str, float],
    times: np.ndarray,
    effort: Accuracy,
) -> GridSolution:
    """Return the solution from the first of `times` on, by RK45 or, if stiff, Radau.

    `sizes` say how far states vary.
    """
    rates = _Rates(lines, effort.accuracy)
    start = np.concatenate([np.ravel(initial[state]) for state in lines.equations])
    scale = np.repeat([sizes[state] for state in lines.equations], rates.size)
    path = {state: np.full((len(times), *rates.shape), np.nan) for state in lines.equations}

    def keep(row: int, flat: np.ndarray) -> None:
        for state, values in rates.states(times[row], flat).items():
            path[state][row] = values.reshape(rates.shape)

    keep(0, start)
    if not np.isfinite(rates(times[0], start)).all():
        return GridSolution(path, f"a rate is infinite or undefined at t = {times[0]:.6g}")
    each = _CALL_OVERHEAD + len(start)
    offset = max(np.abs(start / scale).max(), 1.0)  # must not loosen the tolerance
    options = {"rtol": max(effort.tolerance / offset, 1e-13), "atol": effort.tolerance * scale}
    if lines.space and _is_stiff(rates, start, scale, times):
        solver = Radau(rates, times[0], start, times[-1], jac=rates.jacobian, **options)
        each *= 5  # for the linear solves
    else:
        solver = RK45(rates, times[0], start, times[-1], **options)
    done, cause = 1, None
    while done < len(times) and not cause:
        if solver.step():
            cause = "the steps became too short, so a rate is infinite or undefined there"
        elif not (growth := np.abs(solver.y - start) / scale).max() < _BLOWN_UP:
            largest = int(np.argmax(growth)) // rates.size
            cause = f"{list(lines.equations)[largest]} grows without bound"
        elif rates.calls * each > effort.work:
            cause = TOO_STIFF
        elif (reached := int(np.searchsorted(times, solver.t, side="right"))) > done:
            for row, flat in enumerate(solver.dense_output()(times[done:reached]).T, done):
                keep(row, flat)
            done = reached
    return GridSolution(path, cause and f"the solve stopped at t = {solver.t:.6g}: {cause}")


def _is_stiff(rates: _Rates, start: np.ndarray, scale: np.ndarray, times: np.ndarray) -> bool:
    """Whether an explicit solver would need more work than an implicit one.

    The square of the Jacobian also gives the right rate for equations of second order.
    """
    jacobian = abs(rates.jacobian(times[0], start))
    fastest = math.sqrt(np.max(jacobian @ (jacobian @ scale) / scale))
    each = _CALL_OVERHEAD + len(start)
    explicit = 6 * fastest * np.ptp(times) / _STABLE_STEP * each
    implicit = _IMPLICIT_CALLS * (each + 0.2 * len(start) ** _FACTORISATIONS[len(rates.shape)])
    return explicit > implicit
