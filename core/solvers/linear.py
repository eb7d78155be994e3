"""Stacks of small matrices, inside compiled code."""

import jax
import jax.numpy as jnp


def solve(matrix: jax.Array, right: jax.Array) -> jax.Array:
    """Solve a small system for the columns of `right`, by Gauss and Jordan with row pivoting.

    A call of LAPACK would break the loop around it into steps for XLA's interpreter, which cost ten
    times the arithmetic.
    """
    rows = jnp.arange(len(matrix))

    def eliminate(k: jax.Array, table: jax.Array) -> jax.Array:
        pivot = jnp.argmax(jnp.where(rows >= k, jnp.abs(table[:, k]), -1.0))
        row = table[pivot] / table[pivot, k]
        table = jax.lax.dynamic_update_index_in_dim(table, table[k], pivot, 0)
        return jnp.where((rows == k)[:, None], row, table - table[:, k, None] * row)

    table = jax.lax.fori_loop(0, len(rows), eliminate, jnp.hstack([matrix, right]))
    return table[:, len(rows) :]


def solve_each(matrices: jax.Array, rights: jax.Array) -> jax.Array:
    """Solve a stack of small systems, which has one leading axis.

    `jnp.linalg.solve` deals a stack out to XLA's thread pool, and waits for it on a thread of that
    same pool. Once every thread waits so, the process hangs.
    """
    return jax.lax.map(lambda pair: solve(*pair), (matrices, rights))


def product(left: jax.Array, right: jax.Array) -> jax.Array:
    """Return the matrix product at every point of the last axis.

    It is unrolled, since XLA is slow on batches of tiny matrices.
    """
    zero = jnp.zeros((left.shape[0], *right.shape[1:]))
    return sum((left[:, k, None] * right[None, k] for k in range(len(right))), zero)
