"""The multiple-shooting problem linearised at one point, and its merit there.

The nodes are worked through in blocks, whose arrays stay in the processor's cache. Their number is
data, so that records of any length up to a capacity share one compilation.
"""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp

from hode.core.inference.kalman import Belief, Filtered, Gains, StateSpace
from hode.core.inference.mesh import Mesh
from hode.core.model.equations import Conditions
from hode.core.model.noise import NoiseModel, linked
from hode.core.model.parameters import Array
from hode.core.solvers.histories import Histories
from hode.core.solvers.hybrid import VectorField
from hode.core.solvers.program import Program

if TYPE_CHECKING:
    from hode.core.solvers.fixed_step import Flow

BLOCK = 16  # nodes


class Objective(NamedTuple):
    """What is minimised: weighted residuals, gaps between intervals, and a prior's penalty.

    Its vectors over the parameters are in the order of `Parameters.flat`.
    """

    noise: Array  # (quantities, nodes): standard deviations
    share: Array  # as in `NodeNoise`
    persistence: Array
    slack: Array  # (states, nodes): the variance allowed to each gap
    kicks: Array  # (states, nodes): what each gap should be
    trust: Array  # see `linearise`
    centre: Array  # (parameters,): of a normal prior
    precision: Array
    scale: Array  # (parameters,): typical sizes; 0 holds an entry fixed
    lower: Array
    upper: Array
    logarithmic: Array  # (parameters,): positive entries that step in their logarithm
    substeps: Array
    negligible: Array  # a sum of squares that counts as zero

    def penalty(self, flat: Array) -> Array:
        """Return the prior's share of the sum of squares."""
        return jnp.sum(self.precision * (flat - self.centre) ** 2)


class Delays(NamedTuple):
    """What a fit needs for delayed inputs and doses."""

    histories: Histories
    formulas: Program  # as from `delay_formulas`
    since: Array  # (nodes,): the time of the node before


class Task(NamedTuple):
    """All that stays fixed during a minimisation. Arrays over the nodes have their capacity.

    Each per-experiment estimate has one column of the Jacobian, which at every node stands for the
    value in that node's experiment.
    """

    noise: tuple[NoiseModel, ...]
    implicit: bool
    per_experiment: tuple[int, int]  # the shape of that block of the parameters
    field: VectorField
    formulas: Program  # as from `node_formulas`
    mesh: Mesh
    count: Array  # of the nodes
    objective: Objective
    delays: Delays | None

    def parts(self, flat: Array) -> tuple[Array, Array]:
        """Split flat parameters into the common ones and the per-experiment ones."""
        values, experiments = self.per_experiment
        common, each = jnp.split(flat, [len(flat) - values * experiments])
        return common, each.reshape(values, experiments)


class Point(NamedTuple):
    """Parameters and nodes, with the merit and the sums over the columns there."""

    flat: Array  # as `Parameters.flat`
    nodes: Array  # (states, nodes)
    merit: Array
    moments: Array  # (columns,): the product of each whitened column with the first
    squares: Array  # (columns,): and with itself
    first: Array  # where its nodes begin in the filter's arrays


def blank_filter(task: Task, states: int, size: int) -> Filtered:
    """Return arrays with room for the filter at so many nodes."""
    n, m = states + len(task.objective.share), len(task.noise)
    columns = 1 + task.field.parameters
    shapes = [(n, n), (m, n), (n, n), (m, n), (m,), (m, columns), (n, columns)]
    *gains, whitened, predicted = (jnp.zeros((size, *shape)) for shape in shapes)
    return Filtered(Gains(*gains), whitened, predicted)


def linearise(
    task: Task, flat: Array, nodes: Array, kept: Filtered, first: Array
) -> tuple[Point, Filtered]:
    """Return a point with its merit, and `kept` with the point's filter from `first` on.

    The penalised sum of squares exceeds that of the innovations by what a correction of the nodes
    alone would remove. With little slack that excess would veto all but tiny steps, so the merit
    counts only the share `trust` of it, in the manner of Fletcher's penalty function.
    """
    objective, (common, each) = task.objective, task.parts(flat)
    task = task._replace(
        field=task.field.with_numbers(common, jnp),
        formulas=task.formulas.with_numbers(common, jnp),
    )
    if delays := task.delays:
        delays = delays._replace(formulas=delays.formulas.with_numbers(common, jnp))
    before, sizes = jnp.roll(nodes, 1, axis=1), jnp.zeros(len(nodes))
    if task.implicit:
        sizes = jnp.abs(nodes).mean(axis=1, where=jnp.arange(nodes.shape[1]) < task.count)

    def block(number: Array, carried: tuple) -> tuple:
        kept, belief, alone, full, moments, squares = carried
        start = number * BLOCK

        def cut(array: Array) -> Array:
            return jax.lax.dynamic_slice_in_dim(array, start, BLOCK, axis=-1)

        mesh = jax.tree.map(cut, task.mesh)
        noise, slack, kicks = map(cut, (objective.noise, objective.slack, objective.kicks))
        real = start + jnp.arange(BLOCK) < task.count
        mesh = mesh._replace(measured=mesh.measured & real)
        late = delays and delays._replace(since=cut(delays.since))
        here = _Block(mesh, real, each[:, mesh.experiment], cut(before), cut(nodes), sizes, late)
        system = _state_space(task, here, noise, slack, kicks)
        gaps, residuals = system.forcing[..., 0], system.residuals[..., 0]
        if len(objective.share):
            correlation = objective.share, cut(objective.persistence).T, mesh.measured.T
            alone, whitened = system.residuals_alone.with_correlation(*correlation).filtered(alone)
            system, residuals = system.with_correlation(*correlation), whitened.whitened
        belief, filtered = system.filtered(belief)
        rows = filtered.whitened.reshape(-1, len(moments))
        return (
            jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, first + start, 0),
                kept,
                filtered,
            ),
            belief,
            alone,
            full + jnp.sum(residuals**2) + jnp.sum(gaps**2 / slack.T),
            moments + jnp.sum(rows[:, :1] * rows, axis=0),
            squares + jnp.sum(rows**2, axis=0),
        )

    states, columns = kept.predicted.shape[1:]
    beliefs = Belief.blank(states, columns), Belief.blank(len(objective.share), 1)
    nothing = kept, *beliefs, 0.0, jnp.zeros(columns), jnp.zeros(columns)
    blocks = (task.count + BLOCK - 1) // BLOCK
    kept, _, _, full, moments, squares = jax.lax.fori_loop(jnp.uint32(0), blocks, block, nothing)
    merit = squares[0] + objective.trust * jnp.abs(full - squares[0]) + objective.penalty(flat)
    merit = jnp.where(jnp.isfinite(merit + squares.sum()), merit, jnp.inf)
    return Point(flat, nodes, merit, moments, squares, first), kept


class _Block(NamedTuple):
    """Some nodes of the mesh, with the values at them."""

    mesh: Mesh
    real: Array  # the others lie past the last node
    own: Array  # the per-experiment estimates
    before: Array  # the states at the node before
    nodes: Array
    sizes: Array  # (states,): the mean ones
    delays: Delays | None


def _flow(task: Task, block: _Block) -> tuple["Flow", Array, Array]:
    """Return the flow to each node, the signals there, and the slopes of the delayed ones."""
    # Diffrax is needed only to compile.
    from hode.core.solvers.delayed_steps import Lanes, advance_delayed
    from hode.core.solvers.fixed_step import MeshIntervals, advance

    mesh, _, own, before, nodes, sizes, delays = block
    start = Conditions(mesh.time - mesh.length, mesh.exogenous, own)
    intervals = MeshIntervals(start, mesh.length, mesh.cubics, sizes)
    before = jnp.where(mesh.restart, nodes, before)
    steps = task.implicit, task.field, intervals, before, task.objective.substeps
    if delays is None:
        return advance(*steps), mesh.exogenous, mesh.exogenous[:0]
    count, n = len(delays.histories.is_dose), len(nodes)
    unused = jnp.zeros((count, BLOCK))
    formulas = delays.formulas.run(mesh.time[None], mesh.exogenous, unused, own, nodes)
    lags, jumps = jnp.split(_without_states(formulas, n), [count])
    lanes = Lanes(
        mesh.experiment, delays.since, mesh.time, lags, jumps.reshape(count, n, -1, BLOCK)
    )
    flow, cubics = advance_delayed(*steps, delays.histories, lanes)
    return flow, jnp.concatenate([mesh.exogenous, cubics[0]]), cubics[1]


def _without_states(formulas: Array, states: int) -> Array:
    """Return the values of linearised formulas, with their slopes by the parameters alone."""
    return jnp.concatenate([formulas[:, :1], formulas[:, 1 + states :]], axis=1)


def _state_space(task: Task, block: _Block, noise: Array, slack: Array, kicks: Array) -> StateSpace:
    """Return the linear system for the corrections to a block of nodes."""
    mesh, real, own, nodes = block.mesh, block.real, block.own, block.nodes
    (n, m), restart, measured = (len(nodes), len(noise)), mesh.restart, mesh.measured
    flow, signals, slopes = _flow(task, block)
    formulas = task.formulas.run(mesh.time[None], signals, own, nodes, mesh.boluses, slopes)
    by_states = formulas[:m, 1 : 1 + n]
    observed, initial, jumps = jnp.split(_without_states(formulas, n), [m, m + n])

    carried = jnp.concatenate([flow.end[:, None], flow.by_parameters], axis=1)
    reached = jnp.where(restart, initial, carried + jumps if len(jumps) else carried)
    gaps = (reached[:, :1] - nodes[:, None]) + kicks[:, None]
    forcing = jnp.where(real, jnp.concatenate([gaps, reached[:, 1:]], axis=1), 0.0)
    predicted, weight = jax.jvp(
        lambda values: linked(task.noise, values, jnp), (observed[:, 0],), (1 / noise,)
    )
    misses, weight = ((predicted - mesh.target) / noise)[:, None], weight[:, None]
    direct = jnp.concatenate([misses, weight * observed[:, 1:]], axis=1)
    # Where nothing is measured, a formula may be undefined, as a ratio is before anything is there.
    observation, direct = (
        jnp.where(measured[:, None], x, 0.0) for x in (weight * by_states, direct)
    )
    transition = jnp.where(real & ~restart, flow.by_start, 0.0)
    parts = transition, observation, slack, jnp.ones_like(noise), forcing, direct
    return StateSpace(*(jnp.moveaxis(part, -1, 0) for part in parts))
