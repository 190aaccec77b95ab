"""Draw one grid on a sheet. `static/painter.js` does the same on a canvas."""

from dataclasses import dataclass

import numpy as np

from .colours import MARK_COLOURS, ink, rgb
from .geometry import CHARACTER, GAP, LINE, SMALL_CHARACTER, TICKS_HEIGHT, Frame, tick_step
from .scene import GridScene, Layer
from .sheet import ACCENT, EMPTY, INK, MUTED, PAPER, Cells, Sheet
from .templates import label_lines

FADE = 0.18  # how much of its colour a cell keeps when it is not lit
SMALLEST_SYMBOL = 7
SMALLEST_OUTLINE = 9
FEW_MARKS = 48  # so few are drawn as symbols even on tiny cells


def draw_grid(sheet: Sheet, x: float, y: float, scene: GridScene, fill: str) -> None:
    frames = scene.frames
    if frames.overview:
        overview = _View(sheet, scene, fill, frames.overview, x + frames.overview.margin, y + TICKS_HEIGHT, 0, 0, True)
        overview.draw()
        overview.outline(*scene.corner, frames.detail.rows, frames.detail.cols, ACCENT, 2, halo=True)
        if frames.stacked:
            y += TICKS_HEIGHT + frames.overview.height + GAP // 2
        else:
            x += frames.overview.margin + frames.overview.width + GAP // 2
    detail = _View(sheet, scene, fill, frames.detail, x + frames.detail.margin, y + TICKS_HEIGHT, *scene.corner, False)
    detail.draw()
    if frames.overview:
        detail.outline(*scene.corner, frames.detail.rows, frames.detail.cols, ACCENT, 2)


def grid_height(scene: GridScene) -> int:
    heights = [TICKS_HEIGHT + frame.height for frame in (scene.frames.overview, scene.frames.detail) if frame]
    return sum(heights) + GAP // 2 if scene.frames.stacked else max(heights)


@dataclass
class _View:
    """A frame at (x, y) whose first cell is (row, col)."""

    sheet: Sheet
    scene: GridScene
    fill: str
    frame: Frame
    x: float
    y: float
    row: int
    col: int
    merged: bool

    def __post_init__(self) -> None:
        self.cell_width, self.cell_height = self.frame.width / self.frame.cols, self.frame.height / self.frame.rows

    def draw(self) -> None:
        self._lines()
        self._cells()  # and their marks, over the lines
        self._boxes()
        self._ticks()
        if not self.merged:
            self._labels()

    def _visible(self, layer: Layer) -> np.ndarray:
        if self.merged and layer.merged is not None:
            return layer.merged
        return layer.cells[self.row : self.row + self.frame.rows, self.col : self.col + self.frame.cols]

    def _x(self, col: float) -> float:
        return self.x + (col - self.col) * self.cell_width

    def _y(self, row: float) -> float:
        return self.y + (row - self.row) * self.cell_height

    def _cells(self) -> None:
        scene, frame = self.scene, self.frame
        colouring = scene.colouring(self.fill)
        pixels = np.array([rgb(colour) for colour in (EMPTY, *colouring.palette)])[self._visible(colouring.layer)]
        if scene.lit:
            pixels = np.where(self._visible(scene.lit)[..., None], pixels, FADE * pixels + (1 - FADE) * rgb(EMPTY))
        if scene.marks:
            self._marks(pixels, self._visible(scene.marks))
        rows, cols = scene.grid.plane
        if self.row + frame.rows == rows and not self.merged:
            pixels[-1, max(0, scene.grid.size - (rows - 1) * cols - self.col) :] = rgb(PAPER)
        self.sheet.cells.append(Cells(self.x, self.y, frame.width, frame.height, pixels.astype(np.uint8)))

    def _marks(self, pixels: np.ndarray, marks: np.ndarray) -> None:
        height, width = self.frame.height / marks.shape[0], self.frame.width / marks.shape[1]
        side = min(width, height)
        small = max(4.5, side / 5)
        for number, mark in enumerate(self.scene.grid.marks, 1):
            places, colour = np.argwhere(marks == number), MARK_COLOURS[mark.symbol]
            if side < SMALLEST_SYMBOL:
                pixels[marks == number] = rgb(colour)
            if side >= SMALLEST_SYMBOL or len(places) <= FEW_MARKS:
                centred, cornered = [], []  # a mark moves to the corner of a cell that has a label
                for row, col in places.tolist():
                    x, y = self.x + col * width, self.y + row * height
                    if "".join(self._label(row, col)).strip():
                        cornered.append((x + width - small, y + small))
                    else:
                        centred.append((x + width / 2, y + height / 2))
                self.sheet.symbols(centred, mark.symbol, colour, max(5, side / 2))
                self.sheet.symbols(cornered, mark.symbol, colour, small)

    def _rule(self, rows: np.ndarray, cols: np.ndarray, colour: str, weight: float) -> None:
        frame = self.frame
        for row in rows[(rows > self.row) & (rows < self.row + frame.rows)].tolist():
            self.sheet.line((self.x, self._y(row)), (self.x + frame.width, self._y(row)), colour, weight)
        for col in cols[(cols > self.col) & (cols < self.col + frame.cols)].tolist():
            self.sheet.line((self._x(col), self.y), (self._x(col), self.y + frame.height), colour, weight)

    def _lines(self) -> None:
        if min(self.cell_width, self.cell_height) >= 6:
            self._rule(self.row + np.arange(self.frame.rows), self.col + np.arange(self.frame.cols), f"{PAPER}99", 0.8)
        for rules in self.scene.rules:
            rows = rules.rows if rules.spacing[0] * self.cell_height >= 6 else rules.rows[:0]
            cols = rules.cols if rules.spacing[1] * self.cell_width >= 6 else rules.cols[:0]
            self._rule(rows, cols, INK, rules.weight * (0.6 if self.merged else 1))

    def outline(
        self, row: int, col: int, rows: int, cols: int, colour: str, weight: float, halo: bool = False
    ) -> tuple[float, float, float, float] | None:
        """Outline the visible part of some cells, and return its place."""
        left, right = max(self._x(col), self.x), min(self._x(col + cols), self.x + self.frame.width)
        top, bottom = max(self._y(row), self.y), min(self._y(row + rows), self.y + self.frame.height)
        if right <= left or bottom <= top:
            return None
        least = SMALLEST_OUTLINE if self.merged else 0
        gap = weight + 2 if halo and self.merged else 0  # on the edge of such small cells, it would cover several
        width, height = max(right - left, least) + gap, max(bottom - top, least) + gap
        place = (left + right - width) / 2, (top + bottom - height) / 2, width, height
        if halo:
            self.sheet.outline(*place, PAPER, weight + 2)
        self.sheet.outline(*place, colour, weight)
        return place

    def _boxes(self) -> None:
        colouring = self.scene.colouring(self.fill)
        for box in sorted(self.scene.grid.boxes, key=lambda box: box.strong):
            if not box.strong and min(box.rows * self.cell_height, box.cols * self.cell_width) < 6:
                continue
            style = (ACCENT, 2.5, True) if box.strong else (INK, 1, False)
            place = self.outline(box.row, box.col, box.rows, box.cols, *style)
            if place and box.label and place[3] >= LINE:
                x, y, width, height = place
                code = colouring.layer.cells[max(box.row, 0), max(box.col, 0)]
                behind, text = colouring.palette[code - 1] if code else EMPTY, _shorten(box.label, width)
                length = len(text) * CHARACTER
                if text:
                    self.sheet.rectangle(x + (width - length) / 2, y + (height - LINE) / 2, length, LINE, behind)
                self.sheet.label(x + width / 2, y + height / 2, text, ink(behind))

    def _ticks(self) -> None:
        grid, frame = self.scene.grid, self.frame
        widest = max(map(len, grid.column_names or [grid.column_name(self.col + frame.cols - 1)]))
        step = tick_step(self.cell_width, widest * CHARACTER + (14 if self.merged else 6))
        for col in range(self.col + -self.col % step, self.col + frame.cols, step):
            self.sheet.label(self._x(col + 0.5), self.y - 8, grid.column_name(col), MUTED)
        step = tick_step(self.cell_height, 2 * LINE if self.merged else LINE + 2)
        for row in range(self.row + -self.row % step, self.row + frame.rows, step):
            name = grid.row_name(row)
            self.sheet.label(self.x - 5 - len(name) * CHARACTER / 2, self._y(row + 0.5), name, MUTED)

    def _label(self, row: int, col: int) -> list[str]:
        """The label of a cell, counted from the frame's corner, or nothing if it does not fit."""
        scene, columns = self.scene, self.scene.grid.plane[1]
        template, cell = scene.colouring(self.fill).label, (self.row + row) * columns + self.col + col
        if self.merged or not template or cell >= scene.grid.size or self.cell_height < LINE:
            return []
        lines = label_lines(template, scene.fields, self.row + row, self.col + col)
        fits = len(lines) * LINE <= self.cell_height and all(len(s) * SMALL_CHARACTER <= self.cell_width for s in lines)
        return lines if fits else []

    def _labels(self) -> None:
        colouring = self.scene.colouring(self.fill)
        if not colouring.label:
            return
        inks = [MUTED, *map(ink, colouring.palette)]
        codes = self._visible(colouring.layer)
        if self.scene.lit:
            codes = codes * self._visible(self.scene.lit)
        labels = {(row, col): self._label(row, col) for row, col in np.ndindex(self.frame.rows, self.frame.cols)}
        longest = max((len(line) for lines in labels.values() for line in lines), default=0)
        size = 10 if longest * CHARACTER + 2 <= self.cell_width else 8
        for (row, col), lines in labels.items():
            x, y = self._x(self.col + col + 0.5), self._y(self.row + row + 0.5)
            for number, line in enumerate(lines):
                self.sheet.label(x, y + (number - (len(lines) - 1) / 2) * LINE, line, inks[codes[row, col]], size)


def _shorten(text: str, width: float) -> str:
    most = int((width - 2) / CHARACTER)
    return text if len(text) <= most else text[: most - 1] + "…" if most >= 5 else ""
