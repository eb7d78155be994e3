"""The figure of the residuals: over time, against the fitted values, and as normal quantiles."""

from __future__ import annotations

from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from hode.core.model.system import TIME
from hode.core.report.figures import style
from hode.core.report.figures.experiments import dots_of
from hode.core.report.figures.panel import drawable, mark_outliers, near_measured
from hode.core.report.figures.style import Plot
from hode.core.report.plot_data import PlotData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_QUANTILES = 1000


def plot(data: PlotData) -> Plot:
    """Return the figure for the equations, or else for the network."""
    kind = next(iter(data.fits))
    caption = (
        f"The residuals of the {kind} (measured − fitted), in standard deviations of the noise. "
        "A trend or a funnel shows that the model or its noise is wrong."
    )
    if len(data.dataset.train.experiments) > 1:
        caption += " Colours tell the experiments apart."
    if data.dataset.train.set_aside.any():
        caption += " Crosses on the edge mark the outliers that were set aside."
    return Plot("residuals", caption, partial(_draw, data, kind))


def _normal_quantiles(count: int) -> np.ndarray:
    """Return where so many ordered normal values lie. SciPy would be slower, by its import."""
    return np.fromiter(map(NormalDist().inv_cdf, (np.arange(count) + 0.5) / max(count, 1)), float)


def _draw(data: PlotData, kind: str) -> Figure:
    """Draw a row of three panels for each observed quantity."""
    assert data.residuals is not None
    record, names, labels = data.dataset.train, data.observed, data.labels
    figure = style.new_figure(0.5 + 1.8 * len(names))
    rows = figure.subplots(len(names), 3, squeeze=False, sharey="row", width_ratios=[1.5, 1, 1])
    predicted, dots = drawable(data.fits[kind].at_rows(names, record)), dots_of(record)
    for name, row, fitted, residuals in zip(names, rows, predicted, data.residuals, strict=True):
        for axes, values in zip(row, (record.times, fitted), strict=False):
            axes.axhline(0, color=style.FAINT, lw=0.8, zorder=0)
            axes.scatter(values, residuals, **dots)
            axes.set_xmargin(0.04)
        ordered = np.sort(residuals[np.isfinite(residuals)])
        normal = _normal_quantiles(len(ordered))
        # Evenly along the axis, so that the tails keep all of their points.
        shown = np.unique(np.round(normal * _MOST_QUANTILES / 8), return_index=True)[1]
        row[2].plot(normal[shown], normal[shown], color=style.FAINT, lw=0.8)
        row[2].plot(normal[shown], ordered[shown], "o", ms=2.5, mew=0, color=style.INK)
        row[2].set(xlabel="normal quantile", xmargin=0.04)
        style.set_text(row[0].yaxis, f"residual of {labels.names.get(name, name)}")
        style.label_axis(row[0].xaxis, labels, TIME)
        style.label_axis(row[1].xaxis, labels, name, "fitted")
        near_measured(row[1], record.values[:, j := names.index(name)])
        beyond = np.copysign(np.inf, record.as_read[:, j] - fitted)
        for axes, values in zip(row, (record.times, fitted), strict=False):
            mark_outliers(axes, values, beyond, record.set_aside[:, j])
    figure.align_ylabels()
    return figure
