"""Put a candidate back into the ODE and fit its numbers to the measurements."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count

import numpy as np

from hode.core.dynamics import system
from hode.core.dynamics.program import TooLarge, assemble, weight_capacity, weight_name
from hode.core.expression.tree import Name, Number, chain
from hode.core.fit import likelihood
from hode.core.fit.descent import Linearised
from hode.core.fit.problem import Fit, Problem
from hode.core.fit.shooting import Round, Shooting, estimate_scales
from hode.core.propose.allowed import admits, clipped, has_form, is_restricted
from hode.core.propose.hill import is_reversed
from hode.core.propose.terms import (
    Candidate,
    Structure,
    all_terms,
    expression,
    law_values,
    structure,
)
from hode.core.selection.evidence import Evidence, weigh

SCREEN = (Round(2, 6, 0.3),)
SEARCH = (Round(30, 12, 0.1), Round(1e3, 12))
POLISH = (Round(1e4, 30, 1e-3), Round(1e6, 30, 1e-6))

_STEP_SHARE = 0.1  # of the squared residuals
_MOST_SUBSTEPS = 16  # more than the reference needed: a candidate that stiff is not worth the time


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate, and the fit from which it starts. Of its theta, only the estimates count."""

    candidate: Candidate
    fit: Fit

    @property
    def structure(self) -> Structure:
        return structure(self.candidate)

    @property
    def variant(self) -> Hashable:
        """The structure, and which of its coefficients are held at which sign."""
        return self.structure, tuple(t.unit and t.coefficient for t in all_terms(self.candidate))

    def with_numbers(self, numbers: np.ndarray) -> "Trial":
        """With these in place of the candidate's own, in the order of its terms."""
        rest = iter(numbers)
        laws = (tuple(term.with_numbers(rest) for term in law) for law in self.candidate)
        return Trial(tuple(laws), self.fit)

    def freed(self) -> "Trial":
        """With no coefficient held at 1 or -1."""
        laws = (tuple(term._replace(unit=False) for term in law) for law in self.candidate)
        return Trial(tuple(laws), self.fit)


@dataclass(frozen=True, eq=False)
class Refit(Trial):
    evidence: Evidence


def natural_sizes(problem: Problem, trial: Trial) -> np.ndarray:
    """For each number of the candidate, the size that it would have without cancellation.

    That of a coefficient makes its term as large as the whole law.
    """
    arguments = problem.arguments_along(trial.fit)
    sizes = []
    with np.errstate(all="ignore"):
        for law in trial.candidate:
            whole = np.mean(law_values(law, arguments, len(problem.mesh.time)) ** 2)
            for term in law:
                own = np.mean(np.square(term._replace(coefficient=1.0).values(arguments)))
                sizes += [np.sqrt(whole / own), *np.abs(term.numbers[1:])]
    return np.where(np.isfinite(sizes) & (np.array(sizes) > 0), sizes, 1.0)


def prepare(problem: Problem, trial: Trial) -> tuple[Shooting, Fit]:
    """Raises `TooLarge` for a candidate that the compiled program has no room for."""
    model, terms = problem.model, all_terms(trial.candidate)
    slots = (Name(weight_name(i)) for i in count())
    laws = [
        chain("+", [t.expression(slots) for t in law] or [Number(0.0)]) for law in trial.candidate
    ]
    program = assemble(list(map(clipped, model.unknowns, laws)), model.argument_names)
    numbers = np.array([number for term in terms for number in term.numbers])
    free = [not (t.unit and i == 0) for t in terms for i in range(len(t.numbers))]
    scale = np.hypot(natural_sizes(problem, trial), numbers) * free
    padding = (0, weight_capacity(len(laws)) - len(numbers))
    theta = np.concatenate([system.split(model, trial.fit.theta)[0], np.pad(numbers, padding)])
    return Shooting(problem, program, np.pad(scale, padding)), trial.fit._replace(theta=theta)


def refit(
    problem: Problem, plans: tuple[Round, ...], trial: Trial, hopeless: float = np.inf
) -> Refit | None:
    """None if the candidate cannot be evaluated along the record, is too large, or is ruled out.

    It is given up once its misfit is `hopeless`, and finer steps are not what it lacks.
    """
    if not _allowed(problem, trial, signed=False):
        return None
    assumed = problem.record.assumed
    try:
        shooting, fit = prepare(problem, trial)
    except TooLarge:
        return None
    for plan in plans:
        if plan is plans[-1] and plans is not SCREEN:
            fit, found = shooting.resolved(fit, plan, max(_MOST_SUBSTEPS, 2 * trial.fit.substeps))
        else:
            fit, found, _ = shooting.run(fit, plan)
        if not np.isfinite(found.merit):
            return None
        jacobian_noise, fit = fit.noise, fit._replace(noise=_noise(problem, fit, found))
        misfit = likelihood.neg_log_likelihood(problem.model, problem.record, fit.noise)
        if misfit > hopeless and plan is not plans[-1]:
            finer = fit._replace(noise=jacobian_noise, substeps=2 * fit.substeps)
            change = shooting.run(finer, plan._replace(iterations=0))[1].whitened - found.whitened
            if not np.sum(change[..., 0] ** 2) > _STEP_SHARE * found.merit:
                break
    fitted = Trial(trial.candidate, fit).with_numbers(system.split(problem.model, fit.theta)[1])
    if any(is_reversed(factor) for t in all_terms(fitted.candidate) for factor in t.factors):
        return None
    if not _allowed(problem, fitted, signed=plans is not SCREEN):
        return None
    sizes = np.concatenate([estimate_scales(problem.model, fit), natural_sizes(problem, fitted)])
    whitened = np.delete(found.whitened, np.s_[1 + len(sizes) : 1 + len(fit.theta)], axis=2)
    whitened *= (assumed(jacobian_noise) / assumed(fit.noise))[:, None]
    evidence = weigh(problem, fitted.candidate, fit, sizes, whitened, found.gains.variance)
    return Refit(fitted.candidate, fit, evidence) if np.isfinite(evidence.score()) else None


def _allowed(problem: Problem, trial: Trial, signed: bool) -> bool:
    """Whether it keeps to what the user has stated. Its sign counts once it is fitted closely."""
    pairs = zip(problem.model.unknowns, trial.candidate, strict=True)
    if not (restricted := [(unknown, law) for unknown, law in pairs if is_restricted(unknown)]):
        return True
    arguments = problem.arguments_along(trial.fit)
    return all(
        all(has_form(unknown.vocabulary, term.expression(), arguments) for term in law)
        and (not signed or admits(unknown, expression(law), arguments))
        for unknown, law in restricted
    )


def _noise(problem: Problem, fit: Fit, found: Linearised) -> np.ndarray:
    """From the merit, so that a fit whose gaps are still open is not flattered."""
    squares = np.sum(found.whitened[..., 0] ** 2, axis=0)
    squares *= found.merit / max(squares.sum(), 1e-300)
    squares *= problem.record.assumed(fit.noise) ** 2
    return likelihood.noise_sizes(squares, problem.record.counts, problem.floor)
