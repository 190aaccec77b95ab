"""Shadow memory: who last read, wrote and atomically updated each cell.

A *stamp* is one word that says which thread made an access, with which op, and at what time. A *cell* is the bytes that
share stamps: as many as the narrowest access to their 4 KB page. For each kind of access a cell keeps three stamps: the
*latest*, a *peer* from another thread of that block, and a *foreign* one from another block. Each of those nine is an
array over the page, called a plane, and is allocated when first needed.

Say threads 5 and 40 read x[0], and then thread 40 writes it. The second read moves thread 5's stamp from latest to
peer. The write finds its own thread in the latest read, but thread 5 in the peer, and so a race.

While every access to a page of global memory is by a whole warp to an aligned *row* of 32 elements, one in each lane,
a cell is such a row and holds lane 0's stamps. That is 32 times less to check and to keep.
"""

from typing import cast

from ..native import Array, inline, lanes, lowest, memset, outline, size_of
from .basics import allocate_shadow, release_shadow
from .codes import Access
from .machine_state import Machine
from .ordering import block_at
from .state import Op, Page, Storage

# The parts of a stamp, from the lowest bit up.
LANE, WARP = 31, 31 << 5
THREAD = WARP | LANE
FENCED = 1 << 10  # a store by a lane that had just fenced, which may be raising a flag
WROTE = 1 << 11
PC_SHIFT, TIME_SHIFT = 12, 31
ASYNC = 1 << 62  # a copy or wgmma. As the top bit, it makes the stamp later than any barrier, which cannot order it

PAGE_SHIFT = 12
PAGE_BYTES = 1 << PAGE_SHIFT
ROW = 5  # added to the shift of an element, it gives that of a row; no other cell is as large

# A page's planes: latest, peer and foreign for each Access, then a flag for each cell that a finding has counted.
PEER, FOREIGN, PLANES_PER_ACCESS = 1, 2, 3
REPORTED, PLANE_COUNT = 9, 10
READS, WRITES, ATOMICS = 0o7, 0o70, 0o700  # as bits of `Page.used`
LATEST_READ, LATEST_WRITE, LATEST_ATOMIC = 0o1, 0o10, 0o100


@inline
def latest_plane(access: int) -> int:
    return PLANES_PER_ACCESS * access


@inline
def has_plane(page: Page, which: int) -> int:
    return (page.used >> which) & 1


@inline
def stamps(page: Page, which: int) -> Array[int]:
    return cast(Array[int], page.planes[which])


@inline
def cell_of(offset: int, shift: int) -> int:
    return (offset & (PAGE_BYTES - 1)) >> shift


@inline
def warp_stamp(m: Machine, op: Op, access: int) -> int:
    """The stamp of an access that lane 0 of the running warp makes now."""
    wrote = 0 if access == Access.READ else WROTE
    return (m.checker.now << TIME_SHIFT) | (op.pc << PC_SHIFT) | wrote | (m.warp.index << 5)


@inline
def differ(stamp: int, other: int, parts: int) -> bool:
    return ((stamp ^ other) & parts) != 0


@inline
def cell_shift(op: Op) -> int:
    """The shift of the largest cells that can record one lane's access."""
    return min(lowest(op.item if op.unused else op.width), 4)


@inline
def has_pages(m: Machine, storage: Storage) -> bool:
    if not storage.pages:
        storage.pages = cast(Array[Page], allocate_shadow(m, ((storage.end >> PAGE_SHIFT) + 1) * size_of(Page)))
    return cast(int, storage.pages) != 0


@outline
def add_plane(m: Machine, page: Page, which: int) -> bool:
    if not has_plane(page, which):
        page.planes[which] = allocate_shadow(m, 8 * (PAGE_BYTES >> page.shift))
        page.used |= (page.planes[which] != 0) << which
    return page.planes[which] != 0


@inline
def split_cells(m: Machine, page: Page, shift: int) -> None:
    """Each new cell inherits the stamps of the one that it was part of. A row's pieces go to their own lanes."""
    has_rows = page.shift >= ROW
    element_shift = page.shift - ROW if has_rows else page.shift
    shift = min(shift, element_shift)
    for which in lanes(page.used):
        coarse = stamps(page, which)
        fine = cast(Array[int], allocate_shadow(m, 8 * (PAGE_BYTES >> shift)))
        if fine:
            for cell in range(PAGE_BYTES >> shift):
                stamp = coarse[cell >> (page.shift - shift)]
                lane = (cell >> (element_shift - shift)) & LANE if has_rows else 0
                fine[cell] = (stamp | lane) if stamp else 0
        else:
            page.used &= ~(1 << which)
        release_shadow(m, cast(int, coarse))
        page.planes[which] = cast(int, fine)
    page.shift = shift


@outline
def prepare_page(m: Machine, page: Page, shift: int, which: int) -> bool:
    """Give a page cells no larger than an access, and a plane for it. False if the budget is spent."""
    if not page.planes:
        page.planes, page.shift = cast(Array[int], allocate_shadow(m, 8 * PLANE_COUNT)), shift
        if not page.planes:
            return False
    if shift < page.shift:
        split_cells(m, page, shift)
    return add_plane(m, page, which)


@outline
def forget(storage: Storage) -> None:
    """Clear the shadow of shared memory for a new block."""
    if storage.pages:
        for index in range((storage.end >> PAGE_SHIFT) + 1):
            page, size = storage.pages[index], min(storage.end - index * PAGE_BYTES + 16, PAGE_BYTES)
            for which in lanes(page.used):
                memset(page.planes[which], 0, 8 * (size >> page.shift))


@inline
def time_of(stamp: int) -> int:
    return (stamp & ~ASYNC) >> TIME_SHIFT


@inline
def op_of(m: Machine, stamp: int) -> Op:
    return m.kernel.code[(stamp & ((1 << TIME_SHIFT) - 1)) >> PC_SHIFT]


@inline
def keep_aside(m: Machine, page: Page, which: int, cell: int, stamp: int) -> None:
    if has_plane(page, which) or add_plane(m, page, which):
        stamps(page, which)[cell] = stamp


@inline
def is_better_peer(peer: int, displaced: int, stamp: int, synced: int, warp_synced: int) -> bool:
    """Of two earlier accesses, keep the one more likely to be unordered with a later one: another warp's, if any."""
    is_spent = (not differ(peer, stamp, WARP)) & ((peer < warp_synced) | (not differ(peer, stamp, LANE)))
    return (peer < synced) | differ(displaced, stamp, WARP | ASYNC) | is_spent


@inline
def remember(m: Machine, page: Page, latest: int, cell: int, stamp: int, floor: int, synced: int) -> None:
    """Record an access. The one that it displaces is kept aside unless a barrier has ordered it.

    Stamps below `floor` are from before this block's turn. Those from there up to `synced` are its own, from before its
    last barrier.
    """
    displaced, peers = stamps(page, latest)[cell], stamps(page, latest + PEER)
    stamps(page, latest)[cell] = stamp
    if displaced >= synced and differ(displaced, stamp, THREAD | ASYNC):
        if not peers or is_better_peer(peers[cell], displaced, stamp, synced, m.warp.synced << TIME_SHIFT):
            keep_aside(m, page, latest + PEER, cell, displaced)
    elif 0 < displaced < floor:
        if displaced < m.block.began << TIME_SHIFT or block_at(m, time_of(displaced)) != m.block.index:
            keep_aside(m, page, latest + FOREIGN, cell, displaced)
        elif time_of(displaced) >= m.block.synced and differ(displaced, stamp, THREAD):
            keep_aside(m, page, latest + PEER, cell, displaced)
