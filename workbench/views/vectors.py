"""A sheet as a matplotlib figure, or as a file. Neither pyplot nor the user's settings for TeX play a part."""

import io
import os
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage

from .sheet import BOLD, BORDER, DENSITY, MONO, PAPER, Sheet, Text

PIXELS_PER_INCH = 96
POINTS = 72 / PIXELS_PER_INCH  # in a pixel


class NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """It shows itself in a notebook although pyplot never saw it."""
        return self._as_file("png", self.dpi)

    def _as_file(self, kind: str, dpi: float) -> bytes:
        file = io.BytesIO()
        with warnings.catch_warnings():  # a comment in a script that the font lacks is no reason to warn
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            self.savefig(file, format=kind, dpi=dpi, facecolor=PAPER)
        return file.getvalue()


class Labels(Artist):
    """Many small texts. A matplotlib `Text` for each would take several times as long to lay out."""

    zorder = 3

    def __init__(self, labels: list[Text]) -> None:
        super().__init__()
        self._labels = labels

    def draw(self, renderer: Any) -> None:
        starts = self.get_transform().transform(np.reshape([label[:2] for label in self._labels], (-1, 2)))
        height, style = renderer.get_canvas_width_height()[1], renderer.new_gc()
        for (x, y), (*_, text, colour, size, font) in zip(starts, self._labels):
            style.set_foreground(colour)
            renderer.draw_text(style, x, height - y if renderer.flipy() else y, text, _font(font, size), 0)
        style.restore()


@cache
def _font(font: str, size: float) -> FontProperties:
    family = "DejaVu Sans Mono" if font == MONO else "DejaVu Sans"
    return FontProperties(family=[family], weight="bold" if font == BOLD else "normal", size=size * POINTS)


def figure(sheet: Sheet) -> NotebookFigure:
    inches = [(side + 2 * BORDER) / PIXELS_PER_INCH for side in (sheet.width, sheet.height)]
    made = NotebookFigure((inches[0], inches[1]), DENSITY * PIXELS_PER_INCH, facecolor=PAPER)
    made.set_layout_engine("none")
    FigureCanvasAgg(made)
    axes = made.add_axes((0, 0, 1, 1), xlim=(-BORDER, sheet.width + BORDER), ylim=(sheet.height + BORDER, -BORDER))
    axes.set_axis_off()
    for x, y, width, height, colours in sheet.cells:
        image = AxesImage(axes, interpolation="none", origin="upper", extent=(x, x + width, y + height, y))
        image.set_data(colours)
        axes.add_image(image)
    paths = [np.add(stroke.points, stroke[:2]) for stroke in sheet.strokes]
    inks, weights = [each.colour for each in sheet.strokes], [each.weight * POINTS for each in sheet.strokes]
    axes.add_collection(LineCollection(paths, colors=inks, linewidths=weights, capstyle="butt"), autolim=False)
    axes.add_artist(Labels(sheet.labels))
    for x, y, text, colour, size, font in sheet.texts:
        axes.text(x, y, text, color=colour, fontproperties=_font(font, size), parse_math=False, usetex=False)
    return made


def save(sheet: Sheet, path: str | os.PathLike[str]) -> None:
    path = Path(os.path.expanduser(path))
    kind = path.suffix.lower().removeprefix(".") or "png"
    if kind not in FigureCanvasAgg.get_supported_filetypes():
        raise ValueError(f"Cannot save a picture as {path.name}. Use a name that ends in .png, .svg or .pdf.")
    path.write_bytes(figure(sheet)._as_file(kind, 2 * PIXELS_PER_INCH))  # an existing file survives a failure to draw
