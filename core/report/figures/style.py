"""The style that all figures share, and their rendering.

Matplotlib is imported only once a figure is drawn. That takes long, and writes its font cache.
"""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from hode.core.report.axis_labels import AxisLabels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Colours of Okabe and Ito, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, RED, GREEN = COLOURS[:3]
INK, FAINT, SHADE = "#222222", "#BBBBBB", "#E8F1F8"
WIDTH = 7.0  # inches: the two columns of a journal's page
BAND: dict[str, Any] = {"color": RED, "alpha": 0.18, "lw": 0, "label": "95% band"}
LARGEST = 1e100  # that is drawn

_STYLE = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.xmargin": 0.01,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-3, 5),
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
}
_DPI = 200
_PDF_DPI = 100  # of the fields and dense dots that a PDF holds as images
_LONGEST_TITLE = 24
_LONGEST_LINE = {"x": 40, "y": 24}  # of an axis label


class Plot(NamedTuple):
    """A figure that is yet to be drawn."""

    name: str
    caption: str
    draw: Callable[[], Figure]


class RenderedFigure(NamedTuple):
    """A figure as files."""

    name: str
    caption: str
    png: bytes
    pdf: bytes


def render(plot: Plot) -> RenderedFigure:
    """Draw a plot, and return it as PNG and as PDF."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    from hode.core.report.figures.margins import lay_out
    from hode.core.report.figures.small_font import small_font

    png, pdf = io.BytesIO(), io.BytesIO()
    with _styled():
        figure = plot.draw()
        figure.set_dpi(_DPI)
        FigureCanvasAgg(figure)  # so that measuring and drawing share one renderer
        lay_out(figure)
        figure.savefig(png, format="png", dpi=_DPI, pil_kwargs={"compress_level": 3})
        with small_font(figure):
            figure.savefig(pdf, format="pdf", dpi=_PDF_DPI, metadata={"CreationDate": None})
    return RenderedFigure(plot.name, plot.caption, png.getvalue(), pdf.getvalue())


def draw_for_display(plot: Plot) -> Figure:
    """Draw a plot as a figure that can be changed, saved or shown."""
    with _styled():
        figure = plot.draw()
        figure.draw_without_rendering()  # ticks take their style when they are first made
    return figure


def warm_up() -> None:
    """Render an empty figure, which loads the fonts and the backends."""

    def draw() -> Figure:
        figure = new_figure(1, 1)
        figure.subplots().set(title="0", xticks=[], yticks=[])
        return figure

    render(Plot("", "", draw))


@contextmanager
def _styled() -> Iterator[None]:
    """Apply the style, and afterwards restore the caller's."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Data has no positive values")
        yield


def new_figure(height: float, width: float = WIDTH) -> Figure:
    """Return an empty figure of this size in inches."""
    from hode.core.report.figures.artists import NotebookFigure

    return NotebookFigure(figsize=(width, height))


def new_panels(count: int, row_height: float = 2.3) -> tuple[Figure, list[Axes]]:
    """Return a figure with panels in rows of up to three."""
    columns = min(count, 2 if count == 4 else 3)
    rows = math.ceil(count / columns)
    figure = new_figure(0.5 + row_height * rows + (0.6 if count == 1 else 0))
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def label_axis(axis: Axis, labels: AxisLabels, name: str, remark: str = "") -> None:
    """Give an axis the label and the scale of a quantity."""
    set_text(axis, labels.text(name, remark))
    if name in labels.log:
        set_logarithmic(axis, plain=True)


def set_logarithmic(axis: Axis, plain: bool = False, nonpositive: str = "clip") -> None:
    """Make an axis logarithmic. Its labels are powers of ten, or `plain` numbers where short."""
    from hode.core.report.figures.artists import PlainLogFormatter, PowerFormatter

    assert axis.axes is not None
    scale = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
    scale("log", nonpositive=nonpositive)
    formatter = PlainLogFormatter if plain else PowerFormatter
    axis.set_major_formatter(formatter())
    axis.set_minor_formatter(formatter())


def set_text(axis: Axis, text: str) -> None:
    """Label an axis with the user's text, which is never read as mathematics."""
    assert axis.axes is not None
    width = _LONGEST_LINE["x" if axis is axis.axes.xaxis else "y"]
    axis.set_label_text(textwrap.fill(text, width, max_lines=3, placeholder="…"), parse_math=False)


def add_legend(figure: Figure) -> None:
    """Put one legend below all panels, with each label once."""
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    if entries:
        columns = len(entries) if len(entries) <= 5 else 4
        legend = figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)
        for text in legend.get_texts():
            text.set_parse_math(False)


def short(label: str) -> str:
    """Return an experiment's name, cut to fit a title."""
    return label if len(label) <= _LONGEST_TITLE else f"{label[: _LONGEST_TITLE - 1]}…"
