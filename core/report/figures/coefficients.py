"""The coefficients that regression on each member gave, with their standard deviations."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hode.core.expression.text import readable
from hode.core.expression.tree import Expr, Number
from hode.core.findings.fit import MemberRegression, TermStatistics
from hode.core.laws.canonical import expand
from hode.core.laws.terms import spell
from hode.core.report.figures import style
from hode.core.report.plot_data import PlotData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Tables = Mapping[str, MemberRegression]

_MOST_TERMS = 16  # the most frequent ones


def plot(data: PlotData, tables: Tables, truth: Mapping[str, Expr]) -> style.Plot:
    """Return the figure, with the true coefficients where they are known."""
    caption = (
        "Regression on each member: the mean and standard deviation of each term's coefficient, "
        "and the share of the members that have it."
    )
    return style.Plot("coefficients", caption, partial(_draw, data, tables, truth))


def _draw(data: PlotData, tables: Tables, truth: Mapping[str, Expr]) -> Figure:
    """Draw a panel for each unknown."""
    panels = {}
    for name, table in tables.items():
        law = expand(truth[name]) if name in truth else None
        true = {
            spell([t._replace(coefficient=1.0)], data.model.argument_names): t.coefficient
            for t in law or ()
        }
        found = {row.term: row for row in table.terms}
        missed = TermStatistics(term=Number(0.0), frequency=0.0, mean=0.0, std=0.0)
        terms = dict.fromkeys([*true, *list(found)[:_MOST_TERMS]])
        panels[name] = {term: found.get(term, missed) for term in terms}, true
    heights = [len(rows) + 1 for rows, _ in panels.values()]
    figure = style.new_figure(0.5 + 0.6 * len(heights) + 0.24 * sum(heights))
    column = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for axes, (name, (rows, true)) in zip(column, panels.items(), strict=True):
        places = range(len(rows))
        means, deviations = np.transpose([(row.mean, row.std) for row in rows.values()])
        axes.axvline(0, color=style.FAINT, lw=0.7)
        bars = {"fmt": "o", "ms": 4, "capsize": 3, "color": style.BLUE}
        axes.errorbar(means, places, xerr=deviations, label="mean ± standard deviation", **bars)
        if true:
            crosses = {"color": style.RED, "ms": 7, "zorder": 3, "label": "truth"}
            axes.plot([true.get(term, 0.0) for term in rows], places, "x", **crosses)
        labels = [textwrap.shorten(readable(term, 3), 36, placeholder=" ...") for term in rows]
        axes.set(yticks=places, yticklabels=labels, ylim=(len(rows) - 0.4, -0.6), xmargin=0.05)
        axes.set_xlabel(f"coefficient in {name}")
        shares = axes.secondary_yaxis("right")
        shares.set_ticks(places, [f"{row.frequency:.0%}" for row in rows.values()])
        shares.set_ylabel("of members")
    style.add_legend(figure)
    return figure
