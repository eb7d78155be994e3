"""The right-hand side of a hybrid ODE in JAX, and derivatives at many points at once."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from hode.core.model import equations
from hode.core.model.equations import Conditions, known_rates
from hode.core.model.parameters import Array
from hode.core.model.system import Model


class LawFunction(Protocol):
    """What stands in for the unknowns: a network, or candidate equations. A JAX pytree."""

    def values(self, weights: Array, arguments: Array) -> Array:
        """Return the unknowns, (unknowns, points), at these arguments, (arguments, points)."""

    def slopes(self, weights: Array, arguments: Array) -> tuple[Array, Array]:
        """Return the derivatives of the unknowns by the arguments and by the weights.

        Their shapes are (unknowns, arguments, points) and (points, unknowns, weights).
        """


class NoLaw(NamedTuple):
    """The law of a model without unknowns, with which all of its stages share their programs."""

    def values(self, weights: Array, arguments: Array) -> Array:
        """Return no unknowns."""
        return jnp.zeros((0, arguments.shape[1]))

    def slopes(self, weights: Array, arguments: Array) -> tuple[Array, Array]:
        """Return no derivatives."""
        return jnp.zeros((0, *arguments.shape)), jnp.zeros((arguments.shape[1], 0, len(weights)))


def unknown_values(
    model: Model, law: LawFunction, weights: Array, at: Conditions, states: Array
) -> Array:
    """Return the unknowns, (unknowns, points), at these conditions and states."""
    return law.values(weights, equations.arguments(model, at, states, jnp))


def hybrid_rates(
    model: Model, law: LawFunction, weights: Array, at: Conditions, states: Array
) -> Array:
    """Return the rates of the states, with `law` in place of the unknowns."""
    return known_rates(model, at, states, unknown_values(model, law, weights, at, states), jnp)


def pointwise_slopes(function: Callable[..., Array], *inputs: Array) -> list[Array]:
    """Return the derivatives (outputs, rows, points) of a pointwise function by each input.

    Each input is (rows, points), or (rows,) where all points share it. Since points do not mix,
    one tangent for each row gives the derivatives at all of them.
    """
    points = max(x.shape[1] for x in inputs if x.ndim == 2)
    edges = np.cumsum([len(x) for x in inputs])[:-1]
    stacked = jnp.concatenate(
        [x if x.ndim == 2 else jnp.broadcast_to(x[:, None], (len(x), points)) for x in inputs]
    )
    jacobian = jax.jacfwd(lambda shift: function(*jnp.split(stacked + shift[:, None], edges)))
    slopes = jacobian(jnp.zeros(len(stacked)))
    return jnp.split(jnp.swapaxes(slopes, 1, 2), edges, axis=1)


def product(left: Array, right: Array) -> Array:
    """Return the matrix product at every point.

    It is unrolled, since XLA is slow on batches of tiny matrices.
    """
    zero = jnp.zeros((left.shape[0], *right.shape[1:]))
    return sum((left[:, k, None] * right[None, k] for k in range(len(right))), zero)
