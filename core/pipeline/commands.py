"""What each command computes. This is where JAX is first imported."""

from contextlib import closing
from dataclasses import replace
from functools import partial

from hode.core.analysis.conclusion import Conclusion
from hode.core.analysis.requested import with_requested
from hode.core.analysis.steady_state import unsettled
from hode.core.analysis.validation import Unseen, validated
from hode.core.config.load import Study
from hode.core.data.dataset import Dataset
from hode.core.data.nonmem import FIRST_RUN_IN
from hode.core.errors import ComputationError
from hode.core.findings.fit import Findings
from hode.core.findings.studies import Simulation
from hode.core.inference.forecast import trajectory_of
from hode.core.inference.problem import Problem
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.fit_outputs import fit_outputs, plot_of_data, plots_of_networks
from hode.core.pipeline.fitted import Fitted, stored_fit
from hode.core.pipeline.inputs import (
    FieldInputs,
    Inputs,
    TableInputs,
    as_discovered,
    inputs_of_run,
    with_run_in,
)
from hode.core.pipeline.outputs import Outputs
from hode.core.pipeline.pysr.engine import PySR
from hode.core.pipeline.simulation import simulated_table
from hode.core.pipeline.stages import Stages
from hode.core.pipeline.sweep import sweep_ranges
from hode.core.pipeline.trajectories import with_equations, with_networks
from hode.core.store.manifest import SIMULATED_TABLE
from hode.core.store.stored_run import StoredRun

_LONGER, _LONGEST_RUN_IN = 4, 400  # times as many doses before a steady state; and the most


def compute(command: str, inputs: Inputs, executor: Executor) -> Outputs:
    """Return the outputs of a command. Discovery is imported only where it is needed."""
    if isinstance(inputs, FieldInputs):
        from hode.core.pipeline.fields import in_field

        return in_field(command, inputs, executor)
    if command == "simulate":
        return _simulate(inputs.study, executor)
    with closing(PySR(inputs.study.config.distill.pysr, executor)) as pysr:
        if command == "sweep-ranges":
            return sweep_ranges(inputs, pysr, executor)
        return _fit(command, inputs, pysr, executor)


def outputs_again(run: StoredRun, findings: Findings, executor: Executor) -> Outputs:
    """Return the outputs of a finished fit, by solving what it stored."""
    inputs, forecast = inputs_of_run(run, findings), findings.forecast is not None
    study = inputs.study
    if isinstance(inputs, FieldInputs):
        from hode.core.pipeline.fields import field_outputs

        return field_outputs(study, inputs.fields, findings, forecast, executor)
    fitted = stored_fit(run, inputs, findings, members=True)
    data = with_networks(study, inputs.dataset, fitted, forecast, executor)
    data = with_equations(data, fitted, executor)
    return fit_outputs(study, plot_of_data(study, inputs.dataset), data, fitted, forecast)


def _simulate(study: Study, executor: Executor) -> Outputs:
    """Return the outputs of `simulate` on a table."""
    assert study.truth is not None
    dataset, observed = simulated_table(study, executor, to_fit=False), dict(study.model.observed)
    made = Simulation(data=SIMULATED_TABLE, rows=len(study.truth.times), observed=tuple(observed))
    return Outputs(made, [plot_of_data(study, dataset)])


def _fit(command: str, inputs: TableInputs, pysr: PySR, executor: Executor) -> Outputs:
    """Return the outputs of a command that fits. Figures are begun as soon as they can be."""
    study = inputs.study
    dataset = simulated_table(study, executor) if inputs.table is None else inputs.dataset
    if excused := dataset.excused:
        more = f" (and {len(excused) - 1} more)" if excused[1:] else ""
        executor.warn(f"passed over, since it lies outside of data.train: {excused[0][1]}{more}")
    whole, forecast = plot_of_data(study, dataset), command in ("extrapolate", "run")
    executor.renderer.start([whole])
    fitted = Fitted(Problem.of(study.model, dataset.train), None, None)
    if study.discovery:
        from hode.core.pipeline.discovery import discover_in_table

        conclusion = discover_in_table(study, fitted.problem, dataset, executor)
        found = as_discovered(replace(inputs, dataset=dataset), conclusion.findings)
        study, dataset = found.study, found.dataset
        fitted = Fitted(Problem.of(study.model, dataset.train), None, None)
        fitted = _concluded(study, dataset, fitted, conclusion, executor)
        data = with_networks(study, dataset, fitted, forecast, executor)
    else:
        size = 1 if command == "train" else study.config.ensemble.members
        stages = Stages(study, fitted.problem, size, pysr, executor)
        ensemble = stages.ensemble(to_distill := command not in ("train", "ensemble"))
        fitted = fitted._replace(ensemble=ensemble)
        data = with_networks(study, dataset, fitted, forecast, executor)
        if to_distill:
            executor.renderer.start(plots_of_networks(data, forecast))
            conclusion = stages.distill(ensemble)
            if longer := _with_longer_run_in(inputs, fitted.problem, conclusion):
                doses = longer.study.config.data.run_in
                executor.note(f"A steady state takes more doses, so the fit repeats with {doses}")
                return _fit(command, longer, pysr, executor)
            conclusion = conclusion.with_findings(run_in=study.config.data.run_in)
            fitted = _concluded(study, dataset, fitted, conclusion, executor)
    return fit_outputs(study, whole, with_equations(data, fitted, executor), fitted, forecast)


def _with_longer_run_in(
    inputs: TableInputs, problem: Problem, conclusion: Conclusion
) -> TableInputs | None:
    """Return the inputs with more doses before each steady state, if the fit reaches none."""
    doses = inputs.study.config.data.run_in or FIRST_RUN_IN
    solve = partial(trajectory_of, problem, solution=conclusion.reported.solution)
    if not (name := unsettled(problem, problem.record.experiments, doses, solve)):
        return None
    if _LONGER * doses > _LONGEST_RUN_IN:
        cause = f"{name} still changes after {doses} doses, so the fit reaches no steady state"
        raise ComputationError(f"{cause}; raise data.run_in, or bound the rate of elimination")
    return with_run_in(inputs, _LONGER * doses)


def _concluded(
    study: Study, dataset: Dataset, fitted: Fitted, conclusion: Conclusion, executor: Executor
) -> Fitted:
    """Return the fit with its validated conclusion, and the quantities and profiles asked for."""
    problem, profiled = conclusion.as_fitted(fitted.problem), study.config.uncertainty.profile
    unseen = Unseen(dataset.validation, dataset.ends, None)
    if study.held_out and dataset.held_out:
        unseen = unseen._replace(held_out=Problem.of(study.held_out.model, dataset.held_out.train))
    conclusion = validated(problem, conclusion, unseen, executor)
    return fitted.concluded(
        with_requested(problem, conclusion, study.source.derived, profiled, executor)
    )
