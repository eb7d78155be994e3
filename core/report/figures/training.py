"""Figures of the training: one member before and after it, and each member's loss."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hode.core.report.figures import style
from hode.core.report.figures.grid import height_of
from hode.core.report.figures.panel import EQUATIONS, NETWORK, Line, panel
from hode.core.report.figures.style import Plot
from hode.core.report.plot_data import PlotData

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def of_members(data: PlotData) -> Iterator[Plot]:
    """Yield both figures, if there are members."""
    if data.members:
        name = data.dataset.train.experiments[0].name
        caption = f"One member before and after training{f' on experiment {name}' if name else ''}."
        yield Plot("training", caption, partial(_before_and_after, data))
        yield Plot("loss", "The loss of each member.", partial(_loss, data))


def _before_and_after(whole: PlotData) -> Figure:
    """Draw the first member on the first experiment."""
    data = whole.of(0)
    figure = style.new_figure(height_of(len(data.names)))
    panels = figure.subplots(len(data.names), 2, squeeze=False)
    look = NETWORK if data.model.unknowns else EQUATIONS
    stages = {"before": data.untrained, "after": next(iter(data.members.values()))}
    for column, (title, trajectory) in zip(panels.T, stages.items(), strict=True):
        column[0].set_title(f"{title} training")
        for axes, name in zip(column, data.names, strict=True):
            runaway = title == "before" and trajectory and trajectory.failure
            lines = [Line(trajectory, look, framed=not runaway, banded=False)]
            panel(axes, data, name, lines, data.window[1], at_bottom=axes is column[-1])
            axes.yaxis.label.set_visible(title == "before")
    style.add_legend(figure)
    figure.align_ylabels()
    return figure


def _loss(data: PlotData) -> Figure:
    """Draw each member's loss against the optimiser's steps."""
    figure = style.new_figure(height_of(1))
    axes, marks = figure.subplots(), ".-" if data.adam_steps is None else "-"
    for steps, losses in data.losses.values():
        axes.plot(steps, np.maximum(losses, 1e-20), marks, color=style.BLUE, alpha=0.5, lw=0.9)
    if data.adam_steps is None:
        axes.set(xlabel="Gauss-Newton steps", ylabel="mean squared residual / variance")
    else:
        axes.axvline(data.adam_steps, color=style.INK, lw=0.7, ls=":")
        axes.set(xlabel="steps of Adam, then of L-BFGS", ylabel="mean squared error")
    style.set_logarithmic(axes.yaxis)
    return figure
