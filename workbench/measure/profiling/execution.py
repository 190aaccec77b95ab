"""How often each machine instruction runs, and what it waits for.

The simulator counts PTX instructions, and the cubin says which of those each machine instruction came from. But the
assembler also unrolls, hoists and merges, so the instructions of a basic block vote on how often it runs.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ...compiler.sass import MachineInstruction
from ...ptx.syntax import Function, Symbol

# Library routines for rare operands, such as a denormal divisor.
_RARE_PATH = re.compile(r"__cuda_sm\w+(slowpath|mediumpath|_full)")
_EXPANDED = {"div", "rem", "sqrt", "rcp", "wmma", "call", "atom", "red"}  # into repeats of one opcode, or many blocks
_REAL_WORK = re.compile(r"LD[GSL]|ST[GSL]|[FDH](FMA|ADD|MUL|MNMX|MMA|GMMA)|MUFU|SHFL|BAR")  # these are seldom moved
_COPIES = 6  # stands for the scoreboard of asynchronous copies; the real ones end at 5


class Wait(NamedTuple):
    """An instruction that needs slow results. Instructions are given by their positions."""

    at: int
    sources: tuple[int, ...]
    in_flight: tuple[int, ...]  # all that have not yet arrived by then
    loop: range | None = None  # if it waits for the last pass round this loop


def basic_blocks(code: Sequence[MachineInstruction]) -> list[range]:
    starts = [
        at for at, each in enumerate(code) if not at or each.labels or code[at - 1].name in ("BRA", "EXIT", "RET")
    ]
    return [range(start, stop) for start, stop in pairwise([*starts, len(code)])]


def loops(code: Sequence[MachineInstruction]) -> list[range]:
    """The shortest first."""
    places = {label: at for at, each in enumerate(code) for label in each.labels}
    branches = ((places.get(each.target or "", at), at) for at, each in enumerate(code) if each.name == "BRA")
    return sorted((range(top, at + 1) for top, at in branches if top < at), key=len)


def runs_of(
    code: Sequence[MachineInstruction], functions: Sequence[Function], counts: Mapping[int, float], warps: int
) -> np.ndarray:
    """For each machine instruction. `counts` has the runs of each line of PTX in a block of that many `warps`."""
    blocks, runs = basic_blocks(code), np.zeros(len(code))
    names = {each.ptx_line: each.name for function in functions for each in function.instructions}
    opinions = _share_among_copies(code, blocks, counts, _loop_entries(functions, counts))
    for block in blocks:
        inside = code[block.start : block.stop]
        if any(_RARE_PATH.search(each.target or "") for each in inside):
            continue
        known = [each for each in inside if each.ptx_line in counts]
        plain = [each for each in known if names.get(each.ptx_line) not in _EXPANDED]
        work = [each for each in plain if _REAL_WORK.match(each.opcode)]
        # Short branches become guarded instructions, which run whether or not the branch was taken.
        voters = _unguarded(work) or _unguarded(plain) or plain
        votes = [opinions[each.ptx_line, block.start] for each in voters] or [counts[each.ptx_line] for each in known]
        runs[block] = sorted(votes)[len(votes) // 2] if votes else 0

    # A block that is mostly hoisted out of a loop votes too high: none runs more often than the loop around it.
    routines = [at for at, each in enumerate(code) if any(label.startswith("$") for label in each.labels)]
    most = np.where(np.arange(len(code)) < min(routines, default=len(code)), warps, np.inf)
    for loop in reversed(loops(code)):
        if runs[loop[-1]]:
            most[loop] = max(runs[loop[0]], runs[loop[-1]])
    runs = np.minimum(runs, most)
    for start, stop in pairwise([*routines, len(code)]):
        if any("__cuda_" in label for label in code[start].labels):  # the assembler's own, which has no PTX
            runs[start:stop] = sum(runs[at] for at, each in enumerate(code) if each.target in code[start].labels)
    return runs


def _unguarded(instructions: Sequence[MachineInstruction]) -> list[MachineInstruction]:
    return [each for each in instructions if each.name in ("BRA", "EXIT") or not each.text.startswith("@")]


def _loop_entries(functions: Sequence[Function], counts: Mapping[int, float]) -> dict[int, float]:
    """For each line of PTX in a loop, how often its innermost loop was begun."""
    found = []
    for function in functions:
        lines = [each.ptx_line for each in function.instructions]
        for at, each in enumerate(function.instructions):
            if each.name == "bra" and isinstance(label := each.operands[0], Symbol):
                if 0 < (top := function.labels.get(label.name, 0)) <= at:
                    found.append((lines[top : at + 1], counts.get(lines[top - 1], 0)))
    return {line: entries for body, entries in sorted(found, key=lambda loop: -len(loop[0])) for line in body}


def _share_among_copies(
    code: Sequence[MachineInstruction],
    blocks: Sequence[range],
    counts: Mapping[int, float],
    entries: Mapping[int, float],
) -> dict[tuple[int, int], float]:
    """How often each block runs, by each line of PTX in it. The most unrolled copy of a loop takes all that it can."""
    opcodes: dict[int, dict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for block in blocks:
        for each in code[block.start : block.stop]:
            opcodes[each.ptx_line][block.start][each.opcode] += 1
    opinions = {}
    for line, by_block in opcodes.items():
        copies = {
            start: min([n for opcode, n in found.items() if _REAL_WORK.match(opcode)] or found.values())
            for start, found in by_block.items()
        }
        left = counts.get(line, 0)
        begun = entries.get(line) or left or 1
        for rank, start in enumerate(sorted(copies, key=lambda start: -copies[start]), 1):
            whole_passes = begun * (left / begun // copies[start])
            opinions[line, start] = left / copies[start] if rank == len(copies) else whole_passes
            left -= opinions[line, start] * copies[start]
    return opinions


def waits_of(code: Sequence[MachineInstruction], runs: np.ndarray) -> list[Wait]:
    """Follow the scoreboards down the code, and once more round each loop for results that cross its end."""
    latches, waits = {loop[-1]: loop for loop in loops(code)}, []
    pending: dict[int, int] = {}  # the scoreboard of each instruction whose result is on its way

    def wait(at: int, loop: range | None = None) -> None:
        mask = code[at].waits
        if re.match(r"DEPBAR\.LE SB\d, 0x0\b", code[at].text):  # if it leaves some under way, they have had time
            mask |= 1 << _COPIES
        arrived = [at for at, board in pending.items() if (mask >> board) & 1 and (not loop or at in loop)]
        if arrived:
            waits.append(Wait(at, tuple(arrived), tuple(pending), loop))
        for source in arrived:
            del pending[source]

    for at in np.flatnonzero(runs).tolist():
        wait(at)
        if (board := _COPIES if code[at].name == "LDGSTS" else code[at].sets) is not None:
            pending[at] = board
        if loop := latches.get(at):
            for again in loop:
                if runs[again]:
                    wait(again, loop)
    return waits
