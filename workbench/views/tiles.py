"""The picture of a tiled array."""

import math

import numpy as np

from ..analysis.phrases import by
from ..analysis.tiles import Level, Tiles
from .cropping import MOST_CELLS
from .model import Categories, Grid, Mark, Note, Picture, Tiling


def picture(tiles: Tiles) -> Picture:
    """Ragged tiles are drawn whole, with the part that hangs over the edge marked."""
    shape, smallest = tiles._shape, tiles._levels[-1]
    padded = [count * extent for count, extent in zip(tiles._counts[0], tiles._levels[0])]
    by_element = math.prod(padded) <= 2 * MOST_CELLS
    axes = [np.arange(size) if by_element else _tile_starts(tiles, axis) for axis, size in enumerate(padded)]
    coordinates, drawn = np.ix_(*axes), tuple(map(len, axes))
    levels = tiles._locate(coordinates)
    outside = np.zeros(drawn, bool)
    for coordinate, size in zip(coordinates, shape):
        outside |= coordinate >= size

    fields = {"key": tiles._numbers(levels), **_named("at", coordinates)}
    hover = [("element " if by_element else "from element ") + _template("at", len(shape))]
    fills, labels = {}, {}
    for depth, level in enumerate(levels):
        name = f"{by(level.tile)} tile"
        number = np.ma.masked_array(level.number, outside)
        fields |= {f"number{depth}": number, **_named(f"which{depth}_", level.which)}
        fields |= _named(f"within{depth}_", level.within)
        hover.append(f"{name} {_template(f'which{depth}_', len(shape))}, at {_template(f'within{depth}_', len(shape))}")
        fills[name], labels[name] = Categories(number, name), f"{{number{depth}}}"

    notes = [Note(line) for line in repr(tiles).splitlines()]
    if not by_element:
        notes.append(Note(f"Each cell is one {by(smallest)} tile."))
    grid = Grid(
        by(shape),
        drawn,
        fills,
        fields,
        labels,
        "\n".join(hover),
        key="key",
        marks=[Mark(outside, "past the edge: needs a guard", "slash")] if outside.any() else [],
        tilings=_tilings(levels, drawn, by_element),
        x_label="" if by_element else "tile",
        y_label="" if by_element else "tile",
    )
    return Picture("Tiles", [[grid]], notes, help="Hover an element to see its tile, and its place there.")


def _tile_starts(tiles: Tiles, axis: int) -> np.ndarray:
    starts = np.zeros(1, np.int64)
    for tile, counts in zip(tiles._levels, tiles._counts):
        starts = np.add.outer(starts, np.arange(counts[axis]) * tile[axis]).ravel()
    return starts


def _tilings(levels: list[Level], drawn: tuple[int, ...], by_element: bool) -> list[Tiling]:
    if len(drawn) == 1:
        return []
    tilings = [Tiling(*drawn[1:])] if len(drawn) == 3 else []
    for depth, level in enumerate(levels):
        smallest_tiles = [math.prod(inner.counts[axis] for inner in levels[depth + 1 :]) for axis in (-2, -1)]
        rows, columns = level.tile[-2:] if by_element else smallest_tiles
        tilings.append(Tiling(rows, columns, by(level.tile)))
    return tilings


def _named(prefix: str, arrays: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
    return {f"{prefix}{axis}": array for axis, array in enumerate(arrays)}


def _template(prefix: str, rank: int) -> str:
    return f"[{', '.join(f'{{{prefix}{axis}}}' for axis in range(rank))}]"
