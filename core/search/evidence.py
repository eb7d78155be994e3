"""Minus the log posterior of a candidate, by Laplace's approximation.

A coefficient has a Cauchy prior at its natural size, unless it is held. Each fitted number is
measured in the width of its prior, so the cost of fitting is half the sum of log(1 + eigenvalue) of
the information matrix. That is never negative: a singular candidate gains nothing.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from hode.core.inference.levenberg_marquardt import Linearised
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.schur_complement import (
    PerExperimentPosterior,
    SchurComplement,
    about_typical,
)
from hode.core.laws.informed_prior import informed_prior
from hode.core.laws.latent_terms import anchors, count_idle
from hode.core.laws.terms import Candidate, all_terms, structure
from hode.core.model.censoring import as_residual
from hode.core.model.observation import autocorrelation
from hode.core.model.parameters import Parameters
from hode.core.propose.proposal import Proposal

VAGUE = 1e6  # times the prior widths, so that standard errors come from the data alone
_CONSTANT_COST = 1.0  # the order of magnitude of a constant inside a function
# Where no measurement or initial value is negative, the states are probably amounts of something.
# If they are not, every candidate that fits pays this alike.
_NEGATIVE_COST = 3.0
_NEGATIVE = 0.02  # of a state's largest value
_IDLE_COST = 20.0  # of a latent state that does nothing, although the problem says that it is there
_PINNED = 5.0  # times as closely as the data would fix an anchor if all else were known
_SIGNIFICANT = 2.5  # standard errors, for an autocorrelation
_LEAST_INDEPENDENT = 25  # measurements, however smooth the residuals are
# Misfits as shares of the spread, and how many measurements they are worth. A term of ten nats must
# so halve an error of 0.3%, and take a fifth off one of 10%.
SLIGHT_MISFIT = 0.003
_MISFITS, _WORTH_OF_MISFITS = (SLIGHT_MISFIT, 0.1), (13.0, 50.0)
_LONG_RECORD = 10.0  # rows for each of those, without which a misfit is worth only the least


@dataclass(frozen=True, eq=False)
class Evidence:
    """The parts of a candidate's score, and the curvature of its posterior."""

    neg_log_likelihood: float
    drift: float  # what the slack of the gaps, process noise and correlation add to it
    prior: float  # minus the log prior
    neutral_prior: float  # the same, if no coefficient were favoured for being 1 or -1
    eigenvalues: np.ndarray  # of the information matrix, in the widths of the priors
    widths: np.ndarray  # of the priors of the estimates and then of the candidate's numbers
    root: np.ndarray  # R with information R'R in those widths, unit coefficients included
    slope: np.ndarray  # of the negative log-likelihood, in those widths; NaN for what is held
    variance_inflation: float  # measurements for each independent residual
    law_block: slice  # where the candidate's numbers stand in `widths`
    per_experiment: PerExperimentPosterior  # `root` leaves them free to follow
    _scores: dict[float, float] = field(default_factory=dict, init=False)

    @property
    def data_cost(self) -> float:
        """The whole negative log-likelihood."""
        return self.neg_log_likelihood + self.drift

    def score(self, variance_inflation: float = 1.0) -> float:
        """Return minus the log posterior, in nats; lower is better.

        Correlated residuals count as `variance_inflation` times fewer.
        """
        if variance_inflation not in self._scores:
            occam = fitting_cost(self.eigenvalues / variance_inflation)
            self._scores[variance_inflation] = (
                self.data_cost / variance_inflation + self.prior + occam
            )
        return float(self._scores[variance_inflation])

    def covariance(self, variance_inflation: float = 1.0, vagueness: float = 1.0) -> np.ndarray:
        """Return the covariance of the common numbers, under priors `vagueness` times as wide."""
        root = self.covariance_root(variance_inflation, vagueness)
        return root @ root.T

    def covariance_root(
        self, variance_inflation: float = 1.0, vagueness: float = 1.0
    ) -> np.ndarray:
        """Return a matrix L such that L L' is the `covariance`."""
        _, singular, right = np.linalg.svd(self.root)
        information = np.pad(singular**2, (0, len(right) - len(singular))) / variance_inflation
        return (right * self.widths).T / np.sqrt(information + vagueness**-2)


def fitting_cost(eigenvalues: np.ndarray) -> float:
    """Return minus the log of Occam's factor.

    `eigenvalues` are those of the information matrix, in the widths of the priors.
    """
    return float(np.sum(np.log1p(eigenvalues)) / 2)


def structure_cost(problem: Problem, candidate: Candidate) -> float:
    """Return the prior cost of the shapes of a candidate's terms, in nats."""
    idle = _IDLE_COST * count_idle(problem.model, candidate)
    return idle + informed_prior(problem.model).structure_cost(
        problem.model.unknowns, structure(candidate)
    )


def evidence_of(
    problem: Problem,
    fitted: Proposal,
    neg_log_likelihood: float,
    typical: Parameters,
    shear: float,
    found: Linearised,
) -> Evidence:
    """Return the evidence for a fitted candidate.

    `typical` and `shear` come from `natural_sizes`. `found` has no columns for idle numbers.
    """
    candidate, fit, whitened = fitted.candidate, fitted.fit, found.whitened
    terms = all_terms(candidate)
    random = bool(problem.model.effects)  # the likelihood has those integrated out
    sizes, at = typical.common, typical.law_block.start
    favour = informed_prior(problem.model).unit_cost(sum(t.unit for t in terms), len(terms))
    prior = structure_cost(problem, candidate) - shear
    if _turns_negative(problem, fit):
        prior += _NEGATIVE_COST
    widths, free = sizes.copy(), np.ones(len(sizes), bool)
    for term in terms:
        widths[at], free[at] = math.hypot(sizes[at], term.coefficient), not term.unit
        cauchy = math.log(math.sqrt(math.pi / 2) * widths[at] / sizes[at])
        prior += cauchy + _CONSTANT_COST * (len(term.numbers) - 1)
        favour -= cauchy if term.unit else 0.0
        at += len(term.numbers)
    anchored = [
        typical.law_block.start + j for j in anchors(problem.model, candidate, typical.law).values()
    ]
    free[anchored] = False
    residuals, table = np.split(whitened[problem.mesh.measured.T], [1], axis=1)
    jacobian = table[:, : len(widths)] * widths
    schur = SchurComplement(problem, table[:, len(widths) :], typical.per_experiment)
    residuals = about_typical(problem, fit, residuals, table[:, len(widths) :])
    slope = residuals[:, 0] @ (schur.beyond(jacobian)[: len(table)] if random else jacobian)
    root = under_priors = np.asarray(np.linalg.qr(schur.beyond(jacobian), mode="r"))
    if problem.model.per_experiment:
        under_priors = schur.beyond(jacobian, ridge=1.0)
    if anchored:  # all errors are those given the scale of each latent state
        pins = _PINNED * np.linalg.norm(root, axis=0) * np.eye(len(widths))[anchored]
        root = np.asarray(np.linalg.qr(np.vstack([root, pins]), mode="r"))
    usable = np.isfinite(root).all()
    singular = np.linalg.svd(under_priors[:, free], compute_uv=False) if usable else np.zeros(0)
    return Evidence(
        neg_log_likelihood=neg_log_likelihood,
        drift=log_determinant(problem, found.gains.variance),
        prior=prior + favour if usable else math.inf,
        neutral_prior=prior,
        eigenvalues=np.concatenate([singular**2, [] if random else schur.eigenvalues.ravel()]),
        widths=widths,
        root=root,
        slope=np.where(free, slope, np.nan),
        variance_inflation=variance_inflation_of(problem, fit, whitened[..., 0].T),
        law_block=typical.law_block,
        per_experiment=PerExperimentPosterior(
            typical.per_experiment, schur.inverse(VAGUE**-2), schur.follows(jacobian)
        ),
    )


def log_determinant(problem: Problem, variances: np.ndarray) -> float:
    """Return half the log determinant of the residuals' covariance, from the filter's variances."""
    white = 1 - problem.node_noise.share.max(initial=0.0)
    return float(np.sum(np.log(np.maximum(variances, white))) / 2)


def telling(problem: Problem, fit: Fit) -> np.ndarray:
    """Return the share of each residual, (quantities, nodes), that may show a misfit.

    The residuals of censored values all have one sign, so only a violation of a limit does.
    """
    observation = problem.observation
    if observation.censored is None:
        return np.ones((len(fit.noise), 1))
    margins = problem.standardised_residuals(fit)
    shares = np.where(observation.limits, np.maximum(margins, 0) / as_residual(margins), 1.0)
    return problem.mesh.at_nodes(shares, 1.0)


def _turns_negative(problem: Problem, fit: Fit) -> bool:
    """Whether a state turns negative, though no measurement or initial value is."""
    below = fit.nodes.min(axis=1) < -_NEGATIVE * fit.nodes.max(axis=1)
    return bool(below.any()) and not problem.has_negatives


def variance_inflation_of(problem: Problem, fit: Fit, residuals: np.ndarray) -> float:
    """Return how many of some residuals, (quantities, nodes), are worth one independent error."""
    observation = problem.observation
    excess = np.average(observation.overdispersion(fit.noise), weights=observation.counts)
    return max(_for_correlation(problem, fit, residuals), float(excess))


def _for_correlation(problem: Problem, fit: Fit, residuals: np.ndarray) -> float:
    """Return (1 + r)/(1 - r) for an autocorrelation r that chance does not explain, or else 1.

    Residuals at the noise floor count as white. Where laws are learned, r is also about the share
    of the residuals that is a misfit, which more rows only repeat. So it is worth a fixed number of
    measurements, and a term must earn its place by its effect on the trajectory.
    """
    counts, residuals = problem.record.counts, residuals * telling(problem, fit)
    series = [row[keep] for row, keep in zip(residuals, problem.mesh.measured, strict=True)]
    above_floor = np.clip(1 - (2 * problem.floor / fit.noise) ** 2, 0, 1)
    r = np.average(above_floor * list(map(autocorrelation, series)), weights=counts)
    if (beyond_chance := r - _SIGNIFICANT / math.sqrt(counts.sum())) <= 0:
        return 1.0
    count, least, most = counts.sum(), 1.0, counts.sum() / _LEAST_INDEPENDENT
    if problem.model.unknowns:
        worth = np.interp(np.log(problem.noise_level(fit)), np.log(_MISFITS), _WORTH_OF_MISFITS)
        least, most = beyond_chance * count / worth, min(most, max(count / worth, _LONG_RECORD))
    return float(max(min((1 + r) / max(1 - r, 1e-9), most), least, 1.0))
