"""Rounds of multiple shooting with ever tighter gaps, and the noise re-estimated after each."""

from typing import NamedTuple

import numpy as np

from hode.core.config.model import Model
from hode.core.dynamics import system
from hode.core.errors import ComputationError
from hode.core.fit.descent import Linearised
from hode.core.fit.elimination import Elimination
from hode.core.fit.member import Member
from hode.core.fit.problem import Fit, Problem
from hode.core.fit.shooting import MOST_SUBSTEPS, Round, Shooting, estimate_scales, own_scales
from hode.core.fit.stiffness import with_solver
from hode.core.fit.trajectory import verify

LOOSE = (0.3, 1.0, 3.0, 10.0, 100.0, 1e4)
CLOSED = (1e3, 2e3, 4e3, 1e4)
SHORT = 10  # iterations
_RELEASED = 100.0  # the tightness from which nothing is frozen
_SUBSTEPS_ON_THE_WAY = 16
_LEAST_NOISE = 1e-5  # of a quantity's spread: a small network gets no closer
_FASTEST_FALL = 8.0  # of the noise in one round, so that smooth explanations are tried first
_NOISE_FREE = 1e-4  # of the spread
_LONGER = 7  # times: the last round on such data
_HELD = 1e8  # times the precision of a guess


class Attempt(NamedTuple):
    shooting: Shooting
    fit: Fit
    tightnesses: tuple[float, ...] = LOOSE
    substeps: int = MOST_SUBSTEPS  # the most


def run_rounds(attempt: Attempt, iterations: int) -> Member:
    shooting, fit, tightnesses, most = attempt
    problem, first = shooting.problem, Round(tightnesses[0], 0)
    steps, losses = [0], [_loss(problem, fit, shooting.run(fit, first)[1])]
    fit = warm_up(shooting, fit, most) if problem.model.unknowns else fit
    for tightness in tightnesses:
        shooting = shooting._replace(frozen=shooting.frozen & (tightness < _RELEASED))
        if problem.model.unknowns:
            fit = shooting.stepped(fit, tightness, most)
        else:  # it may have come far, to where other steps and sizes suit it
            limit = most if tightness == tightnesses[-1] else _SUBSTEPS_ON_THE_WAY
            fit = shooting.stepped(fit._replace(substeps=1), tightness, limit)
        # Without noise, only the number of steps limits how close a network gets.
        unfinished = tightness == LOOSE[-1] and np.all(fit.noise < _NOISE_FREE * problem.spread)
        fit, found, taken = shooting.run(
            fit, Round(tightness, iterations * (_LONGER if unfinished else 1))
        )
        require_finite(problem, fit, found)
        steps.append(steps[-1] + taken)
        losses.append(_loss(problem, fit, found))
        fit = fit._replace(noise=_noise(shooting, fit, found))
        if not problem.model.unknowns and tightness >= CLOSED[0]:
            fit = fit._replace(sizes=problem.scales_along(fit).states)
    checked = verify(shooting, fit)
    if checked.failure and not fit.implicit:
        checked = verify(shooting, with_solver(problem, shooting.law, fit))
    if checked.failure:
        raise ComputationError(checked.failure)
    return Member(checked, np.asarray(shooting.centre), np.array(steps), np.array(losses))


def flat_scales(model: Model, fit: Fit, of_weights: np.ndarray) -> np.ndarray:
    return np.concatenate([estimate_scales(model, fit), of_weights, own_scales(model, fit).ravel()])


def warm_up(shooting: Shooting, fit: Fit, most: int = MOST_SUBSTEPS) -> Fit:
    """Train a new network with the parameters held, or they would stand in for what it lacks."""
    problem, fit = shooting.problem, shooting.stepped(fit, LOOSE[0], most)
    held = problem.for_each([not e.state for e in problem.model.estimated], 0 * shooting.scale)
    if not held.any():
        return fit
    precision = np.where(held, _HELD, 1.0) * shooting.precision
    plan = Round(LOOSE[0], SHORT)
    return shooting._replace(centre=fit.flat, precision=precision).run(fit, plan)[0]


def _loss(problem: Problem, fit: Fit, found: Linearised) -> float:
    squares = np.sum((found.whitened[..., 0] * fit.noise / problem.spread) ** 2)
    return float(squares / problem.record.counts.sum())


def _noise(shooting: Shooting, fit: Fit, found: Linearised) -> np.ndarray:
    """MacKay's update: each sum of squares over the measurements that the fit has not used up."""
    problem = shooting.problem
    scale = flat_scales(problem.model, fit, shooting.scale)
    widths = fit.with_flat(1 / np.sqrt(shooting.precision + (1e3 * scale) ** -2.0))
    table = found.whitened[problem.mesh.measured.T][:, 1:]
    own = Elimination(problem, table[:, len(fit.theta) :], widths.own)
    reduced = own.beyond(table[:, : len(fit.theta)] * widths.theta, ridge=1.0)
    left, singular, _ = np.linalg.svd(reduced, full_matrices=False)
    each = left[: len(table)] ** 2 @ (singular**2 / (1 + singular**2))
    each += np.einsum("ra,rab,rb->r", own.local, own.inverse(1.0)[own.experiment], own.local)
    leverage = np.bincount(np.nonzero(problem.mesh.measured.T)[1], each, len(fit.noise))
    spare = np.maximum(problem.record.counts - leverage, 1.0)
    noise = fit.noise * np.sqrt(np.sum(found.whitened[..., 0] ** 2, axis=0) / spare)
    return np.max([noise, fit.noise / _FASTEST_FALL, _LEAST_NOISE * problem.spread], axis=0)


def require_finite(problem: Problem, fit: Fit, found: Linearised) -> None:
    """Raise with the first place at which the equations cannot be evaluated."""
    if np.isfinite(found.merit):
        return
    model, time = problem.model, problem.mesh.time
    at, zero = problem.setting(fit), np.zeros((len(model.unknowns), len(time)))
    observed = system.observe(model, at, found.nodes)
    if model.noise == "lognormal":
        observed = np.where(observed > 0, observed, np.nan)
    values = np.vstack(
        [
            system.known_rates(model, at, found.nodes, zero),
            np.where(problem.mesh.measured, observed, 0.0),
        ]
    )
    labels = [f"d{s}/dt is" for s in model.states] + [
        f"{q.name} is{' not positive or' * (model.noise == 'lognormal')}" for q in model.observed
    ]
    for node, row in np.argwhere(~np.isfinite(values.T))[:1]:
        where = ", ".join(
            f"{s} = {x:.4g}" for s, x in zip(model.states, found.nodes[:, node], strict=True)
        )
        raise ComputationError(f"{labels[row]} undefined at t = {time[node]:.6g}, where {where}")
    node = np.argmax(~np.isfinite(found.predicted).all(axis=(1, 2)))
    raise ComputationError(
        f"the equations blow up on the way to t = {time[node]:.6g}; "
        "the guesses in model.parameters and model.initial may be far off"
    )
