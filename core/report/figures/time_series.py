"""Figures of the data, the states and the unknowns over time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hode.core.data.trajectory import Trajectory
from hode.core.report.figures import grid, style
from hode.core.report.figures.panel import EQUATIONS, NETWORK, Line, panel
from hode.core.report.figures.style import Plot
from hode.core.report.plot_data import PlotData

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEAN = NETWORK | {"label": "mean of the networks"}
_TYPICAL = {"color": style.BLUE, "lw": 1.1, "ls": (0, (4, 2)), "label": "typical subject"}
_MEMBER = {"color": style.BLUE, "lw": 0.6, "alpha": 0.35, "label": "each network"}


def of_data(data: PlotData) -> Plot:
    """Return the figure of one experiment's measurements."""
    caption = "The measurements, and the true states." if data.truth else "The measurements."
    names = [n for n in data.names if n in (data.truth.series if data.truth else data.observed)]
    ends = data.dataset.whole.ends
    return next(_pages("system", caption, data, [*names, *data.model.inputs], [], ends))


def of_equations(data: PlotData, forecast: bool) -> Iterator[Plot]:
    """Yield the fit, the forecast, the held-out record and the unknowns."""
    ends, hybrid = data.dataset.train.ends, "network" in data.fits
    networks, equations = _networks(data, True) if hybrid else [], Line(data.equations, EQUATIONS)
    hidden = ", with the hidden states" if data.model.hidden_states else ""
    if data.typical:
        own = Line(data.equations, EQUATIONS | {"ls": "-", "label": "individual"})
        caption = "The individual fits, and the typical subject with the same doses and covariates."
        yield from _pages(
            "individuals", caption, data, data.observed, [Line(data.typical, _TYPICAL), own], ends
        )
    caption = f"The fit to the training data{hidden}."
    yield from _pages("fit", caption, data, data.names, [*networks, equations], ends)
    if forecast and (solved := data.equations):
        line = equations._replace(framed_later=not (solved.failure or data.truth))
        yield from _forecast("forecast", "equations", data, solved, [line])
    if forecast and (other := data.held_out):
        lines = _networks(other, False)[-1:] if hybrid else []
        lines.append(Line(other.equations, EQUATIONS))
        lines = [x._replace(framed=bool(x.trajectory and not x.trajectory.failure)) for x in lines]
        caption = "The held-out record, which the equations were not fitted to."
        if data.model.effects:
            caption += " The line is the typical subject, and the band holds 95% of the population."
        names = [*data.names, *data.model.inputs]
        yield from _pages("validation", caption, other, names, lines, other.dataset.ends)
    if hybrid and data.equations:
        if data.regressed:
            equations = Line(
                data.regressed, EQUATIONS | {"label": "learned function"}, banded=False
            )
        caption = "The mean of the networks' outputs, and the learned function."
        yield from _pages("rates", caption, data, _unknowns(data), [networks[-1], equations], ends)


def of_networks(data: PlotData, forecast: bool) -> Iterator[Plot]:
    """Yield the unknowns as each network learned them, and the networks' forecast."""
    if not (network := data.fits.get("network")):
        return
    members = [Line(m, _MEMBER | {"lw": 0.9, "alpha": 0.55}) for m in data.members.values()]
    caption = "What each network makes of the unknowns, along its own trajectory."
    ends = data.dataset.train.ends
    yield from _pages("member-rates", caption, data, _unknowns(data), members, ends)
    if forecast:
        yield from _forecast("forecast-network", "network", data, network, _networks(data, False))


def _forecast(
    name: str, kind: str, data: PlotData, solved: Trajectory, lines: Sequence[Line]
) -> Iterator[Plot]:
    """Yield a forecast, if it goes past the training window. A runaway one leaves the frame."""
    if np.any((ends := data.dataset.ends) > data.dataset.train.ends):
        caption = f"The forecast of the {kind}. The training window is shaded."
        caption += f" It diverged: {solved.failure}." if solved.failure else ""
        yield from _pages(name, caption, data, [*data.names, *data.model.inputs], lines, ends)


def _unknowns(data: PlotData) -> list[str]:
    """Return the names of the unknowns."""
    return [unknown.name for unknown in data.model.unknowns]


def _networks(data: PlotData, framed_later: bool) -> list[Line]:
    """Return a line for each member, and last their mean."""
    line = partial(Line, framed_later=framed_later, banded=False)
    if len(data.members) == 1:
        return [line(data.network, NETWORK)]
    return [*(line(one, _MEMBER) for one in data.members.values()), line(data.network, _MEAN)]


def _pages(
    name: str,
    caption: str,
    data: PlotData,
    names: Sequence[str],
    lines: Sequence[Line],
    ends: np.ndarray,
) -> Iterator[Plot]:
    """Yield the pages of a figure that shows each experiment until its entry of `ends`."""
    painter, experiments = partial(_painter, data, lines, ends), data.dataset.train.experiments
    return grid.pages(name, caption, names, experiments, data.labels, painter)


def _painter(
    data: PlotData, lines: Sequence[Line], ends: np.ndarray, index: int
) -> Callable[[Axes, str, bool], None]:
    """Return the function that draws the panels of one experiment."""
    own = data.of(index)
    drawn = [x._replace(trajectory=x.trajectory and x.trajectory.of(index)) for x in lines]
    return lambda axes, name, at_bottom: panel(axes, own, name, drawn, ends[index], at_bottom)
