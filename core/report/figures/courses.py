"""Figures of states and unknowns over time, and of the loss over training."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hode.core.fit.forecast import Course
from hode.core.report.figures import plate
from hode.core.report.figures.plate import Drawing
from hode.core.report.scene import Scene

_MOST_PANELS_IN_A_COLUMN = 6
_TRUTH = {"color": plate.FAINT, "lw": 3.5, "alpha": 0.7, "label": "truth"}
_DOTS: dict[str, Any] = {"marker": "o", "ls": "", "mec": plate.INK, "mew": 0.4, "zorder": 2.1}
_NETWORK = {"color": plate.BLUE, "lw": 1.4, "label": "network"}
_MEAN = _NETWORK | {"label": "mean of the networks"}
_MEMBER = {"color": plate.BLUE, "lw": 0.6, "alpha": 0.35, "label": "each network"}
_EQUATIONS = {"color": plate.RED, "lw": 1.4, "ls": (0, (4, 2)), "label": "equations", "zorder": 2.2}
_BAND: dict[str, Any] = {"color": plate.RED, "alpha": 0.18, "lw": 0, "label": "95% band"}


class _Curve(NamedTuple):
    course: Course | None
    style: dict[str, Any]
    framed_until: float = math.inf  # beyond this time it may leave the frame


def of_data(scene: Scene) -> Drawing:
    caption = "The measurements, and the true states." if scene.truth else "The measurements."
    names = [n for n in scene.names if n in (scene.truth.series if scene.truth else scene.observed)]
    return Drawing(
        "system", caption, partial(_grid, scene, names, [], scene.dataset.whole.times[-1])
    )


def of_equations(scene: Scene, behind: Sequence[_Curve] = ()) -> Drawing:
    curves = [*behind, _Curve(scene.equations, _EQUATIONS)]
    hidden = ", with the hidden states" * bool(scene.model.hidden_states)
    caption = f"The fit to the training data{hidden}."
    return Drawing("fit", caption, partial(_grid, scene, scene.names, curves, scene.window[1]))


def of_fit(scene: Scene) -> Iterator[Drawing]:
    last, hybrid = scene.window[1], bool(scene.model.unknowns)
    yield Drawing(
        "training", "One member before and after training.", partial(_before_and_after, scene)
    )
    yield Drawing("loss", "The loss of each member.", partial(_loss, scene))
    yield of_equations(scene, _networks(scene, last) * hybrid)
    if not hybrid:
        return
    equations = [_Curve(scene.equations, _EQUATIONS)]
    unknowns = [unknown.name for unknown in scene.model.unknowns]
    members = [_Curve(m, _MEMBER | {"lw": 0.9, "alpha": 0.55}) for m in scene.members.values()]
    caption = "What each network makes of the unknowns, along its own trajectory."
    yield Drawing("member-rates", caption, partial(_grid, scene, unknowns, members, last))
    if scene.regressed:
        equations = [_Curve(scene.regressed, _EQUATIONS | {"label": "learned function"})]
    if scene.equations:
        curves = [_networks(scene, last)[-1], *equations]
        caption = "The mean of the networks' outputs, and the learned function."
        yield Drawing("rates", caption, partial(_grid, scene, unknowns, curves, last))


def of_forecast(scene: Scene) -> Iterator[Drawing]:
    """A runaway forecast leaves the frame."""
    last, until = scene.window[1], scene.dataset.until
    for kind, course in scene.fits.items():
        if kind == "network":
            name, curves = "forecast-network", _networks(scene, last)
        else:
            framed = last if course.failure or scene.truth else math.inf
            name, curves = "forecast", [_Curve(course, _EQUATIONS, framed)]
        caption = f"The forecast of the {kind}. The training window is shaded."
        caption += f" It diverged: {course.failure}." * bool(course.failure)
        yield Drawing(name, caption, partial(_grid, scene, scene.names, curves, until))


def _networks(scene: Scene, framed_until: float) -> list[_Curve]:
    if len(scene.members) == 1:
        return [_Curve(scene.network, _NETWORK, framed_until)]
    members = [_Curve(member, _MEMBER, framed_until) for member in scene.members.values()]
    return [*members, _Curve(scene.network, _MEAN, framed_until)]


def _grid(scene: Scene, names: Sequence[str], curves: Sequence[_Curve], end: float) -> Figure:
    columns = math.ceil(len(names) / _MOST_PANELS_IN_A_COLUMN)
    rows = math.ceil(len(names) / columns)
    figure = Figure(figsize=(max(plate.WIDTH, 3.5 * columns), _height(rows)))
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, columns, index + 1)
        _panel(axes, scene, name, curves, end, at_bottom=index >= len(names) - columns)
    plate.add_legend(figure)
    figure.align_ylabels()
    return figure


def _before_and_after(scene: Scene) -> Figure:
    figure = Figure(figsize=(plate.WIDTH, _height(len(scene.names))))
    panels = figure.subplots(len(scene.names), 2, squeeze=False)
    style = _NETWORK if scene.model.unknowns else _EQUATIONS
    stages = {"before": scene.untrained, "after": next(iter(scene.members.values()))}
    for column, (title, course) in zip(panels.T, stages.items(), strict=True):
        column[0].set_title(f"{title} training")
        for axes, name in zip(column, scene.names, strict=True):
            runaway = title == "before" and course and course.failure
            curves = [_Curve(course, style, -math.inf if runaway else math.inf)]
            _panel(axes, scene, name, curves, scene.window[1], at_bottom=axes is column[-1])
            axes.yaxis.label.set_visible(title == "before")
    plate.add_legend(figure)
    figure.align_ylabels()
    return figure


def _height(rows: int) -> float:
    return max(0.9 + 1.25 * rows, 3.0)


def _loss(scene: Scene) -> Figure:
    figure = Figure(figsize=(plate.WIDTH, _height(1)))
    axes = figure.subplots()
    by_recipe = scene.adam_steps is not None
    for steps, losses in scene.losses.values():
        marker = "" if by_recipe else "."
        axes.plot(
            steps, np.maximum(losses, 1e-20), marker=marker, color=plate.BLUE, alpha=0.5, lw=0.9
        )
    if scene.adam_steps is None:
        axes.set(xlabel="Gauss-Newton steps", ylabel="mean squared residual / variance")
    else:
        axes.axvline(scene.adam_steps, color=plate.INK, lw=0.7, ls=":")
        axes.set(xlabel="steps of Adam, then of L-BFGS", ylabel="mean squared error")
    axes.set_yscale("log")
    return figure


def _panel(
    axes: Axes, scene: Scene, name: str, curves: Sequence[_Curve], end: float, at_bottom: bool
) -> None:
    first, last = scene.window
    later = bool(end > last)
    if later:
        axes.axvspan(first, last, color=plate.SHADE, lw=0, label="training window")
    framed = [np.zeros(0), *_measurements(axes, scene, name, later)]
    for course, style, framed_until in [_Curve(scene.truth, _TRUTH), *curves]:
        if course and name in course.series:
            shown, values = course.times <= end, course.series[name]
            axes.plot(course.times[shown], np.clip(values[shown], -1e100, 1e100), **style)
            framed.append(values[course.times <= min(end, framed_until)])
    if (
        scene.bands
        and name in scene.bands.lower.series
        and any(c.course is scene.equations for c in curves)
    ):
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
    start = min(scene.dataset.train.start, first)
    axes.set_xlim(start - 0.01 * (end - start), end + 0.01 * (end - start))
    axes.set_ylabel(f"{name} (hidden)" if name in scene.model.hidden_states else name)
    axes.tick_params(labelbottom=at_bottom)
    if at_bottom:
        axes.set_xlabel(plate.time_label(scene.dataset.origin))


def _measurements(axes: Axes, scene: Scene, name: str, later: bool) -> Iterator[np.ndarray]:
    if name not in scene.observed:
        return
    records = [(scene.dataset.train, "data", plate.INK)]
    records += [(scene.dataset.validation, "later data", "white")] * later
    size = 3.2 if sum(len(record.times) for record, _, _ in records) < 150 else 1.8
    for record, label, face in records:
        times, values = record.series(scene.observed.index(name))
        if len(times):
            axes.plot(times, values, label=label, ms=size, mfc=face, **_DOTS)
            yield values
