"""A fit padded to the sizes that its compiled program has room for, and the result cut back."""

import jax
import numpy as np

from hode.core.inference.kalman import Gains
from hode.core.inference.levenberg_marquardt import Linearised, minimise
from hode.core.inference.linearisation import BY_NODE, Objective
from hode.core.inference.mesh import Mesh
from hode.core.inference.node_block import BLOCK, Delays
from hode.core.inference.problem import Fit, Problem
from hode.core.model.system import Model
from hode.core.solvers.hybrid import (
    LawFunction,
    common_capacity,
    delay_formulas,
    node_formulas,
    vector_field,
)

# Most records fit into so many nodes, and so share their compiled code. Every call clears the whole
# room, which must therefore not hold many more numbers than this.
_USUAL_NODES, _MOST_NUMBERS = 512, 400_000


def minimised(
    problem: Problem,
    law: LawFunction,
    fit: Fit,
    objective: Objective,
    limits: tuple[int, float],
) -> tuple[Linearised, int]:
    """Return the best point that `minimise` finds within its `limits`, and the steps tried."""
    model, start = problem.model, fit.parameters
    count, used, room = fit.nodes.shape[1], start.common_size, common_capacity(model, law)
    mesh = problem.padded_mesh(_capacity(count, room * (len(model.states) + len(model.observed))))
    idle, places = np.zeros(room - used, bool), np.arange(len(mesh.time))

    def by_node(array: np.ndarray) -> np.ndarray:
        return array.take(places, -1, mode="clip")

    def by_number(array: np.ndarray) -> np.ndarray:
        return np.concatenate([array[:used], idle, array[used:]])

    of_numbers = ("centre", "precision", "scale", "lower", "upper", "logarithmic")
    objective = objective._replace(
        **jax.tree.map(by_node, {name: getattr(objective, name) for name in BY_NODE}),
        **{name: by_number(getattr(objective, name)) for name in of_numbers},
    )
    delays = delays_of(problem, model, mesh, room)
    programs = vector_field(model, law, True), node_formulas(model, room)
    data = *programs, mesh, np.uint32(count), objective, delays, mesh.since
    # Without per-experiment values, any number of experiments shares one program.
    each = start.per_experiment.shape if model.per_experiment else (0, 1)
    static = model.noise, model.incremental, fit.implicit, each
    best, kept, steps = minimise(*static, data, by_number(start.flat), by_node(fit.nodes), *limits)
    rows = slice(int(best.first), int(best.first) + count)
    columns = np.r_[: 1 + used, 1 + room : 1 + room + each[0]]
    found = Linearised(  # of copies, since a view would keep all the room alive
        np.concatenate([best.flat[:used], best.flat[room:]]),
        best.nodes[:, :count].copy(),
        best.merit,
        Gains(*(array[rows].copy() for array in kept.gains)),
        kept.whitened[rows].take(columns, 2),
    )
    return found, int(steps)


def delays_of(problem: Problem, model: Model, mesh: Mesh, room: int) -> Delays | None:
    """Return what a program with `room` for common numbers needs for any delays along a mesh."""
    if not model.delays:
        return None
    since = np.where(mesh.restart, mesh.time, np.roll(mesh.time, 1))
    return Delays(problem.histories, delay_formulas(model, room), since)


def _capacity(nodes: int, numbers_each: int) -> int:
    """Return the power of two that is the room for so many nodes."""
    affordable = min(_MOST_NUMBERS // numbers_each // 2 + 1, _USUAL_NODES)
    return 1 << (max(nodes, affordable, BLOCK) - 1).bit_length()
