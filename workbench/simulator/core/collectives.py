"""Warp collectives. Lanes park until every living lane of their mask has come to a collective of the same kind."""

from typing import cast

from ..native import U32, Array, inline, invoke, lanes, lowest, outline
from .basics import plane, report, set_predicate, thread_of
from .codes import ALL_LANES, Collective, EventKind, Flag, Shortcut, Status
from .machine_state import Machine
from .ordering import synchronise_lanes, tick
from .state import Block, Op, Warp
from .tensor_cores import run_planned

# A collective op's operands. VALUE may be a predicate. A reduction's arithmetic operands follow them.
MEMBERS, RESULT, VERDICT, VALUE, SECOND, THIRD, REDUCTION = 0, 1, 2, 3, 4, 5, 6


@inline
def op_at(m: Machine, warp: Warp, lane: int) -> Op:
    """The op at which a lane is parked. Lanes in different branches may meet."""
    return m.kernel.code[warp.pcs[lane] - 1]


@inline
def operand(m: Machine, warp: Warp, lane: int, position: int) -> Array[U32]:
    return plane(warp.registers, op_at(m, warp, lane), position)


@outline
def report_mask(m: Machine, warp: Warp, kind: int, lane: int, other: int, other_pc: int) -> None:
    if m.checking:
        event = report(m, kind, warp.pcs[lane] - 1, other_pc, 0, thread_of(warp, lane))
        if event.count == 1:
            event.other_thread, event.mask = thread_of(warp, other), operand(m, warp, lane, MEMBERS)[lane]
            event.other_mask = warp.members[other] if (warp.meeting >> other) & 1 else 0


@inline
def shuffle(m: Machine, warp: Warp, mode: int, group: int) -> None:
    values, registers = m.scratch, warp.registers
    for lane in range(32):
        values[lane] = operand(m, warp, lane if (group >> lane) & 1 else lowest(group), VALUE)[lane]
    undefined = 0
    for lane in lanes(group):
        op = op_at(m, warp, lane)
        step, bounds = plane(registers, op, SECOND)[lane] & 31, plane(registers, op, THIRD)[lane]
        segment = (bounds >> 8) & 31
        limit, source = (lane & segment) | (bounds & 31 & ~segment), (lane & segment) | (step & ~segment)
        if mode != Collective.SHUFFLE_IDX:
            source = lane ^ step if mode == Collective.SHUFFLE_BFLY else lane + step
        if mode == Collective.SHUFFLE_UP:
            source = lane - step
        is_inside = source >= limit if mode == Collective.SHUFFLE_UP else source <= limit
        source = source if is_inside else lane
        if ((warp.undefined | ~group) >> source) & 1 and op.flags & Flag.RESULT_USED and m.checking:
            if not (warp.undefined | undefined):
                warp.undefined_pc, warp.undefined_mask, warp.absent_lane = op.pc, warp.members[lane], source
            undefined |= 1 << lane
        plane(registers, op, RESULT)[lane] = values[source]
        set_predicate(plane(registers, op, VERDICT), 1 << lane, -is_inside)
    # A broadcast replaces a lane's value. The other shuffles are taken to add to it.
    warp.undefined = undefined | (warp.undefined & ~group if mode == Collective.SHUFFLE_IDX else warp.undefined)


@outline
def store_shuffled(m: Machine, warp: Warp, mask: int) -> None:
    """An undefined value does harm only if it is kept: a reduction leaves one in every lane but the first.

    Any store is taken to end the reduction, so that its leavings are not blamed on the next.
    """
    if warp.undefined & mask:
        thread = thread_of(warp, lowest(warp.undefined & mask))
        event = report(m, EventKind.READS_ABSENT_LANE, warp.undefined_pc, 0, 0, thread)
        if event.count == 1:
            event.other_thread, event.mask = thread_of(warp, warp.absent_lane), warp.undefined_mask
    warp.undefined = 0


@inline
def note_store(m: Machine, warp: Warp, op: Op, mask: int) -> None:
    warp.stored_pc, warp.stored_lanes = op.pc, mask
    if warp.undefined:
        store_shuffled(m, warp, mask if op.flags & Flag.RESULT_USED else 0)


@inline
def vote(m: Machine, warp: Warp, mode: int, group: int) -> None:
    ballot = 0
    for lane in lanes(group):
        ballot |= operand(m, warp, lane, VALUE)[0] & (1 << lane)
    holds = (
        ballot != 0 if mode == Collective.VOTE_ANY else ballot == group or (mode == Collective.VOTE_UNI and not ballot)
    )
    for lane in lanes(group):
        operand(m, warp, lane, RESULT)[lane] = ballot
        set_predicate(operand(m, warp, lane, VERDICT), 1 << lane, -holds)


@inline
def match(m: Machine, warp: Warp, mode: int, group: int) -> None:
    values = cast(Array[int], m.scratch)
    for lane in lanes(group):
        values[lane] = (operand(m, warp, lane, SECOND)[lane] << 32) | operand(m, warp, lane, VALUE)[lane]
    for lane in lanes(group):
        alike = 0
        for other in lanes(group):
            alike |= (values[other] == values[lane]) << other
        operand(m, warp, lane, RESULT)[lane] = alike if mode == Collective.MATCH_ANY or alike == group else 0
        set_predicate(operand(m, warp, lane, VERDICT), 1 << lane, -(alike == group))


@inline
def reduce(m: Machine, warp: Warp, group: int) -> None:
    """Fold the values in lane 0 of two spare planes, with the op's arithmetic function."""
    first = lowest(group)
    op = op_at(m, warp, first)
    total, term = plane(warp.registers, op, REDUCTION), plane(warp.registers, op, REDUCTION + 2)
    total[0] = operand(m, warp, first, VALUE)[first]
    for lane in lanes(group & (group - 1)):
        term[0] = operand(m, warp, lane, VALUE)[lane]
        invoke(op.handler, warp.registers, cast(int, op.operands) + 4 * REDUCTION, 1)
    for lane in lanes(group):
        operand(m, warp, lane, RESULT)[lane] = total[0]


@outline
def perform(m: Machine, block: Block, warp: Warp, group: int) -> None:
    op = op_at(m, warp, lowest(group))
    mode, skipping = op.mode, warp.left_lanes & warp.members[lowest(group)]
    if skipping:
        report_mask(m, warp, EventKind.SKIPS_COLLECTIVE, lowest(group), lowest(skipping), warp.left_pc)
    if m.watching:
        if mode == Collective.SYNC or mode == Collective.PYTHON:
            synchronise_lanes(m, block, warp, group)
        elif group == warp.alive:
            warp.converged = tick(m)
    if mode == Collective.PYTHON:
        m.status, m.op, m.op_lanes = Status.NEEDS_PYTHON, op, group
        if op.target and group == ALL_LANES and m.shortcuts & Shortcut.TILE_PLANS:
            m.status = Status.RUNNING
            if not run_planned(m, op):
                m.status = Status.NEEDS_PYTHON
            elif m.watching:
                synchronise_lanes(m, block, warp, group)  # the lanes leave together, as they came
        elif ALL_LANES & ~warp.alive:
            report_mask(m, warp, EventKind.PARTIAL_WARP, lowest(group), lowest(~warp.alive), 0)
    elif mode == Collective.ELECT:
        for lane in lanes(group):
            operand(m, warp, lane, RESULT)[lane] = lowest(group)
            set_predicate(operand(m, warp, lane, VERDICT), 1 << lane, group & -group)
    elif mode == Collective.REDUCE:
        reduce(m, warp, group)
    elif mode >= Collective.MATCH_ANY:
        match(m, warp, mode, group)
    elif mode >= Collective.VOTE_ALL:
        vote(m, warp, mode, group)
    elif mode >= Collective.SHUFFLE_UP:
        shuffle(m, warp, mode, group)
    warp.meeting &= ~group
    warp.parked &= ~group


@outline
def companions(m: Machine, warp: Warp, first: int) -> int:
    """The parked lanes that are at the same kind of collective as `first`, with the same mask."""
    op, wanted, group = op_at(m, warp, first), warp.members[first] & warp.alive, 0
    for lane in lanes(warp.meeting & wanted):
        other = op_at(m, warp, lane)
        is_alike = other == op or (
            other.mode == op.mode and other.handler == op.handler and op.mode != Collective.PYTHON
        )
        group |= (is_alike and (warp.members[lane] & warp.alive) == wanted) << lane
    return group


@outline
def try_to_meet(m: Machine, block: Block, warp: Warp) -> None:
    untried = warp.meeting
    while untried:
        first = lowest(untried)
        group = companions(m, warp, first)
        untried &= ~group
        if group == (warp.members[first] & warp.alive):
            perform(m, block, warp, group)


@outline
def meet(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> None:
    members, outsiders = plane(warp.registers, op, MEMBERS), 0
    for lane in lanes(mask):
        warp.members[lane] = members[lane]
        outsiders |= ~members[lane] & (1 << lane)
    for lane in lanes(outsiders):
        report_mask(m, warp, EventKind.OUTSIDE_MASK, lane, lane, 0)
        warp.members[lane] = outsiders
    warp.meeting |= mask
    warp.parked |= mask
    try_to_meet(m, block, warp)


@outline
def give_up_waiting(m: Machine, block: Block, warp: Warp) -> None:
    """Every lane is parked, so those missing from a collective will never come. Report it, and go on without them."""
    first = lowest(warp.meeting)
    group = companions(m, warp, first)
    missing = lowest(warp.members[first] & warp.alive & ~group)
    report_mask(m, warp, EventKind.NEVER_ARRIVES, first, missing, warp.pcs[missing] - 1)
    perform(m, block, warp, group)
