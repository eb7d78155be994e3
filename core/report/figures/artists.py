"""The subclasses of Matplotlib's own that the figures use."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class NotebookFigure(Figure):
    """A figure that Jupyter displays without pyplot, and so without touching its backend."""

    def _repr_png_(self) -> bytes:
        """Return the figure for Jupyter."""
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=120)
        return png.getvalue()


class PowerFormatter(LogFormatter):
    """Labels the same ticks as Matplotlib does, as 2×10⁻³, without its slow parser of TeX."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        """Return a tick's label."""
        if x <= 0 or not super().__call__(x, pos):
            return ""
        factor, exponent = f"{x:.5e}".split("e")
        power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
        return power if float(factor) == 1 else f"{float(factor):g}×{power}"


class PlainLogFormatter(PowerFormatter):
    """Labels those ticks as 0.6 and 20 where that is short."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        """Return a tick's label."""
        label = super().__call__(x, pos)
        return f"{x:g}" if label and 1e-3 <= x < 1e5 else label
