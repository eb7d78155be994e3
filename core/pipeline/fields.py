"""Every command on a field: its simulation, its discovery and its forecast."""

import json
from functools import partial
from typing import Any

from hode.core.config.load import Study
from hode.core.data.clock import Clock
from hode.core.data.field import Field, Fields
from hode.core.data.grids import split
from hode.core.discover.pdes import discover_field
from hode.core.discover.projection import project
from hode.core.dynamics.synthetic import simulate_field
from hode.core.pipeline.artifacts import pack_field
from hode.core.pipeline.discovery import discovered, of_front
from hode.core.pipeline.inputs import FieldInputs
from hode.core.pipeline.outputs import Shown
from hode.core.pipeline.workers import Workers
from hode.core.report import scores
from hode.core.report.figures import fields as figures
from hode.core.report.recovery import field_recovery

SIMULATED = "simulated.npz"


def in_field(command: str, inputs: FieldInputs, workers: Workers) -> Shown:
    study, fields = inputs.study, inputs.fields
    discovery = study.discovery
    assert discovery is not None
    if command == "simulate" or inputs.table is None:
        made = _simulated(study, workers)
        fields = split(Clock(study), made)
        if command == "simulate":
            result = {"data": SIMULATED, "rows": len(made.times), "observed": study.columns}
            return Shown(result, [figures.of_data(made, study.columns, None)])

    def search() -> bytes:
        return json.dumps(
            discover_field(discovery, fields.train, study.config.seed, workers)
        ).encode()

    data = [*fields.train.axes.values(), *fields.train.arrays.values()]
    result = json.loads(discovered(study, data, "equations.json", search, workers))
    result |= {"method": study.config.method, "hidden": [], "space": list(fields.train.space)}
    if study.field_truth:
        result["truth"] = field_recovery(study.field_truth, result, fields.train)
    by_solution = discovery.by_paper and discovery.breeding.error == "solution"
    measure = "distance from the solution" if by_solution else "residual"
    measure += " on held-out parts" * (not discovery.by_paper)
    drawings = [
        figures.of_data(fields.whole, discovery.variables, fields.origin),
        of_front(result, measure, workers),
    ]
    shown = Shown(result, drawings)
    if command != "discover":
        _forecast(study, fields, shown, workers)
    return shown


def _simulated(study: Study, workers: Workers) -> Field:
    assert study.field_truth is not None
    make = partial(simulate_field, study.field_truth, study.columns)
    [field] = workers("Simulating", make, [study.config.seed])
    workers.run.write(SIMULATED, pack_field(field))
    return field


def _forecast(study: Study, fields: Fields, shown: Shown, workers: Workers) -> None:
    result: dict[str, Any] = shown.result
    assert study.discovery is not None
    if "implicit" in result:
        why = "the field has no time" if fields.train.steady else "an equation is implicit"
        result["forecast"] = {"limit": why}
        return
    solve = partial(project, study.discovery, result["equations"], fields)
    [(solved, periodic, failures, limit)] = workers(
        "Solving", solve, [study.config.extrapolate.boundary]
    )
    workers.run.write("forecast.npz", pack_field(solved))
    result["scores"] = scores.against_field(fields, solved) | result["scores"]
    result["forecast"] = {
        "until": float(solved.times[-1]),
        "validation_rows": len(fields.whole.times) - len(fields.train.times),
        "diverged": {"equations": next(iter(failures.values()))} if failures else {},
        "boundary": {axis: "periodic" if axis in periodic else "measured" for axis in solved.space},
    } | ({"limit": limit} if limit else {})
    shown.drawings.extend(figures.of_forecast(fields, solved))
