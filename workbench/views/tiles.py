"""The picture of a tiled array."""

import math

import numpy as np

from ..analysis.layouts.tiles import Level, Tiles
from ..analysis.phrases import by
from .cropping import MOST_CELLS
from .model import Box, Categories, Grid, Mark, Note, Picture, Tiling


def picture(tiles: Tiles) -> Picture:
    """The whole array, then the first tile of each size that is cut again, whose keys are the same in both."""
    parts = [Tiles(tile, tiles._levels[depth:]) for depth, tile in enumerate(tiles._levels[:-1], 1)]
    grids = [_grid(tiles, "The array"), *(_grid(part, "Its first tile") for part in parts)]
    notes = [Note(line) for line in repr(tiles).splitlines()]
    rows = [grids] if sum(grid.plane[1] for grid in grids) <= 100 else [[grid] for grid in grids]
    return Picture("Tiles", rows, notes, help="Hover an element to see its tile, and its place there.")


def _grid(tiles: Tiles, subject: str) -> Grid:
    """Ragged tiles are drawn whole, with the part that hangs over the edge marked."""
    shape, rank = tiles._shape, len(tiles._shape)
    padded = [count * extent for count, extent in zip(tiles._counts[0], tiles._levels[0])]
    by_element = math.prod(padded) <= 2 * MOST_CELLS
    axes = [np.arange(size) if by_element else _tile_starts(tiles, axis) for axis, size in enumerate(padded)]
    coordinates, drawn = np.ix_(*axes), tuple(map(len, axes))
    levels = tiles._locate(coordinates)
    outside = np.zeros(drawn, bool)
    for coordinate, size in zip(coordinates, shape):
        outside |= coordinate >= size

    number = np.ma.masked_array(levels[0].number, outside)
    fields = {"number": number, "key": tiles._numbers(levels), **_named("at", coordinates)}
    hover = [("element " if by_element else "from element ") + _template("at", rank)]
    for depth, level in enumerate(levels):
        fields |= _named(f"which{depth}_", level.which) | _named(f"within{depth}_", level.within)
        which, within = _template(f"which{depth}_", rank), _template(f"within{depth}_", rank)
        hover.append(f"{by(level.tile)} tile {which}, at {within}")
    is_large = by_element and rank == 2 and max(drawn) > 24
    last = [int(np.searchsorted(axis, size)) - 1 for axis, size in zip(axes, shape)]
    return Grid(
        f"{subject}, {by(shape)}" + ("" if by_element else f", with a cell for each {by(levels[-1].tile)} tile"),
        drawn,
        {"tile": Categories(number, f"{by(levels[0].tile)} tile")},
        fields,
        "" if is_large else "{number}",
        "\n".join(hover),
        key="key",
        marks=[Mark(outside, "past the edge: needs a guard", "slash")] if outside.any() else [],
        tilings=_tilings(levels, drawn, by_element),
        boxes=_numbered_boxes(tiles) if is_large else [],
        focus=int(np.ravel_multi_index(last if outside.any() else np.zeros_like(last), drawn)),
        zoom_for_labels=False,
    )


def _numbered_boxes(tiles: Tiles) -> list[Box]:
    """One number for each tile, which reads better than one in each of many cells."""
    (height, width), counts = tiles._levels[0], tiles._counts[0]
    if math.prod(counts) > 256 or len(tiles._levels) > 1:  # inner lines would cross the numbers
        return []
    places = enumerate(np.ndindex(counts))
    return [Box(row * height, column * width, height, width, str(number)) for number, (row, column) in places]


def _tile_starts(tiles: Tiles, axis: int) -> np.ndarray:
    starts = np.zeros(1, np.int64)
    for tile, counts in zip(tiles._levels, tiles._counts):
        starts = np.add.outer(starts, np.arange(counts[axis]) * tile[axis]).ravel()
    return starts


def _tilings(levels: list[Level], drawn: tuple[int, ...], by_element: bool) -> list[Tiling]:
    if len(drawn) == 1:
        return []
    tilings = []
    for depth, level in enumerate(levels):
        smallest_tiles = [math.prod(inner.counts[axis] for inner in levels[depth + 1 :]) for axis in (-2, -1)]
        rows, columns = level.tile[-2:] if by_element else smallest_tiles
        tilings.append(Tiling(rows, columns))
    return tilings


def _named(prefix: str, arrays: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
    return {f"{prefix}{axis}": array for axis, array in enumerate(arrays)}


def _template(prefix: str, rank: int) -> str:
    return f"[{', '.join(f'{{{prefix}{axis}}}' for axis in range(rank))}]"
