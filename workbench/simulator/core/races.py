"""Whether a new access races with those that shadow memory remembers."""

from typing import cast

from ..native import U8, U32, Array, below, inline, lanes, lowest, outline
from ..native.planes import equal_neighbours
from .basics import plane, report
from .codes import (
    ALL_LANES,
    NARROW_SHIFT,
    PARAMETER_TAGS,
    SHARED_TAGS,
    Access,
    Apart,
    Channel,
    EventKind,
    Flag,
    OpKind,
    Shortcut,
    Space,
)
from .machine_state import Machine, Routine
from .ordering import block_at, join, knows, source_of
from .shadow import (
    ASYNC,
    ATOMICS,
    FENCED,
    FOREIGN,
    LANE,
    LATEST_ATOMIC,
    LATEST_WRITE,
    PAGE_BYTES,
    PAGE_SHIFT,
    PEER,
    PLANES_PER_ACCESS,
    READS,
    REPORTED,
    THREAD,
    TIME_SHIFT,
    WARP,
    WRITES,
    WROTE,
    add_plane,
    cell_of,
    cell_shift,
    differ,
    has_plane,
    is_better_peer,
    latest_plane,
    op_of,
    prepare_page,
    remember,
    stamps,
    time_of,
    warp_stamp,
)
from .state import Block, Op, Page, Region, Storage

STRONG = Flag.VOLATILE | Flag.ATOMIC
# How an earlier access stands to a later one. EXCUSED is unordered on purpose, as two atomics or a flag are.
ORDERED, EXCUSED, RACES, RACES_WITHOUT_FENCE = 0, 1, 2, 3


@outline
def is_known(m: Machine, root: int, stamp: int, owner: int) -> bool:
    """Whether the facts behind the node `root` say that an access by the block `owner` is complete."""
    time, warp_index, mask = time_of(stamp), (stamp & WARP) >> 5, 1 << (stamp & LANE)
    if not (stamp & ASYNC):
        mask |= 0 if stamp & WROTE and op_of(m, stamp).space == Space.GLOBAL else mask << NARROW_SHIFT
        whole_block = source_of(owner, 0, Channel.WHOLE_BLOCK)
        return knows(m, root, source_of(owner, warp_index, Channel.PLAIN), mask, time, whole_block)
    channel = op_of(m, stamp).channel
    if channel == Channel.BULK_GROUP and not (stamp & WROTE):
        channel = Channel.BULK_GROUP_READ
    source = time * 8 + channel if channel == Channel.MBARRIER else source_of(owner, warp_index, channel)
    return knows(m, root, source, ALL_LANES if channel == Channel.WGMMA else mask, time, source)


@inline
def is_flag(flags: int, stamp: int) -> int:
    return (flags & Flag.POLLS) | (stamp & FENCED)


@inline
def is_in_scope(block: Block, other: int, flags: int) -> bool:
    if flags & Flag.BLOCK_SCOPE:
        return other == block.index
    peer = block.cluster.first
    while flags & Flag.CLUSTER_SCOPE and peer and peer.index != other:
        peer = peer.peer
    return cast(int, peer) != 0


@outline
def stores_same_value(m: Machine, op: Op, registers: Array[U32], mask: int, lane: int, host: int) -> bool:
    """Whether a lane stores what is there already, or what an earlier lane of this request is about to put there."""
    twin = -1
    for earlier in lanes(mask & ((1 << lane) - 1)):
        if m.request.addresses[earlier] == m.request.addresses[lane]:
            twin = earlier
    for byte in range(op.width):
        words, shift = plane(registers, op, 2 + byte // op.item), 8 * (byte % op.item)
        there = (words[twin] >> shift) & 255 if twin >= 0 else cast(Array[U8], host)[byte]
        if ((words[lane] >> shift) & 255) != there:
            return False
    return True


@outline
def judge(m: Machine, op: Op, is_private: int, earlier: int, stamp: int) -> int:
    """How an earlier access stands to the one in hand."""
    block, warp, lane, time = m.block, m.warp, stamp & LANE, time_of(earlier)
    owner = block.index if is_private or time >= block.resumed else block_at(m, time)
    if owner == block.index and not (earlier & ASYNC):
        if time < block.synced or not differ(earlier, stamp, THREAD):
            return ORDERED
        # A shuffle or vote orders no memory, but no lane passes it before the others have done their reads.
        warp_synced = warp.synced if earlier & WROTE else max(warp.synced, warp.converged)
        if not differ(earlier, stamp, WARP) and time < warp_synced:
            return ORDERED
    flags = op_of(m, earlier).flags
    if flags & op.flags & Flag.ATOMIC:
        if is_in_scope(block, owner, flags | op.flags):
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
def took_last_ticket(m: Machine, op: Op, is_private: int, atomic: int, stamp: int) -> bool:
    """Whether a store follows a cell's latest atomic, whose result told it of all the earlier ones.

    That is how the last block resets its counter. Were it not the last, the next atomic would race with the store.
    """
    if not atomic or op_of(m, atomic).kind != OpKind.ATOMIC or op_of(m, atomic).flags & Flag.RESULT_UNUSED:
        return False
    return judge(m, op, is_private, atomic, stamp) == ORDERED


@outline
def report_race(
    m: Machine, page: Page, which: int, cell: int, address: int, stamp: int, access: int, verdict: int
) -> None:
    earlier = stamps(page, which)[cell]
    event = report(m, EventKind.RACE, op_of(m, stamp).pc, op_of(m, earlier).pc, address, stamp & THREAD)
    owner = block_at(m, time_of(earlier))
    apart = Apart.BLOCKS if owner != m.block.index else Apart.WARPS if differ(earlier, stamp, WARP) else Apart.LANES
    if event.count == 1 or apart > event.apart:  # the pair furthest apart shows what the fix must cover
        event.address, event.block, event.thread, event.apart = address, m.block.index, stamp & THREAD, apart
        event.other_block, event.other_thread = owner, earlier & THREAD
        event.access, event.other_access = access, which // PLANES_PER_ACCESS
        event.lacks_only_fence = verdict == RACES_WITHOUT_FENCE
    is_another_tile = SHARED_TAGS <= event.tag < PARAMETER_TAGS and event.block != m.block.index
    if not is_another_tile and add_plane(m, page, REPORTED) and not stamps(page, REPORTED)[cell]:
        stamps(page, REPORTED)[cell] = 1
        event.elements += 1


@inline
def inner_lanes_of_broadcasts(addresses: Array[int], mask: int) -> int:
    """Lanes that read what both their neighbours read. The ends of such a run can speak for them."""
    same = equal_neighbours(addresses) & mask & (mask >> 1)
    return same & (same << 1)


@inline
def skim(
    m: Machine, page: Page, origin: int, mask: int, latest: int, common: int, floor: int, synced: int, needs_value: int
) -> int:
    """Record the lanes that plainly do not race, where only the latest write could clash. Returns the rest."""
    addresses, shift, warp_synced, rest = m.request.addresses, page.shift, m.warp.synced << TIME_SHIFT, 0
    writes, latests, peers = stamps(page, latest_plane(Access.WRITE)), stamps(page, latest), stamps(page, latest + PEER)
    start = origin + ((addresses[lowest(mask)] - origin) & -PAGE_BYTES)
    for lane in lanes(mask):
        offset, stamp = addresses[lane] - start, common | lane
        cell = cell_of(offset, shift)
        written, displaced = writes[cell] if writes else 0, latests[cell]
        is_ordered = below(written - floor, synced - floor) | ((written | needs_value) == 0)
        displaces_foreign = below(displaced - 1, floor - 1)
        if not (below(offset, PAGE_BYTES) & is_ordered) or displaces_foreign:
            rest |= 1 << lane
        elif displaced < synced or not differ(displaced, stamp, THREAD | ASYNC):
            latests[cell] = stamp
        elif peers:
            latests[cell] = stamp
            if is_better_peer(peers[cell], displaced, stamp, synced, warp_synced):
                peers[cell] = displaced
        else:
            rest |= 1 << lane
    return rest


@inline
def check(m: Machine, op: Op, registers: Array[U32], region: Region, storage: Storage, mask: int, access: int) -> None:
    """Check and record the request in `m.request.addresses`, a lane at a time."""
    block, warp, addresses, owners = m.block, m.warp, m.request.addresses, m.request.owners
    is_shared, origin, width, pages = region.space == Space.SHARED, region.origin, op.width, storage.pages
    is_private = is_shared and not storage.is_visited
    shift, latest = cell_shift(op), latest_plane(access)
    conflicts = WRITES | ATOMICS if access == Access.READ else READS | WRITES
    if access == Access.WRITE or (m.kernel.has_block_atomics and not is_private):
        conflicts |= ATOMICS
    # Stamps in floor..synced are this block's, from before its last barrier.
    floor = 1 if is_private else block.resumed << TIME_SHIFT
    synced = max(floor, block.synced << TIME_SHIFT)
    common = warp_stamp(m, op, access) | (ASYNC if op.channel else 0)
    fenced = 0 if access == Access.READ else warp.fenced
    reads = op.kind != OpKind.STORE and not (op.flags & Flag.OVERWRITES)
    needs_value = is_shared and reads and not m.checker.shadow_full  # a cell with no write is then uninitialized
    watched = mask
    if access == Access.READ and m.shortcuts & Shortcut.BROADCASTS:
        watched &= ~inner_lanes_of_broadcasts(addresses, mask)

    page = pages[(addresses[lowest(mask)] - origin) >> PAGE_SHIFT]
    only_write_conflicts = not (page.used & conflicts & ~LATEST_WRITE)
    if page.shift == shift and width <= 16 and has_plane(page, latest) and only_write_conflicts:
        is_plain = access != Access.ATOMIC and not fenced and not op.unused and op != m.request.piece_op
        if is_plain and m.shortcuts & Shortcut.SKIMMING:
            watched = skim(m, page, origin, watched, latest, common, floor, synced, needs_value)

    for lane in lanes(watched):
        offset, owner = addresses[lane] - origin, owners[lane]
        page = pages[offset >> PAGE_SHIFT]
        if (page.shift > shift or not has_plane(page, latest)) and not prepare_page(m, page, shift, latest):
            continue
        stamp, was_written = common | owner | (((fenced >> owner) & 1) * FENCED), 0
        first = cell_of(offset, page.shift)
        for cell in range(first, first + (width >> page.shift)):
            if (op.unused >> ((cell - first) << page.shift)) & 1:
                continue
            if access == Access.ATOMIC:
                was_written |= stamps(page, latest)[cell]
            planes = page.used & conflicts
            if access == Access.WRITE and planes & LATEST_ATOMIC:
                if took_last_ticket(m, op, is_private, stamps(page, latest_plane(Access.ATOMIC))[cell], stamp):
                    planes &= ~ATOMICS
            for which in lanes(planes):
                earlier = stamps(page, which)[cell]
                if access == Access.READ or which >= latest_plane(Access.WRITE):
                    was_written |= earlier
                if not earlier or floor <= earlier < synced:
                    continue
                verdict = judge(m, op, is_private, earlier, stamp)
                if verdict == ORDERED and access == Access.WRITE and not op.channel:
                    stamps(page, which)[cell] = 0  # whatever follows this write follows that too
                if verdict < RACES:
                    continue
                if access == Access.WRITE and which // PLANES_PER_ACCESS == Access.WRITE:
                    if stores_same_value(m, op, registers, mask, lane, storage.host + offset):
                        m.routines.learning = cast(Routine, 0)  # with other data, a later block would race here
                        continue
                address = addresses[lane] + ((cell - first) << page.shift)
                report_race(m, page, which, cell, address, stamp, access, verdict)
            remember(m, page, latest, cell, stamp, floor, synced)
        if needs_value and not was_written:
            report(m, EventKind.UNINITIALIZED, op.pc, 0, addresses[lane], stamp & THREAD).access = access


@outline
def check_reads(m: Machine, op: Op, registers: Array[U32], region: Region, storage: Storage, mask: int) -> None:
    check(m, op, registers, region, storage, mask, Access.READ)


@outline
def skim_atomics(m: Machine, op: Op, region: Region, storage: Storage, mask: int) -> int:
    """Record atomics, up to the first lane that may race or that needs a new plane. Returns the lanes from there on."""
    block, addresses, pages, origin = m.block, m.request.addresses, storage.pages, region.origin
    is_shared, shift, latest = region.space == Space.SHARED, lowest(op.width), latest_plane(Access.ATOMIC)
    has_given_way = block.resumed != block.began  # then a stamp from before this turn may be the block's own
    if m.kernel.has_block_atomics or storage.is_visited or m.warp.fenced or op.channel or has_given_way:
        return mask
    floor = 1 if is_shared else block.resumed << TIME_SHIFT
    synced, warp_synced = max(floor, block.synced << TIME_SHIFT), m.warp.synced << TIME_SHIFT
    common = warp_stamp(m, op, Access.ATOMIC)
    while mask:  # a page at a time
        start = (addresses[lowest(mask)] - origin) & -PAGE_BYTES
        page = pages[start >> PAGE_SHIFT]
        if page.shift != shift or not has_plane(page, latest) or (is_shared and not (page.used & LATEST_WRITE)):
            return mask
        latests, peers, foreigns = stamps(page, latest), stamps(page, latest + PEER), stamps(page, latest + FOREIGN)
        conflicts, writes = page.used & (READS | WRITES), stamps(page, latest_plane(Access.WRITE))
        for lane in lanes(mask):
            offset, stamp = addresses[lane] - origin - start, common | lane
            if not below(offset, PAGE_BYTES):
                break
            cell = offset >> shift
            displaced = latests[cell]
            for which in lanes(conflicts):
                if stamps(page, which)[cell] and not floor <= stamps(page, which)[cell] < synced:
                    return mask
            # As `remember`, but with no branch that depends on the data.
            is_peer = (displaced >= synced) & differ(displaced, stamp, THREAD | ASYNC)
            is_foreign = below(displaced - 1, floor - 1)
            if (is_shared and not writes[cell]) or (not peers and is_peer) or (not foreigns and is_foreign):
                return mask
            if peers:
                is_peer &= is_better_peer(peers[cell], displaced, stamp, synced, warp_synced)
                peers[cell] ^= (peers[cell] ^ displaced) & -is_peer
            if foreigns:
                foreigns[cell] ^= (foreigns[cell] ^ displaced) & -is_foreign
            latests[cell] = stamp
            mask &= mask - 1
    return 0
