"""One trained hybrid ODE, whichever method trained it."""

from dataclasses import dataclass

import numpy as np

from hode.core.fit.likelihood import neg_log_likelihood
from hode.core.fit.problem import Fit, Problem
from hode.core.fit.trajectory import Checked, Solution

_GUESS_SCATTER = 0.7  # of the logarithm of a guess, between members


@dataclass(frozen=True)
class Member:
    checked: Checked
    start: np.ndarray  # `Fit.flat` before training
    steps: np.ndarray  # the iterations done when each loss was taken
    losses: np.ndarray

    @property
    def fit(self) -> Fit:
        return self.checked.solution.fit

    def misfit(self, problem: Problem) -> float:
        return neg_log_likelihood(problem.model, problem.record, self.checked.noise)

    @property
    def untrained(self) -> Solution:
        return Solution(self.checked.solution.law, self.fit.with_flat(self.start))


def scattered_guesses(problem: Problem, rng: np.random.Generator) -> np.ndarray:
    """Member 0 starts from the user's guesses, and the others from these."""
    guesses = problem.guesses
    return within_bounds(problem, guesses * np.exp(_GUESS_SCATTER * rng.normal(size=len(guesses))))


def within_bounds(problem: Problem, values: np.ndarray) -> np.ndarray:
    bounds = zip(*((e.lower, e.upper) for e in problem.model.estimated), strict=True)
    return np.clip(values, *map(problem.for_each, bounds)) if len(values) else values
