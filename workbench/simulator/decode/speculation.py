"""Find the loads that the compiler may have made up.

It turns `if (i < n) sum += s[3];` into a load, an add and a select, since a fixed address is always safe to read.
Such a load is checked where its value is selected, and only in the lanes that select it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from ...ptx.syntax import Address, Instruction, Register, Symbol
from .flow import BasicBlock
from .idioms import by_register, read_by, written_by

_ORDERS_MEMORY = {"bar", "barrier", "fence", "membar", "atom", "red", "mbarrier", "cp", "call", "shfl", "vote", "wgmma"}
MOST_STEPS = 16  # the compiler speculates only a few instructions


class Check(NamedTuple):
    load: Instruction
    guard: Register

    @property
    def instruction(self) -> Instruction:
        """The load again, in the lanes that use it, with its result dropped."""
        results, *rest = self.load.operands
        sinks = (Symbol("_"),) * len(results) if isinstance(results, tuple) else Symbol("_")
        return replace(self.load, operands=(sinks, *rest), guard=self.guard)


def deferred_checks(blocks: Sequence[BasicBlock]) -> dict[int, list[Check]]:
    """The checks to make before some instructions, by their `id`."""
    instructions = [instruction for block in blocks for instruction in block.instructions]
    loads = [each for each in instructions if _is_plain_fixed_load(each)]
    if not loads:
        return {}
    headers = {id(each) for latch in blocks for block in latch.loop[:1] for each in block.instructions[:1]}
    stretches = accumulate(each.name in _ORDERS_MEMORY or id(each) in headers for each in instructions)
    stretch = dict(zip(map(id, instructions), stretches))
    readers, writers = by_register(instructions, read_by), by_register(instructions, written_by)
    checks = defaultdict(list)
    for load in loads:
        selections = _selections(load, readers, writers)
        if all(stretch[id(selection)] == stretch[id(load)] for selection, _ in selections):
            for selection, guard in selections:
                checks[id(selection)].append(Check(load, guard))
    return checks


def _is_plain_fixed_load(instruction: Instruction) -> bool:
    match instruction.operands:
        case (_, Address(Symbol())):
            return instruction.opcode.startswith(("ld.shared.", "ld.global.")) and not instruction.guard
    return False


def _selections(
    load: Instruction, readers: Mapping[str, list[Instruction]], writers: Mapping[str, list[Instruction]]
) -> list[tuple[Instruction, Register]]:
    """Where a load's value is kept or dropped, and the predicate that keeps it. Empty if it has any other use."""
    derived, waiting, selections = written_by(load), [load], []
    while waiting:
        source = waiting.pop()
        for name in written_by(source):
            # Where the thread has just stored the value itself, the compiler uses that in place of the load.
            stores = [each for each in readers[name] if each.name == "st" and each.operands[0] == load.operands[1]]
            is_forwarded = source is load and len(writers[name]) == len(stores) + 1
            if len(writers[name]) > 1 and not is_forwarded:
                return []
            for reader in (each for each in readers[name] if not (is_forwarded and each in stores)):
                if guard := _keeps_if(reader, derived):
                    selections.append((reader, guard))
                elif reader.name in _ORDERS_MEMORY or not written_by(reader) or len(derived) > MOST_STEPS:
                    return []
                elif not written_by(reader) <= derived:
                    derived |= written_by(reader)
                    waiting.append(reader)
    return [] if any(guard.name in derived for _, guard in selections) else selections


def _keeps_if(instruction: Instruction, derived: set[str]) -> Register | None:
    is_derived = [isinstance(each, Register) and each.name in derived for each in instruction.operands[1:]]
    if instruction.guard or sum(is_derived) != 1:
        return None
    if instruction.name == "selp" and is_derived[2:] == [False]:
        guard, is_negated = instruction.operands[3], is_derived[1]
    elif instruction.opcode in ("and.pred", "or.pred") and len(is_derived) == 2:
        guard, is_negated = instruction.operands[1 + is_derived[0]], instruction.name == "or"
    else:
        return None
    if not isinstance(guard, Register) or guard.type != "pred":
        return None
    return Register(guard.name, guard.type, guard.negated != is_negated)
