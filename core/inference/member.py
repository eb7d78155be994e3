"""One trained hybrid ODE, whichever method trained it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from hode.core.inference.problem import ADAPTIVE, Fit, Problem
from hode.core.inference.solution import CheckedSolution, Solution
from hode.core.model.parameters import Parameters

_TIED = 0.05  # nats: about what the rounds of training leave unfinished
_GUESS_SD = 0.7  # of the logarithm of a guess, between members


@dataclass(frozen=True)
class Member:
    """One trained member of an ensemble, with its start and its training curve."""

    checked: CheckedSolution
    start: Parameters  # before training
    steps: np.ndarray  # the iterations done when each loss was taken
    losses: np.ndarray

    @property
    def fit(self) -> Fit:
        """The fit after training."""
        return self.checked.solution.fit

    def neg_log_likelihood(self, problem: Problem) -> float:
        """Return the negative log-likelihood of the member's adaptive solution."""
        return self.checked.neg_log_likelihood(problem)

    @property
    def untrained(self) -> Solution:
        """The solution with the parameters from before training."""
        return Solution(self.checked.solution.law, self.fit._replace(parameters=self.start))


def most_likely(problem: Problem, members: Iterable[Member]) -> list[Member]:
    """Return the members, the most likely first, and of those that tie the cheapest to solve.

    A start that passed through stiff equations would otherwise leave its solver to all refits.
    """
    ranked = sorted(members, key=lambda member: member.neg_log_likelihood(problem))
    tied = ranked[0].neg_log_likelihood(problem) + _TIED

    def order(member: Member) -> tuple[float, bool, bool]:
        likelihood, fit = member.neg_log_likelihood(problem), member.fit
        return max(likelihood, tied), fit.substeps == ADAPTIVE, fit.implicit

    return sorted(ranked, key=order)


def perturbed_guesses(problem: Problem, rng: np.random.Generator) -> Parameters:
    """Return the user's guesses, each times a random factor, within the bounds.

    Member 0 starts from the user's guesses, and the others from these.
    """
    guesses = problem.space.guesses
    factors = np.exp(_GUESS_SD * rng.normal(size=len(guesses.flat)))
    moved = guesses.flat * factors + problem.space.near_zero(rng).flat
    return problem.space.clipped(guesses.with_flat(moved))
