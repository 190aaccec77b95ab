"""Run one warp for a turn. The lanes with the lowest program counter go first, which makes them reconverge."""

from ..native import below, inline, invoke, lanes, outline, popcount
from ..native.planes import fill, lanes_equal, least
from .barriers import arrive, count_warp
from .basics import plane, report, thread_of
from .calls import call, return_to_caller
from .codes import MOST_OPS, Do, Flag, Happened, Status
from .collectives import give_up_waiting, meet, store_shuffled, try_to_meet
from .mbarriers import signal
from .memory import access_memory, copy_async
from .ordering import commit_group, fence, wait_group
from .state import Block, Machine, Op, Warp

LOOPS_PER_TURN = 1024
FAIR_TURN = 64  # in every such long turn, lanes that loop on and on let the others of their warp run
NANOSECONDS_PER_OP = 16


@outline
def retire(m: Machine, block: Block, warp: Warp, mask: int) -> None:
    """End some lanes. Barriers and collectives no longer wait for them."""
    if not warp.alive & mask:
        return
    warp.alive &= ~mask
    block.live_warps -= not warp.alive
    block.busy = 1
    if warp.stored_lanes & mask and m.checking:
        warp.left_pc, warp.left_lanes = warp.stored_pc, warp.stored_lanes & mask
    for identity in lanes(block.barriers_in_use):
        count_warp(m, block, warp, identity)
    if warp.meeting:
        try_to_meet(m, block, warp)


@inline
def switch(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    for lane in lanes(mask):
        choice = plane(warp.registers, op, 0)[lane]
        if below(choice, op.mode):
            warp.pcs[lane] = op.operands[1 + choice]
        else:
            report(m, Happened.BAD_JUMP, op.pc, 0, 0, thread_of(warp, lane))
            retire(m, block, warp, 1 << lane)


@outline
def control(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    """The ops that may park, move or end lanes. Their program counters already point past the op."""
    kind = op.kind
    if kind == Do.BARRIER:
        arrive(m, block, warp, op, mask)
    elif kind == Do.EXIT:
        retire(m, block, warp, mask)
    elif kind == Do.COLLECTIVE:
        meet(m, block, warp, op, mask)
    elif kind == Do.MBARRIER:
        signal(m, block, warp, op, mask)
    elif kind == Do.COPY:
        copy_async(m, op, warp.registers, mask)
    elif kind == Do.CALL:
        retire(m, block, warp, call(m, block, warp, op, mask))
    elif kind == Do.RETURN:
        return_to_caller(m, block, warp, mask)
    elif kind == Do.SWITCH:
        switch(m, block, warp, op, mask)
    elif kind == Do.ACTIVE_MASK:
        fill(plane(warp.registers, op, 0), mask, mask)
    elif kind == Do.CLOCK:
        time = m.instructions * NANOSECONDS_PER_OP + m.slept
        fill(plane(warp.registers, op, 0), mask, time)
        fill(plane(warp.registers, op, 1), mask, time >> 32)
    elif kind == Do.SLEEP:
        for lane in lanes(mask & -mask):
            m.slept += plane(warp.registers, op, 0)[lane]
    elif kind == Do.PYTHON:
        m.status, m.op, m.op_lanes = Status.NEEDS_PYTHON, op, mask
    elif m.watching:
        if kind == Do.FENCE:
            fence(m, block, warp, op, mask)
        elif kind == Do.COMMIT:
            commit_group(m, warp, op, mask)
        elif kind == Do.WAIT:
            wait_group(m, block, warp, op, mask)


@inline
def may_loop_again(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> bool:
    warp.loops_left -= 1
    if op.flags & Flag.POLLS:
        has_changed, warp.changes_seen = m.changes != warp.changes_seen, m.changes
        if not has_changed:
            warp.yielded |= mask
            block.busy |= not op.flags & Flag.ENDLESS
            return False
    if warp.loops_left > 0:
        return m.instructions < m.pause_at
    block.busy = 1
    if warp.long_turns % FAIR_TURN == FAIR_TURN - 1:
        warp.yielded |= mask
        warp.loops_left = LOOPS_PER_TURN
    return False


@inline
def run_lanes(m: Machine, block: Block, warp: Warp, pc: int, mask: int, limit: int) -> None:
    """Run lanes that share a program counter, until they reach `limit`, where other lanes wait."""
    code, registers, tracing, executed = m.code, warp.registers, m.tracing, 0
    while pc < limit:
        op = code[pc]
        kind, active = op.kind, mask & (registers[op.guard] ^ op.invert)
        executed += 1
        if tracing:
            m.tallies[pc].runs += 1
            m.tallies[pc].active_lanes += popcount(mask)
        pc += 1
        if not active:
            continue
        if kind == Do.ARITHMETIC:
            invoke(op.handler, registers, op.operands, active)
        elif kind <= Do.STORE or kind == Do.ATOMIC:
            access_memory(m, op, registers, active)
            if kind != Do.LOAD:
                warp.stored_pc, warp.stored_lanes = op.pc, active
                if warp.undefined:
                    store_shuffled(m, warp, active if op.flags & Flag.RESULT_USED else 0)
            if m.status:
                break
        elif kind == Do.JUMP:
            if active == mask:
                pc = op.target
            else:
                fill(warp.pcs, active, op.target)
                mask, limit = mask & ~active, min(limit, op.target)
        elif kind == Do.LOOP:
            m.instructions, executed, pc = m.instructions + executed, 0, op.target
            if not may_loop_again(m, block, warp, op, mask):
                break
        else:
            m.instructions += executed
            fill(warp.pcs, mask, pc)
            control(m, block, warp, op, active)
            return
    m.instructions += executed
    fill(warp.pcs, mask, pc)


@outline
def run_warp(m: Machine, block: Block, warp: Warp) -> bool:
    """Returns whether the turn is over. If not, the next call goes on with it."""
    while not m.status and m.instructions < m.pause_at:
        ready = warp.alive & ~warp.parked & ~warp.yielded
        if not ready and warp.meeting and not warp.yielded:
            give_up_waiting(m, block, warp)
            continue
        if not ready or warp.loops_left <= 0:
            warp.long_turns = warp.long_turns + 1 if ready else 0
            warp.yielded, warp.loops_left = 0, LOOPS_PER_TURN
            return True
        pc = least(warp.pcs, ready)
        mask = ready & lanes_equal(warp.pcs, pc)
        run_lanes(m, block, warp, pc, mask, MOST_OPS if mask == ready else least(warp.pcs, ready & ~mask))
    return False
