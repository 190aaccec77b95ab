"""TMA and wgmma reach shared memory by another way than threads do, and see a thread's store only past a proxy fence.

Each fence adds all that happened before it to one node of facts, `m.facts.proxied`. So it serves for the stores of its
own thread, and for those that a barrier has ordered before it.
"""

from ..native import below, inline, lanes, outline
from .basics import report, thread_of
from .codes import ALL_LANES, Channel, EventKind, Space
from .machine_state import Machine
from .ordering import block_at, join, knows, snapshot, source_of
from .races import is_known
from .regions import region_of
from .shadow import ASYNC, LATEST_ATOMIC, LATEST_WRITE, PAGE_SHIFT, THREAD, cell_of, op_of, stamps, time_of
from .state import Block, Warp


@inline
def proxy_fence(m: Machine, block: Block, warp: Warp, mask: int) -> None:
    m.facts.proxied = join(m, m.facts.proxied, snapshot(m, block, warp, mask))


@outline
def find_write(m: Machine, address: int, width: int, must_be_unfenced: int) -> int:
    """The stamp of the last write to one of some bytes of the block's shared memory, or 0."""
    region, pages = region_of(m, m.op.pc, address), m.block.shared.pages
    if region.space != Space.SHARED or not pages or not below(address - region.low, region.size):
        return 0
    offset = address - region.origin
    page = pages[offset >> PAGE_SHIFT]
    for cell in range(cell_of(offset, page.shift), cell_of(offset | (width - 1), page.shift) + 1):
        stamp = 0
        for which in lanes(page.used & (LATEST_WRITE | LATEST_ATOMIC)):
            if time_of(stamps(page, which)[cell]) >= time_of(stamp):
                stamp = stamps(page, which)[cell]
        if not must_be_unfenced:
            return stamp
        if stamp and not (stamp & ASYNC) and not is_known(m, m.facts.proxied, stamp, block_at(m, time_of(stamp))):
            return stamp
    return 0


@outline
def require_fence(m: Machine, address: int, width: int, lane: int) -> None:
    """For a piece that the running copy or wgmma reads."""
    stamp = find_write(m, address, width, True)
    if stamp:
        event = report(m, EventKind.UNFENCED, m.op.pc, op_of(m, stamp).pc, address, thread_of(m.warp, lane))
        if event.count == 1:
            event.other_thread, event.other_block = stamp & THREAD, block_at(m, time_of(stamp))


def last_write(m: Machine, address: int) -> int:
    return find_write(m, address, 1, False)


def has_waited(m: Machine, lane: int, time: int) -> int:
    """Whether a lane of the running warp knows that the wgmma which it started at some time is complete."""
    source = source_of(m.block.index, m.warp.index, Channel.WGMMA)
    return 1 if knows(m, m.warp.known[lane], source, ALL_LANES, time, source) else 0
