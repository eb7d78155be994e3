"""Whether a fit has reached its optimum, and which of its numbers are as good as zero."""

import numpy as np

from hode.core.inference.problem import Problem
from hode.core.search.ranking import Finalist
from hode.core.search.refit import Refit

_SLIGHT = 0.1  # of a series' largest value


def promised_gain(problem: Problem, fitted: Refit) -> float:
    """Return the nats that a Gauss-Newton step within the bounds promises. At an optimum, none."""
    evidence, values = fitted.evidence, fitted.parameters
    if not (free := ~np.isnan(evidence.slope)).any():
        return 0.0
    matrix = np.vstack([evidence.root[:, free], np.eye(free.sum())])
    target = -np.linalg.lstsq(matrix.T, evidence.slope[free])[0]
    lower, upper = (
        ((bound.common - values.common) / evidence.widths)[free]
        for bound in problem.space.bounds(len(values.law))
    )
    step = np.linalg.lstsq(matrix, target)[0]
    if np.any((step < lower) | (step > upper)):
        from scipy.optimize import lsq_linear  # slow to import

        step = lsq_linear(matrix, target, (lower, upper), method="bvls").x
    return float(target @ target - np.sum((matrix @ step - target) ** 2)) / 2


def as_good_as_zero(problem: Problem, winner: Finalist, index: int, error: float) -> bool:
    """Whether a shared estimate may be zero, and hardly matters anywhere within its interval."""
    solution, estimate = winner.checked.solution, problem.model.shared[index]
    numbers = solution.fit.parameters
    ends = numbers.shared[index] + np.array([-2, 2]) * error
    if not (ends[0] <= 0 <= ends[1] and estimate.lower <= 0 <= estimate.upper and error < np.inf):
        return False

    def series(value: float) -> np.ndarray:
        shared = np.where(np.arange(len(numbers.shared)) == index, value, numbers.shared)
        moved = solution.with_parameters(numbers._replace(shared=shared))
        path = moved.at(problem, problem.rows)
        return np.vstack([path.states, moved.observed(problem, problem.rows, path)])

    fitted = series(numbers.shared[index])
    allowed = _SLIGHT * np.nanmax(np.abs(fitted), axis=1, keepdims=True)
    tried = np.clip(ends, estimate.lower, estimate.upper)
    return all(np.all((np.abs(series(x) - fitted) <= allowed) | np.isnan(fitted)) for x in tried)
