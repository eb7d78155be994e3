"""Every command on a field: its simulation, its discovery and its forecast."""

from collections.abc import Iterator, Sequence
from functools import partial

from hode.core.analysis.field_noise_description import describe_field_noise
from hode.core.config.load import Study
from hode.core.config.resolve_discovery import config_edges
from hode.core.data.clock import Clock
from hode.core.data.field import Field, FieldDataset
from hode.core.data.grids import split
from hode.core.findings.fit import Findings, ForecastSummary, TruthComparison
from hode.core.findings.studies import Simulation
from hode.core.inference.pde_forecast import PdeForecast, forecast_field
from hode.core.model.noise import NoiseModel
from hode.core.pipeline.artifacts import pack_field
from hode.core.pipeline.discovery import discover_in_fields
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.fit_outputs import files_of_equations
from hode.core.pipeline.inputs import FieldInputs
from hode.core.pipeline.outputs import File, Outputs
from hode.core.pipeline.scenario_inputs import unsolvable
from hode.core.pipeline.simulation import simulated_field
from hode.core.report import scores
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures import fields as figures
from hode.core.report.figures import front
from hode.core.report.recovery import field_recovery
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.solvers.method_of_lines import TOO_STIFF
from hode.core.store.manifest import SIMULATED_FIELD

DRAWN = 3  # experiments, unless the config names them


def in_field(command: str, inputs: FieldInputs, executor: Executor) -> Outputs:
    """Return the outputs of a command."""
    study, fields = inputs.study, inputs.fields
    if command == "simulate":
        made = simulated_field(study, executor)
        simulation = Simulation(
            data=SIMULATED_FIELD, rows=len(made.times), observed=tuple(study.columns)
        )
        labels = AxisLabels.of(study, fields[0].timing)
        return Outputs(
            simulation, [figures.of_data(FieldDataset(made, made), study.columns, labels)]
        )
    if inputs.table is None:
        fields = (split(Clock(study), simulated_field(study, executor)),)
    trained = [filtered(study, one.train, executor) for one in fields]
    findings = discover_in_fields(study, trained, executor).updated(
        method=study.config.method,
        hidden=(),
        space=list(fields[0].train.space),
        **describe_field_noise(_noise_kinds(study), fields, trained),
    )
    if study.field_truth:
        found = field_recovery(study.field_truth, findings, trained[0].completed)
        findings = findings.updated(truth=TruthComparison(**found.fields_given()))
    return field_outputs(study, fields, findings, command != "discover", executor, trained)


def filtered(study: Study, field: Field, executor: Executor) -> FilteredField:
    """Return a field of a study, completed and filtered."""
    return FilteredField(field, _noise_kinds(study), executor)


def _noise_kinds(study: Study) -> dict[str, NoiseModel]:
    """Return the noise model of each measured state."""
    return dict(zip(dict(study.model.observed), study.model.noise, strict=True))


def field_outputs(
    study: Study,
    fields: Sequence[FieldDataset],
    findings: Findings,
    forecast: bool,
    executor: Executor,
    trained: Sequence[FilteredField] = (),
) -> Outputs:
    """Return the outputs of discovered equations, which are solved if they are to `forecast`.

    `trained` are the training windows, if they are filtered already.
    """
    assert study.discovery is not None
    labels, named = AxisLabels.of(study, fields[0].timing), study.config.figures.experiments
    drawn = [k for k, one in enumerate(fields) if {one.name, "all"} & {*named}]
    drawn = drawn or list(range(len(fields))[:DRAWN])
    plots = [figures.of_data(fields[k], study.discovery.variables, labels, k) for k in drawn]
    plots.append(front.plot(findings))
    solved: list[PdeForecast] = []
    if forecast and (why := unsolvable(findings, fields[0].train)):
        findings = findings.updated(forecast=ForecastSummary(limit=why))
    elif forecast:
        trained = trained or [filtered(study, one.train, executor) for one in fields]
        solved = list(map(partial(_forecast, study, findings, executor), fields, trained))
        findings = _with_forecast(findings, fields, solved)
        for k in drawn:
            plots += figures.of_forecast(fields[k], solved[k].field, solved[k].misses, labels, k)
    return Outputs(findings, plots, _files(findings, solved))


def _forecast(
    study: Study, findings: Findings, executor: Executor, fields: FieldDataset, train: FilteredField
) -> PdeForecast:
    """Return the solved field of one experiment."""
    assert study.discovery is not None
    whole = train if fields.whole is fields.train else filtered(study, fields.whole, executor)
    solve = partial(
        forecast_field, study.discovery, findings.rates, train, whole, fields.until or 0
    )
    return executor("Solving", solve, [config_edges(study.document, study.config)])[0]


def _with_forecast(
    findings: Findings, fields: Sequence[FieldDataset], solved: Sequence[PdeForecast]
) -> Findings:
    """Return the findings with the forecast's scores, and with the verdict that it leaves."""
    failures = [why for one in solved for why in one.failures.values()]
    summary = ForecastSummary(
        until=max(one.field.times[-1] for one in solved),
        validation_rows=sum(len(one.whole.times) - len(one.train.times) for one in fields),
        diverged={"equations": failures[0]} if failures else {},
        boundary={
            axis: " or ".join(dict.fromkeys(one.edges[axis] for one in solved))
            for axis in solved[0].edges
        },
        limit=next((one.limit for one in solved if one.limit), None),
    )
    scored = scores.against_fields(fields, [one.misses for one in solved])
    findings = findings.updated(
        scores=scored.updated(**findings.scores.fields_given()), forecast=summary
    )
    within = (one.failures.get("train") for one in solved)
    if findings.verdict == "determined" and any(x and TOO_STIFF not in x for x in within):
        doubt = "The equations fit the derivatives, but their solution diverges within the data."
        return findings.updated(verdict="ambiguous", reasons=(doubt,))
    if findings.verdict in ("determined", "ambiguous") and any(x.misses_later for x in solved):
        misfit = "The equations follow the training window, but clearly miss the times after it."
        others = findings.reasons if findings.verdict == "ambiguous" else ()
        return findings.updated(verdict="approximate", reasons=(misfit, *others))
    return findings


def _files(findings: Findings, solved: Sequence[PdeForecast]) -> Iterator[File]:
    """Yield the equations, and any forecast of each experiment."""
    yield from files_of_equations(findings)
    for k, one in enumerate(solved):
        yield f"forecast{figures.suffix_of(k)}.npz", pack_field(one.field)
