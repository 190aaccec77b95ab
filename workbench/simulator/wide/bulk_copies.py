"""cp.async.bulk and cp.reduce.async.bulk: one thread moves a run of bytes to, from or between shared memories."""

from collections.abc import Callable

import numpy as np

from ..core.codes import PEER_FIELD, PEER_SHIFT
from ..tma_descriptors import CHUNK
from ..warp import Operation, WarpView
from ..words import Words, require
from .reductions import DTYPES, OPERATIONS, Reduction

_SPACES = {"global": "global", "shared::cta": "shared", "shared::cluster": "shared"}
_MOST_SHARED_BYTES = 228 * 1024
_NEEDS_CLUSTERS = "A copy from shared memory to shared memory needs a launch in clusters, and this launch has none."
_ONLY_SENDS = "Its source is in another block. A copy can only send: let the block that has the bytes issue it."
_PEER = np.uint64(PEER_FIELD)
Pieces = tuple[np.ndarray, np.ndarray]  # addresses, and a row of bytes for each


class Route:
    """Which way a copy goes, and how it says that it has finished."""

    def __init__(self, form: Words) -> None:
        self.target, self.source = _SPACES[form.one_of(_SPACES)], _SPACES[form.one_of(_SPACES)]
        require("shared" in (self.target, self.source))
        self.to_shared = self.target == "shared"
        form.one_of(["mbarrier::complete_tx::bytes" if self.to_shared else "bulk_group"])
        form.allow("L2::cache_hint")
        self.is_multicast = self.to_shared and form.has("multicast::cluster")

    def for_each_lane(
        self, form: Words, start: Callable[[WarpView, int], Pieces | None], reduction: Reduction | None = None
    ) -> Operation:
        """`start` does one lane's copy to global memory. For one to shared, it reads the pieces, or else faults."""
        barrier_operand = form.address() if self.to_shared else None
        mask_operand = form.take() if self.is_multicast else None

        def run(warp: WarpView) -> None:
            for lane in warp.lanes.tolist():
                read_at, pieces = warp.now, start(warp, lane)
                if barrier_operand is None:
                    continue
                barrier = warp.address(barrier_operand, "shared")[lane]
                peers = None if mask_operand is None else _peers(warp, lane, int(warp.read(mask_operand)[lane]))
                if pieces is None or peers == []:
                    warp.abandon_block()
                    return
                targets, data = pieces
                # As on a GPU, the barrier is in the destination's block, whichever its own address names.
                for peer in peers or targets[:1] & _PEER:
                    if peers:
                        warp.tick()  # each block's barrier tells only of the bytes that land there
                    deliver(warp, lane, (targets & ~_PEER) | peer, data, reduction)
                    warp.complete_copy(lane, int((barrier & ~_PEER) | peer), data.size, read_at)

        return run


def _peers(warp: WarpView, lane: int, mask: int) -> list[np.uint64]:
    """What `mapa` puts in an address for each block that a multicast goes to, or nothing after a fault."""
    mask, size = mask & 0xFFFF, warp.cluster_size
    if mask and not mask >> size:
        ranks = (rank for rank in range(size) if (mask >> rank) & 1)
        return [np.uint64(0 if rank == warp.rank else (rank + 1) << PEER_SHIFT) for rank in ranks]
    named = f"rank {mask.bit_length() - 1}" if mask else "no block"
    text = f"Its multicast mask, {mask:#b}, names {named}, and the cluster has ranks 0 to {size - 1}, one for each bit."
    warp.fault("out-of-bounds", lane, text)
    return []


def deliver(warp: WarpView, lane: int, targets: np.ndarray, data: np.ndarray, reduction: Reduction | None) -> None:
    if reduction:
        data = reduction(warp.load(targets, data.shape[1], lane), data)
    warp.store(targets, data, lane)


def reduce(form: Words) -> Operation:
    reduction = Reduction(form.one_of(OPERATIONS), DTYPES[form.one_of(DTYPES)])
    require(reduction.dtype in reduction.allowed_dtypes)
    form.allow("noftz")
    return copy(form, reduction)


def copy(form: Words, reduction: Reduction | None = None) -> Operation:
    route = Route(form)
    target_operand, source_operand, size_operand = form.address(), form.address(), form.take()

    def copy_bytes(warp: WarpView, lane: int) -> Pieces | None:
        target = warp.address(target_operand, route.target)[lane]
        source = warp.address(source_operand, route.source)[lane]
        size = int(warp.read(size_operand)[lane])
        if route.source == route.target and (source & _PEER or not warp.has_clusters):
            warp.fault("out-of-bounds", lane, _ONLY_SENDS if warp.has_clusters else _NEEDS_CLUSTERS)
            return None
        if size % CHUNK:
            text = (
                f"A bulk copy moves a multiple of {CHUNK} bytes, but this one's size is {size:,}. A GPU drops the rest."
            )
            warp.fault("misaligned", lane, text, int(target))
            return None
        for end, address in ("destination", target), ("source", source):
            if not warp.require_alignment(lane, int(address), CHUNK, f"the {end} of a bulk copy"):
                return None
        # A longer copy has already run off the end of shared memory, which the load or store reports.
        offsets = np.arange(0, min(size, _MOST_SHARED_BYTES + CHUNK), CHUNK, dtype=np.uint64)
        pieces = target + offsets, warp.load(source + offsets, CHUNK, lane)
        if not route.to_shared:
            deliver(warp, lane, *pieces, reduction)
        return pieces

    return route.for_each_lane(form, copy_bytes, reduction)
