"""The caller's bytes, and the copy that keeps them safe from a launch that fails."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ..core.codes import FETCH_SHIFT, MARK_SHIFT
from ..core.state import Storage
from ..native.language import as_ctype
from .address_space import NO_BYTES, Allocation, round_up

_CACHE_LINE = 64


@dataclass(eq=False)
class Buffer:
    """One array argument. Buffers whose `data` overlap in host memory overlap in the kernel."""

    name: str  # as the kernel spells it: "x", "settings.table"
    data: np.ndarray  # C-contiguous, in the user's shape and dtype
    misalignment: int = 0  # bytes past a 256-byte boundary at which the kernel sees it start
    const: bool = False
    fetch: Callable[[int, int], None] | None = None  # fills bytes [start, stop) of `data`, before their first use
    allocation: Allocation | None = None  # what `data` is a view of, from its first byte; None for a host array

    def __post_init__(self) -> None:
        self.start: int = self.data.ctypes.data  # on the host
        self.stop: int = self.start + self.data.nbytes


class Footprint(NamedTuple):
    """What a launch did to an allocation, for each byte from `start`."""

    start: int
    marks: np.ndarray  # the bits  1 << Access
    pcs: np.ndarray  # the op that last wrote it, or else that last read it


@dataclass(eq=False)
class Backing:
    """Host bytes that the kernel reads in place. Its stores go to a copy, unless a `Journal` has them."""

    original: np.ndarray
    spare: np.ndarray  # room for the copy; with none, stores go straight to `original`
    skew: int = 0  # the offset of its first byte, which gives it the alignment that it would have on a GPU
    writable: bool = True
    buffers: Sequence[Buffer] = ()
    written_flags: np.ndarray | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.start, end = self.original.ctypes.data, self.skew + self.original.size
        self.storage = as_ctype(Storage)(host=self.start - self.skew, copied=end, end=end, writable=self.writable)
        if self.spare.size:
            self.storage.spare, self.storage.copied = self.spare.ctypes.data - self.skew, self.skew
        if any(buffer.fetch for buffer in self.buffers):
            self.present = np.zeros((end >> FETCH_SHIFT) + 1, np.uint8)
            self.storage.present = self.present.ctypes.data

    @property
    def current(self) -> np.ndarray:
        return self.spare if self.storage.host == self.storage.spare else self.original

    def track_writes(self, flags: np.ndarray) -> None:
        self.written_flags = flags
        self.storage.written_flags, self.storage.is_tracked = flags.ctypes.data - self.skew, True

    def track_footprint(self) -> None:
        storage, self._marks = self.storage, np.zeros(self.storage.end, np.uint32)
        storage.marks, storage.marks_start, storage.is_tracked = self._marks.ctypes.data, storage.end, True

    def footprint(self) -> Footprint:
        start = self.storage.marks_start
        marks = self._marks[start : self.storage.marks_end]
        return Footprint(start - self.skew, marks.astype(np.uint8) % (1 << MARK_SHIFT), marks >> MARK_SHIFT)

    def commit(self, start: int, stop: int, journal: "Journal | None") -> None:
        """Give the caller what the kernel left in some of its bytes."""
        if self.current is self.spare:
            if journal:
                journal.save(self.original[start:stop])
            self.original[start:stop] = self.spare[start:stop]

    def undo(self) -> None:
        size = self.storage.copied - self.skew
        self.original[:size] = self.spare[:size]

    def fetch(self, chunk: int) -> None:
        start = max((chunk << FETCH_SHIFT) - self.skew, 0)
        stop = ((chunk + 1) << FETCH_SHIFT) - self.skew
        for buffer in self.buffers:
            shift = buffer.start - self.start
            first, end = max(start - shift, 0), min(stop - shift, buffer.data.nbytes)
            if buffer.fetch and first < end:
                buffer.fetch(first, end)
        self.current[start:stop] = self.original[start:stop]
        self.present[chunk] = 1


class Journal:
    """Lets launches store straight to the caller's arrays, and puts the old bytes back if its `with` block raises.

    That saves copying the results back, which takes a fifth as long as a short kernel. Hold the address space's
    lock round the block, or the results of other threads' launches would be put back too.
    """

    def __init__(self) -> None:
        self._undos: list[Callable[[], object]] = []
        self.copies: list[np.ndarray] = []  # of the old bytes
        self.afterwards: list[Callable[[], None]] = []  # what cannot be undone waits for the block to succeed

    def enter(self, backing: Backing) -> None:
        self._undos.append(backing.undo)
        self.copies.append(backing.spare)
        backing.storage.in_place = True

    def save(self, array: np.ndarray) -> None:
        """Call this before changing an array in any other way."""
        self.copies.append(array.copy())
        self._undos.append(partial(np.copyto, array, self.copies[-1]))

    def undo(self) -> None:
        """Put back whatever has not been put back yet. It still works after the block has ended."""
        self.afterwards.clear()
        while self._undos:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C
                self._undos[-1]()
                self._undos.pop()

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        if kind:
            self.undo()
        while self.afterwards:
            self.afterwards.pop(0)()


def bytes_at(address: int, size: int) -> np.ndarray:
    """A view of memory that something else keeps alive."""
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface)) if size else NO_BYTES


def room_for(sizes: Sequence[int]) -> Iterator[np.ndarray]:
    """One allocation: `malloc` keeps that for the next launch, where it gives several back to the system.

    Having the pages mapped again would take as long as a short kernel does.
    """
    room = np.empty(_CACHE_LINE + sum(round_up(size, _CACHE_LINE) for size in sizes), np.uint8)
    start = -room.ctypes.data % _CACHE_LINE
    for size in sizes:
        yield room[start : start + size]
        start += round_up(size, _CACHE_LINE)
