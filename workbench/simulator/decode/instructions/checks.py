"""Instructions that no PTX text can spell: those that `simulator/taints.py` adds to a module."""

from ...core.codes import Check, OpKind, Space
from ...words import Words
from ..assembler import Assembler
from .table import SPACES, instruction

TAINT = "$taint"
_MODES = {each.name.lower(): each for each in Check}


@instruction(TAINT)
def taint(out: Assembler, words: Words) -> None:
    """`load taint, [address], width`;  `store [address], taint, width`, and the like;  or `copy taint, sources...`."""
    mode, space = _MODES[words.one_of(_MODES)], words.choose(SPACES, Space.NONE)
    out.has_taints = True
    if mode <= Check.PACK:
        target = words.take()
        planes = [out.source(each, "b64") for each in words.operands]
        results = [] if mode == Check.USE else [out.target(target, "b64")]
        out.emit(OpKind.CHECK, results + planes, mode=mode, width=len(planes))
        return
    first, second, width = words.operands
    address, value = (second, first) if mode == Check.LOAD else (first, second)
    base, offset = out.address(address, space)
    assert isinstance(width, int)
    out.emit(OpKind.CHECK, [*base, out.source(value, "b64")], mode=mode, space=space, offset=offset, width=width)
