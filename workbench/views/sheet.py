"""A still picture as a list of cells, strokes and texts, in CSS pixels from the top left.

`pixels.py` paints it for a notebook's output, and `vectors.py` makes it a matplotlib figure.
"""

import math
import textwrap
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageFont

DENSITY = 1.25  # pixels of the PNG in one of the sheet
BORDER = 12
MONO, SANS, BOLD = "DejaVuSansMono", "DejaVuSans", "DejaVuSans-Bold"
MONO_ADVANCE = 0.602  # a character's width, in font sizes

PAPER, INK, MUTED, EMPTY, ACCENT = "#ffffff", "#1c2128", "#626b75", "#eceff2", "#0b63ce"
TONES = {"plain": MUTED, "good": "#00795f", "warning": "#a86400", "bad": "#c81e5b"}
TINTS = {"good": "#e0f3ee", "warning": "#fdf0d5", "bad": "#fde3ec"}
FAINT, SELECTED, LIT = "#b4bac1", "#dceafb", "#ffe08a"

Point = tuple[float, float]
_CIRCLE = [(math.cos(step * math.pi / 10), math.sin(step * math.pi / 10)) for step in range(22)]
# Each symbol's path, and its size as a share of a cross's.
_SYMBOLS: dict[str, tuple[list[Point], float]] = {
    "cross": ([(-1, -1), (1, 1), (0, 0), (-1, 1), (1, -1)], 1),
    "slash": ([(-1, 1), (1, -1)], 1),
    "ring": (_CIRCLE, 1),
    "dot": (_CIRCLE, 0.3),
}


class Cells(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    colours: np.ndarray  # uint8[row, col, RGB]


class Stroke(NamedTuple):
    """A line with flat ends, through points that are counted from (x, y)."""

    x: float
    y: float
    points: tuple[Point, ...]
    colour: str  # "#rrggbb" or "#rrggbbaa"
    weight: float


class Text(NamedTuple):
    x: float
    baseline: float
    text: str
    colour: str
    size: float
    font: str


class Sheet:
    """Strokes lie over cells, in the order drawn, and texts over both."""

    def __init__(self) -> None:
        self.width = self.height = 0  # without the border
        self.cells: list[Cells] = []
        self.strokes: list[Stroke] = []
        self.texts: list[Text] = []
        self.labels: list[Text] = []

    def text(self, x: float, y: float, text: str, size: float = 12, colour: str = INK, font: str = SANS) -> None:
        """Write one line whose top is at `y`."""
        printable = "".join(c if c.isprintable() else " " for c in text)
        self.texts.append(Text(x, y + size, printable, colour, size, font))

    def label(self, x: float, y: float, text: str, colour: str, size: float = 10) -> None:
        """One of many small texts, centred."""
        if text.strip():
            self.labels.append(Text(x - text_width(text, size, MONO) / 2, y + 0.36 * size, text, colour, size, MONO))

    def line(self, start: Point, end: Point, colour: str, weight: float) -> None:
        self.strokes.append(Stroke(*start, ((0, 0), (end[0] - start[0], end[1] - start[1])), colour, weight))

    def rectangle(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.line((x, y + height / 2), (x + width, y + height / 2), colour, height)

    def outline(self, x: float, y: float, width: float, height: float, colour: str, weight: float = 1) -> None:
        for across, down in ((x, y), (x + width, y + height)):
            self.line((x - weight / 2, down), (x + width + weight / 2, down), colour, weight)
            self.line((across, y), (across, y + height), colour, weight)

    def symbols(self, places: Iterable[Point], symbol: str, colour: str, size: float) -> None:
        """Marks, each on a pale halo so that it shows on any colour. A dot is a ring with no hole."""
        path, share = _SYMBOLS[symbol]
        points = tuple((x * share * size / 2, y * share * size / 2) for x, y in path)
        weight = 1.6 + share * size * (symbol == "dot")
        for x, y in places:
            self.strokes += Stroke(x, y, points, PAPER, weight + 1.6), Stroke(x, y, points, colour, weight)


@cache
def typeface(font: str, size: float) -> ImageFont.FreeTypeFont:
    """The fonts are matplotlib's, which takes longer to import than a picture takes to paint."""
    matplotlib = find_spec("matplotlib")
    assert matplotlib and matplotlib.origin
    file = Path(matplotlib.origin).parent / "mpl-data" / "fonts" / "ttf" / f"{font}.ttf"
    return ImageFont.truetype(str(file), size, layout_engine=ImageFont.Layout.BASIC)


@cache
def advance(character: str, font: str) -> float:
    """A character's width, in font sizes."""
    return MONO_ADVANCE if font == MONO else typeface(font, 1000).getlength(character) / 1000


def text_width(text: str, size: float, font: str = SANS) -> float:
    if font == MONO:
        return len(text) * size * MONO_ADVANCE
    return 1.04 * size * sum(advance(character, font) for character in text)  # with a little to spare for hinting


def wrap(text: str, width: float, size: float, font: str = SANS) -> list[str]:
    """Break text into lines that fit, keeping its own line breaks and indentation."""
    lines = []
    for line in text.expandtabs(4).splitlines():
        characters = max(8, int(0.5 + width * len(line) / (text_width(line, size, font) or 1)))
        if font != MONO and characters < len(line):
            characters -= characters // 25  # some parts of a line are wider than its average
        indent = " " * min(len(line) - len(line.lstrip()) + 2, characters // 2) if font == MONO else ""
        lines += textwrap.wrap(line, characters, subsequent_indent=indent, break_on_hyphens=False) or [""]
    return lines
