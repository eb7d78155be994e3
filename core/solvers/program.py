"""Formulas as data, so that one compilation serves every model of a size.

A program is a list of instructions on registers, each of which holds one value for every point. The
first registers hold the fitted numbers, and the last ones the inputs.
"""

from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hode.core.expression.evaluate import apply
from hode.core.expression.tree import BINARY_FUNCTIONS, UNARY_FUNCTIONS
from hode.core.model.parameters import Array

_BINARY = ("*", "/", "**", *BINARY_FUNCTIONS)
# For the slopes of roots and powers, which count as 0 where the base is.
_GUARDED: dict[str, Callable[[Array, Array], Array]] = {
    "over": lambda a, b: jnp.where(b == 0, 0.0, a / b),
    "times log": lambda a, b: jnp.where(b == 0, 0.0, a * jnp.log(jnp.abs(b))),
}
OPERATIONS = (*_BINARY, *UNARY_FUNCTIONS, *_GUARDED)


class Program(NamedTuple):
    """Instructions of the form `target = operation(a, b) + c`, and the registers that they use."""

    code: Array  # (capacity, 5): the operation, and the registers a, b, c and target
    length: Array
    registers: Array  # what they hold at the start
    outputs: Array  # registers, in any shape

    def with_numbers(self, numbers: Array, xp: ModuleType = np) -> "Program":
        """Return the program with these fitted numbers."""
        return self._replace(registers=xp.concatenate([numbers, self.registers[len(numbers) :]]))

    def run(self, *inputs: Array) -> Array:
        """Return the outputs, with the points as a last axis. Each input is (rows, points)."""
        return _run(self, jnp.concatenate(inputs))


def _instruction(op: str) -> Callable[[Array, Array, Array], Array]:
    """Return the function that carries out one kind of instruction."""
    if op in _GUARDED:
        return lambda a, b, c: _GUARDED[op](a, b) + c
    return lambda a, b, c: apply(op, [a, b] if op in _BINARY else [a], jnp) + c


_INSTRUCTIONS = list(map(_instruction, OPERATIONS))


@jax.jit  # so that it is traced once, wherever it is used
def _run(program: Program, inputs: Array) -> Array:
    """Return the outputs of a program."""

    def step(index: Array, registers: Array) -> Array:
        op, *operands, target = program.code[index]
        result = jax.lax.switch(op, _INSTRUCTIONS, *(registers[place] for place in operands))
        return jax.lax.dynamic_update_index_in_dim(registers, result, target, 0)

    start = jnp.broadcast_to(program.registers[:, None], (len(program.registers), inputs.shape[1]))
    start = jax.lax.dynamic_update_slice_in_dim(start, inputs, len(start) - len(inputs), 0)
    end = jax.lax.fori_loop(jnp.uint32(0), program.length, step, start)
    places = program.outputs.ravel()
    rows = jax.lax.map(lambda place: end[place], places)
    return rows.reshape(*program.outputs.shape, -1)
