"""Calls and returns. Each lane has its own stack of frames, which hold local variables and parameters."""

from typing import cast

from ..native import U32, Array, below, inline, lanes, memcpy, outline
from .basics import allocate, depth_of, frame_of, plane, report, set_predicate, thread_of
from .codes import DEPTH_SHIFT, FRAME_PLANE, FUNCTION_BASE, MOST_DEPTH, EventKind, Status
from .machine_state import Machine
from .state import Block, Callee, Op, Warp

# A call op's operands are the planes of the function's address, then (caller's offset, callee's offset, size) for
# each value passed: `op.mode` results first, and `op.width` in all.
PASSED = 2


@inline
def set_depth(warp: Warp, lane: int, depth: int) -> None:
    warp.registers[(FRAME_PLANE + 1) * 32 + lane] = depth << (DEPTH_SHIFT - 32)


@inline
def swap_registers(warp: Warp, callee: Callee, frame: int, lane: int) -> None:
    """Trade a lane's registers for those in a frame, so that an outer call of the same function keeps its own."""
    saved = cast(Array[U32], frame + callee.saved_at - 4 * callee.first_plane)
    for index in range(callee.first_plane, callee.end_plane):
        words = cast(Array[U32], cast(int, warp.registers) + 128 * index)
        if index < callee.first_predicate:
            words[lane], saved[index] = saved[index], words[lane]
        else:
            kept, saved[index] = saved[index], words[0]
            set_predicate(words, 1 << lane, kept)


@inline
def pass_value(m: Machine, to_frame: int, to_offset: int, frame: int, offset: int, size: int) -> None:
    memcpy(to_frame + to_offset, frame + offset, size)
    if m.kernel.taints_at:
        memcpy(to_frame + m.kernel.taints_at + 8 * to_offset, frame + m.kernel.taints_at + 8 * offset, 8 * size)


@outline
def call(m: Machine, block: Block, warp: Warp, op: Op, mask: int) -> int:
    """Returns the lanes that could not make the call."""
    failed = 0
    for lane in lanes(mask):
        address = (plane(warp.registers, op, 1)[lane] << 32) | plane(warp.registers, op, 0)[lane]
        index, depth = (address - FUNCTION_BASE) >> 4, depth_of(warp, lane) + 1
        is_function = not (address & 15) and below(index, m.kernel.callee_count) and m.kernel.callees[index].entry
        if not is_function or depth == MOST_DEPTH:
            report(
                m, EventKind.STACK_OVERFLOW if is_function else EventKind.BAD_JUMP, op.pc, 0, 0, thread_of(warp, lane)
            )
            failed |= 1 << lane
            continue
        if not block.frames[depth]:
            block.frames[depth] = allocate(m, 32 * m.grid.warp_count * m.kernel.frame_size)
            if not block.frames[depth]:
                m.status = Status.OUT_OF_MEMORY
                return mask
        outer, inner = frame_of(m, block, warp, lane, depth - 1), frame_of(m, block, warp, lane, depth)
        for value in range(op.mode, op.width):
            at = PASSED + 3 * value
            pass_value(m, inner, op.operands[at + 1], outer, op.operands[at], op.operands[at + 2])
        header = cast(Array[int], inner)
        header[0], header[1] = op.pc, index
        swap_registers(warp, m.kernel.callees[index], inner, lane)
        set_depth(warp, lane, depth)
        warp.pcs[lane] = m.kernel.callees[index].entry
    return failed


@outline
def return_to_caller(m: Machine, block: Block, warp: Warp, mask: int) -> None:
    for lane in lanes(mask):
        depth = depth_of(warp, lane)
        outer, inner = frame_of(m, block, warp, lane, depth - 1), frame_of(m, block, warp, lane, depth)
        header = cast(Array[int], inner)
        op = m.kernel.code[header[0]]
        for value in range(op.mode):
            at = PASSED + 3 * value
            pass_value(m, outer, op.operands[at], inner, op.operands[at + 1], op.operands[at + 2])
        swap_registers(warp, m.kernel.callees[header[1]], inner, lane)
        set_depth(warp, lane, depth - 1)
        warp.pcs[lane] = op.pc + 1
