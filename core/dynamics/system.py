"""A model's right-hand side, observations and initial values as array functions.

Arrays hold their points along the last axis, so that one pass serves a whole record.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from hode.core.config.model import TIME, Model
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr

Array = Any  # of NumPy or of JAX


class Law(Protocol):
    """What stands in for the unknowns: a network, or candidate equations. A JAX pytree."""

    def values(self, weights: Array, arguments: Array) -> Array:
        """(arguments, points) to (unknowns, points)."""

    def slopes(self, weights: Array, arguments: Array) -> tuple[Array, Array]:
        """Derivatives, as (unknowns, arguments, points) and (points, unknowns, weights)."""


class Setting(NamedTuple):
    """All that expressions use at some points, besides states and unknowns."""

    t: Array  # (points,)
    given: Array  # (model.given, points)
    estimates: Array  # (model.estimated, points)

    def at(self, index: Any) -> "Setting":
        return Setting(*(array[..., index] for array in self))

    def after(self, drive: Array, elapsed: Array) -> "Setting":
        """`drive` has the cubics that what is given follows from here."""
        given = reduce(lambda value, row: value * elapsed + row, drive[::-1])
        return Setting(self.t + elapsed, given, self.estimates)


def setting(model: Model, places: Any, theta: Array, own: Array, xp: ModuleType = np) -> Setting:
    """`places` has `experiment`, `time` and `given`. `own` is (model.own, experiments)."""
    shared = split(model, theta)[0]
    estimates = xp.broadcast_to(shared[:, None], (len(shared), len(places.time)))
    if model.own:
        estimates = xp.concatenate([estimates, own[:, places.experiment]])
    return Setting(places.time, places.given, estimates)


def split(model: Model, theta: Array) -> tuple[Array, Array]:
    """`theta` is all that the experiments share: the model's estimates, then the law's weights."""
    return theta[: len(model.estimates)], theta[len(model.estimates) :]


def _evaluate(
    model: Model, exprs: Iterable[Expr], xp: ModuleType, at: Setting, **groups: Array
) -> Array:
    names = {
        "given": model.given,
        "estimates": [estimate.name for estimate in model.estimated],
        "states": model.states,
        "unknowns": [unknown.name for unknown in model.unknowns],
    }
    scope = {TIME: at.t}
    for group, values in ({"given": at.given, "estimates": at.estimates} | groups).items():
        scope |= {name: values[i] for i, name in enumerate(names[group])}
    rows = [xp.broadcast_to(evaluate(expr, scope, xp), xp.shape(at.t)) for expr in exprs]
    return xp.stack(rows).astype(float) if rows else xp.zeros((0, *xp.shape(at.t)))


def initial_state(model: Model, at: Setting, xp: ModuleType = np) -> Array:
    return _evaluate(model, model.initial, xp, at)


def observe(model: Model, at: Setting, states: Array, xp: ModuleType = np) -> Array:
    return _evaluate(model, [formula for _, formula in model.observed], xp, at, states=states)


def arguments(model: Model, at: Setting, states: Array, xp: ModuleType = np) -> Array:
    return _evaluate(model, [formula for _, formula in model.arguments], xp, at, states=states)


def dosed(model: Model, at: Setting, sizes: Array, xp: ModuleType = np) -> Array:
    """What doses of these `sizes`, (doses, points), add to each state."""
    into = np.array(
        [[dose.state == state for dose in model.doses] for state in model.states], float
    )
    return into @ (_evaluate(model, [dose.factor for dose in model.doses], xp, at) * sizes)


def known_rates(
    model: Model, at: Setting, states: Array, unknowns: Array, xp: ModuleType = np
) -> Array:
    """The right-hand side with any infusions, given the values of the unknowns."""
    rates = _evaluate(model, model.equations, xp, at, states=states, unknowns=unknowns)
    return rates + dosed(model, at, at.given[-len(model.doses) :], xp) if model.doses else rates


def unknown_values(model: Model, law: Law, weights: Array, at: Setting, states: Array) -> Array:
    return law.values(weights, arguments(model, at, states, jnp))


def rates(model: Model, law: Law, weights: Array, at: Setting, states: Array) -> Array:
    return known_rates(model, at, states, unknown_values(model, law, weights, at, states), jnp)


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
