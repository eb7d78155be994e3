"""A hybrid ODE as programs: its vector field, and what it observes, starts from and is dosed with.

They are data to compiled code, which therefore depends only on a model's sizes.
"""

from collections.abc import Sequence
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from hode.core.expression.tree import Expr, Name, Number, names, substitute
from hode.core.model.equations import Conditions
from hode.core.model.parameters import Array
from hode.core.model.system import Model, bolus_name
from hode.core.solvers.linear import product
from hode.core.solvers.network import Network
from hode.core.solvers.program import Program
from hode.core.solvers.tape import Tape
from hode.core.solvers.writer import Writer, pace_names, slope_name

LawFunction = Network | Tape  # what stands in for the unknowns

# A Jacobian has at least so many columns, and a multiple of so many, so that models share code.
_LEAST_COLUMNS, _COLUMNS = 16, 8


class Slopes(NamedTuple):
    """The rates at some points, with their derivatives. The last axis of each array is the points.

    Those by a layer of a network are kept as two factors, which are far smaller than their product.
    """

    rates: Array  # (states, points)
    direct: Array  # (states, columns, points): by the states, the numbers and the own estimates
    by_layers: list[Array]  # (states, rows, points): by the outputs of each layer
    layer_inputs: list[Array]  # (columns, points): what its matrix multiplies


class Pace(NamedTuple):
    """What the switches in a field are spread over, at some points."""

    step: Array  # (points,): the time in which a surface that holds draws the states onto itself
    reach: Array  # (points,): how long before and after its crossing a surface is felt
    slopes: Array  # (signals, points): their rates of change
    blur: Array  # (states, points): how far from a surface it is felt in any case


class VectorField(NamedTuple):
    """The rates of the states. A field is made for these alone, or to be `linearised`.

    The `estimates` of its conditions are the per-experiment ones alone.
    """

    rates: Program
    network: Network | None = None  # for the unknowns, unless `rates` has their equations
    arguments: Program | None = None  # of the network
    weights: Array = None

    def with_numbers(self, common: Array, xp: ModuleType = np) -> "VectorField":
        """Return the field with these shared estimates, followed by the law's numbers."""
        if self.network is None or self.arguments is None:
            return VectorField(self.rates.with_numbers(common, xp))
        shared, weights = xp.split(common, [len(common) - self.network.weights])
        rates, arguments = (one.with_numbers(shared, xp) for one in (self.rates, self.arguments))
        return VectorField(rates, self.network, arguments, weights)

    @property
    def parameters(self) -> int:
        """The number of a linearised field's slopes, other than those by the states."""
        columns = (self.arguments or self.rates).outputs.shape[1]
        return columns - 1 - len(self.rates.outputs) + (self.network.weights if self.network else 0)

    def __call__(self, at: Conditions, states: Array, pace: Pace) -> Array:
        """Return the rates, as (states, points)."""
        inputs = _inputs(at, states, pace)
        if self.network is None or self.arguments is None:
            return self.rates.run(*inputs)
        unknowns = self.network.values(self.weights, self.arguments.run(*inputs))
        return self.rates.run(*inputs, unknowns)

    def linearised(self, at: Conditions, states: Array, pace: Pace) -> Slopes:
        """Return the rates with their derivatives."""
        inputs = _inputs(at, states, pace)
        if self.network is None or self.arguments is None:
            rates = self.rates.run(*inputs)
            return Slopes(rates[:, 0], rates[:, 1:], [], [])
        arguments = self.arguments.run(*inputs)
        unknowns, by_arguments, by_layers, layer_inputs = self.network.linearised(
            self.weights, arguments[:, 0]
        )
        rates, by_unknowns = jnp.split(self.rates.run(*inputs, unknowns), [arguments.shape[1]], 1)
        direct = rates[:, 1:] + product(by_unknowns, product(by_arguments, arguments[:, 1:]))
        return Slopes(
            rates[:, 0], direct, [product(by_unknowns, x) for x in by_layers], layer_inputs
        )


def _inputs(at: Conditions, states: Array, pace: Pace) -> tuple[Array, ...]:
    """Return the inputs of a field's programs, each as (rows, points)."""
    paces = pace.step[None], pace.reach[None], pace.slopes, pace.blur
    return at.t[None], at.exogenous, at.estimates, states, *paces


def common_capacity(model: Model, law: LawFunction) -> int:
    """Return how many common numbers the programs have room for. The last may be idle."""
    weights = law.weights if model.unknowns else 0
    if model.unknowns and isinstance(law, Network):
        return len(model.shared) + weights
    columns = max(1 + len(model.shared) + weights, _LEAST_COLUMNS)
    return -(-columns // _COLUMNS) * _COLUMNS - 1


def is_switched(model: Model, law: LawFunction) -> bool:
    """Whether the rates hold a sign or a comparison, with this law for the unknowns."""
    return model.switched or (isinstance(law, Tape) and law.switched)


def vector_field(model: Model, law: LawFunction, linearised: bool) -> VectorField:
    """Return the field of a model with a law in place of its unknowns, as yet without numbers."""
    if model.unknowns and isinstance(law, Network):
        sizes = tuple(law.size.tolist()) if model.switched else ()
        rates, arguments = _around_network(model, sizes, linearised)
        return VectorField(rates, law, arguments)
    laws = law.expressions(model.argument_names) if isinstance(law, Tape) else ()
    laws = _with_effects(model, laws) if model.effects else laws
    write = _with_switched_laws if is_switched(model, law) else _with_laws
    return VectorField(write(model, laws, common_capacity(model, law), linearised))


def own_field(model: Model) -> VectorField:
    """Return the linearised field of a model that has no unknowns, and no numbers in common."""
    return VectorField((_with_switched_laws if model.switched else _with_laws)(model, (), 0, True))


def varying_weights(model: Model, laws: Sequence[Expr]) -> dict[int, str]:
    """Return the weight of some laws that each random effect applies to, by the effect's place."""
    weights = {
        unknown.name: sorted((n for n in names(law) if n[0] == "#"), key=lambda n: int(n[1:]))
        for unknown, law in zip(model.unknowns, laws, strict=True)
    }
    return {
        place: weights[effect.of][effect.number]
        for place, effect in enumerate(model.effects)
        if effect.number is not None and effect.number < len(weights[effect.of])
    }


def _with_effects(model: Model, laws: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Return a subject's laws, given the typical ones."""
    varying = varying_weights(model, laws).items()
    own = {weight: model.effects[place].scaled(Name(weight)) for place, weight in varying}
    return tuple(substitute(law, own) for law in laws)


@lru_cache(64)
def node_formulas(model: Model, numbers: int) -> Program:
    """Return the program for the observed quantities, initial values and jumps at some nodes.

    Its inputs are the conditions, the states, the boluses and the slopes of the delayed signals.
    Its columns are those of a linearised field.
    """
    slopes = (slope_name(delay.name) for delay in model.delays)
    writer = Writer(model, numbers, [*map(bolus_name, range(len(model.doses))), *slopes])
    observed = [formula for _, formula in model.observed]
    formulas = [*observed, *model.initial, *(model.jumps if model.doses else ())]
    return writer.program(writer.exact(formulas), True)


@lru_cache(64)
def delay_formulas(model: Model, numbers: int) -> Program:
    """Return the program for each delay's lag, and then for what its bolus of 1 adds to each state.

    Its inputs are the conditions and the states, and its columns those of a linearised field.
    """
    writer, formulas = Writer(model, numbers), [delay.lag for delay in model.delays]
    for delay in model.delays:
        dose = None if delay.dose is None else model.doses[delay.dose]
        formulas += [dose.factor if dose and dose.state == s else Number(0.0) for s in model.states]
    return writer.program(writer.exact(formulas), True)


@lru_cache(4096)
def _with_laws(model: Model, laws: tuple[Expr, ...], numbers: int, linearised: bool) -> Program:
    """Return the program for the rates, with these laws for the unknowns."""
    writer = Writer(model, numbers, pace_names(model))
    value, scope = writer.assembler.value, writer.scope
    arguments = writer.exact(formula for _, formula in model.arguments)
    inner = scope | dict(zip(model.argument_names, arguments, strict=True))
    scope |= {u.name: value(law, inner) for u, law in zip(model.unknowns, laws, strict=True)}
    return writer.program(writer.exact(model.rates), linearised)


@lru_cache(4096)
def _with_switched_laws(
    model: Model, laws: tuple[Expr, ...], numbers: int, linearised: bool
) -> Program:
    """Return the same with the laws written out, since a switch needs the rates on both sides."""
    arguments, writer = dict(model.arguments), Writer(model, numbers, pace_names(model))
    pairs = zip(model.unknowns, laws, strict=True)
    learned = {unknown.name: substitute(law, arguments) for unknown, law in pairs}
    rates = [substitute(rate, learned) for rate in model.rates]
    return writer.program(writer.spread(rates, rates), linearised)


@lru_cache(64)
def _around_network(
    model: Model, sizes: tuple[float, ...], linearised: bool
) -> tuple[Program, Program]:
    """Return the programs for the rates given the unknowns, and for the unknowns' arguments.

    A switch in an argument comes before the unknowns, and knows only their `sizes`. In a
    population, the first random effect of a law scales the whole output of the network.
    """
    own = {e.of: e.scaled(Name(e.of)) for e in model.effects if e.number == 0}
    rates = [substitute(rate, own) for rate in model.rates]
    unknowns, numbers = [unknown.name for unknown in model.unknowns], len(model.shared)
    after = Writer(model, numbers, [*pace_names(model), *unknowns])
    before = Writer(model, numbers, pace_names(model))
    leeway, formulas = dict(zip(unknowns, sizes, strict=False)), [x for _, x in model.arguments]
    return (
        after.program(after.spread(rates, rates), linearised, unknowns),
        before.program(before.spread(formulas, model.rates, leeway), linearised),
    )
