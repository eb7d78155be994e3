"""The layout and the files of figures, and what a run need not import."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from hode.core.expression.parse import parse
from hode.core.pipeline.renderer import Renderer
from hode.core.report.figures import style
from hode.core.report.figures.artists import PlainLogFormatter, PowerFormatter
from hode.core.report.figures.margins import lay_out
from hode.core.report.truth import _degree


def grid(count=5, size=1.0, label="x", logarithmic=False):
    """Return a figure of panels with titles, labels and a legend."""
    figure, panels = style.new_panels(count)
    for k, axes in enumerate(panels, 1):
        axes.plot(size * np.arange(1, 11), size * np.arange(1, 11) ** k, label="curve")
        axes.set_title("\n".join(["a title"] * (k % 3)))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_label_text(label)
            if logarithmic:
                style.set_logarithmic(axis)
    style.add_legend(figure)
    return figure


@pytest.mark.parametrize("count", [1, 4, 5])
@pytest.mark.parametrize(
    "look",
    [
        {},
        {"size": 3e7},
        {"size": -1e-6},
        {"logarithmic": True},
        {"label": "a label\non three\nlines"},
    ],
    ids=str,
)
def test_matplotlib_finds_nothing_cut_off_or_overlapping(count, look):
    figure = style.draw_for_display(style.Plot("", "", lambda: grid(count, **look)))
    FigureCanvasAgg(figure)
    lay_out(figure)
    figure.canvas.draw()
    boxes = [one.get_tightbbox() for one in (*figure.axes, *figure.legends)]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("formatter", "labels"),
    [(PowerFormatter, ["10⁻⁴", "10⁰", "10¹²"]), (PlainLogFormatter, ["10⁻⁴", "1", "10¹²"])],
)
def test_powers_of_ten_are_plain_text(formatter, labels):
    axes = style.new_figure(3).subplots()
    axes.set(yscale="log", ylim=(1e-5, 1e13))
    axes.yaxis.set_major_formatter(one := formatter())
    assert one.format_ticks([1e-4, 1, 1e12]) == labels
    axes.set_ylim(1.5e-6, 3.5e-6)
    assert one.format_ticks([2e-6]) == ["2×10⁻⁶"]


@pytest.mark.parametrize("label", ["fitted (µg)", "Концентрация"])
def test_a_pdf_is_repeatable_and_embeds_truetype_with_every_character(label):
    plot = style.Plot("", "", lambda: grid(1, label=label))
    pdf = style.render(plot).pdf
    assert b"/FontFile2" in pdf
    assert set(re.findall(rb"/BaseFont /[A-Z]+\+([\w-]+)", pdf)) == {b"DejaVuSans"}
    assert style.render(plot).pdf == pdf


def test_a_logarithmic_axis_without_positive_values_is_drawn():
    assert style.render(style.Plot("", "", lambda: grid(1, -1.0, logarithmic=True))).png


def test_a_long_queue_is_shared_and_each_figure_comes_once():
    plots = [style.Plot(str(k), "", partial(grid, 1)) for k in range(8)]
    with ThreadPoolExecutor(1) as pool:
        pool.submit((free := threading.Event()).wait)
        figures = Renderer(pool, 1).figures(plots)
        drawn_here = [next(figures).name for _ in plots]
        free.set()
    assert drawn_here == [plot.name for plot in reversed(plots)]
    assert not list(figures)


@pytest.mark.parametrize(
    ("text", "linear"),
    [
        ("a - x*f/2", True),
        ("-(f + x)*sin(x)", True),
        ("f*f", False),
        ("x/f", False),
        ("exp(f)", False),
    ],
)
def test_whether_an_unknown_enters_linearly(text, linear):
    assert (_degree(parse(text), "f") <= 1) == linear


def test_a_parameter_fit_and_its_prediction_import_only_what_they_use(hode, tmp_path):
    unused = {"scipy.interpolate", "scipy.integrate", "scipy.ndimage", "sklearn", "pandas", "rich"}
    unused |= {"sympy"}
    config = Path(__file__).parent / "format-3/config.yaml"
    for arguments in [("run", config), ("predict", "runs/decay/0001")]:
        said = hode(*arguments, "--jobs", 2, cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1").stderr
        imported = re.findall(r"\| +([\w.]+)$", said, re.MULTILINE)
        assert not unused & set(imported)
        assert imported.count("matplotlib.figure") == 1
