"""The multiple-shooting problem linearised at one point, and its merit there.

The nodes are worked through in blocks, whose arrays stay in the processor's cache. Their number is
data, so that records of any length up to a capacity share one compilation.
"""

from functools import partial
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import log_ndtr

from hode.core.inference.kalman import Belief, Filtered, Gains, StateSpace
from hode.core.inference.mesh import Mesh
from hode.core.inference.node_block import BLOCK, Delays, NodeBlock, flow_to, without_states
from hode.core.model.censoring import as_residual
from hode.core.model.noise import NoiseModel, misses_of
from hode.core.model.parameters import Array
from hode.core.solvers.hybrid import VectorField
from hode.core.solvers.program import Program

BY_NODE = ("noise", "persistence", "censored", "shaken", "slack", "kicks")  # in an `Objective`


class Objective(NamedTuple):
    """What is minimised: weighted residuals, gaps between intervals, and a prior's penalty.

    Its vectors over the parameters are in the order of `Parameters.flat`.
    """

    noise: Array  # (quantities, nodes): standard deviations
    share: Array  # as in `NodeNoise`
    persistence: Array
    censored: Array | None
    dispersion: Array  # (quantities,): of counts
    shaken: Array  # (quantities, nodes): a further helping of noise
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

    def residuals(
        self, noise: tuple[NoiseModel, ...], predicted: Array, mesh: Mesh, xp: ModuleType = np
    ) -> Array:
        """Return the residuals whose least squares are the most likely fit, at fixed noise."""
        misses = misses_of(noise, predicted, mesh.target, self.censored, self.dispersion, xp)
        misses /= self.noise
        if self.censored is not None:
            log_cdf = log_ndtr if xp is np else jax.scipy.special.log_ndtr
            misses = xp.where(self.censored != 0, as_residual(misses, xp, log_cdf), misses)
        return misses - self.shaken / self.noise

    def penalty(self, flat: Array) -> Array:
        """Return the prior's share of the sum of squares."""
        return jnp.sum(self.precision * (flat - self.centre) ** 2)


class Task(NamedTuple):
    """All that stays fixed during a minimisation. Arrays over the nodes have their capacity.

    Each per-experiment estimate has one column of the Jacobian, which at every node stands for the
    value in that node's experiment.
    """

    noise: tuple[NoiseModel, ...]
    incremental: tuple[int, ...]  # as in `Model`
    implicit: bool
    per_experiment: tuple[int, int]  # the shape of that block of the parameters
    field: VectorField
    formulas: Program  # as from `node_formulas`
    mesh: Mesh
    count: Array  # of the nodes
    objective: Objective
    delays: Delays | None
    since: Array  # as in `Mesh`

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
    n, m = states + len(task.incremental) + len(task.objective.share), len(task.noise)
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
    bases = _bases(task, each, nodes) if task.incremental else None

    def block(number: Array, carried: tuple) -> tuple:
        kept, belief, alone, full, moments, squares = carried
        start = number * BLOCK

        def cut(array: Array) -> Array:
            return jax.lax.dynamic_slice_in_dim(array, start, BLOCK, axis=-1)

        mesh = jax.tree.map(cut, task.mesh)
        by_node = {name: getattr(objective, name) for name in BY_NODE}
        here = objective._replace(**jax.tree.map(cut, by_node))
        real = start + jnp.arange(BLOCK) < task.count
        mesh = mesh._replace(measured=mesh.measured & real)
        late = delays and delays._replace(since=cut(delays.since))
        states = NodeBlock(mesh, each[:, mesh.experiment], cut(before), cut(nodes), sizes, late)
        system = _state_space(task._replace(objective=here), states, real, jax.tree.map(cut, bases))
        gaps, residuals = system.forcing[:, : len(nodes), 0], system.residuals[..., 0]
        if len(objective.share):
            correlation = objective.share, here.persistence.T, mesh.measured.T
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
            full + jnp.sum(residuals**2) + jnp.sum(gaps**2 / here.slack.T),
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


class _Bases(NamedTuple):
    """What each increment is counted from, at every node."""

    formula: Array  # (increments, columns, nodes): then, with its slopes by the parameters
    handed: Array  # (increments, states, nodes): its slopes by the states, just after that node
    kept: Array  # (increments, nodes): at the other nodes


def _bases(task: Task, each: Array, nodes: Array) -> _Bases:
    """Return the formulas of the increments where their intervals begin. They hold no delay."""
    mesh, n = task.mesh, len(nodes)
    unused = jnp.zeros((len(task.delays.histories.is_dose) if task.delays else 0, len(mesh.time)))
    inputs = mesh.exogenous, unused, each[:, mesh.experiment], nodes, mesh.boluses, unused
    formulas = task.formulas.run(mesh.time[None], *inputs)[jnp.array(task.incremental)]
    then = jnp.take_along_axis(without_states(formulas, n), task.since[:, None], axis=2)
    handed = jnp.where(mesh.opens[:, None], formulas[:, 1 : 1 + n], 0.0)
    return _Bases(then, jnp.roll(handed, 1, axis=2), jnp.roll(~mesh.opens, 1, axis=1))


def _state_space(task: Task, block: NodeBlock, real: Array, bases: _Bases | None) -> StateSpace:
    """Return the linear system for the corrections to a block of nodes. Some are not `real`."""
    mesh, own, nodes, objective = block.mesh, block.own, block.nodes, task.objective
    (n, m), restart, measured = (len(nodes), len(task.noise)), mesh.restart, mesh.measured
    flow, signals, slopes = flow_to(task.implicit, task.field, objective.substeps, block)
    formulas = task.formulas.run(mesh.time[None], signals, own, nodes, mesh.boluses, slopes)
    by_states = formulas[:m, 1 : 1 + n]
    observed, initial, jumps = jnp.split(without_states(formulas, n), [m, m + n])
    if bases:
        observed = observed.at[jnp.array(task.incremental)].add(-bases.formula)

    carried = jnp.concatenate([flow.end[:, None], flow.by_parameters], axis=1)
    reached = jnp.where(restart, initial, carried + jumps if len(jumps) else carried)
    gaps = (reached[:, :1] - nodes[:, None]) + objective.kicks[:, None]
    forcing = jnp.where(real, jnp.concatenate([gaps, reached[:, 1:]], axis=1), 0.0)
    ones = jnp.ones_like(objective.noise)
    residuals = partial(objective.residuals, task.noise, mesh=mesh, xp=jnp)
    misses, weight = jax.jvp(residuals, (observed[:, 0],), (ones,))
    misses, weight = misses[:, None], weight[:, None]
    direct = jnp.concatenate([misses, weight * observed[:, 1:]], axis=1)
    # Where nothing is measured, a formula may be undefined, as a ratio is before anything is there.
    observation, direct, weight = (
        jnp.where(measured[:, None], x, 0.0) for x in (weight * by_states, direct, weight)
    )
    transition = jnp.where(real & ~restart, flow.by_start, 0.0)
    parts = transition, observation, objective.slack, ones, forcing, direct
    system = StateSpace(*(jnp.moveaxis(part, -1, 0) for part in parts))
    if not bases:
        return system
    memory = bases.handed, bases.kept, -weight * jnp.eye(m)[:, task.incremental, None]
    return system.with_memory(*(jnp.moveaxis(part, -1, 0) for part in memory))
