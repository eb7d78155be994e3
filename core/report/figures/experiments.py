"""Figures that hold all experiments at once."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from hode.core.data.record import Record
from hode.core.data.trajectory import Trajectory
from hode.core.model.system import TIME
from hode.core.report.figures import style
from hode.core.report.figures.panel import (
    drawable,
    input_curve,
    mark_limits,
    mark_outliers,
    near_measured,
)
from hode.core.report.figures.style import Plot
from hode.core.report.plot_data import PlotData

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DRAWN = 100
_MOST_VECTOR_DOTS = 5000


def of_data(data: PlotData) -> Plot:
    """Return the figure of the measurements."""
    count = len(data.dataset.whole.experiments)
    drawn = count if "all" in data.labels.experiments else min(count, _MOST_DRAWN)
    some = f"the first {drawn} of the" if drawn < count else "all"
    caption = f"The measurements of {some} {count} experiments."
    return Plot("system", caption, partial(_data, data, drawn))


def of_fit(data: PlotData) -> Iterator[Plot]:
    """Yield the figure of measured against fitted values, if there are several experiments."""
    if len(data.dataset.train.experiments) > 1:
        kind = next(iter(data.fits))
        caption = (
            f"Every experiment's training data against the {kind}, in colours that tell them apart."
        )
        yield Plot("agreement", caption, partial(_agreement, data, kind))


def dots_of(record: Record) -> dict[str, Any]:
    """Return how to scatter a record's rows, in the colours of their experiments."""
    colours = np.array(style.COLOURS)[record.experiment % len(style.COLOURS)]
    many = len(colours) > _MOST_VECTOR_DOTS
    return {"c": colours, "s": 3 if many else 9, "lw": 0, "alpha": 0.75, "rasterized": many}


def _data(data: PlotData, drawn: int) -> Figure:
    """Draw the measurements and inputs of the first experiments."""
    names, whole = [*data.observed, *data.model.inputs], data.dataset.whole
    figure = style.new_figure(1.2 + 1.8 * len(names))
    column = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    few = len(whole.experiments) <= len(style.COLOURS)
    for own, colour in zip(islice(whole, drawn), cycle(style.COLOURS)):
        [experiment] = own.experiments
        label = f" {style.short(experiment.name)}" if few else None  # a leading _ would hide it
        look = {"color": colour, "lw": 0.6, "ms": 2.5, "alpha": 1.0 if few else 0.6}
        for j, (axes, name) in enumerate(zip(column, names, strict=True)):
            measured = j < len(data.observed)
            curve = own.series(j) if measured else input_curve(data, experiment, name, own.ends[0])
            axes.plot(*curve, "o-" if measured else "-", label=None if j else label, **look)
    for axes, name in zip(column, names, strict=True):
        style.label_axis(axes.yaxis, data.labels, name)
    style.label_axis(column[-1].xaxis, data.labels, TIME)
    style.add_legend(figure)
    figure.align_ylabels()
    return figure


def _agreement(data: PlotData, kind: str) -> Figure:
    """Draw each quantity's measured values against the fitted ones."""
    figure, panels = style.new_panels(len(data.observed))
    draw_agreement(panels, data, data.fits[kind], "fitted")
    return figure


def draw_agreement(panels: Iterable[Axes], data: PlotData, solved: Trajectory, remark: str) -> None:
    """Draw each quantity's measured values against a trajectory's, on one of the panels."""
    record, names = data.dataset.train, data.observed
    predicted = drawable(solved.at_rows(names, record))
    for name, axes, fitted, values in zip(names, panels, predicted, record.values.T, strict=True):
        diagonal = np.sort(values[np.isfinite(values)])
        axes.plot(diagonal, diagonal, color=style.FAINT, lw=0.8, zorder=0)
        sides = record.sides[:, j := names.index(name)]
        axes.scatter(fitted, np.where(sides == 0, values, np.nan), **dots_of(record))
        mark_limits(axes, fitted, values, sides)
        style.label_axis(axes.xaxis, data.labels, name, remark)
        style.label_axis(axes.yaxis, data.labels, name, "measured")
        axes.set_xmargin(0.05)
        near_measured(axes, values)
        mark_outliers(axes, fitted, record.as_read[:, j], record.set_aside[:, j])
