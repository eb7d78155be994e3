"""Training one hybrid ODE.

The gaps between intervals start loose, so that the hidden states can settle before the network
knows anything, and are closed round by round. A normal prior on the weights, with noise sizes
re-estimated after each round, keeps the network from fitting the noise. The prior is centred on
each member's random start, which keeps members apart where the data say nothing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hode.core.errors import ComputationError
from hode.core.expression.tree import names
from hode.core.inference import multistart, scales
from hode.core.inference.continuation import (
    CLOSED,
    LOOSE,
    SHORT,
    Attempt,
    by_single_shooting,
    require_finite,
    run_rounds,
    warm_up,
)
from hode.core.inference.member import Member, most_likely, perturbed_guesses
from hode.core.inference.multiple_shooting import ROUGH_ROWS, Round, Shooting
from hode.core.inference.problem import ADAPTIVE, Fit, Problem
from hode.core.inference.scan import placing, scanned
from hode.core.inference.stiffness import (
    rough_path,
    with_hidden_solved,
    with_solver,
)
from hode.core.model import equations
from hode.core.model.parameters import NormalPrior, Parameters
from hode.core.model.system import Model
from hode.core.solvers.network import Architecture, Network

_MOST_PILOTS = 3  # short loose fits that only find out how large the hidden states are
_SAME_SIZE = 2.5  # the factor within which a pilot confirms the sizes that it was given
_FIRST_NOISE = (0.01, 0.1)  # of a quantity's spread: a larger start could settle for the mean
_HIDDEN_LOOSENESS = 0.003  # of the gaps of unobserved states, relative to the others'
_EXPLAINED = 4.0  # times the noise estimate, which correlated noise makes too small
_MOST_NOISE = 0.15  # of the spread: between sparse rows, that estimate takes motion for noise
_NOISY_SUBJECTS = 0.4  # likewise: the noise of a usual assay, against the range of a drug's level
_MOST_SCANS = 3  # one estimate may find its place only once another has
_COLLAPSED = 0.1  # of its guess
_COLLAPSED_SUBSTEPS = 4  # the most, for an attempt in which a hidden initial value collapsed


class TrainingSettings(NamedTuple):
    """The settings for training one member by multiple shooting."""

    architecture: Architecture
    penalty: float  # the precision of the weights' prior
    iterations: int  # in each round


def train(
    problem: Problem, settings: TrainingSettings, seed: int, index: int, lead: Member | None = None
) -> Member:
    """Return one trained member: the best of its attempts.

    Its losses are mean squares, in units of each quantity's spread. In a parameter fit, `lead` is
    member 0. If that explains the data, the others only look for further optima. They then keep
    to its solver and its step size, and stop when they reach it.
    """
    rng, members, errors = np.random.default_rng([seed, index]), [], []
    if problem.observation.stated:  # the rounds must be free to start from a larger noise
        problem = replace(problem, observation=replace(problem.observation, stated=()))
    if lead and not _explains(problem, lead):
        lead = None
    if lead and not lead.fit.implicit:
        problem = replace(problem, model=replace(problem.model, solver="explicit"))
    if problem.model.unknowns:
        attempts = _with_network(problem, settings, index, rng)
    else:
        attempts = _without_network(problem, settings, index, rng, lead)
    for attempt in attempts:
        try:
            members.append(run_rounds(attempt, settings.iterations))
            from_solution = attempt.tightnesses is CLOSED and not lead
            if from_solution and (again := by_single_shooting(attempt, members[-1])):
                members.append(run_rounds(again, settings.iterations))
        except ComputationError as error:
            errors.append(error)
    if not members:
        raise errors[0]
    best = most_likely(problem, members)[0]
    if placing(problem.model) and not (index and (lead or _explains(problem, best))):
        return _after_scans(attempts[-1], best, settings.iterations)
    return best


def _after_scans(attempt: Attempt, member: Member, iterations: int) -> Member:
    """Return the member, trained anew wherever a scan finds better thresholds, times or lags."""
    shooting = attempt.shooting._replace(law=member.checked.solution.law, frozen=None)
    problem, prior, placed = shooting.problem, shooting.prior, placing(shooting.problem.model)
    assert prior is not None
    others = problem.space.filled(lambda e: e not in placed, np.ones(len(shooting.scale)))
    free = prior._replace(precision=prior.precision.map(np.multiply, others))
    for _ in range(_MOST_SCANS):
        if (start := scanned(shooting._replace(prior=free), member.fit, placed)) is None:
            break
        moved = prior._replace(centre=others.map(np.where, prior.centre, start.parameters))
        again = attempt._replace(shooting=shooting._replace(prior=moved), fit=start)
        try:
            other = run_rounds(again, iterations)
        except ComputationError:
            break
        if other.neg_log_likelihood(problem) >= member.neg_log_likelihood(problem):
            break
        member = other
    return member


def _explains(problem: Problem, member: Member) -> bool:
    """Whether a member's residuals are little more than the noise that the data themselves show.

    The few rows of a subject show none.
    """
    if problem.model.effects:
        return bool(np.all(member.checked.noise < _NOISY_SUBJECTS * problem.spread))
    limit = np.minimum(_EXPLAINED * problem.noise_estimate, _MOST_NOISE * problem.spread)
    return bool(np.all(member.checked.noise < limit + problem.floor))


def _with_network(
    problem: Problem, settings: TrainingSettings, index: int, rng: np.random.Generator
) -> list[Attempt]:
    """Return the attempts for a model with unknowns.

    Loose gaps reward a hidden state for moving to where its effect is steepest, such as zero. Where
    its initial value goes that way, a second attempt holds it until the gaps are tight.
    """
    model = problem.model
    first = problem.first_fit(perturbed_guesses(problem, rng) if index else None)
    network = _network(problem, settings.architecture, first, problem.scales_along(first))
    idle = first.with_law(np.zeros(network.weights))
    if (idle := with_solver(problem, network, idle)).implicit:
        first = with_hidden_solved(problem, network, idle).with_law()
    free, merit = _pilot(problem, settings, first, rng)
    assert free.shooting.prior is not None
    unseen = problem.space.filled(lambda e: e.state in _unseen(model), 0 * free.shooting.scale)
    collapsed = unseen.map(
        lambda hidden, value, start: (hidden > 0) & (np.abs(value) < _COLLAPSED * np.abs(start)),
        free.fit.parameters,
        free.shooting.prior.centre,
    )
    if not collapsed.flat.any():
        return [free]
    held, held_merit = _pilot(problem, settings, first, rng, collapsed)
    return [held] if held_merit < merit else [held, free._replace(substeps=_COLLAPSED_SUBSTEPS)]


def _without_network(
    problem: Problem,
    settings: TrainingSettings,
    index: int,
    rng: np.random.Generator,
    lead: Member | None,
) -> list[Attempt]:
    """Return the attempts for a parameter fit: one from the data, and one from the solution.

    Hidden states keep to their laws throughout, or they would shrink to make their gaps cheap.
    """
    model, no_law = problem.model, Network.unscaled(problem.model, settings.architecture)
    fit = multistart.choose(problem, no_law, index, rng, thorough=not lead)
    if lead:
        fit = fit._replace(substeps=lead.fit.substeps, implicit=lead.fit.implicit)
    fit = with_hidden_solved(problem, no_law, fit) if fit.implicit else fit
    path = rough_path(problem, no_law, fit)
    prior = NormalPrior.flat_around(fit.parameters)
    shooting = Shooting(problem, no_law, np.zeros(0), prior, logarithmic=True)
    solved = fit._replace(nodes=path.states, noise=_FIRST_NOISE[1] * problem.spread)
    if not path.failure:
        solved = solved._replace(sizes=problem.scales_along(solved).states)
        hidden = np.isin(model.states, model.hidden_states)
        fit = fit._replace(sizes=np.where(hidden, solved.sizes, fit.sizes))
    looseness = np.where(np.isin(model.states, _unseen(model)), _HIDDEN_LOOSENESS, 1.0)
    fit = fit._replace(noise=_first_noise(problem))
    from_data = Attempt(shooting._replace(looseness=looseness), fit, lead=lead)
    from_solution = Attempt(shooting, solved, CLOSED, lead=lead)
    if path.failure:
        return [from_data]
    return [from_solution] if fit.substeps == ADAPTIVE else [from_data, from_solution]


def _unseen(model: Model) -> list[str]:
    """Return the states that appear in no observed formula."""
    seen = {name for _, formula in model.observed for name in names(formula)}
    return [state for state in model.states if state not in seen]


def _first_noise(problem: Problem) -> np.ndarray:
    """Return the noise sizes to start from: the noise estimate, within limits."""
    return np.clip(problem.noise_estimate, *np.outer(_FIRST_NOISE, problem.spread))


def _pilot(
    problem: Problem,
    settings: TrainingSettings,
    first: Fit,
    rng: np.random.Generator,
    frozen: Parameters | None = None,
) -> tuple[Attempt, float]:
    """Return an attempt whose scales were found by short loose fits, and the last merit.

    Its network is untrained, and its nodes are roughly in place.
    """
    fit, noise = first, _first_noise(problem)
    sizes, settled, merit = problem.scales_along(fit), False, np.inf
    for pilot in range(_MOST_PILOTS + 1):
        network = _network(problem, settings.architecture, fit, sizes)
        fit = fit.with_law(network.random_weights(rng))
        fit = fit._replace(noise=noise, sizes=sizes.states, substeps=1)
        shooting = _with_priors(problem, network, first, fit, settings.penalty)
        shooting = shooting._replace(frozen=frozen)
        if settled or pilot == _MOST_PILOTS:
            break
        fit = warm_up(shooting, fit)
        fit, found, _ = shooting.run(fit, Round(LOOSE[0], SHORT))
        require_finite(problem, fit, found)
        before, sizes, merit = sizes, problem.scales_along(fit), float(found.merit)
        settled = bool(np.all(np.abs(np.log(sizes.states / before.states)) < np.log(_SAME_SIZE)))
    return Attempt(shooting, fit), merit


def _with_priors(
    problem: Problem, network: Network, first: Fit, fit: Fit, penalty: float
) -> Shooting:
    """Return the shooting whose prior is centred on the `first` estimates and `fit`'s weights.

    A guess is trusted to within its own size, or a network could drift along a direction that the
    data leave free.
    """
    weights = fit.parameters.law
    space = problem.space
    guessed = space.filled(lambda e: abs(e.guess) or space.sizes_at_zero.get(e.name, 0.0))
    widths = problem.typical_sizes(fit).map(np.maximum, guessed)
    precision = widths.map(lambda width: width**-2.0)._replace(law=np.full(len(weights), penalty))
    prior = NormalPrior(first.parameters._replace(law=weights), precision)
    scale = np.ones(len(weights))
    return Shooting(problem, network, scale, prior, rows_that_count=ROUGH_ROWS)


def _network(
    problem: Problem, architecture: Architecture, fit: Fit, sizes: scales.Scales
) -> Network:
    """Return a network whose inputs and outputs are normalised along a fit."""
    model, keep = problem.model, problem.mesh.distinct
    at, nodes = problem.conditions(fit).at(keep), fit.nodes[:, keep]
    arguments = equations.arguments(model, at, nodes)
    moved = equations.arguments(model, at, nodes + sizes.states[:, None])
    guessed = np.abs(moved - arguments).mean(axis=1)  # for what has not yet been seen to vary
    spread = np.where(np.ptp(arguments, axis=1) > 0, scales.spread(arguments, 0.0), guessed)
    spread = np.where(spread > 0, spread, 1.0)
    return Network.of(model, architecture, arguments.mean(axis=1), spread, sizes.unknowns)
