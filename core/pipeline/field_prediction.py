"""`predict` for a field: the equations of a finished run, solved from a new initial field."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hode.core.config.discovery import Edge
from hode.core.config.resolve_discovery import config_edges
from hode.core.data.clock import ROUNDING
from hode.core.data.field import Field, FieldPlan
from hode.core.expression.tree import names
from hode.core.findings.studies import PredictionFindings
from hode.core.inference.pde_domain import PdeDomain
from hode.core.inference.pde_forecast import fitting_domain
from hode.core.inference.pde_prediction import (
    Equations,
    PdePrediction,
    Variations,
    fitting_walls,
    predict_field,
    variations_of,
)
from hode.core.pipeline.executor import Executor
from hode.core.pipeline.fields import DRAWN, filtered
from hode.core.pipeline.outputs import Outputs
from hode.core.pipeline.scenario_inputs import FieldScenarioInputs
from hode.core.report import tables
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures import fields as figures
from hode.core.report.figures.style import Plot
from hode.core.report.text_tables import weight_text
from hode.core.report.wording import verdict_caveats
from hode.core.smoothing.filtered_field import FilteredField
from hode.core.store.manifest import PREDICTION, SCENARIO

_BEYOND = 0.1  # of the range that a variable covered


def field_prediction_outputs(asked: FieldScenarioInputs, executor: Executor) -> Outputs:
    """Return a prediction, and write its table."""
    findings, study, place = asked.findings, asked.fitted.study, asked.scenario.section.alternative
    assert study.discovery is not None and findings.verdict is not None
    equations = (findings.alternatives[place - 1] if place else findings).rates
    variations = Variations() if place else variations_of(study.discovery, findings)
    notes, solved = list(verdict_caveats(findings)), []
    if place:
        weight = weight_text(findings.alternatives[place - 1].weight)
        notes.append(f"Alternative {place} holds {weight} of the weight, and has no bands.")
    elif findings.covariances is None:
        notes.append("The run has no errors for its coefficients, so there are no bands.")
    edges, obstacle, assumed = _as_fitted(asked, equations, executor)
    for plan in asked.plans:
        domain = _domain(asked, plan, edges, obstacle, executor)
        plan = _within_the_data(asked, plan, domain.needs(equations))
        solved.append(predict_field(domain, plan, equations, variations, executor))
    notes += [*assumed, *_beyond_the_data(asked, equations, solved)]
    labelled = {plan.name: one[:3] for plan, one in zip(asked.plans, solved, strict=True)}
    executor.run.write(PREDICTION, tables.field_prediction(labelled))
    draws, plots = len(variations.numbers) + len(variations.rivals), list[Plot]()
    labels = AxisLabels.of(study, asked.fitted.fields[0].timing)
    for k, (field, lower, upper, *_) in enumerate(solved[:DRAWN]):
        widths = Field(field.axes, {n: x - lower.arrays[n] for n, x in upper.arrays.items()})
        plots += figures.of_prediction(field, widths if draws else None, labels, k)
    prediction = PredictionFindings(
        source=findings.run,
        scenario=asked.files[SCENARIO].decode(),
        data=PREDICTION,
        rows=sum(int(np.prod(one.field.shape)) for one in solved),
        verdict=findings.verdict,
        alternative=place,
        draws=draws,
        diverged=next((one.failure for one in solved if one.failure), None),
        diverged_share=max(one.diverged_share for one in solved),
        notes=tuple(notes),
    )
    return Outputs(prediction, plots)


def _as_fitted(
    asked: FieldScenarioInputs, equations: Equations, executor: Executor
) -> tuple[dict[str, Edge], bool, list[str]]:
    """Return the kind of each edge, whether gaps are obstacles, and notes on what was assumed.

    What the scenario does not state is as the first fitted experiment shows it. A new solution
    cannot follow the edges of the old one, so it gets walls there.
    """
    study, fields, stated = asked.fitted.study, asked.fitted.fields[0], asked.scenario.edges
    assert study.discovery is not None
    train = filtered(study, fields.train, executor)
    fit = partial(fitting_domain, study.discovery, equations, train, fields.train.times)
    [(domain, _)] = executor("Solving", fit, [config_edges(study.document, study.config)])
    edges, notes = domain.edges | dict(stated), []
    unknown = [a for a, kind in edges.items() if kind == "measured" and a not in stated]
    if unknown and domain.obstacle is None and not all(plan.is_record for plan in asked.plans):
        if not (walls := fitting_walls(domain, equations, fields.train.times, unknown)):
            cause = f"say what holds at the ends of {' and '.join(unknown)}, since neither fixed"
            cause += " nor insulated walls reproduce the fitted data"
            raise asked.scenario.study.document.error(("boundary",), cause)
        listed = " and ".join(f"{kind} in {axis}" for axis, kind in walls.items())
        notes.append(f"The edges are taken as {listed}, which reproduces the fitted data.")
        edges |= walls
    return edges, domain.obstacle is not None, notes


def _domain(
    asked: FieldScenarioInputs,
    plan: FieldPlan,
    edges: dict[str, Edge],
    has_obstacle: bool,
    executor: Executor,
) -> PdeDomain:
    """Return the domain of one plan, or say which measurements it lacks."""
    study, error = asked.fitted.study, asked.scenario.study.document.error
    assert study.discovery is not None
    field = (
        filtered(study, plan.field, executor)
        if plan.is_record
        else FilteredField(plan.field, {}, executor)
    )
    obstacle = field.never_measured if has_obstacle and field.never_measured.any() else None
    domain = PdeDomain(study.discovery, field, edges, obstacle, plan.initial)
    if not plan.is_record and (rims := " and ".join(domain.needs({}))):
        cause = f"a new initial field needs measurements of {rims}, from a file of its own times"
        raise error(("initial",) if plan.initial else ("data", "file"), cause)
    return domain


def _within_the_data(asked: FieldScenarioInputs, plan: FieldPlan, needs: list[str]) -> FieldPlan:
    """Return a plan that ends with the measurements that it `needs`, unless it states its end."""
    first, last = plan.field.times[[0, -1]]
    margin = ROUNDING * (last - first)
    times = plan.times[plan.times <= last + margin] if needs else plan.times
    cut = len(times) < len(plan.times) and (asked.scenario.section.time.stop or len(times) < 2)
    if cut or (needs and plan.origin < first - margin):
        cause = f"it needs measurements of {' and '.join(needs)}"
        cause += f", and those run from t = {first:g} to {last:g}"
        raise asked.scenario.study.document.error(("time",), cause)
    return plan._replace(times=times)


def _beyond_the_data(
    asked: FieldScenarioInputs, equations: Equations, solved: list[PdePrediction]
) -> Iterator[str]:
    """Say where a variable that stands in an equation leaves the range of the fitted data."""
    used = {name for tree in equations.values() for name in names(tree)}
    for name in (name for name in solved[0].field.arrays if name in used):
        fitted = [one.train.samples(name).values for one in asked.fitted.fields]
        low, high = min(map(np.nanmin, fitted)), max(map(np.nanmax, fitted))
        margin = _BEYOND * (high - low)
        each = (one.field.arrays[name] for one in solved)
        if any(np.any((x < low - margin) | (x > high + margin)) for x in each):
            yield f"{name} leaves the range that the data covered, from {low:.3g} to {high:.3g}."
