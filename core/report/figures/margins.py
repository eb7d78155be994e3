"""The layout of a figure that is only saved, with its ticks and labels fixed in place.

Matplotlib's constrained layout chooses and measures each axis's ticks some twenty times, which
costs more than drawing. A plain grid of panels needs that only until its ticks stay the same.
All lengths are in points.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.gridspec import SubplotSpec
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FixedFormatter, FixedLocator
from matplotlib.transforms import ScaledTranslation

_INCH = 72
_PAD = 3.0  # around each panel with its labels, as in the constrained layout
_MOST_ROUNDS = 3
_LEAST_SHARE = 0.3  # of the figure's width and height, which the panels keep beside long labels


class _Ticks(NamedTuple):
    """The major or the minor ticks that are in view."""

    places: list[float]
    shares: list[float]  # of the axis's length
    labels: list[str]
    offset: str  # the common factor, as in 1e6


class _Extent(NamedTuple):
    """How far an axis's ticks and their labels reach."""

    depth: float  # away from the panel
    before: float  # beyond the axis's start
    after: float


def lay_out(figure: Figure) -> None:
    """Place the panels for good, and remove the layout engine so that saving draws only once."""
    engine = figure.get_layout_engine()
    if _is_plain_grid(figure):
        _lay_out_grid(figure)
    elif engine:
        engine.execute(figure)
    with rc_context({"figure.constrained_layout.use": False}):  # or None would mean that layout
        figure.set_layout_engine(None)


def _is_plain_grid(figure: Figure) -> bool:
    """Whether there are panels of one grid, with no colour bars, second axes or loose text."""
    grids = {grid.get_geometry() if (grid := axes.get_gridspec()) else None for axes in figure.axes}
    extras = figure.texts or any(axes.child_axes or axes.texts for axes in figure.axes)
    return len(grids) == 1 and None not in grids and not extras


def _lay_out_grid(figure: Figure) -> None:
    """Give each row and column the margins that its labels need."""
    every = [axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)]
    legend = sum(one.get_window_extent().height * _INCH / figure.dpi for one in figure.legends)
    floor = legend + 2 * _PAD if legend else 0.0
    ticks: dict[Axis, tuple[_Ticks, _Ticks]] = {}
    for _ in range(_MOST_ROUNDS):  # the number of ticks depends on the panel's size
        former, ticks = ticks, {axis: (_ticks(axis, False), _ticks(axis, True)) for axis in every}
        if ticks == former:
            break
        _place(figure, ticks, floor)
    for axis, (major, minor) in ticks.items():
        axis.set_major_locator(FixedLocator(major.places))
        axis.set_major_formatter(formatter := FixedFormatter(major.labels))
        formatter.set_offset_string(major.offset)
        if minor.places:
            axis.set_minor_locator(FixedLocator(minor.places))
            axis.set_minor_formatter(FixedFormatter(minor.labels))
        axis.remove_overlapping_locs = False


def _ticks(axis: Axis, minor: bool) -> _Ticks:
    """Return the ticks that Matplotlib chooses for an axis at its present length."""
    places = np.asarray(axis.get_ticklocs(minor=minor), float)
    if not len(places):
        return _Ticks([], [], [], "")
    formatter = axis.get_minor_formatter() if minor else axis.get_major_formatter()
    labels = np.array(formatter.format_ticks(places.tolist()))
    start, end, *scaled = axis.get_transform().transform(np.r_[axis.get_view_interval(), places])
    shares = np.round((np.array(scaled) - start) / (end - start), 10)
    seen = (shares >= 0) & (shares <= 1)
    shown = places[seen].tolist(), shares[seen].tolist(), labels[seen].tolist()
    return _Ticks(*shown, formatter.get_offset())


def _place(figure: Figure, ticks: dict[Axis, tuple[_Ticks, _Ticks]], floor: float) -> None:
    """Position the panels above the height `floor`, with their labels and titles."""
    (width, height), panels = figure.get_size_inches() * _INCH, figure.axes
    grid = _spec(panels[0]).get_gridspec()
    cells = [(_spec(axes).rowspan.start, _spec(axes).colspan.start) for axes in panels]
    (top, bottom), (left, right) = np.zeros((2, grid.nrows)), np.zeros((2, grid.ncols))
    extents = {axis: _extent(axis, both) for axis, both in ticks.items()}
    aligned = np.zeros(grid.ncols)  # the labels of a column stand in line
    for axes, (_, column) in zip(panels, cells, strict=True):
        aligned[column] = max(aligned[column], extents[axes.yaxis].depth)
    for axes, (row, column) in zip(panels, cells, strict=True):
        x, y = extents[axes.xaxis], extents[axes.yaxis]
        x_offset, y_offset = (_offset(axis, ticks[axis][0]) for axis in (axes.xaxis, axes.yaxis))
        below = _place_label(axes.xaxis, x.depth) or x.depth
        beside = _place_label(axes.yaxis, aligned[column]) or y.depth
        top[row] = max(top[row], y.after, _place_title(axes, y_offset))
        bottom[row] = max(bottom[row], y.before, below, x.depth + x_offset)
        left[column] = max(left[column], x.before, beside)
        right[column] = max(right[column], x.after)
    across = _spans(width, left, right, np.array(grid.get_width_ratios()))
    down = _spans(height - floor, top, bottom, np.array(grid.get_height_ratios()))
    for axes, (row, column) in zip(panels, cells, strict=True):
        (x0, wide), (y0, high) = across[column] / width, down[row] / height
        axes.set_position((x0, 1 - y0 - high, wide, high))


def _spans(length: float, before: np.ndarray, after: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Return the start and the size of each panel, where all share a length with these margins."""
    margins = before + after + 2 * _PAD
    shrunk = min(1.0, (1 - _LEAST_SHARE) * length / margins.sum())
    sizes = (length - shrunk * margins.sum()) * ratios / ratios.sum()
    ends = np.cumsum(sizes + shrunk * margins) - shrunk * (after + _PAD)
    return np.column_stack([ends - sizes, sizes])


def _extent(axis: Axis, ticks: tuple[_Ticks, _Ticks]) -> _Extent:
    """Return the room that an axis's ticks take."""
    assert axis.axes is not None
    [tick], upright = axis.get_major_ticks(1), axis is axis.axes.yaxis
    if not tick.label1.get_visible():
        return _Extent(tick.get_tick_padding(), 0.0, 0.0)
    length = axis.axes.bbox.size[int(upright)] * _INCH / axis.axes.figure.dpi
    height, extent = float(tick.label1.get_fontsize()), np.zeros(3)
    for share, label in [
        pair for one in ticks for pair in zip(one.shares, one.labels, strict=True)
    ]:
        if label:
            size = _width(label, height), height
            depth, along = size if upright else size[::-1]
            reach = depth, along / 2 - share * length, along / 2 - (1 - share) * length
            extent = np.maximum(extent, reach)
    pad = rcParams["ytick.major.pad" if upright else "xtick.major.pad"]
    return _Extent(tick.get_tick_padding() + pad + extent[0], *extent[1:])


def _offset(axis: Axis, ticks: _Ticks) -> float:
    """Return the height that an axis's common factor takes, if it shows one."""
    text = axis.get_offset_text()
    return float(text.get_fontsize()) + _PAD if ticks.offset and text.get_visible() else 0.0


def _place_label(axis: Axis, depth: float) -> float:
    """Put an axis's label beyond this depth, and return how far it reaches; 0 if there is none."""
    assert axis.axes is not None
    axes, away, upright = axis.axes, depth + axis.labelpad, axis is axis.axes.yaxis
    shift = (-away / _INCH, 0.0) if upright else (0.0, -away / _INCH)
    moved = axes.transAxes + ScaledTranslation(*shift, axes.figure.dpi_scale_trans)
    axis.set_label_coords(*((0.0, 0.5) if upright else (0.5, 0.0)), moved)
    thickness = _thickness(axis.label)
    return away + thickness if thickness else 0.0


def _place_title(axes: Axes, raised: float) -> float:
    """Put the title above a height that is taken, and return how far both reach."""
    pad, title = max(rcParams["axes.titlepad"], raised + _PAD), axes.title
    axes.set_title(title.get_text(), y=1.0, pad=pad, fontsize=title.get_fontsize())
    thickness = _thickness(title)
    return pad + thickness - _PAD / 2 if thickness else raised


def _thickness(text: Text) -> float:
    """Return the height of a text's lines together, whichever way it is turned."""
    if not (text.get_visible() and text.get_text()):
        return 0.0
    assert text.figure is not None
    return text.get_window_extent().size[int(not text.get_rotation())] * _INCH / text.figure.dpi


@lru_cache(1000)
def _width(label: str, size: float) -> float:
    """Return the width of a line of text in a font of this size."""
    font = FontProperties(size=size)
    return text_to_path.get_text_width_height_descent(label, font, ismath=False)[0]


def _spec(axes: Axes) -> SubplotSpec:
    """Return a panel's place in its grid."""
    spec = axes.get_subplotspec()
    assert spec is not None
    return spec
