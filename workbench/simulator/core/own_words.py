"""A quick way to serve the steps of a reduction, in which lanes of any mask load and store words of shared memory.

It holds only if no other thread has touched a lane's word since the last barrier. Then nothing races, and the checker's
whole work is to replace a stamp. Doing that twice is harmless, so a request can be left to `memory` at any point.
"""

from typing import cast

from ..native import U32, Array, inline, lanes, lowest, memcpy, outline
from ..native.planes import differences, lanes_within, varying_bits
from .basics import DATA, generic, plane, read_item, write_item
from .codes import ALL_LANES, LOW_WORD, PLANE_BYTES, Access, OpKind, Space
from .machine_state import Machine
from .regions import tag_of
from .shadow import (
    ASYNC,
    ATOMICS,
    LATEST_READ,
    LATEST_WRITE,
    PAGE_BYTES,
    PAGE_SHIFT,
    READS,
    THREAD,
    TIME_SHIFT,
    WRITES,
    cell_of,
    differ,
    latest_plane,
    stamps,
    warp_stamp,
)
from .state import Op, Page
from .watching import drop_ordered_reads, granule


@inline
def is_doubtful(read: int, written: int, stamp: int, synced: int, stores: int) -> int:
    """Whether another thread has touched a cell since the barrier, or a load finds it never written."""
    others = ((read >= synced) & differ(read, stamp, THREAD | ASYNC)) | (
        (written >= synced) & differ(written, stamp, THREAD | ASYNC)
    )
    return others | ((written | stores) == 0)


@inline
def stamp_words(
    m: Machine, op: Op, page: Page, low: Array[U32], base: int, mask: int, is_run: int, stores: int
) -> bool:
    """Stamp each lane's word, at the offset  base + low[lane]  in the page. False if one needs the full check."""
    shift, common, synced = page.shift, warp_stamp(m, op, stores), max(m.block.synced << TIME_SHIFT, 1)
    needed = LATEST_WRITE if stores else LATEST_WRITE | LATEST_READ
    if (1 << shift) != op.width or ~page.used & needed or (stores and m.warp.fenced):
        return False
    # No peer's, foreign or atomic stamp that could clash may be from after the barrier.
    for which in lanes(page.used & ((READS * stores) | WRITES | ATOMICS) & ~(LATEST_READ | LATEST_WRITE)):
        for lane in lanes(mask):
            if stamps(page, which)[cell_of(base + low[lane], shift)] >= synced:
                return False
    writes = stamps(page, latest_plane(Access.WRITE))
    reads = stamps(page, latest_plane(Access.READ)) if page.used & LATEST_READ else writes
    latests = writes if stores else reads
    if is_run:  # the same as below, in loops that LLVM can vectorise
        first, doubts = cell_of(base + low[0], shift), 0
        for lane in range(32):
            doubts |= is_doubtful(reads[first + lane], writes[first + lane], common | lane, synced, stores)
        if doubts:
            return False
        for cell in range(first, first + 32 * stores):
            reads[cell] &= -(reads[cell] < synced)
        for lane in range(32):
            latests[first + lane] = common | lane
        return True
    for lane in lanes(mask):
        cell = cell_of(base + low[lane], shift)
        if is_doubtful(reads[cell], writes[cell], common | lane, synced, stores):
            return False
        if stores:
            reads[cell] &= -(reads[cell] < synced)  # drop the thread's own read: what follows the write follows it
        latests[cell] = common | lane
    return True


@inline
def serve(m: Machine, op: Op, registers: Array[U32], mask: int, stores: int) -> bool:
    block, low, width = m.block, plane(registers, op, 0), op.width
    first = generic((low[lowest(mask)] + op.offset) & LOW_WORD)
    region = m.memory.tagged[tag_of(first)]
    page_start = (first - region.origin) & -PAGE_BYTES
    start = max(region.low, region.origin + page_start)  # of the part of the array that is in the first lane's page
    # How many addresses, from there on, an access may start at.
    starts = min(region.low + region.size, region.origin + page_start + PAGE_BYTES) - start - width + 1
    if region.space != Space.SHARED or starts <= 0 or start & (width - 1):
        return False
    if mask & ~lanes_within(low, op.offset - start, starts, width):
        return False
    base, is_run = op.offset - region.origin, mask == ALL_LANES and not varying_bits(low, width)
    if m.watching:
        drop_ordered_reads(m)
        may_be_deferred = m.deferred.granules & ((granule(page_start + PAGE_BYTES - 1) << 1) - granule(page_start))
        if not block.shared.pages or block.shared.is_visited or may_be_deferred:
            return False
        if not stamp_words(m, op, block.shared.pages[page_start >> PAGE_SHIFT], low, base, mask, is_run, stores):
            return False
    m.warp.tainted |= block.tainted
    host, changed = block.shared.host + page_start, 0
    if is_run and width == 4:
        words, run = plane(registers, op, DATA), cast(Array[U32], host + cell_of(base + low[0], 0))
        changed = differences(run, words) if stores else 0
        memcpy(run if stores else words, words if stores else run, PLANE_BYTES)
    else:
        for position in range(width >> 2):
            words = plane(registers, op, DATA + position)
            for lane in lanes(mask):
                address = host + cell_of(base + low[lane], 0) + 4 * position
                if stores:
                    changed |= write_item(address, 4, words[lane])
                else:
                    words[lane] = read_item(address, 4, 0)
    m.changes += changed != 0
    return True


@outline
def serve_own_words(m: Machine, op: Op, registers: Array[U32], mask: int) -> bool:
    return serve(m, op, registers, mask, 0) if op.kind == OpKind.LOAD else serve(m, op, registers, mask, 1)
