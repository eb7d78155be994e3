"""Tables as CSV, at full precision. A value that is not finite is an empty cell."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from hode.core.analysis.bands import Bands
from hode.core.data.field import Field
from hode.core.data.numbers import to_number
from hode.core.data.points import Points
from hode.core.data.trajectory import LawCurve, Trajectory
from hode.core.expression.text import to_text
from hode.core.findings.estimates import DerivedValue, FittedValue
from hode.core.findings.fit import Findings, MemberRegression
from hode.core.findings.studies import SweepRow
from hode.core.findings.systems import EquationSystem
from hode.core.model.system import TIME
from hode.core.report.plot_data import PlotData
from hode.core.report.sliding import CellOutcome
from hode.core.report.systems import equations_of
from hode.core.report.text_tables import values_of

_FORMULA_SIGNS = ("=", "+", "-", "@")


def to_csv(
    times: np.ndarray, series: Mapping[str, np.ndarray], labels: Sequence[str] | None = None
) -> str:
    """Return series against time. `labels` name each row's experiment."""
    header = [_unused(TIME, series), *series]
    rows = np.column_stack([times, *series.values()]).tolist()
    if labels is None:
        return _write(header, rows)
    labelled = ([label, *row] for label, row in zip(labels, rows, strict=True))
    return _write([_unused("experiment", series), *header], labelled)


def trajectory_tables(data: PlotData) -> dict[str, str]:
    """Return a table for each member, each fit and each edge of the bands, by name."""
    trajectories = {f"member-{index:03d}": one for index, one in data.members.items()}
    if data.bands:
        trajectories |= {"lower": data.bands.lower, "upper": data.bands.upper}
    if data.typical:
        trajectories["typical"] = data.typical
    found = {}
    for name, one in (trajectories | data.fits).items():
        labels = _labels(one) if one.points.experiments[0].name else None
        found[name] = to_csv(one.times, one.series, labels)
    others = trajectory_tables(data.held_out) if data.held_out else {}
    return found | {f"validation/{name}": table for name, table in others.items()}


def prediction(
    solved: Trajectory, bands: Bands | None, rows: Points, individual: Trajectory | None = None
) -> str:
    """Return `prediction.csv`. In a population, `individual` is by the subjects' own values."""
    central, sides = solved.at(rows), [bands.lower.at(rows), bands.upper.at(rows)] if bands else []
    own = individual and individual.at(rows)
    columns: dict[str, Any] = {TIME: central.times.tolist()}
    if len(central.points.experiments) > 1:
        columns[_unused("experiment", central.series)] = _labels(central)
    for name, values in central.series.items():
        edges = [side.series[name] for side in sides] or [np.full(len(values), np.nan)] * 2
        columns[name] = values.tolist()
        for suffix, edge in zip(("lower", "upper"), edges, strict=True):
            columns[_unused(f"{name}_{suffix}", central.series)] = edge.tolist()
        if own:
            columns[_unused(f"{name}_individual", central.series)] = own.series[name].tolist()
    return _write(list(columns), zip(*columns.values(), strict=True))


def field_prediction(solved: Mapping[str, Sequence[Field]]) -> str:
    """Return `prediction.csv` from each experiment's field and the edges of its band."""
    rows: list[list[Any]] = []
    for label, (central, *sides) in solved.items():
        places = np.meshgrid(*central.axes.values(), indexing="ij")
        columns = dict(zip(central.axes, places, strict=True))
        for name, values in central.arrays.items():
            columns[name] = values
            for suffix, side in zip(("lower", "upper"), sides, strict=True):
                columns[_unused(f"{name}_{suffix}", central.arrays)] = side.arrays[name]
        named = [as_cell(label)] if len(solved) > 1 else []
        numbers = np.column_stack([x.ravel() for x in columns.values()]).tolist()
        rows += ([time, *named, *others] for time, *others in numbers)
    header = [_unused("experiment", columns)] if len(solved) > 1 else []
    return _write([TIME, *header, *list(columns)[1:]], rows)


def laws(curves: Sequence[LawCurve]) -> str:
    """Return the curves of the figure of the laws."""
    rows = []
    for one in curves:
        covered = (one.grid >= one.covered[0]) & (one.grid <= one.covered[1])
        numbers = np.column_stack(
            [one.grid, one.values, *(one.band or [np.nan * one.grid] * 2), covered]
        )
        rows += [[as_cell(one.unknown), as_cell(one.argument), *row] for row in numbers.tolist()]
    return _write(["unknown", "argument", "at", "value", "lower", "upper", "covered"], rows)


def experiments(findings: Findings) -> str:
    """Return each experiment's covariates, values and RMSE."""
    rows = []
    for entry in findings.experiments:
        row: list[tuple[str, Any]] = [
            ("experiment", as_cell(entry.name)),
            *([] if entry.subject is None else [("subject", as_cell(entry.subject))]),
            *entry.covariates.items(),
        ]
        values: dict[str, FittedValue | DerivedValue] = {**values_of(entry), **entry.derived}
        for name, own in values.items():
            row.append((name, own.value))
            if own.stderr is not None:
                row.append((f"stderr of {name}", own.stderr))
        rows.append([*row, ("train_rmse", entry.train_rmse)])
    return _write([name for name, _ in rows[0]], ([value for _, value in row] for row in rows))


def coefficients(per_member: Mapping[str, MemberRegression]) -> str:
    """Return the terms of regression on each member."""
    rows = (
        [name, to_text(row.term), row.frequency, row.mean, row.std]
        for name, table in per_member.items()
        for row in table.terms
    )
    return _write(["unknown", "term", "frequency", "mean", "std"], rows)


def front(findings: Findings) -> str:
    """Return the Pareto front."""
    rows = ([one.complexity, one.error, _equations(findings, one)] for one in findings.front)
    return _write(["complexity", "error", "equations"], rows)


def pareto_set(findings: Findings) -> str:
    """Return the last population's first level, in each run of the evolution."""
    rows = []
    for run, evolved in enumerate(findings.evolution, 1):
        for entry in evolved.pareto_set:
            own = {f"{key} of {v}": x for v, pair in entry.objectives.items() for key, x in pair}
            rows.append({"run": run} | own | {"equations": _equations(findings, entry)})
    return _write(list(rows[0]), (list(row.values()) for row in rows))


def sliding(outcomes: Sequence[CellOutcome]) -> str:
    """Return the sliding error of every forecast of a sweep."""
    header = ["window", "noise", "draw", "forecast", "state"]
    header += ["t", "rmse", "accumulated_rmse", "status"]
    rows = (
        [c.window, c.noise, c.draw, kind, name, t, rmse, total, "ok" if rmse >= 0 else "diverged"]
        for c, forecasts in outcomes
        for kind, scored in forecasts.items()
        for name, curve in scored.curves.items()
        for t, rmse, total in np.column_stack([*curve, curve.accumulated]).tolist()
    )
    return _write(header, rows)


def summary(entries: Sequence[SweepRow]) -> str:
    """Return the counts and the median errors of a sweep."""
    counts = [key for key, value in entries[0].to_dict().items() if not isinstance(value, dict)]
    rows: list[list[Any]] = []
    for entry in entries:
        totals: list[list[Any]] = [
            [kind, entry.diverged[kind], name, total]
            for kind, by_name in entry.accumulated_rmse.items()
            for name, total in by_name.items()
        ]
        own = [getattr(entry, key) for key in counts]
        rows += [[*own, *rest] for rest in totals or [[None] * 4]]
    return _write([*counts, "forecast", "diverged", "state", "accumulated_rmse"], rows)


def as_label(cell: str) -> str:
    """Return the label that a cell of these tables holds."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_SIGNS) else cell


def as_cell(label: str) -> str:
    """Return a label as a cell that no spreadsheet takes for a formula."""
    return f"'{label}" if label.startswith(_FORMULA_SIGNS) and to_number(label) is None else label


def _labels(trajectory: Trajectory) -> list[str]:
    """Return the experiment of each point."""
    names = [as_cell(one.name) for one in trajectory.points.experiments]
    return [names[index] for index in trajectory.points.experiment]


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    """Return a column's name, lengthened if one of the user's quantities has it."""
    return _unused(f"{name}_", taken) if name in taken else name


def _equations(findings: Findings, system: EquationSystem) -> str:
    """Return a system in one cell."""
    lines = equations_of(system, None, bool(findings.space))
    return "; ".join(f"{one.left_text} = {to_text(one.right)}" for one in lines)


def _write(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return CSV. Text starts with a name, a bare term, 0 or a quote, and so is no formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, float):
            return repr(float(value)).removesuffix(".0") if math.isfinite(value) else ""
        return value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *(map(cell, row) for row in rows)])
    return text.getvalue()
