"""Stacks of small matrices, inside compiled code."""

import jax
import jax.numpy as jnp


def solve_each(matrices: jax.Array, rights: jax.Array) -> jax.Array:
    """Solve a stack of systems as `jnp.linalg.solve` does, but safely from several threads.

    The stack has one leading axis.

    On the CPU, jaxlib deals a stack out to XLA's thread pool, and waits for it on a thread of that
    same pool. Once every thread waits so, the process hangs. A single matrix is solved in place.
    """
    return jax.lax.map(lambda pair: jnp.linalg.solve(*pair), (matrices, rights))


def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """Return the matrix product at every point of the last axis.

    It is unrolled, since XLA is slow on batches of tiny matrices.
    """
    zero = jnp.zeros((left.shape[0], *right.shape[1:]))
    return sum((left[:, k, None] * right[None, k] for k in range(len(right))), zero)
