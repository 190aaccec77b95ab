"""`wb.tiles`: a matrix cut into tiles, and those into smaller ones."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...display import Displayable
from ...errors import ArgumentError
from ..phrases import by, checked_extents, counted
from .offsets import MOST_ELEMENTS

Shape = tuple[int, ...]
_MOST_LEVELS = 4


def tiles(shape: Any, tile: Any, *inner_tiles: Any) -> "Tiles":
    """Draw an array of `shape` cut into tiles, in NumPy's axis order. Further tile shapes cut each tile again.

    `.offsets` holds the number of the smallest tile that each element is in: row-major, a whole outer tile at a time.
    """
    shape = checked_extents(shape, "tiles: shape")
    is_list_of_tiles = isinstance(tile, tuple | list) and any(isinstance(part, tuple | list) for part in tile)
    levels = []
    for given in (*(tile if is_list_of_tiles else [tile]), *inner_tiles):
        level = checked_extents(given, "tiles: a tile")
        if not isinstance(given, tuple | list):
            level *= len(shape)
        if len(level) != len(shape):
            raise ArgumentError(f"tiles: the tile {level} needs an extent for each axis of the shape {shape}.")
        levels.append(level)
    if len(shape) > 3 or len(levels) > _MOST_LEVELS:
        raise ArgumentError(f"tiles: the limits are 3 axes and {_MOST_LEVELS} levels of tiles.")
    for outer, inner in zip(levels, levels[1:]):
        if any(small > large for small, large in zip(inner, outer)):
            raise ArgumentError(f"tiles: a {by(inner)} tile does not fit in a {by(outer)} one. List the largest first.")
    return Tiles(shape, levels)


class Level(NamedTuple):
    """Where some elements lie at one level of tiling. Each tuple has an item for each axis."""

    tile: Shape
    counts: Shape  # tiles in the array, or in one tile of the level above
    which: tuple[np.ndarray, ...]
    within: tuple[np.ndarray, ...]
    number: np.ndarray  # of the tile, row-major among `counts`


class Tiles(Displayable):
    _view = "tiles:picture"

    def __init__(self, shape: Shape, levels: list[Shape]) -> None:
        self._shape, self._levels = shape, levels
        self._counts = [
            tuple(-(-whole // part) for whole, part in zip(outer, tile))
            for outer, tile in zip([shape, *levels], levels)
        ]
        total = math.prod(map(math.prod, self._counts))
        if total > MOST_ELEMENTS or max(*shape, *levels[0]) > 1 << 40:
            raise ArgumentError(f"tiles: the limits are {MOST_ELEMENTS:,} tiles (these are {total:,}), 2**40 a side.")

    @cached_property
    def offsets(self) -> np.ndarray:
        """For each element, the number of the smallest tile that it is in."""
        if (size := math.prod(self._shape)) > 4 * MOST_ELEMENTS:
            raise ArgumentError(f"tiles: .offsets would have {size:,} elements; the limit is {4 * MOST_ELEMENTS:,}.")
        return self._numbers(self._locate(np.indices(self._shape, sparse=True)))

    def _locate(self, coordinates: tuple[np.ndarray, ...]) -> list[Level]:
        levels = []
        for tile, counts in zip(self._levels, self._counts):
            which, coordinates = zip(*map(np.divmod, coordinates, tile))
            levels.append(Level(tile, counts, which, coordinates, np.asarray(np.ravel_multi_index(which, counts))))
        return levels

    @staticmethod
    def _numbers(levels: list[Level]) -> np.ndarray:
        numbers = levels[0].number
        for level in levels[1:]:
            numbers = numbers * math.prod(level.counts) + level.number
        return numbers

    def __repr__(self) -> str:
        lines = []
        for depth, (outer, tile, counts) in enumerate(zip([self._shape, *self._levels], self._levels, self._counts)):
            subject = "Each of those is" if depth else f"{by(outer)} elements are"
            total = math.prod(counts)
            line = f"{subject} cut into {by(counts)} {'tile' if total == 1 else 'tiles'} of {by(tile)}."
            if ragged := total - math.prod(whole // part for whole, part in zip(outer, tile)):
                last = by((whole - 1) % part + 1 for whole, part in zip(outer, tile))
                line += f" The edge cuts {counted(ragged, 'tile')} short, the last to {last}."
            lines.append(line)
        return "\n".join(lines)
