"""The figures' font cut down to common characters, from which a PDF embeds its own few quickly.

Matplotlib otherwise parses all 6000 glyphs of DejaVu Sans, with their tables, for each PDF.
"""

import io
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from tempfile import NamedTemporaryFile

from fontTools import subset  # type: ignore[import-untyped]
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont
from matplotlib.text import Text

# ASCII, and the signs of numbers and units. None of them needs the tables that shape a script.
_CHARACTERS = frozenset([*map(chr, range(32, 127)), *"\n−×·°±µμ…⁻⁰¹²³⁴⁵⁶⁷⁸⁹"])


@contextmanager
def small_font(figure: Figure) -> Iterator[None]:
    """Set a drawn figure in the small font, if that has all of its characters."""
    texts = [text for text in figure.findobj(Text) if text.get_text()]
    with ExitStack() as stack:
        if all(_CHARACTERS.issuperset(text.get_text()) for text in texts):
            with suppress(OSError):  # the whole font does as well
                file = stack.enter_context(NamedTemporaryFile(suffix=".ttf"))
                file.write(_cut(findfont(FontProperties())))
                file.flush()
                for text in texts:
                    text.get_fontproperties().set_file(file.name)
        yield


@cache
def _cut(path: str) -> bytes:
    """Return a font with only the common characters, and their kerning."""
    options = subset.Options(legacy_kern=True, notdef_outline=True, name_IDs=["*"])
    options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
    subsetter, content = subset.Subsetter(options), io.BytesIO()
    subsetter.populate(text="".join(_CHARACTERS))
    with subset.load_font(path, options) as font:
        subsetter.subset(font)
        font.save(content)
    return content.getvalue()
