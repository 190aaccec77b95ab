"""cp.async.bulk and cp.reduce.async.bulk: one thread moves a run of bytes to or from shared memory."""

from collections.abc import Callable

import numpy as np

from ..tma_descriptors import CHUNK
from ..warp import WarpView
from .forms import Operation, Remainder, require
from .reductions import DTYPES, OPERATIONS, Reduction

_SPACES = {"global": "global", "shared::cta": "shared", "shared::cluster": "shared"}
_MOST_SHARED_BYTES = 228 * 1024


class Route:
    """Which way a copy goes, and how it says that it has finished."""

    def __init__(self, form: Remainder) -> None:
        self.target, self.source = _SPACES[form.one_of(_SPACES)], _SPACES[form.one_of(_SPACES)]
        require(self.target != self.source)  # shared to shared needs a cluster
        self.to_shared = self.target == "shared"
        form.one_of(["mbarrier::complete_tx::bytes" if self.to_shared else "bulk_group"])
        form.optional("L2::cache_hint")

    def for_each_lane(self, form: Remainder, copy: Callable[[WarpView, int], int | None]) -> Operation:
        """`copy` does one lane's copy and returns its size, or None after a fault."""
        barrier = form.address() if self.to_shared else None

        def run(warp: WarpView) -> None:
            for lane in warp.lanes.tolist():
                size = copy(warp, lane)
                if barrier is None:
                    continue
                if size is None:
                    warp.abandon_block()
                    return
                warp.complete_copy(lane, int(warp.address(barrier, "shared")[lane]), size)

        return run


def deliver(warp: WarpView, lane: int, targets: np.ndarray, data: np.ndarray, reduction: Reduction | None) -> None:
    if reduction:
        data = reduction(warp.load(targets, data.shape[1], lane), data)
    warp.store(targets, data, lane)


def reduce(form: Remainder) -> Operation:
    reduction = Reduction(form.one_of(OPERATIONS), np.dtype(DTYPES[form.one_of(DTYPES)]).name)
    require(reduction.dtype in reduction.allowed_dtypes)
    form.optional("noftz")
    return copy(form, reduction)


def copy(form: Remainder, reduction: Reduction | None = None) -> Operation:
    route = Route(form)
    target_operand, source_operand, size_operand = form.address(), form.address(), form.operand()

    def copy_bytes(warp: WarpView, lane: int) -> int | None:
        target = warp.address(target_operand, route.target)[lane]
        source = warp.address(source_operand, route.source)[lane]
        size = int(warp.read(size_operand)[lane])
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
        deliver(warp, lane, target + offsets, warp.load(source + offsets, CHUNK, lane), reduction)
        return size

    return route.for_each_lane(form, copy_bytes)
