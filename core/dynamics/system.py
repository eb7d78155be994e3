"""A model's right-hand side, observations and initial values as array functions.

Arrays hold their points along the last axis, so that one pass serves a whole record.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from types import ModuleType
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from hode.core.config.model import TIME, Input, Model
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr

Array = Any  # of NumPy or of JAX


class Law(Protocol):
    """What stands in for the unknowns: a network, or candidate equations. A JAX pytree."""

    def values(self, weights: Array, arguments: Array) -> Array:
        """(arguments, points) to (unknowns, points)."""

    def slopes(self, weights: Array, arguments: Array) -> tuple[Array, Array]:
        """Derivatives, as (unknowns, arguments, points) and (points, unknowns, weights)."""


def input_values(given: Input, t: Array, xp: ModuleType = np) -> Array:
    """Outside its samples, an input keeps its first or last value."""
    times, pieces = xp.asarray(given.times), xp.asarray(given.pieces)
    t = xp.clip(t, times[0], times[-1])
    piece = xp.clip(xp.searchsorted(times, t, side="right") - 1, 0, len(times) - 2)
    return reduce(lambda value, row: value * (t - times[piece]) + row[piece], pieces, 0.0)


def _evaluate(
    model: Model, exprs: Iterable[Expr], xp: ModuleType, t: Array, **groups: Array
) -> Array:
    names = {
        "states": model.states,
        "estimates": [estimate.name for estimate in model.estimates],
        "unknowns": [unknown.name for unknown in model.unknowns],
    }
    scope = {TIME: t} | {given.name: input_values(given, t, xp) for given in model.inputs}
    for group, values in groups.items():
        scope |= {name: values[i] for i, name in enumerate(names[group])}
    rows = [xp.broadcast_to(evaluate(expr, scope, xp), xp.shape(t)) for expr in exprs]
    return xp.stack(rows) if rows else xp.zeros((0, *xp.shape(t)))


def initial_state(model: Model, estimates: Array, t: Array, xp: ModuleType = np) -> Array:
    return _evaluate(model, model.initial, xp, t, estimates=estimates)


def observe(model: Model, estimates: Array, t: Array, states: Array, xp: ModuleType = np) -> Array:
    formulas = [quantity.formula for quantity in model.observed]
    return _evaluate(model, formulas, xp, t, states=states, estimates=estimates)


def arguments(
    model: Model, estimates: Array, t: Array, states: Array, xp: ModuleType = np
) -> Array:
    formulas = [quantity.formula for quantity in model.arguments]
    return _evaluate(model, formulas, xp, t, states=states, estimates=estimates)


def known_rates(
    model: Model, estimates: Array, t: Array, states: Array, unknowns: Array, xp: ModuleType = np
) -> Array:
    """The right-hand side, given the values of the unknowns."""
    return _evaluate(
        model, model.equations, xp, t, states=states, estimates=estimates, unknowns=unknowns
    )


def split(model: Model, theta: Array) -> tuple[Array, Array]:
    """`theta` is all that is fitted: the model's estimates, then the law's weights."""
    return theta[: len(model.estimates)], theta[len(model.estimates) :]


def unknown_values(model: Model, law: Law, theta: Array, t: Array, states: Array) -> Array:
    estimates, weights = split(model, theta)
    return law.values(weights, arguments(model, estimates, t, states, jnp))


def rates(model: Model, law: Law, theta: Array, t: Array, states: Array) -> Array:
    unknowns = unknown_values(model, law, theta, t, states)
    return known_rates(model, split(model, theta)[0], t, states, unknowns, jnp)


def pointwise_slopes(function: Callable[..., Array], *inputs: Array) -> list[Array]:
    """Derivatives (outputs, rows, points) of a function that treats each point by itself.

    Each input is (rows, points), or (rows,) where all points share it. Since points do not mix,
    one tangent for each row gives the derivatives at all of them.
    """
    points = max(x.shape[1] for x in inputs if x.ndim == 2)
    edges = np.cumsum([len(x) for x in inputs])[:-1]
    stacked = jnp.concatenate(
        [x if x.ndim == 2 else jnp.broadcast_to(x[:, None], (len(x), points)) for x in inputs]
    )
    slopes = jax.jacfwd(lambda shift: function(*jnp.split(stacked + shift[:, None], edges)))(
        jnp.zeros(len(stacked))
    )
    return jnp.split(jnp.swapaxes(slopes, 1, 2), edges, axis=1)


def product(left: Array, right: Array) -> Array:
    """Matrix products at every point. Unrolled, since XLA is slow on batches of tiny matrices."""
    zero = jnp.zeros((left.shape[0], *right.shape[1:]))
    return sum((left[:, k, None] * right[None, k] for k in range(len(right))), zero)
