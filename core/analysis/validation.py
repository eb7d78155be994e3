"""The verdict, held against the rows that the fit has not seen and against its own forecast."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hode.core.analysis.adequacy import USEFUL
from hode.core.analysis.conclusion import Conclusion
from hode.core.analysis.verdict import CLEAR_WIN
from hode.core.data.record import Record
from hode.core.data.trajectory import Trajectory
from hode.core.inference.forecast import curve_points, trajectory_of
from hode.core.inference.held_out import carried_over
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution, check
from hode.core.model.system import Model
from hode.core.tasks import Tasks

_EVERY = 4  # of so many draws, one is solved
# An exact fit has no draws. Its numbers are moved by this share, and it may miss by ten times that.
_NUDGE = 1e-4
_STANDARD_DEVIATIONS = 3.0
_REFUTING = 0.2  # the share of a quantity's unseen values that must be out of reach


class _Miss(NamedTuple):
    """How a forecast fails on the unseen values of one quantity."""

    name: str
    share: float  # of those that are out of reach
    rmse: float
    explained: float  # of the variance of all its values


class Unseen(NamedTuple):
    """What a fit has not seen: the later rows, and any held-out record."""

    later: Record
    ends: np.ndarray  # of each experiment's forecast
    held_out: Problem | None


def validated(problem: Problem, conclusion: Conclusion, unseen: Unseen, tasks: Tasks) -> Conclusion:
    """Return the conclusion with the verdict that unseen data allow."""
    findings, best, (rows, ends, held) = conclusion.findings, conclusion.reported.solution, unseen
    learned = bool(problem.model.unknowns and conclusion.draws)
    judged = findings.refitted and findings.verdict != "poor-fit"
    if not (judged and (len(rows.times) or held or learned)):
        return conclusion
    # The last draws are of rivals, which cannot speak for equations that claim to have none.
    sure = findings.verdict == "determined"
    draws = conclusion.draws[: int(CLEAR_WIN * len(conclusion.draws)) if sure else None]
    solutions = [best, *(draws[::-_EVERY] or _nudged(best))]
    spans = list(np.column_stack([problem.record.starts, ends]))
    solve = partial(trajectory_of, problem, curve_points(spans, rows))
    later = tasks("Validating", solve, solutions if len(rows.times) else [best])
    misses = list(_misses(problem, best, rows, problem.model, later))
    if held:
        along = tasks(
            "Validating",
            _along(problem, held),
            list(zip(solutions, [None, *range(len(solutions))], strict=False)),
        )
        misses += _misses(problem, best, held.record, held.model, along)
    doubts = () if sure else findings.reasons
    if misses:
        useful = all(miss.explained >= USEFUL for miss in misses)
        return conclusion._replace(draws=conclusion.draws if useful else []).with_findings(
            verdict="approximate" if useful else "poor-fit",
            reasons=(*map(_sentence, misses), *doubts),
            advice=(),
        )
    if learned and later[0].failure and sure:
        reason = "The forecast diverges, so the law may hold only within the range of the data."
        return conclusion.with_findings(verdict="ambiguous", reasons=(reason,))
    return conclusion


def _nudged(solution: Solution) -> list[Solution]:
    """Return the solution with all its numbers a little smaller, and a little larger."""
    numbers = solution.fit.parameters
    shifts = _NUDGE * np.random.default_rng(0).normal(size=len(numbers.flat))
    return [
        solution.with_parameters(numbers.with_flat(numbers.flat * (1 + sign * shifts)))
        for sign in (-1, 1)
    ]


def _along(problem: Problem, held: Problem) -> Callable[[tuple[Solution, int | None]], Trajectory]:
    """Return the function that solves a fit, or a numbered draw, along a held-out record."""
    points = curve_points([start[None] for start in held.record.starts], held.record)
    return lambda job: trajectory_of(held, points, carried_over(problem, held, *job))


@np.errstate(all="ignore")
def _misses(
    problem: Problem, best: Solution, record: Record, model: Model, solved: Sequence[Trajectory]
) -> Iterator[_Miss]:
    """Yield each quantity that the first trajectory misses by more than doubt and noise explain.

    The other trajectories show the doubt. Where only some diverge, anything is within reach.
    """
    observation, places = problem.observation, list(dict(problem.model.observed))
    if not len(record.times):
        return
    sizes = best.fit.noise if problem.model.effects else check(problem, best).noise
    sizes = np.max([sizes, observation.assumed_sd(sizes), 10 * _NUDGE * problem.spread], axis=0)
    if observation.structure.process:  # it goes on adding up
        sizes *= np.sqrt(1 + np.ptp(record.times) / np.ptp(problem.record.times))
    for j, name in enumerate(dict(model.observed)):
        noise = model.noise[j]
        rows = record.measured[:, j] & ~noise.excludes(record.values[:, j])
        if name not in places or not rows.any():
            continue
        k, values = places.index(name), record.values[rows, j]
        predicted = np.array([one.at_rows([name], record)[0, rows] for one in solved])
        forecast, *others = noise.link(predicted)
        relative = observation.typical_sd[k]
        if j in record.stated and k in observation.stated and record.sd is not None:
            relative = record.sd[rows, j] / noise.unit(values)
        elif growth := observation.structure.quantities[k].growth:
            relative = growth.relative_sd(values)
        elif noise.counted:
            relative = np.sqrt(1 + observation.dispersion[k] * values)
        sd = sizes[k] * relative / observation.typical_sd[k]
        doubt = np.nan_to_num(np.max(np.abs(others - forecast), axis=0), nan=np.inf)
        miss = np.nan_to_num(np.abs(forecast - noise.link(values)), nan=np.inf)
        miss[record.sides[rows, j] * np.sign(predicted[0] - values) < 0] = 0
        beyond = (miss > 2 * doubt + _STANDARD_DEVIATIONS * sd) | np.isnan(predicted).all(axis=0)
        if beyond.mean() > _REFUTING and beyond.sum() > 1:
            variance = np.nanvar(np.r_[observation.targets[:, k], noise.link(values)])
            rmse = np.sqrt(np.mean((predicted[0] - values) ** 2))
            yield _Miss(name, beyond.mean(), rmse, 1 - np.mean(miss**2) / variance)


def _sentence(miss: _Miss) -> str:
    """Return a miss in words."""
    how = f"by {miss.rmse:.3g} (RMS)" if np.isfinite(miss.rmse) else "since it diverges"
    return (
        f"The forecast misses the held-out values of {miss.name} {how}: {miss.share:.0%} of them "
        "lie beyond what the noise and the band allow, so neither holds outside the training data."
    )
