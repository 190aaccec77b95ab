"""Which lane holds which element of a matrix."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...ptx.syntax import Operand
from ..warp import WarpView
from .elements import Element

LANES = np.arange(32)


@cache
def lane_map(rows: int, columns: int, run: int, band: int) -> np.ndarray:
    """The flat index of each element that each lane holds, as [lane, element].

    Tensor cores cut a matrix into tiles of 8 rows. Four lanes share a row of a tile, each holding `run` neighbours.
    A lane's registers go through a band of `band` rows at a time, and through the tiles of a band downwards first.
    """
    tiles = np.arange(rows * columns).reshape(rows // band, band // 8, 8, columns // (4 * run), 4, run)
    return tiles.transpose(2, 4, 0, 3, 1, 5).reshape(32, -1)


@dataclass(frozen=True)
class Fragment:
    """A matrix spread over a warp's registers. B is always held transposed, as n by k."""

    element: Element
    shape: tuple[int, ...]
    places: np.ndarray  # a lane map

    @property
    def register_count(self) -> int:
        return self.places.shape[1] // self.element.per_register

    def read(self, warp: WarpView, registers: tuple[Operand, ...]) -> np.ndarray:
        matrix = np.empty(self.places.size)
        words: np.ndarray = warp.read(registers[: self.register_count]).astype(self.element.word, copy=False)
        matrix[self.places] = self.element.unpack(words.T)
        return matrix.reshape(self.shape)

    def write(self, warp: WarpView, registers: tuple[Operand, ...], matrix: np.ndarray) -> None:
        """`matrix` already has the element's dtype."""
        warp.write(registers, matrix.take(self.places).view(self.element.word).T)


def factor(element: Element, rows: int, k: int, band: int = 16) -> Fragment:
    return Fragment(element, (rows, k), lane_map(rows, k, element.per_register, min(rows, band)))


def accumulator(element: Element, m: int, n: int) -> Fragment:
    return Fragment(element, (m, n), lane_map(m, n, 2, min(m, 16)))
