"""Expressions as data, so that one compilation serves every candidate equation.

A program is a tape of operations on registers. The registers hold the arguments, the weights, the
literal numbers and then each operation's result.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hode.core.expression.evaluate import apply
from hode.core.expression.tree import Call, Expr, Name, Number, call, weight_name
from hode.core.model.parameters import Array

_BINARY = ("+", "*", "/", "**")
# Stored runs hold places in this list, so it may only grow at its end.
OPERATIONS = (*_BINARY, "sin", "cos", "exp", "log", "sqrt", "tanh", "abs")

# The usual size. Every refit pays for the weights, and another size needs its own compilation.
_WEIGHTS_SPARE, _WEIGHTS_EACH = 4, 6
_LITERALS = 8
_OPERATIONS_PER_WEIGHT = 4


class TooLarge(Exception):
    """The expressions do not fit on a tape."""


def weight_capacity(unknowns: int, tape_size: int = 1) -> int:
    """Return how many fitted numbers a tape holds, at `tape_size` times the usual size."""
    return tape_size * (_WEIGHTS_SPARE + _WEIGHTS_EACH * unknowns) if unknowns else 0


def _branch(op: str, with_slopes: bool) -> Callable[[Array, Array], Array]:
    """Return the function for one operation, which stacks its value and any slopes."""

    def value(a: Array, b: Array) -> Array:
        return apply(op, [a, b] if op in _BINARY else [a], jnp)

    def value_and_slopes(a: Array, b: Array) -> Array:
        result, pull = jax.vjp(value, a, b)
        return jnp.stack([result, *pull(jnp.ones_like(result))])

    return value_and_slopes if with_slopes else lambda a, b: value(a, b)[None]


class Tape(NamedTuple):
    """The laws of all unknowns as one program of operations on registers: a `LawFunction`."""

    tape: Array  # (capacity, 3): the operation and its two registers
    length: Array
    literals: Array
    outputs: Array  # (unknowns,): registers

    def values(self, weights: Array, arguments: Array) -> Array:
        """Return the unknowns, (unknowns, points), at the arguments."""
        return self._run(weights, arguments, with_slopes=False)[self.outputs, 0]

    def slopes(self, weights: Array, arguments: Array) -> tuple[Array, Array]:
        """Return the derivatives of the unknowns by the arguments and by the weights.

        This is reverse accumulation along the tape, by hand because its length is not static.
        """
        registers = self._run(weights, arguments, with_slopes=True)
        first = len(registers) - len(self.tape)

        def backward(step: Array, adjoint: Array) -> Array:
            at = self.length - 1 - step
            here = adjoint[first + at]
            # An output that does not use this result takes no NaN from it.
            flows = jnp.where(here == 0, 0.0, here * registers[first + at, 1:, None])
            return adjoint.at[self.tape[at, 1:]].add(flows, mode="promise_in_bounds")

        seed = (jnp.arange(len(registers))[:, None] == self.outputs).astype(float)
        seed = jnp.broadcast_to(seed[..., None], (*seed.shape, arguments.shape[1]))
        adjoint = jax.lax.fori_loop(0, self.length, backward, seed)
        by_weights = adjoint[len(arguments) : len(arguments) + len(weights)]
        return jnp.swapaxes(adjoint[: len(arguments)], 0, 1), by_weights.T

    def _run(self, weights: Array, arguments: Array, with_slopes: bool) -> Array:
        """Run the tape, and return the registers as (registers, 1 or 3, points).

        Each holds a value and, `with_slopes`, its slopes by both operands.
        """
        branches = [_branch(op, with_slopes) for op in OPERATIONS]
        points = arguments.shape[1]
        numbers = jnp.concatenate([weights, self.literals])
        leaves = jnp.concatenate([arguments, jnp.repeat(numbers[:, None], points, axis=1)])
        padding = ((0, len(self.tape)), (0, 2 if with_slopes else 0), (0, 0))

        def forward(at: Array, registers: Array) -> Array:
            op, left, right = self.tape[at]
            result = jax.lax.switch(op, branches, registers[left, 0], registers[right, 0])
            return jax.lax.dynamic_update_index_in_dim(registers, result, len(leaves) + at, 0)

        return jax.lax.fori_loop(0, self.length, forward, jnp.pad(leaves[:, None], padding))


def assemble(laws: Sequence[Expr], arguments: Sequence[str], tape_size: int = 1) -> Tape:
    """Return the tape of one expression for each unknown, in `arguments` and `weight_name`s.

    `tape_size` multiplies the space for weights, operations and literals.
    """
    weights, most_literals = weight_capacity(len(laws), tape_size), tape_size * _LITERALS
    leaves = [*arguments, *map(weight_name, range(weights))]
    registers: dict[Expr, int] = {Name(name): i for i, name in enumerate(leaves)}
    literals: list[float] = []
    tape: list[tuple[int, int, int]] = []

    def register(node: Expr) -> int:
        node = _lower(node)
        if node not in registers:
            if isinstance(node, Name):
                raise TooLarge if node.name.startswith("#") else KeyError(node.name)
            if isinstance(node, Number):
                registers[node] = len(leaves) + len(literals)
                literals.append(node.value)
            else:
                operands = [register(arg) for arg in node.args]
                registers[node] = len(leaves) + most_literals + len(tape)
                tape.append((OPERATIONS.index(node.op), operands[0], operands[-1]))
        return registers[node]

    outputs = [register(law) for law in laws]
    padded = np.zeros((_OPERATIONS_PER_WEIGHT * weights, 3), np.int32)
    if len(tape) > len(padded) or len(literals) > most_literals:
        raise TooLarge
    padded[: len(tape)] = np.reshape(tape, (-1, 3))
    numbers = np.array(literals + [0.0] * (most_literals - len(literals)))
    return Tape(padded, np.int32(len(tape)), numbers, np.array(outputs, np.int32))


def _lower(node: Expr) -> Expr:
    """Rewrite what the tape lacks, and small powers, which products compute faster."""
    match node:
        case Call("neg", (operand,)):
            return call("*", -1, operand)
        case Call("-", (left, right)):
            return call("+", left, call("*", -1, right))
        case Call("max" | "min" as op, (operand, Number(0.0))):
            half = call("*", 0.5 if op == "max" else -0.5, call("abs", operand))
            return call("+", call("*", 0.5, operand), half)
        case Call("**", (base, Number(power))) if power in (2, 3, 4, 5, 6):
            return call("*", base if power == 2 else call("**", base, power - 1), base)
    return node
