"""mbarriers: phases, arrivals and transaction counts. A copy lands at once, but is ordered only through its barrier."""

from typing import cast

from ..native import Array, below, inline, lanes, lowest, outline, size_of
from .basics import allocate, compute_addresses, plane, report, set_predicate, thread_of
from .clusters import as_mapped, block_of_rank, note_visit
from .codes import (
    ALL_LANES,
    LOW_WORD,
    MOST_MBARRIERS,
    NARROW_SHIFT,
    PEER_FIELD,
    PEER_SHIFT,
    ROUNDS_PER_VISIT,
    Access,
    Channel,
    EventKind,
    Flag,
    Signal,
    Space,
    Status,
)
from .machine_state import Machine
from .memory import lanes_inside
from .ordering import add_fact, hear, join, join_lanes, snapshot, source_of, tick
from .regions import region_of
from .state import Block, MBarrier, Op, Warp
from .watching import watch

# After the address, an mbarrier op's operands: a count, state or parity; a number of bytes; the result's planes.
COUNT, BYTES, RESULT, RESULT_HIGH = 2, 3, 4, 5


@outline
def find_mbarrier(m: Machine, block: Block, address: int) -> MBarrier:
    """One that was never initialised expects no arrivals, and never completes a phase."""
    rank = ((address & PEER_FIELD) >> PEER_SHIFT) - 1
    if below(rank, m.grid.cluster_size):
        block, address = block_of_rank(block.cluster, rank), address & ~PEER_FIELD
    if not block.mbarriers:
        block.mbarriers = cast(Array[MBarrier], allocate(m, MOST_MBARRIERS * size_of(MBarrier)))
    for index in range(block.mbarrier_count):
        if block.mbarriers[index].address == address:
            return block.mbarriers[index]
    if not block.mbarriers or block.mbarrier_count == MOST_MBARRIERS:
        m.status = Status.OUT_OF_MEMORY
        return cast(MBarrier, m.scratch)
    barrier = block.mbarriers[block.mbarrier_count]
    block.mbarrier_count += 1
    barrier.address = address
    reset(barrier, 0)
    return barrier


@inline
def reset(barrier: MBarrier, arrivals: int) -> None:
    barrier.expected = barrier.pending = arrivals
    barrier.phase = barrier.bytes_expected = barrier.bytes_delivered = barrier.unseen_bytes = 0
    barrier.gathered = barrier.released = barrier.expect_pc = barrier.copy_pc = 0


@outline
def advance(m: Machine, barrier: MBarrier) -> None:
    m.changes += 1
    if barrier.expected and not barrier.pending and barrier.bytes_expected == barrier.bytes_delivered:
        barrier.phase += 1
        barrier.pending, barrier.released = barrier.expected, barrier.gathered
        barrier.unseen_bytes = barrier.bytes_expected
        barrier.bytes_expected = barrier.bytes_delivered = barrier.spilled_bytes = 0


@outline
def add_copy(m: Machine, barrier: MBarrier, time: int) -> None:
    """The asynchronous accesses that bear a time are complete when the barrier's phase is."""
    barrier.gathered = add_fact(m, time * 8 + Channel.MBARRIER, ALL_LANES, tick(m), barrier.gathered, 0)


def complete_copy(m: Machine, address: int, size: int, lane: int, read_at: int) -> None:
    """The copy that Python has just made reports to its barrier. It read at one time, and wrote at the present one."""
    barrier, is_remote = find_mbarrier(m, m.block, address), address & PEER_FIELD
    if m.watching:
        written_at = m.checker.now
        add_copy(m, barrier, written_at)
        if read_at != written_at:
            add_copy(m, barrier, read_at)
        if is_remote:
            m.block.shared.is_visited = True
            barrier.gathered = join(m, barrier.gathered, snapshot(m, m.block, m.warp, 1 << lane))
    barrier.copy_pc = m.op.pc
    # Has the phase that it was meant for ended without it? A peer may well be sending for the next one.
    if barrier.unseen_bytes and not barrier.bytes_expected and not is_remote:
        barrier.spilled_bytes += size
        event = report(m, EventKind.BYTE_COUNT, barrier.expect_pc, barrier.copy_pc, address, 0)
        event.bytes_expected, event.bytes_delivered = barrier.unseen_bytes, barrier.unseen_bytes + barrier.spilled_bytes
    else:
        barrier.bytes_delivered += size
        advance(m, barrier)


@inline
def test(m: Machine, block: Block, warp: Warp, op: Op, barrier: MBarrier, mask: int) -> None:
    done = 0
    for lane in lanes(mask):
        differs = plane(warp.registers, op, COUNT)[lane] ^ barrier.phase
        done |= ((differs & (1 if op.mode == Signal.TEST_PARITY else LOW_WORD)) != 0) << lane
    set_predicate(plane(warp.registers, op, RESULT), mask, done)
    if done:
        barrier.unseen_bytes = 0
    elif not (op.flags & Flag.POLLS):  # the loop is in a caller, so it is not known to be a wait: let others run
        warp.yielded, block.busy = warp.yielded | mask, 1
    warp.polled_address, warp.polled_pc = barrier.address, op.pc
    warp.tainted |= block.tainted
    if m.watching:
        hear(m, block, warp, op, done, barrier.released)


@inline
def released_by(m: Machine, block: Block, warp: Warp, op: Op, mask: int, is_remote: int) -> int:
    """What an arrival passes on. Stores to global memory reach a peer only if its scope, or a fence's, does."""
    if not (op.flags & Flag.RELEASE):
        return join_lanes(m, warp.block_release, mask, 0)
    first, node = m.facts.node_count, snapshot(m, block, warp, mask)
    if not (is_remote and op.flags & Flag.NARROW_ARRIVAL):
        return node
    for index in range(first, m.facts.node_count):
        m.facts.nodes[index].lanes <<= NARROW_SHIFT
    return join_lanes(m, warp.cluster_release, mask, node)


@inline
def change(m: Machine, block: Block, warp: Warp, op: Op, barrier: MBarrier, mask: int) -> None:
    registers, mode, phase = warp.registers, op.mode, barrier.phase
    is_remote = m.request.addresses[lowest(mask)] & PEER_FIELD
    if m.watching and mode == Signal.TRACK_COPIES:
        source = source_of(block.index, warp.index, Channel.CP_ASYNC)
        barrier.gathered = add_fact(m, source, mask, tick(m), barrier.gathered, 0)
    elif m.watching and (mode == Signal.ARRIVE or mode == Signal.ARRIVE_DROP or mode == Signal.COMPLETE_STORE):
        barrier.gathered = join(m, barrier.gathered, released_by(m, block, warp, op, mask, is_remote))
    for lane in lanes(mask):
        count, size = plane(registers, op, COUNT)[lane], plane(registers, op, BYTES)[lane]
        plane(registers, op, RESULT)[lane], plane(registers, op, RESULT_HIGH)[lane] = barrier.phase, barrier.pending
        if mode == Signal.INIT:
            reset(barrier, count)
        elif mode == Signal.COMPLETE_TX or mode == Signal.COMPLETE_STORE:
            barrier.bytes_delivered += size
        else:
            barrier.pending -= count
            barrier.bytes_expected += size
            barrier.expect_pc = op.pc if size else barrier.expect_pc
        advance(m, barrier)
        if mode == Signal.ARRIVE_DROP:
            barrier.pending -= count if barrier.pending == barrier.expected else 0
            barrier.expected -= count
    if barrier.phase > phase:  # give the waiters a turn, or a producer that never waits would lap them unseen
        warp.loops_left, block.rounds = 0, ROUNDS_PER_VISIT if is_remote else block.rounds


@outline
def signal(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    compute_addresses(m, op, warp.registers)
    stored_at = m.checker.now
    while mask:
        first, alike = lowest(mask), 0
        address = m.request.addresses[first]
        for lane in lanes(mask):
            alike |= (m.request.addresses[lane] == address) << lane
        mask &= ~alike
        region = as_mapped(m, op, region_of(m, op.pc, address), address)
        if region.space != Space.SHARED or not (
            (lanes_inside(m.request.addresses, region.low, region.size, 8) >> first) & 1
        ):
            kind = EventKind.MISALIGNED if address & 7 else EventKind.OUT_OF_BOUNDS
            event = report(m, kind, op.pc, 0, address, thread_of(warp, first))
            event.access, event.width = Access.ATOMIC, 8
            continue
        if op.mode == Signal.INVAL:
            continue
        access = Access.ATOMIC if op.flags & Flag.ATOMIC else Access.WRITE
        if region.storage:
            note_visit(m, op, region, first, access)
        barrier = find_mbarrier(m, block, address)
        if m.watching:
            watch(m, op, warp.registers, region, region.storage if region.storage else block.shared, alike, access)
            if op.mode == Signal.COMPLETE_STORE:
                add_copy(m, barrier, stored_at)
        if op.mode == Signal.TEST_STATE or op.mode == Signal.TEST_PARITY:
            test(m, block, warp, op, barrier, alike)
        else:
            change(m, block, warp, op, barrier, alike)


@outline
def report_byte_counts(m: Machine, block: Block) -> None:
    """When a block ends, note each barrier whose copies did not bring the bytes that it was told to expect."""
    for index in range(block.mbarrier_count):
        barrier = block.mbarriers[index]
        expected, delivered = barrier.bytes_expected, barrier.bytes_delivered
        if expected != delivered:
            event = report(m, EventKind.BYTE_COUNT, barrier.expect_pc, barrier.copy_pc, barrier.address, 0)
            if event.count == 1:
                event.bytes_expected, event.bytes_delivered = expected, delivered
