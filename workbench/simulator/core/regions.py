"""Find the region that an address points into.

Outside global memory the address holds the region's tag. A global address is looked up among the regions that the
launch has touched so far, and Python is asked for any other.
"""

from typing import cast

from ..native import below, inline, invoke, outline
from .codes import REACH, SHARED_TAGS, TAG_COUNT, TAG_SHIFT
from .machine_state import Machine
from .state import Region


@inline
def tag_of(address: int) -> int:
    return (address >> TAG_SHIFT) & (TAG_COUNT - 1)


@inline
def holds(region: Region, address: int) -> bool:
    return below(address - region.low, region.size)


@inline
def search(m: Machine, address: int) -> Region:
    """Null if the launch has touched no region that holds the address."""
    memory = m.memory
    low, high = 0, memory.count
    while low < high:
        middle = (low + high) >> 1
        if memory.starts[middle] <= address:
            low = middle + 1
        else:
            high = middle
    region = cast(Region, memory.regions[low - 1] if low else 0)
    while region and not holds(region, address):
        region = region.overlapping
    return region


@outline
def find_global(m: Machine, pc: int, address: int) -> Region:
    memory, hint = m.memory, m.memory.hints[pc]
    if hint.is_certain and below(address - hint.region.low + REACH, 2 * REACH):
        return hint.region
    region = search(m, address)
    if not region:
        if pc != memory.asking_pc or not below(address - memory.answer_low, memory.answer_size):
            memory.asking_pc, memory.wants_bytes = pc, False
            invoke(memory.ask, address, 0, 0)
        return memory.answer
    if not hint.is_certain:
        hint.region = region
    return region


@inline
def region_of(m: Machine, pc: int, address: int) -> Region:
    """The region that holds an op's address, or else the one that it has strayed from, or else an empty one."""
    if tag_of(address) >= SHARED_TAGS or not address:
        return m.memory.tagged[tag_of(address)]
    region = m.memory.hints[pc].region
    return region if holds(region, address) else find_global(m, pc, address)
