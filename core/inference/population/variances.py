"""The spreads and noise sizes of a linearised population, which are good enough for a search.

In turn with least squares on the typical values and the effects, this is the method of Lindstrom
and Bates (1990). It knows no correlation, and takes the weights of the measurements as given.
"""

import numpy as np

from hode.core.inference.levenberg_marquardt import Linearised
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.schur_complement import SchurComplement, about_typical

_UPDATES = 6  # after each round
_SPREADS = (0.01, 3.0)  # in an effect's unit. From 0, no update could bring one back.


@np.errstate(all="ignore")
def with_variances_after(problem: Problem, fit: Fit, found: Linearised) -> tuple[Fit, float]:
    """Return the fit after MacKay's updates of its variances, and its negative log-likelihood.

    Each variance is a sum of squares over the number of measurements that were spent on it.
    """
    observation, table = problem.observation, found.whitened[problem.mesh.measured.T]
    quantity, local = np.nonzero(problem.mesh.measured.T)[1], table[:, -len(fit.spreads) :]
    widths, effects = problem.typical_sizes(fit).per_experiment, fit.parameters.per_experiment
    gaps = found.merit - np.sum(table[:, 0] ** 2) - np.sum((effects / widths) ** 2)
    open_gaps = 1 + max(gaps, 0.0) / max(found.merit - gaps, 1e-300)  # so they flatter no fit
    before, sizes = observation.assumed_sd(fit.noise), fit.noise
    residuals = about_typical(problem, fit, table[:, :1], local)
    limits = np.outer(_SPREADS, problem.effect_units(fit))
    for update in range(_UPDATES + 1):
        assumed = observation.assumed_sd(sizes)
        weights = (before / assumed)[quantity, None]
        schur = SchurComplement(problem, local * weights, widths)
        left, drawn = np.split(schur.beyond(residuals * weights)[:, 0], [len(table)])
        if update == _UPDATES:
            break
        inverse = schur.inverse(1.0)
        spent = np.sum(1 - np.einsum("eoo->eo", inverse), axis=0)
        squares = np.sum(drawn.reshape(-1, len(widths)) ** 2, axis=0)
        factors = np.sqrt(np.where(spent > 1e-9, squares / spent, 1.0))
        widths = np.clip(widths * factors[:, None], *limits[..., None])
        leverage = np.einsum("ra,rab,rb->r", schur.local, inverse[schur.experiment], schur.local)
        spare = np.maximum(observation.counts - np.bincount(quantity, leverage, len(sizes)), 1.0)
        variances = open_gaps * np.bincount(quantity, left**2, len(sizes)) / spare
        sizes = np.hypot(assumed * np.sqrt(variances), problem.floor)
    value = open_gaps * (left @ left + drawn @ drawn) + np.log1p(schur.eigenvalues).sum()
    value = value / 2 + observation.counts @ np.log(assumed) + observation.constant
    return fit._replace(noise=sizes, spreads=np.diag(widths[:, 0])), float(value)
