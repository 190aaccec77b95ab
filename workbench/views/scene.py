"""Settle everything that the two renderers must agree on: colours, sizes, overviews and legends."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import geometry
from .colours import MARK_COLOURS, Legend, Swatch, merge_legends, paint
from .geometry import Frame, Frames, Need
from .model import Button, Grid, Panel, Picture, TextPanel
from .templates import field_names, label_lines

OVERVIEW_PIXELS = 2  # an overview merges cells until each is this wide
RULE_WEIGHTS = (2.0, 1.0, 0.5)
SIDE_WIDTH, NARROWEST_SIDE = 450, 320  # with less room than that, the side goes above the rows
SIDE_HEIGHT, BESIDE_HEIGHT, COMPACT_HEIGHT = 420, 260, 192  # the most for a grid in the side, beside it, or compact


@dataclass(frozen=True)
class Layer:
    """One byte a cell, in full and merged for the overview."""

    cells: np.ndarray
    merged: np.ndarray | None


@dataclass(frozen=True)
class Colouring:
    layer: Layer
    palette: Sequence[str]
    label: str
    legend: Legend | None


@dataclass(frozen=True)
class Rules:
    """Lines before these rows and columns."""

    rows: np.ndarray
    cols: np.ndarray
    spacing: tuple[int, int]
    weight: float


@dataclass(frozen=True)
class GridScene:
    grid: Grid
    frames: Frames
    width: int
    corner: tuple[int, int]  # of the zoom
    colourings: dict[str, Colouring]
    fields: dict[str, np.ndarray]
    marks: Layer | None  # 0, or 1 + an index into grid.marks
    lit: Layer | None
    rules: list[Rules]

    def colouring(self, fill: str) -> Colouring:
        return self.colourings.get(fill) or next(iter(self.colourings.values()))


@dataclass(frozen=True)
class Placed:
    panel: TextPanel
    width: int


PanelScene = GridScene | Placed


@dataclass(frozen=True)
class Scene:
    picture: Picture
    width: int
    side: list[PanelScene]
    rows: list[list[PanelScene | None]]
    aligned: bool
    fill: str
    legends: dict[str, list[Legend]]  # for each fill

    @property
    def grids(self) -> list[GridScene]:
        return _grids(self.side, *self.rows)

    @property
    def values(self) -> dict[str, Any]:
        """What `rebuild` is called with, before any change."""
        chosen = {c.name: c.value for c in self.picture.controls if not isinstance(c, Button)}
        return {**self.picture.state, **chosen}


def compose(picture: Picture, width: int = geometry.WIDTH) -> Scene:
    folder, side_width, rows_width = _Folder(), width, width
    if picture.side and (half := (width - geometry.GAP) // 2) >= NARROWEST_SIDE:
        side_width = min(SIDE_WIDTH, half)
        rows_width = width - side_width - geometry.GAP
    side = [row[0] for panel in picture.side for row in _place_rows([panel], side_width, folder, SIDE_HEIGHT) if row[0]]
    table = _place_table(picture.rows, rows_width, folder) if picture.aligned else None
    height = BESIDE_HEIGHT if picture.side else geometry.MAX_HEIGHT
    rows = table or [placed for row in picture.rows for placed in _place_rows(row, rows_width, folder, height)]

    grids = _grids(side, *rows)
    fills = list(dict.fromkeys(name for grid in grids for name in grid.colourings)) or [""]
    legends = {fill: merge_legends(_legends(grids, fill)) for fill in fills}
    fill = picture.fill if picture.fill in fills else fills[0]
    return Scene(picture, width, side, rows, bool(table), fill, legends)


def _grids(*rows: Sequence[PanelScene | None]) -> list[GridScene]:
    return [panel for row in rows for panel in row if isinstance(panel, GridScene)]


def _legends(grids: list[GridScene], fill: str) -> Iterator[Legend]:
    yield from filter(None, (scene.colouring(fill).legend for scene in grids))
    for scene in grids:
        for mark in scene.grid.marks:
            if np.any(mark.where):
                yield Legend(mark.name, mark.symbol, (Swatch(MARK_COLOURS[mark.symbol], ""),))
        for level, tiling in enumerate(scene.grid.tilings):
            if tiling.name:
                yield Legend(tiling.name, "line", (Swatch("", ""),), weight=_weight(level))


class _Folder:
    """Folds per-cell arrays into rows and columns. An array that panels share is folded once, and stays shared."""

    def __init__(self) -> None:
        self._folded: dict[tuple[Any, ...], tuple[np.ndarray, np.ndarray]] = {}

    def __call__(self, array: np.ndarray, grid: Grid) -> np.ndarray:
        key = id(array), grid.shape, grid.plane
        if key not in self._folded:
            self._folded[key] = array, self._fold(np.asanyarray(array), grid)  # holding the array keeps its id taken
        return self._folded[key][1]

    def fields(self, grid: Grid) -> dict[str, np.ndarray]:
        return {name: self(array, grid) for name, array in grid.fields.items()}

    @staticmethod
    def _fold(array: np.ndarray, grid: Grid) -> np.ndarray:
        padding = math.prod(grid.plane) - grid.size

        def spread(values: np.ndarray, pad: bool) -> np.ndarray:
            flat = (values if values.size == grid.size else np.broadcast_to(values, grid.shape)).reshape(-1)
            return (np.concatenate([flat, np.full(padding, pad, flat.dtype)]) if padding else flat).reshape(grid.plane)

        data = np.asarray(np.ma.getdata(array))
        if data.dtype.kind == "V" or data.dtype == np.float16:  # bfloat16 and fp8 have kind V
            data = data.astype(np.float32)
        if padding or np.ma.is_masked(array):
            return np.ma.MaskedArray(spread(data, False), spread(np.ma.getmaskarray(array), True))
        return spread(data, False)


def _place_rows(row: Sequence[Panel | None], width: int, folder: _Folder, height: int) -> list[list[PanelScene | None]]:
    """One row of the picture, broken into several if its panels would be too narrow."""
    panels = [panel for panel in row if panel]
    needs = [_need(panel, folder) if isinstance(panel, Grid) else None for panel in panels]
    needs = [geometry.largest_alike(need, needs) if need else None for need in needs]
    wanted = [max(need.natural_width, _title_width(p)) if need else width for p, need in zip(panels, needs)]

    def place(at: int, share: int) -> PanelScene:
        panel, need = panels[at], needs[at]
        if isinstance(panel, Grid) and need:
            frames = geometry.fit(need, share, COMPACT_HEIGHT if panel.compact else height)
            return _grid_scene(panel, frames, share, folder)
        return Placed(panel, share)  # type: ignore[arg-type]

    return [
        list(map(place, run, geometry.share_width([wanted[at] for at in run], width)))
        for run in geometry.break_row(wanted, width)
    ]


def _place_table(
    rows: Sequence[Sequence[Panel | None]], width: int, folder: _Folder
) -> list[list[PanelScene | None]] | None:
    grids = [[panel if isinstance(panel, Grid) else None for panel in row] for row in rows]
    table = geometry.fit_table([[_need(grid, folder) if grid else None for grid in row] for row in grids], width)
    if table is None:
        return None
    return [
        [_grid_scene(grid, frames, frames.width, folder) if grid and frames else None for grid, frames in zip(*pair)]
        for pair in zip(grids, table)
    ]


def _title_width(panel: Panel) -> int:
    return 8 * len(panel.title) + 4


def _label_template(grid: Grid, fill: str) -> str:
    return grid.label if isinstance(grid.label, str) else grid.label.get(fill, "")


def _need(grid: Grid, folder: _Folder) -> Need:
    fields = folder.fields(grid)
    templates = {_label_template(grid, fill) for fill in grid.fills} - {""}
    for name in field_names(grid.hover):
        if name not in (*fields, "row", "col", "cell", "index"):
            raise KeyError(f"The grid {grid.title!r} has no field {name!r}")
    rows, cols = grid.plane
    labels = [lines for template in templates for lines in _widest_labels(grid, template, fields)]
    characters = max((len(line) for lines in labels for line in lines), default=0)
    if any("." in line for lines in labels for line in lines):
        characters = max(characters, len("-0.012"))  # a fraction that the sample missed
    label_width = math.ceil(characters * geometry.CHARACTER) + 4 if characters else 0
    label_height = max(map(len, labels)) * geometry.LINE + 4 if characters else 0
    tick = max(map(len, grid.row_names or [grid.row_name(rows - 1)]))
    margin = math.ceil(max(tick, 2) * geometry.CHARACTER) + 7
    return Need(rows, cols, label_width, label_height, margin, grid.zoom_for_labels)


def _widest_labels(grid: Grid, template: str, fields: dict[str, np.ndarray]) -> list[list[str]]:
    """The labels of some cells, among which the longest is likely to be."""
    cells = set(np.linspace(0, grid.size - 1, 47, dtype=int).tolist())
    for values in (fields[name] for name in field_names(template)):
        sizes = np.char.str_len(np.ma.getdata(values)) if values.dtype.kind == "U" else values
        if sizes.dtype.kind in "iuf":
            cells |= {int(sizes.argmin()), int(sizes.argmax())}
    return [label_lines(template, fields, *divmod(cell, grid.plane[1])) for cell in cells if 0 <= cell < grid.size]


def _fitting_label(grid: Grid, fill: str, frame: Frame, fields: dict[str, np.ndarray]) -> str:
    """Where cells are not sized for their labels, it is all of them or none."""
    template = _label_template(grid, fill)
    if grid.zoom_for_labels or not template:
        return template
    longest = max((len(line) for lines in _widest_labels(grid, template, fields) for line in lines), default=0)
    return template if longest * geometry.SMALL_CHARACTER <= frame.width / frame.cols else ""


def _grid_scene(grid: Grid, frames: Frames, share: int, folder: _Folder) -> GridScene:
    colourings, fields = {}, folder.fields(grid)
    for name, fill in grid.fills.items():
        painted = paint(fill, folder(fill.values, grid))
        layer = _layer(painted.codes, frames.overview, painted.keep_largest)
        label = _fitting_label(grid, name, frames.detail, fields)
        colourings[name] = Colouring(layer, painted.palette, label, painted.legend)

    marks = np.zeros(grid.plane, np.uint8)
    for number, mark in enumerate(grid.marks, 1):
        marks[np.ma.filled(folder(mark.where, grid), False).astype(bool)] = number
    lit = None if grid.lit is None else np.ma.filled(folder(grid.lit, grid), False).astype(np.uint8)
    return GridScene(
        grid,
        frames,
        width=max(frames.width, min(share, max(_title_width(grid), 6 * len(grid.caption)))),
        corner=geometry.zoom_corner(grid.plane, frames.detail, grid.focus),
        colourings=colourings,
        fields=fields,
        marks=_layer(marks, frames.overview, keep_largest=True) if marks.any() else None,
        lit=None if lit is None else _layer(lit, frames.overview, keep_largest=True),
        rules=_rules(grid),
    )


def _layer(cells: np.ndarray, overview: Frame | None, keep_largest: bool) -> Layer:
    """A merged cell is empty only if all of its cells are, so that sparse accesses and lone errors stay visible."""
    if overview is None:
        return Layer(cells, None)
    row_starts, col_starts = (
        np.linspace(0, extent, max(1, min(extent, pixels // OVERVIEW_PIXELS)), endpoint=False).astype(int)
        for extent, pixels in zip(cells.shape, (overview.height, overview.width))
    )
    largest = np.maximum.reduceat(np.maximum.reduceat(cells, col_starts, axis=1), row_starts, axis=0)
    first = cells[np.ix_(row_starts, col_starts)]
    return Layer(cells, largest if keep_largest else np.where(first > 0, first, largest))


def _weight(level: int) -> float:
    return RULE_WEIGHTS[min(level, len(RULE_WEIGHTS) - 1)]


def _rules(grid: Grid) -> list[Rules]:
    """The lines of each tiling, innermost first, and those between the slices of a 3D array."""
    levels = [((tiling.rows, tiling.cols), _weight(level)) for level, tiling in enumerate(grid.tilings)]
    if len(grid.shape) > 2 and grid.size:
        levels.insert(0, (grid.shape[-2:], RULE_WEIGHTS[0]))  # type: ignore[arg-type]
    rules, within = [], [np.arange(extent) for extent in grid.plane]
    for spacing, weight in levels:
        within = [position % step for position, step in zip(within, spacing)]
        rows, cols = (np.flatnonzero(position == 0)[1:] for position in within)
        rules.append(Rules(rows, cols, spacing, weight))
    return rules[::-1]
