"""Whether a subject's random effects follow its dose or a covariate, and so are not random."""

from collections.abc import Iterator

import numpy as np

from hode.core.inference.problem import Fit, Problem
from hode.core.search.misfit import CLEAR

_LEAST_TREND = 0.2  # a rank correlation. Shrinkage that varies with the dose makes a slight one.


def trends(problem: Problem, fit: Fit) -> Iterator[tuple[str, str]]:
    """Yield what each effect applies to, and a covariate that it clearly rises or falls with."""
    first = problem.record.first_occasions
    covariates = {
        name: _ranks(x[first]) for name, x in _covariates(problem) if np.ptp(x[first]) > 0
    }
    varying = np.flatnonzero(fit.effect_sd).tolist()
    for place in varying:
        own = _ranks(fit.parameters.per_experiment[place, first])
        for name, ranks in covariates.items():
            r = np.clip(own @ ranks, -0.999, 0.999)
            # Schwarz's approximation of the Bayes factor, shared among all pairs that are tried.
            evidence = -(len(first) - 2) / 2 * np.log1p(-(r**2)) - np.log(len(first)) / 2
            if abs(r) > _LEAST_TREND and evidence - np.log(len(varying) * len(covariates)) > CLEAR:
                yield problem.model.effects[place].of, name


def _covariates(problem: Problem) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each covariate at the start of every experiment, and each one's largest dose."""
    model, experiments = problem.model, problem.record.experiments
    yield from zip(model.covariates, problem.mesh.exogenous[:, problem.mesh.restart], strict=False)
    for k in range(len(model.doses)):
        rates = (one.exogenous[k - len(model.doses)] for one in experiments)
        infused = (rate.pieces[0, :-1] * np.diff(rate.times) for rate in rates)
        given = (
            np.r_[0, one.boluses[k][1], x] for one, x in zip(experiments, infused, strict=True)
        )
        yield "the dose", np.array(list(map(np.max, given)))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return the ranks, with ties at their mean, centred and scaled to a length of 1."""
    ordered = np.sort(values)
    ranks = (
        np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right") - len(values)
    )
    return ranks / (np.linalg.norm(ranks) or 1.0)
