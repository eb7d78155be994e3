"""Figures of a sweep: accumulated errors, and how often the equations were recovered."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from hode.core.findings.studies import SweepFindings, SweepRow
from hode.core.model.system import TIME
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures import style
from hode.core.report.sliding import CellOutcome, ErrorCurve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DASHES = ("-", "--", "-.", ":")


def plots(
    findings: SweepFindings, outcomes: Sequence[CellOutcome], labels: AxisLabels, synthetic: bool
) -> Iterator[style.Plot]:
    """Yield a figure for each kind of forecast, and one of the recovery."""
    against, first = "the true states" if synthetic else "the measurements", findings.summary[0]
    for kind in dict.fromkeys(kind for outcome in outcomes for kind in outcome.forecasts):
        caption = (
            f"The forecast of the {kind} against {against}: the RMSE in a window of "
            f"{findings.points} points, summed as the window slides. "
            "A dot marks the end of training."
        )
        caption += " Bold lines are medians over the draws." if first.draws > 1 else ""
        yield style.Plot(
            f"sliding-{kind}", caption, partial(_errors, findings, outcomes, labels, kind)
        )
    if first.draws > 1 and first.recovered is not None:
        caption = "The share of the noise draws in which the true equations were recovered."
        yield style.Plot("recovery", caption, partial(_recovery, findings.summary))


def _level(noise: float | None) -> str:
    """Return a noise level as a title."""
    return "" if noise is None else f"{100 * noise:g}% noise"


def _errors(
    findings: SweepFindings, every: Sequence[CellOutcome], labels: AxisLabels, kind: str
) -> Figure:
    """Draw the accumulated errors, with a row for each quantity and a column for each noise."""
    outcomes = [outcome for outcome in every if kind in outcome.forecasts]
    names = list(outcomes[0].forecasts[kind].curves)
    levels = list(dict.fromkeys(cell.noise for cell in findings.cells))
    windows = list(dict.fromkeys(cell.window for cell in findings.cells))
    figure = style.new_figure(
        max(1.1 + 1.45 * len(names), 3.2), max(style.WIDTH, 2.2 * len(levels))
    )
    panels = figure.subplots(len(names), len(levels), squeeze=False, sharex=True, sharey="row")
    for row, name in zip(panels, names, strict=True):
        style.set_text(row[0].yaxis, labels.text(name, "hidden" if name in findings.hidden else ""))
        for axes, noise in zip(row, levels, strict=True):
            style.set_logarithmic(axes.yaxis, nonpositive="mask")
            axes.minorticks_off()
            for window, colour, dashes in zip(windows, cycle(style.COLOURS), cycle(_DASHES)):
                draws = [o for o in outcomes if (o.cell.window, o.cell.noise) == (window, noise)]
                if draws:
                    _draws(axes, draws, kind, name, {"color": colour, "ls": dashes})
    for top, bottom, noise in zip(panels[0], panels[-1], levels, strict=True):
        top.set_title(_level(noise))
        style.label_axis(bottom.xaxis, labels, TIME)
    figure.supylabel("accumulated RMSE", fontsize="medium")
    style.add_legend(figure)
    return figure


def _draws(axes: Axes, draws: Sequence[CellOutcome], kind: str, name: str, look: dict) -> None:
    """Draw each draw of one window, and their median."""
    curves = [draw.forecasts[kind].curves[name] for draw in draws]
    for curve in curves:
        if len(curves) > 1:
            axes.plot(curve.times, curve.accumulated, color=look["color"], lw=0.5, alpha=0.35)
        _mark_divergence(axes, curve, look["color"])
    times, window = curves[0].times, draws[0].cell.window
    median = np.median([np.nan_to_num(c.accumulated, nan=np.inf) for c in curves], axis=0)
    median[np.isinf(median)] = np.nan
    axes.plot(times, median, lw=1.5, label=f"trained until t = {window:g}", **look)
    axes.plot(window, np.interp(window, times, median, np.nan), "o", ms=3.5, color=look["color"])


def _mark_divergence(axes: Axes, curve: ErrorCurve, colour: str) -> None:
    """Put a cross where a forecast diverged."""
    alive = np.isfinite(curve.rmse)
    if alive.any() and not alive.all():
        axes.plot(curve.times[alive][-1], curve.accumulated[alive][-1], "x", ms=5, color=colour)
        axes.plot([], [], "x", ms=5, color=style.INK, label="diverged")


def _recovery(summary: Sequence[SweepRow]) -> Figure:
    """Draw the share of draws that were recovered, by window and noise."""
    figure = style.new_figure(3.0)
    axes = figure.subplots()
    levels, windows = (
        dict.fromkeys(r.noise for r in summary),
        dict.fromkeys(r.window for r in summary),
    )
    width = 0.8 / len(levels)
    for index, (noise, colour) in enumerate(zip(levels, cycle(style.COLOURS))):
        rows = [row for row in summary if row.noise == noise]
        places = np.arange(len(rows)) - 0.4 + (index + 0.5) * width
        shares = [100 * (row.recovered or 0) / row.draws for row in rows]
        bars = axes.bar(places, shares, 0.9 * width, color=colour, label=_level(noise))
        axes.bar_label(bars, [f"{row.recovered}/{row.draws}" for row in rows], fontsize=8)
    axes.set_xticks(range(len(windows)), [f"{window:g}" for window in windows])
    axes.set(xlabel="end of the training window", ylabel="recovered (%)", ylim=(0, 108))
    style.add_legend(figure)
    return figure
