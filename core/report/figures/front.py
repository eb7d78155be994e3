"""The Pareto front: error against complexity."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hode.core.findings.fit import Findings
from hode.core.findings.systems import FrontSystem
from hode.core.report.figures import style
from hode.core.report.figures.style import Plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LEAST_ERROR = 1e-12


def plot(findings: Findings) -> Plot:
    """Return the figure of a discovery's front."""
    caption = "The closest system of each complexity, where it is closer than all simpler ones."
    return Plot("front", caption, partial(_draw, findings))


def _points(systems: Sequence[FrontSystem | Findings]) -> tuple[np.ndarray, np.ndarray]:
    """Return the complexities and the errors."""
    complexities, errors = np.array([(one.complexity, one.error) for one in systems], float).T
    return complexities, np.maximum(errors, _LEAST_ERROR)


def _draw(findings: Findings) -> Figure:
    """Draw the front, and the Pareto set if the front comes straight from the evolution."""
    figure = style.new_figure(3.6)
    axes = figure.subplots()
    if not findings.refitted:
        members = [entry for run in findings.evolution for entry in run.pareto_set]
        axes.plot(*_points(members), "o", ms=3, color=style.FAINT, label="Pareto set, by equation")
    front = _points(findings.front)
    axes.step(*front, "o-", where="post", ms=4, lw=1.2, color=style.BLUE, label="front")
    look: dict[str, Any] = {"ms": 11, "mfc": "none", "mew": 1.5, "color": style.RED}
    axes.plot(*_points([findings]), "o", label="the reported system", **look)
    measure = f"relative {findings.error_measure}"
    axes.set(xlabel="complexity, active tokens", ylabel=measure)
    style.set_logarithmic(axes.yaxis)
    axes.locator_params("x", integer=True, min_n_ticks=1)
    axes.margins(0.05)
    style.add_legend(figure)
    return figure
