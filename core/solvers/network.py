"""Neural networks in place of the unknowns. Unknowns with the same arguments share one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise, repeat
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hode.core.model.parameters import Array
from hode.core.model.system import Model, Unknown

Group = tuple[tuple[int, ...], tuple[int, ...]]  # indices of the arguments, and of the unknowns
Rule = tuple[int, tuple[int, ...]]  # an unknown's sign, and the arguments with which it vanishes


class Architecture(NamedTuple):
    """The hidden layers and the activation of a network.

    A `normalised` layer divides by the root of its width. Weights of order one then give outputs of
    order one, so one standard normal prior suits all.
    """

    hidden: tuple[int, ...] = ()
    activation: str = "gelu"  # of `jax.nn`, whose gelu is the tanh form
    normalised: bool = True


def groups_of(model: Model) -> tuple[Group, ...]:
    """Return the groups of unknowns that have the same arguments, and so share a network."""
    shared: dict[tuple[int, ...], list[int]] = {}
    for index, unknown in enumerate(model.unknowns):
        inputs = tuple(sorted(model.argument_names.index(a) for a in unknown.arguments))
        shared.setdefault(inputs, []).append(index)
    return tuple((inputs, tuple(outputs)) for inputs, outputs in shared.items())


def _rules(model: Model) -> tuple[Rule, ...]:
    """Return each unknown's sign, and the arguments with which it must vanish."""

    def factors(unknown: Unknown) -> tuple[int, ...]:
        return tuple(map(model.argument_names.index, unknown.vocabulary.completed(())))

    return tuple((unknown.sign, factors(unknown)) for unknown in model.unknowns)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    """Perceptrons between scaled inputs and scaled outputs. Any weights keep the `rules`."""

    groups: tuple[Group, ...] = field(metadata={"static": True})
    rules: tuple[Rule, ...] = field(metadata={"static": True})
    architecture: Architecture = field(metadata={"static": True})
    centre: Array  # (arguments,)
    spread: Array  # (arguments,)
    size: Array  # (unknowns,)

    @classmethod
    def of(cls, model: Model, architecture: Architecture, *scaling: Array) -> "Network":
        """Return the network for a model's unknowns; `scaling` is its centre, spread and size."""
        return cls(groups_of(model), _rules(model), architecture, *scaling)

    @classmethod
    def unscaled(cls, model: Model, architecture: Architecture) -> "Network":
        """Return the network whose inputs and outputs are not scaled."""
        inputs, outputs = np.ones(len(model.arguments)), np.ones(len(model.unknowns))
        return cls.of(model, architecture, 0 * inputs, inputs, outputs)

    def _layers(self, group: Group) -> list[tuple[int, int]]:
        """Return the shape of each layer's matrix, whose last column is the bias."""
        widths = [len(group[0]), *self.architecture.hidden, len(group[1])]
        return [(after, before + 1) for before, after in pairwise(widths)]

    @property
    def weights(self) -> int:
        """The number of weights, biases included."""
        return sum(math.prod(shape) for group in self.groups for shape in self._layers(group))

    def random_weights(self, rng: np.random.Generator) -> np.ndarray:
        """Return Glorot's uniform start or, if normalised, a prior draw whose output is 0."""
        blocks = [np.zeros(0)]
        for group in self.groups:
            if self.architecture.normalised:
                *inner, last = [math.prod(shape) for shape in self._layers(group)]
                blocks += [rng.normal(size=sum(inner)), np.zeros(last)]
                continue
            for rows, columns in self._layers(group):
                matrix = math.sqrt(6 / (rows + columns - 1)) * rng.uniform(-1, 1, (rows, columns))
                matrix[:, -1] = 0
                blocks.append(matrix.ravel())
        return np.concatenate(blocks)

    def values(self, weights: Array, arguments: Array) -> Array:
        """Return the unknowns, (unknowns, points), at the arguments, (arguments, points)."""
        return self._forward(weights, arguments, repeat(0.0))[0]

    def linearised(
        self, weights: Array, arguments: Array
    ) -> tuple[Array, Array, list[Array], list[Array]]:
        """Return the unknowns, their slopes by the arguments and by each layer, and its inputs.

        The slopes are (unknowns, rows, points). Since points do not mix, those of the sum over
        the points give them all. A weight's slope is that of its row times its input.
        """

        def summed(arguments: Array, nudges: list[Array]) -> tuple[Array, tuple]:
            unknowns, layer_inputs = self._forward(weights, arguments, iter(nudges))
            return unknowns.sum(axis=1), (unknowns, layer_inputs)

        points, shapes = arguments.shape[1], [s for g in self.groups for s in self._layers(g)]
        slopes = jax.jacrev(summed, (0, 1), has_aux=True)
        (by_arguments, by_layers), (unknowns, layer_inputs) = slopes(
            arguments, [jnp.zeros((rows, points)) for rows, _ in shapes]
        )
        return unknowns, by_arguments, by_layers, layer_inputs

    def _forward(
        self, weights: Array, arguments: Array, nudges: Iterator[Array]
    ) -> tuple[Array, list[Array]]:
        """Return the unknowns with their signs and zeros enforced, and what each layer multiplies.

        The `nudges` are added to the layers' outputs.
        """
        scaled = (arguments - self.centre[:, None]) / self.spread[:, None]
        activation = getattr(jax.nn, self.architecture.activation)
        outputs: dict[int, Array] = {}
        used, layer_inputs = 0, []
        for group in self.groups:
            signal = scaled[np.array(group[0], int)]
            for depth, shape in enumerate(self._layers(group)):
                matrix = weights[used : used + math.prod(shape)].reshape(shape)
                used += matrix.size
                signal = activation(signal) if depth else signal
                signal /= math.sqrt(max(len(signal), 1)) if self.architecture.normalised else 1
                layer_inputs.append(jnp.pad(signal, ((0, 1), (0, 0)), constant_values=1))
                signal = matrix[:, :-1] @ signal + matrix[:, -1:] + next(nudges)
            outputs |= {unknown: signal[k] for k, unknown in enumerate(group[1])}
        for unknown, (sign, factors) in enumerate(self.rules):
            if sign:
                outputs[unknown] = sign * jax.nn.softplus(2 * outputs[unknown]) / 2
            for i in factors:
                share = arguments[i] / jnp.hypot(self.centre[i], self.spread[i])
                outputs[unknown] *= jnp.abs(share) if sign else share
        return jnp.array([outputs[k] for k in sorted(outputs)]) * self.size[:, None], layer_inputs
