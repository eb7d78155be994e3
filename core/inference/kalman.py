"""The linear algebra of one multiple-shooting step: a Kalman filter and its smoother.

A correction dx to the nodes and d to the parameters must nearly satisfy

    dx_k = A_k dx_(k-1) + B_k d + gap_k,    with covariance Q_k for the shortfall,

and make the weighted residuals r_k + H_k dx_k + D_k d small. The filter eliminates dx in time
linear in the nodes. Run on the columns [r, D] and [gap, B] together (de Jong, 1991), it leaves an
ordinary least-squares problem |e + E d|^2. It is stable on chaotic records, and as Q goes to zero
it becomes single shooting. Here the nodes are the first axis of every array.

With process noise, Q is its covariance. Correlated measurement noise is one more state for each
quantity, and so is the value that an increment is counted from.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from hode.core.model.parameters import Array


class Gains(NamedTuple):
    """The part of the Kalman filter that is the same for every column of residuals."""

    transition: Array  # A: (nodes, states, states)
    observation: Array  # H: (nodes, quantities, states)
    covariance: Array  # of dx_k, before node k's measurements
    gain: Array  # (nodes, quantities, states)
    variance: Array  # of each innovation: (nodes, quantities)


def _times(matrix: Array, other: Array) -> Array:
    """Return the product of two small matrices, as a sum of elementwise products."""
    zero = jnp.zeros((len(matrix), other.shape[1]))
    return sum((matrix[:, k, None] * other[k] for k in range(len(other))), zero)


class Belief(NamedTuple):
    """What the filter carries from one node to the next."""

    covariance: Array  # (states, states)
    mean: Array  # (states, columns)

    @classmethod
    def blank(cls, states: int, columns: int) -> "Belief":
        """Return the belief before the first node."""
        return cls(jnp.zeros((states, states)), jnp.zeros((states, columns)))


class Filtered(NamedTuple):
    """The gains at some nodes, and what they make of each column."""

    gains: Gains
    whitened: Array  # (nodes, quantities, columns): the innovations
    predicted: Array  # (nodes, states, columns): dx, before the node's measurements


def smoothed(adjoint: Array, here: Filtered) -> tuple[Array, Array]:
    """Return the adjoint for the node before, and the best dx at a node, for one column.

    This is a step of Bryson and Frazier's backward pass, which starts from zeros.
    """
    gains, scaled = here.gains, here.whitened / jnp.sqrt(here.gains.variance)
    for j in reversed(range(len(scaled))):
        adjoint -= gains.observation[j] * (scaled[j] + (gains.gain[j] * adjoint).sum())
    shift = here.predicted + (gains.covariance * adjoint).sum(axis=1)
    return (gains.transition * adjoint[:, None]).sum(axis=0), shift


class StateSpace(NamedTuple):
    """A linear system with its noise, and the columns that are to be filtered."""

    transition: Array
    observation: Array
    slack: Array  # the diagonal of Q
    white: Array  # the variance of each measurement's own error
    forcing: Array  # (nodes, states, columns)
    residuals: Array  # (nodes, quantities, columns)

    def with_correlation(self, share: Array, persistence: Array, measured: Array) -> "StateSpace":
        """Return the system with a state for the persistent `share` of each quantity's noise."""
        eye, nothing = jnp.eye(len(share)), jnp.zeros((*persistence.shape, self.slack.shape[1]))
        return self.with_memory(nothing, persistence, measured[..., None] * eye)._replace(
            slack=jnp.concatenate([self.slack, share * (1 - persistence**2)], axis=1),
            white=self.white - measured * share,
        )

    def with_memory(self, handed: Array, kept: Array, observation: Array) -> "StateSpace":
        """Return the system with states that remember a linear function of earlier ones.

        Each takes `handed`, (nodes, count, states), times the states at the node before, or stays
        where it is `kept`. `observation`, (nodes, quantities, count), says how they are measured.
        """
        count = kept.shape[1]
        above = jnp.pad(self.transition, ((0, 0), (0, 0), (0, count)))
        below = jnp.concatenate([handed, kept[..., None] * jnp.eye(count)], axis=2)
        return self._replace(
            transition=jnp.concatenate([above, below], axis=1),
            observation=jnp.concatenate([self.observation, observation], axis=2),
            slack=jnp.pad(self.slack, ((0, 0), (0, count))),
            forcing=jnp.pad(self.forcing, ((0, 0), (0, count), (0, 0))),
        )

    @property
    def residuals_alone(self) -> "StateSpace":
        """The system without its states, on the first column."""
        return StateSpace(
            self.transition[:, :0, :0],
            self.observation[..., :0],
            self.slack[:, :0],
            self.white,
            self.forcing[:, :0, :1],
            self.residuals[..., :1],
        )

    def filtered(self, belief: Belief) -> tuple[Belief, Filtered]:
        """Return the belief after these nodes, and the filter at each of them."""
        belief, (covariance, gain, variance, raw, predicted) = jax.lax.scan(_node, belief, self)
        gains = Gains(self.transition, self.observation, covariance, gain, variance)
        return belief, Filtered(gains, raw * jax.lax.rsqrt(variance)[..., None], predicted)


def _node(belief: Belief, here: StateSpace) -> tuple[Belief, tuple[Array, ...]]:
    """Filter one node. Measurements enter one by one, so nothing is inverted."""
    covariance = _times(_times(here.transition, belief.covariance), here.transition.T)
    covariance = before = (covariance + covariance.T) / 2 + jnp.diag(here.slack)
    mean = predicted = _times(here.transition, belief.mean) + here.forcing
    gains, variances, innovations = [], [], []
    for row, own, direct in zip(here.observation, here.white, here.residuals, strict=True):
        cross = (covariance * row).sum(axis=1)
        variances.append(own + (cross * row).sum())
        gains.append(cross / variances[-1])
        innovations.append(direct + _times(row[None], mean)[0])
        covariance -= gains[-1][:, None] * cross
        mean -= gains[-1][:, None] * innovations[-1]
    stacked = map(jnp.stack, (gains, variances, innovations))
    return Belief(covariance, mean), (before, *stacked, predicted)
