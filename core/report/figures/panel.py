"""One quantity of one experiment over time."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from hode.core.data.record import Experiment
from hode.core.fit.course import Course
from hode.core.report.figures import plate
from hode.core.report.scene import Scene

_TRUTH = {"color": plate.FAINT, "lw": 3.5, "alpha": 0.7, "label": "truth"}
_DOTS: dict[str, Any] = {"marker": "o", "ls": "", "mec": plate.INK, "mew": 0.4, "zorder": 2.1}
_BAND: dict[str, Any] = {"color": plate.RED, "alpha": 0.18, "lw": 0, "label": "95% band"}
_MOST_DOTS = 5000
_INPUT_POINTS = 600
_LOGARITHMIC = 0.02  # of the record: where half of its times come before this, time is logarithmic


class Curve(NamedTuple):
    course: Course | None
    style: dict[str, Any]
    framed: bool = True  # or else it may leave the frame
    framed_later: bool = True  # the same, after the training window
    banded: bool = True


def panel(
    axes: Axes, scene: Scene, name: str, curves: Sequence[Curve], end: float, at_bottom: bool
) -> None:
    (first, last), [experiment] = scene.window, scene.dataset.train.experiments
    later = bool(end > last)
    if later:
        axes.axvspan(first, last, color=plate.SHADE, lw=0, label="training window")
    framed = [np.zeros(0), *_measurements(axes, scene, name, later)]
    if name in scene.model.inputs:
        times, values = input_curve(scene, experiment, name, end)
        axes.plot(times, values, color=plate.GREEN, lw=1.0, label="input")
        framed.append(values)
    for curve in [Curve(scene.truth, _TRUTH), *curves]:
        if (course := curve.course) and name in course.series:
            shown, values = course.times <= end, course.series[name]
            axes.plot(course.times[shown], np.clip(values[shown], -1e100, 1e100), **curve.style)
            framed += [values[course.times <= (end if curve.framed_later else last)]] * curve.framed
    if scene.bands and name in scene.bands.lower.series and any(c.banded for c in curves):
        lower, upper, _ = scene.bands
        times, low, high = lower.times, lower.series[name], upper.series[name]
        shown = times <= end
        axes.fill_between(times[shown], *np.clip([low[shown], high[shown]], -1e100, 1e100), **_BAND)
        framed += [low[times <= last], high[times <= last]]
    values = np.concatenate(framed)
    if len(values := values[np.abs(values) < 1e100]):
        margin = 0.1 * (
            np.ptp(values) if np.ptp(values) > 1e-9 * abs(values[0]) else abs(values[0])
        )
        axes.set_ylim(values.min() - (margin or 1.0), values.max() + (margin or 1.0))
    _time_axis(axes, scene.dataset.train.times, experiment.start, end)
    axes.set_ylabel(f"{name} (hidden)" if name in scene.model.hidden_states else name)
    axes.tick_params(labelbottom=at_bottom)
    if at_bottom:
        axes.set_xlabel(plate.time_label(scene.dataset.origin))


def input_curve(
    scene: Scene, experiment: Experiment, name: str, end: float
) -> tuple[np.ndarray, np.ndarray]:
    signal = experiment.given[scene.model.given.index(name)]
    knots = signal.times[(signal.times > experiment.start) & (signal.times <= end)]
    even = np.linspace(experiment.start, end, _INPUT_POINTS)
    times = np.unique(np.concatenate([even, knots, np.nextafter(knots, -np.inf)]))
    return times, signal.about(times)[0]


def _time_axis(axes: Axes, times: np.ndarray, start: float, end: float) -> None:
    positive = times[times > 0]
    if start >= 0 and len(positive) and np.median(positive) < _LOGARITHMIC * times[-1]:
        axes.set(xscale="log", xlim=(0.7 * positive[0], 1.2 * end))
    elif end > start:
        axes.set_xlim(start - 0.01 * (end - start), end + 0.01 * (end - start))


def _measurements(axes: Axes, scene: Scene, name: str, later: bool) -> Iterator[np.ndarray]:
    if name not in scene.observed:
        return
    records, j = [(scene.dataset.train, "data", plate.INK)], scene.observed.index(name)
    records += [(scene.dataset.validation, "later data", "white")] * later
    size = 3.2 if sum(len(record.times) for record, _, _ in records) < 150 else 1.8
    for record, label, face in records:
        record = record.rows(slice(None, None, 1 + record.counts[j] // _MOST_DOTS))
        times, values = record.series(j)
        if len(times):
            axes.plot(times, values, label=label, ms=size, mfc=face, **_DOTS)
            yield values
        if len(times) and j in record.stated and record.scatter is not None:
            errors = record.scatter[record.measured[:, j], j]
            errors = errors * values if scene.model.noise == "lognormal" else errors
            axes.vlines(times, values - errors, values + errors, plate.INK, lw=0.5)
