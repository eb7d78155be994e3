"""Errors of finished fits: against the measurements and, in a synthetic study, the truth."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from hode.core.analysis.bands import Bands
from hode.core.data.field import FieldDataset, Samples
from hode.core.data.record import Record
from hode.core.data.trajectory import Trajectory
from hode.core.findings.estimates import FittedExperiment
from hode.core.findings.fit import Findings, ForecastSummary, HeldOutSummary, TruthComparison
from hode.core.findings.systems import Scores
from hode.core.report.plot_data import PlotData

_SOLVER_ERROR = 1e-8  # so that a given initial value lies inside its band of no width


def with_scores(findings: Findings, data: PlotData, forecast: bool) -> Findings:
    """Return the findings with the errors of each fit, alternative and experiment."""
    scores = {}
    for kind in data.fits:
        prefix = "network_" if kind == "network" else ""
        scores[f"{prefix}train_rmse"] = data.fits[kind].rmse(data.observed, data.dataset.train)
        if forecast:
            scores[f"{prefix}validation_rmse"] = _validation_rmse(data, lambda d, k=kind: d.fits[k])
    findings = findings.updated(scores=Scores(**scores | findings.scores.fields_given()))
    if findings.experiments:
        findings = findings.updated(experiments=list(_of_experiments(data, findings)))
    if not forecast:
        return findings
    alternatives = list(findings.alternatives)
    for k, one in enumerate(alternatives[: len(data.alternatives)]):
        error = _validation_rmse(data, lambda own, k=k: own.alternatives[k])
        alternatives[k] = one.updated(scores=one.scores.updated(validation_rmse=error))
    return findings.updated(alternatives=alternatives, forecast=_forecast_summary(data))


def _validating(data: PlotData) -> list[tuple[PlotData, Record]]:
    """Return the records that validate a fit: the later rows, and any held-out record."""
    pairs = [(data, data.dataset.validation)]
    pairs += [(data.held_out, data.held_out.dataset.train)] if data.held_out else []
    return [(own, record) for own, record in pairs if len(record.times)]


def _validation_rmse(data: PlotData, pick: Callable[..., Trajectory]) -> float:
    """Return the RMSE of one trajectory; NaN if there are no rows, or it diverged before them."""
    pairs = _validating(data)
    errors = np.array([pick(own).rmse(own.observed, record) for own, record in pairs])
    counts = [record.counts.sum() for _, record in pairs]
    with np.errstate(over="ignore"):
        return float(np.sqrt(np.average(errors**2, weights=counts))) if pairs else np.nan


def _of_experiments(data: PlotData, findings: Findings) -> Iterator[FittedExperiment]:
    """Yield each experiment with its error under the equations, or else the network."""
    record, trajectory = data.dataset.train, next(iter(data.fits.values()))
    predicted = trajectory.at_rows(data.observed, record)
    for entry, rows in zip(findings.experiments, record.slices, strict=True):
        yield entry.updated(train_rmse=record.rows(rows).rmse(predicted[:, rows]))


def _forecast_summary(data: PlotData) -> ForecastSummary:
    """Return how far the forecast went, and what validated it."""
    other = data.held_out
    trajectories = [*(other.fits.items() if other else ()), *data.fits.items()]
    held_out = None
    if other:
        record = other.dataset.train
        names = tuple(one.name for one in record.experiments if one.name)
        held_out = HeldOutSummary(
            rows=len(record.times), experiments=names, refitted=tuple(other.refitted)
        )
    return ForecastSummary(
        until=data.dataset.until,
        validation_rows=sum(len(record.times) for _, record in _validating(data)),
        diverged={name: one.failure for name, one in trajectories if one.failure},
        held_out=held_out,
        diverged_share=data.bands.diverged.max() if data.bands else None,
    )


def against_fields(
    fields: Sequence[FieldDataset], misses: Sequence[Mapping[str, Samples]]
) -> Scores:
    """Return the errors of each experiment's solved field, over the measurements that count."""
    sums = np.zeros((2, 2, len(misses[0])))  # of training and validation: squares and counts
    for data, own in zip(fields, misses, strict=True):
        end = np.inf if data.whole is data.train else data.train.times[-1]
        for part, span in enumerate([(-np.inf, end), (np.nextafter(end, np.inf), np.inf)]):
            for j, samples in enumerate(own.values()):
                values = samples.between(*span).values
                sums[part, :, j] += np.nansum(values**2), np.count_nonzero(~np.isnan(values))
    with np.errstate(invalid="ignore"):
        train, validation = np.where(np.isinf(sums[:, 0]), np.nan, sums[:, 0] / sums[:, 1])
    return Scores(
        train_rmse=np.sqrt(train.mean()),
        validation_rmse=np.sqrt(validation.mean()),
        neg_log_likelihood=sums[0, 1] / 2 @ np.log(2 * math.pi * math.e * train + 1e-300),
    )


def against_truth(data: PlotData) -> TruthComparison:
    """Return each state's RMSE within the training window and past it."""
    truth, (first, last) = data.truth, data.window
    assert truth is not None
    states = [state for state in data.model.states if state in truth.series]
    known = np.isfinite(next(iter(truth.series.values())))
    parts = {
        "train": (truth.times >= first) & (truth.times <= last),
        "validation": truth.times > last,
    }

    def rmse(trajectory: Trajectory, state: str, rows: np.ndarray) -> float:
        misses = (trajectory.series[state] - truth.series[state])[rows]
        with np.errstate(over="ignore"):
            return float(np.sqrt(np.mean(misses**2)))

    def inside(bands: Bands, state: str, rows: np.ndarray) -> float:
        low, true, high = (c.series[state][rows] for c in (bands.lower, truth, bands.upper))
        margin = _SOLVER_ERROR * np.abs(true).max()
        return float(np.mean((low - margin <= true) & (true <= high + margin)))

    parts = {part: rows & known for part, rows in parts.items() if (rows & known).any()}
    found = {
        name: {f"{p}_rmse": {s: rmse(fit, s, rows) for s in states} for p, rows in parts.items()}
        for name, fit in data.fits.items()
    }
    if bands := data.bands:
        found["inside_band"] = {
            part: {s: inside(bands, s, rows) for s in states} for part, rows in parts.items()
        }
    return TruthComparison.model_validate(found)
