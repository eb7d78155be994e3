"""The outputs of a fit to a table: its findings with their scores, its figures and its files."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hode.core.analysis.estimates import describe_values
from hode.core.config.load import Study
from hode.core.data.dataset import Dataset, with_window
from hode.core.data.points import Points
from hode.core.findings.fit import Findings, MemberSummary
from hode.core.inference.ensemble import Ensemble
from hode.core.pipeline.fitted import Fitted
from hode.core.pipeline.outputs import File, Outputs
from hode.core.report import scores, script, tables, tex
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures import (
    coefficients,
    experiments,
    front,
    laws,
    population,
    profiles,
    residuals,
    time_series,
    training,
)
from hode.core.report.figures.style import Plot
from hode.core.report.plot_data import PlotData
from hode.core.report.recovery import recovery
from hode.core.report.truth import true_laws, true_trajectory


def plot_of_data(study: Study, dataset: Dataset) -> Plot:
    """Return the figure of the whole record, and of the truth behind it."""
    model, truth, whole, trajectory = study.model, study.truth, dataset.whole, None
    labels = AxisLabels.of(study, dataset.timing, dataset.titles)
    if len(whole.experiments) > 1:
        return experiments.of_data(PlotData(model, dataset, labels))
    if truth:
        times = np.union1d(np.linspace(whole.starts[0], whole.ends[0], 1000), truth.times)
        trajectory = true_trajectory(model, truth, Points.of(whole.experiments, [times]))
    uncut = with_window(study, dataset, (), dataset.train.ends[0])
    return time_series.of_data(PlotData(model, uncut, labels, trajectory))


def plots_of_networks(data: PlotData, forecast: bool) -> Iterator[Plot]:
    """Yield the figures that the equations will not change, so they mark no outliers."""
    train = data.dataset.train
    as_read = train.without(np.zeros_like(train.set_aside))
    data = replace(data, dataset=replace(data.dataset, train=as_read))
    yield from training.of_members(data)
    yield from time_series.of_networks(data, forecast)


def fit_outputs(
    study: Study, whole: Plot, data: PlotData, fitted: Fitted, forecast: bool
) -> Outputs:
    """Return the outputs. `whole` is the figure of the data."""
    findings = scores.with_scores(_findings(study, data, fitted), data, forecast)
    plots = [whole, *laws.of_laws(data)]
    if findings.front:
        plots.append(front.plot(findings))
    plots += [
        *time_series.of_equations(data, forecast),
    ]
    plots += population.of_population(data) if data.typical else experiments.of_fit(data)
    plots += [residuals.plot(data), *profiles.of_profiles(findings, data.labels)]
    plots += plots_of_networks(data, forecast)
    if findings.per_member:
        true = true_laws(study.model, study.truth) if study.truth else {}
        plots.append(coefficients.plot(data, findings.per_member, true))
    return Outputs(findings, plots, _files(study, data, fitted, findings))


def files_of_equations(findings: Findings) -> Iterator[File]:
    """Yield the equations as LaTeX, and any Pareto front as tables."""
    yield "equations.tex", tex.as_document(findings)
    if findings.front:
        yield "front.csv", tables.front(findings)
    if findings.evolution:
        yield "pareto-set.csv", tables.pareto_set(findings)


def _findings(study: Study, data: PlotData, fitted: Fitted) -> Findings:
    """Return the findings of the conclusion or else the closest member, with what surrounds it."""
    (problem, ensemble, conclusion), model = fitted, study.model
    if conclusion:
        findings = conclusion.findings
        if study.source.written:
            written = study.written.with_laws(model, conclusion.reported.laws)
            findings = findings.updated(written=written)
    else:
        assert ensemble is not None
        findings = describe_values(problem, ensemble.members[fitted.closest].fit)
    findings = findings.updated(method=study.config.method, hidden=model.hidden_states)
    if ensemble:
        findings = findings.updated(fixed=dict(model.fixed), members=list(_members(ensemble)))
    if study.truth and data.truth:
        found = recovery(study.truth, findings, data.truth).fields_given() if conclusion else {}
        findings = findings.updated(truth=scores.against_truth(data).updated(**found))
    return findings


def _members(ensemble: Ensemble) -> Iterator[MemberSummary]:
    """Yield each member's error, or why it was dropped."""
    for index in sorted({*ensemble.members, *ensemble.dropped}):
        if index in ensemble.dropped:
            yield MemberSummary(index=index, dropped=ensemble.dropped[index])
        else:
            yield MemberSummary(index=index, train_rmse=ensemble.members[index].checked.rmse)


def _files(study: Study, data: PlotData, fitted: Fitted, findings: Findings) -> Iterator[File]:
    """Yield the tables and the exported equations."""
    for name, table in tables.trajectory_tables(data).items():
        yield f"trajectories/{name}.csv", table
    if findings.experiments:
        yield "experiments.csv", tables.experiments(findings)
    if findings.per_member:
        yield "coefficients.csv", tables.coefficients(findings.per_member)
    if data.laws:
        yield "laws.csv", tables.laws(data.laws)
    if conclusion := fitted.conclusion:
        yield from files_of_equations(findings)
        yield "equations.py", script.as_script(study.written, fitted.problem, conclusion, data.even)
