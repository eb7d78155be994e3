"""Rounds of multiple shooting with ever tighter gaps, and the noise re-estimated after each."""

from typing import NamedTuple

import numpy as np

from hode.core.errors import ComputationError
from hode.core.inference.levenberg_marquardt import Linearised
from hode.core.inference.member import Member
from hode.core.inference.multiple_shooting import MOST_SUBSTEPS, Round, Shooting
from hode.core.inference.problem import ADAPTIVE, Fit, Problem
from hode.core.inference.schur_complement import SchurComplement
from hode.core.inference.solution import verify
from hode.core.inference.stiffness import with_solver
from hode.core.model import equations
from hode.core.model.noise import linked
from hode.core.model.parameters import NormalPrior

LOOSE = (0.3, 1.0, 3.0, 10.0, 100.0, 1e4)  # the tightness of each round, from open gaps
CLOSED = (1e3, 2e3, 4e3, 1e4)  # the same, from a solution, whose gaps are closed
SHORT = 10  # iterations
# A network's step size is checked in these rounds, and when its noise has fallen by this factor.
_CHECKED, _FINER = (1.0, 1e4), 3.0
_RELEASED = 100.0  # the tightness from which nothing is frozen
_SUBSTEPS_ON_THE_WAY = 16  # the most, before the last round of a parameter fit
_LEAST_NOISE = 1e-5  # of a quantity's spread: a small network gets no closer
_FASTEST_FALL = 8.0  # of the noise in one round, so that smooth explanations are tried first
_NOISE_FREE = 1e-4  # of the spread
_MISLED = 0.5  # of the noise: how far a fit's own steps may stray from the adaptive solution
_LONGER = 7  # times: the last round on such data
_REACHED, _REACHED_BY_SUBJECTS = 0.02, 0.1  # of each estimate's size
_HELD = 1e8  # times the precision of a guess


class Attempt(NamedTuple):
    """One start of a fit, with the schedule of tightnesses that it runs through."""

    shooting: Shooting
    fit: Fit
    tightnesses: tuple[float, ...] = LOOSE
    substeps: int = MOST_SUBSTEPS  # the most
    lead: Member | None = None  # a parameter fit that explains the data, and whose steps will do


def run_rounds(attempt: Attempt, iterations: int) -> Member:
    """Return the member that an attempt trains, or raise `ComputationError` if it fails."""
    shooting, fit, tightnesses, most, lead = attempt
    problem, first = shooting.problem, Round(tightnesses[0], 0)
    assert shooting.prior is not None
    start = shooting.prior.centre
    steps, losses = [0], [_loss(problem, fit, shooting.run(fit, first)[1])]
    fit = warm_up(shooting, fit, most) if problem.model.unknowns else fit
    resolved_at = fit.noise
    for tightness in tightnesses:
        if tightness >= _RELEASED:
            shooting = shooting._replace(frozen=None)
        if problem.model.unknowns:
            if tightness in _CHECKED or np.any(fit.noise < resolved_at / _FINER):
                fit, resolved_at = shooting.with_step_size(fit, tightness, most), fit.noise
        elif not lead:  # it may have come far, to where other steps and sizes suit it
            limit = most if tightness == tightnesses[-1] else _SUBSTEPS_ON_THE_WAY
            fit = shooting.with_step_size(
                fit._replace(substeps=min(fit.substeps, 1)), tightness, limit
            )
        # Without noise, only the number of steps limits how close a network gets.
        unfinished = tightness == LOOSE[-1] and np.all(fit.noise < _NOISE_FREE * problem.spread)
        plan = Round(tightness, iterations * (_LONGER if unfinished else 1))
        fit, found, taken = shooting.run(fit, plan)
        require_finite(problem, fit, found)
        steps.append(steps[-1] + taken)
        losses.append(_loss(problem, fit, found))
        if lead and _has_reached(problem, fit, lead.fit):
            return Member(lead.checked, start, np.array(steps), np.array(losses))
        fit = fit._replace(noise=_noise(shooting, fit, found))
        if not problem.model.unknowns and tightness >= CLOSED[0]:
            fit = fit._replace(sizes=problem.scales_along(fit).states)
    checked = verify(shooting, fit)
    if checked.failure and not fit.implicit:
        stuck = checked.stuck and problem.model.solver == "automatic"
        fit = with_solver(problem, shooting.law, fit._replace(implicit=stuck))
        checked = verify(shooting, fit)
    if checked.failure:
        raise ComputationError(checked.failure)
    return Member(checked, start, np.array(steps), np.array(losses))


def _has_reached(problem: Problem, fit: Fit, optimum: Fit) -> bool:
    """Whether a fit has come so near an optimum that further rounds would only lead there."""
    apart = np.abs(fit.parameters.flat - optimum.parameters.flat)
    if problem.model.effects:  # the effects follow the typical values, which are known less well
        sizes = problem.typical_sizes(optimum).shared
        return bool(np.all(apart[: len(sizes)] <= _REACHED_BY_SUBJECTS * sizes))
    return bool(np.all(apart <= _REACHED * problem.typical_sizes(optimum).flat))


def by_single_shooting(attempt: Attempt, member: Member) -> Attempt | None:
    """Return the attempt anew by single shooting, if a parameter fit's fixed steps were misled.

    They can pass over a sharp switch at every size, and then only the adaptive solution shows it.
    """
    problem, fit, checked = attempt.shooting.problem, member.fit, member.checked
    if not problem.model.few_numbers or fit.substeps == ADAPTIVE or checked.solution.restarts:
        return None
    apart = checked.residuals - problem.observation.residuals(problem.fitted_values(fit).T)
    if np.all(
        np.nanmax(np.abs(apart), axis=1) < _MISLED * checked.noise + _LEAST_NOISE * problem.spread
    ):
        return None
    return attempt._replace(fit=attempt.fit._replace(substeps=ADAPTIVE, implicit=fit.implicit))


def warm_up(shooting: Shooting, fit: Fit, most: int = MOST_SUBSTEPS) -> Fit:
    """Return the fit after a short round that trains a new network with the parameters held.

    Free parameters would stand in for what the network still lacks.
    """
    problem, fit = shooting.problem, shooting.with_step_size(fit, LOOSE[0], most)
    if all(estimate.state for estimate in problem.model.declared):
        return fit
    assert shooting.prior is not None
    factors = problem.space.filled(
        lambda e: 1.0 if e.state else _HELD, np.ones(len(shooting.scale))
    )
    prior = NormalPrior(fit.parameters, factors.map(np.multiply, shooting.prior.precision))
    return shooting._replace(prior=prior).run(fit, Round(LOOSE[0], SHORT))[0]


def _loss(problem: Problem, fit: Fit, found: Linearised) -> float:
    """Return the mean squared residual, in units of each quantity's spread."""
    squares = np.sum((found.whitened[..., 0] * fit.noise / problem.spread) ** 2)
    return float(squares / problem.record.counts.sum())


def _noise(shooting: Shooting, fit: Fit, found: Linearised) -> np.ndarray:
    """Return the noise sizes after MacKay's update.

    Each sum of squares is divided by the number of measurements that the fit has not used up.
    """
    problem = shooting.problem
    widths = problem.typical_sizes(fit, shooting.scale).map(
        lambda size, precision: 1 / np.sqrt(precision + (1e3 * size) ** -2.0),
        shooting.prior_at(fit).precision,
    )
    table = found.whitened[problem.mesh.measured.T][:, 1:]
    schur = SchurComplement(problem, table[:, widths.common_size :], widths.per_experiment)
    reduced = schur.beyond(table[:, : widths.common_size] * widths.common, ridge=1.0)
    left, singular, _ = np.linalg.svd(reduced, full_matrices=False)
    each = left[: len(table)] ** 2 @ (singular**2 / (1 + singular**2))
    inverse = schur.inverse(1.0)[schur.experiment]
    each += np.einsum("ra,rab,rb->r", schur.local, inverse, schur.local)
    leverage = np.bincount(np.nonzero(problem.mesh.measured.T)[1], each, len(fit.noise))
    spare = np.maximum(problem.record.counts - leverage, 1.0)
    noise = fit.noise * np.sqrt(np.sum(found.whitened[..., 0] ** 2, axis=0) / spare)
    return np.max([noise, fit.noise / _FASTEST_FALL, _LEAST_NOISE * problem.spread], axis=0)


def require_finite(problem: Problem, fit: Fit, found: Linearised) -> None:
    """Check that the merit is finite, or raise with the first place where the equations fail."""
    if np.isfinite(found.merit):
        return
    model, time = problem.model, problem.mesh.time
    at, zero = problem.conditions(fit), np.zeros((len(model.unknowns), len(time)))
    observed = linked(model.noise, equations.observe(model, at, found.nodes))
    values = np.vstack(
        [
            equations.known_rates(model, at, found.nodes, zero),
            np.where(problem.mesh.measured, observed, 0.0),
        ]
    )
    labels = [f"d{state}/dt is" for state in model.states]
    for quantity, noise in zip(model.observed, model.noise, strict=True):
        labels.append(f"{quantity.name} is not {'finite' if noise.counted else noise.support} or")
    undefined = np.argwhere((~np.isfinite(values) & np.isfinite(found.nodes).all(axis=0)).T)
    if len(undefined):
        node, row = undefined[0]
        where = ", ".join(
            f"{s} = {x:.4g}" for s, x in zip(model.states, found.nodes[:, node], strict=True)
        )
        raise ComputationError(f"{labels[row]} undefined at t = {time[node]:.6g}, where {where}")
    node = np.argmax(~np.isfinite(found.whitened).all(axis=(1, 2)))
    raise ComputationError(
        f"the equations blow up on the way to t = {time[node]:.6g}; "
        "the guesses in model.parameters and model.initial may be far off"
    )
