"""Other optima of the winning structure, such as the one in which two rates have swapped."""

from functools import partial
from itertools import product

import numpy as np

from hode.core.inference.problem import Problem
from hode.core.laws.terms import all_terms
from hode.core.search.refit import SCREEN, SEARCH, Refit, refit
from hode.core.tasks import Tasks

_FACTORS = (0.1, 1 / 3, 3.0, 10.0)
_APART = 3.0  # standard errors


def other_optima(problem: Problem, winner: Refit, tasks: Tasks) -> list[Refit]:
    """Return the distinct optima that refits reach from other values of the inner constants."""
    terms, evidence = all_terms(winner.candidate), winner.evidence
    inner = np.flatnonzero([i > 0 for term in terms for i in range(len(term.numbers))])
    numbers, places = winner.parameters.law, np.arange(len(winner.parameters.law))
    starts = [
        winner.with_numbers(np.where(places == index, factor * numbers, numbers))
        for index, factor in product(inner, _FACTORS)
    ]
    found = tasks("Seeking other optima", partial(refit, problem, (*SCREEN, *SEARCH)), starts)
    variances = np.diag(evidence.covariance(evidence.variance_inflation))[evidence.law_block]
    apart, optima = _APART * np.sqrt(variances) + 1e-3 * np.abs(numbers), [winner]
    for one in sorted(filter(None, found), key=lambda one: one.evidence.score()):
        if all(np.any(np.abs(one.parameters.law - o.parameters.law) > apart) for o in optima):
            optima.append(one)
    return optima[1:]
