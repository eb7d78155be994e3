"""Levenberg-Marquardt on the parameters and the nodes together: a fit's one compiled program."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from hode.core.inference import kalman
from hode.core.inference.mesh import Mesh
from hode.core.model import equations
from hode.core.model.noise import linked
from hode.core.model.parameters import Array, Parameters
from hode.core.model.system import Model
from hode.core.solvers.compiled import compiled
from hode.core.solvers.hybrid import LawFunction, pointwise_slopes
from hode.core.solvers.linear import solve_each

_FIRST_DAMPING = 1e-4  # of the largest curvature
_LEAST_DAMPING = 1e-15
_SHORTEST_STEP = 1e-3  # the share of a proposed step below which the loop gives up
_LONGEST_LEAP = 2.0  # of a logarithm, in one step


class Objective(NamedTuple):
    """What is minimised: weighted residuals, gaps between intervals, and a prior's penalty.

    Its vectors over the parameters are in the order of `Parameters.flat`.
    """

    noise: Array  # (quantities, nodes): standard deviations
    share: Array  # as in `NodeNoise`
    persistence: Array
    slack: Array  # (states, nodes): the variance allowed to each gap
    kicks: Array  # (states, nodes): what each gap should be
    trust: Array  # see `_evaluate`
    centre: Array  # (parameters,): of a normal prior
    precision: Array
    scale: Array  # (parameters,): typical sizes; 0 holds an entry fixed
    lower: Array
    upper: Array
    logarithmic: Array  # (parameters,): positive entries that step in their logarithm
    substeps: Array
    negligible: Array  # a sum of squares that counts as zero


class Linearised(NamedTuple):
    """A point with its merit, and the Kalman filter of the problem linearised there."""

    flat: Array  # the parameters, as `Parameters.flat`
    nodes: Array  # (states, nodes)
    merit: Array
    gains: kalman.Gains
    whitened: Array  # (nodes, quantities, columns): the innovations, then their Jacobian
    predicted: Array


class _Task(NamedTuple):
    """All that stays fixed during a minimisation.

    Each per-experiment estimate has one column of the Jacobian, which at every node stands for the
    value in that node's experiment.
    """

    model: Model
    implicit: bool
    law: LawFunction
    mesh: Mesh
    objective: Objective
    layout: Parameters  # only its shapes count

    @property
    def common(self) -> int:
        """The number of parameters that hold for all experiments."""
        return self.layout.common_size

    def parts(self, flat: Array) -> tuple[Array, Array]:
        """Split flat parameters into the common ones and the per-experiment ones."""
        return flat[: self.common], self.layout.with_flat(flat).per_experiment


def _penalty(objective: Objective, flat: Array) -> Array:
    """Return the prior's share of the sum of squares."""
    return objective.precision @ (flat - objective.centre) ** 2


def _evaluate(task: _Task, flat: Array, nodes: Array) -> Linearised:
    """Return the linearisation and the merit at one point.

    The penalised sum of squares exceeds that of the innovations by what a correction of the nodes
    alone would remove. With little slack that excess would veto all but tiny steps, so the merit
    counts only the share `trust` of it, in the manner of Fletcher's penalty function.
    """
    # Diffrax is needed only to compile.
    from hode.core.solvers.fixed_step import MeshIntervals, advance

    model, implicit, law, mesh, objective, layout = task
    parameters = layout.with_flat(flat)
    at = equations.conditions(model, mesh, parameters, jnp)
    estimates, weights = at.estimates, parameters.law
    intervals = MeshIntervals(at._replace(t=mesh.time - mesh.length), mesh.length, mesh.cubics)
    before = jnp.where(mesh.restart, nodes, jnp.roll(nodes, 1, axis=1))
    flow = advance(model, implicit, law, weights, intervals, before, objective.substeps)

    def initial(states: Array, estimates: Array) -> Array:
        return equations.initial_state(model, at._replace(estimates=estimates), jnp) - states

    def dosed(_: Array, estimates: Array) -> Array:
        return equations.dosed(model, at._replace(estimates=estimates), mesh.boluses, jnp)

    def residuals(states: Array, estimates: Array) -> Array:
        predicted = equations.observe(model, at._replace(estimates=estimates), states, jnp)
        predicted = linked(model.noise, jnp.where(mesh.measured, predicted, 1.0), jnp)
        misses = jnp.where(mesh.measured, predicted - mesh.target, 0.0)
        return misses / objective.noise

    def by_node(array: Array) -> Array:
        return jnp.moveaxis(array, -1, 0)

    def linear(function: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
        """Return the slopes by the states, and columns of the value and its parameter slopes."""
        by_states, by_estimates = pointwise_slopes(function, nodes, estimates)
        joined = by_node(jnp.concatenate([function(nodes, estimates)[:, None], by_estimates], 1))
        gap, cut = jnp.zeros((*joined.shape[:2], len(weights))), 1 + layout.law_block.start
        return by_states, jnp.concatenate([joined[..., :cut], gap, joined[..., cut:]], axis=2)

    carried = jnp.concatenate([(flow.end - nodes).T[..., None], flow.by_parameters], axis=2)
    carried += linear(dosed)[1] if model.doses else 0
    forcing = jnp.where(mesh.restart[:, None, None], linear(initial)[1], carried)
    observation, direct = linear(residuals)
    # Where nothing is measured, a formula may be undefined, as a ratio is before anything is there.
    observation = jnp.where(mesh.measured[:, None], observation, 0.0)
    direct = jnp.where(mesh.measured.T[..., None], direct, 0.0)
    residual, forcing = direct[..., 0], forcing.at[..., 0].add(objective.kicks.T)

    transition = by_node(jnp.where(mesh.restart, 0.0, flow.by_start))
    system = kalman.StateSpace(
        transition,
        by_node(observation),
        objective.slack.T,
        jnp.ones_like(residual),
        forcing,
        direct,
    )
    if len(objective.share):
        correlation = objective.share, objective.persistence.T, mesh.measured.T
        residual = system.residuals_alone.with_correlation(*correlation).filtered()[1]
        system = system.with_correlation(*correlation)
    gains, whitened, predicted = system.filtered()
    least = jnp.sum(whitened[..., 0] ** 2)
    full = jnp.sum(residual**2) + jnp.sum(forcing[..., 0].T ** 2 / objective.slack)
    merit = least + objective.trust * jnp.abs(full - least) + _penalty(objective, flat)
    merit = jnp.where(jnp.isfinite(merit + jnp.sum(whitened**2)), merit, jnp.inf)
    return Linearised(flat, nodes, merit, gains, whitened, predicted)


def _propose(task: _Task, at: Linearised, damping: Array) -> tuple[Array, Array, Array]:
    """Return the damped step in the parameters and the nodes, and the merit it should reach."""
    objective, flat, logarithmic = task.objective, at.flat, task.objective.logarithmic
    table = at.whitened.reshape(-1, at.whitened.shape[-1])
    residual, jacobian, local = table[:, 0], *jnp.split(table[:, 1:], [task.common], axis=1)
    experiment = jnp.repeat(task.mesh.experiment, at.whitened.shape[1])
    total = partial(jax.ops.segment_sum, segment_ids=experiment, indices_are_sorted=True)
    total = partial(total, num_segments=task.parts(flat)[1].shape[1])

    def summed(shared: Array, per_experiment: Array) -> Array:
        sums = shared.sum(axis=0)
        if not task.model.per_experiment:
            return sums
        return jnp.concatenate([sums, total(per_experiment).T.ravel()])

    pull = objective.precision * (flat - objective.centre)
    uphill = summed(residual[:, None] * jacobian, residual[:, None] * local) + pull
    slip = jnp.where(logarithmic, 1e-12 * flat, 0.0)
    blocked = (flat - slip <= objective.lower) & (uphill > 0)
    blocked |= (flat + slip >= objective.upper) & (uphill < 0)
    scale = jnp.where(blocked, 0.0, jnp.where(logarithmic, flat, objective.scale))
    curvature = jnp.max(summed(jacobian**2, local**2) * scale**2, initial=1e-100)
    scale /= jnp.sqrt(objective.precision * scale**2 + damping * curvature)
    (size, local_size), (offset, local_offset) = task.parts(scale), task.parts(pull * scale)
    if task.model.per_experiment:
        local *= local_size.T[experiment]
        residual -= jnp.sum(local * local_offset.T[experiment], axis=1)
        joined = jnp.column_stack([residual, jacobian * size])
        shared, per_experiment = _arrow(joined, local, offset, experiment, total)
        step = scale * jnp.concatenate([shared, (per_experiment.T - local_offset).ravel()])
    else:
        step = scale * _ridge(jacobian * size, residual, offset)
    lower, upper = objective.lower, objective.upper
    leaps = [jnp.clip(jnp.log(b / flat), -_LONGEST_LEAP, _LONGEST_LEAP) for b in (lower, upper)]
    linear = jnp.clip(flat + step, lower, upper) - flat
    step = jnp.where(logarithmic, flat * jnp.clip(step / flat, *leaps), linear)
    shared, per_experiment = task.parts(step)

    def mixed(columns: Array) -> Array:
        mix = columns[..., : 1 + task.common] @ jnp.concatenate([jnp.ones(1), shared])
        if task.model.per_experiment:
            local_columns = columns[..., 1 + task.common :]
            mix += jnp.sum(local_columns * per_experiment.T[task.mesh.experiment, None], 2)
        return mix

    whitened = mixed(at.whitened)
    shift = kalman.corrections(at.gains, whitened, mixed(at.predicted))
    return step, shift.T[: len(at.nodes)], jnp.sum(whitened**2) + _penalty(objective, flat + step)


def _moved(objective: Objective, flat: Array, step: Array) -> Array:
    """Return the parameters after a step, which the logarithmic ones take as a factor."""
    leapt = jnp.clip(flat * jnp.exp(step / flat), objective.lower, objective.upper)
    return jnp.where(objective.logarithmic, leapt, flat + step)


def _ridge(matrix: Array, residual: Array, offset: Array) -> Array:
    """Return the z that minimises |residual + matrix z|^2 + |z + offset|^2.

    Of the primal and the dual system, the smaller one is solved.
    """
    rows, columns = matrix.shape
    residual -= matrix @ offset
    gram = matrix @ matrix.T if rows < columns else matrix.T @ matrix
    factor = jax.scipy.linalg.cho_factor(gram + jnp.eye(len(gram)), lower=True)
    if rows < columns:
        return -jax.scipy.linalg.cho_solve(factor, residual) @ matrix - offset
    return -jax.scipy.linalg.cho_solve(factor, residual @ matrix) - offset


def _arrow(
    joined: Array, local: Array, offset: Array, experiment: Array, total: Callable
) -> tuple[Array, Array]:
    """Return the common and the per-experiment solution of a block-arrow ridge regression.

    This is `_ridge` on `joined` = [residual, matrix], with further unknowns for each experiment. A
    Schur complement removes them one experiment at a time, so the work is linear in the
    experiments.
    """
    gram = total(local[:, :, None] * local[:, None]) + jnp.eye(local.shape[1])
    follows = solve_each(gram, total(local[:, :, None] * joined[:, None]))
    left = joined - jnp.sum(local[:, :, None] * follows[experiment], axis=1)
    reduced = jnp.concatenate([left, follows.reshape(-1, joined.shape[1])])
    shared = _ridge(reduced[:, 1:], reduced[:, 0], offset)
    return shared, -follows @ jnp.concatenate([jnp.ones(1), shared])


class _Search(NamedTuple):
    """The state of the Levenberg-Marquardt loop."""

    best: Linearised
    flat: Array  # the parameters of the trial point
    nodes: Array
    expected: Array
    damping: Array
    reach: Array  # the share of the step that is taken
    iteration: Array
    done: Array


@compiled(static=2)
def minimise(
    model: Model,
    implicit: bool,
    law: LawFunction,
    mesh: Mesh,
    objective: Objective,
    parameters: Parameters,
    nodes: Array,
    iterations: Array,
    tolerance: Array,
) -> tuple[Linearised, Array]:
    """Return the best point found, and the number of steps tried.

    Its merit is infinite on failure. The loop stops once a step gains less than `tolerance` times
    the mean squared residual.
    """
    count, task = mesh.measured.sum(), _Task(model, implicit, law, mesh, objective, parameters)
    columns = 1 + task.common + len(parameters.per_experiment)
    flat = jnp.concatenate([block.ravel() for block in parameters])

    def iterate(search: _Search) -> _Search:
        proposal = _evaluate(task, search.flat, search.nodes)
        first = search.iteration == 0
        gain = search.best.merit - proposal.merit
        accept = gain > 0
        best = jax.lax.cond(accept | first, lambda: proposal, lambda: search.best)
        ratio = gain / (search.best.merit - search.expected)
        factor = jnp.where(accept, jnp.where(ratio > 0.6, 0.1, jnp.where(ratio > 0.25, 0.5, 2)), 6)
        damping = jnp.maximum(search.damping * jnp.where(first, 1, factor), _LEAST_DAMPING)
        reach = jnp.where(accept, jnp.minimum(2 * search.reach, 1), 0.7 * search.reach)
        step, shift, expected = _propose(task, best, damping)
        expected = best.merit - reach * (2 - reach) * (best.merit - expected)
        small = tolerance * (best.merit + objective.negligible) / count
        settled = (jnp.abs(best.merit - expected) < small) & (jnp.abs(gain) < small)
        # Heavy damping also makes steps small. It is a sign of convergence only after a setback.
        settled &= (damping < 1e-10) | (ratio < 0.6)
        done = settled | (reach < _SHORTEST_STEP) | jnp.isinf(best.merit)
        return _Search(
            best,
            _moved(objective, best.flat, reach * step),
            best.nodes + reach * shift,
            expected,
            damping,
            reach,
            search.iteration + 1,
            done,
        )

    n, m, size = len(nodes) + len(objective.share), len(model.observed), nodes.shape[1]
    shapes = [(n, n), (m, n), (n, n), (m, n), (m,)]
    gains = kalman.Gains(*[jnp.zeros((size, *shape)) for shape in shapes])
    whitened, predicted = (jnp.zeros((size, rows, columns)) for rows in (m, n))
    blank = Linearised(flat, nodes, jnp.inf, gains, whitened, predicted)
    start = _Search(blank, flat, nodes, 0.0, _FIRST_DAMPING, 1.0, 0, False)
    end = jax.lax.while_loop(lambda s: ~s.done & (s.iteration <= iterations), iterate, start)
    return end.best, end.iteration - 1
