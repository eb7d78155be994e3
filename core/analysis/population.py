"""A fitted population as findings: its spreads, its correlations and each subject's values."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from hode.core.analysis.derived import delta_errors, scope_of
from hode.core.analysis.estimates import numbers_by_name, with_numbers_changed
from hode.core.expression.evaluate import evaluate
from hode.core.expression.tree import Expr, Name, substitute
from hode.core.findings.estimates import EffectCorrelation, FittedValue, PopulationSummary
from hode.core.findings.fit import Findings
from hode.core.inference.problem import Problem
from hode.core.search.population import PopulationRefit
from hode.core.search.ranking import Ranking

_SHRUNK = 0.3  # beyond which plots of the subjects' values mislead (Savic and Karlsson, 2009)


def with_population(problem: Problem, ranking: Ranking, findings: Findings) -> Findings:
    """Return the findings of the typical values, with all that varies about them."""
    winner, model = ranking.finalists[0].refit, problem.model
    if not isinstance(winner, PopulationRefit):
        return findings
    varying = _varying(problem, findings)
    widening = np.sqrt(ranking.variance_inflation * problem.bessel_correction(0))
    spreads = {name: _spread(problem, winner, place, widening) for name, place in varying.items()}

    def spread(name: str | None, entry: FittedValue) -> FittedValue:
        return entry.updated(**spreads.get(name or "", {}))

    correlations = tuple(_correlations(winner, varying, widening))
    summary = PopulationSummary(
        subjects=problem.record.subjects.max() + 1, correlations=correlations
    )
    starts = {
        s: substitute(x, model.individual) for s, x in zip(model.states, model.initial, strict=True)
    }
    numbers = _of_subjects(problem, ranking, findings, _formulas(problem, varying))
    initial = _of_subjects(
        problem, ranking, findings, {s: x for s, x in starts.items() if x not in model.initial}
    )
    occasions = summary.subjects < len(findings.experiments)
    experiments = [
        one.updated(
            subject=problem.record.experiments[k].subject if occasions else None,
            parameters={**one.parameters, **{n: x[k] for n, x in numbers.items() if "(" not in n}},
            initial={
                s: x.updated(**initial[s][k].fields_given()) if s in initial else x
                for s, x in one.initial.items()
            },
        )
        for k, one in enumerate(findings.experiments)
    ]
    return with_numbers_changed(findings, spread).updated(
        population=summary,
        experiments=experiments,
        notes=(*findings.notes, *_notes(spreads)),
    )


def _varying(problem: Problem, findings: Findings) -> dict[str, int]:
    """Return the place of each random effect that applies to something, by that thing's name."""
    laws = {name: list(numbers_by_name({name: law})) for name, law in findings.coefficients.items()}
    return {
        effect.of if effect.number is None else laws[effect.of][effect.number]: place
        for place, effect in enumerate(problem.model.effects)
        if effect.number is None or effect.number < len(laws[effect.of])
    }


def _formulas(problem: Problem, varying: Mapping[str, int]) -> dict[str, Expr]:
    """Return a subject's value of each thing that varies."""
    model = problem.model
    return {
        n: model.individual.get(n) or model.effects[k].scaled(Name(n)) for n, k in varying.items()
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
    first = np.unique(problem.record.subjects, return_index=True)[1]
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


def _of_subjects(
    problem: Problem, ranking: Ranking, findings: Findings, formulas: Mapping[str, Expr]
) -> dict[str, list[FittedValue]]:
    """Return the value of each formula in every experiment, with its error."""
    laws, fit = list(numbers_by_name(findings.coefficients)), ranking.finalists[0].refit.fit
    scope = scope_of(problem, fit, laws)
    return {
        name: [
            FittedValue(value=value, stderr=error)
            for value, error in zip(
                evaluate(formula, scope), delta_errors(problem, formula, ranking, laws), strict=True
            )
        ]
        for name, formula in formulas.items()
    }


def _notes(spreads: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """Yield the spreads that went to zero, and those that shrink much."""
    if none := [name for name, one in spreads.items() if not one["sd"]]:
        yield f"The data support no spread between subjects in {', '.join(none)}, so it is 0."
    if shrunk := [name for name, one in spreads.items() if one.get("shrinkage", 0) > _SHRUNK]:
        yield (
            f"A subject's own data say little about {', '.join(shrunk)}, so its value is drawn "
            "towards the typical one (shrinkage)."
        )
