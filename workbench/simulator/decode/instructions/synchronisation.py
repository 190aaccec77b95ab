"""Barriers, fences, mbarriers, and the groups that asynchronous operations complete in."""

from ...core.codes import SINK_PLANE, ZERO_PLANE, Channel, Flag, Meet, OpKind, Signal, Space
from ...core.ordering import COMMIT_RING
from ...words import NotImplementedHere, Words
from ..assembler import Assembler
from .table import ORDERS, SCOPES, SINK, SPACES, instruction

_REDUCTIONS = {"popc": Meet.POPC, "and": Meet.AND, "or": Meet.OR}
_GRID_SYNC_HEADER = "cooperative_groups/details/sync.h"
_GROUPS = {"cp.async.bulk": Channel.BULK_GROUP, "cp.async": Channel.CP_ASYNC, "wgmma": Channel.WGMMA}


@instruction("bar", "barrier")
def barrier(out: Assembler, words: Words) -> None:
    words.allow("cta", "aligned")
    action = words.one_of(["sync", "arrive", "red"])
    mode, result, vote = Meet.ARRIVE if action == "arrive" else Meet.SYNC, SINK_PLANE, ZERO_PLANE
    if action == "red":
        mode = _REDUCTIONS[words.one_of(_REDUCTIONS)]
        result = out.target(words.take(), words.one_of(["u32"] if mode == Meet.POPC else ["pred"]))
        vote = out.source(words.operands.pop() if words.operands else words.take(), "pred")
    identity, count = out.source(words.take(), "u32"), out.source(words.take(0), "u32")
    is_grids = any(at.file.replace("\\", "/").endswith(_GRID_SYNC_HEADER) for at in out.instruction.locations)
    out.emit(OpKind.BARRIER, (identity, count, vote, result), mode=mode, flags=Flag.GRID_BARRIER * is_grids)


@instruction("barrier.cluster.arrive", "barrier.cluster.wait")
def cluster_barrier(out: Assembler, words: Words) -> None:
    words.allow("aligned")
    kind = OpKind.CLUSTER_WAIT if "wait" in out.instruction.modifiers else OpKind.CLUSTER_ARRIVE
    out.emit(kind, flags=words.choose(ORDERS, ORDERS["acq_rel"]) & (Flag.ACQUIRE | Flag.RELEASE))


@instruction("fence", "membar")
def fence(out: Assembler, words: Words) -> None:
    words.allow("sc", "sync_restrict::shared::cta", "sync_restrict::shared::cluster", "mbarrier_init")
    out.emit(OpKind.FENCE, flags=words.choose(ORDERS, ORDERS["acq_rel"]) | SCOPES[words.one_of(SCOPES)])


@instruction("fence.proxy.async", "fence.proxy.async::generic")
def proxy_fence(out: Assembler, words: Words) -> None:
    is_for_shared = not words.has("global")
    words.modifiers.clear()
    out.emit(OpKind.PROXY_FENCE if is_for_shared else OpKind.NOTHING)


def _channel(out: Assembler) -> Channel:
    return next(channel for prefix, channel in _GROUPS.items() if out.instruction.opcode.startswith(prefix))


@instruction(*(f"{prefix}.commit_group" for prefix in _GROUPS))
def commit_group(out: Assembler, words: Words) -> None:
    words.allow("sync", "aligned")
    if _channel(out) == Channel.WGMMA:
        out.emit(OpKind.BARRIER, (ZERO_PLANE, out.constant(128), ZERO_PLANE, SINK_PLANE), mode=Meet.WARPGROUP)
    out.emit(OpKind.COMMIT, channel=_channel(out))


@instruction(*(f"{prefix}.wait_group" for prefix in _GROUPS))
def wait_group(out: Assembler, words: Words) -> None:
    words.allow("sync", "aligned")
    pending, channel = words.take(), _channel(out)
    if not isinstance(pending, int) or not 0 <= pending < COMMIT_RING:
        raise NotImplementedHere
    if channel == Channel.BULK_GROUP and words.has("read"):
        channel = Channel.BULK_GROUP_READ
    out.emit(OpKind.WAIT, channel=channel, mode=pending)


@instruction("cp.async.wait_all")
def wait_all(out: Assembler, words: Words) -> None:
    out.emit(OpKind.COMMIT, channel=Channel.CP_ASYNC)
    out.emit(OpKind.WAIT, channel=Channel.CP_ASYNC, mode=0)


class _MBarrier:
    """Takes the modifiers and the address that every mbarrier instruction has."""

    def __init__(self, out: Assembler, words: Words) -> None:
        words.allow("b64", "noComplete", *SCOPES)
        self.order = words.choose(ORDERS, ORDERS["acq_rel"])  # unless it says otherwise, it releases or acquires
        self.out, self.space = out, words.choose(SPACES, Space.NONE)
        self.base, self.offset = out.address(words.take(), self.space)

    def emit(self, signal: Signal, count: int = ZERO_PLANE, size: int = ZERO_PLANE, result: int = SINK_PLANE) -> None:
        planes = (*self.base, count, size, result, result + 1)
        fields = {"space": self.space, "offset": self.offset, "width": 8, "item": 4, "mode": signal}
        self.out.emit(
            OpKind.MBARRIER, planes, (), flags=Flag.OVERWRITES if signal == Signal.INIT else self.order, **fields
        )


@instruction("mbarrier.init")
def initialise(out: Assembler, words: Words) -> None:
    _MBarrier(out, words).emit(Signal.INIT, count=out.source(words.take(), "u32"))


@instruction("mbarrier.inval")
def invalidate(out: Assembler, words: Words) -> None:
    _MBarrier(out, words).emit(Signal.INVAL)


@instruction("mbarrier.expect_tx", "mbarrier.complete_tx")
def count_bytes(out: Assembler, words: Words) -> None:
    signal = Signal.EXPECT_TX if "expect_tx" in out.instruction.modifiers else Signal.COMPLETE_TX
    _MBarrier(out, words).emit(signal, size=out.source(words.take(), "u32"))


@instruction("mbarrier.arrive", "mbarrier.arrive_drop")
def arrive(out: Assembler, words: Words) -> None:
    signal = Signal.ARRIVE_DROP if "arrive_drop" in out.instruction.modifiers else Signal.ARRIVE
    if not (words.has("cluster") or out.flags & Flag.OWN_SHARED):
        out.flags |= Flag.NARROW_ARRIVAL
    state, target = out.target(words.take(SINK), "b64"), _MBarrier(out, words)
    amount = out.source(words.take(1), "u32")
    count, size = (out.constant(1), amount) if words.has("expect_tx") else (amount, ZERO_PLANE)
    target.emit(signal, count, size, state)


@instruction("mbarrier.test_wait", "mbarrier.try_wait")
def test(out: Assembler, words: Words) -> None:
    result, target = out.target(words.take(), "pred"), _MBarrier(out, words)
    signal = Signal.TEST_PARITY if words.has("parity") else Signal.TEST_STATE
    target.emit(signal, count=out.source(words.take(), "u32"), result=result)


@instruction("mbarrier.pending_count")
def pending_count(out: Assembler, words: Words) -> None:
    """An arrival's state is its phase, then the count that was pending."""
    words.allow("b64")
    out.compute("mov.b32", out.target(words.take(), "u32"), out.source(words.take(), "b64") + 1)


@instruction("cp.async.mbarrier.arrive")
def track_copies(out: Assembler, words: Words) -> None:
    _MBarrier(out, words).emit(Signal.TRACK_COPIES, count=out.constant(words.has("noinc")))


@instruction("nanosleep")
def sleep(out: Assembler, words: Words) -> None:
    out.emit(OpKind.SLEEP, [out.source(words.take(), words.one_of(["u32"]))])
