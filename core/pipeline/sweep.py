"""`sweep-ranges`: the stages of a fit for each training window, noise level and draw."""

from dataclasses import replace
from functools import partial

import numpy as np

from hode.core.data.dataset import Dataset, with_window
from hode.core.data.points import Points, locate
from hode.core.data.trajectory import Trajectory
from hode.core.errors import ComputationError
from hode.core.findings.studies import SweepCell, SweepFindings
from hode.core.inference.forecast import trajectory_of
from hode.core.inference.problem import Problem
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.inputs import TableInputs
from hode.core.pipeline.outputs import Outputs
from hode.core.pipeline.pysr.engine import PySR, PySRError
from hode.core.pipeline.simulation import simulated_table
from hode.core.pipeline.stages import Stages, distill_all, train_all
from hode.core.pipeline.sweep_plan import Cell, plan_cells, window_points
from hode.core.report import sliding, tables
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures.sweep import plots
from hode.core.report.recovery import recovery
from hode.core.report.truth import true_trajectory
from hode.core.store.files import to_json
from hode.core.store.manifest import RESULT


def sweep_ranges(inputs: TableInputs, pysr: PySR, executor: Executor) -> Outputs:
    """Return the outputs of a sweep. Where there are other processes, the cells run there."""
    cells, points, study = plan_cells(inputs), window_points(inputs), inputs.study
    fits = [_prepare(inputs, cells, number, pysr, executor) for number in range(len(cells))]
    members = len(cells) * study.config.ensemble.members
    with executor.with_processes(members if len(cells) > 1 else 1) as spread:
        if spread.remote:
            stages, with_equations = [stages for _, stages in fits], study.config.sweep.equations
            train_all(stages, with_equations, spread)
            distill_all(stages if with_equations else [], spread)
    outcomes = [_score(cell, *fits.pop(0), points) for cell in cells]
    if all(outcome.cell.failed and not outcome.forecasts for outcome in outcomes):
        raise ComputationError(f"every cell failed; the first: {outcomes[0].cell.failed}")
    findings = SweepFindings(
        method=study.config.method,
        hidden=study.model.hidden_states,
        points=points,
        summary=tuple(sliding.summarise(outcomes)),
        cells=tuple(outcome.cell for outcome in outcomes),
    )
    labels = AxisLabels.of(study, inputs.dataset.timing, inputs.dataset.titles)
    files = {
        "sliding.csv": tables.sliding(outcomes),
        "summary.csv": tables.summary(findings.summary),
    }
    return Outputs(
        findings, list(plots(findings, outcomes, labels, bool(study.truth))), files.items()
    )


def _prepare(
    inputs: TableInputs, cells: list[Cell], index: int, pysr: PySR, executor: Executor
) -> tuple[Dataset, Stages]:
    """Return one cell's data, and its stages."""
    (study, window, noise, _), folder = cells[index], f"cells/{index + 1:03d}/"
    level = f", {100 * noise:g}% noise" if noise is not None else ""
    dataset = inputs.dataset if noise is None else simulated_table(study, executor, folder)
    heading = f"Cell {index + 1} of {len(cells)} (window {window:g}{level}): "
    problem = Problem.of(study.model, with_window(study, dataset, (), window).train)
    size, own = study.config.ensemble.members, replace(executor, heading=heading)
    return dataset, Stages(study, problem, size, pysr, own, folder)


def _score(cell: Cell, dataset: Dataset, stages: Stages, points: int) -> sliding.CellOutcome:
    """Return the errors of one cell's forecasts, after computing whatever is still missing."""
    study, config, problem = cell.study, cell.study.config, stages.problem
    executor, folder = stages.executor, stages.folder
    grid = Points.of(problem.record.experiments, [np.unique(own.times) for own in dataset.whole])
    truth = true_trajectory(study.model, study.truth, grid) if study.truth else None
    reference, forecasts = _reference(problem, dataset, grid, truth), {}
    found = SweepCell(
        window=cell.window,
        noise=cell.noise,
        draw=cell.draw,
        seed=config.seed,
        folder=folder.rstrip("/"),
    )
    try:
        ensemble = stages.ensemble(config.sweep.equations)
        solutions = [member.checked.solution for member in ensemble.members.values()]
        solved = executor("Forecasting", partial(trajectory_of, ensemble.problem, grid), solutions)
        members = [sliding.score(trajectory, reference, points) for trajectory in solved]
        kind = "network" if study.model.unknowns else "equations"
        forecasts[kind] = sliding.median_member(members, reference)
        if config.sweep.equations:
            findings, reported, *_ = stages.distill(ensemble)
            executor.run.write(folder + RESULT, to_json(findings.to_dict()))
            forecast = trajectory_of(problem, grid, reported.solution)
            forecasts["equations"] = sliding.score(forecast, reference, points)
            found = found.updated(
                verdict=findings.verdict, rates=findings.rates, laws=findings.laws
            )
            if study.truth and truth:
                found = found.updated(**recovery(study.truth, findings, truth).fields_given())
    except PySRError:
        raise
    except ComputationError as error:
        executor.warn(str(error))
        found = found.updated(failed=str(error))
    return sliding.CellOutcome.of(found, forecasts)


def _reference(
    problem: Problem, dataset: Dataset, grid: Points, truth: Trajectory | None
) -> sliding.ReferenceSeries:
    """Return the true states where they are known, and else the measurements."""
    model = problem.model
    observed = [quantity.name for quantity in model.observed]
    whole, series = dataset.whole, {}
    order = np.argsort(whole.times, kind="stable")  # the experiments side by side
    for j, name in enumerate(observed):
        rows = order[whole.measured[order, j]]
        places = locate(grid, whole.experiment[rows], whole.times[rows])
        series[name] = places, whole.values[rows, j]
    if truth:
        every = np.arange(len(grid.time))
        series |= {n: (every, v) for n, v in truth.series.items() if np.isfinite(v).all()}
    return {name: series[name] for name in (*model.states, *observed) if name in series}
