"""Block barriers, named or not."""

from ..native import inline, lanes, lowest, outline, popcount
from .basics import plane, report, set_predicate, thread_of
from .codes import ALL_LANES, EventKind, Flag, Meet
from .machine_state import Machine
from .ordering import join, learn, pool_knowledge, snapshot, tick
from .state import Barrier, Block, Op, Warp

NAMED_BARRIERS = 16
BARRIER_COUNT = NAMED_BARRIERS + 8  # then one for each warpgroup
IDENTITY, COUNT, VOTE, RESULT = 0, 1, 2, 3  # a barrier op's operands


@inline
def hand_out_votes(m: Machine, warp: Warp, barrier: Barrier, mask: int) -> None:
    for lane in lanes(mask):
        op = m.kernel.code[warp.pcs[lane] - 1]
        if op.mode == Meet.POPC:
            plane(warp.registers, op, RESULT)[lane] = barrier.votes
        elif op.mode == Meet.AND or op.mode == Meet.OR:
            holds = barrier.votes == barrier.voters if op.mode == Meet.AND else barrier.votes > 0
            set_predicate(plane(warp.registers, op, RESULT), 1 << lane, -holds)


@outline
def open_barrier(m: Machine, block: Block, identity: int) -> None:
    barrier = block.barriers[identity]
    is_whole = not barrier.expected
    for index in range(m.grid.warp_count):
        warp = block.warps[index]
        mask, warp.waiting[identity] = warp.waiting[identity], 0
        warp.parked &= ~mask
        warp.pooling = ALL_LANES if is_whole else mask
        warp.tainted |= block.tainted
        if warp.left_lanes and is_whole:
            thread = thread_of(warp, lowest(warp.left_lanes))
            event = report(m, EventKind.SKIPS_BARRIER, barrier.pc, warp.left_pc, 0, barrier.thread)
            if event.count == 1:
                event.other_thread = thread
        if warp.alive != warp.existing and m.kernel.code[barrier.pc].flags & Flag.GRID_BARRIER and m.checking:
            event = report(m, EventKind.MISSES_GRID_BARRIER, barrier.pc, 0, 0, barrier.thread)
            if event.count == 1:
                event.other_thread = thread_of(warp, lowest(warp.existing & ~warp.alive))
        if barrier.voters:
            hand_out_votes(m, warp, barrier, mask)
        if barrier.knowledge and m.watching:
            learn(m, block, warp, mask, barrier.knowledge)
    if is_whole and block.dropout and m.checking:
        event = report(m, EventKind.DROPS_OUT, barrier.pc, 0, 0, barrier.thread)
        if event.count == 1:
            event.other_thread = block.dropout - 1
    if is_whole:
        block.phase += 1
        block.synced = tick(m)
    if m.watching and block.informed and identity < NAMED_BARRIERS:
        pool_knowledge(m, block, 0, m.grid.warp_count)
    barrier.arrived = barrier.voters = barrier.votes = barrier.knowledge = barrier.pc = 0
    block.busy = 1


@inline
def count_warp(m: Machine, block: Block, warp: Warp, identity: int) -> None:
    """A barrier counts warps, each as 32 threads, once all of a warp's living lanes have come."""
    gathered, barrier = warp.gathering[identity], block.barriers[identity]
    if gathered and not (warp.alive & ~gathered):
        warp.gathering[identity] = 0
        warp.waiting[identity] |= gathered & warp.parked
        barrier.arrived += 32
    if barrier.arrived and barrier.arrived >= (barrier.expected if barrier.expected else 32 * block.live_warps):
        open_barrier(m, block, identity)


@outline
def arrive(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    lane = lowest(mask)
    identity = plane(warp.registers, op, IDENTITY)[lane] & 15
    if op.mode == Meet.WARPGROUP:
        identity = NAMED_BARRIERS + warp.index // 4
    barrier = block.barriers[identity]
    block.barriers_in_use |= 1 << identity
    barrier.expected = plane(warp.registers, op, COUNT)[lane]
    if not barrier.pc:
        barrier.pc, barrier.thread = op.pc, thread_of(warp, lane)
    elif barrier.pc != op.pc and not barrier.expected and m.checking:
        event = report(m, EventKind.SPLIT_BARRIER, op.pc, barrier.pc, 0, thread_of(warp, lane))
        if event.count == 1:
            event.other_thread = barrier.thread
    if Meet.POPC <= op.mode <= Meet.OR:
        barrier.voters += popcount(mask)
        barrier.votes += popcount(mask & plane(warp.registers, op, VOTE)[0])
    if m.watching and barrier.expected and op.mode != Meet.WARPGROUP:
        barrier.knowledge = join(m, barrier.knowledge, snapshot(m, block, warp, mask))
    if op.mode != Meet.ARRIVE:
        warp.parked |= mask
    warp.gathering[identity] |= mask
    count_warp(m, block, warp, identity)
    if op.flags & Flag.STEADY and not warp.parked and m.grid.finished and not m.tracing:
        if m.grid.cluster_size == 1 and m.grid.warp_count > 1:  # the first block's registers have no leavings yet
            m.routines.opened = op
