"""Which thread of a grid lands on which element of an array."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...display import Displayable
from ..phrases import by, counted, position, significant, subscript

Dim3 = tuple[int, int, int]


@dataclass(frozen=True)
class Indexing:
    """A CUDA expression for a flat index into an array of `shape`."""

    expression: str
    shape: tuple[int, ...] | None = None  # None: just long enough for the largest index
    constants: Mapping[str, int] = field(default_factory=dict)
    is_implied: bool = False  # by a shape alone, so the user has never seen the expression

    def __str__(self) -> str:
        if not self.is_implied:
            return f"index = {self.expression}"
        axes = "xyz"[: len(self.shape or ())]
        thread = f"({', '.join(axes)})" if len(axes) > 1 else axes
        return f"Thread {thread} of the whole grid takes element [{', '.join(reversed(axes))}]."


class ThreadMap(Displayable):
    """A grid of threads. `hits` counts the threads on each element of the array."""

    _view = "thread_maps:picture"

    def __init__(
        self, grid: Dim3, block: Dim3, indexing: Indexing | None = None, indices: np.ndarray | None = None
    ) -> None:
        """`indices[block, thread]` is what the expression gave each thread. Both are counted with x fastest."""
        self._grid, self._block, self._indexing = grid, block, indexing
        self._indices = np.zeros((0, 0), np.int64) if indices is None else indices
        if indexing is None:
            self._shape = significant([blocks * threads for blocks, threads in zip(grid, block)])[::-1]
        else:
            self._shape = indexing.shape or (max(int(self._indices.max()), 0) + 1,)

    @cached_property
    def hits(self) -> np.ndarray:
        """With no index and no shape, the array is the grid itself, [z][y][x], and every count is 1."""
        if self._indexing is None:
            return np.broadcast_to(np.int8(1), self._shape)
        landed = self._indices[~self._outside]
        return np.bincount(landed, minlength=math.prod(self._shape)).reshape(self._shape)

    @cached_property
    def _outside(self) -> np.ndarray:
        return (self._indices < 0) | (self._indices >= math.prod(self._shape))

    def _headline(self) -> str:
        blocks, threads = math.prod(self._grid), math.prod(self._block)
        grid, block = by(significant(self._grid)), by(significant(self._block))
        idle = -threads % 32
        warps = counted(-(-threads // 32), "warp") + f", with {counted(idle, 'lane')} idle" * bool(idle)
        return (
            f"{grid} block{'s' * (blocks > 1)} of {block} thread{'s' * (threads > 1)}:"
            f" {blocks * threads:,} in all. A block is {warps}."
        )

    def _problems(self) -> list[str]:
        """Elements that are missed or hit twice, and threads that fall outside, each with its first instance."""
        problems = []
        hits, size = self.hits.ravel(), self.hits.size
        if missed := int(np.count_nonzero(hits == 0)):
            first = subscript(int(np.argmax(hits == 0)), self._shape)
            problems.append(f"Missed: {missed:,} of {counted(size, 'element')}, starting at {first}.")
        if shared := int(np.count_nonzero(hits > 1)):
            element = int(np.argmax(hits > 1))
            one, other = map(self._thread_name, np.flatnonzero(self._indices == element)[:2].tolist())
            first = subscript(element, self._shape)
            problems.append(f"Hit more than once: {counted(shared, 'element')}. {first} gets {one} and {other}.")
        if outside := int(np.count_nonzero(self._outside)):
            thread = int(np.argmax(self._outside))
            problems.append(
                f"Outside the array: {counted(outside, 'thread')}, starting with {self._thread_name(thread)}"
                f" ({self._target(thread)}). A kernel must guard against that."
            )
        return problems

    def _verdicts(self) -> list[str]:
        return self._problems() or [f"Each of the {by(self._shape)} elements gets exactly one thread."]

    def _target(self, linear: int) -> str:
        """Where a thread lands, in the terms that the user gave."""
        if not (self._indexing and self._indexing.is_implied):
            return f"index {self._indices.flat[linear]}"
        place = np.unravel_index(linear, self._block + self._grid, order="F")
        whole = [place[3 + axis] * self._block[axis] + place[axis] for axis in range(len(self._shape))]
        return f"element {[int(at) for at in reversed(whole)]}"

    def _thread_name(self, linear: int) -> str:
        block, thread = divmod(linear, math.prod(self._block))
        return f"thread {position(thread, self._block)} of block {position(block, self._grid)}"

    def __repr__(self) -> str:
        if self._indexing is None:
            return self._headline()
        return "\n".join([self._headline(), str(self._indexing), *self._verdicts()])
