"""Give addresses to the host arrays that a launch borrows. Views of one array lie as they do on the host."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .address_space import AddressSpace, Allocation
from .backing import Buffer

ALIGNMENT = 256


class _Owner(NamedTuple):
    """The object that holds a buffer's bytes, and where all of its own lie on the host."""

    start: int
    stop: int
    holder: Any
    buffer: Buffer


_Stretch = TypeVar("_Stretch", Buffer, _Owner)


def overlapping(stretches: Iterable[_Stretch]) -> list[list[_Stretch]]:
    """Groups that share no byte with one another, each in order of start."""
    groups: list[list[_Stretch]] = []
    end = -1
    for stretch in sorted(stretches, key=lambda each: (each.start, -each.stop)):
        if stretch.start >= end:
            groups.append([])
        groups[-1].append(stretch)
        end = max(end, stretch.stop)
    return groups


def borrow(space: AddressSpace, buffers: Sequence[Buffer]) -> dict[Buffer, tuple[int, Allocation]]:
    """Each buffer's address, and the allocation that stands for its owner."""
    found: dict[Buffer, tuple[int, Allocation]] = {}
    for owners in overlapping(map(_owner_of, buffers)):
        start, _, holder, first = owners[0]
        allocation = space.borrow(holder, start, max(each.stop for each in owners) - start)
        allocation.name, allocation.itemsize = first.name, max(first.data.itemsize, 1)
        origin = allocation.address + (first.misalignment - (first.start - start)) % ALIGNMENT
        found |= {each.buffer: (origin + each.buffer.start - start, allocation) for each in owners}
    return found


def _owner_of(buffer: Buffer) -> _Owner:
    array = buffer.data
    while isinstance(array.base, np.ndarray):
        array = array.base
    holder, start, size = array, buffer.start if array is buffer.data else array.ctypes.data, array.nbytes
    if storage_of := getattr(array.base, "untyped_storage", None):  # a tensor of PyTorch's
        storage = storage_of()
        holder, start, size = storage, storage.data_ptr(), storage.nbytes()
    return _Owner(min(start, buffer.start), max(start + size, buffer.stop), holder, buffer)
