"""Hypotheses about the noise, weighed by the same evidence as the candidates."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hode.core.inference.problem import Problem
from hode.core.model.noise_structure import Correlation, NoiseStructure, ProcessNoise, QuantityNoise
from hode.core.model.variance import GROWTH_COST, GROWTHS, growth_at, named_structure
from hode.core.search.linearised import LinearisedFit

# The share of the variance that persists, and its correlation between neighbouring rows.
_CORRELATIONS = (
    *((0.99, r) for r in (0.3, 0.5, 0.65, 0.78, 0.87, 0.93, 0.97)),
    *((share, r) for share in (0.6, 0.9) for r in (0.85, 0.96)),
)
_LEAST_CORRELATION_TIMES = 4  # in a record: anything slower is a trend
_ROUNDING_SHARES = (0.5, 0.8, 0.95)
_FINEST = 0.15  # of the step of rounding, whose own standard deviation is twice that
_DRIFTS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_PROCESS_POWERS = (0.0, 1.0)
_COUNTING = ProcessNoise(8.0, 0.5)
# Widths in the logarithm: of the size of counting noise about its prediction, and of any other.
_PREDICTED, _UNKNOWN = 0.35, 3.0
_DEPENDENCE_COST = 1.5  # nats: minus the log prior odds of correlation, or of process noise
_OWN_COST = 4.0  # nats, for a quantity whose noise is unlike the others'
_NEGLIGIBLE = 7.0  # nats behind the best hypothesis
# Of a quantity's spread. Dependent noise of this size could pass for the whole signal.
_MOST_DEPENDENT = 0.4

Hypotheses = dict[NoiseStructure, float]  # each with minus its log prior


class Weighed(NamedTuple):
    """Some candidates, each scored under the plausible hypotheses."""

    structures: list[NoiseStructure]
    scores: np.ndarray  # (candidates, structures): minus the log posterior of each pair


def plausible_hypotheses(fits: Sequence[LinearisedFit]) -> Hypotheses:
    """Return the hypotheses that are plausible with one of these fits, and the independent ones."""
    problem, hypotheses = fits[0].problem, Hypotheses()
    variances = _variance_models(fits[0])
    for fit in fits:
        for base, cost in variances.items():
            hypotheses[base] = cost
            for found in (_correlations(fit, base), _processes(fit, base)):
                hypotheses |= {structure: cost + more for structure, more in found.items()}
    hypotheses |= _counting(fits[0])
    structures, scores = weighed(fits, hypotheses)
    near = scores.min(axis=0) <= scores.min() + _NEGLIGIBLE
    present = problem.observation.structure
    kept = (
        s
        for s, close in zip(structures, near, strict=True)
        if close or not s.dependent or s == present
    )
    return {structure: hypotheses[structure] for structure in kept}


def weighed(fits: Sequence[LinearisedFit], hypotheses: Hypotheses) -> Weighed:
    """Return the score of each fit with each hypothesis."""
    scores = [[_score(fit, one) + cost for one, cost in hypotheses.items()] for fit in fits]
    return Weighed(list(hypotheses), np.array(scores))


def _score(fit: LinearisedFit, structure: NoiseStructure) -> float:
    """Return a fit's score under a structure; infinite if that is no plausible noise."""
    found = fit.under(structure)
    if structure.grows and _finer_than_rounding(fit, structure):
        return np.inf
    sizes = found.noise * [bool(one.correlation) for one in structure.quantities]
    if structure.process:
        sizes = found.noise * structure.process.drift
    return np.inf if np.any(sizes > _MOST_DEPENDENT * fit.problem.spread) else found.score


def _finer_than_rounding(fit: LinearisedFit, structure: NoiseStructure) -> bool:
    """Whether noise that grows would make small values more precise than their last digit.

    A run of values that are all rounded to 0 would otherwise count as exact.
    """
    problem, sizes = fit.problem, fit.under(structure).noise
    for j in problem.observation.inferred:
        if growth := structure.quantities[j].growth:
            logs = np.log(growth.relative_sd(fit.level[problem.record.measured[:, j], j]))
            if sizes[j] * np.exp(logs.min() - logs.mean()) < _FINEST * problem.record.steps[j]:
                return True
    return False


def _variance_models(fit: LinearisedFit) -> Hypotheses:
    """Return the noise as it is named, and the best growth of the rest if that has any support."""
    observation = fit.problem.observation
    plain, kinds = named_structure(observation, fit.level), enumerate(observation.noise)
    even = {j for j, kind in kinds if not (kind.floors or kind.relative)} - {*observation.stated}
    options = [
        tuple(
            QuantityNoise(growth_at(one, x)) if j in even else plain.quantities[j]
            for j, x in enumerate(fit.level.T)
        )
        for one in GROWTHS
    ]
    best = min(map(NoiseStructure, options), key=lambda one: _score(fit, one))
    best, cost = _each_its_own(fit, best, [plain.quantities, *options])
    if best != plain and _score(fit, best) + cost < fit.under(plain).score - 1:
        return {plain: 0.0, best: GROWTH_COST + cost}
    return {plain: 0.0}


def _correlations(fit: LinearisedFit, base: NoiseStructure) -> Hypotheses:
    """Return `base` with each correlation in time and from rounding. Limits can have none."""
    found, censored = Hypotheses(), fit.problem.observation.limits.sum(axis=0)
    for family in (_in_time(fit.problem), _from_rounding(fit)):
        possible = (
            [None if x else c for x, c in zip(censored, one, strict=True)] for one in family
        )
        options = [
            tuple(QuantityNoise(q.growth, c) for q, c in zip(base.quantities, one, strict=True))
            for one in possible
            if any(one)
        ]
        if options:
            cost = np.log(len(options)) + _DEPENDENCE_COST * NoiseStructure(options[0]).drifts
            found |= dict.fromkeys(map(NoiseStructure, options), cost)
            best = min(map(NoiseStructure, options), key=lambda one: _score(fit, one))
            own, more = _each_its_own(fit, best, [base.quantities, *options])
            found |= {own: cost + more} if own != base else {}
    return found


def _in_time(problem: Problem) -> Iterator[list[Correlation | None]]:
    """Yield each correlation in time, for all quantities."""
    record, spacings = problem.record, []
    for rows in record.measured.T:
        gaps = np.diff(record.times[rows])[np.diff(record.experiment[rows]) == 0]
        spacings.append(float(np.median(gaps[gaps > 0])) if gaps.any() else 0.0)
    for share, neighbours in _CORRELATIONS:
        fades = record.counts * (1 - neighbours) >= _LEAST_CORRELATION_TIMES
        times = -np.array(spacings) / np.log(neighbours) * fades
        yield [Correlation(share, time) if time else None for time in times.tolist()]


def _from_rounding(fit: LinearisedFit) -> Iterator[list[Correlation | None]]:
    """Yield each share of rounding, for the quantities whose noise is mostly that."""
    problem = fit.problem
    columns = zip(problem.record.steps, fit.fitted.fit.noise, problem.model.noise, strict=True)
    coarse = [
        step * (step > 2 * size and not (kind.relative or kind.counted))
        for step, size, kind in columns
    ]
    for share in _ROUNDING_SHARES:
        yield [Correlation(share, step=step) if step else None for step in coarse]


def _processes(fit: LinearisedFit, base: NoiseStructure) -> Hypotheses:
    """Return `base` with process noise of each size, up to where more of it stops helping."""
    found, cost = Hypotheses(), _DEPENDENCE_COST + np.log(len(_DRIFTS) * len(_PROCESS_POWERS))
    for power in _PROCESS_POWERS:
        least = fit.under(base).score
        for drift in _DRIFTS:
            found[structure := base._replace(process=ProcessNoise(drift, power))] = cost
            if (score := fit.under(structure).score) > least + _NEGLIGIBLE / 2:
                break
            least = min(least, score)
    return found


def _counting(fit: LinearisedFit) -> Hypotheses:
    """Return the process noise of individuals that come and go, if the states are whole numbers.

    Its variance per unit of time is about the rate of change itself. A hypothesis that predicts
    its own size gains, by Occam's factor, as far as the residuals bear that out.
    """
    problem, fitted = fit.problem, fit.fitted.fit
    values, states = (
        problem.record.values[problem.record.measured],
        [*problem.model.measured_states],
    )
    if not states or np.any(values < 0) or np.any(values % 1):
        return {}
    structure = NoiseStructure.plain(len(fitted.noise))._replace(process=_COUNTING)
    found = problem.process_sd(fitted._replace(noise=fit.under(structure).noise), _COUNTING)
    moves = np.abs(np.diff(fitted.nodes))[:, ~problem.mesh.restart[1:]].sum(axis=1)
    with np.errstate(divide="ignore"):
        surprise = np.mean(np.log(found**2 * problem.mesh.length.sum() / moves)[states]) / 2
    cost = (surprise / _PREDICTED) ** 2 / 2 - np.log(_UNKNOWN / _PREDICTED)
    return {structure: cost} if cost < _NEGLIGIBLE else {}


def _each_its_own(
    fit: LinearisedFit, common: NoiseStructure, options: Sequence[Sequence[QuantityNoise]]
) -> tuple[NoiseStructure, float]:
    """Return the structure in which each quantity takes another option if it pays, and its cost."""
    best, cost = common, 0.0
    for j in range(len(common.quantities)) if len(common.quantities) > 1 else ():
        before, after = best.quantities[:j], best.quantities[j + 1 :]
        others = (NoiseStructure((*before, option[j], *after)) for option in options)
        limit = fit.as_it_stands(best, j) - _OWN_COST / 4  # a refit seldom gains the rest
        promising = (one for one in others if fit.as_it_stands(one, j) < limit)
        other = min(promising, key=lambda one: _score(fit, one), default=best)
        if _score(fit, other) + _OWN_COST < _score(fit, best):
            best, cost = other, cost + _OWN_COST
    return best, cost
