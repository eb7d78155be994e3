"""A finished run and a scenario, checked against each other. Nothing here imports JAX."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from hode.core.config.field_scenario import FieldScenario, resolve_field_scenario
from hode.core.config.load import DATA_FOLDER, to_yaml
from hode.core.config.scenario import Scenario, resolve_scenario
from hode.core.data.field import Field, FieldPlan
from hode.core.data.field_scenario import read_field_scenario
from hode.core.data.scenario import ScenarioExperiment, even_steps, read_scenario
from hode.core.data.selection import Contents
from hode.core.errors import InputError
from hode.core.findings.fit import Findings
from hode.core.pipeline.inputs import FieldInputs, Request, TableInputs, data_content, inputs_of_run
from hode.core.store import manifest
from hode.core.store.stored_run import StoredRun

Fitted = TypeVar("Fitted", TableInputs, FieldInputs)
Checked = TypeVar("Checked", Scenario, FieldScenario)


@dataclass(frozen=True)
class _Asked(Generic[Fitted, Checked]):
    """A finished run and a scenario for it."""

    run: StoredRun
    findings: Findings
    fitted: Fitted
    scenario: Checked
    table: Contents | None  # the scenario's own

    @cached_property
    def files(self) -> dict[str, bytes]:
        """What the prediction's run keeps: the scenario, its table, and a copy of the fit."""
        names = [manifest.MANIFEST, manifest.CONFIG, manifest.RESULT]
        if isinstance(self.fitted, FieldInputs):
            names += list(self.fitted.files) or [manifest.SIMULATED_FIELD]
        else:
            names += [manifest.EQUATIONS, *(self.fitted.files or [manifest.SIMULATED_TABLE])]
        files = {f"{manifest.SOURCE}/{name}": self.run.read(name) for name in names}
        content = self.scenario.section.model_dump(exclude_unset=True, exclude_none=True)
        if self.table is not None:
            content["data"]["file"] = self.scenario.study.copied(DATA_FOLDER)
            files |= zip(self.scenario.study.copies(DATA_FOLDER), self.table, strict=True)
        return files | {manifest.SCENARIO: to_yaml(content).encode()}


@dataclass(frozen=True)
class ScenarioInputs(_Asked[TableInputs, Scenario]):
    """All that a prediction of ODEs is made from."""

    experiments: Sequence[ScenarioExperiment]
    steps: Sequence[np.ndarray] | None  # the times of each experiment, if the scenario has a step


@dataclass(frozen=True)
class FieldScenarioInputs(_Asked[FieldInputs, FieldScenario]):
    """All that a prediction of a field is made from."""

    plans: Sequence[FieldPlan]


def read_scenario_inputs(run: StoredRun, request: Request) -> ScenarioInputs | FieldScenarioInputs:
    """Return the checked inputs of a prediction from a `run`."""
    findings, document = fit_to_predict_from(run), request.document
    fitted = inputs_of_run(run, findings)
    document.apply(request.overrides, request.implied)

    def own_table(scenario: Scenario | FieldScenario) -> Contents | None:
        place, count = scenario.section.alternative or 0, len(findings.alternatives)
        if place > count:
            raise document.error(("alternative",), f"the run lists {count or 'no'} alternatives")
        return (
            data_content(scenario.study, request.in_memory) if scenario.section.data.file else None
        )

    if isinstance(fitted, FieldInputs):
        if why := unsolvable(findings, fitted.fields[0].train):
            raise InputError(f"{run.folder} cannot be solved forward: {why}")
        checked = resolve_field_scenario(fitted.study, document)
        plans = read_field_scenario(checked, fitted.fields, own := own_table(checked))
        return FieldScenarioInputs(run, findings, fitted, checked, own, plans)
    scenario = resolve_scenario(fitted.study, document)
    table = fitted.table if (own := own_table(scenario)) is None else own
    scenario, experiments = read_scenario(scenario, fitted.study, fitted.dataset, table)
    steps = even_steps(scenario, experiments)
    return ScenarioInputs(run, findings, fitted, scenario, own, experiments, steps)


def fit_to_predict_from(run: StoredRun) -> Findings:
    """Return the findings of a run that has equations, or say why it has none."""
    findings, command = run.findings(), run.manifest().command
    if command == "predict":
        run.config()  # it names the run to use
    if not isinstance(findings, Findings) or findings.verdict is None:
        raise InputError(f"{run.folder} has no equations: it is a run of {command}. Use hode run")
    return findings


def unsolvable(findings: Findings, field: Field) -> str | None:
    """Return why the equations of a field cannot be solved forward in time, if they cannot."""
    if findings.implicit_equations:
        return "the field has no time" if field.steady else "an equation is implicit"
    return "an equation is ill posed forward in time" if findings.ill_posed else None
