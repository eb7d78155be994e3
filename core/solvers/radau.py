"""Radau IIA with three stages, as an adaptive solver for Diffrax (Hairer and Wanner, 1996, IV.8).

Diffrax's own implicit solvers have a stage order of 2. On stiff states that makes them need
far more steps at the tolerance that scores are computed to.
"""

from typing import Any, ClassVar

import diffrax
import jax
import jax.numpy as jnp
import numpy as np

from hode.core.model.parameters import Array
from hode.core.solvers.linear import solve

# Collocation at these points: row i integrates the interpolating polynomial from 0 to c_i.
C = np.array([(4 - np.sqrt(6)) / 10, (4 + np.sqrt(6)) / 10, 1.0])
_POWERS = np.vander(C, increasing=True)
A = _POWERS * C[:, None] / [1, 2, 3] @ np.linalg.inv(_POWERS)

# The embedded formula of order 3 also uses the slope at the start, with the real eigenvalue of A.
_GAMMA = float(min(np.linalg.eigvals(A), key=lambda value: abs(value.imag)).real)
_EMBEDDED = np.linalg.solve(_POWERS.T, [1 - _GAMMA, 1 / 2, 1 / 3])
_ERROR = (_EMBEDDED - A[-1]) @ np.linalg.inv(A)
_MOST_NEWTON_STEPS = 8
_CONVERGED = 1e-3  # of the tolerance


def looser(tolerance: Array) -> Array:
    """Return the tolerance for the error estimate (order 3) at which order 5 meets `tolerance`."""
    return 0.03 * tolerance ** (2 / 3)


class Radau(diffrax.AbstractAdaptiveSolver):
    """The three-stage Radau IIA solver, for states of order 1.

    It has no dense output, so it should be asked only for its end.
    """

    tolerance: Array
    term_structure: ClassVar = diffrax.AbstractTerm
    interpolation_cls: ClassVar = diffrax.LocalLinearInterpolation

    def order(self, terms: Any) -> int:
        """Return the order of the error estimate, which is all that the controller asks about."""
        return 4

    def init(self, terms: Any, t0: Array, t1: Array, y0: Array, args: Any) -> None:
        """Return the solver's state, of which it has none."""

    def func(self, terms: Any, t0: Array, y0: Array, args: Any) -> Array:
        """Return the vector field at a state."""
        return terms.vf(t0, y0, args)

    def step(
        self,
        terms: Any,
        t0: Array,
        t1: Array,
        y0: Array,
        args: Any,
        solver_state: None,
        made_jump: Array,
    ) -> tuple[Array, Array, dict[str, Array], None, Any]:
        """Return one step by simplified Newton iteration, with infinite error if that fails."""
        h, n = t1 - t0, len(y0)
        jacobian, slope = jax.jacfwd(lambda y: (terms.vf(t0, y, args),) * 2, has_aux=True)(y0)
        inverse = solve(jnp.eye(3 * n) - h * jnp.kron(A, jacobian), jnp.eye(3 * n))
        limit = _CONVERGED * self.tolerance * (1 + jnp.abs(y0))

        def newton(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            moves, _, count = carry
            slopes = jax.vmap(lambda c, move: terms.vf(t0 + c * h, y0 + move, args))(C, moves)
            defect = (h * A @ slopes - moves).ravel()
            change = (inverse @ defect).reshape(3, n)
            return moves + change, jnp.max(jnp.abs(change) / limit), count + 1

        moves, left, _ = jax.lax.while_loop(
            lambda carry: (carry[1] > 1) & (carry[2] < _MOST_NEWTON_STEPS),
            newton,
            (jnp.zeros((3, n)), jnp.inf, 0),
        )
        # The filter keeps the estimate bounded on states that decay within the step.
        damping = jnp.eye(n) - h * _GAMMA * jacobian
        error = solve(damping, (h * _GAMMA * slope + _ERROR @ moves)[:, None])[:, 0]
        y1 = jnp.where(left <= 1, y0 + moves[-1], y0)
        error = jnp.where(left <= 1, error, jnp.inf)
        return y1, error, {"y0": y0, "y1": y1}, None, diffrax.RESULTS.successful
