"""Every subject's predictions with their exact derivatives, by single shooting in fixed steps.

The experiments are dealt out to lanes that advance side by side, so the work is linear in them.
Fixed steps make the predictions smooth in the parameters, which their second derivatives need.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hode.core.inference.capacity import delays_of
from hode.core.inference.mesh import Mesh
from hode.core.inference.node_block import BLOCK, Delays, NodeBlock, flow_to, without_states
from hode.core.inference.problem import Fit, Problem
from hode.core.model.parameters import Array
from hode.core.solvers.compiled import compiled
from hode.core.solvers.hybrid import (
    LawFunction,
    VectorField,
    common_capacity,
    node_formulas,
    vector_field,
)
from hode.core.solvers.linear import product
from hode.core.solvers.program import Program

_STEPS = 64  # nodes of each lane in one call, so that all records share a compilation


class Predictions(NamedTuple):
    """The predicted measurements, in the order of `Problem.experiment_of_residuals`."""

    values: np.ndarray
    by_common: np.ndarray  # (measurements, common numbers)
    by_effects: np.ndarray  # (measurements, effects)
    nodes: np.ndarray  # (states, nodes)


class Sensitivities:
    """The predictions of a law in a problem, as a function of a fit's numbers."""

    def __init__(self, problem: Problem, law: LawFunction) -> None:
        model, mesh = problem.model, problem.mesh
        self._problem, self._room = problem, common_capacity(model, law)
        self._programs = vector_field(model, law, True), node_formulas(model, self._room)
        self._delays = delays_of(problem, mesh, self._room)
        # Each lane takes a run of whole experiments, and idles on the first node once it is done.
        starts, count = np.flatnonzero(mesh.restart), len(mesh.time)
        lane = (starts * BLOCK // count)[mesh.experiment]
        self._place = np.arange(count) - np.searchsorted(lane, lane), lane
        self._length = int(self._place[0].max()) + 1
        order = np.zeros((-(-self._length // _STEPS) * _STEPS, BLOCK), int)
        order[self._place] = np.arange(count)
        since = self._delays.since if self._delays else mesh.time
        self._chunks = [
            jax.tree.map(lambda x, at=at: np.moveaxis(x[..., at], -2, 0).copy(), (mesh, since))
            for at in order.reshape(-1, _STEPS, BLOCK)
        ]

    @np.errstate(all="ignore")
    def __call__(self, fit: Fit) -> Predictions:
        """Return the predictions. They are not finite where a subject's solution fails."""
        problem, (_, _, effects), used = self._problem, fit.parameters, fit.parameters.common_size
        common = np.pad(fit.parameters.common, (0, self._room - used))
        programs = [one.with_numbers(common) for one in self._programs]
        delays = self._delays and self._delays._replace(
            formulas=self._delays.formulas.with_numbers(common), since=np.zeros(0)
        )
        carried = np.zeros((len(fit.sizes), 1 + self._room + len(effects), BLOCK))
        columns, parts = np.r_[: 1 + used, 1 + self._room : carried.shape[1]], []
        for number, (mesh, since) in enumerate(self._chunks):
            own = np.moveaxis(effects[:, mesh.experiment], 0, 1)
            limits = np.int32(min(self._length - number * _STEPS, _STEPS)), np.int32(fit.substeps)
            carried, observed, states = _shoot(
                fit.implicit, *programs, delays, (mesh, own, since), fit.sizes, *limits, carried
            )
            parts.append((observed[:, :, columns], states))
        observed, states = (
            np.concatenate(x)[self._place[0], ..., self._place[1]] for x in zip(*parts, strict=True)
        )
        observed = problem.with_increments(np.moveaxis(observed, 0, -1))
        table = np.moveaxis(observed, -1, 0)[problem.mesh.measured.T]
        return Predictions(table[:, 0], table[:, 1 : 1 + used], table[:, 1 + used :], states.T)


@compiled(static=1)
def _shoot(
    implicit: bool,
    field: VectorField,
    formulas: Program,
    delays: Delays | None,
    steps: tuple[Mesh, Array, Array],
    sizes: Array,
    count: Array,
    substeps: Array,
    carried: Array,
) -> tuple[Array, Array, Array]:
    """Take each lane through `count` nodes. Return what it carries on, its formulas and states.

    `steps` has the mesh, the effects and the time of the node before, with the lanes last. What is
    carried, and the formulas, have a column of values and then their slopes.
    """
    n, m = len(sizes), steps[0].measured.shape[1]

    def step(index: Array, so_far: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (mesh, own, since), (before, observed, states) = (
            jax.tree.map(lambda x: x[index], steps),
            so_far,
        )
        late = delays and delays._replace(since=since)
        block = NodeBlock(mesh, own, before[:, 0], jnp.zeros_like(before[:, 0]), sizes, late)
        flow, signals, slopes = flow_to(implicit, field, substeps, block)

        def formulas_at(nodes: Array) -> Array:
            return formulas.run(mesh.time[None], signals, own, nodes, mesh.boluses, slopes)

        initial, jumps = jnp.split(without_states(formulas_at(flow.end)[m:], n), [n])
        moved = flow.by_parameters + product(flow.by_start, before[:, 1:])
        moved = jnp.concatenate([flow.end[:, None], moved], axis=1)
        here = jnp.where(mesh.restart, initial, moved + jumps if len(jumps) else moved)
        own_formulas = formulas_at(here[:, 0])[:m]
        passed_on = product(own_formulas[:, 1 : 1 + n], here[:, 1:])
        seen = without_states(own_formulas, n).at[:, 1:].add(passed_on)
        return here, observed.at[index].set(seen), states.at[index].set(here[:, 0])

    blank = jnp.zeros((_STEPS, m, *carried.shape[1:])), jnp.zeros((_STEPS, n, BLOCK))
    return jax.lax.fori_loop(0, count, step, (carried, *blank))
