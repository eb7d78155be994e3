"""Whether the measurements at the start of an experiment are possible under their noise."""

import numpy as np

from hode.core.config.load import Study
from hode.core.data.points import Points
from hode.core.data.record import Record
from hode.core.model import equations
from hode.core.model.noise import Proportional
from hode.core.model.parameters import ParameterSpace


def require_possible(study: Study, record: Record) -> None:
    """Check that proportional noise has no value to explain where the model must give 0."""
    model, rows = study.model, np.flatnonzero(record.times == record.starts[record.experiment])
    proportional = [j for j, kind in enumerate(model.noise) if isinstance(kind, Proportional)]
    if not (proportional and len(rows)):
        return
    names = tuple(one.name for one in record.experiments)
    space = ParameterSpace(model.shared, model.per_experiment, model.states, names)
    points = Points(record.experiments, record.experiment[rows], record.times[rows])
    at = points.conditions(model, space.filled(lambda estimate: estimate.guess or 1.0))
    given = equations.observe(model, at, equations.initial_state(model, at)).T
    impossible = (given == 0) & (np.abs(record.values[rows]) > 0) & (record.sides[rows] <= 0)
    if len(found := np.argwhere(impossible[:, proportional])):
        row, j = rows[found[0, 0]], proportional[found[0, 1]]
        line = "" if record.lines is None else f" on line {record.lines[row, j]:.0f}"
        cause = f"{model.observed[j].name} starts at 0, where proportional noise is 0 too"
        cause += f", but it measures {record.values[row, j]:g}{line}"
        raise study.document.error(("model", "noise"), f"{cause}; use combined, or data.ignore")
