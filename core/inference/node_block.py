"""Some nodes of a mesh, worked on side by side in compiled code, and the flow that reaches them."""

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp

from hode.core.inference.mesh import Mesh
from hode.core.model.equations import Conditions
from hode.core.model.parameters import Array
from hode.core.solvers.histories import Histories
from hode.core.solvers.hybrid import VectorField
from hode.core.solvers.program import Program

if TYPE_CHECKING:
    from hode.core.solvers.fixed_step import Flow

BLOCK = 16  # nodes


class Delays(NamedTuple):
    """What a fit needs for delayed inputs and doses."""

    histories: Histories
    formulas: Program  # as from `delay_formulas`
    since: Array  # (nodes,): the time of the node before


class NodeBlock(NamedTuple):
    """Some nodes of the mesh, with the values at them."""

    mesh: Mesh
    own: Array  # the per-experiment estimates
    before: Array  # the states at the node before
    nodes: Array
    sizes: Array  # (states,): the mean ones
    delays: Delays | None


def flow_to(
    implicit: bool, field: VectorField, substeps: Array, block: NodeBlock
) -> tuple["Flow", Array, Array]:
    """Return the flow to each node, the signals there, and the slopes of the delayed ones."""
    # Diffrax is needed only to compile.
    from hode.core.solvers.delayed_steps import Lanes, advance_delayed
    from hode.core.solvers.fixed_step import MeshIntervals, advance

    mesh, own, before, nodes, sizes, delays = block
    start = Conditions(mesh.time - mesh.length, mesh.exogenous, own)
    intervals = MeshIntervals(start, mesh.length, mesh.cubics, sizes)
    steps = implicit, field, intervals, jnp.where(mesh.restart, nodes, before), substeps
    if delays is None:
        return advance(*steps), mesh.exogenous, mesh.exogenous[:0]
    count, n = len(delays.histories.is_dose), len(nodes)
    unused = jnp.zeros((count, BLOCK))
    formulas = delays.formulas.run(mesh.time[None], mesh.exogenous, unused, own, nodes)
    lags, jumps = jnp.split(without_states(formulas, n), [count])
    lanes = Lanes(
        mesh.experiment, delays.since, mesh.time, lags, jumps.reshape(count, n, -1, BLOCK)
    )
    flow, cubics = advance_delayed(*steps, delays.histories, lanes)
    return flow, jnp.concatenate([mesh.exogenous, cubics[0]]), cubics[1]


def without_states(formulas: Array, states: int) -> Array:
    """Return the values of linearised formulas, with their slopes by the parameters alone."""
    return jnp.concatenate([formulas[:, :1], formulas[:, 1 + states :]], axis=1)
