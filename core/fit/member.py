"""One trained hybrid ODE, whichever method trained it."""

from dataclasses import dataclass

import numpy as np

from hode.core.fit.problem import Problem
from hode.core.fit.shooting import Fit
from hode.core.fit.trajectory import Checked, Solution

_GUESS_SCATTER = 0.7  # of the logarithm of a guess, between members


@dataclass(frozen=True)
class Member:
    checked: Checked
    start: np.ndarray  # theta before training
    steps: np.ndarray  # the iterations done when each loss was taken
    losses: np.ndarray

    @property
    def fit(self) -> Fit:
        return self.checked.solution.fit

    @property
    def untrained(self) -> Solution:
        return Solution(self.checked.solution.law, self.fit._replace(theta=self.start))


def scattered_guesses(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Member 0 starts from the user's guesses, and the others from these."""
    estimates = problem.model.estimates
    moved = problem.guesses * np.exp(_GUESS_SCATTER * rng.normal(size=len(estimates)))
    return np.clip(moved, [e.lower for e in estimates], [e.upper for e in estimates])
