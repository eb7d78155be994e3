"""Which measurements a fitted candidate shows to be outliers."""

import numpy as np

from hode.core.inference.problem import Problem
from hode.core.inference.screening import spikes_in
from hode.core.search.refit import SCREEN, SEARCH, Refit, refit

ABOVE_FLOOR = 100.0  # times the noise floor: residuals that are noise, and not a solver's rounding
_SHARE = 0.02  # of all measurements: the prior chance of an outlier
_RANGE = 6.0  # spreads, over which an outlier may fall


def without_outliers(problem: Problem, leader: Refit) -> Problem:
    """Return the problem with the spikes of the leader's residuals set aside.

    A fit that never saw a measurement may miss it for that reason alone, as with the one sample of
    a fast phase. So it is also refitted to everything, and the more probable choice stands.
    """
    choices = [problem.without(_spikes(problem, leader))]
    if problem.record.set_aside.any():
        everything = problem.without(np.zeros_like(problem.record.set_aside))
        if other := refit(everything, (*SCREEN, *SEARCH), leader):
            choices.append(problem.without(_spikes(everything, other)))
    if np.array_equal(choices[0].record.set_aside, choices[-1].record.set_aside):
        return choices[0]

    def cost(choice: Problem) -> float:
        fitted = refit(choice, (*SCREEN, *SEARCH), leader)
        each = np.log(_RANGE * problem.spread / _SHARE)
        return (
            fitted.evidence.score() + np.sum(choice.record.set_aside * each) if fitted else np.inf
        )

    return min(choices, key=cost)


def _spikes(problem: Problem, fitted: Refit) -> np.ndarray:
    """Return the mask of the spikes among the residuals of all measurements."""
    observation, level = problem.observation, problem.fitted_values(fitted.fit)
    sd = observation.with_structure(observation.structure, level).relative_sd
    assert sd is not None
    return spikes_in(problem, problem.record.as_read - level, 1 / sd, ABOVE_FLOOR * problem.floor)
