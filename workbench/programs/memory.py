"""A program's allocations, and the protection of those that the host can reach."""

import mmap
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..analysis.phrases import counted
from ..devices.facts import SIMULATED
from ..simulator.memory.address_space import AddressSpace, Allocation, round_up
from ..simulator.textures import Texture
from .child import ARENA_BYTES, STAGING_BYTES, Child
from .ordering import READ, Touch
from .sites import Site

PAGE = mmap.PAGESIZE
CLOSED, READ_ONLY, OPEN = 0, mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE
_DTYPES = {
    "float": "f4", "double": "f8", "__half": "f2", "half": "f2", "bool": "?", "size_t": "u8", "uint": "u4",
    "char": "i1", "short": "i2", "int": "i4", "long": "i8", "long long": "i8", "": "i4",
    "__nv_bfloat16": "V2", "__half2": "V4", "half2": "V4", "uchar4": "V4", "float2": "V8", "int2": "V8",
    "float3": "V12", "float4": "V16", "int4": "V16", "uint4": "V16", "double2": "V16",
    **{f"{sign}int{bits}_t": f"{sign or 'i'}{bits // 8}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}  # fmt: skip


@dataclass
class Origin:
    """What the program did to get an allocation."""

    kind: str  # "device", "managed", "pinned", "registered" or "variable"
    site: Site | None = None
    dtype: np.dtype | None = None
    size_text: str = ""  # the size as the user wrote it
    shape: tuple[int, ...] = (-1,)  # in elements, the outermost axis first
    freed_at: Site | None = None
    filled: tuple[Site, int] | None = None  # the last copy or set, and its bytes

    @property
    def is_mapped(self) -> bool:
        """Whether its bytes are in the arena."""
        return self.kind in ("managed", "pinned")


def dtype_named(spelled: str) -> np.dtype | None:
    words = re.sub(r"\b(const|volatile|static|signed|unsigned)\b|std::|(?<=long) int|(?<=short) int", "", spelled)
    if spelled.endswith("*"):
        return np.dtype(np.uint64)
    code = _DTYPES.get(" ".join(words.split())) if spelled else None
    return None if code is None else np.dtype(code.replace("i", "u") if "unsigned" in spelled else code)


def origin_of(allocation: Allocation) -> Origin:
    """The simulator allocates by itself for variables and for a kernel's `malloc`."""
    if allocation.origin is None:
        allocation.origin = Origin("variable")
    return allocation.origin


def history(allocation: Allocation) -> str:
    origin, size = origin_of(allocation), counted(allocation.size, "byte")
    if origin.site is None:
        return f"{allocation.name} has {size}."
    freed = f", and freed on {origin.freed_at}" if origin.freed_at else ""
    return f"{allocation.name} was allocated on {origin.site} with {size}{freed}."


def element(allocation: Allocation, offset: int) -> str:
    if (dtype := origin_of(allocation).dtype) is None:
        return f"byte {offset:,} of {allocation.name}"
    return f"{allocation.name}[{offset // dtype.itemsize}]"


def capacity() -> int:
    """A third of this machine's memory, since checking takes as much again."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * PAGE]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):  # a container's, in its two forms
        with suppress(OSError, ValueError):
            sizes.append(int(Path("/sys/fs/cgroup", limit).read_text()))
    return min(min(sizes) // 3, SIMULATED.memory_bytes) // 2**20 * 2**20


class Memory:
    def __init__(self, child: Child) -> None:
        self.space = AddressSpace()
        self.textures = self.space.textures = dict[int, Texture]()
        self.capacity, self.used = capacity(), 0
        self.live: dict[Allocation, None] = {}  # those that the program has to free
        self.registered: list[Allocation] = []  # ordinary host memory, of which we keep a copy
        self._child, self._arena_used = child, STAGING_BYTES + PAGE
        self._protections: dict[Allocation, np.ndarray] = {}  # by page, unless all are open

    def has_room(self, size: int) -> bool:
        return size <= min(self.capacity - self.used, ARENA_BYTES - self._arena_used - 2 * PAGE)

    def allocate(self, size: int, name: str, origin: Origin, address: int | None = None) -> Allocation:
        if origin.is_mapped:  # on pages of its own, which are never used again
            start = self._arena_used
            self._arena_used += round_up(size, PAGE) + PAGE
            allocation = self.space.allocate(self._child.arena[start:][:size], name, origin, self._child.base + start)
        else:
            allocation = self.space.allocate(size, name, origin, address, tracked=origin.kind == "device")
        allocation.itemsize = origin.dtype.itemsize if origin.dtype else 1
        if origin.kind == "registered":
            self.registered.append(allocation)
        elif origin.site:
            self.live[allocation] = None
            self.used += size
        return allocation

    def free(self, allocation: Allocation, site: Site) -> None:
        origin = origin_of(allocation)
        origin.freed_at = site
        self._protections.pop(allocation, None)
        if origin.is_mapped:
            self._child.call("mprotect", allocation.address, allocation.size, CLOSED)
            with suppress(OSError):
                self._child.mapping.madvise(mmap.MADV_REMOVE, allocation.address - self._child.base, allocation.size)
        if origin.kind == "registered":
            self.registered.remove(allocation)
        else:
            del self.live[allocation]
            self.used -= allocation.size
        self.space.free(allocation)

    def find(self, address: int) -> Allocation | None:
        """The allocation that holds an address. Host memory that is no longer registered is just host memory."""
        found = self.space.find(address)
        return None if found and found.is_freed and origin_of(found).kind == "registered" else found

    def nearest(self, address: int) -> Allocation | None:
        """The allocation that an address was most likely derived from."""
        if found := self.find(address):
            return found
        near = [each for each in self.space.neighbours(address) if each and origin_of(each).kind != "registered"]
        return min(near, key=lambda each: max(each.address - address, address - each.end), default=None)

    def protection(self, allocation: Allocation, address: int) -> int:
        pages, page = self._protections.get(allocation, ()), address // PAGE - _own_pages(allocation).start
        return int(pages[page]) if 0 <= page < len(pages) else OPEN

    def protect(self, allocation: Allocation, touches: Iterable[Touch], afresh: bool = False) -> None:
        """Have the host fault on the pages that these touches use, as well as on earlier ones unless `afresh`."""
        if allocation.is_freed or not (own := _own_pages(allocation)):
            return
        before, skew = self._protections.get(allocation, np.full(len(own), OPEN)), own.start * PAGE - allocation.address
        pages = self._protections[allocation] = np.full_like(before, OPEN) if afresh else before.copy()
        for touch in touches:
            start, stop = np.maximum(touch.edges[[0, -1]] - skew, 0)
            pages[start // PAGE : -(-stop // PAGE)] &= READ_ONLY if touch.bits.max() == READ else CLOSED
        edges = [0, *(np.flatnonzero(np.diff(pages)) + 1).tolist(), len(pages)]
        for first, end in zip(edges, edges[1:]):
            if (before[first:end] != pages[first]).any():
                self._child.call("mprotect", own[first] * PAGE, (end - first) * PAGE, int(pages[first]))


def _own_pages(allocation: Allocation) -> range:
    """The numbers of the pages that hold nothing else. Registered memory shares those at its ends."""
    end = allocation.end + (PAGE - 1) * origin_of(allocation).is_mapped
    return range(-(-allocation.address // PAGE), end // PAGE)
