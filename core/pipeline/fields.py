"""Every command on a field: its simulation, its discovery and its forecast."""

from collections.abc import Iterator
from functools import partial

from hode.core.config.load import Study
from hode.core.data.clock import Clock
from hode.core.data.field import Field, FieldDataset
from hode.core.data.grids import split
from hode.core.findings.fit import Findings, ForecastSummary, TruthComparison
from hode.core.findings.studies import Simulation
from hode.core.inference.pde_forecast import forecast_field
from hode.core.pipeline.artifacts import pack_field
from hode.core.pipeline.discovery import discover_in_field
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.fit_outputs import files_of_equations
from hode.core.pipeline.inputs import FieldInputs
from hode.core.pipeline.outputs import File, Outputs
from hode.core.pipeline.simulation import simulated_field
from hode.core.report import scores
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures import fields as figures
from hode.core.report.figures import front
from hode.core.report.recovery import field_recovery
from hode.core.store.manifest import SIMULATED_FIELD


def in_field(command: str, inputs: FieldInputs, executor: Executor) -> Outputs:
    """Return the outputs of a command."""
    study, fields = inputs.study, inputs.fields
    if command == "simulate":
        made = simulated_field(study, executor)
        simulation = Simulation(
            data=SIMULATED_FIELD, rows=len(made.times), observed=tuple(study.columns)
        )
        return Outputs(
            simulation,
            [figures.of_data(made, study.columns, AxisLabels.of(study, inputs.fields.timing))],
        )
    if inputs.table is None:
        fields = split(Clock(study), simulated_field(study, executor))
    findings = discover_in_field(study, fields.train, executor).updated(
        method=study.config.method, hidden=(), space=list(fields.train.space)
    )
    if study.field_truth:
        found = field_recovery(study.field_truth, findings, fields.train)
        findings = findings.updated(truth=TruthComparison(**found.fields_given()))
    return field_outputs(study, fields, findings, command != "discover", executor)


def field_outputs(
    study: Study, fields: FieldDataset, findings: Findings, forecast: bool, executor: Executor
) -> Outputs:
    """Return the outputs of discovered equations, which are solved if they are to `forecast`."""
    assert study.discovery is not None
    labels, solved = AxisLabels.of(study, fields.timing), None
    plots = [figures.of_data(fields.whole, study.discovery.variables, labels), front.plot(findings)]
    if forecast and findings.implicit_equations:
        why = "the field has no time" if fields.train.steady else "an equation is implicit"
        findings = findings.updated(forecast=ForecastSummary(limit=why))
    elif forecast:
        findings, solved = _forecast(study, fields, findings, executor)
        plots += figures.of_forecast(fields, solved, labels)
    return Outputs(findings, plots, _files(findings, solved))


def _forecast(
    study: Study, fields: FieldDataset, findings: Findings, executor: Executor
) -> tuple[Findings, Field]:
    """Return the findings with the forecast's scores, and the solved field."""
    assert study.discovery is not None
    solve = partial(forecast_field, study.discovery, findings.rates, fields)
    [found] = executor("Solving", solve, [study.config.extrapolate.boundary])
    solved, periodic, failures, limit = found
    summary = ForecastSummary(
        until=solved.times[-1],
        validation_rows=len(fields.whole.times) - len(fields.train.times),
        diverged={"equations": next(iter(failures.values()))} if failures else {},
        boundary={axis: "periodic" if axis in periodic else "measured" for axis in solved.space},
        limit=limit,
    )
    scored = scores.against_field(fields, solved).updated(**findings.scores.fields_given())
    return findings.updated(scores=scored, forecast=summary), solved


def _files(findings: Findings, solved: Field | None) -> Iterator[File]:
    """Yield the equations, and any forecast."""
    yield from files_of_equations(findings)
    if solved:
        yield "forecast.npz", pack_field(solved)
