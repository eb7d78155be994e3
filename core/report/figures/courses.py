"""Figures of states and unknowns over time, and of the loss over training."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from hode.core.report.figures import plate
from hode.core.report.figures.panel import Curve, panel
from hode.core.report.figures.plate import Drawing
from hode.core.report.scene import Scene

OF_NETWORKS = ("training", "loss", "member-rates", "forecast-network")  # they show no equations

_MOST_PANELS_IN_A_COLUMN = 6
_MOST_PANELS, _SIDE_BY_SIDE = 12, 3  # of several experiments
_NETWORK = {"color": plate.BLUE, "lw": 1.4, "label": "network"}
_MEAN = _NETWORK | {"label": "mean of the networks"}
_MEMBER = {"color": plate.BLUE, "lw": 0.6, "alpha": 0.35, "label": "each network"}
_EQUATIONS = {"color": plate.RED, "lw": 1.4, "ls": (0, (4, 2)), "label": "equations", "zorder": 2.2}


def of_data(scene: Scene) -> Drawing:
    caption = "The measurements, and the true states." if scene.truth else "The measurements."
    names = [n for n in scene.names if n in (scene.truth.series if scene.truth else scene.observed)]
    ends = scene.dataset.whole.ends
    return _drawing("system", caption, scene, [*names, *scene.model.inputs], [], ends)


def of_fit(scene: Scene) -> Iterator[Drawing]:
    ends, hybrid = scene.dataset.train.ends, "network" in scene.fits
    if scene.members:
        where = "".join(
            f" on experiment {one.name}" for one in scene.dataset.train.experiments[:1] if one.name
        )
        caption = f"One member before and after training{where}."
        yield Drawing("training", caption, partial(_before_and_after, scene.of(0)))
        yield Drawing("loss", "The loss of each member.", partial(_loss, scene))
    networks, equations = _networks(scene, True) * hybrid, [Curve(scene.equations, _EQUATIONS)]
    hidden = ", with the hidden states" * bool(scene.model.hidden_states)
    caption = f"The fit to the training data{hidden}."
    yield _drawing("fit", caption, scene, scene.names, [*networks, *equations], ends)
    if not hybrid:
        return
    unknowns = [unknown.name for unknown in scene.model.unknowns]
    members = [Curve(m, _MEMBER | {"lw": 0.9, "alpha": 0.55}) for m in scene.members.values()]
    caption = "What each network makes of the unknowns, along its own trajectory."
    yield _drawing("member-rates", caption, scene, unknowns, members, ends)
    if scene.regressed:
        equations = [
            Curve(scene.regressed, _EQUATIONS | {"label": "learned function"}, banded=False)
        ]
    if scene.equations:
        caption = "The mean of the networks' outputs, and the learned function."
        yield _drawing("rates", caption, scene, unknowns, [networks[-1], *equations], ends)


def of_forecast(scene: Scene) -> Iterator[Drawing]:
    """A runaway forecast leaves the frame."""
    dataset, names = scene.dataset, [*scene.names, *scene.model.inputs]
    for kind, course in scene.fits.items() if np.any(dataset.ends > dataset.train.ends) else ():
        if kind == "network":
            name, curves = "forecast-network", _networks(scene, False)
        else:
            framed = not (course.failure or scene.truth)
            name, curves = "forecast", [Curve(course, _EQUATIONS, framed_later=framed)]
        caption = f"The forecast of the {kind}. The training window is shaded."
        caption += f" It diverged: {course.failure}." * bool(course.failure)
        yield _drawing(name, caption, scene, names, curves, dataset.ends)
    if other := scene.held_out:
        curves = _networks(other, False)[-1:] * ("network" in other.fits)
        curves.append(Curve(other.equations, _EQUATIONS))
        curves = [c._replace(framed=bool(c.course and not c.course.failure)) for c in curves]
        caption = "The held-out record, which the equations were not fitted to."
        yield _drawing("validation", caption, other, names, curves, other.dataset.ends)


def _networks(scene: Scene, framed_later: bool) -> list[Curve]:
    curve = partial(Curve, framed_later=framed_later, banded=False)
    if len(scene.members) == 1:
        return [curve(scene.network, _NETWORK)]
    return [*(curve(one, _MEMBER) for one in scene.members.values()), curve(scene.network, _MEAN)]


def _drawing(
    name: str,
    caption: str,
    scene: Scene,
    names: Sequence[str],
    curves: Sequence[Curve],
    ends: np.ndarray,
) -> Drawing:
    count = len(ends)
    room = min(count, max(_MOST_PANELS // len(names), _SIDE_BY_SIDE))
    shown = np.linspace(0, count - 1, room).round().astype(int).tolist()
    caption += f" These are {room} of the {count} experiments." * (room < count)
    return Drawing(name, caption, partial(_grid, scene, names, curves, {e: ends[e] for e in shown}))


def _grid(
    scene: Scene, names: Sequence[str], curves: Sequence[Curve], ends: dict[int, float]
) -> Figure:
    """Several experiments stand side by side, in blocks of one row for each name."""
    columns, several = math.ceil(len(names) / _MOST_PANELS_IN_A_COLUMN), len(ends) > 1
    rows, width = math.ceil(len(names) / columns), max(plate.WIDTH, 3.5 * columns)
    if several:
        columns, width = 2 if len(ends) in (2, 4) else _SIDE_BY_SIDE, plate.WIDTH
        rows = len(names) * math.ceil(len(ends) / columns)
    figure = Figure(figsize=(width, _height(rows)))
    for number, (index, end) in enumerate(ends.items()):
        own = scene.of(index)
        drawn = [c._replace(course=c.course and c.course.of(index)) for c in curves]
        block, column = divmod(number, columns)
        for k, name in enumerate(names):
            place = (block * len(names) + k) * columns + column if several else k
            axes = figure.add_subplot(rows, columns, place + 1)
            panel(axes, own, name, drawn, end, k >= len(names) - (1 if several else columns))
            axes.yaxis.label.set_visible(not (several and column))
            axes.xaxis.label.set_visible(number >= len(ends) - columns)
            if not k and (label := own.dataset.train.experiments[0].name):
                axes.set_title(
                    "experiment " * label.isdigit() + plate.short(label), parse_math=False
                )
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
            curves = [Curve(course, style, framed=not runaway, banded=False)]
            panel(axes, scene, name, curves, scene.window[1], at_bottom=axes is column[-1])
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
