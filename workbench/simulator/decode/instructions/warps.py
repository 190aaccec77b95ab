"""Shuffles, votes and the other instructions that the lanes of a warp perform together."""

from ....ptx.syntax import Operand, Register
from ...core.codes import SPARE_PLANE, ZERO_PLANE, Collective, OpKind
from ...operands import planes_for
from ...tape import RECORD
from ...words import Words
from ..assembler import Assembler
from .table import SINK, instruction


def _take_pair(words: Words) -> tuple[Operand, Operand]:
    """`d` or `d|p`."""
    operand = words.take()
    return (operand[0], operand[1]) if isinstance(operand, tuple) and len(operand) == 2 else (operand, SINK)


def _emit(out: Assembler, words: Words, mode: Collective, results: tuple[Operand, Operand], *values: int) -> int:
    """The member mask is the last operand of every collective."""
    members = out.source(words.take(), "b32")
    planes = (members, out.target(results[0], "b32"), out.target(results[1], "pred"), *values)
    return out.emit(OpKind.COLLECTIVE, planes, mode=mode)


@instruction("bar.warp.sync")
def synchronise(out: Assembler, words: Words) -> None:
    _emit(out, words, Collective.SYNC, (SINK, SINK))


@instruction("shfl")
def shuffle(out: Assembler, words: Words) -> None:
    words.one_of(["sync"])
    words.one_of(["b32"])
    mode = Collective[f"SHUFFLE_{words.one_of(['up', 'down', 'bfly', 'idx']).upper()}"]
    _emit(out, words, mode, _take_pair(words), *(out.source(words.take(), "b32") for _ in range(3)))


@instruction("vote")
def vote(out: Assembler, words: Words) -> None:
    words.one_of(["sync"])  # CUB writes it after the mode
    mode = Collective[f"VOTE_{words.one_of(['all', 'any', 'uni', 'ballot']).upper()}"]
    results = (words.take(), SINK) if words.one_of(["b32", "pred"]) == "b32" else (SINK, words.take())
    _emit(out, words, mode, results, out.source(words.take(), "pred"))


@instruction("match")
def match(out: Assembler, words: Words) -> None:
    words.one_of(["sync"])
    mode, type_name = Collective[f"MATCH_{words.one_of(['any', 'all']).upper()}"], words.one_of(["b32", "b64"])
    results, value = _take_pair(words), out.source(words.take(), type_name)
    _emit(out, words, mode, results, value, value + 1 if type_name == "b64" else ZERO_PLANE)


@instruction("redux.sync")
def reduce(out: Assembler, words: Words) -> None:
    operation, type_name = words.one_of(["add", "min", "max", "and", "or", "xor"]), words.one_of(["u32", "s32", "b32"])
    form = out.form(f"{operation}.{type_name}", 2)
    results, value = (words.take(), SINK), out.source(words.take(), type_name)
    folding = (SPARE_PLANE, SPARE_PLANE, SPARE_PLANE + 1)
    out.forms[_emit(out, words, Collective.REDUCE, results, value, ZERO_PLANE, ZERO_PLANE, *folding)] = form


@instruction("elect.sync")
def elect(out: Assembler, words: Words) -> None:
    _emit(out, words, Collective.ELECT, _take_pair(words))


@instruction(RECORD)
def record(out: Assembler, words: Words) -> None:
    ends, registers = words.take(), [each for each in words.operands if isinstance(each, Register)]
    planes = [out.registers[each.name] + word for each in registers for word in range(planes_for(each.type))]
    out.emit(OpKind.RECORD, planes, width=len(planes), mode=ends == 1)


@instruction("activemask")
def active_mask(out: Assembler, words: Words) -> None:
    out.emit(OpKind.ACTIVE_MASK, [out.target(words.take(), words.one_of(["b32"]))])
