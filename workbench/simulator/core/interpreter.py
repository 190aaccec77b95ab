"""Run one warp for a turn. The lanes with the lowest program counter go first, which makes them reconverge."""

from typing import cast

from ..native import below, inline, invoke, lanes, lowest, outline, popcount
from ..native.planes import fill, lanes_equal, least, varying_bits
from .barriers import arrive, count_warp
from .basics import plane, report, thread_of
from .calls import call, return_to_caller
from .clusters import arrive_at_cluster, wait_for_cluster
from .codes import ALL_LANES, LOOPS_PER_TURN, MOST_OPS, EventKind, Flag, OpKind, Space, Status
from .collectives import give_up_waiting, meet, note_store, try_to_meet
from .machine_state import Machine
from .mbarriers import signal
from .memory import access_memory, copy_async
from .ordering import commit_group, fence, wait_group
from .proxies import proxy_fence
from .recording import tape_registers
from .routines import learn_step
from .state import Block, Op, Warp
from .undefined import check_values
from .whole_warps import serve_run, serve_tile

FAIR_TURN = 64  # in every such long turn, lanes that loop on and on let the others of their warp run
NANOSECONDS_PER_OP = 16


@inline
def retire(m: Machine, block: Block, warp: Warp, mask: int) -> None:
    """End some lanes. Barriers and collectives no longer wait for them."""
    mask &= warp.alive
    if not mask:
        return
    warp.alive &= ~mask
    block.live_warps -= not warp.alive
    block.busy = 1
    if block.phase and not block.dropout:
        block.dropout = 1 + thread_of(warp, lowest(mask))
    if warp.stored_lanes & mask and m.checking:
        warp.left_pc, warp.left_lanes = warp.stored_pc, warp.stored_lanes & mask
    for identity in lanes(block.barriers_in_use):
        count_warp(m, block, warp, identity)
    if warp.meeting:
        try_to_meet(m, block, warp)
    if m.kernel.has_cluster_barrier:
        arrive_at_cluster(m, block, warp, mask, True)


@inline
def switch(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    for lane in lanes(mask):
        choice = plane(warp.registers, op, 0)[lane]
        if below(choice, op.mode):
            warp.pcs[lane] = op.operands[1 + choice]
        else:
            report(m, EventKind.BAD_JUMP, op.pc, 0, 0, thread_of(warp, lane))
            retire(m, block, warp, 1 << lane)


@outline
def control(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    """The ops that may park, move or end lanes. Their program counters already point past the op."""
    kind = op.kind
    if kind == OpKind.EXIT:
        retire(m, block, warp, mask)
    elif kind == OpKind.COLLECTIVE:
        meet(m, block, warp, op, mask)
    elif kind == OpKind.MBARRIER:
        signal(m, block, warp, op, mask)
    elif kind == OpKind.CLUSTER_ARRIVE:
        arrive_at_cluster(m, block, warp, mask, op.flags & Flag.RELEASE)
    elif kind == OpKind.CLUSTER_WAIT:
        wait_for_cluster(m, block, warp, op, mask)
    elif kind == OpKind.COPY:
        copy_async(m, op, warp.registers, mask)
    elif kind == OpKind.CALL:
        retire(m, block, warp, call(m, block, warp, op, mask))
    elif kind == OpKind.RETURN:
        return_to_caller(m, block, warp, mask)
    elif kind == OpKind.SWITCH:
        switch(m, block, warp, op, mask)
    elif kind == OpKind.ACTIVE_MASK:
        fill(plane(warp.registers, op, 0), mask, mask)
    elif kind == OpKind.CLOCK:
        time = m.instructions * NANOSECONDS_PER_OP + m.slept
        fill(plane(warp.registers, op, 0), mask, time)
        fill(plane(warp.registers, op, 1), mask, time >> 32)
    elif kind == OpKind.SLEEP:
        for lane in lanes(mask & -mask):
            m.slept += plane(warp.registers, op, 0)[lane]
    elif kind == OpKind.RECORD:
        tape_registers(m, warp, op, mask)
    elif kind == OpKind.PYTHON:
        m.status, m.op, m.op_lanes = Status.NEEDS_PYTHON, op, mask
    elif m.watching:
        if kind == OpKind.FENCE:
            fence(m, block, warp, op, mask)
        elif kind == OpKind.PROXY_FENCE:
            proxy_fence(m, block, warp, mask)
        elif kind == OpKind.COMMIT:
            commit_group(m, warp, op, mask)
        elif kind == OpKind.WAIT:
            wait_group(m, block, warp, op, mask)


@inline
def may_loop_again(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> bool:
    warp.loops_left -= 1
    if op.flags & Flag.POLLS:
        has_changed, warp.changes_seen = m.changes != warp.changes_seen, m.changes
        if not has_changed:
            warp.yielded |= mask
            block.busy |= not (op.flags & Flag.ENDLESS)
            return False
    if warp.loops_left > 0:
        return m.instructions < m.pause_at
    block.busy = 1
    if warp.long_turns % FAIR_TURN == FAIR_TURN - 1:
        warp.yielded |= mask
        warp.loops_left = LOOPS_PER_TURN
    return False


@inline
def serve_words(m: Machine, warp: Warp, op: Op) -> bool:
    if op.kind == OpKind.LOAD:
        return serve_run(m, op, warp.registers, 0) if op.space == Space.GLOBAL else serve_tile(m, op, warp.registers)
    if op.space != Space.GLOBAL or not serve_run(m, op, warp.registers, 1):
        return False
    note_store(m, warp, op, ALL_LANES)
    return True


@inline
def run_lanes(m: Machine, block: Block, warp: Warp, pc: int, mask: int, limit: int, tracing: int) -> None:
    """Run lanes that share a program counter, until they reach `limit`, where other lanes wait."""
    registers, following, end = warp.registers, m.kernel.code[pc], cast(int, m.kernel.code[limit])
    while cast(int, following) < end:
        op = following
        active = mask & (registers[op.guard] ^ op.invert if op.guard else op.invert)
        if tracing and m.tracing:
            m.recorder.tallies[op.pc].runs += 1
            m.recorder.tallies[op.pc].active_lanes += popcount(mask)
        following = m.kernel.code[op.pc + 1] if tracing else op.following
        if tracing and m.routines.learning and (active or op.guard):
            learn_step(m, warp, op, active)
        if not active:
            continue
        kind = op.kind
        if kind == OpKind.ARITHMETIC:
            invoke(op.handler, registers, op.operands, active)
            continue
        is_one_word = (op.flags & (Flag.ONE_WORD | Flag.STORED_SOON)) == Flag.ONE_WORD
        if is_one_word and active == ALL_LANES and not tracing and serve_words(m, warp, op):
            continue
        if kind <= OpKind.STORE or kind == OpKind.ATOMIC:
            access_memory(m, op, registers, active)
            if kind != OpKind.LOAD:
                note_store(m, warp, op, active)
            if m.status:
                following = m.kernel.code[op.pc + 1]  # the trimmed ops after a fault do not count
                break
        elif kind == OpKind.CHECK:
            if m.checking:
                check_values(m, warp, op, active)
        elif kind == OpKind.JUMP and active != mask:
            fill(warp.pcs, active, op.target)
            mask, end = mask & ~active, min(end, cast(int, m.kernel.code[op.target]))
        else:
            m.instructions += op.pc + 1 - pc
            if kind == OpKind.JUMP or kind == OpKind.LOOP:
                pc, following = op.target, m.kernel.code[op.target]
                if kind == OpKind.JUMP or may_loop_again(m, block, warp, op, mask):
                    continue
                break
            if kind == OpKind.EXIT and active == warp.alive:
                retire(m, block, warp, active)
            else:
                fill(warp.pcs, mask, op.pc + 1)
                if kind == OpKind.BARRIER:
                    arrive(m, block, warp, op, active)
                else:
                    control(m, block, warp, op, active)
            return
    m.instructions += following.pc - pc
    fill(warp.pcs, mask, following.pc)


@outline
def trace_lanes(m: Machine, block: Block, warp: Warp, pc: int, mask: int, limit: int) -> None:
    run_lanes(m, block, warp, pc, mask, limit, True)


@inline
def run_warp(m: Machine, block: Block, warp: Warp) -> bool:
    """Returns whether the turn is over. If not, the next call goes on with it."""
    while not m.status and m.instructions < m.pause_at:
        pc, mask, limit = m.kernel.entry, warp.alive, MOST_OPS
        if warp.has_started:
            ready = warp.alive & ~warp.parked & ~warp.yielded
            if not ready and warp.meeting and not warp.yielded:
                give_up_waiting(m, block, warp)
                continue
            if not ready or warp.loops_left <= 0:
                warp.long_turns = warp.long_turns + 1 if ready else 0
                warp.yielded, warp.loops_left = 0, LOOPS_PER_TURN
                return True
            pc, mask = warp.pcs[0], ready
            if varying_bits(warp.pcs, 0):
                pc = least(warp.pcs, ready)
                mask = ready & lanes_equal(warp.pcs, pc)
                limit = MOST_OPS if mask == ready else least(warp.pcs, ready & ~mask)
        warp.has_started = True
        if m.tracing | cast(int, m.routines.learning):
            trace_lanes(m, block, warp, pc, mask, limit)
        else:
            run_lanes(m, block, warp, pc, mask, limit, False)
        if not warp.alive or m.routines.opened:
            return not warp.alive
    return False
