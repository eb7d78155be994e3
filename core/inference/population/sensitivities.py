"""Every subject's predictions with their exact derivatives, by single shooting in fixed steps.

The experiments are dealt out to lanes that advance side by side, so the work is linear in them.
Fixed steps make the predictions smooth in the parameters, which their second derivatives need.
The compiled code knows only each subject's own numbers, which are fewer than the typical ones and
the effects together.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr, Name, names, substitute, weight_name
from hode.core.inference.capacity import delays_of
from hode.core.inference.mesh import Mesh
from hode.core.inference.node_block import BLOCK, Delays, NodeBlock, flow_to, without_states
from hode.core.inference.problem import Fit, Problem
from hode.core.model.parameters import Array, Estimate, Parameters
from hode.core.model.system import Model
from hode.core.solvers.compiled import compiled
from hode.core.solvers.hybrid import VectorField, node_formulas, own_field, varying_weights
from hode.core.solvers.linear import product
from hode.core.solvers.program import Program
from hode.core.solvers.tape import Tape

_STEPS = 64  # nodes of each lane in one call, so that all records share a compilation
_COMPLEX_STEP = 1e-50  # a derivative without a difference, and so without rounding
_COLUMNS = 4  # a subject's numbers are padded to a multiple, so that most laws share it too


class Predictions(NamedTuple):
    """The predicted measurements, in the order of `Problem.experiment_of_residuals`."""

    values: np.ndarray
    by_common: np.ndarray  # (measurements, common numbers)
    by_effects: np.ndarray  # (measurements, effects)
    states: np.ndarray  # (nodes, states)


class _Lanes(NamedTuple):
    """Some nodes of a mesh, each at a step of a lane."""

    nodes: np.ndarray
    step: np.ndarray
    lane: np.ndarray
    chunks: list[
        tuple[Mesh, np.ndarray]
    ]  # as `_shoot` takes them, with the times of the nodes before


class Sensitivities:
    """The predictions of a law in a problem, as a function of a fit's numbers."""

    def __init__(self, problem: Problem, law: Tape) -> None:
        self._problem, mesh = problem, problem.mesh
        model, self._individual = _of_one_subject(problem.model, law)
        self._own, self._programs = (
            len(model.per_experiment),
            (own_field(model), node_formulas(model, 0)),
        )
        self._delays = delays_of(problem, model, mesh, 0)
        self._places = mesh.measured.T.nonzero()  # the node and the quantity of each measurement
        self._everyone = self._lanes(np.arange(len(mesh.time)))

    def _lanes(self, nodes: np.ndarray) -> _Lanes:
        """Return the nodes of whole experiments, dealt out. A lane that is done idles on node 0."""
        mesh, count = self._problem.mesh, len(nodes)
        first = np.maximum.accumulate(mesh.restart[nodes] * np.arange(count))
        lane = first * BLOCK // count
        step = np.arange(count) - np.searchsorted(lane, lane)
        order = np.zeros((-(-(step.max() + 1) // _STEPS), _STEPS, BLOCK), int)
        order.reshape(-1, BLOCK)[step, lane] = nodes
        arrays = mesh, self._delays.since if self._delays else mesh.time
        chunks = [
            jax.tree.map(lambda x, at=at: np.moveaxis(x[..., at], -2, 0).copy(), arrays)
            for at in order
        ]
        return _Lanes(nodes, step, lane, chunks)

    @np.errstate(all="ignore")
    def __call__(
        self, fit: Fit, only: np.ndarray | None = None, known: Predictions | None = None
    ) -> Predictions:
        """Return the predictions. They are not finite where a subject's solution fails.

        With `only`, a mask of the experiments, the others keep what is `known` of them.
        """
        problem, (own, by_numbers) = self._problem, self._own_numbers(fit.parameters)
        mesh, experiment = problem.mesh, problem.experiment_of_residuals
        only = np.ones(own.shape[1], bool) if only is None else only
        lanes = self._everyone if only.all() else self._lanes(np.flatnonzero(only[mesh.experiment]))
        observed = np.zeros((len(mesh.time), len(mesh.measured), 1 + len(own)))
        states = np.zeros((len(mesh.time), len(fit.sizes)))
        observed[lanes.nodes], states[lanes.nodes] = self._shot(lanes, own, fit)
        table = problem.with_increments(np.moveaxis(observed, 0, -1))[
            self._places[1], :, self._places[0]
        ]
        slopes = np.einsum("ro,ron->rn", table[:, 1:], by_numbers[experiment])
        by_common, by_effects = np.split(slopes, [fit.parameters.common_size], axis=1)
        found = Predictions(table[:, 0], by_common, by_effects, states)
        if known:
            for new, old, index in zip(
                found, known, (experiment,) * 3 + (mesh.experiment,), strict=True
            ):
                new[~only[index]] = old[~only[index]]
        return found

    def _shot(self, lanes: _Lanes, own: np.ndarray, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
        """Return the observed formulas with their slopes, and the states, at the lanes' nodes."""
        delays, used = self._delays and self._delays._replace(since=np.zeros(0)), 1 + len(own)
        own, parts = np.pad(own, ((0, self._own - len(own)), (0, 0))), []
        carried = np.zeros((len(fit.sizes), 1 + self._own, BLOCK))
        for number, (mesh, since) in enumerate(lanes.chunks):
            steps = mesh, np.moveaxis(own[:, mesh.experiment], 0, 1), since
            limits = np.array([min(lanes.step.max() + 1 - number * _STEPS, _STEPS), fit.substeps])
            carried, observed, states = _shoot(
                fit.implicit, *self._programs, delays, steps, fit.sizes, *limits, carried
            )
            parts.append((observed[:, :, :used], states))
        observed, states = map(np.concatenate, zip(*parts, strict=True))
        return observed[lanes.step, ..., lanes.lane], states[lanes.step, :, lanes.lane]

    def _own_numbers(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Return each experiment's own numbers, and their slopes by common ones and effects.

        The shapes are (own, experiments) and (experiments, own, common numbers + effects).
        """
        model, count = self._problem.model, parameters.per_experiment.shape[1]
        common = [*(e.name for e in model.shared), *map(weight_name, range(len(parameters.law)))]
        scope = dict(zip(common, np.outer(parameters.common, np.ones(count)), strict=True))
        scope |= zip(
            (effect.name for effect in model.effects), parameters.per_experiment, strict=True
        )
        slopes = np.zeros((count, len(self._individual), len(scope)))
        for row, formula in enumerate(self._individual):
            for name in names(formula):
                moved = evaluate(formula, scope | {name: scope[name] + 1j * _COMPLEX_STEP})
                slopes[:, row, list(scope).index(name)] = moved.imag / _COMPLEX_STEP
        return np.array([evaluate(formula, scope) for formula in self._individual]), slopes


def _of_one_subject(model: Model, law: Tape) -> tuple[Model, list[Expr]]:
    """Return the model with its laws written in and only numbers of its own, and their formulas."""
    laws, arguments = law.expressions(model.argument_names), dict(model.arguments)
    individual = {e.name: model.individual.get(e.name, Name(e.name)) for e in model.shared}
    individual |= {n: Name(n) for one in laws for n in names(one) if n not in arguments}
    for place, weight in varying_weights(model, laws).items():
        individual[weight] = model.effects[place].scaled(Name(weight))
    learned = {u.name: substitute(x, arguments) for u, x in zip(model.unknowns, laws, strict=True)}
    idle = (f"idle({k})" for k in range(-len(individual) % _COLUMNS))
    own = replace(
        model,
        equations=tuple(substitute(equation, learned) for equation in model.equations),
        unknowns=(),
        arguments=(),
        shared=(),
        per_experiment=tuple(Estimate(name, 1.0) for name in (*individual, *idle)),
        effects=(),
    )
    return own, list(individual.values())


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
