"""The experiments and times of a scenario, from its own table or from the fitted one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hode.core.config.load import Study
from hode.core.config.scenario import Scenario, with_constants
from hode.core.config.sections.data import DataSection
from hode.core.config.steps import decimal_steps
from hode.core.data.clock import ROUNDING, Clock
from hode.core.data.dataset import Dataset, in_experiment, table_rows
from hode.core.data.experiments import ExperimentRows, read_experiments
from hode.core.data.held_out import on_same_clock
from hode.core.data.record import Experiment
from hode.core.data.selection import Contents, key_of
from hode.core.data.table import Wanted, read_table
from hode.core.errors import InputError

MAX_PREDICTED_ROWS = 200_000


class ScenarioExperiment(NamedTuple):
    """One experiment of a scenario."""

    experiment: Experiment
    first: float  # the time of its first row
    last: float
    table_times: np.ndarray  # of its rows in the table


def read_scenario(
    scenario: Scenario, fitted: Study, dataset: Dataset, content: Contents | None
) -> tuple[Scenario, list[ScenarioExperiment]]:
    """Return the scenario as its table allows it, and its experiments.

    `content` is the scenario's own table if it names one, and else the fitted one, if any.
    """
    section, own_table = scenario.section, bool(scenario.section.data.file)
    clock = Clock(scenario.study, dataset.timing)
    first, last = (
        clock.read(("time", part), text) if (text := getattr(section.time, part)) else None
        for part in ("start", "stop")
    )
    start_by = first if first is not None and (scenario.resets or own_table) else np.inf
    restarted = set(scenario.resets) == set(fitted.model.states)  # so no earlier time matters
    if content is None:  # truth made the data, so a table of one time serves to lay out the doses
        content = [f"t\n{float(dataset.train.starts[0])!r}\n".encode()]
        study = _without_table(scenario.study)
    elif own_table:
        scenario = _within_table(scenario, dataset, content)
        study = _unmeasured(scenario.study)
    else:
        study = scenario.study
    rows = on_same_clock(table_rows(study, content), dataset.timing)
    assert rows.times is not None
    trained = {
        one.name: (None if one.run_in else one.start, end)  # a run-in goes with its doses
        for one, end in zip(dataset.train.experiments, dataset.ends, strict=True)
    }
    as_fitted, planned = not section.data.model_fields_set, []
    for found in read_experiments(study, rows, start_by):
        experiment, end = found.experiment, float(rows.times[found.rows[-1]])
        if as_fitted and experiment.name not in trained:
            continue  # it was held out
        if as_fitted:
            fitted_start, end = trained[experiment.name]
            start = experiment.start if fitted_start is None else fitted_start
            experiment = replace(experiment, start=min(start, start_by))
        if restarted:
            experiment = replace(experiment, start=start_by)
        plan = ScenarioExperiment(
            experiment,
            experiment.start + experiment.run_in if first is None else first,
            end if last is None else last,
            rows.times[found.rows],
        )
        _check_times(study, plan, found, own_table)
        planned.append(plan)
    return scenario, planned


def even_steps(
    scenario: Scenario, planned: Sequence[ScenarioExperiment]
) -> list[np.ndarray] | None:
    """Return the times of each experiment's rows, or None if the scenario gives no step."""
    if not (step := scenario.section.time.step):
        return None
    counts = [(plan.last - plan.first) / step + 1 + ROUNDING for plan in planned]
    if sum(counts) > MAX_PREDICTED_ROWS + 1:
        cause = f"that makes {sum(counts):,.0f} rows"
        cause += f", and at most {MAX_PREDICTED_ROWS:,} are allowed"
        raise scenario.study.document.error(("time", "step"), cause)
    pairs = zip(planned, counts, strict=True)
    return [
        np.maximum(decimal_steps(one.first, step, int(count)), one.first) for one, count in pairs
    ]


def _unmeasured(study: Study) -> Study:
    """Return the study for a table that needs no measurement."""
    data = study.config.data.model_copy(
        update={"sd": None, "censored": None, "ignore": {}, "train": None}
    )
    return replace(
        study,
        config=study.config.model_copy(update={"data": data}),
        source=replace(study.source, model=replace(study.model, observed=(), noise=())),
        discovery=study.discovery and replace(study.discovery, measured=()),
    )


def _without_table(study: Study) -> Study:
    """Return the study for a table that holds only a time, which no column may be asked of."""
    study = _unmeasured(study)
    if study.columns:
        name = study.columns[0]
        cause = f"the column {name} needs a table in data.file"
        raise study.document.error(key_of(study, name), cause)
    config = study.config.model_copy(update={"data": DataSection()})
    return replace(study, config=config, data_paths=(Path("truth.csv"),))


def _within_table(scenario: Scenario, dataset: Dataset, content: Contents) -> Scenario:
    """Return the scenario without the fitted keys and covariates that its own table lacks."""
    study, stated = scenario.study, scenario.section.data.model_fields_set
    data, common = study.config.data, dataset.train.common
    assert study.data_path is not None
    constant = {data.column_of(name): name for name in study.model.covariates if name in common}
    optional = [*constant, *data.where, data.experiment or "", data.long.name if data.long else ""]
    unstated = {key: None for key in ("sheet", "encoding") if key not in stated}
    wanted = Wanted(data.time_columns, [*filter(None, optional)])
    try:
        table = read_table(study.data_path, content[0], wanted, data.model_copy(update=unstated))
    except InputError as error:
        raise study.document.error(("data", "file"), str(error)) from None
    present = table.columns
    inherited = unstated | {
        "where": {column: values for column, values in data.where.items() if column in present},
        "experiment": data.experiment if data.experiment in present else None,
        "long": data.long if data.long and data.long.name in present else None,
    }
    data = data.model_copy(update={key: x for key, x in inherited.items() if key not in stated})
    absent = {
        name: common[name]
        for column, name in constant.items()
        if column not in present and not data.long
    }
    config = study.config.model_copy(update={"data": data})
    source = with_constants(study.source, absent)
    return scenario._replace(study=replace(study, config=config, source=source))


def _check_times(
    study: Study, plan: ScenarioExperiment, found: ExperimentRows, own_table: bool
) -> None:
    """Check that the rows follow the start, and that every input is known until their end."""
    (experiment, first, last, _), error = plan, study.document.error
    where = in_experiment(experiment)
    if first < experiment.start:
        cause = f"the initial values hold at t = {experiment.start:g}{where}"
        raise error(("time", "start"), f"{cause}; to start earlier, give initial values too")
    if last <= first:
        raise error(("time", "stop"), f"it must lie after the start, t = {first:g}{where}")
    signals = dict(zip(study.model.exogenous, experiment.exogenous, strict=True))
    for name, end in found.known_until.items():
        signal = signals[name]
        stays = own_table and not signal.pieces[1:].any()  # a step holds until the next one
        if signal.times[0] > experiment.start or (end < last and not stays):
            cause = f"the input {name} is known from t = {signal.times[0]:g} to {end:g}{where}"
            cause += f", and is needed from {experiment.start:g} to {last:g}"
            hint = "give a table of it in data.file, or a constant under parameters"
            raise error(("time",), f"{cause}; {hint}")
