"""The linear algebra of one multiple-shooting step: a Kalman filter and its smoother.

A correction dx to the nodes and d to the parameters must nearly satisfy

    dx_k = A_k dx_(k-1) + B_k d + gap_k,    with covariance Q_k for the shortfall,

and make the weighted residuals r_k + H_k dx_k + D_k d small. The filter eliminates dx in time
linear in the nodes. Run on the columns [r, D] and [gap, B] together (de Jong, 1991), it leaves an
ordinary least-squares problem |e + E d|^2. It is stable on chaotic records, and as Q goes to zero
it becomes single shooting. Here the nodes are the first axis of every array.

With process noise, Q is its covariance. Correlated measurement noise is one more state for each
quantity.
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
    return (matrix[:, :, None] * other[None]).sum(axis=1)


def gains(transition: Array, observation: Array, slack: Array, white: Array) -> Gains:
    """Return the filter's covariances and gains at every node.

    `slack` is the diagonal of Q, and `white` the variance of each measurement's own error.
    Measurements enter one by one, so nothing is inverted.
    """

    def node(covariance: Array, inputs: tuple[Array, ...]) -> tuple[Array, tuple[Array, ...]]:
        a, h, q, r = inputs
        covariance = _times(_times(a, covariance), a.T)
        covariance = before = (covariance + covariance.T) / 2 + jnp.diag(q)
        rows, variances = [], []
        for row, own in zip(h, r, strict=True):
            cross = (covariance * row).sum(axis=1)
            variances.append(own + (cross * row).sum())
            rows.append(cross / variances[-1])
            covariance -= rows[-1][:, None] * cross
        return covariance, (before, jnp.stack(rows), jnp.stack(variances))

    start = jnp.zeros(transition.shape[1:])
    _, outputs = jax.lax.scan(node, start, (transition, observation, slack, white))
    return Gains(transition, observation, *outputs)


def innovations(gains: Gains, forcing: Array, residuals: Array) -> tuple[Array, Array]:
    """Return the whitened innovations of each column, and the predicted dx that goes with them.

    `forcing` is (nodes, states, columns) and `residuals` is (nodes, quantities, columns).
    """

    def node(mean: Array, inputs: tuple[Gains, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        here, push, direct = inputs
        mean = predicted = _times(here.transition, mean) + push
        rows = []
        for j in range(len(direct)):
            rows.append(direct[j] + (here.observation[j, :, None] * mean).sum(axis=0))
            mean -= here.gain[j, :, None] * rows[-1]
        return mean, (jnp.stack(rows), predicted)

    start = jnp.zeros(forcing.shape[1:])
    _, (raw, predicted) = jax.lax.scan(node, start, (gains, forcing, residuals))
    return raw / jnp.sqrt(gains.variance)[..., None], predicted


def corrections(gains: Gains, whitened: Array, predicted: Array) -> Array:
    """Return the best dx for one column of `innovations`, by Bryson and Frazier's backward pass."""

    def node(adjoint: Array, inputs: tuple[Gains, Array]) -> tuple[Array, Array]:
        here, scaled = inputs
        for j in reversed(range(len(scaled))):
            adjoint -= here.observation[j] * (scaled[j] + (here.gain[j] * adjoint).sum())
        shift = (here.covariance * adjoint).sum(axis=1)
        return (here.transition * adjoint[:, None]).sum(axis=0), shift

    inputs = (gains, whitened / jnp.sqrt(gains.variance))
    _, shifts = jax.lax.scan(node, jnp.zeros(predicted.shape[1]), inputs, reverse=True)
    return predicted + shifts


class StateSpace(NamedTuple):
    """A linear system with its noise, and the columns that `innovations` takes."""

    transition: Array
    observation: Array
    slack: Array
    white: Array
    forcing: Array
    residuals: Array

    def with_correlation(self, share: Array, persistence: Array, measured: Array) -> "StateSpace":
        """Return the system with a state for the persistent `share` of each quantity's noise."""
        count, eye = len(share), jnp.eye(len(share))
        above = jnp.pad(self.transition, ((0, 0), (0, 0), (0, count)))
        below = jnp.pad(persistence[..., None] * eye, ((0, 0), (0, 0), (above.shape[1], 0)))
        return StateSpace(
            jnp.concatenate([above, below], axis=1),
            jnp.concatenate([self.observation, measured[..., None] * eye], axis=2),
            jnp.concatenate([self.slack, share * (1 - persistence**2)], axis=1),
            self.white - measured * share,
            jnp.pad(self.forcing, ((0, 0), (0, count), (0, 0))),
            self.residuals,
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

    def filtered(self) -> tuple[Gains, Array, Array]:
        """Return the gains, and what `innovations` gives with them."""
        found = gains(self.transition, self.observation, self.slack, self.white)
        return found, *innovations(found, self.forcing, self.residuals)
