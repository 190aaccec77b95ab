"""Run one block of a traced launch again, with probes, from the inputs that the launch had."""

import math
import numbers
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...compiler.debug_build import DebugBuild
from ...errors import ArgumentError, Unsupported
from ...simulator.core.codes import WRITER_BLOCK_SHIFT, WRITER_PC_SHIFT, Keep, Space
from ...simulator.image import Image
from ...simulator.outcome import Outcome
from ...simulator.snapshot import Snapshot
from ...simulator.tape import Tape
from ..findings.listing import Listing
from ..phrases import by, counted, significant
from .probes import Probe, Probed
from .recording import Recording

SLOWDOWN = 100  # a replay that runs this many times the trace's instructions has gone astray
Wanted = Callable[[Probe], int]  # what to `Keep` of each probe and instruction


class Replayer:
    def __init__(self, outcome: Outcome, listing: Listing) -> None:
        self.listing, self.inputs, self.notes = listing, Snapshot(outcome), list[str]()
        self.job, self.threads = self.inputs.job, math.prod(outcome.job.block)
        self._blocks_interact, self._budget = outcome.blocks_interact, SLOWDOWN * (outcome.warp_instructions + 100_000)
        places = {buffer.name: place for buffer, place in zip(outcome.job.buffers, outcome.memory.buffer_places)}
        self.addresses = {name: place.address for name, place in places.items()}
        self._stamps = {name: outcome.writers[place.tag] for name, place in places.items()}

    def wrote(self, name: str) -> bool:
        return bool(self._stamps[name].any())

    def last_writers(self, name: str, elements: int | slice = slice(None)) -> tuple[Any, Any, Any]:
        """The block, thread and op that last wrote each element of an argument. The block is -1 if none did."""
        block, rest = divmod(self._stamps[name][elements], 1 << WRITER_BLOCK_SHIFT)
        pc, thread = divmod(rest, 1 << WRITER_PC_SHIFT)
        return block - 1, thread, pc

    def block_number(self, block: Any) -> int:
        """From a linear index, negative from the end, or an (x, y, z)."""
        grid, parts = self.job.grid, block if isinstance(block, tuple) else (block,)
        if 0 < len(parts) <= 3 and all(isinstance(part, numbers.Integral) for part in parts):
            if not isinstance(block, tuple) and -math.prod(grid) <= block < math.prod(grid):
                return int(block) % math.prod(grid)
            if isinstance(block, tuple) and all(0 <= part < size for part, size in zip(parts, grid)):
                return int(np.ravel_multi_index(parts, grid[: len(parts)], order="F"))
        extents = f" ({by(significant(grid))})" * (len(significant(grid)) > 1)
        raise ArgumentError(
            f"There is no block {block!r}: the grid has {counted(math.prod(grid), 'block')}{extents}. "
            "Give a linear index, or an (x, y, z)."
        )

    @cached_property
    def probed(self) -> Probed:
        """The -G build if there is one, or else the build that was traced."""
        program = self.listing.program
        assert program
        try:
            build = program.debug_build
        except Unsupported as reason:
            self.notes.append(f"This replays the PTX that was traced, with no variables, because {reason}.")
            build = DebugBuild(program.syntax, program.source_name, program.headers)
        return Probed(build, self.job.entry, self.listing.source_text)

    @cached_property
    def _image(self) -> Image:
        return self.inputs.load(self.probed.module, self.probed.build.source_name)

    @cached_property
    def probes(self) -> list[Probe | None]:
        """For each op."""
        origins = self._image.program(self.job.entry).origins
        return [self.probed.probes.get(id(origin.instruction)) for origin in origins]

    def record(self, block: int, wanted: Wanted, spaces: Iterable[Space] = (), warp: int | None = None) -> Recording:
        """Other blocks run too, as they did in the trace, only if one of them touched what another wrote."""
        keeps = np.array([wanted(probe) if probe else Keep(0) for probe in self.probes], np.uint8)
        tape, traced = Tape(block, self.threads, keeps, spaces, warp), self.job.blocks
        blocks = traced if self._blocks_interact and (traced is None or block in traced) else [block]
        outcome = self.inputs.run(self._image, tape=tape, blocks=blocks, max_instructions=self._budget)
        return Recording(tape, outcome, self.probes, self.listing)

    def by_warp(self, block: int, wanted: Wanted, spaces: Iterable[Space] = ()) -> Callable[[int], Recording]:
        """Gives a recording that covers a warp: the same for all of them, if one tape holds that."""
        whole = self.record(block, wanted, spaces)
        return cache(lambda warp: self.record(block, wanted, spaces, warp)) if whole.is_full else lambda _: whole
