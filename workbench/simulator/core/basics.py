"""Allocation, registers and events: what every other part of the core uses."""

from typing import cast

from ..native import U8, U16, U32, Array, calloc, free, inline, lowest, outline, size_of
from .codes import (
    BIAS,
    DEPTH_SHIFT,
    FRAME_PLANE,
    LOW_WORD,
    MOST_EVENTS,
    SHARED_TAGS,
    TAG_SHIFT,
    EventKind,
    Flag,
    Space,
    Status,
)
from .machine_state import Chunk, Machine
from .regions import region_of
from .state import Block, EventRecord, Op, Storage, Warp

# An access op's operands are the low and high planes of its address, then one plane for each item moved.
DATA = 2


@outline
def allocate(m: Machine, size: int) -> int:
    """Zeroed bytes that last until the launch ends, or 0."""
    header = cast(Chunk, calloc(1, size + size_of(Chunk)))
    if not header:
        return 0
    header.size, header.next = size, m.chunks
    if m.chunks:
        m.chunks.previous = header
    m.chunks = header
    return cast(int, header) + size_of(Chunk)


@outline
def allocate_shadow(m: Machine, size: int) -> int:
    """The same for the race checker, which has a budget."""
    address = allocate(m, size) if m.checker.shadow_bytes + size <= m.checker.most_shadow_bytes else 0
    if address:
        m.checker.shadow_bytes += size
    else:
        m.checker.shadow_full = 1
    return address


@outline
def release_shadow(m: Machine, address: int) -> None:
    if not address:
        return
    header = cast(Chunk, address - size_of(Chunk))
    m.checker.shadow_bytes -= header.size
    if header.previous:
        header.previous.next = header.next
    else:
        m.chunks = header.next
    if header.next:
        header.next.previous = header.previous
    free(cast(int, header))


def release_all(m: Machine) -> None:
    while m.chunks:
        header = m.chunks
        m.chunks = header.next
        free(cast(int, header))


@inline
def plane(registers: Array[U32], op: Op, position: int) -> Array[U32]:
    return cast(Array[U32], cast(int, registers) + op.operands[position])


@inline
def generic(shared_address: int) -> int:
    return ((SHARED_TAGS + (shared_address >> 24)) << TAG_SHIFT) | BIAS | shared_address


@inline
def indexed_array(op: Op, registers: Array[U32]) -> int:
    """The address that an indexed access has at index 0. It is the same in every lane."""
    array = plane(registers, op, 1)
    return ((array[32] << 32) | array[0]) + op.offset


@outline
def compute_addresses(m: Machine, op: Op, registers: Array[U32]) -> None:
    addresses, first, second, offset = m.request.addresses, plane(registers, op, 0), plane(registers, op, 1), op.offset
    if op.flags & Flag.WIDE_INDEX:
        array, shift = indexed_array(op, registers), lowest(op.width)
        for lane in range(32):
            addresses[lane] = array + (((first[32 + lane] << 32) | first[lane]) << shift)
    elif op.flags & Flag.INDEXED:
        array, shift = indexed_array(op, registers), lowest(op.width)
        sign = 1 << 31 if op.flags & Flag.SIGNED_INDEX else 0
        for lane in range(32):
            addresses[lane] = array + (((first[lane] ^ sign) - sign) << shift)
    elif op.space == Space.SHARED:
        for lane in range(32):
            addresses[lane] = generic((first[lane] + offset) & LOW_WORD)
    else:
        for lane in range(32):
            addresses[lane] = ((second[lane] << 32) | first[lane]) + offset


@inline
def read_item(address: int, item: int, signed: int) -> int:
    if item == 4:
        return cast(Array[U32], address)[0]
    value = cast(Array[U16], address)[0] if item == 2 else cast(Array[U8], address)[0]
    return (value << (64 - 8 * item)) >> (64 - 8 * item) if signed else value


@inline
def write_item(address: int, item: int, value: int) -> int:
    """Returns the bits that changed."""
    changed = read_item(address, item, 0) ^ (value & ((1 << (8 * item)) - 1))
    if item == 4:
        cast(Array[U32], address)[0] = value
    elif item == 2:
        cast(Array[U16], address)[0] = value
    else:
        cast(Array[U8], address)[0] = value
    return changed


@inline
def is_ready_for_stores(storage: Storage) -> bool:
    return storage.written != 0 and storage.copied == storage.end


@inline
def set_predicate(predicate: Array[U32], mask: int, value: int) -> None:
    predicate[0] = (predicate[0] & ~mask) | (value & mask)


@inline
def depth_of(warp: Warp, lane: int) -> int:
    return warp.registers[(FRAME_PLANE + 1) * 32 + lane] >> (DEPTH_SHIFT - 32)


@inline
def mix(value: int) -> int:
    value *= 0x2545F4914F6CDD1D
    return (value >> 32) & 0x7FFFFFFF


@inline
def record_calls(m: Machine, event: EventRecord, warp: Warp, lane: int) -> None:
    """Each frame starts with the position of the call that made it."""
    depth = depth_of(warp, lane)
    event.calls = cast(Array[int], allocate(m, 8 * depth))
    event.depth = depth if event.calls else 0
    for outward in range(event.depth):
        event.calls[outward] = cast(Array[int], frame_of(m, m.block, warp, lane, depth - outward))[0]


@outline
def report(m: Machine, kind: int, pc: int, other_pc: int, address: int, thread: int) -> EventRecord:
    """Count an event. The caller adds to the record if its `count` is 1."""
    tag = region_of(m, pc, address).tag
    slot = mix((((pc << 20) + other_pc) << 20) + (tag << 4) + kind) % MOST_EVENTS
    event = m.events[slot]
    while event.kind and not (
        event.kind == kind and event.pc == pc and event.other_pc == other_pc and event.tag == tag
    ):
        slot = (slot + 1) % MOST_EVENTS
        event = m.events[slot]
    is_fatal = kind <= EventKind.DEADLOCK
    if not event.kind:
        if m.event_count >= (MOST_EVENTS * 3 // 4 if is_fatal else MOST_EVENTS // 2):
            event = m.events[MOST_EVENTS]  # nobody reads this one
        else:
            m.event_count += 1
            record_calls(m, event, m.block.warps[thread >> 5], thread & 31)
        event.kind, event.pc, event.other_pc, event.tag, event.address = kind, pc, other_pc, tag, address
        event.block, event.other_block, event.thread = m.block.index, m.block.index, thread
        event.order, event.certain = m.event_count, not m.warp.tainted
    event.count += 1
    if is_fatal and not m.tracing:
        m.status = Status.FAULTED
    return event


@inline
def thread_of(warp: Warp, lane: int) -> int:
    return warp.index * 32 + lane


@inline
def frame_of(m: Machine, block: Block, warp: Warp, lane: int, depth: int) -> int:
    return block.frames[depth] + thread_of(warp, lane) * m.kernel.frame_size
