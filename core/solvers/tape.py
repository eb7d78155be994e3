"""Candidate laws as arrays, in which form they are fitted and stored.

A tape is a list of operations on registers. The registers hold the arguments, the weights, the
literal numbers and then each operation's result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hode.core.expression.evaluate import evaluate
from hode.core.expression.switches import SWITCHES
from hode.core.expression.tree import COMPARISONS, Call, Expr, Name, Number, call, weight_name

_ARITHMETIC = ("+", "*", "/", "**")
_BINARY = (*_ARITHMETIC, *COMPARISONS)
# Stored runs hold places in this list, so it may only grow at its end.
OPERATIONS = (*_ARITHMETIC, "sin", "cos", "exp", "log", "sqrt", "tanh", "abs", "sign", *COMPARISONS)

# The usual size. Every refit pays for the weights, and another size needs its own compilation.
_WEIGHTS_SPARE, _WEIGHTS_EACH = 4, 6
_LITERALS = 8
_OPERATIONS_PER_WEIGHT = 4


class TooLarge(Exception):
    """The expressions do not fit on a tape."""


def weight_capacity(unknowns: int, tape_size: int = 1) -> int:
    """Return how many fitted numbers a tape holds, at `tape_size` times the usual size."""
    return tape_size * (_WEIGHTS_SPARE + _WEIGHTS_EACH * unknowns) if unknowns else 0


class Tape(NamedTuple):
    """The laws of all unknowns, as one list of operations on registers."""

    tape: np.ndarray  # (capacity, 3): the operation and its two registers
    length: np.ndarray | np.integer
    literals: np.ndarray
    outputs: np.ndarray  # (unknowns,): registers

    @property
    def weights(self) -> int:
        """The number of weights that it has room for."""
        return len(self.tape) // _OPERATIONS_PER_WEIGHT

    @property
    def switched(self) -> bool:
        """Whether a law holds a sign or a comparison."""
        return any(OPERATIONS[code] in SWITCHES for code in self.tape[: self.length, 0].tolist())

    def expressions(self, arguments: Sequence[str]) -> tuple[Expr, ...]:
        """Return the laws, in the names of these arguments and in `weight_name`s."""
        nodes: list[Expr] = [*map(Name, [*arguments, *map(weight_name, range(self.weights))])]
        nodes += map(Number, self.literals.tolist())
        for code, left, right in self.tape[: self.length].tolist():
            op = OPERATIONS[code]
            nodes.append(Call(op, (nodes[left], nodes[right]) if op in _BINARY else (nodes[left],)))
        return tuple(nodes[place] for place in self.outputs)

    def values(self, weights: np.ndarray, arguments: np.ndarray) -> np.ndarray:
        """Return the unknowns, (unknowns, points), at the arguments, (arguments, points)."""
        scope = {str(i): row for i, row in enumerate(arguments)}
        laws, ones = self.expressions(list(scope)), np.ones(arguments.shape[1])
        scope |= {weight_name(i): weight for i, weight in enumerate(weights)}
        return np.reshape([evaluate(law, scope) * ones for law in laws], (len(laws), len(ones)))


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
    """Rewrite what the tape lacks, and small powers, which then need no literal."""
    match node:
        case Call("neg", (operand,)):
            return call("*", -1, operand)
        case Call("-", (left, right)):
            return call("+", left, call("*", -1, right))
        case Call("**", (base, Number(power))) if power in (2, 3, 4, 5, 6):
            return call("*", base if power == 2 else call("**", base, power - 1), base)
        case Call("max" | "min" as op, (operand, Number(0.0))):
            half = call("*", 0.5 if op == "max" else -0.5, call("abs", operand))
            return call("+", call("*", 0.5, operand), half)
        case Call("max" | "min" as op, (left, right)):
            return call("+", right, call(op, call("-", left, right), 0))
    return node
