"""The caller's bytes, and the copy that keeps them safe from a launch that fails."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ..core.codes import FETCH_SHIFT
from ..core.state import Storage
from ..native.language import as_ctype
from .addresses import round_up

if TYPE_CHECKING:
    from ..job import Buffer

_CACHE_LINE = 64


@dataclass
class Backing:
    """Host bytes that the kernel reads in place. Its stores go to a copy, unless a `Journal` has them."""

    original: np.ndarray
    spare: np.ndarray  # room for the copy
    skew: int = 0  # the offset of its first byte, which gives it the alignment that it would have on a GPU
    writable: bool = True
    buffers: list["Buffer"] = field(default_factory=list)

    def __post_init__(self) -> None:
        end = self.skew + self.original.size
        self.storage = as_ctype(Storage)(
            host=self.original.ctypes.data - self.skew, spare=self.spare.ctypes.data - self.skew,
            copied=self.skew, end=end, writable=self.writable,
        )  # fmt: skip
        if any(buffer.fetch for buffer in self.buffers):
            self.present = np.zeros((end >> FETCH_SHIFT) + 1, np.uint8)
            self.storage.present = self.present.ctypes.data
            if all(buffer.fetch for buffer in self.buffers):  # the bytes are a copy already
                self.storage.spare, self.storage.copied = 0, end

    @property
    def current(self) -> np.ndarray:
        return self.spare if self.storage.host == self.storage.spare else self.original

    def commit(self, start: int, stop: int) -> None:
        """Give the caller what the kernel left in some of its bytes."""
        if self.current is self.spare:
            self.original[start:stop] = self.spare[start:stop]

    def fetch(self, chunk: int) -> None:
        start = max((chunk << FETCH_SHIFT) - self.skew, 0)
        stop = (chunk + 1 << FETCH_SHIFT) - self.skew
        for buffer in self.buffers:
            shift = buffer.start - self.original.ctypes.data
            first, end = max(start - shift, 0), min(stop - shift, buffer.data.nbytes)
            if buffer.fetch and first < end:
                buffer.fetch(first, end)
        self.current[start:stop] = self.original[start:stop]
        self.present[chunk] = 1


class Journal:
    """Lets launches store straight to the caller's arrays, and puts the old bytes back if its `with` block raises.

    That saves copying the results back, which takes a fifth as long as a short kernel.
    """

    def __init__(self) -> None:
        self._backings: list[Backing] = []

    def enter(self, backing: Backing) -> None:
        self._backings.append(backing)
        backing.storage.in_place = True

    def __enter__(self) -> "Journal":
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        while kind and self._backings:
            with suppress(KeyboardInterrupt):  # a second Ctrl-C
                backing = self._backings[-1]
                size = backing.storage.copied - backing.skew
                backing.original[:size] = backing.spare[:size]
                self._backings.pop()


def room_for(sizes: Sequence[int]) -> Iterator[np.ndarray]:
    """One allocation: `malloc` keeps that for the next launch, where it gives several back to the system.

    Having the pages mapped again would take as long as a short kernel does.
    """
    room = np.empty(_CACHE_LINE + sum(round_up(size, _CACHE_LINE) for size in sizes), np.uint8)
    start = -room.ctypes.data % _CACHE_LINE
    for size in sizes:
        yield room[start : start + size]
        start += round_up(size, _CACHE_LINE)
