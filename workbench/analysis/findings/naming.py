"""Turn the simulator's tags, addresses and positions into the user's arrays, threads and lines."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...c_types import shape_of
from ...compiler.mangling import unmangled
from ...ptx.syntax import Instruction
from ...simulator.core.codes import DEPTH_SHIFT, Space
from ...simulator.events import Event
from ...simulator.memory.addresses import Place
from ...simulator.outcome import Outcome
from ..phrases import by, counted, position
from .listing import Declared, Listing
from .source_map import Line, SourceMap


@dataclass(frozen=True)
class NamedArray:
    name: str
    shape: tuple[int, ...]
    itemsize: int
    place: Place

    @property
    def length(self) -> int:
        return math.prod(self.shape)

    @property
    def space(self) -> str:
        return self.place.space.name.lower()

    @property
    def is_argument(self) -> bool:
        return self.place.is_argument

    def byte(self, address: int) -> int:
        offset = address - self.place.address
        return (offset + 2 ** (DEPTH_SHIFT - 1)) % 2**DEPTH_SHIFT - 2 ** (DEPTH_SHIFT - 1)  # without the call depth

    def index(self, address: int) -> int:
        return self.byte(address) // self.itemsize

    def element(self, address: int) -> str:
        """As the kernel would write it: a pointer takes a flat index, a declared array one for each axis."""
        index = self.index(address)
        if not self.shape and not index and not self.is_argument:
            return self.name
        indices = []
        for extent in () if self.is_argument or index < 0 else reversed(self.shape[1:]):
            index, within = divmod(index, max(extent, 1))
            indices.append(within)
        return self.name + "".join(f"[{each}]" for each in (index, *reversed(indices)))

    @property
    def extent(self) -> str:
        shape = f" ({by(self.shape)})" if len(self.shape) > 1 else ""
        return counted(self.length, "element") + shape


class Names:
    def __init__(self, outcome: Outcome, listing: Listing) -> None:
        self.outcome, self.listing, self.source = outcome, listing, SourceMap(outcome.program, listing)
        self.code = outcome.program.code

    @cached_property
    def instructions(self) -> list[Instruction]:
        """Each op's."""
        return [origin.instruction for origin in self.outcome.program.origins]

    def thread(self, thread: int, block: int | None = None) -> str:
        job = self.outcome.job
        name = f"thread {position(thread, job.block)}"
        return name if block is None else f"{name} of block {position(block, job.grid)}"

    def owner(self, event: Event) -> int:
        """The block whose shared memory an event is in."""
        job = self.outcome.job
        is_peers = event.rank is not None and event.rank < job.cluster_size
        return int(job.peers_of([event.block])[0, event.rank]) if is_peers else event.block

    def line(self, pc: int) -> int:
        """The line of the cell that an op is counted to, or 0."""
        return self.source.cell_line(pc)

    def at(self, pc: int) -> Line:
        """An op's own line, which may be in a header."""
        return self.source.at(pc)

    def array(self, tag: int, pc: int = 0, prefer: str = "") -> NamedArray | None:
        """Of several names for the same bytes, the one that an op's line uses."""
        place = self.outcome.memory.places.get(tag)
        if place is None:
            return None
        candidates = self._declarations(place)
        candidates = [each for each in candidates if each.name == prefer] or candidates
        name, shape, itemsize, _ = next(
            (each for each in candidates if self.source.mentions(pc, each.name)), candidates[0]
        )
        itemsize = max(itemsize, 1)
        if place.is_dynamic:
            shape = (place.size // itemsize // max(math.prod(shape[1:]), 1), *shape[1:])
        return NamedArray(name, shape, itemsize, place)

    @cached_property
    def _arguments(self) -> dict[int, list[Declared]]:
        """By tag. An array that was given twice has two names."""
        found: dict[int, list[Declared]] = {}
        for buffer, place in zip(self.outcome.job.buffers, self.outcome.memory.buffer_places):
            found.setdefault(place.tag, []).append(Declared(buffer.name, buffer.data.shape, buffer.data.itemsize))
        return found

    def _declarations(self, place: Place) -> list[Declared]:
        if place.tag in self._arguments:
            return self._arguments[place.tag]
        if declared := self.listing.variables.get(place.name):
            return [declared]
        if variable := self.listing.locals.get(place.name):
            extents, element = shape_of(variable.type)
            return [Declared(variable.name, tuple(each or 0 for each in extents), element.size)]
        whole, is_split, part = place.name.partition("_$_")  # the compiler gives each element its own variable
        if is_split:
            return [Declared(f"{unmangled(whole)}[{part}]", (), place.size)]
        name = {Space.LOCAL: "local memory", Space.PARAMETER: "a parameter"}.get(place.space, unmangled(place.name))
        itemsize = place.allocation.itemsize if place.allocation else 4
        if place.size % itemsize and not (place.allocation and place.allocation.origin):  # the 4 was only a guess
            itemsize = 1
        unknown = Declared(name, (place.size // itemsize,), itemsize)
        if place.space != Space.LOCAL:
            return [unknown]
        sizes = ((each, int(np.prod(each.shape)) * each.itemsize) for each in self.listing.local_arrays)
        fitting = [each for each, size in sizes if 0 <= place.size - size < 16]
        return fitting if len(fitting) == 1 else [unknown, *fitting]
