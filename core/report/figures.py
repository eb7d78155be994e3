"""The figures of a run, as PNG."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from datetime import time
from functools import wraps
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hode.core.fit.forecast import Course
from hode.core.report.scene import Scene

# Colours of Okabe and Ito, which stay apart for colour-blind readers.
_NETWORK, _EQUATIONS, _DATA, _TRUTH, _WINDOW = "#0072B2", "#D55E00", "#222222", "#BBBBBB", "#E8F1F8"
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.xmargin": 0.01,
    "text.parse_math": False,  # a `$` in a user's name is a dollar sign
    "legend.frameon": False,
}
_DPI = 150
_MOST_PANELS_IN_A_COLUMN = 5


def _png(draw: Callable[[Scene], Figure]) -> Callable[[Scene], bytes]:
    @wraps(draw)
    def render(scene: Scene) -> bytes:
        buffer = io.BytesIO()
        with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            draw(scene).savefig(buffer, format="png", dpi=_DPI)
        return buffer.getvalue()

    return render


@_png
def data(scene: Scene) -> Figure:
    return _over_time(scene, "the simulated data", _quantities(scene), math.inf)


@_png
def fit(scene: Scene) -> Figure:
    return _over_time(scene, "the fit", _quantities(scene), scene.window[1])


@_png
def forecast(scene: Scene) -> Figure:
    return _over_time(scene, "the forecast", _quantities(scene), scene.dataset.until)


@_png
def rates(scene: Scene) -> Figure:
    names = [unknown.name for unknown in scene.model.unknowns]
    return _over_time(scene, "the unknowns along the fit", names, scene.window[1])


@_png
def loss(scene: Scene) -> Figure:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for steps, losses in scene.losses.values():
        axes.plot(steps, np.maximum(losses, 1e-20), ".-", color=_NETWORK, alpha=0.55, lw=1, ms=4)
    axes.set(yscale="log", xlabel="Gauss-Newton steps", ylabel="mean squared residual / variance")
    figure.suptitle(f"{scene.name}: each member's loss, round by round as the gaps close")
    return figure


def _quantities(scene: Scene) -> list[str]:
    return list(dict.fromkeys([*scene.model.states, *scene.observed]))


def _over_time(scene: Scene, title: str, names: Sequence[str], end: float) -> Figure:
    columns = math.ceil(len(names) / _MOST_PANELS_IN_A_COLUMN)
    rows = math.ceil(len(names) / columns)
    size = (max(7.5, 4.5 * columns), 1.5 + 1.55 * rows + 0.8 * (rows == 1))
    figure = Figure(figsize=size, layout="constrained")
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(names))]
    for index, (axes, name) in enumerate(zip(panels, names, strict=True)):
        _panel(axes, scene, name, end)
        if index >= len(names) - columns:
            axes.set_xlabel(_time_label(scene))
        else:
            axes.tick_params(labelbottom=False)
    entries = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=4)
    figure.suptitle(f"{scene.name}: {title}")
    figure.align_ylabels()
    return figure


def _time_label(scene: Scene) -> str:
    if (origin := scene.dataset.origin) is None:
        return "t"
    return f"days since {origin.date() if origin.time() == time() else origin}"


def _panel(axes: Axes, scene: Scene, name: str, end: float) -> None:
    """The limits follow what is to be trusted, so that a runaway forecast leaves the frame."""
    first, last = scene.window
    framed: list[np.ndarray] = []
    if end > last:
        axes.axvspan(first, last, color=_WINDOW, lw=0, label="training window")
    if name in scene.observed:
        records = [
            (scene.dataset.train, "data", _DATA),
            (scene.dataset.validation, "later data", "none"),
        ]
        for record, label, face in records[: 1 + (end > last)]:
            times, values = record.series(scene.observed.index(name))
            if len(times):
                size = 3.5 if len(times) < 150 else 2.2
                axes.plot(
                    times,
                    values,
                    "o",
                    ms=size,
                    mfc=face,
                    mec=_DATA,
                    mew=0.5,
                    label=label,
                    zorder=2.1,
                )
                framed.append(values)
    members = list(scene.members.values()) if len(scene.members) > 1 else []
    hybrid = bool(scene.model.unknowns)
    curves: list[tuple[Course | None, dict[str, Any]]] = [
        (scene.truth, {"color": _TRUTH, "lw": 4, "alpha": 0.7, "label": "truth"}),
        *(
            (m, {"color": _NETWORK, "lw": 0.6, "alpha": 0.3, "label": "members"})
            for m in members * hybrid
        ),
        (scene.network if hybrid else None, {"color": _NETWORK, "lw": 1.5, "label": "network"}),
        (
            scene.equations or (None if hybrid else scene.network),
            {"color": _EQUATIONS, "lw": 1.5, "ls": "--", "label": "equations", "zorder": 2.2},
        ),
    ]
    for course, style in curves:
        if course and name in course.series:
            shown, values = course.times <= end, course.series[name]
            axes.plot(course.times[shown], np.clip(values[shown], -1e100, 1e100), **style)
            trusted = course is scene.truth or (course is scene.equations and not course.failure)
            framed.append(values[shown if trusted else course.times <= last])
    values = np.concatenate([np.zeros(0), *framed])
    if len(values := values[np.isfinite(values)]):
        margin = 0.1 * np.ptp(values) or 0.1 * abs(values[0]) or 1.0
        axes.set_ylim(values.min() - margin, values.max() + margin)
    axes.set_ylabel(f"{name} (hidden)" if name in scene.model.hidden_states else name)
