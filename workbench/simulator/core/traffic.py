"""Count a request's sectors or wavefronts as Nsight Compute does, and log its accesses."""

from typing import cast

from ..native import Array, inline, lanes, lowest, memset, outline, popcount
from .basics import thread_of
from .clusters import block_of_rank, peer_rank
from .codes import LOW_WORD, PEER_SHIFT, Access, Channel, Space
from .machine_state import Machine
from .regions import region_of
from .state import Op

SCRATCH_AT = 8 * 128  # past the planes that `transfer` uses


@inline
def distinct(addresses: Array[int], mask: int, shift: int) -> int:
    """One lane for each different value of  address >> shift."""
    firsts, highest = 0, -1
    for lane in lanes(mask):
        value, is_new = addresses[lane] >> shift, True
        if value <= highest:
            for first in lanes(firsts):
                if (addresses[first] >> shift) == value:
                    is_new = False
                    break
        highest = max(highest, value)
        firsts |= is_new << lane
    return firsts


@inline
def pairs_agree(addresses: Array[int], mask: int, distance: int) -> bool:
    for lane in lanes(mask):
        if (mask >> (lane ^ distance)) & 1 and addresses[lane] != addresses[lane ^ distance]:
            return False
    return True


@inline
def lanes_served_together(addresses: Array[int], mask: int, width: int, access: int) -> int:
    """Shared memory serves 128 bytes of requests at a time, or twice that if a load's lanes agree in pairs."""
    if width <= 4:
        return 32
    is_paired = access == Access.READ and (pairs_agree(addresses, mask, 1) or pairs_agree(addresses, mask, 2))
    return (256 if is_paired else 128) // width


@inline
def deepest_bank(m: Machine, mask: int, width: int) -> int:
    depths = cast(Array[int], cast(int, m.scratch) + SCRATCH_AT)
    memset(depths, 0, 8 * 32)
    deepest = 0
    for lane in lanes(distinct(m.request.addresses, mask, max(lowest(width), 2))):
        bank = ((m.request.addresses[lane] & LOW_WORD) >> 2) & 31
        depths[bank] += 1
        deepest = max(deepest, depths[bank])
    return deepest


@inline
def usual_stride(addresses: Array[int], mask: int) -> int:
    """The distance between neighbouring active lanes, if most of them agree on it."""
    others = mask & (mask - 1)
    if not others:
        return 0
    previous = addresses[lowest(mask)]
    stride, votes = addresses[lowest(others)] - previous, 0
    for lane in lanes(others):
        votes, previous = votes + (addresses[lane] - previous == stride), addresses[lane]
    return stride if 2 * votes > popcount(others) else 0


@outline
def count_request(m: Machine, op: Op, space: int, mask: int, access: int) -> None:
    addresses, width = m.request.addresses, op.width
    if access == Access.ATOMIC:
        m.recorder.tallies[op.pc].atomics += popcount(mask)
        return
    if op.channel > Channel.CP_ASYNC or (op.channel and space == Space.SHARED):
        return  # the copy engine and the tensor cores make no load or store requests
    units, ideal = 0, 0
    if space == Space.GLOBAL:
        units = popcount(distinct(addresses, mask, 5))
        ideal = (popcount(distinct(addresses, mask, 0)) * width + 31) >> 5
    else:
        size = lanes_served_together(addresses, mask, width, access)
        for group in range(32 // size):
            part = mask & (((1 << size) - 1) << (group * size))
            units += deepest_bank(m, part, width)
            ideal += part != 0
    traffic = m.recorder.traffic[op.pc * 4 + (space == Space.SHARED) * 2 + access]
    traffic.requests += 1
    traffic.units += units
    traffic.ideal += ideal
    if units - ideal > traffic.worst_waste:
        traffic.worst_waste, traffic.worst_tag = units - ideal, region_of(m, op.pc, addresses[lowest(mask)]).tag
        traffic.worst_stride = usual_stride(addresses, mask)


@outline
def log_request(m: Machine, op: Op, mask: int, access: int, refused: int) -> None:
    m.recorder.requests += 1
    for lane in lanes(mask):
        address = m.request.addresses[lane]
        region = region_of(m, op.pc, address)
        m.recorder.log_room -= (op.width - 1) // max(region.item, 1) + 1
        if m.recorder.log_room < 0:
            m.recorder.log_full = 1
            return
        row = m.recorder.log[m.recorder.log_count]
        row.request, row.block, row.pc, row.phase = m.recorder.requests, m.block.index, op.pc, m.block.phase
        rank = peer_rank(m, region, address)
        row.address = address - ((rank + 1) << PEER_SHIFT)
        row.owner = m.block.index if rank < 0 else block_of_rank(m.block.cluster, rank).index
        row.thread, row.shape = thread_of(m.warp, m.request.owners[lane]), (op.width << 8) | (op.channel << 2) | access
        row.refused = refused
        row.tag = region.tag
        m.recorder.log_count += 1
