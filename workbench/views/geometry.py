"""How large to draw a grid, in CSS pixels, and whether it needs an overview and a zoom."""

import math
from dataclasses import dataclass, replace

WIDTH = 920  # of a whole picture: about a notebook's
GAP = 18
CHARACTER = 6.1  # the width of a character in labels and ticks, which are 10 px monospace
SMALL_CHARACTER = 0.8 * CHARACTER  # in the 8 px font that labels fall back on
LINE = 11
TICKS_HEIGHT = 14
MAX_HEIGHT = 530
ROOMY_CELL = 30
SMALLEST_CELL = 6  # that can still be pointed at
ZOOM_CELL = 11
NARROWEST_PANEL = 210


@dataclass(frozen=True)
class Frame:
    """A rectangle that shows `rows` x `cols` cells, with a margin on its left and above it for ticks."""

    rows: int
    cols: int
    width: int
    height: int
    margin: int


@dataclass(frozen=True)
class Need:
    """A grid's size in cells, the size of its labels (zero without any), and the width of its row ticks."""

    rows: int
    cols: int
    label_width: int
    label_height: int
    margin: int
    zoom_for_labels: bool = True

    @property
    def smallest(self) -> tuple[int, int]:
        if not self.zoom_for_labels:
            return SMALLEST_CELL, SMALLEST_CELL
        return max(self.label_width, SMALLEST_CELL), max(self.label_height, SMALLEST_CELL)

    @property
    def natural_width(self) -> int:
        return self.margin + self.cols * max(self.label_width, ROOMY_CELL)


@dataclass(frozen=True)
class Frames:
    detail: Frame  # the whole grid, or the zoom
    overview: Frame | None = None
    stacked: bool = False  # the zoom is under the overview, not beside it

    @property
    def width(self) -> int:
        widths = [frame.margin + frame.width for frame in (self.overview, self.detail) if frame]
        return max(widths) if self.stacked else sum(widths) + GAP // 2 * (len(widths) - 1)


def largest_alike(need: Need, others: list[Need | None]) -> Need:
    """Grids of one size in a row are there to be compared, so they get the same cells and the same zoom."""
    alike = [other for other in others if other and (other.rows, other.cols) == (need.rows, need.cols)]
    width, height = max(other.label_width for other in alike), max(other.label_height for other in alike)
    return replace(need, label_width=width, label_height=height)


def break_row(wanted: list[int], width: int) -> list[list[int]]:
    """Group a row's panels, by number, so that each gets the width that it wants or at least NARROWEST_PANEL."""
    runs: list[list[int]] = []
    left = 0
    for at, least in enumerate(min(each, NARROWEST_PANEL) for each in wanted):
        if least > left:
            runs.append([])
            left = width
        runs[-1].append(at)
        left -= least + GAP
    return runs


def share_width(wanted: list[int], width: int) -> list[int]:
    """Divide a row between panels: those that want little get it, and the others share the rest equally."""
    left, shares = width - GAP * (len(wanted) - 1) + 0.5, [0] * len(wanted)
    for done, i in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        shares[i] = int(left / (len(wanted) - done))
        left -= min(left / (len(wanted) - done), wanted[i])
    return shares


def _cell(need: Need, most_width: int, most_height: int) -> tuple[int, int]:
    """A cell's width and height: square, unless its label is not."""
    side = min(most_width, most_height, ROOMY_CELL)
    if most_width < need.label_width or most_height < need.label_height:
        return side, side
    if need.label_width > ROOMY_CELL:
        return min(most_width, need.label_width + 4), min(most_height, max(need.label_height, 22))
    return min(most_width, max(side, need.label_width)), min(most_height, max(side, need.label_height))


def _whole(need: Need, cell: tuple[int, int]) -> Frames:
    return Frames(Frame(need.rows, need.cols, need.cols * cell[0], need.rows * cell[1], need.margin))


def fit(need: Need, width: int, height: int = MAX_HEIGHT) -> Frames:
    most = (width - need.margin) // need.cols, height // need.rows
    if most[0] >= need.smallest[0] and most[1] >= need.smallest[1]:
        return _whole(need, _cell(need, *most))

    flat = need.cols >= 4 * need.rows
    stacked = width < 400 or flat
    has_wide_labels = need.zoom_for_labels and need.label_width > ROOMY_CELL
    share = 1 if stacked else 3 if has_wide_labels else 2  # the overview gets one part in so many of the width
    room = max(60, (width - GAP // 2 * (not stacked)) // share - need.margin)
    tallest = min(height, room if not flat else height // 2, 400)
    overview = _overview(need, room, tallest)
    if share == 3:
        tallest = min(height, 400)
    if not stacked:
        room = width - GAP // 2 - overview.width - 2 * need.margin
    cell_width, cell_height = max(need.label_width, ZOOM_CELL), max(need.label_height + 2, ZOOM_CELL)
    if not need.zoom_for_labels and room < 16 * cell_width:
        cell_width = cell_height = ZOOM_CELL
    if cell_width <= ROOMY_CELL:
        cell_height = max(cell_height, cell_width)
    rows = _window(need.rows, (tallest * 2 // 3 if stacked else tallest) // cell_height)
    cols = _window(need.cols, room // cell_width)
    if need.rows > rows and need.cols > cols:  # use the room that rounding the window down has left
        spare = min(room / (cols * cell_width), tallest / (rows * cell_height), 1.4)
        cell_width, cell_height = int(cell_width * spare), int(cell_height * spare)
    return Frames(Frame(rows, cols, cols * cell_width, rows * cell_height, need.margin), overview, stacked)


def _window(extent: int, most: int) -> int:
    """How many cells a zoom shows along one axis: a multiple of 4 or 8 where possible, as warps and tiles are."""
    if extent <= most:
        return extent
    return max(1, most - most % (8 if most >= 16 else 4 if most >= 8 else 1))


def _overview(need: Need, width: int, height: int) -> Frame:
    scale = min(width / need.cols, height / need.rows)
    if scale >= 4:
        scale = math.floor(scale)

    def pixels(cells: int, most: int) -> int:
        return min(most, max(round(cells * scale), min(cells * SMALLEST_CELL, 48)))  # a thin grid is stretched

    return Frame(need.rows, need.cols, pixels(need.cols, width), pixels(need.rows, height), need.margin)


def fit_table(table: list[list[Need | None]], width: int) -> list[list[Frames | None]] | None:
    """One cell size for a table of grids, without labels if even WIDTH has no room for them. None if it won't do."""
    needs = [need for row in table for need in row if need]
    columns = [[row[i] for row in table if i < len(row)] for i in range(max(map(len, table)))]
    cols = sum(max((need.cols for need in column if need), default=0) for column in columns)
    rows = sum(max((need.rows for need in row if need), default=0) for row in table)
    margin = max(need.margin for need in needs)
    shared = Need(rows, cols, max(n.label_width for n in needs), max(n.label_height for n in needs), margin)
    widest, at_best = ((each - len(columns) * (margin + GAP)) // cols for each in (width, WIDTH))
    most = widest, 2 * MAX_HEIGHT // rows
    labelled = at_best >= shared.label_width and most[1] >= shared.label_height
    if min(most) < SMALLEST_CELL - 2 or (labelled and widest < shared.label_width):
        return None
    cell = _cell(shared, *most) if labelled else (min(most), min(most))
    return [[_whole(Need(n.rows, n.cols, 0, 0, margin), cell) if n else None for n in row] for row in table]


def zoom_corner(plane: tuple[int, int], frame: Frame, cell: int) -> tuple[int, int]:
    """The first row and column of a zoom that has a cell near its middle, on a round number if it can."""

    def start(at: int, shown: int, extent: int) -> int:
        step = 8 if shown >= 16 else 4 if shown >= 8 else 1
        return max(0, min((at - (shown - step) // 2) // step * step, extent - shown))

    return start(cell // plane[1], frame.rows, plane[0]), start(cell % plane[1], frame.cols, plane[1])


def tick_step(pixels_per_cell: float, pixels_per_tick: float) -> int:
    return 2 ** max(0, math.ceil(math.log2(pixels_per_tick / pixels_per_cell)))
