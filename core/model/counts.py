"""The likelihood of counts, and the dispersion that suits them."""

import numpy as np
from scipy.special import betaln, gammaln, xlogy

from hode.core.model.noise import POISSON

FIRST_DISPERSION = 0.1  # until there is a fit to estimate it from
# The least is Poisson's for any count that people make, and the most leaves no signal.
DISPERSIONS = (1e-8, 100.0)
LARGEST_DEVIANCE = 1.16  # that a Poisson count has on average, near a mean of 1.4


def least_cost(counts: np.ndarray, dispersion: float) -> np.ndarray:
    """Return minus the log probability of each count, if its mean were the count itself."""
    if dispersion <= POISSON:
        return counts - xlogy(counts, counts) + gammaln(counts + 1)
    size = 1 / dispersion
    ways = -np.log(counts + size) - betaln(counts + 1, size)
    return (counts + size) * np.log1p(counts / size) - xlogy(counts, counts / size) - ways
