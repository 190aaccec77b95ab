"""What a trace keeps for replays: each element's last writer. And what a replay keeps: a tape of one block."""

from enum import IntFlag, auto
from typing import cast

from ..native import U32, Array, below, inline, lanes, lowest, memcpy, outline, popcount
from ..native.planes import lanes_equal
from .basics import depth_of, frame_of, plane, read_item, thread_of
from .codes import FRAME_PLANE, PLANE_BYTES, WRITER_BLOCK_SHIFT, WRITER_PC_SHIFT, Access, Keep, Space, Status
from .machine_state import Machine
from .state import Op, Region, Storage, TapeRecord, TapeRow, Warp

VISITOR_PC = 0  # no op has it: on a tape, it marks a store by another block of the cluster


class Interaction(IntFlag):
    """A block touched an element that another had written."""

    FORWARD = auto()  # one with a lower index
    BACKWARD = auto()  # one with a higher index, so they ran side by side


@inline
def append(m: Machine, tape: TapeRecord, op: Op, mask: int, planes: int) -> TapeRow:
    """A row with room for some planes. The one that fills the tape ends the launch, and lies in its margin."""
    row = tape.rows[tape.row_count]
    row.time, row.pc, row.warp, row.mask, row.phase = tape.time, op.pc, m.warp.index, mask, m.block.phase
    row.first_plane = tape.plane_count
    if tape.row_count < tape.room and tape.plane_count + planes <= tape.room:
        tape.row_count += 1
        tape.plane_count += planes
    else:
        tape.is_full, m.status = True, Status.FINISHED
    return row


@inline
def tape_plane(tape: TapeRecord, row: TapeRow, position: int) -> Array[U32]:
    return cast(Array[U32], tape.planes + (row.first_plane + position) * PLANE_BYTES)


@inline
def follows(tape: TapeRecord, warp: Warp) -> bool:
    return tape.warp < 0 or tape.warp == warp.index


@outline
def tape_registers(m: Machine, warp: Warp, op: Op, mask: int) -> None:
    """A RECORD op copies its `width` operands, with a row for each call depth. Its `mode` says that the lanes end."""
    tape = m.tape
    if m.block.index != tape.block:
        return
    tape.time += 1
    left = mask if tape.keeps[op.pc] and follows(tape, warp) else 0
    depths = cast(Array[U32], cast(int, warp.registers) + (FRAME_PLANE + 1) * PLANE_BYTES)
    while left:
        group = left & lanes_equal(depths, depths[lowest(left)])
        left &= ~group
        row = append(m, tape, op, group, op.width)
        row.depth = depth_of(warp, lowest(group))
        for position in range(op.width):
            memcpy(tape_plane(tape, row, position), plane(warp.registers, op, position), PLANE_BYTES)
    tape.threads_left -= op.mode * popcount(mask)
    if not tape.threads_left:
        m.status = Status.FINISHED


@outline
def tape_access(m: Machine, op: Op, region: Region, storage: Storage, mask: int, access: int, depth: int) -> None:
    """After an access: a plane of offsets from the region's origin, then planes of the bytes that are there now."""
    tape, is_local, owner = m.tape, region.space == Space.LOCAL, m.block
    if region.space == Space.SHARED:
        owner = m.block.cluster.first
        while owner.shared != storage:
            owner = owner.peer
    is_visitor = m.block.index != tape.block
    if is_visitor and (owner.index != tape.block or access == Access.READ):
        return
    tape.time += 1
    wanted = Keep.LOADS if access == Access.READ else Keep.STORES
    if not (tape.keeps[op.pc] & wanted) or not ((tape.spaces >> region.space) & 1):
        return
    if (is_local or access == Access.READ) and not follows(tape, m.warp):
        return
    item, words = min(op.width, 4), (op.width + 3) >> 2
    row = append(m, tape, op, mask, 1 + words)
    row.depth, row.tag, row.width, row.access = depth, region.tag, op.width, access
    if is_visitor:
        row.pc, row.warp, row.phase = VISITOR_PC, 0, owner.phase
    elif owner != m.block:
        row.peer = 1 + owner.index
    for lane in lanes(mask):
        offsets = tape_plane(tape, row, 0)
        offsets[lane] = m.request.addresses[lane] - region.origin
        start = frame_of(m, m.block, m.warp, m.request.owners[lane], depth) if is_local else storage.host
        for word in range(words):
            tape_plane(tape, row, 1 + word)[lane] = read_item(start + offsets[lane] + 4 * word, item, 0)


@outline
def note_writers(m: Machine, op: Op, region: Region, mask: int, access: int) -> None:
    """Stamp the elements that a request writes, and notice a block that touches what another wrote."""
    stamp = ((m.block.index + 1) << WRITER_BLOCK_SHIFT) | (op.pc << WRITER_PC_SHIFT)
    for lane in lanes(mask):
        offset = m.request.addresses[lane] - region.low
        for element in range(offset // region.item, (offset + op.width - 1) // region.item + 1):
            earlier = region.writers[element]
            if earlier and not below(earlier ^ stamp, 1 << WRITER_BLOCK_SHIFT):
                m.recorder.blocks_interact |= Interaction.BACKWARD if earlier > stamp else Interaction.FORWARD
            if access != Access.READ:
                region.writers[element] = stamp | thread_of(m.warp, m.request.owners[lane])
