"""Values that C++ leaves undefined: a quotient by zero, and whatever comes of memory that was never set.

For the second, each register and each byte of local, shared and heap memory has a 64-bit *taint* beside it, which
`CHECK` ops keep up to date (see `simulator/taints.py`). It is 0 for a good value. Memory that was never set has
`FRESH`, and a load turns that into a note of what was read, and by which op.
"""

from typing import cast

from ..native import U32, Array, below, inline, lanes, lowest, outline
from ..native.planes import fill, lanes_equal
from .basics import allocate, compute_addresses, frame_of, plane, report, thread_of
from .clusters import as_mapped
from .codes import DEPTH_SHIFT, MOST_DEPTH, Check, EventKind, Space
from .machine_state import Machine
from .regions import region_of
from .state import Op, Region, Warp

# A taint is  COMPUTED | pc << PC_SHIFT | tag << OFFSET_BITS | offset,  so its high word is never 0.
FRESH, COMPUTED, PC_SHIFT, OFFSET_BITS = 1, 1 << 62, 43, 23
TAINT = 2  # the operand of an access that follows its address


@inline
def taint_of(words: Array[U32], lane: int) -> int:
    return (words[32 + lane] << 32) | words[lane]


@inline
def set_taint(words: Array[U32], lane: int, taint: int) -> None:
    words[lane], words[32 + lane] = taint, taint >> 32


@inline
def high_words(words: Array[U32]) -> Array[U32]:
    return cast(Array[U32], cast(int, words) + 128)


@inline
def tainted_lanes(words: Array[U32], mask: int) -> int:
    return mask & ~lanes_equal(high_words(words), 0)


@outline
def clear(words: Array[U32], mask: int) -> None:
    fill(words, mask, 0)
    fill(high_words(words), mask, 0)


@outline
def report_use(m: Machine, op: Op, lane: int, taint: int) -> None:
    event = report(m, EventKind.UNSET_USE, op.pc, (taint & ~COMPUTED) >> PC_SHIFT, 0, thread_of(m.warp, lane))
    if event.count == 1:
        event.source_tag = (taint & ((1 << PC_SHIFT) - 1)) >> OFFSET_BITS
        event.source_offset = taint & ((1 << OFFSET_BITS) - 1)


@inline
def combine(op: Op, registers: Array[U32], mask: int) -> None:
    """The first operand takes a taint from the next `op.width`: if any has one, or for `PACK`, only if all have."""
    some, every, target = 0, mask, plane(registers, op, 0)
    for position in range(1, 1 + op.width):
        tainted = tainted_lanes(plane(registers, op, position), mask)
        some, every = some | tainted, every & tainted
    tainted = some & every if op.mode == Check.PACK else some
    for lane in lanes(tainted):
        taint = 0
        for position in range(1, 1 + op.width):
            taint = taint or taint_of(plane(registers, op, position), lane)
        set_taint(target, lane, taint | COMPUTED if op.mode == Check.COMPUTE else taint)
    clear(target, mask & ~tainted)


@inline
def taints_of(m: Machine, region: Region, lane: int, depth: int, is_needed: int) -> int:
    """The host address of the taints of a region's first byte, or 0 if it has none."""
    start = 8 * (region.low - region.origin)
    if region.space == Space.LOCAL:
        is_live = m.block.frames[depth] != 0
        return frame_of(m, m.block, m.warp, lane, depth) + m.kernel.taints_at + start if is_live else 0
    storage = m.block.shared if region.space == Space.SHARED and not region.storage else region.storage
    if not storage:
        return 0
    if is_needed and not storage.taints:
        storage.taints = allocate(m, 8 * storage.end)
    return storage.taints + start if storage.taints else 0


@inline
def access(m: Machine, op: Op, registers: Array[U32], mask: int) -> None:
    """Load or store the taint of `op.width` bytes, or give one to a whole region."""
    words, mode = plane(registers, op, TAINT), op.mode
    compute_addresses(m, op, registers)
    if mode == Check.LOAD:
        clear(words, mask)
    first = region_of(m, op.pc, m.request.addresses[lowest(mask)])
    if mode == Check.LOAD and first.space != Space.LOCAL and not taints_of(m, first, 0, 0, False):
        return  # the other lanes are taken to read the same kind of memory
    for lane in lanes(mask):
        address, taint = m.request.addresses[lane], taint_of(words, lane)
        region = as_mapped(m, op, region_of(m, op.pc, address), address)
        depth = (address >> DEPTH_SHIFT) & (MOST_DEPTH - 1) if region.space == Space.LOCAL else 0
        offset, size = address - (depth << DEPTH_SHIFT) - region.low, op.width
        if mode == Check.MARK:
            offset, size = 0, region.size
        if not size or not below(offset, max(region.size - size + 1, 0)):
            continue
        is_needed = taint and (mode == Check.MARK or region.space == Space.SHARED)
        taints = cast(Array[int], taints_of(m, region, lane, depth, is_needed))
        if not taints:
            if taint & COMPUTED or (taint and mode == Check.STORE):
                report_use(m, op, lane, taint)
        elif mode == Check.LOAD:
            taint = taints[offset]
            for byte in range(offset, offset + size):  # a word that is partly set may be a field and its padding
                taint = taint if taints[byte] else 0
            if taint == FRESH:
                taint = (op.pc << PC_SHIFT) | (region.tag << OFFSET_BITS) | min(offset, (1 << OFFSET_BITS) - 1)
            set_taint(words, lane, taint)
        else:
            for byte in range(offset, offset + size):
                taints[byte] = taint


@inline
def check_divisor(m: Machine, warp: Warp, op: Op, mask: int) -> None:
    words = plane(warp.registers, op, 0)
    zeros = mask & lanes_equal(words, 0) & ~warp.faulted  # a bad load gave those lanes a zero of our own
    for lane in lanes(zeros & lanes_equal(high_words(words), 0) if op.width == 8 else zeros):
        report(m, EventKind.DIVISION_BY_ZERO, op.pc, 0, 0, thread_of(warp, lane))


@outline
def check_values(m: Machine, warp: Warp, op: Op, mask: int) -> None:
    if op.mode == Check.DIVISOR:
        check_divisor(m, warp, op, mask)
    elif op.mode == Check.USE:
        for lane in lanes(tainted_lanes(plane(warp.registers, op, 0), mask)):
            report_use(m, op, lane, taint_of(plane(warp.registers, op, 0), lane))
    elif op.mode <= Check.PACK:
        combine(op, warp.registers, mask)
    else:
        access(m, op, warp.registers, mask)
