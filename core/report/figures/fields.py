"""Figures of fields: the data, the solved equations and their difference."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hode.core.data.field import Field, FieldDataset, Samples
from hode.core.model.system import TIME
from hode.core.report.axis_labels import AxisLabels
from hode.core.report.figures import style
from hode.core.report.figures.style import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

_MOST_PIXELS = 500  # along an axis
_MOST_DOTS = 20_000
_INK = 6000.0  # square points, that the dots of a panel share
_ROW = 2.1  # inches
_EXTREME = 0.02  # of the values at each end: a colour scale reaches only so far beyond the rest


class _Layer(NamedTuple):
    """Values to draw as colours."""

    samples: Samples
    colours: str
    limits: tuple[float, float]


def suffix_of(experiment: int) -> str:
    """Return what ends the names of an experiment's files, by its place."""
    return f"-experiment-{experiment + 1}" if experiment else ""


def of_data(fields: FieldDataset, names: Sequence[str], labels: AxisLabels, place: int = 0) -> Plot:
    """Return the figure of the measured variables, in the experiment at this `place`."""
    caption = f"The measured field{_of(fields)}.{_cut(fields.whole)}"
    return Plot("system" + suffix_of(place), caption, partial(_data, fields.whole, names, labels))


def of_forecast(
    fields: FieldDataset,
    solved: Field,
    misses: Mapping[str, Samples],
    labels: AxisLabels,
    place: int,
) -> Iterator[Plot]:
    """Yield a comparison for each variable, and the errors over time."""
    how = "The training window is solved from its first time, and what follows from its end."
    for number, name in enumerate(solved.arrays, 1):
        suffix = (f"-{number}" if len(solved.arrays) > 1 else "") + suffix_of(place)
        caption = f"The measured {name}{_of(fields)}, the solved equations and their difference."
        draw = partial(_compare, fields, solved, misses[name], name, labels)
        yield Plot(f"forecast{suffix}", f"{caption} {how}{_cut(solved)}", draw)
    caption = f"The RMSE at each time{_of(fields)}. {how}"
    yield Plot("error" + suffix_of(place), caption, partial(_errors, fields, misses, labels))


def of_prediction(
    solved: Field, widths: Field | None, labels: AxisLabels, place: int
) -> Iterator[Plot]:
    """Yield a figure of each predicted variable, with the width of its band."""
    for number, name in enumerate(solved.arrays, 1):
        suffix = (f"-{number}" if len(solved.arrays) > 1 else "") + suffix_of(place)
        layers = {"prediction": _layer(solved.samples(name))}
        if widths:
            layers["width of the 95% band"] = _layer(widths.samples(name), "magma")
        rows = [0, len(solved.times) // 2, len(solved.times) - 1]
        draw = partial(_panels, solved, layers, rows, name, labels, None)
        yield Plot(f"prediction{suffix}", f"The predicted {name}.{_cut(solved)}", draw)


def _of(fields: FieldDataset) -> str:
    """Return the words that name an experiment, if there are any."""
    return f" in experiment {fields.name}" if fields.name else ""


def _cut(field: Field) -> str:
    """Return where a field in three dimensions is cut to be drawn."""
    if len(field.space) < 3:
        return ""
    axis, points = list(field.space.items())[-1]
    return f" The cut lies at {axis} = {points[len(points) // 2]:.4g}."


def _layer(samples: Samples, colours: str = "viridis", signed: bool = False) -> _Layer:
    """Return values with a colour scale that a few wild ones do not stretch."""
    values = samples.values.ravel()[:: 1 + samples.values.size // 1_000_003]
    values = np.append(values[np.isfinite(values)], [] if np.isfinite(values).any() else [0.0])
    least, low, high, most = np.quantile(values, [0, _EXTREME, 1 - _EXTREME, 1]).tolist()
    if high > low:
        least, most = max(least, 2 * low - high), min(most, 2 * high - low)
    if signed:
        least, most = -max(-least, most), max(-least, most)
    return _Layer(samples, colours, (least, most) if most > least else (least - 1, most + 1))


def _section(samples: Samples, axis: str, points: np.ndarray, index: int) -> Samples:
    """Return the samples that are nearest to one of the points along an axis, without that axis."""
    own, rest = samples.axes[axis], {a: x for a, x in samples.axes.items() if a != axis}
    if samples.scattered:
        near = np.searchsorted((points[1:] + points[:-1]) / 2, own) == index
        return Samples({a: x[near] for a, x in rest.items()}, samples.values[near], True)
    nearest = int(np.argmin(np.abs(own - points[index])))
    return Samples(rest, samples.values.take(nearest, list(samples.axes).index(axis)))


def _paint(
    axes: Axes, labels: AxisLabels, grid: Field, layer: _Layer, row: int | None
) -> ScalarMappable:
    """Draw values as colours: at one `row` of the grid's times, or at all of them."""
    samples, colours, (low, high) = layer
    if row is not None:
        samples = _section(samples, TIME, grid.times, row)
    if len(samples.axes) == 3:
        axis, points = list(grid.space.items())[-1]
        samples = _section(samples, axis, points, len(points) // 2)
    (across, x), (up, y) = samples.axes.items()
    style.label_axis(axes.xaxis, labels, across)
    style.label_axis(axes.yaxis, labels, up)
    if samples.scattered:
        k, size = slice(None, None, 1 + len(x) // _MOST_DOTS), np.clip(_INK / (len(x) + 1), 2, 25)
        axes.margins(0.01)
        return axes.scatter(
            x[k],
            y[k],
            size,
            samples.values[k],
            cmap=colours,
            vmin=low,
            vmax=high,
            lw=0,
            rasterized=True,
        )
    i, j = (slice(None, None, 1 + len(points) // _MOST_PIXELS) for points in (x, y))
    values = samples.values[i, j].T
    return axes.pcolormesh(x[i], y[j], values, cmap=colours, vmin=low, vmax=high, rasterized=True)


def _data(field: Field, names: Sequence[str], labels: AxisLabels) -> Figure:
    """Draw each variable, as a whole or at three times."""
    snapshots = not field.steady and len(field.space) > 1
    rows = [0, len(field.times) // 2, len(field.times) - 1] if snapshots else [None]
    figure = style.new_figure(0.5 + _ROW * len(names) * (1 + 0.6 * field.steady))
    grid = figure.subplots(len(names), len(rows), squeeze=False, sharex=True, sharey="row")
    for name, panels in zip(names, grid, strict=True):
        samples = field.samples(name)
        if len(field.axes) == 1:
            [(axis, points)] = samples.axes.items()
            panels[0].plot(
                points, samples.values, "." if samples.scattered else "-", color=style.BLUE
            )
            style.label_axis(panels[0].xaxis, labels, axis)
            style.label_axis(panels[0].yaxis, labels, name)
            continue
        layer = _layer(samples)
        for row, axes in zip(rows, panels, strict=True):
            mesh = _paint(axes, labels, field, layer, row)
            axes.set_title("" if row is None else f"t = {field.times[row]:.4g}")
            axes.label_outer()
        figure.colorbar(mesh, ax=panels, pad=0.02).set_label(labels.text(name), parse_math=False)
    return figure


def _compare(
    fields: FieldDataset, solved: Field, misses: Samples, name: str, labels: AxisLabels
) -> Figure:
    """Draw one variable as measured, as solved, and the difference."""
    measured, end = _layer(fields.whole.samples(name)), len(fields.train.times) - 1
    layers = {
        "measured": measured,
        "equations": measured._replace(samples=solved.samples(name)),
        "difference": _layer(misses, "RdBu_r", signed=True),
    }
    rows = sorted({end // 2, end, len(fields.whole.times) - 1, len(solved.times) - 1})[-3:]
    return _panels(solved, layers, rows, name, labels, end if end + 1 < len(solved.times) else None)


def _panels(
    grid: Field,
    layers: Mapping[str, _Layer],
    rows: Sequence[int],
    name: str,
    labels: AxisLabels,
    end: int | None,
) -> Figure:
    """Draw layers side by side: over all times with any `end` of training, or at some `rows`."""
    if len(grid.space) == 1:
        figure = style.new_figure(0.5 + 0.87 * _ROW * len(layers))
        column = figure.subplots(len(layers), sharex=True, squeeze=False)[:, 0]
        for axes, (title, layer) in zip(column, layers.items(), strict=True):
            bar = figure.colorbar(_paint(axes, labels, grid, layer, None), ax=axes, pad=0.02)
            bar.set_label(labels.text(name), parse_math=False)
            if end is not None:
                axes.axvline(
                    grid.times[end], color=style.RED, lw=1.1, ls="--", label="end of training"
                )
            axes.set_title(title)
            axes.label_outer()
        style.add_legend(figure)
        return figure
    figure = style.new_figure(1.2 + 0.9 * _ROW * len(rows))
    table = figure.subplots(len(rows), len(layers), sharex=True, sharey=True, squeeze=False)
    for panels, (title, layer) in zip(table.T, layers.items(), strict=True):
        last = layer.samples.axes[TIME].max() + np.diff(grid.times).min(initial=np.inf) * 0.75
        for row, axes in zip(rows, panels, strict=True):
            mesh = _paint(axes, labels, grid, layer, row)
            axes.set_title(f"{title}, t = {grid.times[row]:.4g}")
            axes.label_outer()
            if grid.times[row] > last:
                mesh.set_visible(False)  # type: ignore[attr-defined]
                axes.text(0.5, 0.5, "not measured", ha="center", transform=axes.transAxes)
        bar = figure.colorbar(mesh, ax=panels, location="bottom", pad=0.02, shrink=0.9)
        bar.set_label(labels.text(name), parse_math=False)
    return figure


def _errors(fields: FieldDataset, misses: Mapping[str, Samples], labels: AxisLabels) -> Figure:
    """Draw each variable's RMSE against time, over its measurements."""
    figure, times = style.new_figure(3.0), fields.whole.times
    axes = figure.subplots()
    if len(times) > len(fields.train.times):
        axes.axvspan(
            times[0], fields.train.times[-1], color=style.SHADE, lw=0, label="training window"
        )
    axes.set_prop_cycle(color=style.COLOURS)
    for name, samples in misses.items():
        each = (_section(samples, TIME, times, row).values for row in range(len(times)))
        squares = (own[~np.isnan(own)] ** 2 for own in each)
        errors = np.array([np.sqrt(own.mean()) if len(own) else np.nan for own in squares])
        known = ~np.isnan(errors)
        axes.plot(times[known], errors[known], lw=1.3, label=f"RMSE of {name}")
    axes.set(ylabel="RMSE", ylim=(0, None))
    style.label_axis(axes.xaxis, labels, TIME)
    style.add_legend(figure)
    return figure
