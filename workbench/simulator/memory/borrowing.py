"""Give addresses to the host arrays that a launch borrows. Views of one array lie as they do on the host."""

from array import array as PythonArray
from collections.abc import Callable, Iterable, Sequence
from mmap import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from .address_space import AddressSpace, Allocation
from .backing import Buffer

ALIGNMENT = 256
_LARGEST_OWNER = 2**35  # bytes. A view of a larger mapped file takes addresses only for itself


class Owner(NamedTuple):
    """All of the host memory that an array is a view of."""

    start: int
    stop: int
    holder: Any  # the outermost array, or a tensor's storage. The memory keeps its addresses while this lives
    origin: int  # the holder's first byte, which a kernel sees on a 256-byte boundary


def owner_of(array: np.ndarray, address: int) -> Owner:
    """`address` is the array's own, which NumPy is slow to give."""
    holder = whole = array
    base: Any = array.base
    if base is None:
        return Owner(address, address + array.nbytes, array, address)
    while base is not None:
        if isinstance(base, np.ndarray):
            holder = whole = base
        elif isinstance(base, bytes | bytearray | PythonArray | mmap):
            whole = np.frombuffer(base, np.uint8)
        elif hasattr(base, "untyped_storage") and base.data_ptr():  # an empty tensor lends NumPy no memory
            storage = base.untyped_storage()
            return Owner(start := storage.data_ptr(), start + storage.nbytes(), storage, start)
        base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)
    start, stop = byte_bounds(whole)
    origin = start if holder is whole else byte_bounds(holder)[0]
    if stop - start > _LARGEST_OWNER:
        return Owner(address, address + array.nbytes, array, origin)
    return Owner(min(start, address), max(stop, address + array.nbytes), holder, origin)


def overlapping(
    buffers: Iterable[Buffer], extent_of: Callable[[Buffer], Buffer | Owner] = lambda buffer: buffer
) -> list[list[Buffer]]:
    """Groups that share no byte with one another, each in order of start."""
    groups: list[list[Buffer]] = []
    end = -1
    for buffer in sorted(buffers, key=lambda each: (extent_of(each).start, -extent_of(each).stop)):
        if extent_of(buffer).start >= end:
            groups.append([])
        groups[-1].append(buffer)
        end = max(end, extent_of(buffer).stop)
    return groups


def borrow(space: AddressSpace, buffers: Sequence[Buffer]) -> dict[Buffer, tuple[int, Allocation]]:
    """Each buffer's address, and the allocation that stands for its owner."""
    owners = {buffer: owner_of(buffer.data, buffer.start) for buffer in buffers}
    found: dict[Buffer, tuple[int, Allocation]] = {}
    for group in overlapping(buffers, owners.__getitem__):
        first, (start, _, holder, _) = group[0], owners[group[0]]
        allocation = space.borrow(holder, start, max(owners[each].stop for each in group) - start)
        allocation.name, allocation.itemsize = first.name, max(first.data.itemsize, 1)
        origin = allocation.address + (first.misalignment - (first.start - start)) % ALIGNMENT
        found |= {each: (origin + each.start - start, allocation) for each in group}
    return found
