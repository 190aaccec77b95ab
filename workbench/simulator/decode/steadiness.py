"""Find the ops that a routine can hold (see `core/routines.py`).

A register is *steady* if nothing that is computed from memory or `blockIdx` is ever put in it, and otherwise *varying*.
An op is marked STEADY if it is a whole block's barrier, or uses only steady registers. It is marked REPEATED if it is
arithmetic or a shared access whose guard and address are steady, and whose data are varying or hoisted.
"""

from collections.abc import Sequence

from ...ptx.syntax import Address, Instruction
from ..core.codes import ZERO_PLANE, Flag, Meet, OpKind
from ..operands import planes_for
from .assembler import Assembler
from .idioms import read_by, registers_in, written_by


def mark_steady(out: Assembler, kernel: Sequence[tuple[Instruction, range]], pure: set[int], hoisted: set[str]) -> None:
    """`pure` has the first op of each instruction that depends on its operands alone."""
    if not any(op["kind"] == OpKind.BARRIER for op in out.ops) or any(op.get("channel") for op in out.ops):
        return  # no barrier orders an asynchronous copy
    flows = [(read_by(instruction), written_by(instruction), pcs[0] in pure) for instruction, pcs in kernel]
    varying: set[str] = set()
    while more := [writes for reads, writes, is_pure in flows if writes - varying and (reads & varying or not is_pure)]:
        varying.update(*more)
    kept = varying | hoisted  # only these are up to date while a routine plays
    for (instruction, pcs), (_, writes, _) in zip(kernel, flows):
        ops = [out.ops[pc] for pc in pcs]
        first = ops[0]
        addresses = {each.name for each in registers_in(x for x in instruction.operands if isinstance(x, Address))}
        guards = {instruction.guard.name} if instruction.guard else set()
        if (addresses | guards) & varying or first["flags"] & (Flag.POLLS | Flag.GRID_BARRIER):
            continue
        data = {each.name for each in registers_in(x for x in instruction.operands[1:] if not isinstance(x, Address))}
        flag = 0
        if first["kind"] == OpKind.BARRIER:
            flag = Flag.STEADY * (first["mode"] == Meet.SYNC and out.operands_of(pcs[0])[:2] == [ZERO_PLANE] * 2)
        elif first["kind"] in (OpKind.JUMP, OpKind.LOOP) or (pcs[0] in pure and writes.isdisjoint(varying)):
            flag = Flag.STEADY
        elif data <= kept and all(op["kind"] == OpKind.ARITHMETIC or op["flags"] & Flag.OWN_WORD for op in ops):
            flag = Flag.REPEATED
        for op in ops:
            op["flags"] |= flag
    results = {each for instruction, _ in kernel for each in registers_in(instruction.operands[:1])}
    steady = {
        out.registers[each.name] + word
        for each in results
        if each.name not in kept
        for word in range(planes_for(each.type))
    }
    out.begin(Instruction("exit", (), None, 0, ()), 0, False)
    out.emit(OpKind.EXIT, sorted(steady), mode=len(steady))  # no thread gets here: it only lists their planes
