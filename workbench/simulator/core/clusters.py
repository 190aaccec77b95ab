"""Clusters: their barrier, and the shared memory of one block as another sees it.

A block's shared memory lasts only while the block runs, so a *visit* to it by a peer must come after its start and
before its end. Starts are checked at each visit, and ends when the whole cluster has finished.
"""

from ..native import below, inline, lanes, lowest, memcpy, outline, popcount, size_of
from .basics import report, thread_of
from .codes import PARAMETER_TAGS, PEER_SHIFT, SHARED_TAGS, Channel, EventKind, Flag, Space
from .machine_state import Machine
from .ordering import block_at, hear, join, join_lanes, snapshot
from .races import STRONG, is_known
from .shadow import (
    ATOMICS,
    PAGE_BYTES,
    PAGE_SHIFT,
    PLANES_PER_ACCESS,
    READS,
    THREAD,
    WRITES,
    WROTE,
    op_of,
    stamps,
    time_of,
)
from .state import Block, Cluster, Op, Page, Region, Warp


@inline
def block_of_rank(cluster: Cluster, rank: int) -> Block:
    block = cluster.first
    for _ in range(rank):
        block = block.peer
    return block


@inline
def peer_rank(m: Machine, region: Region, address: int) -> int:
    """The rank that `mapa` has put in an address, or -1."""
    rank = ((address - region.origin) >> PEER_SHIFT) - 1
    return rank if region.space == Space.SHARED and below(rank, m.grid.cluster_size) else -1


@outline
def as_mapped(m: Machine, op: Op, region: Region, address: int) -> Region:
    """If `mapa` made the address, a stand-in for the same array in the block that it names. The next call reuses it."""
    rank = peer_rank(m, region, address)
    if rank < 0 or op.flags & Flag.OWN_SHARED:
        return region
    mapped, shift = m.request.mapped, (rank + 1) << PEER_SHIFT
    memcpy(mapped, region, size_of(Region))
    mapped.low, mapped.origin = region.low + shift, region.origin + shift
    mapped.storage = block_of_rank(m.block.cluster, rank).shared
    return mapped


@outline
def note_visit(m: Machine, op: Op, region: Region, lane: int, access: int) -> None:
    """Until a cluster's first barrier, only a flag in global memory could say that a peer has started."""
    block, address = m.block, m.request.addresses[lane]
    if region.storage == block.shared:
        return
    region.storage.is_visited = True
    if m.checking and not block.cluster.phase and not m.facts.published:
        event = report(m, EventKind.BEFORE_START, op.pc, 0, address, thread_of(m.warp, m.request.owners[lane]))
        event.access = access


@outline
def try_to_complete(m: Machine, cluster: Cluster) -> None:
    if cluster.pending:
        return
    cluster.phase += 1
    cluster.released, cluster.finished = cluster.gathered, cluster.attended
    m.changes += 1
    block = cluster.first
    while block:
        block.phase += 1
        for index in range(m.grid.warp_count):
            warp = block.warps[index]
            cluster.pending += popcount(warp.alive)
            awaiting, warp.excused, warp.arrived, warp.awaiting = warp.awaiting, warp.arrived, 0, 0
            warp.parked &= ~awaiting
            if awaiting:
                wait_for_cluster(m, block, warp, m.kernel.code[warp.pcs[lowest(awaiting)] - 1], awaiting)
        block = block.peer


@outline
def arrive_at_cluster(m: Machine, block: Block, warp: Warp, mask: int, releases: int) -> None:
    """Lanes that end arrive too. A relaxed arrival passes on only what a fence has released."""
    cluster = block.cluster
    mask &= ~warp.arrived
    if not mask:
        return
    warp.arrived |= mask
    cluster.pending -= popcount(mask)
    if m.watching:
        is_all_released, done = cluster.gathered == cluster.attended, snapshot(m, block, warp, mask)
        cluster.attended = join(m, cluster.attended, done)
        cluster.fenced = join_lanes(m, warp.device_release, mask, cluster.fenced)
        if releases:
            cluster.gathered = cluster.attended if is_all_released else join(m, cluster.gathered, done)
        else:
            cluster.gathered = join_lanes(m, warp.cluster_release, mask, cluster.gathered)
    try_to_complete(m, cluster)


@outline
def wait_for_cluster(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    passing = mask & warp.excused
    warp.excused &= ~mask
    warp.awaiting |= mask & ~passing
    warp.parked |= mask & ~passing
    if passing:
        block.outlives = block.cluster.finished
        if m.watching:
            hear(m, block, warp, op, passing, block.cluster.released)
            for lane in lanes(passing if block.cluster.fenced else 0):
                warp.block_release[lane] = join_lanes(m, warp.block_release, 1 << lane, block.cluster.fenced)
                warp.device_release[lane] = join_lanes(m, warp.device_release, 1 << lane, block.cluster.fenced)


@inline
def was_awaited(m: Machine, block: Block, page: Page, cell: int, stamp: int) -> bool:
    """Whether a visit raised a flag that the block later polled. One that releases tells of itself, and needs none."""
    if not (op_of(m, stamp).flags & STRONG) or op_of(m, stamp).flags & Flag.RELEASE:
        return False
    for which in lanes(page.used & (READS | ATOMICS)):
        poll = stamps(page, which)[cell]
        if op_of(m, poll).flags & Flag.POLLS and time_of(poll) > time_of(stamp):
            if block_at(m, time_of(poll)) == block.index:
                return True
    return False


@outline
def report_late_visit(m: Machine, block: Block, visitor: int, offset: int, stamp: int, access: int) -> None:
    address = 0
    for each in range(SHARED_TAGS, PARAMETER_TAGS):
        region = m.memory.tagged[each]
        if below(region.origin + offset - region.low, region.size) and not address:
            address = region.origin + offset + ((block.rank + 1) << PEER_SHIFT)
    event = report(m, EventKind.AFTER_EXIT, op_of(m, stamp).pc, 0, address, stamp & THREAD)
    if event.count == 1:
        event.block, event.access, event.depth = visitor, access, 0


@outline
def check_visits(m: Machine, block: Block) -> None:
    """Report each visit, or copy to a peer, that none of the block's threads knew to be over when it ended."""
    known, cleared = block.outlives, 0
    for index in range(m.grid.warp_count):
        warp = block.warps[index]
        known = join_lanes(m, warp.observed, warp.existing, join_lanes(m, warp.known, warp.existing, known))
    for number in range((block.shared.end >> PAGE_SHIFT) + 1 if block.shared.pages else 0):
        page = block.shared.pages[number]
        for which in lanes(page.used & (READS | WRITES | ATOMICS)):
            for cell in range(PAGE_BYTES >> page.shift):
                stamp = stamps(page, which)[cell]
                if not stamp or stamp == cleared:
                    continue
                visitor = block_at(m, time_of(stamp))
                is_sent = op_of(m, stamp).channel == Channel.MBARRIER and not (stamp & WROTE)
                if (visitor == block.index and not is_sent) or is_known(m, known, stamp, visitor):
                    cleared = stamp
                elif not was_awaited(m, block, page, cell, stamp):
                    offset = (number << PAGE_SHIFT) + (cell << page.shift)
                    report_late_visit(m, block, visitor, offset, stamp, which // PLANES_PER_ACCESS)
