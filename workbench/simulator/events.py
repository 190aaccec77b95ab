"""What went wrong in a simulated launch: a type for each kind of event.

The core fills in one wide record, `core.state.EventRecord`. Each type here takes from it the fields that it names.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, get_type_hints

import numpy as np

from .core.codes import Access, Apart, EventKind, Waits
from .memory.backing import bytes_at


@dataclass(eq=False)
class Event:
    """The first instance of something that happened at one op, on one array."""

    pc: int  # the op's position in `DecodedKernel.code`
    calls: tuple[int, ...]  # those of the calls that its thread was inside, the innermost first
    block: int
    thread: int
    address: int  # 0 if no memory is involved
    tag: int  # of the array that the address was derived from
    count: int  # of all its instances
    order: int  # among the launch's events
    rank: int | None = field(default=None, init=False)  # of the peer whose shared memory the address is in


@dataclass(eq=False)
class Fault(Event):
    """It stops a launch, though not a trace."""

    certain: bool  # its warp had not yet read anything that another block might write


@dataclass(eq=False)
class BadAccess(Fault):
    access: Access
    width: int  # in bytes


class OutOfBounds(BadAccess):
    """The address is outside the array that it was derived from."""


class Misaligned(BadAccess):
    """The address is not a multiple of the width."""


class ReadOnlyWrite(Fault):
    """A store to constant or parameter memory."""


class EndsThread(Fault):
    """The thread could not go on, even in a trace."""


class StackOverflow(EndsThread):
    """A call went past the greatest depth."""


class BadJump(EndsThread):
    """A call through a pointer that is no function, or a switch outside its table."""


@dataclass(eq=False)
class Described(EndsThread):
    """Reported by an op that runs in Python, with `WarpView.fault`."""

    kind: str  # of finding
    text: str


@dataclass(eq=False)
class Deadlock(Fault):
    """Threads that wait for ever at one op. The address is what they watch."""

    waits: Waits
    waiters: int  # threads of this block
    polled_global: bool  # the block was watching global memory, which another launch might write
    arrivals_expected: int  # by an mbarrier; 0 if it was never initialised
    arrivals_pending: int


@dataclass(eq=False)
class Race(Event):
    """Two unordered accesses. The other is the earlier."""

    access: Access
    other_access: Access
    other_pc: int
    other_block: int
    other_thread: int
    apart: Apart
    lacks_only_fence: bool  # the thread saw a flag that was set after the other access, but did not then fence
    elements: int


@dataclass(eq=False)
class UnsetRead(Event):
    """A read of memory that nothing has written."""

    access: Access


@dataclass(eq=False)
class UnsetUse(Event):
    """A value that came from unset memory decided a branch or an address, or left the kernel. See `taints`."""

    other_pc: int  # of the load that read it
    source_tag: int
    source_offset: int  # in bytes


@dataclass(eq=False)
class UntimelyVisit(Event):
    """An access to the shared memory of another block of the cluster, when that block may not be running."""

    access: Access


class BeforeStart(UntimelyVisit):
    """No cluster barrier came before it."""


class AfterExit(UntimelyVisit):
    """Nothing makes that block wait for it."""


class DivisionByZero(Event):
    """Of integers."""


@dataclass(eq=False)
class Divergence(Event):
    """Another thread of the block is not where this one needs it."""

    other_pc: int  # where it is instead, or 0
    other_thread: int


class SplitBarrier(Divergence):
    """The two wait at different block barriers."""


class SkipsBarrier(Divergence):
    """The other stored something and ended. Only the source can tell whether that was a `return`."""


class DropsOut(Divergence):
    """The other passed earlier barriers, and ended before this one."""


class MissesGridBarrier(Divergence):
    """The other ended without coming to this grid.sync()."""


class PartialWarp(Divergence):
    """A matrix instruction ran without all 32 lanes."""


@dataclass(eq=False)
class WrongMask(Divergence):
    mask: int
    other_mask: int  # 0 if the other is not at a collective


class OutsideMask(WrongMask):
    """The mask leaves out the caller."""


class NeverArrives(WrongMask):
    """The mask names a lane that waits elsewhere."""


class ReadsAbsentLane(WrongMask):
    """A value shuffled from a lane that took no part was stored."""


class SkipsCollective(WrongMask):
    """As `SkipsBarrier`, for a lane of the mask."""


@dataclass(eq=False)
class WrongByteCount(Event):
    """An mbarrier's copies did not bring what the op told it to expect."""

    other_pc: int  # of the last copy
    bytes_expected: int
    bytes_delivered: int


@dataclass(eq=False)
class Unfenced(Event):
    """TMA or wgmma read shared memory that a thread had stored to, with no proxy fence between."""

    other_pc: int  # of the store
    other_block: int
    other_thread: int


@dataclass(eq=False)
class EarlyRead(Event):
    """An op read the accumulators of a wgmma that its thread had not waited for. See `decode.accumulators`."""

    other_pc: int  # of the wgmma
    is_committed: bool
    wait_pc: int  # of the wait that left its group running, or 0


@dataclass(eq=False)
class WrongSwizzle(Event):
    """A wgmma's descriptor has another swizzle than the tensor map that its tile came through."""

    other_pc: int  # of the copy
    written: int  # in bytes, or 0
    read: int


_TYPES: dict[int, type[Event]] = {
    EventKind.OUT_OF_BOUNDS: OutOfBounds,
    EventKind.MISALIGNED: Misaligned,
    EventKind.READ_ONLY: ReadOnlyWrite,
    EventKind.STACK_OVERFLOW: StackOverflow,
    EventKind.BAD_JUMP: BadJump,
    EventKind.DESCRIBED: Described,
    EventKind.DEADLOCK: Deadlock,
    EventKind.RACE: Race,
    EventKind.UNINITIALIZED: UnsetRead,
    EventKind.SPLIT_BARRIER: SplitBarrier,
    EventKind.OUTSIDE_MASK: OutsideMask,
    EventKind.NEVER_ARRIVES: NeverArrives,
    EventKind.READS_ABSENT_LANE: ReadsAbsentLane,
    EventKind.PARTIAL_WARP: PartialWarp,
    EventKind.SKIPS_BARRIER: SkipsBarrier,
    EventKind.DROPS_OUT: DropsOut,
    EventKind.SKIPS_COLLECTIVE: SkipsCollective,
    EventKind.BYTE_COUNT: WrongByteCount,
    EventKind.UNSET_USE: UnsetUse,
    EventKind.DIVISION_BY_ZERO: DivisionByZero,
    EventKind.BEFORE_START: BeforeStart,
    EventKind.AFTER_EXIT: AfterExit,
    EventKind.MISSES_GRID_BARRIER: MissesGridBarrier,
    EventKind.UNFENCED: Unfenced,
    EventKind.EARLY_READ: EarlyRead,
    EventKind.WRONG_SWIZZLE: WrongSwizzle,
}
_FIELD_TYPES = {each: get_type_hints(each) for each in _TYPES.values()}


def typed(records: np.ndarray, from_python: Mapping[int, Mapping[str, Any]]) -> Iterator[Event]:
    """The events in the core's table, the earliest first. `from_python` has further fields for some, by order."""
    for record in np.sort(records[records["kind"] != 0], order="order"):
        values = dict(zip(record.dtype.names, record.tolist()))
        event_type = _TYPES[values["kind"]]
        values["calls"] = bytes_at(values["calls"], 8 * values["depth"]).view(np.int64).tolist()
        values |= from_python.get(values["order"], {})
        names = (each.name for each in fields(event_type) if each.init)
        yield event_type(*(_FIELD_TYPES[event_type][name](values[name]) for name in names))
