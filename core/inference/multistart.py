"""Where the members of a parameter fit start."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hode.core.inference.member import Member, perturbed_guesses
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.stiffness import ROUGH, SKETCHY, Effort, rough_path, with_solver
from hode.core.model.parameters import Parameters
from hode.core.solvers.hybrid import LawFunction

# How far members stray from the guesses, in turn, as a standard deviation of the logarithm.
_WIDTHS = (0.0, 1.5, 3.0, 6.0)
_DRAWS, _FEW_DRAWS = 20, 6  # of which a member that strays takes the closest to the data
_NEAR = 0.3  # the width for initial values, which have no reason to stray


def choose(
    problem: Problem, no_law: LawFunction, index: int, rng: np.random.Generator, thorough: bool
) -> Fit:
    """Return the start of one member. Member 0 starts from the guesses.

    Unless it is to be `thorough`, it compares fewer random starts, by coarser solutions.
    """
    guessed = with_solver(problem, no_law, problem.first_fit())
    width = _WIDTHS[index % len(_WIDTHS)]
    if not index:
        return guessed
    values = perturbed_guesses(problem, rng)
    if width:
        count, effort = (_DRAWS, ROUGH) if thorough else (_FEW_DRAWS, SKETCHY)
        draws = [values, *(_draw(problem, width, rng) for _ in range(count))]
        starts = (guessed._replace(parameters=one) for one in draws)
        values = min(starts, key=partial(_distance, problem, no_law, effort)).parameters
    fit = problem.first_fit(values)
    return with_solver(problem, no_law, fit)


def best_of_each(problem: Problem, members: Sequence[Member]) -> Fit:
    """Return the first member's fit, with each experiment from the member that fits it best.

    An experiment brings its per-experiment values and its nodes.
    """
    first, experiment = members[0], problem.record.experiment
    misses = (problem.observation.violations(member.checked.residuals) for member in members)
    squares = [np.nansum((one.T / first.checked.noise) ** 2, axis=1) for one in misses]
    best = np.argmin([np.bincount(experiment, by_row) for by_row in squares], axis=0)
    per_experiment, nodes = first.fit.parameters.per_experiment.copy(), first.fit.nodes.copy()
    for number, member in enumerate(members):
        chosen = best[problem.mesh.experiment] == number
        per_experiment[:, best == number] = member.fit.parameters.per_experiment[:, best == number]
        nodes[:, chosen] = member.fit.nodes[:, chosen]
    parameters = first.fit.parameters._replace(per_experiment=per_experiment)
    return first.fit._replace(parameters=parameters, nodes=nodes)


def _draw(problem: Problem, width: float, rng: np.random.Generator) -> Parameters:
    """Return the guesses, shifted at random by about `width` in the logarithm.

    Part of the shift is common to all parameters, as that of a wrong unit of time is.
    """
    estimated = problem.model.estimated
    common, each = width * rng.normal(), width * rng.uniform() * rng.normal(size=len(estimated))
    near = _NEAR * rng.normal(size=len(estimated))
    shifts = np.where([bool(e.state) for e in estimated], near, common + each)
    space = problem.space
    guesses = space.guesses.map(np.add, space.near_zero(rng))
    return space.clipped(guesses.map(np.multiply, space.repeated(np.exp(shifts))))


@np.errstate(all="ignore")
def _distance(problem: Problem, no_law: LawFunction, effort: Effort, fit: Fit) -> float:
    """Return how far a start's rough solution lies from the data, on a logarithmic scale.

    A flat line would be close to any data, and leads nowhere, so a lack of motion counts.
    """
    record, observation = problem.record, problem.observation
    states = rough_path(problem, no_law, fit, effort).states
    predicted = problem.fitted_values(fit._replace(nodes=states)).T
    squares = np.nansum(observation.violations(observation.residuals(predicted)) ** 2, axis=1)
    motion = np.minimum(predicted.std(axis=1) / np.nanstd(record.values, axis=0), 1.0)
    logs = np.log(squares + problem.floor**2) - 2 * np.log(np.nan_to_num(motion, nan=1.0) + 1e-9)
    return float(record.counts @ logs)
