"""One quantity of one experiment over time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hode.core.data.clock import ROUNDING
from hode.core.data.record import Experiment
from hode.core.data.trajectory import Trajectory
from hode.core.model.system import TIME
from hode.core.report.figures import style
from hode.core.report.plot_data import PlotData

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NETWORK = {"color": style.BLUE, "lw": 1.4, "label": "network"}
EQUATIONS = {"color": style.RED, "lw": 1.4, "ls": (0, (4, 2)), "label": "equations", "zorder": 2.2}

_TRUTH = {"color": style.FAINT, "lw": 3.5, "alpha": 0.7, "label": "truth"}
_DOTS: dict[str, Any] = {"marker": "o", "ls": "", "mec": style.INK, "mew": 0.4, "zorder": 2.1}
_OUTLIER: dict[str, Any] = {"marker": "x", "ls": "", "ms": 5, "mew": 1.2, "color": style.RED}
_OUTLIER |= {"label": "outlier", "clip_on": False, "zorder": 3}
_LIMIT: dict[str, Any] = {"ls": "", "ms": 4, "mew": 0.7, "mfc": "white", "mec": style.GREEN}
_MOST_DOTS = 5000
_INPUT_POINTS = 600
_LOGARITHMIC = 0.02  # of the record: where half of its times come before this, time is logarithmic
_MOST_DECADES = 8  # that a curve adds to a logarithmic axis, as it rises from zero


class Line(NamedTuple):
    """A trajectory, and how to draw it."""

    trajectory: Trajectory | None
    look: dict[str, Any]
    framed: bool = True  # or else it may leave the frame
    framed_later: bool = True  # the same, after the training window
    banded: bool = True


def panel(
    axes: Axes, data: PlotData, name: str, lines: Sequence[Line], end: float, at_bottom: bool
) -> None:
    """Draw one quantity's measurements and lines until the time `end`."""
    (first, last), [experiment] = data.window, data.dataset.train.experiments
    if later := bool(end > last):
        axes.axvspan(first, last, color=style.SHADE, lw=0, label="training window")
    measured = np.concatenate([np.zeros(0), *_measurements(axes, data, name, later)])
    framed = [measured]
    if name in data.model.inputs:
        times, values = input_curve(data, experiment, name, end)
        axes.plot(times, values, color=style.GREEN, lw=1.0, label="input")
        framed.append(values)
    for line in [Line(data.truth, _TRUTH), *lines]:
        if (trajectory := line.trajectory) and name in trajectory.series:
            shown, values = trajectory.times <= end, trajectory.series[name]
            axes.plot(trajectory.times[shown], drawable(values[shown]), **line.look)
            if line.framed:
                framed.append(values[trajectory.times <= (end if line.framed_later else last)])
    if data.bands and name in data.bands.lower.series and any(line.banded for line in lines):
        lower, upper, _ = data.bands
        times, low, high = lower.times, lower.series[name], upper.series[name]
        shown = times <= end
        axes.fill_between(times[shown], drawable(low[shown]), drawable(high[shown]), **style.BAND)
        framed += [low[times <= last], high[times <= last]]
    style.label_axis(
        axes.yaxis, data.labels, name, "hidden" if name in data.model.hidden_states else ""
    )
    frame(axes, np.concatenate(framed), measured)
    if name in data.observed:
        record, j = data.dataset.train, data.observed.index(name)
        mark_outliers(axes, record.times, record.as_read[:, j], record.set_aside[:, j])
    _time_axis(axes, data, experiment.start + experiment.run_in, end)
    axes.tick_params(labelbottom=at_bottom)
    axes.xaxis.label.set_visible(at_bottom)


def mark_outliers(axes: Axes, x: np.ndarray, y: np.ndarray, outliers: np.ndarray) -> None:
    """Mark the outliers among some points. One that lies outside the frame goes on its edge."""
    if outliers.any():
        limits = axes.set_ylim(axes.get_ylim())
        axes.plot(x[outliers], np.clip(y[outliers], *limits), **_OUTLIER)


def mark_limits(axes: Axes, x: np.ndarray, y: np.ndarray, sides: np.ndarray) -> None:
    """Mark the censored ones among some points, by a triangle that points to the true value."""
    for side, marker, label in ((1, "v", "below the limit"), (-1, "^", "above the limit")):
        if (own := sides == side).any():
            axes.plot(x[own], y[own], marker=marker, label=label, **_LIMIT)


def drawable(values: np.ndarray) -> np.ndarray:
    """Return values that Matplotlib can transform without overflow."""
    return np.clip(values, -style.LARGEST, style.LARGEST)


def frame(axes: Axes, values: np.ndarray, measured: np.ndarray | None = None) -> None:
    """Make the vertical axis span these values. A logarithmic one keeps close to those measured."""
    values = values[np.abs(values) < style.LARGEST]
    if logarithmic := axes.get_yscale() == "log":
        values = np.log10(values[values > 0])
    if not len(values):
        return
    if logarithmic:
        known = np.zeros(0) if measured is None else measured[measured > 0]
        least = np.log10(known.min()) - 1 if len(known) else values.max() - _MOST_DECADES
        values = np.maximum(values, least)
    spread = np.ptp(values) if np.ptp(values) > 1e-9 * abs(values[0]) else abs(values[0])
    limits = np.array([values.min(), values.max()]) + (0.1 * spread or 1.0) * np.array([-1, 1])
    axes.set_ylim(*(10**limits if logarithmic else limits))


def near_measured(axes: Axes, measured: np.ndarray) -> None:
    """Keep a logarithmic axis of fitted values within a decade below the measured ones."""
    if axes.get_xscale() == "log" and (measured > 0).any():
        least, (low, high) = measured[measured > 0].min() / 10, axes.dataLim.intervalx
        axes.set_xlim(max(low / 1.3, least), max(high, 2 * least) * 1.3)


def input_curve(
    data: PlotData, experiment: Experiment, name: str, end: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return times and values that trace an input, with both sides of each step."""
    signal = experiment.exogenous[data.model.exogenous.index(name)]
    knots = signal.times[(signal.times > experiment.start) & (signal.times <= end)]
    even = np.linspace(experiment.start, end, _INPUT_POINTS)
    times = np.unique(np.concatenate([even, knots, np.nextafter(knots, -np.inf)]))
    return times, signal.cubics_at(times)[0]


def _time_axis(axes: Axes, data: PlotData, start: float, end: float) -> None:
    """Label and scale the time. It is logarithmic if asked, or if the rows crowd at the start."""
    times = data.dataset.train.times
    positive = times[times > ROUNDING * times.max()]
    style.set_text(axes.xaxis, data.labels.text(TIME))
    crowded = len(positive) and start >= 0 and np.median(positive) < _LOGARITHMIC * times[-1]
    if crowded or (len(positive) and TIME in data.labels.log):
        style.set_logarithmic(axes.xaxis)
        axes.set_xlim(0.7 * positive[0], 1.2 * end)
    elif end > start:
        axes.set_xlim(start - 0.01 * (end - start), end + 0.01 * (end - start))


def _measurements(axes: Axes, data: PlotData, name: str, later: bool) -> Iterator[np.ndarray]:
    """Draw any measurements of a quantity, and yield their values."""
    if name not in data.observed:
        return
    records, j = [(data.dataset.train, "data", style.INK)], data.observed.index(name)
    if later:
        records.append((data.dataset.validation, "later data", "white"))
    size = 3.2 if sum(len(record.times) for record, _, _ in records) < 150 else 1.8
    for record, label, face in records:
        record = record.rows(slice(None, None, 1 + record.counts[j] // _MOST_DOTS))
        times, values = record.series(j)
        if len(times):
            sides = record.sides[record.measured[:, j], j]
            axes.plot(
                times[sides == 0], values[sides == 0], label=label, ms=size, mfc=face, **_DOTS
            )
            mark_limits(axes, times, values, sides)
            yield values
        if len(times) and j in record.stated and record.sd is not None:
            errors = record.sd[record.measured[:, j], j]
            axes.vlines(times, values - errors, values + errors, style.INK, lw=0.5)
