"""Which optima of a population's parameter fit are one, and which mirror each other."""

from collections.abc import Sequence

import numpy as np

from hode.core.inference.held_out import as_typical
from hode.core.inference.problem import Problem
from hode.core.search.population import with_noise_of
from hode.core.search.ranking import HOPELESS, Finalist
from hode.core.search.refit import Refit


def distinct_optima(ranked: Sequence[Refit]) -> list[Refit]:
    """Return the hopeful refits whose typical values differ from those of every more likely one."""
    errors = np.sqrt(np.diag(ranked[0].evidence.covariance()))
    limit, distinct = ranked[0].evidence.data_cost + HOPELESS, list[Refit]()
    for one in ranked:
        apart = (np.abs(one.parameters.shared - x.parameters.shared) > errors for x in distinct)
        if one.evidence.data_cost < limit and all(map(np.any, apart)):
            distinct.append(one)
    return distinct


def mirror_images(problem: Problem, optima: Sequence[Finalist]) -> list[Finalist]:
    """Return the optima whose typical subject the noise would not tell from that of the best.

    Where absorption and elimination have swapped, every subject is fitted alike. Only the assumed
    distribution of the effects then favours one optimum, and the user's guesses know better.
    """
    best = min(optima, key=lambda one: one.refit.evidence.data_cost)
    observation = with_noise_of(problem, best.refit).observation
    sd = observation.assumed_sd(best.refit.fit.noise)[:, None]

    def typical(optimum: Finalist) -> np.ndarray:
        solution = as_typical(problem, optimum.checked.solution)
        predicted = solution.observed(problem, problem.rows, solution.at(problem, problem.rows))
        return np.nan_to_num(observation.residuals(predicted) / sd, posinf=0.0)[observation.exact.T]

    curve = typical(best)
    return [one for one in optima if np.mean((typical(one) - curve) ** 2) < 1]
