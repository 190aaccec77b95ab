"""Lay out a function's blocks so that running the lowest program counter first reconverges a warp.

Blocks come in topological order. Each loop is contiguous and ends in its one latch, the only backward jump.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from ...ptx.syntax import Function, Instruction, Symbol

_ENDS_BLOCK = {"bra", "brx", "ret", "exit", "trap"}


@dataclass(eq=False)
class BasicBlock:
    number: int  # its place in the text
    instructions: list[Instruction] = field(default_factory=list)
    targets: list["BasicBlock"] = field(default_factory=list)  # of its last instruction
    follower: "BasicBlock | None" = None  # where it falls through to
    loop: list["BasicBlock"] = field(default_factory=list)  # for a latch: the body, with the header first

    @property
    def successors(self) -> list["BasicBlock"]:
        return [*self.targets, self.follower] if self.follower else self.targets


def lay_out(function: Function) -> list[BasicBlock]:
    """The reachable blocks, the entry first."""
    entry = _split(function)
    return _order({block for component in _components([entry], None) for block in component}, entry)


def _split(function: Function) -> BasicBlock:
    instructions = [*function.instructions, Instruction("ret", (), None, function.ptx_line, ())]
    ends = {index + 1 for index, instruction in enumerate(instructions) if instruction.name in _ENDS_BLOCK}
    starts = sorted({0, *function.labels.values(), *ends})
    blocks = {start: BasicBlock(start, instructions[start:stop]) for start, stop in zip(starts, starts[1:])}
    for start, block in blocks.items():
        last = block.instructions[-1]
        if last.name in ("bra", "brx"):
            name = cast(Symbol, last.operands[-1]).name
            labels = function.branch_targets[name] if last.name == "brx" else [name]
            block.targets = [blocks[function.labels[label]] for label in labels]
        if last.guard or last.name not in _ENDS_BLOCK:
            block.follower = blocks[start + len(block.instructions)]
    return BasicBlock(-1, follower=blocks[0])


def _order(blocks: set[BasicBlock], entry: BasicBlock) -> list[BasicBlock]:
    components = list(_components([entry], blocks))
    home = {block: index for index, component in enumerate(components) for block in component}
    edges = [
        [home[after] for block in component for after in block.successors if home.get(after, index) != index]
        for index, component in enumerate(components)
    ]
    waiting = [0] * len(components)
    for targets in edges:
        for target in targets:
            waiting[target] += 1
    ordered, ready = [], [(0, home[entry])]
    while ready:
        _, index = heapq.heappop(ready)
        component = components[index]
        is_loop = len(component) > 1 or component[0] in component[0].successors
        ordered += _order_loop(component) if is_loop else component
        for target in edges[index]:
            waiting[target] -= 1
            if not waiting[target]:
                heapq.heappush(ready, (components[target][0].number, target))
    return ordered


def _order_loop(body: list[BasicBlock]) -> list[BasicBlock]:
    header, latch = body[0], BasicBlock(body[0].number)
    for block in body:
        block.targets = [latch if target is header else target for target in block.targets]
        block.follower = latch if block.follower is header else block.follower
    latch.loop = _order(set(body), header)
    return [*latch.loop, latch]


def _components(roots: list[BasicBlock], within: set[BasicBlock] | None) -> Iterator[list[BasicBlock]]:
    """Tarjan's strongly connected components. Each begins with the block through which the search entered it."""
    visited: dict[BasicBlock, int] = {}
    low: dict[BasicBlock, int] = {}  # of the blocks not yet in a component
    open_blocks: list[BasicBlock] = []
    path: list[tuple[BasicBlock | None, int, Iterator[BasicBlock]]] = [(None, 0, iter(roots))]
    while path:
        block, height, successors = path[-1]
        after = next(successors, None)
        if after is None:
            path.pop()
            if block is not None and low[block] == visited[block]:
                yield open_blocks[height:]
                for closed in open_blocks[height:]:
                    del low[closed]
                del open_blocks[height:]
            elif block is not None and (parent := path[-1][0]):
                low[parent] = min(low[parent], low[block])
        elif after not in visited and (within is None or after in within):
            visited[after] = low[after] = len(visited)
            path.append((after, len(open_blocks), iter(after.successors)))
            open_blocks.append(after)
        elif after in low and block is not None:
            low[block] = min(low[block], visited[after])
