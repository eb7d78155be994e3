"""The Pareto front: error against complexity."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hode.core.report.figures import plate
from hode.core.report.figures.plate import Drawing

_LEAST_ERROR = 1e-12


def drawing(result: Mapping[str, Any], measure: str) -> Drawing:
    caption = "The closest system of each complexity, where it is closer than all simpler ones."
    return Drawing("front", caption, partial(_draw, result, measure))


def _points(entries: list[Mapping[str, Any]]) -> tuple[list[int], np.ndarray]:
    errors = np.maximum([entry["error"] for entry in entries], _LEAST_ERROR)
    return [entry["complexity"] for entry in entries], errors


def _draw(result: Mapping[str, Any], measure: str) -> Figure:
    figure = Figure(figsize=(plate.WIDTH, 3.6))
    axes = figure.subplots()
    if result["method"] == "paper":  # in the default, the evolution measures another error
        members = [entry for run in result["evolution"] for entry in run["pareto_set"]]
        axes.plot(*_points(members), "o", ms=3, color=plate.FAINT, label="Pareto set, by equation")
    front = _points(result["front"])
    axes.step(*front, "o-", where="post", ms=4, lw=1.2, color=plate.BLUE, label="front")
    style: dict[str, Any] = {"ms": 11, "mfc": "none", "mew": 1.5, "color": plate.RED}
    axes.plot(*_points([result]), "o", label="the reported system", **style)
    axes.set(xlabel="complexity, active tokens", ylabel=f"relative {measure}", yscale="log")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.margins(0.05)
    plate.add_legend(figure)
    return figure
