"""The part of a GPU-sized array that gets drawn."""

import math
from dataclasses import dataclass

import numpy as np

from .model import Note

MOST_CELLS = 1 << 20


@dataclass(frozen=True)
class Crop:
    slices: tuple[slice, ...]
    shape: tuple[int, ...]  # of the whole array

    @classmethod
    def around(cls, flat_index: int, shape: tuple[int, ...], most: int = MOST_CELLS) -> "Crop":
        extents = list(shape)
        while math.prod(extents) > most:
            longest = extents.index(max(extents))
            extents[longest] = 1 << ((extents[longest] - 1).bit_length() - 1)
        slices = []
        for at, extent, size in zip(np.unravel_index(flat_index, shape), extents, shape):
            start = min(int(at) // extent * extent, size - extent)
            slices.append(slice(start, start + extent))
        return cls(tuple(slices), shape)

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.slices)

    @property
    def is_whole(self) -> bool:
        return self.extents == self.shape

    @property
    def place(self) -> str:
        return "[" + ", ".join(f"{part.start}:{part.stop}" for part in self.slices) + "]"

    @property
    def notes(self) -> list[Note]:
        return [] if self.is_whole else [Note(f"The array is large, so only {self.place} is drawn.")]

    def cell(self, flat_index: int) -> int:
        """Where an element of the whole array is among those drawn."""
        within = np.subtract(np.unravel_index(flat_index, self.shape), self.origin)
        return int(np.ravel_multi_index(tuple(within), self.extents))

    @property
    def coordinates(self) -> tuple[np.ndarray, ...]:
        """For each axis, the indices in the whole array of the cells drawn, shaped to broadcast."""
        return np.ix_(*(np.arange(part.start, part.stop) for part in self.slices))

    @property
    def origin(self) -> tuple[int, ...]:
        return tuple(part.start for part in self.slices)
