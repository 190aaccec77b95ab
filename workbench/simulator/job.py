"""What the simulator is asked to run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .memory.backing import Journal
from .tape import Tape

Dim3 = tuple[int, int, int]


@dataclass
class Buffer:
    """One array argument. Buffers whose `data` overlap in host memory overlap in the kernel."""

    name: str  # as the kernel spells it: "x", "settings.table"
    data: np.ndarray  # C-contiguous, in the user's shape and dtype; unchanged until a commit, unless journalled
    misalignment: int = 0  # bytes past a 256-byte boundary at which the kernel sees it start
    const: bool = False
    fetch: Callable[[int, int], None] | None = None  # fills bytes [start, stop) of `data`, before their first use

    def __post_init__(self) -> None:
        self.start: int = self.data.ctypes.data  # on the host
        self.stop: int = self.start + self.data.nbytes


class Pointer(NamedTuple):
    """Eight bytes of a parameter that are to hold the address of a buffer."""

    parameter: int
    offset: int
    buffer: int


@dataclass
class Job:
    entry: str
    grid: Dim3
    block: Dim3
    shared_bytes: int
    parameters: Sequence[bytes]  # one for each `.param`
    pointers: Sequence[Pointer]
    buffers: Sequence[Buffer]
    check: bool = True  # look for races, uninitialised reads and divergent barriers
    trace: bool = False  # also count traffic, log accesses, and carry on past a bad access
    blocks: Sequence[int] | None = None  # linear indices of the only blocks to run
    max_instructions: int | None = None  # a cap on warp instructions
    journal: Journal | None = None
    tape: Tape | None = None  # with `trace`: keep this, and do no checking, counting or logging
    # Called about ten times a second, on the calling thread, with the blocks finished and the blocks in all.
    progress: Callable[[int, int], None] | None = None
