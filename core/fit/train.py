"""Training one hybrid ODE.

The gaps between intervals start loose, so that the hidden states can settle before the network
knows anything, and are closed round by round. A normal prior on the weights, with noise sizes
re-estimated after each round, keeps the network from fitting the noise. The prior is centred on
each member's random start, which keeps members apart where the data say nothing.
"""

from typing import NamedTuple

import numpy as np

from hode.core.dynamics import system
from hode.core.dynamics.network import Architecture, Network, groups_of
from hode.core.errors import ComputationError
from hode.core.fit import scales
from hode.core.fit.descent import Linearised
from hode.core.fit.member import Member, scattered_guesses
from hode.core.fit.problem import Problem
from hode.core.fit.shooting import Fit, Round, Shooting, estimate_scales
from hode.core.fit.trajectory import verify

_TIGHTNESSES = (0.3, 1.0, 3.0, 10.0, 100.0, 1e4)
_MOST_PILOTS = 3  # short loose fits that only find out how large the hidden states are
_PILOT_ITERATIONS = 10
_SAME_SIZE = 2.5  # the factor within which a pilot confirms the sizes that it was given
_FIRST_NOISE = (0.01, 0.1)  # of a quantity's spread: a larger start could settle for the mean
_LEAST_NOISE = 1e-5  # of a quantity's spread: a small network gets no closer
_FASTEST_FALL = 8.0  # of the noise in one round, so that smooth explanations are tried first
# A guess is trusted to within this many times its size, but only where a network could otherwise
# drift along a direction that the data leave free.
_GUESS_WIDTH = 1.0
_HELD = 1e8  # times the precision of a guess


class Settings(NamedTuple):
    architecture: Architecture
    penalty: float  # the precision of the weights' prior
    iterations: int  # in each round


def train(problem: Problem, settings: Settings, seed: int, index: int) -> Member:
    """Its losses are mean squared residuals, in units of each quantity's spread."""
    rng = np.random.default_rng([seed, index])
    estimates = scattered_guesses(problem, rng) if index else problem.guesses
    shooting, fit = _pilot(problem, settings, estimates, rng)
    steps, losses = [0], [_loss(problem, fit, shooting.run(fit, Round(_TIGHTNESSES[0], 0))[1])]
    fit = _warm_up(shooting, fit)
    for tightness in _TIGHTNESSES:
        plan = Round(tightness, settings.iterations)
        fit = shooting.resolved(fit, plan._replace(iterations=0))[0]
        fit, found, taken = shooting.run(fit, plan)
        _require_finite(problem, found)
        steps.append(steps[-1] + taken)
        losses.append(_loss(problem, fit, found))
        fit = fit._replace(noise=_noise(shooting, fit, found))
    checked = verify(shooting, fit)
    if checked.failure:
        raise ComputationError(checked.failure)
    return Member(checked, np.asarray(shooting.centre), np.array(steps), np.array(losses))


def _pilot(
    problem: Problem, settings: Settings, estimates: np.ndarray, rng: np.random.Generator
) -> tuple[Shooting, Fit]:
    """An untrained network with fitting scales, and nodes that are roughly in place."""
    model, start = problem.model, estimates
    nodes = problem.first_nodes(estimates)
    noise = np.clip(problem.roughness, *np.outer(_FIRST_NOISE, problem.spread))
    sizes, settled = problem.scales_along(estimates, nodes), False
    for pilot in range(_MOST_PILOTS + 1):
        network = _network(problem, settings.architecture, estimates, nodes, sizes)
        weights = network.random_weights(rng)
        fit = Fit(np.concatenate([estimates, weights]), nodes, noise, sizes.states)
        precision = np.full(len(fit.theta), settings.penalty)
        centre = np.concatenate([start, weights])
        widths = np.maximum(estimate_scales(model, fit), np.abs(problem.guesses)) * _GUESS_WIDTH
        precision[: len(estimates)] = widths**-2.0 if model.unknowns else 0.0
        shooting = Shooting(problem, network, np.ones(len(weights)), centre, precision)
        if settled or pilot == _MOST_PILOTS:
            break
        fit = _warm_up(shooting, fit)
        fit, found, _ = shooting.run(fit, Round(_TIGHTNESSES[0], _PILOT_ITERATIONS))
        _require_finite(problem, found)
        estimates, nodes = system.split(model, fit.theta)[0], fit.nodes
        given, sizes = sizes, problem.scales_along(estimates, nodes)
        settled = bool(np.all(np.abs(np.log(sizes.states / given.states)) < np.log(_SAME_SIZE)))
    return shooting, fit


def _warm_up(shooting: Shooting, fit: Fit) -> Fit:
    """Train a new network with the parameters held, or they would stand in for what it lacks."""
    model, plan = shooting.problem.model, Round(_TIGHTNESSES[0], _PILOT_ITERATIONS)
    fit = shooting.resolved(fit, plan._replace(iterations=0))[0]
    held = np.flatnonzero([not estimate.state for estimate in model.estimates])
    if not (model.unknowns and len(held)):
        return fit
    precision = np.array(shooting.precision)
    precision[held] *= _HELD
    return shooting._replace(centre=fit.theta, precision=precision).run(fit, plan)[0]


def _network(
    problem: Problem,
    architecture: Architecture,
    estimates: np.ndarray,
    nodes: np.ndarray,
    sizes: scales.Scales,
) -> Network:
    model, keep = problem.model, problem.mesh.distinct
    time, nodes = problem.mesh.time[keep], nodes[:, keep]
    arguments = system.arguments(model, estimates, time, nodes)
    moved = system.arguments(model, estimates, time, nodes + sizes.states[:, None])
    guessed = np.abs(moved - arguments).mean(axis=1)  # for what has not yet been seen to vary
    spread = np.where(np.ptp(arguments, axis=1) > 0, scales.spread(arguments), guessed)
    spread = np.where(spread > 0, spread, 1.0)
    return Network(groups_of(model), architecture, arguments.mean(axis=1), spread, sizes.unknowns)


def _loss(problem: Problem, fit: Fit, found: Linearised) -> float:
    squares = np.sum((found.whitened[..., 0] * fit.noise / problem.spread) ** 2)
    return float(squares / problem.record.counts.sum())


def _noise(shooting: Shooting, fit: Fit, found: Linearised) -> np.ndarray:
    """MacKay's update: each sum of squares over the measurements that the fit has not used up."""
    problem = shooting.problem
    nodes, quantities, columns = found.whitened.shape
    scale = np.concatenate([estimate_scales(problem.model, fit), shooting.scale])
    widths = 1 / np.sqrt(shooting.precision + (1e3 * scale) ** -2.0)
    jacobian = found.whitened[..., 1:].reshape(nodes * quantities, columns - 1) * widths
    left, singular, _ = np.linalg.svd(jacobian, full_matrices=False)
    leverage = (left**2 @ (singular**2 / (1 + singular**2))).reshape(nodes, quantities).sum(axis=0)
    spare = np.maximum(problem.record.counts - leverage, 1.0)
    noise = fit.noise * np.sqrt(np.sum(found.whitened[..., 0] ** 2, axis=0) / spare)
    return np.max([noise, fit.noise / _FASTEST_FALL, _LEAST_NOISE * problem.spread], axis=0)


def _require_finite(problem: Problem, found: Linearised) -> None:
    """Raise with the first place at which the equations cannot be evaluated."""
    if np.isfinite(found.merit):
        return
    model, time = problem.model, problem.mesh.time
    estimates = system.split(model, found.theta)[0]
    zero = np.zeros((len(model.unknowns), len(time)))
    observed = system.observe(model, estimates, time, found.nodes)
    if model.noise == "lognormal":
        observed = np.where(observed > 0, observed, np.nan)
    values = np.vstack(
        [
            system.known_rates(model, estimates, time, found.nodes, zero),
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
        f"the equations blow up on the way to t = {time[node]:.6g}. They may be stiff, "
        "or the guesses in model.parameters and model.initial may be far off"
    )
