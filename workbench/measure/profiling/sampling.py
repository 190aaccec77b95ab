"""Run some blocks of a launch, one at a time, and keep their instruction counts and memory requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod

import numpy as np

from ...analysis.findings.diagnosis import explain
from ...analysis.findings.naming import Names
from ...devices.call import Call
from ...devices.simulated import Simulation
from ...errors import KernelError
from ...simulator.core.codes import Flag, Keep, OpKind, Space
from ...simulator.decoded import DecodedKernel
from ...simulator.events import Fault
from ...simulator.memory.address_space import PROCESS_SPACE
from ...simulator.tape import Tape

MOST_INSTRUCTIONS = 150_000_000  # in one block
_MOST_BLOCKS = 48
_MOST_ROWS = 100_000  # of one block's tape, past which only the ops that have few get more
_BUDGET, _COST_OF_A_ROW, _COST_OF_A_BLOCK = 30_000_000, 150, 400_000  # in warp instructions' worth of time
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_SPACES = (Space.GLOBAL, Space.SHARED, Space.LOCAL, Space.CONST)
_PRODUCTS = ("mma.", "wmma.mma.", "wgmma.mma_async.")


@dataclass
class Block:
    """What one block did."""

    index: int
    tallies: np.ndarray  # by op
    share: float  # of those that is this block's, where its cluster or the grid had to run with it
    rows: np.ndarray  # of its tape: one for each request of a warp to an array
    offsets: np.ndarray  # [row, lane], in bytes, with -1 for an idle lane
    spaces: np.ndarray  # by row
    scales: np.ndarray  # by op: how many requests each row stands for
    cost: int
    weight: float = 1.0  # the share of the grid that it stands for


class Sample:
    """Blocks from all over the grid; and the neighbours of one of them, to see what blocks share."""

    def __init__(self, call: Call) -> None:
        self.call, self._simulation = call, Simulation(call, lazy=True)
        module = self._simulation.module
        call.state.variables.copy_to(module, module.movable)
        self.program = module.image.program(call.compiled.entry)
        self.array_bytes: dict[int, int] = {}  # by tag
        self.was_stopped = self.waited_for_others = False
        self.blocks: list[Block] = []
        total = prod(call.geometry.grid)
        for index in self._spread(total):
            self.blocks.append(self._run(index))
            if sum(each.cost for each in self.blocks) * (1 + 1 / len(self.blocks)) > _BUDGET:
                break
        # The first block often has a job of its own, so it stands only for itself.
        others = [each for each in self.blocks if each.index]
        for each in self.blocks:
            is_first = not each.index
            each.weight = 1 / total if is_first else (1 - (len(self.blocks) - len(others)) / total) / len(others)
        self.typical = max(others or self.blocks, key=lambda each: len(each.rows))
        self.neighbours = dict(self._neighbours()) if self.typical.cost < _BUDGET else {}
        self.took_others_work = self._took_others_work(self.blocks[0])

    def _took_others_work(self, block: Block) -> bool:
        """Alone, a block that draws its work from a common counter does all of it. Two together do no more."""
        ops, total = self.program.code[block.rows["pc"][block.spaces == Space.GLOBAL]], prod(self.call.geometry.grid)
        draws = ((ops["kind"] == OpKind.ATOMIC) & (ops["flags"] & Flag.RESULT_UNUSED == 0)).any()
        if not draws or self.was_stopped or self.waited_for_others or block.share < 1 or total == 1:
            return False
        pair = sorted([block.index, (block.index + total // 2) % total])
        with _without_products(self.program):
            one, other, both = (
                self._simulation.run(blocks=blocks, max_instructions=MOST_INSTRUCTIONS).warp_instructions
                for blocks in (pair[:1], pair[1:], pair)
            )
        return both < 0.6 * (one + other)

    def _spread(self, total: int) -> list[int]:
        """In an order whose every start is spread evenly. The first has odd coordinates: see `_neighbours`."""
        grid = self.call.geometry.grid
        middle = np.ravel_multi_index([min((extent // 2) | 1, extent - 1) for extent in grid], grid, order="F")
        rest = [int((0.5 + step * _GOLDEN_RATIO) % 1 * total) for step in range(1, 4 * _MOST_BLOCKS)]
        return list(dict.fromkeys([int(middle), *rest[:3], 0, *rest]))[:_MOST_BLOCKS]

    def _neighbours(self) -> Iterator[tuple[int, Block]]:
        """By their distance in launch order. Along each axis, the block that makes an aligned pair with it."""
        grid, done = self.call.geometry.grid, {each.index: each for each in self.blocks}
        for axis, at in enumerate(np.unravel_index(self.typical.index, grid, order="F")):
            if grid[axis] > 1:
                distance = prod(grid[:axis])
                index = self.typical.index + (-distance if at % 2 or at + 1 == grid[axis] else distance)
                yield distance, done.get(index) or self._run(index)

    def _run(self, index: int) -> Block:
        origins, cap = self.program.origins, self.call.settings.max_instructions or MOST_INSTRUCTIONS
        keeps = np.full(len(origins), Keep.LOADS | Keep.STORES)
        tape = Tape(index, prod(self.call.geometry.block), keeps, _SPACES, None, enough=_MOST_ROWS)
        with _without_products(self.program):
            outcome = self._simulation.run(trace=True, tape=tape, blocks=[index], max_instructions=cap)
        listing = self._simulation.listing()
        self.waited_for_others |= outcome.polled_global
        if any(isinstance(each, Fault) for each in outcome.events) and not self.waited_for_others:
            findings = explain(outcome, listing)
            raise KernelError("\n\n".join(each.message for each in findings), findings)
        self.was_stopped |= outcome.status == "budget"
        self.names, rows, places = Names(outcome, listing), tape.rows.copy(), outcome.memory.places
        tags, tag_of_row = np.unique(rows["tag"], return_inverse=True)
        self.array_bytes |= {tag: places[tag].size for tag in tags.tolist()}
        spaces = np.array([places[tag].space for tag in tags.tolist()], np.int8)[tag_of_row]
        is_active = (rows["mask"][:, None] >> np.arange(32)) & 1 == 1
        offsets = np.where(is_active, tape.planes[rows["first_plane"]].astype(np.int64), -1)
        share = 1 / len(outcome.job.blocks) if outcome.job.blocks else 1 / prod(outcome.job.grid)
        cost = outcome.warp_instructions + _COST_OF_A_ROW * len(rows) + _COST_OF_A_BLOCK
        scales = np.where(tape.cut_at, share * outcome.tallies["runs"] / np.maximum(tape.cut_at, 1), 1)
        scales *= _discount_polling(self.program, outcome.tallies)
        return Block(index, outcome.tallies, share, rows, offsets, spaces, scales, cost)


def _discount_polling(program: DecodedKernel, tallies: np.ndarray) -> np.ndarray:
    """How often a loop polls depends on the scheduler, so count one pass. Returns the share that is left of each op."""
    code, shares = program.code, np.ones(len(tallies))
    for latch in np.flatnonzero((code["kind"] == OpKind.LOOP) & (code["flags"] & Flag.POLLS != 0)):
        top = code["target"][latch]
        shares[top : latch + 1] = min(max(tallies["runs"][top - 1], 1) / max(tallies["runs"][top], 1), 1)
    for name in ("runs", "active_lanes"):
        tallies[name] = np.ceil(tallies[name] * shares)
    return shares


@contextmanager
def _without_products(program: DecodedKernel) -> Iterator[None]:
    """Products on the tensor cores are slow to simulate, and seldom steer a kernel. They are counted, with no lanes."""
    pcs = [pc for pc, origin in enumerate(program.origins) if origin.instruction.opcode.startswith(_PRODUCTS)]
    with PROCESS_SPACE.lock:  # other launches use the same code
        kept = program.code[pcs]
        try:
            program.code["guard"][pcs] = program.code["invert"][pcs] = 0
            yield
        finally:
            program.code[pcs] = kept
