"""The picture model: what to show, with no pixels in it. The widget and the still picture both draw this.

    offsets = np.arange(32).reshape(4, 8)
    grid = Grid(
        "(4,8):(8,1)",
        offsets.shape,
        fills={"offset": Scale(offsets, "offset"), "bank": Categories(offsets % 32, "bank")},
        fields={"offset": offsets},
        label="{offset}",
        hover="({row}, {col}) is at {row}*8 + {col} = {offset}",
    )
    Picture("A row-major layout", [[grid]])

**Per-cell arrays** (fills, fields, marks, `lit`) broadcast to the grid's `shape`, or are flat with one value a cell.
They may be masked arrays: a masked cell has no value. Pass the same array object wherever panels share data, and it
is sent to the browser once.

**Templates** (`label`, `hover`) name fields in braces; write a literal brace twice, or use `literal`. Besides those,
`hover` has `{row}` and `{col}` as drawn, `{cell}` (the flat index) and `{index}` (such as `[3][17]`). Fields
hold numbers or strings. A line of a template is left out wherever one of its fields is masked.

**Interaction.** Hovering, zooming and switching between fills happen in the browser. Everything else (a control, a
click) changes one or more named values and calls `Picture.rebuild` with them all, for a new picture.

All text is plain text: neither HTML nor TeX is interpreted.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Literal

import numpy as np

Tone = Literal["plain", "good", "warning", "bad"]


def literal(text: str) -> str:
    """Escape text, such as the user's code, for use inside a template."""
    return text.replace("{", "{{").replace("}", "}}")


@dataclass(frozen=True, eq=False)
class Categories:
    """Colours for unordered integers: 8 hues in 4 shades, so 32 are distinct. Negative or masked cells stay empty.

    A value has the same colour in every panel. The legend is `title`, then `names[value]` or the number.
    """

    values: np.ndarray
    title: str
    names: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Scale:
    """A continuous colour scale. Masked and non-finite cells stay empty (give those a `Mark`).

    Limits default to the data's. Panels share a scale, and one legend, when given the same title and limits.
    Where an overview must merge cells, "heat" shows the largest, so that a single error is never lost.
    """

    values: np.ndarray
    title: str
    low: float | None = None
    high: float | None = None
    ramp: Literal["ordered", "heat"] = "ordered"


@dataclass(frozen=True, eq=False)
class Mark:
    """A symbol on the cells where `where` is true, named in the legend and on hover. It survives in any overview.

    Each symbol has its own colour. A later mark replaces an earlier one on the same cell.
    """

    where: np.ndarray
    name: str
    symbol: Literal["cross", "dot", "ring", "slash"] = "cross"


@dataclass(frozen=True)
class Tiling:
    """Lines every so many rows and columns. With several, list the outermost first: it is drawn heaviest.

    Each tiling starts afresh inside every tile of the one before, so sizes need not divide.
    """

    rows: int
    cols: int
    name: str = ""  # for the legend


@dataclass(frozen=True)
class Box:
    """An outlined rectangle of cells, as drawn, with a label in its middle if that fits. It is clipped to the grid."""

    row: int
    col: int
    rows: int = 1
    cols: int = 1
    label: str = ""
    strong: bool = False  # drawn heavier, in the accent colour


@dataclass(frozen=True, eq=False)
class Details:
    """Any number of hover lines for a cell: row `i` of the fields fills `template` for flat cell `cells[i]`."""

    cells: np.ndarray
    fields: Mapping[str, np.ndarray]
    template: str
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for integer fields that stand for strings
    otherwise: str = ""  # for a cell with no rows


@dataclass(frozen=True, eq=False)
class Grid:
    """An array of cells. One too large to read is drawn as an overview with a zoom beside it.

    Any `shape` is drawn row-major: one axis wraps into rows of `wrap` cells, and three or more stack their 2D slices.
    """

    title: str
    shape: tuple[int, ...]
    fills: Mapping[str, Categories | Scale]  # several names give a switch; a grid without the chosen one uses its first
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)
    label: str | Mapping[str, str] = ""  # a template of one or two short lines, or one for each fill's name
    hover: str = "{index}"
    details: Details | None = None
    key: str | None = None  # "cell" or an integer field: hovering lights all cells whose key is equal (and >= 0)
    marks: Sequence[Mark] = ()
    tilings: Sequence[Tiling] = ()
    boxes: Sequence[Box] = ()
    lit: np.ndarray | None = None  # where false, cells are faded
    focus: int = 0  # the flat cell that the zoom starts on; grids of one shape then move together
    reveal: bool = False  # after a rebuild, bring the focus into view, wherever the zoom and the page were
    click: str | None = None  # a click on a cell rebuilds, with this name set to [title, flat cell]
    x_label: str = ""
    y_label: str = ""
    caption: str = ""  # beside the names of the axes
    column_names: Sequence[str] = ()  # in place of the numbers along the axes
    row_names: Sequence[str] = ()
    wrap: int | None = None
    zoom_for_labels: bool = True  # if false, cells too small for their labels go without, and there is no zoom
    compact: bool = False  # a minor panel: keep it short
    origin: tuple[int, ...] = ()  # for a part of a larger array, the index there of its first cell

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def plane(self) -> tuple[int, int]:
        """Rows and columns as drawn. Flat cell `i` is always at `divmod(i, columns)`."""
        if len(self.shape) >= 2:
            return max(1, math.prod(self.shape[:-1])), max(1, self.shape[-1])
        near_square = 2 ** math.ceil(math.log2(max(1, self.size)) / 2)
        columns = max(1, min(self.size, self.wrap or max(32, near_square)))
        return max(1, -(-self.size // columns)), columns

    def index(self, cell: int) -> list[int]:
        place = np.unravel_index(cell, self.shape or (1,))
        return [int(at) + start for at, start in zip_longest(place, self.origin, fillvalue=0)]

    def outline(self, cell: int) -> Box:
        return Box(*divmod(cell, self.plane[1]), strong=True)

    def row_name(self, row: int) -> str:
        if self.row_names:
            return self.row_names[row]
        if len(self.shape) < 2 or not self.size:
            return str((self.origin[0] if self.origin else 0) + row * self.plane[1])
        return ",".join(map(str, self.index(row * self.plane[1])[:-1]))

    def column_name(self, col: int) -> str:
        if self.column_names:
            return self.column_names[col]
        return str(col + (self.origin[-1] if len(self.origin) > 1 else 0))


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    text: str = ""  # in a column to the right of the bars
    spread: float = 0.0  # a whisker this far to either side
    hover: str = ""
    strong: bool = False  # in the accent colour: the winner, say


@dataclass(frozen=True)
class Bars:
    """A horizontal bar chart, from zero, with an optional named reference line."""

    title: str
    bars: Sequence[Bar]
    axis: str = ""
    reference: tuple[str, float] | None = None


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    gutter: str = ""
    hover: str = ""
    tone: Tone = "plain"
    selected: bool = False
    sets: Mapping[str, Any] | None = None  # a click rebuilds with these values
    detail: str = ""  # under the text, in the accent colour


@dataclass(frozen=True)
class Code:
    """Numbered lines of source with a gutter."""

    title: str
    lines: Sequence[Line]
    footer: str = ""
    reveal: bool = False  # after a rebuild, scroll the page to it


@dataclass(frozen=True)
class Column:
    name: str
    texts: Sequence[str]
    lit: Sequence[int] = ()  # rows
    hover: str = ""


@dataclass(frozen=True)
class Table:
    """Columns of text, of one length. The first `headers` of them name the rows."""

    title: str
    columns: Sequence[Column]
    headers: int = 1
    faded: Sequence[int] = ()  # rows
    selected: int | None = None
    footer: str = ""


@dataclass(frozen=True)
class Spot:
    """A named place on a plot. Both coordinates run from 0 to 1, from the bottom left."""

    x: float
    y: float
    text: str = ""
    hover: str = ""


@dataclass(frozen=True)
class Plot:
    """Dots under lines. A line's corners may have texts; a tick needs only the coordinate of its own axis."""

    title: str
    lines: Sequence[Sequence[Spot]]
    dots: Sequence[Spot]
    x_ticks: Sequence[Spot]
    y_ticks: Sequence[Spot]
    x_label: str
    y_label: str
    height: int = 170


TextPanel = Bars | Code | Table | Plot
Panel = Grid | TextPanel


@dataclass(frozen=True)
class Note:
    """A paragraph under the title. One of several lines is set in a fixed-width font."""

    text: str
    tone: Tone = "plain"
    sets: Mapping[str, Any] | None = None  # a click rebuilds with these values


@dataclass(frozen=True)
class Slider:
    """Chooses one of `options`, such as `range(1, 9)` or `[32, 64, 128]`. They must be JSON values."""

    name: str
    label: str
    options: Sequence[Any]
    value: Any
    play: bool = False  # add a button that steps through the options


@dataclass(frozen=True)
class Choice:
    """A row of buttons that chooses one of `options`."""

    name: str
    label: str
    options: Sequence[str]
    value: str


@dataclass(frozen=True)
class Button:
    label: str
    sets: Mapping[str, Any]
    key: str = ""  # presses it too, as the browser names keys: "ArrowLeft"


@dataclass(frozen=True, eq=False)
class Picture:
    """Rows of panels under a title, notes and controls.

    `rebuild(**values)` gets `state`, then each control's value, then what the user just changed. The new picture
    brings its own controls, state and `rebuild`. If it raises, the old picture stays and the message is shown.
    """

    title: str
    rows: Sequence[Sequence[Panel | None]]
    notes: Sequence[Note] = ()
    side: Sequence[Panel] = ()  # a column to the left of the rows
    aligned: bool = False  # rows form a table with one cell size, None for a gap: [[None, B], [A, C]]
    fill: str | None = None  # the fill shown first
    controls: Sequence[Slider | Choice | Button] = ()
    state: Mapping[str, Any] = field(default_factory=dict)
    rebuild: Callable[..., Picture] | None = None
    help: str = ""  # how to use the live picture; the saved one leaves it out
