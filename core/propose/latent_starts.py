"""First guesses of a latent state's trajectory, from the smoothed measurements.

Suppose that a measured rate is m*h and terms without h, where m is 1 or a measured state. Then h
follows from that rate. Each choice of the rate and of m gives one guess.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import solveh_banded

from hode.core.expression.tree import Name
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.scales import spread
from hode.core.model import equations
from hode.core.model.latent import latent_states
from hode.core.propose.reference import Reference

_NEAR_ZERO = 0.2  # of its size: where m is smaller, the rate says little of h
_SMOOTHING = 0.15  # time scales, over which h is carried across such places


def smoothed(problem: Problem) -> Reference | None:
    """Return the smoothed states and the unknowns that give their rates, with latent ones at 0.

    It is None if some other state is neither measured nor the rate of one that is.
    """
    from hode.core.smoothing.splines import smooth_curve  # slow to import, and seldom needed

    model, mesh, record, latent = (
        problem.model,
        problem.mesh,
        problem.record,
        latent_states(problem.model),
    )
    sources = {state: (quantity, 0) for state, quantity in model.measured_states.items()}
    for i, equation in enumerate(model.equations):
        if i in sources and isinstance(equation, Name) and equation.name in model.states:
            sources.setdefault(
                model.states.index(equation.name), (sources[i][0], sources[i][1] + 1)
            )
    if len(sources) + len(latent) < len(model.states):
        return None
    (nodes, rates), variances = (
        np.zeros((2, len(model.states), len(mesh.time))),
        np.zeros(len(model.observed)),
    )
    for index, part in enumerate(record):
        within = mesh.experiment == index
        for state, (quantity, order) in sources.items():
            times, values = part.series(quantity)
            if len(np.unique(times)) < 2:
                return None
            curve = smooth_curve(times, values, np.ones(len(times)), problem.time_scale)
            at = np.clip(mesh.time[within], times[0], times[-1])
            nodes[state, within], rates[state, within] = (
                curve.spline(at, order + k) for k in (0, 1)
            )
            variances[quantity] += curve.noise**2 / len(record.experiments) * (order == 0)
    fit = problem.first_fit()._replace(
        nodes=nodes, noise=np.maximum(np.sqrt(variances), problem.floor)
    )
    sizes = np.where(np.ptp(nodes, axis=1) > 0, spread(nodes), 1.0)
    return Reference(fit._replace(sizes=sizes), _unknowns_for(problem, fit, rates, sizes))


def _unknowns_for(problem: Problem, fit: Fit, rates: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the values of the unknowns that come nearest to giving these rates, node by node."""
    model, at = problem.model, problem.conditions(fit)
    units = np.eye(len(model.unknowns) + 1, len(model.unknowns), -1)[..., None] * np.ones(len(at.t))
    without, *with_one = (
        equations.known_rates(model, at, fit.nodes, x) / sizes[:, None] for x in units
    )
    entries = np.nan_to_num(np.transpose(np.array(with_one) - without))
    lengths = np.linalg.norm(entries, axis=(0, 1)) + 1e-300
    wanted = np.nan_to_num(rates / sizes[:, None] - without).T[..., None]
    return (np.linalg.pinv(entries / lengths) @ wanted)[..., 0].T / lengths[:, None]


def starts(problem: Problem, base: Reference) -> list[Reference]:
    """Return the smoothed reference with each guess of the latent states, and of their rates."""
    latent, guesses = latent_states(problem.model), list(_guesses(problem, base))
    found = []
    for place, guess in enumerate(guesses):
        # A further latent state drives the one before it, or else another measured rate.
        chain = [guess]
        while len(chain) < len(latent):
            chain.append(_standardised(_slope(problem, chain[-1])))
        others = [
            guesses[(place + k * len(guesses) // len(latent)) % len(guesses)]
            for k in range(len(latent))
        ]
        for paths in (chain, others)[: min(len(latent), len(guesses), 2)]:
            nodes, unknowns = base.fit.nodes.copy(), base.unknowns.copy()
            nodes[list(latent)] = paths
            unknowns[list(latent.values())] = [_slope(problem, path) for path in paths]
            found.append(Reference(base.fit._replace(nodes=nodes), unknowns))
    return found


def _guesses(problem: Problem, base: Reference) -> Iterator[np.ndarray]:
    """Yield a trajectory of one latent state for each measured rate and each multiplier."""
    latent, ones = latent_states(problem.model), np.ones(len(problem.mesh.time))
    states = [
        x / np.sqrt(np.mean(x**2))
        for i, x in enumerate(base.fit.nodes)
        if i not in latent and x.any()
    ]
    plain = [ones, *states, *(x for x in problem.conditions(base.fit).exogenous if np.ptp(x) > 0)]
    products = np.array([a * b for a, b in combinations_with_replacement(plain, 2)])
    multipliers = [ones, *states, *([states[0] ** 2] if len(states) == 1 else [])]
    for k, rate in enumerate(base.unknowns):
        for m in multipliers if k not in latent.values() and rate.any() else ():
            # The terms without h are what is left of the rate where m vanishes.
            weights = 1 / (m**2 + _NEAR_ZERO**2)
            rest = np.linalg.lstsq((products * weights).T, rate * weights)[0] @ products
            if m.min() >= 0:
                yield _standardised(_divided(problem, rate, m))
            if m.min() < 0 or (m is ones and len(plain) > 2):
                yield _standardised(_divided(problem, rate - rest, m))


def _divided(problem: Problem, rate: np.ndarray, multiplier: np.ndarray) -> np.ndarray:
    """Return the h for which multiplier*h is the rate, kept smooth where that says little."""
    mesh, scale = problem.mesh, _SMOOTHING * problem.time_scale
    stiffness = (
        np.minimum(_NEAR_ZERO * scale / np.maximum(mesh.length, 1e-3 * scale), 1e3) ** 2
        * ~mesh.restart
    )
    diagonal = multiplier**2 + stiffness + np.roll(stiffness, -1) + 1e-9
    return solveh_banded([-stiffness, diagonal], multiplier * rate)


def _slope(problem: Problem, values: np.ndarray) -> np.ndarray:
    """Return the rate of change of values at the nodes."""
    mesh, found = problem.mesh, np.zeros(len(values))
    for index in range(len(problem.record.experiments)):
        within = mesh.experiment == index
        if np.sum(own := within & (mesh.restart | (mesh.length > 0))) > 1:
            slopes = np.gradient(values[own], mesh.time[own])
            found[within] = np.interp(mesh.time[within], mesh.time[own], slopes)
    return found


def _standardised(values: np.ndarray) -> np.ndarray:
    """Return values over their standard deviation."""
    return values / (values.std() or 1.0)
