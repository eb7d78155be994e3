"""Whether two systems with latent states say the same about what can be measured.

Their laws cannot be compared, since each has a coordinate of its own. So both are solved for a
short time from states around the record, and the rival's latent start is fitted to the winner.
"""

import numpy as np

from hode.core.inference.problem import Problem
from hode.core.laws.terms import law_values
from hode.core.model import equations
from hode.core.model.latent import latent_states
from hode.core.search.refit import Refit

_POINTS = 40
_MARGIN = 0.2  # of each state's size, by which the points lie off the trajectory
_HORIZON, _STEPS = 1.5, 10  # time scales, and Runge-Kutta steps in them
_ITERATIONS, _NUDGE = 3, 1e-6  # of Gauss-Newton on the latent start


class ShortSolutions:
    """The winner's solutions from random states near its trajectory, for rivals to follow."""

    def __init__(self, problem: Problem, winner: Refit) -> None:
        rng, nodes = np.random.default_rng(0), winner.fit.nodes
        self._problem, self._latent = problem, list(latent_states(problem.model))
        self._places = rng.choice(np.flatnonzero(problem.mesh.distinct), _POINTS)
        near = nodes[:, self._places]
        room = np.where(nodes.min(axis=1, keepdims=True) > 0, 2 * near, np.inf)  # amounts stay so
        shifts = (
            _MARGIN * np.minimum(winner.fit.sizes[:, None], room) * rng.uniform(-1, 1, near.shape)
        )
        self._starts, self._sizes = near + shifts, np.delete(winner.fit.sizes, self._latent)
        self._goal = self._solved(winner, self._starts)

    @np.errstate(all="ignore")
    def difference(self, rival: Refit) -> float:
        """Return how far a rival misses the winner's solutions, against how far those move."""
        starts, sizes = self._starts.copy(), rival.fit.sizes[self._latent, None]
        starts[self._latent] = rival.fit.nodes[self._latent][:, self._places]
        nudges = [0 * sizes, *(_NUDGE * np.diag(sizes[:, 0])[..., None])]
        for _ in range(_ITERATIONS + 1):
            tried = np.tile(starts, len(nudges))
            tried[self._latent] += np.hstack([x * np.ones(_POINTS) for x in nudges])
            path, *moved = np.split(self._solved(rival, tried), len(nudges), axis=1)
            slopes = np.nan_to_num(
                np.transpose(np.array(moved) - path) / _NUDGE, posinf=0, neginf=0
            )
            misses = np.nan_to_num(self._goal - path, posinf=0, neginf=0).T[..., None]
            starts[self._latent] += sizes * (np.linalg.pinv(slopes) @ misses)[..., 0].T
        shares = np.linalg.norm(self._goal - path, axis=0) / np.linalg.norm(self._goal, axis=0)
        defined = np.isfinite(self._goal).all(axis=0)
        # A few starts may fall on a pole of the change between the two coordinates.
        return (
            float(np.quantile(np.nan_to_num(shares[defined], nan=1e9), 0.8))
            if defined.any()
            else np.inf
        )

    @np.errstate(all="ignore")
    def _solved(self, fitted: Refit, starts: np.ndarray) -> np.ndarray:
        """Return how far the other states move from some starts, as (steps x states, starts)."""
        problem, step = self._problem, _HORIZON * self._problem.time_scale / _STEPS
        at = problem.conditions(fitted.fit).at(np.resize(self._places, starts.shape[1]))

        def rates(states: np.ndarray) -> np.ndarray:
            arguments = problem.arguments_at(at, states)
            laws = np.array([law_values(law, arguments, len(at.t)) for law in fitted.candidate])
            return step * equations.known_rates(problem.model, at, states, laws)

        path = [starts]
        for _ in range(_STEPS):
            second = rates(path[-1] + (first := rates(path[-1])) / 2)
            third = rates(path[-1] + second / 2)
            path.append(path[-1] + (first + 2 * second + 2 * third + rates(path[-1] + third)) / 6)
        moves = np.delete(np.array(path[1:]) - starts, self._latent, axis=1) / self._sizes[:, None]
        return moves.reshape(-1, starts.shape[1])
