"""Decide which block runs, and recognise a deadlock.

A block runs to its end, its warps taking turns in rounds. Only when it waits on global memory do other blocks start
beside it, up to as many as a large GPU holds at once. The blocks of a cluster start together, and each runs until it
waits for another.
"""

from typing import cast

from ..native import Array, inline, lanes, lowest, outline, popcount
from ..native.planes import lanes_equal
from .basics import report, thread_of
from .blocks import new_cluster, start_cluster
from .clusters import check_visits
from .codes import PLANE_BYTES, ROUNDS_PER_VISIT, EventKind, OpKind, Status, Waits
from .interpreter import retire, run_warp
from .machine_state import Machine
from .mbarriers import find_mbarrier, report_byte_counts
from .ordering import begin_turn, synchronise_lanes
from .routines import learn_step, leave_barrier, play_round
from .state import Block, Cluster, Op, Warp
from .watching import record_deferred

PATIENT_ROUNDS = 256  # of nothing but endless polling, before a block counts as stuck
SAMPLED_ROUNDS = 16  # idle rounds between two looks at a block's registers


@outline
def switch_to(m: Machine, block: Block) -> None:
    if m.deferred.count:
        record_deferred(m)
    m.block, block.rounds, block.polled_global = block, 0, 0
    if m.watching:
        begin_turn(m, block)


@outline
def admit(m: Machine) -> bool:
    if m.grid.started == m.grid.cluster_count or m.grid.resident_count == m.grid.most_resident:
        return False
    cluster = m.grid.spares if m.grid.spares else new_cluster(m)
    if not cluster:
        m.status = Status.OUT_OF_MEMORY
        return True
    m.grid.spares, cluster.next, m.grid.residents = cluster.next, m.grid.residents, cluster
    start_cluster(m, cluster, m.grid.chosen[m.grid.started] if m.grid.chosen else m.grid.started)
    m.grid.newest = cluster.number
    m.grid.started += 1
    m.grid.resident_count += 1
    switch_to(m, cluster.first)
    return True


@outline
def finish(m: Machine, cluster: Cluster, has_ended: int) -> None:
    m.block = cluster.first
    while m.block:
        if m.block.mbarrier_count:
            report_byte_counts(m, m.block)
        if m.block.shared.is_visited and m.watching and has_ended:
            check_visits(m, m.block)
        m.block = m.block.peer
    if m.grid.residents == cluster:
        m.grid.residents = cluster.next
    else:
        before = m.grid.residents
        while before.next != cluster:
            before = before.next
        before.next = cluster.next
    cluster.next, m.grid.spares = m.grid.spares, cluster
    m.deferred.count = m.deferred.granules = 0
    m.grid.finished += 1
    m.grid.resident_count -= 1
    if m.grid.residents:
        switch_to(m, m.grid.residents.first)
    elif not m.facts.published:
        m.facts.node_count, m.facts.last_join, m.facts.proxied, m.search.root = 1, 0, 0, 0


@inline
def fingerprint(m: Machine, block: Block) -> int:
    total = 0
    for index in range(m.grid.warp_count):
        warp = block.warps[index]
        words = cast(Array[int], warp.registers)
        for word in range(m.kernel.plane_count * PLANE_BYTES // 8):
            total = (total ^ (total >> 29)) * 0x2545F4914F6CDD1D + words[word]
        for lane in lanes(warp.alive):
            total = total * 0x100000001B3 + 2 * warp.pcs[lane] + ((warp.parked >> lane) & 1)
    return total


@outline
def review_round(m: Machine, block: Block) -> None:
    """A block is stuck if memory stays the same, and it only waits or comes back to a state that it was in before."""
    was_busy, block.busy = block.busy, 0
    block.rounds += 1
    if m.changes != block.changes_seen:
        block.changes_seen, block.idle_rounds, block.waiting_rounds, block.stuck = m.changes, 0, 0, 0
        return
    block.idle_rounds += 1
    if block.idle_rounds == SAMPLED_ROUNDS:  # a thread that is still polling will do so again before it counts as stuck
        for index in range(m.grid.warp_count):
            block.warps[index].polled_pc = 0
    block.waiting_rounds = 0 if was_busy else block.waiting_rounds + 1
    block.stuck |= block.waiting_rounds >= PATIENT_ROUNDS
    if not (block.idle_rounds % SAMPLED_ROUNDS) and not block.stuck:
        state = fingerprint(m, block)
        block.stuck = block.idle_rounds > PATIENT_ROUNDS and state == block.fingerprint
        if not (block.idle_rounds & (block.idle_rounds - 1)):  # Brent's way to find a cycle of any length
            block.fingerprint = state


@inline
def report_waiters(m: Machine, block: Block, warp: Warp, group: int) -> None:
    lane = lowest(group)
    pc, waits, address, count = warp.pcs[lane] - 1, Waits.AT_BARRIER, 0, 0
    if (warp.meeting >> lane) & 1:
        waits = Waits.AT_COLLECTIVE
    elif not ((warp.parked >> lane) & 1):
        pc, waits = warp.pcs[lane], Waits.SPINNING
        latch = pc
        while m.kernel.code[latch].kind != OpKind.LOOP and latch < warp.polled_pc:
            latch += 1
        if pc <= warp.polled_pc <= latch or (warp.polled_pc and warp.polled_pc < pc):
            pc, address = warp.polled_pc, warp.polled_address
        if address and m.kernel.code[pc].kind == OpKind.MBARRIER:
            waits, count = Waits.ON_MBARRIER, find_mbarrier(m, block, address).pending
    event = report(m, EventKind.DEADLOCK, pc, 0, address, thread_of(warp, lane))
    if event.count == 1 or block.index < event.block:
        event.block, event.thread, event.address, event.waiters = block.index, thread_of(warp, lane), address, 0
        event.waits, event.arrivals_pending, event.polled_global = waits, count, block.polled_global
        if waits == Waits.ON_MBARRIER:
            event.arrivals_expected = find_mbarrier(m, block, address).expected
    if event.block == block.index:
        event.waiters += popcount(group)


@outline
def end_in_deadlock(m: Machine, cluster: Cluster, polled_global: int) -> None:
    m.block = cluster.first
    while m.block:
        m.block.polled_global = polled_global
        for index in range(m.grid.warp_count if m.block.live_warps else 0):
            warp = m.block.warps[index]
            left = warp.alive
            while left:
                alike = warp.parked if (warp.parked >> lowest(left)) & 1 else ~warp.parked
                group = left & lanes_equal(warp.pcs, warp.pcs[lowest(left)]) & alike
                report_waiters(m, m.block, warp, group)
                left &= ~group
        m.block = m.block.peer
    finish(m, cluster, False)


@outline
def is_stuck(m: Machine, cluster: Cluster) -> bool:
    block = cluster.first
    while block and (not block.live_warps or (block.stuck and block.changes_seen == m.changes)):
        block = block.peer
    return not block


@inline
def all_are_stuck(m: Machine) -> bool:
    cluster = m.grid.residents
    while cluster and is_stuck(m, cluster):
        cluster = cluster.next
    return not cluster


@outline
def give_way(m: Machine, cluster: Cluster) -> None:
    """Visit the next resident cluster. After the last, start more: as many again, since each visit costs."""
    if cluster.number == m.grid.newest and m.grid.resident_count & (m.grid.resident_count - 1) and admit(m):
        return
    m.grid.newest = -1
    if cluster.next:
        switch_to(m, cluster.next.first)
    elif admit(m):
        return
    elif all_are_stuck(m):
        m.grid.starved = m.grid.started < m.grid.cluster_count
        while m.grid.residents:
            end_in_deadlock(m, m.grid.residents, True)
        m.grid.cluster_count = m.grid.started
    else:
        switch_to(m, m.grid.residents.first)


@outline
def pass_to_peer(m: Machine, block: Block) -> None:
    """Visit the cluster's next block. After a lap, treat the cluster as `resume` treats a lone block after a round."""
    cluster, living = block.cluster, block.cluster.first
    cluster.polled_global |= block.polled_global
    while living and not living.live_warps:
        living = living.peer
    if not living:
        finish(m, cluster, True)
    elif block.peer:
        switch_to(m, block.peer)
    else:
        cluster.laps += 1
        is_waiting = m.changes == cluster.changes_seen or not (cluster.laps % ROUNDS_PER_VISIT)
        polled_global, cluster.polled_global, cluster.changes_seen = cluster.polled_global, False, m.changes
        if polled_global and is_waiting:
            give_way(m, cluster)
        elif is_stuck(m, cluster):
            end_in_deadlock(m, cluster, False)
        else:
            switch_to(m, living)


@outline
def take_turns(m: Machine, block: Block) -> None:
    """Run a block's warps, up to the end of the round or whatever else `resume` must see to."""
    while True:
        m.warp = block.warps[block.turn]
        if not run_warp(m, block, m.warp):
            return
        block.turn += 1
        if block.turn == m.grid.warp_count or not block.live_warps or m.routines.opened:
            return


def resume(m: Machine) -> int:
    """Run until the launch ends, needs Python, or reaches `pause_at`."""
    while not m.status and m.instructions < m.pause_at:
        block = m.block
        if not block:
            if not admit(m):
                m.status = Status.FINISHED
        elif not block.live_warps:
            if m.grid.cluster_size > 1:
                pass_to_peer(m, block)
            else:
                finish(m, block.cluster, True)
        elif block.turn < m.grid.warp_count:
            if m.routines.opened:
                leave_barrier(m, block)
            if m.routines.playing:
                play_round(m, block)
            else:
                take_turns(m, block)
        else:
            if m.routines.learning:
                learn_step(m, m.warp, cast(Op, 0), 0)
            block.turn = 0
            m.instructions += 1
            review_round(m, block)
            block.polled_global |= block.stuck & block.read_global  # it may be polling with a plain load
            block.read_global = 0
            is_waiting = block.stuck or block.idle_rounds > 1 or block.rounds >= ROUNDS_PER_VISIT
            if is_waiting and m.grid.cluster_size > 1:
                pass_to_peer(m, block)
            elif is_waiting and block.polled_global:
                give_way(m, block.cluster)
            elif block.stuck:
                end_in_deadlock(m, block.cluster, False)
    return m.status


def end_lanes(m: Machine, mask: int) -> None:
    retire(m, m.block, m.warp, mask)


def synchronise_warp(m: Machine) -> None:
    if m.watching:
        synchronise_lanes(m, m.block, m.warp, m.op_lanes)
