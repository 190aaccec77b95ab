"""Shadow memory: who last read, wrote and atomically updated each cell.

For each kind of access a cell keeps three stamps: the latest, one from another thread of that block, and one from
another block.

While every access to a page of global memory is by a whole warp to an aligned row of 32 elements, one in each lane,
a cell is such a row and holds lane 0's stamps. That is 32 times less to check and to keep.
"""

from typing import cast

from ..native import Array, inline, lanes, lowest, memset, outline, size_of
from .basics import allocate_shadow, release_shadow
from .machine_state import Machine
from .state import Op, Page, Storage

# A stamp is  ASYNC | time << 31 | pc << 12 | WROTE | FENCED | thread.  ASYNC is on top so that no barrier is later.
THREAD, FENCED, WROTE, PC_SHIFT, TIME_SHIFT, ASYNC = 1023, 1 << 10, 1 << 11, 12, 31, 1 << 62
PAGE_SHIFT = 12
PAGE_BYTES = 1 << PAGE_SHIFT
ROW = 5  # added to the shift of an element, it gives that of a row; no other cell is as large
PEER, FOREIGN = 1, 2  # plane  3 * Access  holds the latest; these follow it
REPORTED, PLANE_COUNT = 9, 10
READS, WRITES, ATOMICS, LATEST_WRITE, LATEST_ATOMIC = 0o7, 0o70, 0o700, 0o10, 0o100


@inline
def stamps(page: Page, which: int) -> Array[int]:
    return cast(Array[int], page.planes[which])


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
    if not ((page.used >> which) & 1):
        page.planes[which] = allocate_shadow(m, 8 * (PAGE_BYTES >> page.shift))
        page.used |= (page.planes[which] != 0) << which
    return page.planes[which] != 0


@outline
def prepare_page(m: Machine, page: Page, shift: int, which: int) -> bool:
    """Give a page cells no larger than an access, and a plane for it. False if the budget is spent."""
    if not page.planes:
        page.planes, page.shift = cast(Array[int], allocate_shadow(m, 8 * PLANE_COUNT)), shift
        if not page.planes:
            return False
    if shift < page.shift:
        element = page.shift - ROW if page.shift >= ROW else page.shift
        lane_bits = 31 if page.shift >= ROW else 0
        shift = min(shift, element)
        for other in lanes(page.used):
            coarse = stamps(page, other)
            fine = cast(Array[int], allocate_shadow(m, 8 * (PAGE_BYTES >> shift)))
            if fine:
                for cell in range(PAGE_BYTES >> shift):
                    stamp = coarse[cell >> (page.shift - shift)]
                    fine[cell] = stamp | ((cell >> (element - shift)) & lane_bits) if stamp else 0
            else:
                page.used &= ~(1 << other)
            release_shadow(m, cast(int, coarse))
            page.planes[other] = cast(int, fine)
        page.shift = shift
    return add_plane(m, page, which)


@outline
def forget(storage: Storage) -> None:
    """Clear the shadow of shared memory for a new block."""
    if storage.pages:
        for index in range((storage.end >> PAGE_SHIFT) + 1):
            page = storage.pages[index]
            for which in lanes(page.used):
                memset(page.planes[which], 0, 8 * (PAGE_BYTES >> page.shift))


@inline
def time_of(stamp: int) -> int:
    return (stamp & ~ASYNC) >> TIME_SHIFT


@inline
def op_of(m: Machine, stamp: int) -> Op:
    return m.kernel.code[(stamp & ((1 << TIME_SHIFT) - 1)) >> PC_SHIFT]


@outline
def keep_aside(m: Machine, page: Page, which: int, cell: int, stamp: int) -> None:
    if add_plane(m, page, which):
        stamps(page, which)[cell] = stamp


@inline
def is_better_peer(peer: int, displaced: int, stamp: int, synced: int, warp_synced: int) -> bool:
    """Of two earlier accesses, keep the one more likely to be unordered with a later one: another warp's, if any."""
    if peer < synced or (displaced ^ stamp) & ((THREAD & ~31) | ASYNC):
        return True
    return not ((peer ^ stamp) & THREAD & ~31) and (peer < warp_synced or not ((peer ^ stamp) & THREAD))


@inline
def remember(m: Machine, page: Page, latest: int, cell: int, stamp: int, floor: int, synced: int) -> None:
    """Record an access. The one that it displaces is kept aside unless a barrier has ordered it."""
    displaced, peers = stamps(page, latest)[cell], stamps(page, latest + PEER)
    stamps(page, latest)[cell] = stamp
    if displaced >= synced and (displaced ^ stamp) & (THREAD | ASYNC):
        if not peers or is_better_peer(peers[cell], displaced, stamp, synced, m.warp.synced << TIME_SHIFT):
            keep_aside(m, page, latest + PEER, cell, displaced)
    elif 0 < displaced < floor:
        keep_aside(m, page, latest + FOREIGN, cell, displaced)
