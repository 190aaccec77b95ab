"""Quick ways to serve the usual request: a whole warp moves plain words, all inside one array.

Each returns False for a request of any other kind, which `memory` then serves.
"""

from typing import cast

from ..native import U32, Array, below, inline, lowest, memcpy, outline
from ..native.planes import differences, gather, greatest, least, prefetch, quarters_vary, scale, varying_bits
from .basics import DATA, compute_addresses, generic, indexed_array, is_ready_for_stores, plane, write_item
from .codes import ALL_LANES, LOW_WORD, PLANE_BYTES, Access, Flag, Shortcut, Space
from .machine_state import Machine
from .regions import region_of, tag_of
from .state import Op, Region, Storage
from .tracking import track, track_run
from .watching import defer_read, watch, watch_row

PREFETCH_BYTES = 1024  # how far ahead of a run later warps will be


@outline
def watch_lanes(m: Machine, op: Op, registers: Array[U32], region: Region, storage: Storage, access: int) -> None:
    compute_addresses(m, op, registers)
    watch(m, op, registers, region, storage, ALL_LANES, access)


@inline
def note_read(m: Machine, is_shared: int) -> None:
    """The warp has read something that other threads may write."""
    m.block.read_global |= not is_shared
    m.block.tainted |= not is_shared
    m.warp.tainted |= m.block.tainted


@inline
def has_high_words(op: Op, indices: Array[U32]) -> bool:
    """Whether some lane's index does not fit in 32 bits."""
    high = cast(Array[U32], cast(int, indices) + PLANE_BYTES)
    return (op.flags & Flag.WIDE_INDEX) != 0 and greatest(high, 0) != 0


@inline
def serve_run(m: Machine, op: Op, registers: Array[U32], stores: int) -> bool:
    """Neighbouring lanes move neighbouring words of global memory."""
    low, high = plane(registers, op, 0), plane(registers, op, 1)
    if op.flags & Flag.INDEXED:
        if varying_bits(low, 1) or low[0] >> 30 or has_high_words(op, low):
            return False
        first = indexed_array(op, registers) + 4 * low[0]
    else:
        if varying_bits(low, 4) | varying_bits(high, 0) or (low[0] + PLANE_BYTES - 1) >> 32:
            return False
        first = ((high[0] << 32) | low[0]) + op.offset
    region = m.memory.hints[op.pc].region
    if not below(first - region.low, region.run_starts):  # an op's first access has no hint
        region = region_of(m, op.pc, first)
        if not below(first - region.low, region.run_starts):
            return False
    if first & 3:
        return False
    storage, offset = region.storage, first - region.origin
    words, run = plane(registers, op, DATA), cast(Array[U32], storage.host + offset)
    prefetch(storage.host + offset + PREFETCH_BYTES)
    if not (stores | storage.writable | storage.written | storage.is_tracked):  # a const array has nothing to check
        memcpy(words, run, PLANE_BYTES)
        return True
    access = Access.WRITE if stores else Access.READ
    if storage.is_tracked and not track_run(storage, op.pc, offset, PLANE_BYTES, access):
        return False
    is_next = stores and offset == storage.copied and storage.in_place
    if is_next:  # the old bytes of an array that is filled in order are saved just before they are stored to
        memcpy(storage.spare + offset, run, PLANE_BYTES)
        prefetch(storage.spare + offset + PREFETCH_BYTES)
        storage.written, storage.copied = 1, offset + PLANE_BYTES
    elif stores and (offset + PLANE_BYTES > storage.copied or not storage.written):
        return False
    if storage.writable | storage.written:
        if m.watching and not watch_row(m, op, storage, offset, access):
            watch_lanes(m, op, registers, region, storage, access)
        if not stores:
            note_read(m, False)
    if stores:
        m.changes += is_next != 0 or differences(run, words) != 0
        memcpy(run, words, PLANE_BYTES)
    else:
        memcpy(words, run, PLANE_BYTES)
    return True


@outline
def serve_tile(m: Machine, op: Op, registers: Array[U32]) -> bool:
    """Each quarter of the warp reads one word of shared memory, or each reads eight neighbouring words."""
    low = plane(registers, op, 0)
    is_broadcast = low[0] == low[1]
    if not (m.shortcuts & Shortcut.TILES) or (quarters_vary(low, 0) if is_broadcast else quarters_vary(low, 4)):
        return False
    a, b, c, d = low[0], low[8], low[16], low[24]
    smallest, largest = min(min(a, b), min(c, d)), max(max(a, b), max(c, d)) + (0 if is_broadcast else 28)
    first = generic((smallest + op.offset) & LOW_WORD)
    region, base = m.memory.tagged[tag_of(first)], first - smallest
    if (a | b | c | d | first) & 3 or largest >> 32 or region.space != Space.SHARED:
        return False
    if first < region.low or base + largest + 4 > region.low + region.size:
        return False
    if m.watching and not defer_read(m, op, region, base, low, smallest, largest):
        watch_lanes(m, op, registers, region, m.block.shared, Access.READ)
    note_read(m, True)
    words, host = plane(registers, op, DATA), base - region.origin + m.block.shared.host
    for quarter in range(4):
        source = cast(Array[U32], host + low[8 * quarter])
        if is_broadcast:
            word = source[0]
            for lane in range(8):
                words[8 * quarter + lane] = word
        else:
            memcpy(cast(int, words) + 32 * quarter, source, 32)
    return True


@inline
def serve_scattered(m: Machine, op: Op, registers: Array[U32], stores: int) -> bool:
    """The lanes move words from anywhere in one array. `low` holds the low words of their addresses."""
    low, is_shared, width = plane(registers, op, 0), op.space == Space.SHARED, op.width
    if op.flags & Flag.INDEXED:
        indices, low = low, m.scratch
        if not below(greatest(indices, 0), (1 << 31) >> lowest(width)) or has_high_words(op, indices):
            return False
        scale(low, indices, width)
        first = indexed_array(op, registers) + low[0]
    elif is_shared:
        first = generic((low[0] + op.offset) & LOW_WORD)
    else:
        high = plane(registers, op, 1)
        if varying_bits(high, 0):
            return False
        first = ((high[0] << 32) | low[0]) + op.offset
    region = region_of(m, op.pc, first)
    starts = min(region.size, 1 << 30) - width + 1  # how many offsets an access may start at
    if region.space != op.space or not 0 <= first - region.low < starts or first & (width - 1):
        return False
    storage = m.block.shared if is_shared else region.storage
    if storage.present or (stores and not is_ready_for_stores(storage)):
        return False
    # The lanes differ only in their low words. None may have wrapped around.
    if varying_bits(low, 0) & ((width - 1) | (1 << 31)) or greatest(low, first - region.low - low[0]) >= starts:
        return False

    if storage.is_tracked:
        compute_addresses(m, op, registers)
        track(m, op, region, ALL_LANES, Access.WRITE if stores else Access.READ)
    if storage.writable or storage.written:
        is_done = not m.watching
        if m.watching and is_shared and not stores:
            is_done = defer_read(m, op, region, first - low[0], low, least(low, ALL_LANES), greatest(low, 0))
        if not is_done:
            watch_lanes(m, op, registers, region, storage, Access.WRITE if stores else Access.READ)
        if not stores:
            note_read(m, is_shared)
    base, changed = first - low[0] + storage.host - region.origin, 0
    for position in range(width >> 2):
        words = plane(registers, op, DATA + position)
        if stores:
            for lane in range(32):
                changed |= write_item(base + 4 * position + low[lane], 4, words[lane])
        else:
            gather(words, base + 4 * position, low)
    m.changes += changed != 0
    return True
