"""From a ranking of ODEs to findings, with the fitted systems that can then be solved."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from hode.core.analysis.adequacy import Verdict
from hode.core.analysis.estimates import (
    describe_coefficients,
    describe_covariance,
    describe_values,
    numbers_by_name,
)
from hode.core.analysis.experimental_design import plan_measurements
from hode.core.analysis.noise_description import describe_noise
from hode.core.analysis.population import with_population
from hode.core.analysis.posterior import draw_models
from hode.core.analysis.standard_errors import all_errors
from hode.core.expression.text import DIGITS
from hode.core.expression.tidy import tidy, total
from hode.core.expression.tree import Expr, Number, names, substitute
from hode.core.findings.fit import Findings
from hode.core.findings.systems import RankedSystem, Scores
from hode.core.inference.multiple_shooting import Round
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.solution import CheckedSolution, Solution
from hode.core.laws.constraints import clipped, clipped_if_needed
from hode.core.laws.monomials import left_out
from hode.core.laws.terms import Candidate, all_terms, spell
from hode.core.model.latent import latent_names
from hode.core.model.noise_structure import NoiseStructure
from hode.core.model.parameters import Parameters
from hode.core.model.system import TIME
from hode.core.propose.proposal import Proposal
from hode.core.search.noise_averaging import ranking_of_one
from hode.core.search.ranking import MOST_ALTERNATIVES, Finalist, Ranking, laws_text, solved
from hode.core.search.refit import SEARCH, refit
from hode.core.solvers.tape import weight_capacity
from hode.core.tasks import Tasks, in_turn

# Rounding the printed numbers may move the fit by this share of the noise, or of the spread.
_ROUNDING = (0.2, 1e-4)
_MOST_DIGITS = 17  # which give any double exactly


class FittedSystem(NamedTuple):
    """Equations with their fitted numbers."""

    solution: Solution
    laws: tuple[Expr, ...]  # of the unknowns, in the names of their arguments
    candidate: Candidate | None = None  # the same as terms, unless they were not refitted


class Revision(NamedTuple):
    """What the search changed in the problem that the user stated."""

    outliers: np.ndarray  # the mask of the record's values
    structure: NoiseStructure
    level: np.ndarray  # that the structure refers to
    origin: float = 0.0
    dispersion: np.ndarray | None = None  # of counts


class Conclusion(NamedTuple):
    """The findings of a search, and what it takes to solve each system in them."""

    findings: Findings
    reported: FittedSystem
    alternatives: Sequence[FittedSystem] = ()
    draws: Sequence[Solution] = ()  # from the posterior over models
    revision: Revision | None = None

    def with_findings(self, **changes: Any) -> "Conclusion":
        """Return this with some fields of the findings changed."""
        return self._replace(findings=self.findings.updated(**changes))

    def as_fitted(self, problem: Problem) -> Problem:
        """Return the problem as the search ended on it."""
        if self.revision is None:
            return problem
        outliers, structure, level, origin, dispersion = self.revision
        problem = Problem.of(problem.model, problem.record.without(outliers))
        if dispersion is not None:
            problem = problem.with_observation(replace(problem.observation, dispersion=dispersion))
        return replace(problem, origin=origin).with_noise(structure, level)


def conclude(
    problem: Problem, ranking: Ranking, verdict: Verdict, seed: int, tasks: Tasks
) -> Conclusion:
    """Return the winner with its errors, its rivals, an experimental design and posterior draws."""
    model, winner, errors = problem.model, ranking.finalists[0], all_errors(problem, ranking)
    laws = dict(zip((u.name for u in model.unknowns), winner.refit.candidate, strict=True))
    taken = [*model.states, *laws, *dict(model.fixed), *(e.name for e in model.estimated)]
    coefficients = describe_coefficients(
        laws, errors.law, model.argument_names, model.tokens | problem.clock, taken
    )
    # The plans are for one more experiment, which tells little about a population.
    plannable = verdict.label == "ambiguous" and not model.effects
    useful = verdict.label != "poor-fit"
    conclusion = conclusion_of(problem, fitted_system(problem, winner), winner.checked, errors)
    conclusion = with_ranking(problem, conclusion, ranking, verdict, [0]).with_findings(
        digits=digits_needed(problem, winner),
        scores=_finalist_scores(problem, winner),
        coefficients=coefficients,
        covariances=describe_covariance(problem, ranking, numbers_by_name(coefficients)),
        advice=plan_measurements(problem, ranking, tasks) if plannable else (),
    )
    conclusion = conclusion._replace(
        findings=with_population(problem, ranking, conclusion.findings)
    )
    # Around equations that are of no use, a band would only mislead.
    draws, failed = draw_models(problem, ranking, seed, tasks) if useful else ([], 0)
    return conclusion._replace(draws=draws).with_findings(failed_draws=failed)


def conclusion_of(
    problem: Problem,
    system: FittedSystem,
    checked: CheckedSolution,
    errors: Parameters | None = None,
) -> Conclusion:
    """Return the conclusion that reports one system, as yet with no verdict."""
    observation = problem.observation
    findings = describe_values(problem, system.solution.fit, errors).updated(
        **_equations(problem, system),
        **describe_noise(problem, checked),
        segments=len(system.solution.restarts) + 1,
        scores=_scores(problem, checked),
    )
    level = np.zeros(observation.values.shape) if observation.level is None else observation.level
    revision = Revision(
        problem.record.set_aside,
        observation.structure,
        level,
        problem.origin,
        observation.dispersion,
    )
    return Conclusion(findings, system, revision=revision)


def with_ranking(
    problem: Problem,
    conclusion: Conclusion,
    ranking: Ranking,
    verdict: Verdict,
    reported: Collection[int],
) -> Conclusion:
    """Return the conclusion with a verdict and the alternatives.

    `reported` has the places of the reported structure in the ranking.
    """
    others = [place for place in range(len(ranking.finalists)) if place not in reported]
    entered = [f.refit.structure in ranking.entered for f in ranking.finalists]
    listed = [place for k, place in enumerate(others) if k < MOST_ALTERNATIVES or entered[place]]
    listed.sort(key=lambda place: -ranking.weights[place])
    systems, alternatives = [], []
    for place in listed:
        finalist = ranking.finalists[place]
        systems.append(system := fitted_system(problem, finalist))
        first = describe_values(problem, finalist.refit.fit)
        alternatives.append(
            RankedSystem(
                **_equations(problem, system),
                weight=ranking.weights[place],
                entered=entered[place] or None,
                digits=digits_needed(problem, finalist, least=3),
                parameters=first.parameters,
                initial=first.initial,
                scores=_finalist_scores(problem, finalist),
            )
        )
    return conclusion._replace(alternatives=systems).with_findings(
        verdict=verdict.label,
        reasons=verdict.reasons,
        notes=list(_notes(problem, ranking)),
        weight=sum(ranking.weights[place] for place in reported),
        entered=any(entered[place] for place in reported) or None,
        alternatives=alternatives,
        conserved=ranking.conserved,
    )


def fitted_system(problem: Problem, finalist: Finalist) -> FittedSystem:
    """Return a finalist as equations that can be printed and solved."""
    candidate, solution = finalist.refit.candidate, finalist.checked.solution
    laws = [spell(law, problem.model.argument_names) for law in candidate]
    return FittedSystem(solution, signed_laws(problem, laws, solution.fit), candidate)


def individual_laws(problem: Problem, system: FittedSystem) -> tuple[Expr, ...]:
    """Return a system's laws, with the factor of its random effect on each number that has one."""
    model = problem.model
    if not (model.effects and system.candidate):
        return system.laws
    effects, laws = {(effect.of, effect.number): effect for effect in model.effects}, []
    for unknown, law, typical in zip(model.unknowns, system.candidate, system.laws, strict=True):
        numbers = enumerate(Number(x) for term in law for x in term.numbers)
        own = (e.scaled(x) if (e := effects.get((unknown.name, k))) else x for k, x in numbers)
        written = clipped(unknown, total(term.expression(own) for term in law))
        laws.append(substitute(written, problem.clock) if (unknown.name, 0) in effects else typical)
    return tuple(laws)


def signed_laws(problem: Problem, laws: Sequence[Expr], fit: Fit) -> tuple[Expr, ...]:
    """Return the laws in the data's time, each clipped at zero if it could take a wrong sign."""
    unknowns = problem.model.unknowns
    arguments = problem.arguments_along(fit) if any(unknown.sign for unknown in unknowns) else {}
    signed = (clipped_if_needed(u, law, arguments) for u, law in zip(unknowns, laws, strict=True))
    return tuple(substitute(law, problem.clock) for law in signed)


def digits_needed(problem: Problem, finalist: Finalist, least: int = DIGITS) -> int:
    """Return the significant digits at which rounding every number leaves the fit as it is.

    Rounding to d digits changes a number by at most 5/10^d of itself, and the Jacobian says how
    far that moves the predictions.
    """
    evidence, values = finalist.refit.evidence, finalist.refit.parameters
    sensitivity = np.linalg.norm(evidence.root * values.common / evidence.widths)
    noise = problem.observation.assumed_sd(finalist.refit.fit.noise)
    allowed = np.maximum(_ROUNDING[0], _ROUNDING[1] * problem.spread / noise)
    ratio = 5 * sensitivity / np.sqrt(problem.record.counts @ allowed**2)
    digits = int(np.clip(np.ceil(np.log10(max(ratio, 1.0))), least, _MOST_DIGITS))
    timed = any(TIME in names(term.expression()) for term in all_terms(finalist.refit.candidate))
    origin, shift = problem.origin * timed, _ROUNDING[1] * problem.time_scale
    return next(d for d in count(digits) if abs(float(f"{origin:.{d}g}") - origin) <= shift)


def _equations(problem: Problem, system: FittedSystem) -> dict[str, Any]:
    """Return the rates with every number in place, and the laws.

    What differs by experiment stays a name.
    """
    model, parameters = problem.model, system.solution.fit.parameters
    laws = dict(zip((unknown.name for unknown in model.unknowns), system.laws, strict=True))
    written_out = {name: substitute(law, dict(model.arguments)) for name, law in laws.items()}
    common = model.estimated if len(problem.record.experiments) == 1 else model.shared
    numbers = dict(zip((e.name for e in common), parameters.of_experiment(0), strict=False))
    values = {name: Number(float(x)) for name, x in (problem.record.common | numbers).items()}
    return {
        "rates": {
            state: tidy(substitute(substitute(equation, written_out), values))
            for state, equation in zip(model.states, model.equations, strict=True)
        },
        "laws": {name: substitute(law, model.tokens) for name, law in laws.items()},
    }


def _scores(problem: Problem, checked: CheckedSolution) -> Scores:
    """Return the scores on the training data."""
    return Scores(train_rmse=checked.rmse, neg_log_likelihood=checked.neg_log_likelihood(problem))


def _finalist_scores(problem: Problem, finalist: Finalist) -> Scores:
    """Return a finalist's scores. The likelihood of dependent residuals is that of its fit."""
    scores = _scores(problem, finalist.checked)
    if not problem.independent:
        return scores.updated(neg_log_likelihood=finalist.refit.evidence.data_cost)
    return scores


def _notes(problem: Problem, ranking: Ranking) -> Iterator[str]:
    """Yield a note on each candidate, or kind of candidate, that the ranking lacks."""
    model = problem.model
    yield from dict.fromkeys(filter(None, map(left_out, model.unknowns)))
    for state in latent_names(model):
        yield (
            f"Nothing gives {state} a meaning yet: any multiple of it, plus any function of "
            "the other states, would do as well in other equations. These have the fewest terms "
            "that were found. Their errors are those for this scale."
        )
    for candidate in ranking.unfitted:
        text = laws_text(problem, candidate)
        yield (
            f"Your candidate {text} is not ranked: with these starting numbers, it cannot be "
            "solved along the data, or it breaks `never` or `zero_when`."
        )
    if ranking.too_long:
        most = weight_capacity(len(model.unknowns))
        yield (
            f"Proposals with more than about {most} numbers were refitted only where they promised "
            f"to win. That left out {ranking.too_long}."
        )


def ranking_of(problem: Problem, system: FittedSystem) -> Ranking:
    """Return a reported system as a ranking of one, with the curvature that is not stored."""
    assert system.candidate is not None
    solution = system.solution
    path = solution.at(problem, problem.nodes)
    start = Proposal(system.candidate, solution.fit._replace(nodes=path.states), entered=True)
    return ranking_from(problem, start, SEARCH)


def ranking_from(problem: Problem, start: Proposal, rounds: tuple[Round, ...]) -> Ranking:
    """Return one candidate, refitted and polished, as a ranking of one."""
    [finalist] = solved(problem, list(filter(None, [refit(problem, rounds, start)])), in_turn)
    return ranking_of_one(problem, finalist)
