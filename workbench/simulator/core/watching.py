"""The way into the race checker, and two ways to spare it the work of each lane.

A whole warp's access to a row of global memory is one cell. And a read of shared memory that was written before the
last barrier matters only if something else touches it before the next, so it is recorded only then.
"""

from typing import cast

from ..native import U32, Array, inline, lanes, lowest, memcpy, outline
from .codes import ALL_LANES, MOST_DEFERRED, PLANE_BYTES, Access, Flag, OpKind, Shortcut, Space
from .machine_state import Machine
from .races import check, check_reads, skim_atomics
from .shadow import (
    ATOMICS,
    LATEST_WRITE,
    PAGE_SHIFT,
    READS,
    ROW,
    THREAD,
    TIME_SHIFT,
    WRITES,
    cell_of,
    cell_shift,
    differ,
    has_pages,
    has_plane,
    latest_plane,
    prepare_page,
    remember,
    stamps,
    warp_stamp,
)
from .state import Op, Region, Storage

GRANULE_SHIFT = 9  # deferred reads are summed up in a word, with a bit for each 512 bytes
MOST_SPANNED_CELLS = 256  # beyond this, to check each lane is quicker


@outline
def watch_row(m: Machine, op: Op, storage: Storage, offset: int, access: int) -> bool:
    """Record a whole warp's plain access to neighbouring elements of global memory, if its page can hold it as a row.

    False leaves it to `watch`, as does any earlier access that is not plainly ordered.
    """
    block, warp, shift, latest = m.block, m.warp, lowest(op.width) + ROW, latest_plane(access)
    is_plain = not (op.flags & Flag.UNWATCHED or op.unused or warp.fenced)
    if offset & ((1 << shift) - 1) or not is_plain or not (m.shortcuts & Shortcut.ROWS) or not has_pages(m, storage):
        return False
    page = storage.pages[offset >> PAGE_SHIFT]
    if page.planes and page.shift != shift:
        return False
    floor, cell = block.resumed << TIME_SHIFT, cell_of(offset, shift)
    synced = max(floor, block.synced << TIME_SHIFT)
    stamp = warp_stamp(m, op, access)
    for which in lanes(page.used & (WRITES if access == Access.READ else READS | WRITES)):
        earlier = stamps(page, which)[cell]
        if earlier and not floor <= earlier < synced:
            if earlier < floor or differ(earlier, stamp, THREAD):
                return False
            if access == Access.WRITE:
                stamps(page, which)[cell] = 0
    if has_plane(page, latest) or prepare_page(m, page, shift, latest):
        remember(m, page, latest, cell, stamp, floor, synced)
    return True


@inline
def is_row(m: Machine, op: Op) -> bool:
    addresses, width, strays = m.request.addresses, op.width, 0
    if addresses[31] - addresses[0] != 31 * width or width > 16:
        return False
    for lane in range(31):
        strays |= (addresses[lane + 1] - addresses[lane]) ^ width
    return not strays


@inline
def granule(offset: int) -> int:
    return 1 << ((offset >> GRANULE_SHIFT) & 63)


@inline
def drop_ordered_reads(m: Machine) -> None:
    if m.deferred.reads[0].time < m.block.synced:
        m.deferred.count = m.deferred.granules = 0


@outline
def record_deferred(m: Machine) -> None:
    """Record the reads that no barrier has ordered since, each as of its own time."""
    drop_ordered_reads(m)
    now, warp, addresses, owners = m.checker.now, m.warp, m.request.addresses, m.request.owners
    m.request.addresses, m.request.owners = m.deferred.addresses, m.deferred.owners
    for number in range(m.deferred.count):
        read = m.deferred.reads[number]
        warp_synced = read.warp.synced
        m.checker.now, m.warp, read.warp.synced = read.time, read.warp, read.warp_synced
        for lane in range(32):
            m.request.addresses[lane] = read.base + m.deferred.words[32 * number + lane]
        check_reads(m, read.op, read.warp.registers, read.region, m.block.shared, ALL_LANES)
        read.warp.synced = warp_synced
    m.checker.now, m.warp, m.request.addresses, m.request.owners = now, warp, addresses, owners
    m.deferred.count = m.deferred.granules = 0


@outline
def defer_read(m: Machine, op: Op, region: Region, base: int, words: Array[U32], smallest: int, largest: int) -> bool:
    """Put off a whole warp's read of shared memory at  base + words,  if it plainly races with nothing so far."""
    block, pages = m.block, m.block.shared.pages
    start, last = base - region.origin + smallest, base - region.origin + largest + op.width - 1
    spans_pages = (start ^ last) >> PAGE_SHIFT
    if not pages or op.flags & Flag.UNWATCHED or spans_pages or not (m.shortcuts & Shortcut.DEFERRED_READS):
        return False
    page = pages[start >> PAGE_SHIFT]
    if page.shift > cell_shift(op):  # the read must refine the page, since findings count its cells
        return False
    first_cell, last_cell = cell_of(start, page.shift), cell_of(last, page.shift)
    if (page.used & (WRITES | ATOMICS)) != LATEST_WRITE or last_cell - first_cell >= MOST_SPANNED_CELLS:
        return False
    writes, synced, doubts = stamps(page, latest_plane(Access.WRITE)), block.synced << TIME_SHIFT, 0
    for cell in range(first_cell, last_cell + 1):
        doubts |= (writes[cell] - 1) | (synced - 1 - writes[cell])  # negative if never written, or since the barrier
    if doubts < 0:
        return False
    drop_ordered_reads(m)
    if m.deferred.count == MOST_DEFERRED:
        record_deferred(m)
    read = m.deferred.reads[m.deferred.count]
    read.op, read.region, read.base = op, region, base
    read.warp, read.time, read.warp_synced = m.warp, m.checker.now, m.warp.synced
    memcpy(cast(int, m.deferred.words) + m.deferred.count * PLANE_BYTES, words, PLANE_BYTES)
    m.deferred.count += 1
    m.deferred.granules |= (granule(last) << 1) - granule(start)  # within a page, they do not wrap around
    return True


@inline
def touches_deferred(m: Machine, region: Region, mask: int) -> bool:
    drop_ordered_reads(m)
    touched = 0
    for lane in lanes(mask if m.deferred.count else 0):
        touched |= granule(m.request.addresses[lane] - region.origin)
    return (touched & m.deferred.granules) != 0


@outline
def watch(m: Machine, op: Op, registers: Array[U32], region: Region, storage: Storage, mask: int, access: int) -> None:
    """Check and record the accesses of some lanes to one region, before they happen."""
    if op.flags & Flag.UNWATCHED or not has_pages(m, storage):
        return
    if region.space == Space.SHARED and touches_deferred(m, region, mask):
        record_deferred(m)
    if region.space == Space.GLOBAL and op != m.request.piece_op:
        mask &= ~m.warp.faulted  # a bad load gave these lanes a zero, so their addresses may be nonsense
        offset = m.request.addresses[0] - region.origin
        if (
            mask == ALL_LANES
            and access != Access.ATOMIC
            and is_row(m, op)
            and watch_row(m, op, storage, offset, access)
        ):
            return
    if op.kind == OpKind.ATOMIC and m.shortcuts & Shortcut.SKIMMING:
        mask = skim_atomics(m, op, region, storage, mask)
    if mask and access == Access.READ:
        check_reads(m, op, registers, region, storage, mask)
    elif mask:
        check(m, op, registers, region, storage, mask, access)
