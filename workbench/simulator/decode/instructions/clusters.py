"""Addresses in another block of the cluster, and the stores that report to an mbarrier there."""

from ...core.codes import (
    PEER_BITS,
    PEER_FIELD,
    PEER_SHIFT,
    RANK_PLANE,
    SINK_PLANE,
    SPARE_PLANE,
    ZERO_PLANE,
    Channel,
    Flag,
    OpKind,
    Signal,
    Space,
)
from ...words import Words
from ..assembler import Assembler
from . import memory
from .table import instruction

_FIELD, _TEST = SPARE_PLANE + 2, SPARE_PLANE + 3
_A_CHOOSES_B_OR_C = 0xCA


@instruction("mapa")
def map_to_block(out: Assembler, words: Words) -> None:
    """An address that is mapped to its own block comes out as it would have been unmapped, as on a GPU."""
    words.allow("shared::cluster")
    type_name = words.one_of(["u32", "u64"])
    target, source = out.target(words.take(), type_name), out.source(words.take(), type_name)
    rank = out.source(words.take(), "u32")
    out.compute("setp.eq.u32", _TEST, rank, RANK_PLANE)
    out.compute("min.u32", _FIELD, rank, out.constant(2**PEER_BITS - 2))
    out.compute("add.s32", _FIELD, _FIELD, out.constant(1))
    out.compute("selp.b32", _FIELD, ZERO_PLANE, _FIELD, _TEST)
    out.compute("bfi.b32", target, _FIELD, source, out.constant(PEER_SHIFT), out.constant(PEER_BITS))
    if type_name == "u64":
        out.compute("mov.b32", target + 1, source + 1)


@instruction("getctarank")
def rank_of_address(out: Assembler, words: Words) -> None:
    words.allow("shared::cluster")
    target, source = out.target(words.take(), "u32"), out.source(words.take(), words.one_of(["u32", "u64"]))
    out.compute("bfe.u32", _FIELD, source, out.constant(PEER_SHIFT), out.constant(PEER_BITS))
    out.compute("setp.eq.u32", _TEST, _FIELD, ZERO_PLANE)
    out.compute("sub.s32", _FIELD, _FIELD, out.constant(1))
    out.compute("selp.b32", target, RANK_PLANE, _FIELD, _TEST)


@instruction("st.async", "red.async")
def store_and_signal(out: Assembler, words: Words) -> None:
    """As on a GPU, the mbarrier is in the destination's block, whichever its own address names."""
    words.one_of(["mbarrier::complete_tx::bytes"])
    space = Space.SHARED if "shared::cluster" in words.modifiers else Space.NONE
    if len(words.operands) != 3:
        out.malformed(f"expected 3 operands, but found {len(words.operands)}")
    (destination, _), _ = out.address(words.operands[0], space)
    (low, high), offset = out.address(words.operands.pop(), space)
    out.compute("lop3.b32", _FIELD, out.constant(PEER_FIELD), destination, low, out.constant(_A_CHOOSES_B_OR_C))
    (memory.store if out.instruction.name == "st" else memory.atomic)(out, words)
    access = out.ops[-1]
    access["channel"], access["flags"] = Channel.MBARRIER, access["flags"] & ~(Flag.USUAL | Flag.ONE_WORD)
    planes = (_FIELD, high, ZERO_PLANE, out.constant(access["width"]), SINK_PLANE, SINK_PLANE + 1)
    fields = {"space": space, "offset": offset, "width": 8, "item": 4, "mode": Signal.COMPLETE_STORE}
    out.emit(OpKind.MBARRIER, planes, (), flags=Flag.ATOMIC | Flag.RELEASE, **fields)
