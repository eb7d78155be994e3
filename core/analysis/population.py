"""A fitted population as findings: its spreads, its correlations and each subject's values."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from hode.core.analysis.derived import delta_errors, scope_of
from hode.core.analysis.estimates import numbers_by_name, with_numbers_changed
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr, Name, substitute
from hode.core.findings.estimates import (
    EffectCorrelation,
    FittedExperiment,
    FittedValue,
    PopulationSummary,
)
from hode.core.findings.fit import Findings
from hode.core.inference.problem import Problem
from hode.core.search.population import PopulationRefit
from hode.core.search.ranking import Ranking

_SHRUNK = 0.3  # beyond which plots of the subjects' values mislead (Savic and Karlsson, 2009)


def with_population(problem: Problem, ranking: Ranking, findings: Findings) -> Findings:
    """Return the findings of the typical values, with all that varies about them."""
    winner = ranking.finalists[0].refit
    if not isinstance(winner, PopulationRefit):
        return findings
    varying = _varying(problem, findings)
    widening = np.sqrt(ranking.variance_inflation * problem.bessel_correction(0))
    spreads = {name: _spread(problem, winner, place, widening) for name, place in varying.items()}

    def spread(name: str | None, entry: FittedValue) -> FittedValue:
        return entry.updated(**spreads.get(name or "", {}))

    correlations = tuple(_correlations(winner, varying, widening))
    summary = PopulationSummary(subjects=problem.record.subject_count, correlations=correlations)
    return with_numbers_changed(findings, spread).updated(
        population=summary,
        experiments=list(_experiments(problem, ranking, findings, varying)),
        notes=(*findings.notes, *_notes(spreads)),
    )


def _experiments(
    problem: Problem, ranking: Ranking, findings: Findings, varying: Mapping[str, int]
) -> Iterator[FittedExperiment]:
    """Yield each experiment with its subject's own values, in place of the typical ones."""
    model, record = problem.model, problem.record
    laws = list(numbers_by_name(findings.coefficients))
    scope = scope_of(problem, ranking.finalists[0].refit.fit, laws)

    def values(formula: Expr) -> list[FittedValue]:
        errors = delta_errors(problem, formula, ranking, laws)
        pairs = zip(evaluate(formula, scope), errors, strict=True)
        return [FittedValue(value=value, stderr=error) for value, error in pairs]

    numbers = {
        name: values(model.individual.get(name) or model.effects[place].scaled(Name(name)))
        for name, place in varying.items()
        if name in (*findings.parameters, *laws)
    }
    initial = {
        state: values(own)
        for state, typical in zip(model.states, model.initial, strict=True)
        if (own := substitute(typical, model.individual)) != typical
    }
    occasions = record.subject_count < len(record.experiments)
    for k, one in enumerate(findings.experiments):
        starts = {s: one.initial[s].updated(**x[k].fields_given()) for s, x in initial.items()}
        yield one.updated(
            subject=record.experiments[k].subject if occasions else None,
            parameters={**one.parameters, **{name: x[k] for name, x in numbers.items()}},
            initial={**one.initial, **starts},
        )


def _varying(problem: Problem, findings: Findings) -> dict[str, int]:
    """Return the place of each random effect that applies to something, by that thing's name."""
    laws = {name: list(numbers_by_name({name: law})) for name, law in findings.coefficients.items()}
    return {
        effect.of if effect.number is None else laws[effect.of][effect.number]: place
        for place, effect in enumerate(problem.model.effects)
        if effect.number is None or effect.number < len(laws[effect.of])
    }


def _spread(
    problem: Problem, winner: PopulationRefit, place: int, widening: float
) -> dict[str, Any]:
    """Return the fields that describe one random effect."""
    model, fit = problem.model, winner.fit
    effect, sd = model.effects[place], fit.effect_sd[place]
    if not sd:
        return {"distribution": effect.distribution, "sd": 0.0}
    typical = zip(model.shared, fit.parameters.shared, strict=True)
    stretch = next((effect.stretch(e, x) for e, x in typical if e.name == effect.of), 1.0)
    first = problem.record.first_occasions
    own = np.sqrt(np.mean(fit.parameters.per_experiment[place, first] ** 2))
    return {
        "distribution": effect.distribution,
        "sd": stretch * sd,
        "sd_stderr": stretch * widening * winner.errors.of_sd[place],
        "shrinkage": max(1 - own / sd, 0.0),
    }


def _correlations(
    winner: PopulationRefit, varying: Mapping[str, int], widening: float
) -> Iterator[EffectCorrelation]:
    """Yield each correlation that was estimated."""
    spreads, sd = winner.fit.spreads, winner.fit.effect_sd
    for (one, a), (other, b) in combinations(varying.items(), 2):
        if covariance := spreads[a] @ spreads[b]:
            error = widening * winner.errors.of_correlations[a, b]
            yield EffectCorrelation(
                between=(one, other), value=covariance / sd[a] / sd[b], stderr=error
            )


def _notes(spreads: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """Yield the spreads that went to zero, and those that shrink much."""
    if none := [name for name, one in spreads.items() if not one["sd"]]:
        yield f"The data support no spread between subjects in {', '.join(none)}, so it is 0."
    if shrunk := [name for name, one in spreads.items() if one.get("shrinkage", 0) > _SHRUNK]:
        yield (
            f"A subject's own data say little about {', '.join(shrunk)}, so its value is drawn "
            "towards the typical one (shrinkage)."
        )
