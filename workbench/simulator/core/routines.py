"""Learn what one block does over a row of barriers, so that later blocks need only repeat its work on data.

In a tree reduction, most ops count, compare and wait, the same way in every block: they are *steady* (see
`decode/steadiness.py`). A block that leaves a barrier with the same steady registers as an earlier one will take the
same branches and touch the same shared words. If that one made no mistake and these words have all been written, this
one can make none. So it plays the other's loads, stores and arithmetic on data, a *routine*, and then takes on its
steady registers. It leaves no stamps, since the last barrier would order them all.

One verdict does depend on data: two stores of the same value do not race. So `races.check` stops the learning there.
"""

from typing import cast

from ..native import U32, Array, inline, invoke, lanes, memcpy, outline, size_of
from ..native.planes import differences, gather
from .basics import DATA, allocate, generic, plane, read_item, write_item
from .codes import ALL_LANES, LOOPS_PER_TURN, LOW_WORD, PLANE_BYTES, Access, Flag, OpKind
from .collectives import note_store
from .machine_state import Machine, Routine, Step
from .ordering import tick
from .regions import tag_of
from .shadow import LATEST_WRITE, PAGE_BYTES, PAGE_SHIFT, cell_of, latest_plane, stamps
from .state import Block, Op, Warp

MOST_STEPS = 4096  # in all routines
# Steady registers stand still while a routine plays, as in a deadlock. These two add up to less than the scheduler's
# PATIENT_ROUNDS, so it never takes them for one.
MOST_ROUNDS = 128  # of the scheduler, in a routine
MOST_IDLE_ROUNDS = 16  # before a routine
LEAST_BARRIERS = 2


@inline
def steady_plane(m: Machine, warp: Warp, number: int) -> Array[U32]:
    """The program counters, and then the planes that the kernel's last op lists."""
    return plane(warp.registers, m.kernel.code[m.kernel.code_size - 1], number - 1) if number else warp.pcs


@inline
def steady_count(m: Machine) -> int:
    return 1 + m.kernel.code[m.kernel.code_size - 1].mode


@outline
def copy_state(m: Machine, block: Block, saved: int, restores: int) -> None:
    """Save every warp's steady planes at the address `saved`, or restore them from there."""
    for index in range(m.grid.warp_count):
        for number in range(steady_count(m)):
            words = cast(int, steady_plane(m, block.warps[index], number))
            memcpy(words if restores else saved, saved if restores else words, PLANE_BYTES)
            saved += PLANE_BYTES


@inline
def is_calm(m: Machine, block: Block) -> bool:
    """Whether every thread is ready, nothing has gone wrong, and no other block will get a turn."""
    for index in range(m.grid.warp_count):
        if block.warps[index].parked or block.warps[index].alive != block.warps[index].existing:
            return False
    return not (m.event_count or block.polled_global) and block.idle_rounds < MOST_IDLE_ROUNDS


@inline
def is_written(block: Block, start: int, end: int) -> bool:
    """Whether every byte in this stretch of shared memory has been written."""
    while start < end:
        page, last = block.shared.pages[start >> PAGE_SHIFT], min(end - 1, start | (PAGE_BYTES - 1))
        if not (page.used & LATEST_WRITE):
            return False
        writes, blanks = stamps(page, latest_plane(Access.WRITE)), 0
        for cell in range(cell_of(start, page.shift), cell_of(last, page.shift) + 1):
            blanks |= writes[cell] - 1  # negative if there is no stamp
        if blanks < 0:
            return False
        start = last + 1
    return True


@inline
def fits(m: Machine, block: Block, routine: Routine) -> bool:
    """Whether a block is in the state that a routine was learnt from, and the routine is long enough to pay."""
    if routine.barriers < LEAST_BARRIERS or routine.first_warp != m.warp or routine.first_loops != m.warp.loops_left:
        return False
    saved = routine.before
    for index in range(m.grid.warp_count):
        for number in range(steady_count(m)):
            if differences(steady_plane(m, block.warps[index], number), cast(Array[U32], saved)):
                return False
            saved += PLANE_BYTES
    return not m.watching or (cast(int, block.shared.pages) != 0 and is_written(block, routine.start, routine.end))


@inline
def begin_learning(m: Machine, block: Block, barrier: Op) -> None:
    state_bytes = m.grid.warp_count * steady_count(m) * PLANE_BYTES
    routine = cast(Routine, allocate(m, size_of(Routine) + 2 * state_bytes))
    if not m.routines.steps:
        m.routines.steps = cast(Array[Step], allocate(m, MOST_STEPS * (size_of(Step) + PLANE_BYTES)))
    if routine and m.routines.steps:
        routine.barrier, routine.next = barrier, m.routines.known
        m.routines.known = m.routines.learning = routine
        routine.before = cast(int, routine) + size_of(Routine)
        routine.after, routine.start = routine.before + state_bytes, block.shared.end
        routine.first_step = m.routines.step = m.routines.step_count
        routine.first_warp, routine.first_loops = m.warp, m.warp.loops_left
        m.routines.began, m.routines.rounds = m.instructions, 0
        copy_state(m, block, routine.before, False)


@outline
def learn_step(m: Machine, warp: Warp, op: Op, mask: int) -> None:
    """Note an op that is about to run; a null op is the end of a scheduler's round.

    A steady op needs no step, unless the warp's turn is about to run out. That, or an op that cannot be repeated, ends
    the learning, and the routine then reaches as far as its last barrier.
    """
    routine, number = m.routines.learning, m.routines.step
    if op and ((op.flags & Flag.STEADY and warp.loops_left > 1) or (op.flags & Flag.REPEATED and not mask)):
        return
    m.routines.rounds += not op
    if (op and not (op.flags & Flag.REPEATED)) or number == MOST_STEPS or m.routines.rounds > MOST_ROUNDS:
        m.routines.learning = cast(Routine, 0)
        return
    step, m.routines.step = m.routines.steps[number], number + 1
    step.warp, step.op, step.mask = warp, op, mask
    step.offsets = cast(Array[U32], cast(int, m.routines.steps[MOST_STEPS]) + number * PLANE_BYTES)
    for lane in lanes(mask if op and op.kind != OpKind.ARITHMETIC else 0):
        address = generic((plane(warp.registers, op, 0)[lane] + op.offset) & LOW_WORD)
        offset = step.offsets[lane] = address - m.memory.tagged[tag_of(address)].origin
        routine.start, routine.end = min(routine.start, offset), max(routine.end, offset + op.width)


@outline
def leave_barrier(m: Machine, block: Block) -> None:
    """The running warp has just opened a steady barrier. A routine may reach this far, or start here."""
    barrier, m.routines.opened = m.routines.opened, cast(Op, 0)
    routine = m.routines.learning
    if not is_calm(m, block):
        m.routines.learning = cast(Routine, 0)
    elif routine:
        routine.barriers += 1
        routine.end_step = m.routines.step_count = m.routines.step
        routine.instructions = m.instructions - m.routines.began
        routine.last_warp, routine.last_loops = m.warp, m.warp.loops_left
        copy_state(m, block, routine.after, False)
    else:
        routine = m.routines.known
        while routine and routine.barrier != barrier:
            routine = routine.next
        if not routine:
            begin_learning(m, block, barrier)
        elif fits(m, block, routine):
            m.routines.playing, m.routines.began, m.routines.step = routine, m.instructions, routine.first_step


@inline
def play_access(m: Machine, step: Step, host: int) -> None:
    op, offsets, changed = step.op, step.offsets, 0
    for position in range(op.width >> 2):
        words, base = plane(step.warp.registers, op, DATA + position), host + 4 * position
        if op.kind == OpKind.STORE:
            for lane in lanes(step.mask):
                changed |= write_item(base + offsets[lane], 4, words[lane])
        elif step.mask == ALL_LANES:
            gather(words, base, offsets)
        else:
            for lane in lanes(step.mask):
                words[lane] = read_item(base + offsets[lane], 4, 0)
    if op.kind == OpKind.STORE:
        m.changes += changed != 0
        m.warp = step.warp
        note_store(m, step.warp, op, step.mask)


@outline
def play_round(m: Machine, block: Block) -> None:
    """Up to the end of the scheduler's round, or of the routine."""
    routine = m.routines.playing
    block.busy = 1
    for number in range(m.routines.step, routine.end_step):
        step = m.routines.steps[number]
        if not step.op:
            block.turn, m.routines.step = m.grid.warp_count, number + 1
            return
        if step.op.kind == OpKind.ARITHMETIC:
            invoke(step.op.handler, step.warp.registers, step.op.operands, step.mask)
        else:
            play_access(m, step, block.shared.host)
    copy_state(m, block, routine.after, True)
    routine.first_warp.loops_left, routine.first_warp.long_turns = LOOPS_PER_TURN, 0
    routine.last_warp.loops_left, block.turn = routine.last_loops, routine.last_warp.index
    block.phase, block.synced = block.phase + routine.barriers, tick(m)
    m.instructions, m.routines.playing = m.routines.began + routine.instructions, cast(Routine, 0)
