"""The figure of a prediction."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hode.core.analysis.bands import Bands
from hode.core.data.trajectory import Trajectory
from hode.core.model.system import TIME, Model
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures import grid, style
from hode.core.report.figures.panel import drawable, frame
from hode.core.report.figures.style import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def of_prediction(
    model: Model, central: Trajectory, bands: Bands | None, labels: AxisLabels
) -> Iterator[Plot]:
    """Yield the pages that show the observed quantities and the states."""
    names = list(dict.fromkeys([*dict(model.observed), *model.states]))
    legend = (
        ("typical subject", "95% of the population")
        if model.effects
        else ("prediction", "95% band")
    )
    painter, experiments = (
        partial(_painter, central, bands, labels, legend),
        central.points.experiments,
    )
    return grid.pages("prediction", "The prediction.", names, experiments, labels, painter)


def _painter(
    central: Trajectory,
    bands: Bands | None,
    labels: AxisLabels,
    legend: tuple[str, str],
    index: int,
) -> Callable[[Axes, str, bool], None]:
    """Return the function that draws the panels of one experiment."""
    own, band = central.of(index), bands and bands.of(index)

    def paint(axes: Axes, name: str, at_bottom: bool) -> None:
        values = own.series[name]
        axes.plot(own.times, drawable(values), color=style.RED, lw=1.4, label=legend[0])
        framed = values[np.isfinite(values)]
        if band and len(framed):
            edges = drawable(np.array([band.lower.series[name], band.upper.series[name]]))
            axes.fill_between(own.times, edges[0], edges[1], **style.BAND).set_label(legend[1])
            reach = 2 * np.abs(drawable(framed)).max()  # a band that is wider leaves the frame
            framed = np.clip(np.append(edges, framed), framed.min() - reach, framed.max() + reach)
        style.label_axis(axes.yaxis, labels, name)
        style.label_axis(axes.xaxis, labels, TIME)
        frame(axes, framed)
        axes.tick_params(labelbottom=at_bottom)
        axes.xaxis.label.set_visible(at_bottom)

    return paint
