"""The figures of a population: measured against predicted, and the visual predictive check."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hode.core.data.trajectory import PERCENTILES
from hode.core.model.system import TIME
from hode.core.report.figures import style
from hode.core.report.figures.experiments import draw_agreement
from hode.core.report.figures.panel import drawable, frame
from hode.core.report.figures.style import Plot
from hode.core.report.plot_data import PlotData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DOTS = 2000


def of_population(data: PlotData) -> Iterator[Plot]:
    """Yield the figures."""
    caption = (
        "The measurements against the predictions for the typical subject, and against those by "
        "each subject's own values. Colours tell the subjects apart."
    )
    yield Plot("agreement", caption, partial(_agreement, data))
    low, _, high = PERCENTILES
    caption = (
        f"The visual predictive check. The lines are the {low}th, 50th and {high}th percentiles of "
        "the data, and should lie in the bands, which hold those of 95% of simulated studies. "
        "Values are corrected for each subject's doses and covariates, and stop at any limit."
    )
    yield Plot("predictive-check", caption, partial(_check, data))


def _agreement(data: PlotData) -> Figure:
    """Draw each quantity against its population and its individual predictions."""
    assert data.typical is not None
    figure = style.new_figure(0.5 + 2.7 * len(data.observed))
    rows = figure.subplots(len(data.observed), 2, squeeze=False, sharey="row")
    kinds = {"typical subject": data.typical, "individual": data.fits["equations"]}
    for column, (remark, trajectory) in zip(rows.T, kinds.items(), strict=True):
        draw_agreement(column, data, trajectory, remark)
    style.add_legend(figure)
    return figure


def _check(data: PlotData) -> Figure:
    """Draw each quantity's percentiles over time, on the bands of the simulated ones."""
    figure = style.new_figure(0.8 + 2.6 * len(data.checks))
    column = figure.subplots(len(data.checks), squeeze=False)[:, 0]
    for axes, one in zip(column, data.checks, strict=True):
        some = slice(None, None, 1 + len(one.times) // _MOST_DOTS)
        axes.plot(
            one.times[some], one.values[some], "o", ms=2, mew=0, color=style.FAINT, label="data"
        )
        for percentile, observed, *band in zip(
            PERCENTILES, one.observed, one.lower, one.upper, strict=True
        ):
            median = percentile == 50
            colour, name = (style.RED, "median") if median else (style.BLUE, "outer")
            look = style.BAND | {"color": colour, "label": f"simulated {name}"}
            axes.fill_between(one.centres, *drawable(np.array(band)), **look)
            axes.plot(
                one.centres,
                observed,
                "o-" if median else "o--",
                ms=3,
                lw=1.2,
                color=colour,
                label=name,
            )
        style.label_axis(axes.yaxis, data.labels, one.quantity, "corrected")
        style.label_axis(axes.xaxis, data.labels, TIME)
        shown = [one.lower.ravel(), one.upper.ravel(), np.percentile(one.values, [0.5, 99.5])]
        frame(axes, np.concatenate(shown), one.values)
    style.add_legend(figure)
    return figure
