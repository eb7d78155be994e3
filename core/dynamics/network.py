"""Neural networks in place of the unknowns. Unknowns with the same arguments share one."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

from hode.core.config.model import Model
from hode.core.dynamics.system import Array

Group = tuple[tuple[int, ...], tuple[int, ...]]  # indices of the arguments, and of the unknowns


def groups_of(model: Model) -> tuple[Group, ...]:
    shared: dict[tuple[int, ...], list[int]] = {}
    for index, unknown in enumerate(model.unknowns):
        inputs = tuple(sorted(model.argument_names.index(a) for a in unknown.arguments))
        shared.setdefault(inputs, []).append(index)
    return tuple((inputs, tuple(outputs)) for inputs, outputs in shared.items())


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    """Perceptrons with gelu between scaled inputs and scaled outputs.

    Each layer divides by the root of its width, so weights of order one give outputs of order
    one and a single standard normal prior suits them all.
    """

    groups: tuple[Group, ...] = field(metadata={"static": True})
    hidden: tuple[int, ...] = field(metadata={"static": True})
    centre: Array  # (arguments,)
    spread: Array  # (arguments,)
    size: Array  # (unknowns,)

    def _layers(self, group: Group) -> list[tuple[int, int]]:
        """The shape of each layer's matrix. Its last column is the bias."""
        widths = [len(group[0]), *self.hidden, len(group[1])]
        return [(after, before + 1) for before, after in pairwise(widths)]

    def random_weights(self, rng: np.random.Generator) -> np.ndarray:
        """A draw from the prior whose last layers are zero, so that every unknown starts at 0."""
        blocks = [np.zeros(0)]
        for group in self.groups:
            *inner, last = [math.prod(shape) for shape in self._layers(group)]
            blocks += [rng.normal(size=sum(inner)), np.zeros(last)]
        return np.concatenate(blocks)

    def values(self, weights: Array, arguments: Array) -> Array:
        return jax.vmap(self._at_point, (None, 1), 1)(weights, arguments)

    def slopes(self, weights: Array, arguments: Array) -> tuple[Array, Array]:
        return jax.vmap(jax.jacrev(self._at_point, (1, 0)), (None, 1), (2, 0))(weights, arguments)

    def _at_point(self, weights: Array, arguments: Array) -> Array:
        scaled = (arguments - self.centre) / self.spread
        outputs: dict[int, Array] = {}
        used = 0
        for group in self.groups:
            signal = jnp.array([scaled[i] for i in group[0]])
            for depth, shape in enumerate(self._layers(group)):
                matrix = weights[used : used + math.prod(shape)].reshape(shape)
                used += matrix.size
                signal = jax.nn.gelu(signal) if depth else signal
                signal = matrix[:, :-1] @ signal / math.sqrt(max(len(signal), 1)) + matrix[:, -1]
            outputs |= {unknown: signal[k] for k, unknown in enumerate(group[1])}
        return jnp.array([outputs[k] for k in sorted(outputs)]) * self.size
