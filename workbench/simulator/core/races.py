"""Shadow memory: who last read, wrote and atomically updated each cell, and whether a new access races with them.

For each kind of access a cell keeps three stamps: the latest, one from another thread of that block, and one from
another block.

While every access to a page of global memory is by a whole warp to an aligned row of 32 elements, one in each lane,
a cell is such a row and holds lane 0's stamps. That is 32 times less to check and to keep.
"""

from typing import cast

from ..native import U8, U32, Array, below, inline, lanes, lowest, memset, outline, size_of
from ..native.planes import equal_neighbours
from .basics import allocate_shadow, plane, release_shadow, report
from .codes import ALL_LANES, Access, Apart, Channel, Do, Flag, Happened, Space
from .ordering import block_at, join, knows, source_of
from .state import Machine, Op, Page, Region, Storage

# A stamp is  ASYNC | time << 31 | pc << 12 | WROTE | FENCED | thread.  ASYNC is on top so that no barrier is later.
THREAD, FENCED, WROTE, PC_SHIFT, TIME_SHIFT, ASYNC = 1023, 1 << 10, 1 << 11, 12, 31, 1 << 62
PAGE_SHIFT = 12
PAGE_BYTES = 1 << PAGE_SHIFT
ROW = 5  # added to the shift of an element, it gives that of a row; no other cell is as large
PEER, FOREIGN = 1, 2  # plane  3 * Access  holds the latest; these follow it
REPORTED, PLANE_COUNT = 9, 10
READS, WRITES, ATOMICS, LATEST_WRITE, LATEST_ATOMIC = 0o7, 0o70, 0o700, 0o10, 0o100
STRONG = Flag.VOLATILE | Flag.ATOMIC


@inline
def stamps(page: Page, which: int) -> Array[int]:
    return cast(Array[int], page.planes[which])


@outline
def add_plane(m: Machine, page: Page, which: int) -> bool:
    if not page.used >> which & 1:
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
                    stamp = coarse[cell >> page.shift - shift]
                    fine[cell] = stamp | cell >> element - shift & lane_bits if stamp else 0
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
    return m.code[(stamp & (1 << TIME_SHIFT) - 1) >> PC_SHIFT]


@outline
def is_known(m: Machine, root: int, stamp: int, owner: int) -> bool:
    time, warp_index, mask = time_of(stamp), (stamp & THREAD) >> 5, 1 << (stamp & 31)
    if not stamp & ASYNC:
        whole_block = source_of(owner, 0, Channel.WHOLE_BLOCK)
        return knows(m, root, source_of(owner, warp_index, Channel.PLAIN), mask, time, whole_block)
    channel = op_of(m, stamp).channel
    if channel == Channel.BULK_GROUP and not stamp & WROTE:
        channel = Channel.BULK_GROUP_READ
    source = time * 8 + channel if channel == Channel.MBARRIER else source_of(owner, warp_index, channel)
    return knows(m, root, source, ALL_LANES if channel == Channel.WGMMA else mask, time, source)


@inline
def is_flag(flags: int, stamp: int) -> int:
    return flags & Flag.POLLS | stamp & FENCED


@outline
def stores_same_value(m: Machine, op: Op, registers: Array[U32], mask: int, lane: int, host: int) -> bool:
    """Whether a lane stores what is there already, or what an earlier lane of this request is about to put there."""
    twin = -1
    for earlier in lanes(mask & (1 << lane) - 1):
        if m.addresses[earlier] == m.addresses[lane]:
            twin = earlier
    for byte in range(op.width):
        words, shift = plane(registers, op, 2 + byte // op.item), 8 * (byte % op.item)
        there = words[twin] >> shift & 255 if twin >= 0 else cast(Array[U8], host)[byte]
        if words[lane] >> shift & 255 != there:
            return False
    return True


ORDERED, EXCUSED, RACES, RACES_WITHOUT_FENCE = 0, 1, 2, 3


@outline
def judge(m: Machine, op: Op, is_shared: int, earlier: int, stamp: int) -> int:
    """How an earlier access stands to the one in hand."""
    block, warp, lane, time = m.block, m.warp, stamp & 31, time_of(earlier)
    owner = block.index if is_shared or time >= block.resumed else block_at(m, time)
    if owner == block.index and not earlier & ASYNC:
        if time < block.synced or not (earlier ^ stamp) & THREAD:
            return ORDERED
        # A shuffle or vote orders no memory, but no lane passes it before the others have done their reads.
        if (earlier & THREAD) >> 5 == warp.index and time < max(warp.synced, 0 if earlier & WROTE else warp.converged):
            return ORDERED
    flags = op_of(m, earlier).flags
    if flags & op.flags & Flag.ATOMIC:
        if owner == block.index or not (flags | op.flags) & Flag.BLOCK_SCOPE:
            return EXCUSED
    elif flags & STRONG and op.flags & STRONG and (is_flag(flags, earlier) or is_flag(op.flags, stamp)):
        return EXCUSED
    if is_known(m, warp.known[lane], earlier, owner):
        return ORDERED
    if warp.observed[lane] and is_known(m, join(m, warp.known[lane], warp.observed[lane]), earlier, owner):
        # A volatile access bypasses the cache, so it sees what the flag announced even with no fence of its own.
        return EXCUSED if op.flags & STRONG else RACES_WITHOUT_FENCE
    return RACES


@outline
def took_last_ticket(m: Machine, op: Op, is_shared: int, atomic: int, stamp: int) -> bool:
    """Whether a store follows a cell's latest atomic, whose result told it of all the earlier ones.

    That is how the last block resets its counter. Were it not the last, the next atomic would race with the store.
    """
    if not atomic or op_of(m, atomic).kind != Do.ATOMIC or op_of(m, atomic).flags & Flag.RESULT_UNUSED:
        return False
    return judge(m, op, is_shared, atomic, stamp) == ORDERED


@outline
def report_race(m: Machine, page: Page, cell: int, address: int, earlier: int, stamp: int, kinds: int) -> None:
    """`kinds` is  verdict << 4 | earlier Access << 2 | this Access."""
    event = report(m, Happened.RACE, op_of(m, stamp).pc, op_of(m, earlier).pc, address, stamp & THREAD)
    owner = block_at(m, time_of(earlier))
    apart = Apart.BLOCKS if owner != m.block.index else Apart.WARPS if (earlier ^ stamp) & THREAD & ~31 else Apart.LANES
    if event.count == 1 or apart > event.extra:  # the pair furthest apart shows what the fix must cover
        event.address, event.block, event.thread, event.extra = address, m.block.index, stamp & THREAD, apart
        event.other_block, event.other_thread = owner, earlier & THREAD
        event.access, event.other_access = kinds & 3, kinds >> 2 & 3
        event.detail = kinds >> 4 == RACES_WITHOUT_FENCE
    is_another_tile = m.regions[event.tag].space == Space.SHARED and event.block != m.block.index
    if not is_another_tile and add_plane(m, page, REPORTED) and not stamps(page, REPORTED)[cell]:
        stamps(page, REPORTED)[cell] = 1
        event.elements += 1


@outline
def keep_aside(m: Machine, page: Page, which: int, cell: int, stamp: int) -> None:
    if add_plane(m, page, which):
        stamps(page, which)[cell] = stamp


@inline
def is_better_peer(peer: int, displaced: int, stamp: int, synced: int, warp_synced: int) -> bool:
    """Of two earlier accesses, keep the one more likely to be unordered with a later one: another warp's, if any."""
    if peer < synced or (displaced ^ stamp) & (THREAD & ~31 | ASYNC):
        return True
    return not (peer ^ stamp) & THREAD & ~31 and (peer < warp_synced or not (peer ^ stamp) & THREAD)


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


@inline
def inner_lanes_of_broadcasts(addresses: Array[int], mask: int) -> int:
    """Lanes that read what both their neighbours read. The ends of such a run can speak for them."""
    same = equal_neighbours(addresses) & mask & mask >> 1
    return same & same << 1


@inline
def skim(
    m: Machine, page: Page, origin: int, mask: int, latest: int, common: int, floor: int, synced: int, needs_value: int
) -> int:
    """Record the lanes that plainly do not race, where only the latest write could clash. Returns the rest."""
    addresses, shift, warp_synced, rest = m.addresses, page.shift, m.warp.synced << TIME_SHIFT, 0
    writes, latests, peers = stamps(page, 3 * Access.WRITE), stamps(page, latest), stamps(page, latest + PEER)
    start = origin + (addresses[lowest(mask)] - origin & -PAGE_BYTES)
    for lane in lanes(mask):
        offset, stamp = addresses[lane] - start, common | lane
        cell = (offset & PAGE_BYTES - 1) >> shift
        written, displaced = writes[cell] if writes else 0, latests[cell]
        is_plain = below(offset, PAGE_BYTES) & (below(written - floor, synced - floor) | (written | needs_value == 0))
        if not is_plain or below(displaced - 1, floor - 1):
            rest |= 1 << lane
        elif displaced < synced or not (displaced ^ stamp) & (THREAD | ASYNC):
            latests[cell] = stamp
        elif peers:
            latests[cell] = stamp
            if is_better_peer(peers[cell], displaced, stamp, synced, warp_synced):
                peers[cell] = displaced
        else:
            rest |= 1 << lane
    return rest


@inline
def watch_as(
    m: Machine, op: Op, registers: Array[U32], region: Region, storage: Storage, mask: int, access: int
) -> None:
    block, warp, addresses, owners = m.block, m.warp, m.addresses, m.owners
    is_shared, origin, width, pages = region.space == Space.SHARED, region.origin, op.width, storage.pages
    shift, latest = min(lowest(op.item if op.unused else width), 4), 3 * access
    conflicts = WRITES | ATOMICS if access == Access.READ else READS | WRITES
    if access == Access.WRITE or m.block_atomics and not is_shared:
        conflicts |= ATOMICS
    # Stamps in floor..synced are this block's, from before its last barrier.
    floor = 1 if is_shared else block.resumed << TIME_SHIFT
    synced = max(floor, block.synced << TIME_SHIFT)
    common = m.now << TIME_SHIFT | op.pc << PC_SHIFT | warp.index << 5 | (ASYNC if op.channel else 0)
    common |= 0 if access == Access.READ else WROTE
    fenced = 0 if access == Access.READ else warp.fenced
    needs_value = is_shared and op.kind != Do.STORE and not op.flags & Flag.OVERWRITES and not m.shadow_full
    watched = mask & ~inner_lanes_of_broadcasts(addresses, mask) if access == Access.READ else mask

    page = pages[addresses[lowest(mask)] - origin >> PAGE_SHIFT]
    if page.shift == shift and width <= 16 and page.used >> latest & 1 and not page.used & conflicts & ~LATEST_WRITE:
        if access != Access.ATOMIC and not fenced and not op.unused and op != m.piece_op:
            watched = skim(m, page, origin, watched, latest, common, floor, synced, needs_value)

    for lane in lanes(watched):
        offset, owner = addresses[lane] - origin, owners[lane]
        page = pages[offset >> PAGE_SHIFT]
        if (page.shift > shift or not page.used >> latest & 1) and not prepare_page(m, page, shift, latest):
            continue
        stamp, history = common | owner | (fenced >> owner & 1) * FENCED, 0
        first = (offset & PAGE_BYTES - 1) >> page.shift
        for cell in range(first, first + (width >> page.shift)):
            if op.unused >> (cell - first << page.shift) & 1:
                continue
            if access == Access.ATOMIC:
                history |= stamps(page, latest)[cell]
            planes = page.used & conflicts
            if access == Access.WRITE and planes & LATEST_ATOMIC:
                if took_last_ticket(m, op, is_shared, stamps(page, 3 * Access.ATOMIC)[cell], stamp):
                    planes &= ~ATOMICS
            for which in lanes(planes):
                earlier = stamps(page, which)[cell]
                if access == Access.READ or which >= 3:
                    history |= earlier
                if not earlier or floor <= earlier < synced:
                    continue
                verdict = judge(m, op, is_shared, earlier, stamp)
                if verdict == ORDERED and access == Access.WRITE and not op.channel:
                    stamps(page, which)[cell] = 0  # whatever follows this write follows that too
                if verdict < RACES:
                    continue
                if access == Access.WRITE and which // 3 == Access.WRITE:
                    if stores_same_value(m, op, registers, mask, lane, storage.host + offset):
                        continue
                address = addresses[lane] + (cell - first << page.shift)
                report_race(m, page, cell, address, earlier, stamp, verdict << 4 | which // 3 << 2 | access)
            remember(m, page, latest, cell, stamp, floor, synced)
        if needs_value and not history:
            report(m, Happened.UNINITIALIZED, op.pc, 0, addresses[lane], stamp & THREAD).access = access


@inline
def has_pages(m: Machine, storage: Storage) -> bool:
    if not storage.pages:
        storage.pages = cast(Array[Page], allocate_shadow(m, ((storage.end >> PAGE_SHIFT) + 1) * size_of(Page)))
    return cast(int, storage.pages) != 0


@outline
def watch_row(m: Machine, op: Op, storage: Storage, offset: int, access: int) -> bool:
    """Record a whole warp's plain access to neighbouring elements of global memory, if its page can hold it as a row.

    False leaves it to `watch`, as does any earlier access that is not plainly ordered.
    """
    block, warp, shift, latest = m.block, m.warp, lowest(op.width) + ROW, 3 * access
    if offset & (1 << shift) - 1 or op.flags & Flag.UNWATCHED or op.unused or warp.fenced or not has_pages(m, storage):
        return False
    page = storage.pages[offset >> PAGE_SHIFT]
    if page.planes and page.shift != shift:
        return False
    floor, cell = block.resumed << TIME_SHIFT, (offset & PAGE_BYTES - 1) >> shift
    synced = max(floor, block.synced << TIME_SHIFT)
    stamp = m.now << TIME_SHIFT | op.pc << PC_SHIFT | warp.index << 5 | (0 if access == Access.READ else WROTE)
    for which in lanes(page.used & (WRITES if access == Access.READ else READS | WRITES)):
        earlier = stamps(page, which)[cell]
        if earlier and not floor <= earlier < synced:
            if earlier < floor or (earlier ^ stamp) & THREAD:
                return False
            if access == Access.WRITE:
                stamps(page, which)[cell] = 0
    if page.used >> latest & 1 or prepare_page(m, page, shift, latest):
        remember(m, page, latest, cell, stamp, floor, synced)
    return True


@inline
def is_row(m: Machine, op: Op) -> bool:
    addresses, width, strays = m.addresses, op.width, 0
    if addresses[31] - addresses[0] != 31 * width or width > 16 or op == m.piece_op:
        return False
    for lane in range(31):
        strays |= addresses[lane + 1] - addresses[lane] ^ width
    return not strays


@outline
def watch(m: Machine, op: Op, registers: Array[U32], region: Region, storage: Storage, mask: int, access: int) -> None:
    """Check and record the accesses of some lanes to one region, before they happen."""
    if op.flags & Flag.UNWATCHED:
        return
    if m.warp.faulted and region.space == Space.GLOBAL and op != m.piece_op:
        mask &= ~m.warp.faulted  # where they go now follows from a value that they never had
        if not mask:
            return
    if not has_pages(m, storage):
        return
    if mask == ALL_LANES and region.space == Space.GLOBAL and is_row(m, op):
        if watch_row(m, op, storage, m.addresses[0] - region.origin, access):
            return
    if access == Access.READ:
        watch_as(m, op, registers, region, storage, mask, Access.READ)
    else:
        watch_as(m, op, registers, region, storage, mask, access)
