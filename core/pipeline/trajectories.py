"""The fits of a run, solved along the training data and along any held-out record."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from hode.core.analysis.bands import bands_of
from hode.core.analysis.conclusion import Conclusion
from hode.core.analysis.law_curves import law_curves
from hode.core.analysis.predictive_check import predictive_checks
from hode.core.config.load import Study
from hode.core.data.dataset import Dataset
from hode.core.data.trajectory import Trajectory, mean_trajectory
from hode.core.expression.evaluate import evaluate
from hode.core.inference.forecast import curve_points, even_times, trajectory_of
from hode.core.inference.held_out import as_typical, carried_over, needs_fitting
from hode.core.inference.problem import Problem
from hode.core.inference.solution import Solution
from hode.core.model import equations
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.fitted import Fitted
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.plot_data import PlotData
from hode.core.report.truth import true_trajectory


def with_networks(
    study: Study, dataset: Dataset, fitted: Fitted, forecast: bool, executor: Executor
) -> PlotData:
    """Return the data with the truth and the members, but as yet without the equations."""
    problem, ensemble, _ = fitted
    even = even_times(problem, dataset.ends if forecast else dataset.train.ends)
    points = curve_points(even, dataset.train, *([dataset.validation] if forecast else []))
    labels = AxisLabels.of(study, dataset.timing, dataset.titles)
    data = PlotData(study.model, dataset, labels, even=even, points=points)
    data = _with_members(data, fitted, executor)
    if study.truth:
        data = replace(data, truth=true_trajectory(study.model, study.truth, points))
    if ensemble:
        window = curve_points(even_times(problem, dataset.train.ends), dataset.train)
        first = next(iter(ensemble.members.values()))
        data = replace(
            data,
            untrained=trajectory_of(ensemble.problem, window, first.untrained),
            losses={index: (m.steps, m.losses) for index, m in ensemble.members.items()},
            adam_steps=study.config.train.adam_steps,
        )
    if forecast and study.held_out and dataset.held_out:
        other = Problem.of(study.held_out.model, dataset.held_out.train)
        points = curve_points(even_times(other, other.record.ends), other.record)
        refitted = needs_fitting(problem, other)
        held_out = PlotData(other.model, dataset.held_out, labels, points=points, refitted=refitted)
        data = replace(data, held_out=_with_members(held_out, fitted, executor))
    return data


def with_equations(data: PlotData, fitted: Fitted, executor: Executor) -> PlotData:
    """Return the data with the equations, their bands and alternatives, and the residuals."""
    problem, _, conclusion = fitted
    data = replace(data, dataset=replace(data.dataset, train=problem.record))
    data = _with_solved(data, fitted, executor)
    if data.held_out:
        data = replace(data, held_out=_with_solved(data.held_out, fitted, executor))
    sizes = None
    if conclusion and problem.model.effects:
        solution = conclusion.reported.solution
        [typical] = _trajectories(data, problem, problem, [as_typical(problem, solution)], executor)
        data = replace(data, typical=typical, checks=predictive_checks(problem, solution, executor))
        sizes = solution.fit.noise
    data = replace(data, residuals=_standardised_residuals(problem, data, sizes))
    if conclusion and data.equations:
        laws = law_curves(problem, conclusion, data.equations, data.labels.log)
        regressed = _regressed(problem, data, conclusion) if conclusion.findings.fronts else None
        return replace(data, laws=laws, regressed=regressed)
    return data


def _with_members(data: PlotData, fitted: Fitted, executor: Executor) -> PlotData:
    """Return one record's data with the members and their mean."""
    if not (ensemble := fitted.ensemble):
        return data
    solutions = [member.checked.solution for member in ensemble.members.values()]
    trajectories = _trajectories(
        data, fitted.problem, ensemble.problem, solutions, executor, rough=True
    )
    members = dict(zip(ensemble.members, trajectories, strict=True))
    return replace(data, members=members, network=mean_trajectory(trajectories))


def _with_solved(data: PlotData, fitted: Fitted, executor: Executor) -> PlotData:
    """Return one record's data with the solutions of the equations."""
    problem, _, conclusion = fitted
    if not conclusion:
        return (
            data if data.model.unknowns else replace(data, equations=data.members[fitted.closest])
        )
    systems = [one.solution for one in (conclusion.reported, *conclusion.alternatives)]
    reported, *alternatives = _trajectories(data, problem, problem, systems, executor)
    draws = _trajectories(
        data, problem, problem, conclusion.draws, executor, rough=True, drawn=True
    )
    bands = bands_of(draws) if draws else None
    return replace(data, equations=reported, alternatives=alternatives, bands=bands)


def _trajectories(
    data: PlotData,
    whole: Problem,
    fitted_to: Problem,
    solutions: Sequence[Solution],
    executor: Executor,
    rough: bool = False,
    drawn: bool = False,
) -> list[Trajectory]:
    """Return solutions along the data's points, carried over first if the record is held out."""
    assert data.points is not None
    if data.dataset.train.experiments is whole.record.experiments:
        return executor(
            "Solving", partial(trajectory_of, fitted_to, data.points, rough=rough), solutions
        )
    label, other = "Solving the held-out record", Problem.of(data.model, data.dataset.train)
    jobs = [(solution, number if drawn else None) for number, solution in enumerate(solutions)]
    solutions = executor(label, lambda job: carried_over(whole, other, *job), jobs)
    return executor(label, partial(trajectory_of, other, data.points, rough=rough), solutions)


def _standardised_residuals(
    problem: Problem, data: PlotData, sizes: np.ndarray | None
) -> np.ndarray:
    """Return measured minus fitted, (quantities, rows), in standard deviations of the noise.

    Its `sizes` are by default the most likely ones. A censored value has no residual.
    """
    observation, fit = problem.observation, next(iter(data.fits.values()))
    residuals = observation.residuals(fit.at_rows(data.observed, problem.record))
    finite = np.abs(residuals) < 1e100
    if sizes is None:
        sizes = observation.estimate_from(np.where(finite, residuals, 0.0), problem.floor).sizes
    shown = np.where(finite & observation.exact.T, -residuals, np.nan)
    return shown / observation.assumed_sd(sizes)[:, None]


def _regressed(problem: Problem, data: PlotData, conclusion: Conclusion) -> Trajectory:
    """Return the laws on the networks' mean states, which is where they were regressed."""
    model, mean, (solution, laws, _) = data.model, data.network, conclusion.reported
    assert mean is not None
    states = np.array([mean.series[state] for state in model.states])
    values = equations.arguments(model, problem.conditions(solution.fit, mean.points), states)
    arguments, ones = dict(zip(model.argument_names, values, strict=True)), np.ones(len(mean.times))
    pairs = zip(model.unknowns, laws, strict=True)
    return Trajectory(mean.points, {u.name: evaluate(law, arguments) * ones for u, law in pairs})
