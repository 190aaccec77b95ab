"""A thin layer over matplotlib that draws in CSS pixels from the top left, and never interprets text."""

from __future__ import annotations

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

PIXELS_PER_INCH = 96
POINTS = 72 / PIXELS_PER_INCH  # in a pixel
MONO, SANS = "DejaVu Sans Mono", "DejaVu Sans"
MONO_ADVANCE = 0.602  # a character's width, in font sizes

PAPER, INK, MUTED, EMPTY, ACCENT = "#ffffff", "#1c2128", "#626b75", "#eceff2", "#0b63ce"
TONES = {"plain": MUTED, "good": "#00795f", "warning": "#a86400", "bad": "#c81e5b"}
TINTS = {"good": "#e0f3ee", "warning": "#fdf0d5", "bad": "#fde3ec"}
FAINT, SELECTED, LIT = "#b4bac1", "#dceafb", "#ffe08a"

Segment = tuple[tuple[float, float], tuple[float, float]]


@contextmanager
def missing_glyphs_allowed() -> Iterator[None]:
    """A comment in a script that the font lacks is no reason to warn."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class NotebookFigure(Figure):
    """A figure that shows itself in a notebook although pyplot never saw it."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        with missing_glyphs_allowed():
            self.savefig(file, format="png")
        return file.getvalue()


class Labels(Artist):
    """Many small centred monospace texts. A `Text` for each would take several times as long to lay out."""

    zorder = 6

    def __init__(self) -> None:
        super().__init__()
        self.items: list[tuple[float, float, str, str, float]] = []

    def draw(self, renderer: Any) -> None:
        fonts = {size: FontProperties(family=[MONO], size=size * POINTS) for size in {item[4] for item in self.items}}
        starts = [(x - len(text) * size * MONO_ADVANCE / 2, y + 0.36 * size) for x, y, text, _, size in self.items]
        height = renderer.get_canvas_width_height()[1]
        style = renderer.new_gc()
        for (x, y), (*_, text, colour, size) in zip(
            self.get_transform().transform(np.reshape(starts, (-1, 2))), self.items
        ):
            style.set_foreground(colour)
            renderer.draw_text(style, x, height - y if renderer.flipy() else y, text, fonts[size], 0, ismath=False)
        style.restore()


class Sheet:
    def __init__(self) -> None:
        self.figure = NotebookFigure(dpi=1.25 * PIXELS_PER_INCH, facecolor=PAPER)
        self.figure.set_layout_engine("none")
        FigureCanvasAgg(self.figure)
        self._axes = self.figure.add_axes((0, 0, 1, 1))
        self._axes.set_axis_off()
        self._axes.set_autoscale_on(False)
        self._labels = Labels()
        self._axes.add_artist(self._labels)

    def finish(self, width: float, height: float, border: int = 12) -> Figure:
        width, height = 4 * np.ceil(width / 4), 4 * np.ceil(height / 4)
        self._axes.set_xlim(-border, width + border)
        self._axes.set_ylim(height + border, -border)
        self.figure.set_size_inches((width + 2 * border) / PIXELS_PER_INCH, (height + 2 * border) / PIXELS_PER_INCH)
        return self.figure

    def text(
        self, x: float, y: float, text: str, size: float = 12, colour: str = INK, font: str = SANS, bold: bool = False
    ) -> None:
        """Write one line whose top is at `y`."""
        properties = FontProperties(family=[font], weight="bold" if bold else "normal", size=size * POINTS)
        printable = "".join(c if c.isprintable() else " " for c in text)
        self._axes.text(
            x, y + size, printable, color=colour, fontproperties=properties, parse_math=False, usetex=False, zorder=7
        )

    def label(self, x: float, y: float, text: str, colour: str, size: float = 10) -> None:
        if text.strip():
            self._labels.items.append((x, y, text, colour, size))

    def rectangle(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        fill: str = "none",
        edge: str = "none",
        weight: float = 1,
        on_top: bool = False,
    ) -> None:
        layer = 5 if on_top or edge != "none" else 1
        self._axes.add_artist(
            Rectangle((x, y), width, height, facecolor=fill, edgecolor=edge, linewidth=weight * POINTS, zorder=layer)
        )

    def lines(self, segments: Sequence[Segment], colour: str, weight: float, alpha: float = 1) -> None:
        lines = LineCollection(segments, colors=colour, linewidths=weight * POINTS, alpha=alpha, zorder=3)
        self._axes.add_collection(lines, autolim=False)

    def image(self, x: float, y: float, width: float, height: float, pixels: np.ndarray) -> None:
        image = AxesImage(self._axes, interpolation="none", origin="upper", extent=(x, x + width, y + height, y))
        image.set_data(pixels)
        self._axes.add_image(image)

    def symbols(self, xs: Any, ys: Any, symbol: str, colour: str, size: float) -> None:
        """Marks, each on a pale halo so that it shows on any colour."""
        marker: Any = {"cross": "x", "dot": "o", "ring": "o", "slash": (2, 2, -45)}[symbol]
        size *= {"dot": 0.6, "slash": 1.4}.get(symbol, 1)
        for edge, weight in ((PAPER, 3.2), (colour, 1.6)):
            self._axes.add_artist(
                Line2D(
                    xs,
                    ys,
                    linestyle="none",
                    marker=marker,
                    markersize=size * POINTS,
                    markeredgecolor=edge,
                    markeredgewidth=weight * POINTS,
                    markerfacecolor=colour if symbol == "dot" else "none",
                    zorder=4,
                )
            )


def text_width(text: str, size: float, font: str = SANS, bold: bool = False) -> float:
    if font == MONO:
        return len(text) * size * MONO_ADVANCE
    return size * sum(_advance(character, bold) for character in text)


@cache
def _advance(character: str, bold: bool) -> float:
    """A character's width in font sizes, with a little to spare for hinting."""
    face = get_font(findfont(FontProperties(family=[SANS], weight="bold" if bold else "normal")))
    face.set_size(100, 72)
    return 1.04 * face.load_glyph(face.get_char_index(ord(character))).linearHoriAdvance / 65536 / 100


def wrap(text: str, width: float, size: float, font: str = SANS, bold: bool = False) -> list[str]:
    """Break text into lines that fit, keeping its own line breaks and indentation."""
    lines = []
    for line in text.expandtabs(4).splitlines():
        characters = max(8, int(0.5 + width * len(line) / (text_width(line, size, font, bold) or 1)))
        if font == SANS and characters < len(line):
            characters -= characters // 25  # some parts of a line are wider than its average
        indent = " " * min(len(line) - len(line.lstrip()) + 2, characters // 2) if font == MONO else ""
        lines += textwrap.wrap(line, characters, subsequent_indent=indent, break_on_hyphens=False) or [""]
    return lines
