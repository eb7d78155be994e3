"""A finished run and a scenario, checked against each other. Nothing here imports JAX."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hode.core.config.load import DATA_FOLDER, to_yaml
from hode.core.config.scenario import Scenario, resolve_scenario
from hode.core.data.scenario import ScenarioExperiment, even_steps, read_scenario
from hode.core.data.selection import Contents
from hode.core.errors import InputError
from hode.core.findings.fit import Findings
from hode.core.pipeline.inputs import Request, TableInputs, data_content, inputs_of_run
from hode.core.store import manifest
from hode.core.store.stored_run import StoredRun


@dataclass(frozen=True)
class ScenarioInputs:
    """All that a prediction is made from."""

    run: StoredRun
    findings: Findings
    fitted: TableInputs
    scenario: Scenario
    experiments: Sequence[ScenarioExperiment]
    steps: Sequence[np.ndarray] | None  # the times of each experiment, if the scenario has a step
    table: Contents | None  # the scenario's own

    @cached_property
    def files(self) -> dict[str, bytes]:
        """What the prediction's run keeps: the scenario, its table, and a copy of the fit."""
        names = [manifest.MANIFEST, manifest.CONFIG, manifest.RESULT, manifest.EQUATIONS]
        names += list(self.fitted.files) or [manifest.SIMULATED_TABLE]
        files = {f"{manifest.SOURCE}/{name}": self.run.read(name) for name in names}
        content = self.scenario.section.model_dump(exclude_unset=True, exclude_none=True)
        if self.table is not None:
            content["data"]["file"] = self.scenario.study.copied(DATA_FOLDER)
            files |= zip(self.scenario.study.copies(DATA_FOLDER), self.table, strict=True)
        return files | {manifest.SCENARIO: to_yaml(content).encode()}


def read_scenario_inputs(run: StoredRun, request: Request) -> ScenarioInputs:
    """Return the checked inputs of a prediction from a `run`."""
    findings, document = fit_to_predict_from(run), request.document
    fitted = inputs_of_run(run, findings)
    assert isinstance(fitted, TableInputs)
    document.apply(request.overrides, request.implied)
    scenario = resolve_scenario(fitted.study, document)
    if (scenario.section.alternative or 0) > (count := len(findings.alternatives)):
        raise document.error(("alternative",), f"the run lists {count or 'no'} alternatives")
    own = data_content(scenario.study, request.in_memory) if scenario.section.data.file else None
    table = fitted.table if own is None else own
    scenario, experiments = read_scenario(scenario, fitted.study, fitted.dataset, table)
    steps = even_steps(scenario, experiments)
    return ScenarioInputs(run, findings, fitted, scenario, experiments, steps, own)


def fit_to_predict_from(run: StoredRun) -> Findings:
    """Return the findings of a run that has ODEs, or say why it has none."""
    findings, command = run.findings(), run.manifest().command
    if command == "predict":
        run.config()  # it names the run to use
    if not isinstance(findings, Findings) or findings.verdict is None:
        raise InputError(f"{run.folder} has no equations: it is a run of {command}. Use hode run")
    if findings.space:
        cause = "predict is for ODEs; to forecast a field, set extrapolate.until"
        raise InputError(f"{run.folder}: {cause}")
    return findings
