"""A hybrid ODE as programs: its vector field, and what it observes, starts from and is dosed with.

They are data to compiled code, which therefore depends only on a model's sizes.
"""

from collections.abc import Iterable
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from hode.core.expression.tree import Expr, weight_name
from hode.core.model.equations import Conditions
from hode.core.model.parameters import Array
from hode.core.model.system import TIME, Model, bolus_name
from hode.core.solvers.assembler import Assembler
from hode.core.solvers.linear import product
from hode.core.solvers.network import Network
from hode.core.solvers.program import Program
from hode.core.solvers.tape import Tape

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

    def __call__(self, at: Conditions, states: Array) -> Array:
        """Return the rates, as (states, points)."""
        inputs = at.t[None], at.exogenous, at.estimates, states
        if self.network is None or self.arguments is None:
            return self.rates.run(*inputs)
        unknowns = self.network.values(self.weights, self.arguments.run(*inputs))
        return self.rates.run(*inputs, unknowns)

    def linearised(self, at: Conditions, states: Array) -> Slopes:
        """Return the rates with their derivatives."""
        inputs = at.t[None], at.exogenous, at.estimates, states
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


def common_capacity(model: Model, law: LawFunction) -> int:
    """Return how many common numbers the programs have room for. The last may be idle."""
    weights = law.weights if model.unknowns else 0
    if model.unknowns and isinstance(law, Network):
        return len(model.shared) + weights
    columns = max(1 + len(model.shared) + weights, _LEAST_COLUMNS)
    return -(-columns // _COLUMNS) * _COLUMNS - 1


def vector_field(model: Model, law: LawFunction, linearised: bool) -> VectorField:
    """Return the field of a model with a law in place of its unknowns, as yet without numbers."""
    if model.unknowns and isinstance(law, Network):
        rates, arguments = _around_network(model, linearised)
        return VectorField(rates, law, arguments)
    laws = law.expressions(model.argument_names) if isinstance(law, Tape) else ()
    return VectorField(_with_laws(model, laws, common_capacity(model, law), linearised))


@lru_cache(64)
def node_formulas(model: Model, numbers: int) -> Program:
    """Return the program for the observed quantities, initial values and jumps at some nodes.

    Its inputs are those of a field and the boluses, and its columns those of a linearised one.
    """
    writer = _Writer(model, numbers, map(bolus_name, range(len(model.doses))))
    observed = [formula for _, formula in model.observed]
    return writer.program([*observed, *model.initial, *(model.jumps if model.doses else ())], True)


@lru_cache(4096)
def _with_laws(model: Model, laws: tuple[Expr, ...], numbers: int, linearised: bool) -> Program:
    """Return the program for the rates, with these laws for the unknowns."""
    writer = _Writer(model, numbers)
    value, scope = writer.assembler.value, writer.scope
    inner = {name: value(formula, scope) for name, formula in model.arguments}
    inner |= {weight_name(i): place for i, place in enumerate(range(len(model.shared), numbers))}
    scope |= {u.name: value(law, inner) for u, law in zip(model.unknowns, laws, strict=True)}
    return writer.program(model.rates, linearised)


@lru_cache(64)
def _around_network(model: Model, linearised: bool) -> tuple[Program, Program]:
    """Return the programs for the rates given the unknowns, and for the unknowns' arguments."""
    unknowns, numbers = [unknown.name for unknown in model.unknowns], len(model.shared)
    arguments = [formula for _, formula in model.arguments]
    return (
        _Writer(model, numbers, unknowns).program(model.rates, linearised, unknowns),
        _Writer(model, numbers).program(arguments, linearised),
    )


class _Writer:
    """An assembler, with the registers of a model's names."""

    def __init__(self, model: Model, numbers: int, further_inputs: Iterable[str] = ()) -> None:
        own = [estimate.name for estimate in model.per_experiment]
        inputs = [TIME, *model.exogenous, *own, *model.states, *further_inputs]
        self.assembler = Assembler(numbers, len(inputs))
        self.scope = dict(zip(inputs, self.assembler.inputs, strict=True))
        self.scope |= {estimate.name: place for place, estimate in enumerate(model.shared)}
        states, each = ([self.scope[name] for name in names] for names in (model.states, own))
        self._by = [*states, *self.assembler.numbers, *each]

    def program(
        self, formulas: Iterable[Expr], linearised: bool, also_by: Iterable[str] = ()
    ) -> Program:
        """Return the program for some formulas, and if `linearised` for their slopes."""
        outputs = [self.assembler.value(formula, self.scope) for formula in formulas]
        if not linearised:
            return self.assembler.program(outputs)
        by = [*self._by, *(self.scope[name] for name in also_by)]
        return self.assembler.program(self.assembler.linearised(outputs, by))
