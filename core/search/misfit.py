"""Whether residuals are noise, or show that the equations are not the whole truth.

A misfit repeats where the state repeats, and is smooth in between. Noise does neither. So each rate
is given a further random function of the states and inputs, a Gaussian process, and the evidence
for that is held against the evidence for every kind of noise.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from hode.core.inference.problem import Problem
from hode.core.inference.scales import spread
from hode.core.model.noise_structure import NoiseStructure
from hode.core.model.observation import autocorrelation
from hode.core.search.linearised import LinearisedFit, Terms
from hode.core.search.noise_hypotheses import Hypotheses, weighed

CLEAR = 3.0  # nats of evidence
_PATTERN = 3.0  # standard errors of an autocorrelation
_LEAST_PATTERN = 0.25  # an autocorrelation below this is harmless however sure it is
_EXACT = 3.0  # times the noise floor
_FEATURES = (16, 48, 200)  # random ones for each rate, at least and at most, and for all rates
# The size of the process: in a time scale, it moves a state by this share of its size.
_AMPLITUDES = np.geomspace(1e-6, 10, 29)
_MEMORIES = np.geomspace(0.1, 10, 7)  # time constants of a further state, in time scales
_FREE = 30.0  # times a spread
_DEPENDENT_TRIED = 2  # of the hypotheses


class Diagnosis(NamedTuple):
    """The signs that a fit's residuals are no noise. Evidence is a log Bayes factor."""

    patterns: tuple[int, ...] = ()  # the quantities whose residuals are too smooth for any noise
    misfit: float = 0.0  # the evidence for a further function of the states
    drift: float = -np.inf  # the evidence for correlated or process noise, against independent
    instead: float = -np.inf  # that for a misfit under independent noise, against such drift
    memory: float = -np.inf  # that for a further state, against a function of those that there are
    trends: tuple[tuple[str, str], ...] = ()  # random effects, each with a covariate it follows

    @property
    def refutes(self) -> bool:
        """Whether the residuals are clearly no noise of any kind."""
        return bool(self.patterns) or self.misfit > CLEAR

    @property
    def pattern(self) -> float:
        """The evidence for a misfit or drift, whichever it is, against independent errors."""
        return float(np.logaddexp(self.misfit + np.logaddexp(0, self.drift), self.drift))


def diagnose(fit: LinearisedFit, hypotheses: Hypotheses) -> Diagnosis:
    """Return the diagnosis of a fit, over these hypotheses about the noise."""
    if np.all(fit.fitted.fit.noise < _EXACT * fit.problem.floor):
        return Diagnosis()
    structures, [scores] = weighed([fit], hypotheses)
    order = [int(i) for i in np.argsort(scores) if np.isfinite(scores[i])]
    if not order:
        return Diagnosis()
    drifts = np.array([structure.drifts for structure in structures])
    steady = [i for i in order if not drifts[i]]
    tried = [*steady[:_DEPENDENT_TRIED], *[i for i in order if drifts[i]][:_DEPENDENT_TRIED]]
    terms = _random_terms(fit)
    tested = _within_subjects(fit) if fit.problem.model.effects else fit
    gains = {i: _evidence_for_terms(tested, structures[i], terms) for i in tried}
    with_misfit = {i: gains[i] - scores[i] for i in tried}
    drifting = float(logsumexp(np.r_[-np.inf, -scores[drifts]]))
    return Diagnosis(
        patterns=patterns(fit, structures[order[0]]),
        misfit=float(
            logsumexp([with_misfit[i] if i in tried else -scores[i] for i in order])
            - logsumexp(-scores)
        ),
        drift=drifting - float(logsumexp(-scores[steady])),
        instead=float(logsumexp([with_misfit[i] for i in steady if i in tried])) - drifting,
    )


def _within_subjects(fit: LinearisedFit) -> LinearisedFit:
    """Return a population's fit with its effects as good as free.

    A function of the states could stand in for a subject's effects, since the states reveal them.
    That is no misfit, so only what no effect could absorb is tested.
    """
    fitted = fit.fitted
    free = replace(fitted, fit=fitted.fit._replace(spreads=_FREE * fitted.fit.spreads))
    return LinearisedFit(fit.problem, free, fit.level)


def with_memory(diagnosis: Diagnosis, fit: LinearisedFit) -> Diagnosis:
    """Return a diagnosis with the evidence for a further state, if there is a pattern to explain.

    To first order, such a state is the others and the inputs through a low-pass filter.
    """
    if not (diagnosis.refutes or diagnosis.pattern > CLEAR):
        return diagnosis
    fit = _within_subjects(fit) if fit.problem.model.effects else fit
    (entries, features), independent = (
        _random_terms(fit),
        fit.problem.observation.structure.independent,
    )
    remembered, instant = (
        _evidence_for_terms(fit, independent, (entries, x)) for x in (_filtered(fit), features)
    )
    return diagnosis._replace(memory=remembered - max(instant, diagnosis.drift, 0.0))


def _filtered(fit: LinearisedFit) -> np.ndarray:
    """Return the states and inputs through several low-pass filters, with their transients."""
    mesh, inputs = fit.problem.mesh, _standardised_inputs(fit)
    inputs = np.vstack([inputs, np.zeros(len(mesh.time))])
    kept = np.exp(-mesh.length / (fit.problem.time_scale * _MEMORIES[:, None]))
    found, first = np.zeros((len(_MEMORIES), *inputs.shape)), np.eye(len(inputs))[-1]
    for k in range(len(mesh.time)):
        mean = (inputs[:, k] + inputs[:, k - 1]) / 2
        found[..., k] = (
            first if mesh.restart[k] else mean + kept[:, k, None] * (found[..., k - 1] - mean)
        )
    return np.vstack([*found, inputs, np.ones(len(mesh.time))]) / np.sqrt(len(_MEMORIES))


def _standardised_inputs(fit: LinearisedFit) -> np.ndarray:
    """Return the states and signals that vary, at the nodes, in their spreads about their means."""
    inputs = np.vstack([fit.fitted.fit.nodes, fit.problem.conditions(fit.fitted.fit).exogenous])
    inputs = inputs[np.ptp(inputs, axis=1) > 0]
    return (inputs - inputs.mean(axis=1, keepdims=True)) / spread(inputs)[:, None]


def patterns(fit: LinearisedFit, structure: NoiseStructure) -> tuple[int, ...]:
    """Return the quantities whose innovations are still correlated under a structure."""
    noise, innovations = fit.under(structure).noise, fit.innovations(structure)
    series = [innovations[fit.quantity == j] for j in range(len(noise))]
    return patterns_in(fit.problem, series, noise)


def patterns_in(
    problem: Problem, series: Sequence[np.ndarray], noise: np.ndarray
) -> tuple[int, ...]:
    """Return the quantities whose residuals, of size `noise`, follow one another."""
    return tuple(
        j
        for j in np.flatnonzero(noise > _EXACT * problem.floor).tolist()
        if autocorrelation(series[j]) > max(_PATTERN / np.sqrt(len(series[j])), _LEAST_PATTERN)
    )


def _random_terms(fit: LinearisedFit) -> Terms:
    """Return random Fourier features, and how they enter each rate.

    Their frequencies have heavy tails, so the process is a Matern one (Rahimi and Recht, 2007).
    """
    problem, fitted, rng = fit.problem, fit.fitted.fit, np.random.default_rng(0)
    inputs = _standardised_inputs(fit)
    count = int(np.clip(_FEATURES[2] / len(fitted.nodes), *_FEATURES[:2])) // 2
    frequencies = rng.normal(size=(count, len(inputs))) / np.sqrt(max(len(inputs), 1))
    angles = frequencies / np.sqrt(rng.chisquare(5, (count, 1)) / 5) @ inputs
    features = np.vstack([np.cos(angles), np.sin(angles)]) / np.sqrt(count)
    sizes = np.diag(fitted.sizes / problem.time_scale)
    return sizes[..., None] * np.ones(features.shape[1]), features


def _evidence_for_terms(fit: LinearisedFit, structure: NoiseStructure, terms: Terms) -> float:
    """Return the log Bayes factor of the random terms, in one rate or in all."""
    problem, table = fit.problem, fit.beyond(structure, terms)
    residual, columns, counts = table[:, 0], table[:, 1:], problem.observation.counts
    floor = counts @ (problem.floor / fit.under(structure).noise) ** 2
    each = np.bincount(problem.experiment_of_residuals)
    absorbed = np.minimum(each, np.count_nonzero(fit.fitted.fit.effect_sd)).sum()
    spare = max(counts.sum() - len(fit.fitted.evidence.eigenvalues) - absorbed, 1)
    groups, total, factors = (
        np.split(columns, len(fit.fitted.fit.nodes), 1),
        residual @ residual,
        [],
    )
    for group in [*groups, columns] if len(groups) > 1 else groups:
        eigenvalues, axes = np.linalg.eigh(group.T @ group)
        eigenvalues = np.maximum(eigenvalues, 1e-14 * eigenvalues.max() + 1e-300)
        information = np.outer(_AMPLITUDES**2, eigenvalues)
        explained = information / (1 + information) @ ((residual @ group @ axes) ** 2 / eigenvalues)
        left = np.maximum(total - explained, 0) + floor
        gains = spare / 2 * np.log((total + floor) / left) - np.log1p(information).sum(axis=1) / 2
        # A process that is too small to show is no other hypothesis.
        factors += gains[(information.sum(axis=1) > 1) | (_AMPLITUDES[-1] == _AMPLITUDES)].tolist()
    return float(logsumexp(factors) - np.log(len(factors)))
