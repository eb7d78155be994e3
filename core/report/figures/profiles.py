"""The figure of profile likelihoods."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from hode.core.findings.estimates import LikelihoodProfile
from hode.core.findings.fit import Findings
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures import style
from hode.core.report.figures.style import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def of_profiles(findings: Findings, labels: AxisLabels) -> Iterator[Plot]:
    """Yield the figure, if profiles were asked for."""
    if findings.profiles:
        caption = (
            "Profile likelihoods: twice the rise in negative log-likelihood, with one number held "
            "and all others refitted. A profile that stays below the line is not identifiable."
        )
        yield Plot("profiles", caption, partial(_draw, findings.profiles, labels))


def _draw(profiles: Mapping[str, LikelihoodProfile], labels: AxisLabels) -> Figure:
    """Draw a panel for each profile."""
    figure, panels = style.new_panels(len(profiles), 2.0)
    for axes, (name, one) in zip(panels, profiles.items(), strict=True):
        axes.axhline(one.critical, color=style.RED, lw=0.9, ls="--", label="95% threshold")
        axes.plot(one.values, one.deviance, "o-", ms=3, lw=1.2, color=style.BLUE, label="profile")
        axes.set(ylabel="deviance", ylim=(-0.1 * one.critical, 2.2 * one.critical), xmargin=0.05)
        axes.locator_params("x", nbins=4)
        if 0 < 100 * min(one.values) < max(one.values):
            style.set_logarithmic(axes.xaxis)
        style.label_axis(axes.xaxis, labels, name)
    style.add_legend(figure)
    return figure
