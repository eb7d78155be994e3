"""The noise sizes that suit a fit after a round, and its likelihood with them."""

import numpy as np

from hode.core.inference.levenberg_marquardt import Linearised
from hode.core.inference.population.variances import with_variances_after
from hode.core.inference.problem import Fit, Problem
from hode.core.model.censoring import as_residual


def with_noise_after(problem: Problem, fit: Fit, found: Linearised) -> tuple[Fit, float]:
    """Return the fit with the noise sizes after a round, and its negative log-likelihood.

    They come from the merit, so that a fit whose gaps are still open is not flattered.
    """
    if problem.model.effects:
        return with_variances_after(problem, fit, found)
    observation, residuals = problem.observation, None
    assumed = observation.assumed_sd(fit.noise)
    squares = np.sum(found.whitened[..., 0] ** 2, axis=0)
    squares *= found.merit / max(squares.sum(), 1e-300)
    if observation.censored is not None:  # what the limits add is no square of the noise
        standard = problem.standardised_residuals(fit)
        of_limits = np.sum(as_residual(standard) ** 2, axis=0, where=observation.limits)
        at_nodes = np.sum(standard**2, axis=0, where=observation.exact)
        squares = np.where(of_limits > 0, np.maximum(squares - of_limits, at_nodes), squares)
        residuals = (standard * assumed).T
    sizes, neg_log_likelihood = observation.estimate(squares * assumed**2, problem.floor, residuals)
    return fit._replace(noise=sizes), neg_log_likelihood
