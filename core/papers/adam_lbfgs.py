"""Training one hybrid ODE as Grigorian, George and Arridge do.

One adaptive solve spans the window, and the plain mean squared error is minimised by Adam and then
by L-BFGS. Nothing is scaled and nothing is penalised. The paper does not say what to do when a
solve fails: here Adam retreats, the line search rejects the step, and a bad start is drawn again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optax

from hode.core.data.points import IntegrationPlan, Places
from hode.core.errors import ComputationError
from hode.core.inference.member import Member, perturbed_guesses
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution, check
from hode.core.model import equations
from hode.core.model.parameters import Array, Parameters
from hode.core.model.system import Model
from hode.core.solvers.compiled import compiled
from hode.core.solvers.network import Architecture, Network

_MAX_STEPS = 4096  # of the solver, in one integration interval
_CHECKPOINTS = 64  # solves with fewer steps are differentiated without being repeated
_SMALLEST_STEP = 1e-7  # of the window; ends a blow-up early
_MOST_DRAWS = 20  # of a start, until one can be solved


class Recipe(NamedTuple):
    """The settings for training one member by Adam and L-BFGS."""

    architecture: Architecture
    tolerance: float
    learning_rate: float
    adam_steps: int
    lbfgs_steps: int
    lbfgs_memory: int


class _Data(NamedTuple):
    """All that the loss needs besides the parameters."""

    plan: IntegrationPlan
    first: Array  # which integration intervals begin an experiment
    rows: Places
    values: Array  # (quantities, rows): 0 where not measured
    measured: Array
    lower: Array  # in the order of `Parameters.flat`
    upper: Array
    layout: Parameters  # only its shapes count


class _Point(NamedTuple):
    """Flat parameters, with the loss and its gradient there."""

    flat: Array
    loss: Array
    gradient: Array


def train_by_recipe(problem: Problem, recipe: Recipe, seed: int, index: int) -> Member:
    """Return one member trained by Adam and L-BFGS, or raise `ComputationError` if it fails."""
    model, rng = problem.model, np.random.default_rng([seed, index])
    network = Network.unscaled(model, recipe.architecture)
    for _ in range(_MOST_DRAWS):
        fit = problem.first_fit(perturbed_guesses(problem, rng) if index else None)
        start = fit.with_law(network.random_weights(rng)).parameters
        data = data_of(problem, len(start.law))
        flat, losses = _optimise(model, recipe, network, data, start.flat)
        if np.isfinite(losses[0]):
            break
    fit = fit._replace(parameters=start.with_flat(flat))
    checked = check(problem, Solution(network, fit))
    if checked.failure or not np.isfinite(losses[0]):
        stiff = f"no solve of the untrained model ended within {_MAX_STEPS} steps"
        hint = "" if fit.implicit else "; if it is stiff, set solver: implicit"
        raise ComputationError(checked.failure or stiff + hint)
    nodes = checked.solution.at(problem, problem.nodes).states
    fit = fit._replace(nodes=nodes, noise=checked.noise)
    solution = Solution(network, fit._replace(sizes=problem.scales_along(fit).states))
    steps = np.flatnonzero(np.isfinite(losses))
    return Member(check(problem, solution), start, steps, losses[steps])


def data_of(problem: Problem, weights: int) -> _Data:
    """Return what the loss needs, for a network with so many weights.

    An experiment without doses or breaks in its inputs is one integration interval. Lags are fixed.
    """
    record, rows = problem.record, problem.rows.delayed(problem.model, problem.space.guesses)
    lower, upper = problem.space.bounds(weights)
    plan = rows.integration_plan(int(np.bincount(record.experiment).max()))
    width = int((plan.times < plan.end[:, None]).sum(axis=1).max()) + 1
    plan = rows.integration_plan(width)
    return _Data(
        plan,
        plan.first,
        Places(rows.experiment, rows.time, rows.exogenous),
        np.nan_to_num(record.values.T),
        record.measured.T,
        lower.flat,
        upper.flat,
        lower,
    )


def loss(model: Model, network: Network, tolerance: float, data: _Data, flat: Array) -> Array:
    """Return the mean squared error at `Parameters.flat`; infinite if a solve fails."""
    flat = jnp.where(flat < data.lower, data.lower, flat)
    flat = jnp.where(flat > data.upper, data.upper, flat)
    plan, parameters = data.plan, data.layout.with_flat(flat)
    setting = partial(equations.conditions, model, parameters=parameters, xp=jnp)
    initial = equations.initial_state(model, setting(plan.origins), jnp)
    starts = setting(plan.intervals)

    def field(t: Array, state: Array, args: tuple) -> Array:
        weights, start, cubics = args
        at = start.after(cubics, t - start.t)
        unknowns = network.values(weights, equations.arguments(model, at, state[:, None], jnp))
        return equations.known_rates(model, at, state[:, None], unknowns, jnp)[:, 0]

    def cross(state: Array, k: Array) -> tuple[Array, tuple[Array, Array]]:
        start, first, last = starts.at(k[None]), plan.intervals.time[k], plan.end[k]
        state = jnp.where(data.first[k], initial[:, plan.trajectory[k]], state)
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(field),
            diffrax.Kvaerno5() if model.solver == "implicit" else diffrax.Tsit5(),
            first,
            last,
            None,
            state + equations.dosed(model, start, plan.boluses[:, k, None], jnp)[:, 0],
            args=(parameters.law, start, plan.cubics[..., k, None]),
            saveat=diffrax.SaveAt(ts=plan.times[k]),
            stepsize_controller=diffrax.PIDController(
                tolerance, tolerance, dtmin=_SMALLEST_STEP * (last - first), force_dtmin=False
            ),
            adjoint=diffrax.RecursiveCheckpointAdjoint(_CHECKPOINTS),
            max_steps=_MAX_STEPS,
            throw=False,
        )
        return solution.ys[-1], (solution.ys, solution.result == diffrax.RESULTS.successful)

    if len(plan.end) == 1:
        saved, solved = cross(initial[:, 0], jnp.int32(0))[1]
    else:
        saved, solved = jax.lax.scan(cross, initial[:, 0], jnp.arange(len(plan.end)))[1]
    states = jnp.concatenate([initial.T, saved.reshape(-1, len(initial))])[plan.slot].T
    predicted = equations.observe(model, setting(data.rows), states, jnp)
    misses = jnp.where(data.measured, predicted - data.values, 0.0)
    error = jnp.sum(misses**2) / data.measured.sum()
    return jnp.where(solved.all() & jnp.isfinite(error), error, jnp.inf)


@compiled(static=2)
def _optimise(
    model: Model, recipe: Recipe, network: Network, data: _Data, flat: Array
) -> tuple[Array, Array]:
    """Return the trained parameters, and the loss after each step.

    The loss is infinite for a step that was not taken.
    """
    objective = jax.jit(partial(loss, model, network, recipe.tolerance, data))
    point, first = _adam(objective, recipe, data, flat)
    point, second = _lbfgs(objective, recipe, point)
    return jnp.clip(point.flat, data.lower, data.upper), jnp.concatenate([first, second])


def _is_sound(point: _Point) -> Array:
    """Whether the loss and its gradient are finite."""
    return jnp.isfinite(point.loss) & jnp.isfinite(point.gradient).all()


def _either(condition: Array, one: Any, other: Any) -> Any:
    """Return `one` if a traced condition holds and else `other`, leaf by leaf."""
    return jax.tree.map(partial(jnp.where, condition), one, other)


def _adam(objective: Callable, recipe: Recipe, data: _Data, flat: Array) -> tuple[_Point, Array]:
    """Return Adam's last sound point and its losses. From an unsound one it retreats halfway."""
    adam = optax.adam(recipe.learning_rate)

    def step(carry: tuple) -> tuple:
        count, proposal, last, state, losses = carry
        point = _Point(proposal, *jax.value_and_grad(objective)(proposal))
        updates, advanced = adam.update(point.gradient, state)
        forward = jnp.clip(proposal + updates, data.lower, data.upper), point, advanced
        retreat = (proposal + last.flat) / 2, last, state
        losses = losses.at[count].set(jnp.where(_is_sound(point), point.loss, jnp.inf))
        return count + 1, *_either(_is_sound(point), forward, retreat), losses

    def unfinished(carry: tuple) -> Array:
        return (carry[0] == 0) | ((carry[0] <= recipe.adam_steps) & _is_sound(carry[2]))

    blank = _Point(flat, jnp.float64(jnp.inf), jnp.zeros_like(flat))
    start = 0, flat, blank, adam.init(flat), jnp.full(recipe.adam_steps + 1, jnp.inf)
    _, _, last, _, losses = jax.lax.while_loop(unfinished, step, start)
    return last, losses


def _lbfgs(objective: Callable, recipe: Recipe, point: _Point) -> tuple[_Point, Array]:
    """Return the last point of L-BFGS, and its losses.

    A failed line search clears the memory. After two in a row, every later one would repeat.
    """
    if not recipe.lbfgs_steps:
        return point, jnp.zeros(0)
    lbfgs = optax.lbfgs(memory_size=recipe.lbfgs_memory)
    fresh = lbfgs.init(point.flat)

    def step(carry: tuple) -> tuple:
        count, here, state, losses, failures = carry
        known = {"value": here.loss, "grad": here.gradient, "value_fn": objective}
        updates, state = lbfgs.update(here.gradient, state, here.flat, **known)
        there = _Point(here.flat + updates, *(optax.tree.get(state, k) for k in ("value", "grad")))
        lower = _is_sound(there) & (there.loss < here.loss)
        here, state = _either(lower, (there, state), (here, fresh))
        failures = jnp.where(lower, 0, failures + 1)
        return count + 1, here, state, losses.at[count].set(here.loss), failures

    losses = jnp.full(recipe.lbfgs_steps, jnp.inf)
    start = 0, point, fresh, losses, jnp.where(_is_sound(point), 0, 2)
    _, point, _, losses, _ = jax.lax.while_loop(
        lambda carry: (carry[4] < 2) & (carry[0] < recipe.lbfgs_steps), step, start
    )
    return point, losses
