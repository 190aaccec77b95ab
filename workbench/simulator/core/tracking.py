"""Keep track of which bytes of an allocation have ever been written, and of which this launch has touched."""

from typing import cast

from ..native import inline, lanes, memset, outline
from .basics import report, thread_of
from .codes import MARK_SHIFT, Access, EventKind, Flag
from .machine_state import Machine
from .state import Op, Region, Storage


@inline
def count_written(storage: Storage, start: int, size: int) -> int:
    flags, count = storage.written_flags, 0
    if not flags:
        return size
    for byte in range(start, start + size):
        count += flags[byte]
    return count


@inline
def mark(storage: Storage, pc: int, start: int, size: int, access: int) -> None:
    marks = storage.marks
    if storage.written_flags and access != Access.READ:
        memset(cast(int, storage.written_flags) + start, 1, size)
    if marks:
        for byte in range(start, start + size):
            accesses = marks[byte] & ((1 << MARK_SHIFT) - 1)
            keeps_writer = access == Access.READ and accesses > (1 << Access.READ)
            marks[byte] = (marks[byte] if keeps_writer else (pc << MARK_SHIFT) | accesses) | (1 << access)
        storage.marks_start, storage.marks_end = min(storage.marks_start, start), max(storage.marks_end, start + size)


@outline
def track(m: Machine, op: Op, region: Region, mask: int, access: int) -> None:
    """Track the request in hand. A read that is partly written may be of a struct with padding, so it passes."""
    needs_value = m.checking and access != Access.WRITE and not (op.flags & (Flag.OVERWRITES | Flag.UNWATCHED))
    for lane in lanes(mask):
        address = m.request.addresses[lane]
        if needs_value and not count_written(region.storage, address - region.origin, op.width):
            report(
                m, EventKind.UNINITIALIZED, op.pc, 0, address, thread_of(m.warp, m.request.owners[lane])
            ).access = access
        mark(region.storage, op.pc, address - region.origin, op.width, access)


@outline
def track_run(storage: Storage, pc: int, start: int, size: int, access: int) -> bool:
    """The same for neighbouring bytes. False leaves a read of what may be unwritten to `track`."""
    if access == Access.READ and count_written(storage, start, size) != size:
        return False
    mark(storage, pc, start, size, access)
    return True
