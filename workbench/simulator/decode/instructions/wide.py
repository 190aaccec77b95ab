"""The rows of the instructions that `simulator/wide/` runs in Python."""

import ctypes
from collections.abc import Callable
from functools import partial

from ...core.codes import ALL_LANES, Channel, Collective, Flag, OpKind, Space
from ...operands import planes_for
from ...warp import Operation
from ...wide import bulk_copies, matrix_moves, mma, tensor_copies, texture_fetches, wgmma, wmma
from ...wide.plans import Planned
from ...words import Words, require
from ..assembler import Assembler
from .table import instruction

Builder = Callable[[Words], Operation]
_BY_A_WHOLE_WARP: dict[str, Builder] = {
    "ldmatrix": matrix_moves.load,
    "stmatrix": matrix_moves.store,
    "movmatrix": matrix_moves.transpose,
    "mma": mma.multiply,
    "wmma.load": wmma.load,
    "wmma.store": wmma.store,
    "wmma.mma": wmma.multiply,
    "wgmma.mma_async": wgmma.multiply,
}
_BY_EACH_LANE: dict[str, Builder] = {
    "cp.async.bulk": bulk_copies.copy,
    "cp.async.bulk.tensor": tensor_copies.copy,
    "cp.reduce.async.bulk": bulk_copies.reduce,
    "cp.reduce.async.bulk.tensor": tensor_copies.reduce,
    "tex": texture_fetches.fetch,
    "tld4": texture_fetches.gather,
    "suld.b": partial(texture_fetches.surface, stores=False),
    "sust.b": partial(texture_fetches.surface, stores=True),
}
# By a word of the opcode.
_CHANNELS = {"wgmma": Channel.WGMMA, "bulk_group": Channel.BULK_GROUP, "mbarrier::complete_tx::bytes": Channel.MBARRIER}


def _row(prefix: str, build: Builder, out: Assembler, words: Words) -> None:
    words.allow("sync", "aligned")
    operation, opcode = build(words), out.instruction.opcode.split(".")
    require(not words.modifiers)
    channel = next((_CHANNELS[word] for word in opcode if word in _CHANNELS), Channel.PLAIN)
    if prefix in _BY_EACH_LANE:
        out.python(operation, channel=channel, flags=Flag.ATOMIC if "reduce" in opcode else 0)
        return
    planes, fields = [out.constant(ALL_LANES)], {"mode": Collective.PYTHON, "channel": int(channel)}
    if isinstance(plan := operation, Planned):
        fields["target"] = ctypes.addressof(plan.record)
        if plan.address:
            space = Space.SHARED if plan.space == "shared" else Space.NONE
            base, offset = out.address(plan.address, space)
            planes += [*base, out.source(plan.stride, "u32")]
            fields |= {"space": space, "offset": offset, "width": plan.piece_bytes}
        planes += [out.registers[each.name] + word for each in plan.registers for word in range(planes_for(each.type))]
    out.python(operation, OpKind.COLLECTIVE, *planes, **fields)


for _prefix, _build in (_BY_A_WHOLE_WARP | _BY_EACH_LANE).items():
    instruction(_prefix)(partial(_row, _prefix, _build))
