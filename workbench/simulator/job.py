"""What the simulator is asked to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

from .core.codes import EVERY_SHORTCUT, Shortcut
from .memory.backing import Buffer, Journal
from .tape import Tape

Dim3 = tuple[int, int, int]


class Pointer(NamedTuple):
    """Eight bytes that are to hold the address of a buffer."""

    parameter: int
    offset: int
    buffer: int
    displacement: int = 0  # bytes past the buffer's start
    inside: int | None = None  # the buffer whose data they lie in, if they are not in the parameter


@dataclass
class Job:
    entry: str
    grid: Dim3
    block: Dim3
    shared_bytes: int
    parameters: Sequence[bytes]  # one for each `.param`
    pointers: Sequence[Pointer]
    buffers: Sequence[Buffer]
    cluster: Dim3 | None = None  # `run` fills in the kernel's own, if it has one
    cooperative: bool = True  # if not, grid.sync() traps
    check: bool = True  # look for races, uninitialised reads and divergent barriers
    trace: bool = False  # also count traffic, log accesses, and carry on past a bad access
    blocks: Sequence[int] | None = None  # linear indices of the only blocks to run, with all that those need
    max_instructions: int | None = None  # a cap on warp instructions
    tape: Tape | None = None  # with `trace`: keep this, and do no checking, counting or logging
    journal: Journal | None = None  # stores go straight to memory, and can be undone
    direct: bool = False  # stores go straight to memory, for good
    footprints: bool = False  # mark the bytes of each allocation that it touches
    shortcuts: Shortcut = EVERY_SHORTCUT
    on_output: Callable[[str], None] | None = None  # given the text of printf as it comes, however the launch ends
    # Called about ten times a second, on the calling thread, with the blocks finished and the blocks in all.
    # The second is 0 if they all finish together, so that the first says nothing of the time left.
    progress: Callable[[int, int], None] | None = None

    @property
    def cluster_size(self) -> int:
        return prod(self.cluster or ())

    def clusters_of(self, blocks: Sequence[int]) -> np.ndarray:
        """The number of each block's cluster. Clusters are numbered as blocks are, with x first."""
        shape = np.array(self.cluster or (1, 1, 1))
        places = np.array(np.unravel_index(blocks, self.grid, order="F")) // shape[:, None]
        return np.ravel_multi_index(tuple(places), tuple(self.grid // shape), order="F")

    def peers_of(self, blocks: Sequence[int]) -> np.ndarray:
        """[block, rank]: the blocks of each block's cluster."""
        shape = self.cluster or (1, 1, 1)
        corners = [at - at % size for at, size in zip(np.unravel_index(blocks, self.grid, order="F"), shape)]
        within = np.unravel_index(np.arange(prod(shape)), shape, order="F")
        return np.ravel_multi_index([at[:, None] + step for at, step in zip(corners, within)], self.grid, order="F")
