"""A model's right-hand side, observations and initial values as array functions.

Arrays hold their points along the last axis, so that one pass serves a whole record.
"""

from collections.abc import Iterable
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr
from hode.core.model.parameters import Array, Parameters
from hode.core.model.system import TIME, Model, bolus_name


class Conditions(NamedTuple):
    """The time, exogenous values and estimates at some points.

    They are all that expressions use, besides states and unknowns.
    """

    t: Array  # (points,)
    exogenous: Array  # (model.signals, points)
    estimates: Array  # (model.estimated, points)

    def at(self, index: Any) -> "Conditions":
        """Return the conditions at some of the points."""
        return Conditions(*(array[..., index] for array in self))

    def after(self, cubics: Array, elapsed: Array) -> "Conditions":
        """Return the conditions a time `elapsed` later.

        `cubics` are those that the exogenous signals follow from here.
        """
        exogenous = reduce(lambda value, row: value * elapsed + row, cubics[::-1])
        return Conditions(self.t + elapsed, exogenous, self.estimates)


def slopes_after(cubics: Array, elapsed: Array) -> Array:
    """Return the rates of change of signals that follow `cubics`, a time `elapsed` later."""
    return cubics[1] + elapsed * (2 * cubics[2] + 3 * elapsed * cubics[3])


def cubics_after(cubics: Array, elapsed: Array, xp: ModuleType = np) -> Array:
    """Return the same cubics, in powers of the time since `elapsed`."""
    (a, b, c, d), s = cubics, elapsed
    return xp.stack([a + s * (b + s * (c + s * d)), slopes_after(cubics, s), c + 3 * s * d, d])


def conditions(
    model: Model, places: Any, parameters: Parameters, xp: ModuleType = np
) -> Conditions:
    """Return the conditions at `places`, which has `experiment`, `time` and `exogenous`.

    That must hold any delayed signals too, as it does in `Points.conditions`.
    """
    shared = parameters.shared
    estimates = xp.broadcast_to(shared[:, None], (len(shared), len(places.time)))
    if model.per_experiment:
        estimates = xp.concatenate([estimates, parameters.per_experiment[:, places.experiment]])
    return Conditions(places.time, places.exogenous, estimates)


def named_values(
    model: Model, at: Conditions, states: Array = (), unknowns: Array = (), boluses: Array = ()
) -> dict[str, Array]:
    """Return the row of each name that an expression may use."""
    groups = [
        (model.signals, at.exogenous),
        ([estimate.name for estimate in model.estimated], at.estimates),
        (model.states[: len(states)], states),
        ([unknown.name for unknown in model.unknowns[: len(unknowns)]], unknowns),
        (list(map(bolus_name, range(len(boluses)))), boluses),
    ]
    values = {name: rows[i] for labels, rows in groups for i, name in enumerate(labels)}
    return {TIME: at.t} | with_effects(model, values)


def with_effects(model: Model, values: dict[str, Array]) -> dict[str, Array]:
    """Return values by name, with the subjects' own in place of the typical ones."""
    return values | {name: evaluate(own, values) for name, own in model.individual.items()}


def _evaluate(
    model: Model, exprs: Iterable[Expr], xp: ModuleType, at: Conditions, **groups: Array
) -> Array:
    """Return (expressions, points), given any `states`, `unknowns` and `boluses` that they use."""
    scope = named_values(model, at, **groups)
    rows = [xp.broadcast_to(evaluate(expr, scope, xp), xp.shape(at.t)) for expr in exprs]
    return xp.stack(rows).astype(float) if rows else xp.zeros((0, *xp.shape(at.t)))


def initial_state(model: Model, at: Conditions, xp: ModuleType = np) -> Array:
    """Return the initial values, as (states, points)."""
    return _evaluate(model, model.initial, xp, at)


def observe(model: Model, at: Conditions, states: Array, xp: ModuleType = np) -> Array:
    """Return the observed formulas, as (quantities, points). An increment is the change of one."""
    return _evaluate(model, [formula for _, formula in model.observed], xp, at, states=states)


def arguments(model: Model, at: Conditions, states: Array, xp: ModuleType = np) -> Array:
    """Return the arguments of the unknowns at these states, as (arguments, points)."""
    return _evaluate(model, [formula for _, formula in model.arguments], xp, at, states=states)


def dosed(model: Model, at: Conditions, sizes: Array, xp: ModuleType = np) -> Array:
    """Return what boluses of these `sizes`, (doses, points), add to each state."""
    return _evaluate(model, model.jumps, xp, at, boluses=sizes)


def known_rates(
    model: Model, at: Conditions, states: Array, unknowns: Array, xp: ModuleType = np
) -> Array:
    """Return the right-hand side with any infusions, given the values of the unknowns."""
    return _evaluate(model, model.rates, xp, at, states=states, unknowns=unknowns)
