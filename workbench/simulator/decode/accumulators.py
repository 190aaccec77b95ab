"""Find the instructions that may read a wgmma's accumulators before it is waited for.

This follows every path, some of which no thread takes, so each suspect is checked again when it runs. A kernel with
no suspects pays nothing. A `mov` is no read: the compiler puts those around any asm, and ptxas takes them out again.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...ptx.syntax import Instruction
from ..warp import WarpView
from .flow import BasicBlock
from .idioms import read_by, written_by

_OLDEST = 8  # groups are counted no further


class Pending(NamedTuple):
    """A wgmma that may still be running."""

    wgmma: int  # its instruction's `id`
    commits: int = 0  # since it started

    def check(self, warp: WarpView) -> None:
        warp.read_sums(self.wgmma)


State = dict[str, frozenset[Pending]]  # by register


def early_reads(blocks: Sequence[BasicBlock]) -> dict[int, list[Pending]]:
    """By the `id` of the first instruction in each block that reads from a wgmma."""
    wgmmas = {id(each): each for block in blocks for each in block.instructions if "mma_async" in each.opcode}
    states: dict[BasicBlock, State] = {block: {} for block in blocks}
    suspects: dict[tuple[BasicBlock, int], tuple[int, Pending]] = {}
    stale = set(blocks if wgmmas else ())
    while stale:
        stale.remove(block := next(each for each in blocks if each in stale))
        state = dict(states[block])
        for instruction in block.instructions:
            if state or id(instruction) in wgmmas:
                for pending in sorted(_advance(state, instruction)):
                    # Storing them is part of the wgmma's own asm, if the compiler keeps the array in memory.
                    if not (instruction.name == "st" and _is_spill(instruction, wgmmas[pending.wgmma])):
                        suspects.setdefault((block, pending.wgmma), (id(instruction), pending))
        for after in block.successors + block.loop[:1]:
            for name, pendings in state.items():
                if not pendings <= (known := states[after].get(name, frozenset())):
                    states[after][name] = known | pendings
                    stale.add(after)
    found: dict[int, list[Pending]] = {}
    for reader, pending in suspects.values():
        found.setdefault(reader, []).append(pending)
    return found


def _is_spill(store: Instruction, wgmma: Instruction) -> bool:
    return "local" in store.modifiers or (bool(store.locations) and store.locations[:1] == wgmma.locations[:1])


def _advance(state: State, instruction: Instruction) -> frozenset[Pending]:
    """Apply an instruction, and return what it reads too early."""
    opcode, written = instruction.opcode, written_by(instruction)
    read = frozenset[Pending]().union(*(state[name] for name in read_by(instruction) & state.keys()))
    for name in () if instruction.guard else written:
        state.pop(name, None)
    if opcode.startswith("wgmma.mma_async"):
        for name, pendings in state.items():  # only its latest run can be checked, and these are copies from before
            state[name] = frozenset(each for each in pendings if each.wgmma != id(instruction))
        state.update(dict.fromkeys(written, frozenset([Pending(id(instruction))])))
    elif opcode.startswith(("wgmma.commit_group", "wgmma.wait_group")):
        changed = {each: _after(instruction, each) for each in set(state.values())}
        for name, pendings in list(state.items()):
            state[name] = changed[pendings] | pendings if instruction.guard else changed[pendings]
            if not state[name]:
                del state[name]
    elif instruction.name == "mov" and read:
        state.update(dict.fromkeys(written, read))
        return frozenset()
    return read


def _after(instruction: Instruction, pendings: frozenset[Pending]) -> frozenset[Pending]:
    match instruction.operands:
        case (int(allowed),):
            return frozenset(each for each in pendings if each.commits <= allowed)
    return frozenset(Pending(each.wgmma, min(each.commits + 1, _OLDEST)) for each in pendings)
