"""The input summary of `hode check`: how a config and its data were read. It imports no JAX."""

import json
from typing import Any

import numpy as np

from hode.core.config.load import Study
from hode.core.data.dataset import Dataset
from hode.core.expression.text import to_text
from hode.core.model.system import Unknown, Vocabulary
from hode.core.pipeline.inputs import FieldInputs, Inputs, Request, TableInputs, read_inputs
from hode.core.pipeline.sweep_plan import plan_cells
from hode.core.store.files import to_json

_FIRST_ROWS = 5  # of a table, that are shown


def check(request: Request) -> dict[str, Any]:
    """Check a config with its data, and any sweep that it sets. Return how they were read."""
    inputs = read_inputs(request)
    sweep = inputs.study.config.sweep
    if isinstance(inputs, TableInputs) and (sweep.windows or sweep.noise or sweep.points):
        plan_cells(inputs)
    return json.loads(to_json(describe_inputs(inputs)))


def describe_inputs(inputs: Inputs) -> dict[str, Any]:
    """Return the input summary: how the config and the data were read."""
    study, discovery = inputs.study, inputs.study.discovery
    ready = "run" if study.config.model or discovery else "simulate"
    described: dict[str, Any] = {
        "name": study.name,
        "method": study.config.method,
        "ready_to": ready,
    }
    if discovery:
        described["discover"] = {
            "equations_for": list(discovery.whole.rates),
            "hidden": ["as many as the data call for"]
            if discovery.may_hide
            else list(discovery.hidden),
            "tokens": [
                *discovery.vocabulary.families,
                *dict(discovery.user_tokens),
                *_own_motifs(discovery.vocabulary),
            ],
            "external": list(discovery.external),
            "measured": list(discovery.measured),
        }
    if isinstance(inputs, FieldInputs):
        return described | {"field": _describe_field(inputs)}
    return described | _describe_table(inputs)


def _describe_field(inputs: FieldInputs) -> dict[str, Any]:
    """Return the summary of a field: its file, axes, ranges and training window.

    All but the names of the experiments are the first one's.
    """
    study, first = inputs.study, inputs.fields[0]
    train, whole = first.train, first.whole
    each = {name: whole.samples(name) for name in whole.names}
    return {
        "file": study.data_path and str(study.data_path),
        "time_unit": first.timing.unit,
        "origin": first.timing.since,
        "axes": {
            axis: {
                "points": len(x),
                "range": [x[0], x[-1]],
                "even": bool(np.allclose(np.diff(x), x[1] - x[0], 1e-3, 0)),
            }
            for axis, x in whole.axes.items()
        },
        "ranges": {name: [np.nanmin(x.values), np.nanmax(x.values)] for name, x in each.items()},
        "points": {
            name: {
                "layout": "scattered"
                if x.scattered
                else "own"
                if name in whole.off_grid
                else "grid",
                "measured": int(np.count_nonzero(~np.isnan(x.values))),
                "missing": int(np.count_nonzero(np.isnan(x.values))),
            }
            for name, x in each.items()
        },
        "experiments": [one.name for one in inputs.fields if one.name],
        "train": None if train.steady else [train.times[0], train.times[-1]],
        "until": first.until,
    }


def _describe_table(inputs: TableInputs) -> dict[str, Any]:
    """Return the summary of a model and of the records that it is fitted to and tested on."""
    study, dataset, model = inputs.study, inputs.dataset, inputs.study.model
    described = {
        "equations": dict(zip(model.states, map(to_text, model.equations), strict=True)),
        "initial": dict(zip(model.states, map(to_text, model.initial), strict=True)),
        "hidden": list(model.hidden_states),
        "unknown": {unknown.name: list(unknown.arguments) for unknown in model.unknowns},
        "stated": {unknown.name: _stated(unknown) for unknown in model.unknowns},
        "fixed": dict(model.fixed),
        "estimated": {
            e.name: {"guess": e.guess, "min": e.lower, "max": e.upper} for e in model.declared
        },
        "per_experiment": [e.name for e in model.per_experiment if e in model.declared],
        "population": {effect.of: effect.distribution for effect in model.effects},
        "noise": ", ".join(dict.fromkeys(noise.name for noise in model.noise)),
        "data": _describe_record(study, dataset),
    }
    if study.held_out and dataset.held_out:
        described["validation"] = _describe_record(study.held_out, dataset.held_out)
    return described


def _stated(unknown: Unknown) -> list[str]:
    """Return in words what the user has stated about an unknown: sign, zeros and tokens."""
    signs = {0: [], 1: ["never negative"], -1: ["never positive"]}
    zeros = (f"zero when {group[0]} is" for group in unknown.vocabulary.zeros)
    return [*signs[unknown.sign], *zeros, *(f"token {x}" for x in _own_motifs(unknown.vocabulary))]


def _own_motifs(vocabulary: Vocabulary) -> list[str]:
    """Return the user's tokens with free constants, which are shown as #0, #1 and so on."""
    return [f"{to_text(motif)} with each # fitted" for motif in vocabulary.own_motifs]


def _describe_record(study: Study, dataset: Dataset) -> dict[str, Any]:
    """Return the summary of a record: its quantities, exogenous values, doses and first rows."""
    model, train, observed = study.model, dataset.train, {}
    for j, (name, formula) in enumerate(model.observed):
        values = train.series(j)[1]
        observed[name] = {
            "formula": to_text(formula),
            "train": len(values),
            "validation": int(dataset.validation.counts[j]),
            "stated_sd": j in train.stated,
            "censored": int(np.count_nonzero(train.sides[:, j])),
            "increment": name in model.increments,
        }
        if study.data_path and len(values):
            own = dataset.layout["columns"][name]
            column = ", ".join(
                study.config.data.columns_of(name) if study.config.data.long else own
            )
            observed[name] |= {"column": column, "range": [min(values), max(values)]}
    levels = [
        np.concatenate([one.exogenous[k].pieces[0] for one in train.experiments])
        for k in range(len(model.exogenous))
    ]
    ranges = {name: [x.min(), x.max()] for name, x in zip(model.exogenous, levels, strict=True)}
    doses, first = [], len(model.exogenous) - len(model.doses)
    for k, dose in enumerate(model.doses):
        times = np.concatenate([one.boluses[k][0] for one in train.experiments])
        rises = (
            np.diff(one.exogenous[first + k].pieces[0], prepend=0) > 0 for one in train.experiments
        )
        infusions = int(sum(map(np.sum, rises)))
        lag = {"lag": to_text(dose.lag)} if dose.delayed else {}
        doses.append({"state": dose.state, "boluses": len(times), "infusions": infusions} | lag)
    names = [one.name for one in train.experiments]
    shown = range(min(_FIRST_ROWS, len(train.times)) if study.data_path else 0)
    return {
        "file": study.data_path and str(study.data_path),
        "files": list(map(str, study.data_paths)),
        "layout": dataset.layout,
        "time_unit": dataset.timing.unit,
        "origin": dataset.timing.since,
        "start": train.starts[0],
        "train": [train.times.min(), train.times.max()],
        "until": dataset.until,
        "observed": observed,
        "experiments": list(filter(None, names)),
        "covariates": {name: ranges[name] for name in model.covariates},
        "inputs": {name: ranges[name] for name in model.inputs},
        "doses": doses,
        "first_rows": [
            {
                "experiment": names[train.experiment[k]],
                "t": round(float(train.times[k]), 15),
                "censored": [*train.sides[k]],
                "values": [*train.values[k]],
            }
            for k in shown
        ],
    }
