"""Errors of finished fits: against the measurements and, in a synthetic study, the truth."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hode.core.data.field import Field, Fields
from hode.core.data.record import Record
from hode.core.fit import likelihood
from hode.core.fit.bands import Bands
from hode.core.fit.course import Course
from hode.core.report.scene import Scene

_SOLVER_ERROR = 1e-8  # so that a given initial value lies inside its band of no width


def against_data(scene: Scene, forecast: bool) -> dict[str, float]:
    """A score is NaN where there are no rows to score, or the forecast diverged before them."""
    parts = {"train": [(scene, scene.dataset.train)]}
    parts |= {"validation": _validating(scene)} if forecast else {}

    def rmse(kind: str, pairs: list[tuple[Scene, Record]]) -> float:
        errors = np.array([own.fits[kind].rmse(own.observed, record) for own, record in pairs])
        counts = [record.counts.sum() for _, record in pairs]
        with np.errstate(over="ignore"):
            return float(np.sqrt(np.average(errors**2, weights=counts))) if pairs else np.nan

    return {
        f"{'network_' * (kind == 'network')}{part}_rmse": rmse(kind, pairs)
        for kind in scene.fits
        for part, pairs in parts.items()
    }


def of_experiments(scene: Scene, entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The entries of a result, each with its error under the equations or else the network."""
    record, course = scene.dataset.train, next(iter(scene.fits.values()))
    predicted = course.at_rows(scene.observed, record)
    return [
        entry | {"train_rmse": likelihood.rmse(record.rows(rows), predicted[:, rows])}
        for entry, rows in zip(entries, record.slices, strict=True)
    ]


def _validating(scene: Scene) -> list[tuple[Scene, Record]]:
    pairs = [(scene, scene.dataset.validation)]
    pairs += [(scene.held_out, scene.held_out.dataset.train)] if scene.held_out else []
    return [(own, record) for own, record in pairs if len(record.times)]


def against_field(fields: Fields, solved: Field) -> dict[str, float]:
    """As `against_data`, over every variable and point."""
    end, count = len(fields.train.times), len(fields.whole.times)

    def squares(rows: slice) -> np.ndarray:
        misses = (
            values[rows] - fields.whole.arrays[n][rows] for n, values in solved.arrays.items()
        )
        return np.array([np.mean(own**2) if own.size else np.nan for own in misses])

    train, points = squares(slice(end)), math.prod(fields.train.shape)
    return {
        "train_rmse": float(np.sqrt(train.mean())),
        "validation_rmse": float(np.sqrt(squares(slice(end, count)).mean())),
        "neg_log_likelihood": float(points / 2 * np.sum(np.log(2 * np.pi * np.e * train + 1e-300))),
    }


def forecast_summary(scene: Scene) -> dict[str, Any]:
    other = scene.held_out
    courses = [*(other.fits.items() if other else ()), *scene.fits.items()]
    summary: dict[str, Any] = {
        "until": scene.dataset.until,
        "validation_rows": sum(len(record.times) for _, record in _validating(scene)),
        "diverged": {name: course.failure for name, course in courses if course.failure},
    }
    if other:
        summary["held_out"] = {
            "rows": len(other.dataset.train.times),
            "experiments": [one.name for one in other.dataset.train.experiments if one.name],
            "refitted": list(other.refitted),
        }
    return summary | ({"diverged_share": float(scene.bands.diverged.max())} if scene.bands else {})


def against_truth(scene: Scene) -> dict[str, Any]:
    """Each state's RMSE within the training window and past it."""
    truth, (first, last) = scene.truth, scene.window
    assert truth is not None
    states = [state for state in scene.model.states if state in truth.series]
    known = np.isfinite(next(iter(truth.series.values())))
    parts = {
        "train": (truth.times >= first) & (truth.times <= last),
        "validation": truth.times > last,
    }

    def rmse(course: Course, state: str, rows: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(np.sqrt(np.mean((course.series[state] - truth.series[state])[rows] ** 2)))

    def inside(bands: Bands, state: str, rows: np.ndarray) -> float:
        low, true, high = (c.series[state][rows] for c in (bands.lower, truth, bands.upper))
        margin = _SOLVER_ERROR * np.abs(true).max()
        return float(np.mean((low - margin <= true) & (true <= high + margin)))

    parts = {part: rows & known for part, rows in parts.items() if (rows & known).any()}
    covered = {}
    if bands := scene.bands:
        shares = {p: {s: inside(bands, s, rows) for s in states} for p, rows in parts.items()}
        covered = {"inside_band": shares}
    return covered | {
        name: {
            f"{part}_rmse": {state: rmse(course, state, rows) for state in states}
            for part, rows in parts.items()
        }
        for name, course in scene.fits.items()
    }
