"""Run one block of a traced launch again, with probes, from the inputs that the launch had."""

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from ...compiler import Program
from ...compiler.debug_build import DebugBuild
from ...compiler.mangling import unmangled
from ...errors import ArgumentError, Unsupported
from ...simulator.core.codes import WRITER_BLOCK_SHIFT, WRITER_PC_SHIFT, Space
from ...simulator.core.recording import Interaction
from ...simulator.image import Image
from ...simulator.memory.addresses import shared_places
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
    def __init__(self, outcome: Outcome, listing: Listing, results: Mapping[str, np.ndarray]) -> None:
        self.listing, self.inputs, self.notes = listing, Snapshot(outcome), list[str]()
        self.job, self.threads, self._results = self.inputs.job, math.prod(outcome.job.block), results
        self._interaction, self._budget = outcome.blocks_interact, SLOWDOWN * (outcome.warp_instructions + 100_000)
        if self._interaction and (outcome.job.cluster_size > 1 or outcome.program.syncs_grid):
            self._interaction |= Interaction.BACKWARD  # no block can be run before all the later ones
        places = {buffer.name: place for buffer, place in zip(outcome.job.buffers, outcome.memory.buffer_places)}
        self.addresses = {name: place.address for name, place in places.items()}
        self._stamps = {name: outcome.writers[place.tag] for name, place in places.items()}
        self._latest_start: tuple[int, Snapshot] = 0, self.inputs
        self._latest_image: tuple[Snapshot, Image] | None = None

    def __deepcopy__(self, _: object) -> "Replayer":
        return self

    def __getstate__(self) -> dict[str, Any]:
        """A pickled trace knows its writers, but leaves its inputs and its compiler behind."""
        return {"addresses": self.addresses, "_stamps": self._stamps}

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

    @property
    def _program(self) -> Program:
        assert self.listing.program
        return self.listing.program

    def _start(self, block: int) -> Snapshot:
        """Memory as a block found it. The blocks before it are run first only if that can matter."""
        if self._interaction != Interaction.FORWARD or block == 0:
            return self.inputs
        if self._latest_start[0] != block:
            earlier = range(block) if self.job.blocks is None else [each for each in self.job.blocks if each < block]
            image = self.inputs.load(self._program.syntax, self._program.source_name)
            nothing = Tape(-1, 1, np.zeros(len(image.program(self.job.entry).code)), (), None)  # spares the checks
            self._latest_start = block, Snapshot(self.inputs.run(image, blocks=earlier, tape=nothing), at_end=True)
        return self._latest_start[1]

    def array_at_start(self, block: int, number: int) -> np.ndarray:
        """An argument, with what earlier blocks stored."""
        buffer = self._start(block).job.buffers[number]
        if self._interaction:
            return buffer.data
        writers = self.last_writers(buffer.name)[0].reshape(buffer.data.shape)
        values = buffer.data.copy()  # np.where would drop a struct's padding
        np.copyto(values, self._results[buffer.name], where=(writers >= 0) & (writers < block))
        return values

    def trace_again(self, block: int) -> Outcome:
        """One block of the build that was traced, for its accesses."""
        start = self._start(block)
        return start.run(start.load(self._program.syntax, self._program.source_name), blocks=[block])

    @cached_property
    def probed(self) -> Probed:
        """The -G build if there is one, or else the build that was traced."""
        program = self._program
        try:
            build = program.debug_build
        except Unsupported as reason:
            self.notes.append(f"This replays the PTX that was traced, with no variables, because {reason}.")
            build = DebugBuild(program.syntax, program.source_name, program.headers)
        return Probed(build, self.job.entry, self.listing.source_text)

    @cached_property
    def _probed_listing(self) -> Listing:
        """With the shared variables that only the -G build has."""
        module, known = self.probed.module, dict(self.listing.variables)
        by_size = {(each.name, math.prod(each.shape) * each.itemsize): each for each in known.values()}
        for symbol, place in shared_places(module, map(module.functions.__getitem__, self.probed.sites)).items():
            if declared := by_size.get((unmangled(symbol), place.size)):
                known.setdefault(symbol, declared)
        return replace(self.listing, variables=known)

    def record(self, block: int, wanted: Wanted, spaces: Iterable[Space] = (), warp: int | None = None) -> Recording:
        start, traced = self._start(block), self.job.blocks
        if self._latest_image is None or self._latest_image[0] is not start:
            self._latest_image = start, start.load(self.probed.module, self.probed.build.source_name)
        image = self._latest_image[1]
        probes = [self.probed.probes.get(id(origin.instruction)) for origin in image.program(self.job.entry).origins]
        tape = Tape(block, self.threads, np.array([wanted(each) if each else 0 for each in probes]), spaces, warp)
        needs_others = self._interaction & Interaction.BACKWARD and (traced is None or block in traced)
        outcome = start.run(image, tape=tape, blocks=traced if needs_others else [block], max_instructions=self._budget)
        return Recording(tape, outcome, probes, self._probed_listing)

    def by_warp(self, block: int, wanted: Wanted, spaces: Iterable[Space] = ()) -> Callable[[int], Recording]:
        """Gives a recording that covers a warp: the same for all of them, if one tape holds that."""
        whole = self.record(block, wanted, spaces)
        return cache(lambda warp: self.record(block, wanted, spaces, warp)) if whole.is_full else lambda _: whole
