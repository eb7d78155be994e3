"""Where the members of a parameter fit start."""

from collections.abc import Sequence

import numpy as np

from hode.core.dynamics import system
from hode.core.dynamics.system import Law
from hode.core.fit import likelihood
from hode.core.fit.member import Member, scattered_guesses, within_bounds
from hode.core.fit.problem import Fit, Problem
from hode.core.fit.stiffness import rough_path, with_solver

# How far members stray from the guesses, in turn, as a standard deviation of the logarithm.
_WIDTHS = (0.0, 1.5, 3.0, 6.0)
_DRAWS = 20  # of which a member that strays takes the closest to the data
_NEAR = 0.3  # the same for what has no reason to stray


def positive(problem: Problem) -> np.ndarray:
    """The parameters that cannot be negative. They may be off by orders of magnitude."""
    return problem.for_each([e.lower >= 0 and not e.state for e in problem.model.estimated]) > 0


def choose(problem: Problem, no_law: Law, index: int, rng: np.random.Generator) -> Fit:
    """Member 0 starts from the guesses."""
    guessed, width = (
        with_solver(problem, no_law, problem.first_fit()),
        _WIDTHS[index % len(_WIDTHS)],
    )
    if not index:
        return guessed
    values = scattered_guesses(problem, rng)
    if width:
        draws = [values, *(_draw(problem, width, rng) for _ in range(_DRAWS))]
        values = min(draws, key=lambda one: _misfit(problem, no_law, guessed.with_flat(one)))
    fit = problem.first_fit(values)
    return with_solver(problem, no_law, fit)


def best_of_each(problem: Problem, members: Sequence[Member]) -> Fit:
    """The first member, with each experiment's own values from the member that fits it best."""
    first, experiment = members[0], problem.record.experiment
    squares = [
        np.nansum((m.checked.residuals.T / first.checked.noise) ** 2, axis=1) for m in members
    ]
    best = np.argmin([np.bincount(experiment, own) for own in squares], axis=0)
    own, nodes = first.fit.own.copy(), first.fit.nodes.copy()
    for number, member in enumerate(members):
        chosen = best[problem.mesh.experiment] == number
        own[:, best == number] = member.fit.own[:, best == number]
        nodes[:, chosen] = member.fit.nodes[:, chosen]
    return first.fit._replace(own=own, nodes=nodes)


def _draw(problem: Problem, width: float, rng: np.random.Generator) -> np.ndarray:
    """Part of the shift is common to all parameters, as that of a wrong unit of time is."""
    estimated = problem.model.estimated
    common, each = width * rng.normal(), width * rng.uniform() * rng.normal(size=len(estimated))
    near = _NEAR * rng.normal(size=len(estimated))
    shifts = np.where([bool(e.state) for e in estimated], near, common + each)
    return within_bounds(problem, problem.guesses * np.exp(problem.for_each(shifts)))


@np.errstate(all="ignore")
def _misfit(problem: Problem, no_law: Law, fit: Fit) -> float:
    """A flat line would be close to any data, and leads nowhere, so a lack of motion counts."""
    model, record, states = problem.model, problem.record, rough_path(problem, no_law, fit).states
    predicted = system.observe(model, problem.setting(fit), states)[:, problem.mesh.rows]
    squares = np.nansum(likelihood.residuals(model, record, predicted) ** 2, axis=1)
    motion = np.minimum(predicted.std(axis=1) / np.nanstd(record.values, axis=0), 1.0)
    logs = np.log(squares + problem.floor**2) - 2 * np.log(np.nan_to_num(motion, nan=1.0) + 1e-9)
    return float(record.counts @ logs)
