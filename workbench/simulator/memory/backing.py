"""The caller's bytes, and the copy that keeps them safe from a launch that fails."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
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
    """One array argument. Buffers whose `data` overlap in host memory overlap in the kernel.

    One with a `fetch` is a copy, which the kernel may change. Those that overlap it must have one too.
    """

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


class Room:
    """Room for the copies of some arrays, in one piece.

    `malloc` keeps one piece for the next launch, where it gives several back to the system. Having the pages mapped
    again would take as long as a short kernel does.
    """

    def __init__(self, size: int, count: int = 1) -> None:
        self.bytes = np.empty(size + _CACHE_LINE * (count + 1), np.uint8)
        self._next = self.bytes.ctypes.data

    def take(self, size: int) -> int:
        start = round_up(self._next, _CACHE_LINE)
        self._next = start + size
        return start


class Backing:
    """Host bytes that the kernel reads in place. Its stores go to a copy, unless a `Journal` has them.

    With no `room` for a copy, they go straight to the bytes. `skew` is the offset of the first, which gives it the
    alignment that it would have on a GPU. `holder` keeps them alive.
    """

    def __init__(self, holder: object, start: int, size: int, room: Room | None, skew: int, writable: bool) -> None:
        self._holder, self.start, self.size, self.room, self.skew = holder, start, size, room, skew
        self.storage = as_ctype(Storage)(host=start - skew, copied=skew + size, end=skew + size, writable=writable)
        if room:
            self.storage.spare, self.storage.copied = room.take(size) - skew, skew

    @classmethod
    def of(cls, data: np.ndarray, room: Room | None = None, skew: int = 0, writable: bool = False) -> "Backing":
        return cls(data, data.ctypes.data, data.size, room, skew, writable)

    @cached_property
    def original(self) -> np.ndarray:
        return bytes_at(self.start, self.size, self._holder)

    @property
    def current(self) -> np.ndarray:
        return bytes_at(self.storage.host + self.skew, self.size, self)

    def fetch_from(self, buffers: Sequence[Buffer]) -> None:
        self._buffers, self.present = buffers, np.zeros((self.storage.end >> FETCH_SHIFT) + 1, np.uint8)
        self.storage.present = self.present.ctypes.data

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
        if self.storage.host == self.storage.spare:
            if journal:
                journal.save(self.original[start:stop])
            self.original[start:stop] = self.current[start:stop]

    def undo(self) -> None:
        ctypes.memmove(self.start, self.storage.spare + self.skew, self.storage.copied - self.skew)

    def fetch(self, chunk: int) -> None:
        start = max((chunk << FETCH_SHIFT) - self.skew, 0)
        stop = ((chunk + 1) << FETCH_SHIFT) - self.skew
        for buffer in self._buffers:
            shift = buffer.start - self.start
            first, end = max(start - shift, 0), min(stop - shift, buffer.data.nbytes)
            if buffer.fetch and first < end:
                buffer.fetch(first, end)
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
        if backing.room:
            self._undos.append(backing.undo)
            self.copies.append(backing.room.bytes)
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


def bytes_at(address: int, size: int, holder: object = None) -> np.ndarray:
    """A view of memory that `holder`, or something else, keeps alive."""
    interface = {"data": (address, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface, holder=holder)) if size else NO_BYTES
