"""The global memory of a simulated device: allocations that keep their addresses from launch to launch.

No address is given out twice, so a stale pointer never reaches another array. Successive allocations go to different
windows, 256 GB apart, so that even a wild index is nearest to the array that it was applied to.
"""

import threading
import weakref
from bisect import bisect_right, insort
from collections import defaultdict, deque
from copy import copy
from dataclasses import dataclass, field
from enum import Enum, auto
from operator import attrgetter
from typing import Any

import numpy as np

from ...errors import LaunchError
from ..textures import Texture

WINDOW_SHIFT, WINDOW_COUNT = 38, 256
FIRST_ADDRESS = 0x0800_0000_0000  # from here to the heap, a process on Linux has nothing mapped
HEAP_ADDRESS = FIRST_ADDRESS + (WINDOW_COUNT << WINDOW_SHIFT)
GAP, HEAP_GAP = 2**20, 2**16  # the least distance between two allocations, and between two pieces of the heap
STAGGER = 2**28 + 2**12  # between the windows' first addresses, so that no round index leads from one to another
HEAP_BYTES = 8 * 2**20  # a GPU's default for device `malloc`
HEAP_ALIGNMENT, SLAB_BYTES = 16, 2**16
MOST_REMEMBERED = 100_000  # allocations that have ended
NO_BYTES = np.zeros(0, np.uint8)
_ADDRESS = attrgetter("address")


class State(Enum):
    LIVE = auto()
    FREED = auto()
    EARLIER_LAUNCH = auto()  # a host array that a launch borrowed, or a variable of a module that is gone


@dataclass(eq=False, slots=True)
class Allocation:
    address: int
    size: int
    data: np.ndarray = field(repr=False)  # uint8; empty unless it is live
    name: str = ""
    origin: Any = None  # whatever its maker wants to say of it in messages
    itemsize: int = 4
    state: State = State.LIVE
    written_flags: np.ndarray | None = field(default=None, repr=False)  # one for each byte; None if all are written
    slab: np.ndarray | None = field(default=None, repr=False)  # what `data` is cut from, for a piece of the heap

    @property
    def end(self) -> int:
        return self.address + self.size

    @property
    def is_freed(self) -> bool:
        return self.state is State.FREED

    def written(self, start: int, stop: int) -> np.ndarray:
        """A flag for each of some bytes: whether anything has written it."""
        return np.ones(stop - start, np.uint8) if self.written_flags is None else self.written_flags[start:stop]

    def mark_written(self, start: int, stop: int, flags: np.ndarray | bool = True) -> None:
        if stop - start == self.size and np.all(flags):
            self.written_flags = None
        elif self.written_flags is not None or not np.all(flags):
            self.written_flags = self.written(0, self.size)
            self.written_flags[start:stop] = flags


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class AddressSpace:
    def __init__(self, heap_bytes: int = HEAP_BYTES) -> None:
        self.lock = threading.RLock()  # launches take turns
        self.heap_bytes, self.heap_used = heap_bytes, 0
        self.textures: dict[int, Texture] | None = None  # and surfaces, by handle. Only a whole program has them
        self._windows: dict[int, list[Allocation]] = defaultdict(list)  # each in order of address
        self._used = [GAP + STAGGER * window for window in range(WINDOW_COUNT)]
        self._turn = 0
        self._heap_address, self._slab, self._slab_used = HEAP_ADDRESS + GAP, NO_BYTES, 0
        self._ended: deque[Allocation] = deque()
        self._borrowed: dict[int, tuple[weakref.ref[Any], int, Allocation]] = {}  # by the id of the owner

    def fork(self) -> "AddressSpace":
        """An empty space that will give out no address which this one has, so that copies can keep theirs."""
        other = AddressSpace(self.heap_bytes)
        other._used, other._heap_address, other.heap_used = list(self._used), self._heap_address, self.heap_used
        other.textures = copy(self.textures)
        return other

    def allocate(
        self,
        data: int | np.ndarray,
        name: str = "",
        origin: Any = None,
        address: int | None = None,
        tracked: bool = False,
    ) -> Allocation:
        """So many zeroed bytes, or the caller's own. If `tracked`, a read of what nothing wrote is an event."""
        data = data if isinstance(data, np.ndarray) else np.zeros(data, np.uint8)
        flags = np.zeros(data.size, np.uint8) if tracked else None
        with self.lock:
            address = self._reserve(data.size) if address is None else address
            return self.enter(Allocation(address, data.size, data, name, origin, written_flags=flags))

    def free(self, allocation: Allocation, state: State = State.FREED) -> None:
        """The garbage collector may call this at any moment, so it leaves the windows alone."""
        if allocation.state is State.LIVE:
            if allocation.slab is not None:
                self.heap_used -= round_up(allocation.size, HEAP_ALIGNMENT)
            allocation.state, allocation.data = state, NO_BYTES
            allocation.written_flags = allocation.slab = None
            self._ended.append(allocation)

    def find(self, address: int) -> Allocation | None:
        """The allocation that holds an address, or once did."""
        before, _ = self.neighbours(address)
        return before if before and address < before.address + max(before.size, 1) else None

    def neighbours(self, address: int) -> tuple[Allocation | None, Allocation | None]:
        """In an address's window, the last allocation that starts at or before it, and the next."""
        with self.lock:
            window = self._windows.get(address >> WINDOW_SHIFT, [])
            position = bisect_right(window, address, key=_ADDRESS)
            return window[position - 1] if position else None, window[position] if position < len(window) else None

    def live(self) -> list[Allocation]:
        with self.lock:
            return [*{each: None for window in self._windows.values() for each in window if each.state is State.LIVE}]

    def borrow(self, owner: Any, start: int, size: int, address: int | None = None) -> Allocation:
        """Addresses for the host bytes of `owner`, which are the same for as long as it lives.

        Only a launch that is given the bytes can reach them, as on a GPU, which gets a copy for each launch.
        """
        key = id(owner)
        _, known_start, known = self._borrowed.get(key, (None, 0, None))
        if known and (known_start, known.size) == (start, size):
            return known
        if known:
            self._ended.append(known)
        allocation = self.enter(Allocation(address or self._reserve(size), size, NO_BYTES, state=State.EARLIER_LAUNCH))

        def forget(_: object) -> None:
            del self._borrowed[key]
            self._ended.append(allocation)

        self._borrowed[key] = weakref.ref(owner, forget), start, allocation
        return allocation

    def cut_piece(self, size: int) -> Allocation:
        """A piece of the heap, for its launch to `enter` if it succeeds.

        Pieces share slabs, to keep the race checker's pages few. No byte is used twice, or two owners would race.
        """
        if self._slab_used + size > self._slab.size:
            self._slab, self._slab_used = np.zeros(max(size, SLAB_BYTES), np.uint8), 0
        start = self._slab_used
        self._slab_used += round_up(size, HEAP_ALIGNMENT)
        address = self._heap_address + start % 256  # as aligned as it is within the slab
        self._heap_address += round_up(size, 256) + HEAP_GAP
        return Allocation(address, size, self._slab[start : start + size], "malloc", slab=self._slab)

    def enter(self, allocation: Allocation) -> Allocation:
        while len(self._ended) > MOST_REMEMBERED:
            self._remove(self._ended.popleft())
        for address in (allocation.address, allocation.end - 1):  # a host may use the addresses of freed memory again
            while (other := self.neighbours(address)[0]) and max(other.end, other.address + 1) > allocation.address:
                if other.state is State.LIVE:
                    raise ValueError(f"{allocation} overlaps {other}")
                self._remove(other)
        for window in self._windows_of(allocation):
            insort(window, allocation, key=_ADDRESS)
        if allocation.slab is not None:
            self.heap_used += round_up(allocation.size, HEAP_ALIGNMENT)
        return allocation

    def _remove(self, allocation: Allocation) -> None:
        for window in self._windows_of(allocation):
            position = bisect_right(window, allocation.address, key=_ADDRESS) - 1
            if position >= 0 and window[position] is allocation:
                del window[position]

    def _windows_of(self, allocation: Allocation) -> list[list[Allocation]]:
        numbers = range(allocation.address >> WINDOW_SHIFT, (allocation.end >> WINDOW_SHIFT) + 1)
        return [self._windows[number] for number in numbers]

    def _reserve(self, size: int) -> int:
        for _ in range(WINDOW_COUNT):
            window, self._turn = self._turn, (self._turn + 1) % WINDOW_COUNT
            start = self._used[window]
            if start + size < (1 << WINDOW_SHIFT):
                self._used[window] += round_up(size, GAP) + GAP
                return FIRST_ADDRESS + (window << WINDOW_SHIFT) + start
        raise LaunchError(f"The simulator has no addresses left for an array of {size:,} bytes.")


PROCESS_SPACE = AddressSpace()  # what launches from Python share
