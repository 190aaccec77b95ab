"""Turn the simulator's tags, addresses and positions into the user's arrays, threads and lines."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...simulator.core.codes import DEPTH_SHIFT, Space
from ...simulator.memory.addresses import Place
from ...simulator.outcome import Outcome
from ..phrases import by, counted, listed, position
from .control_structure import Construct, enclosing
from .listing import Declared, Listing

MOST_LINES = 4
_ASM = re.compile(r'\basm\b|^\s*[:"]')
_RETURN = re.compile(r"\breturn\s*;|\bexit\b")
_LENGTH = re.compile(r"\d+")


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


def _unmangled(symbol: str) -> str:
    """The last identifier of a mangled name."""
    name, end = symbol.partition("#")[0], 0
    while symbol.startswith("_Z") and (length := _LENGTH.search(symbol, end)):
        end = length.end() + int(length[0])
        if end <= len(symbol) and not symbol[length.end() :].startswith("_") or end == len(symbol):
            name = symbol[length.end() : end]
        else:
            end = length.end()
    return name


class Names:
    def __init__(self, outcome: Outcome, listing: Listing) -> None:
        self.outcome, self.listing = outcome, listing

    @cached_property
    def _source_lines(self) -> list[str]:
        return self.listing.source_text.split("\n")

    @cached_property
    def _constructs(self) -> dict[int, set[Construct]]:
        return enclosing(self.listing.source_text)

    def constructs(self, pc: int) -> set[Construct]:
        """The branches and loops around an op's line, and around the calls that led there."""
        return {each for line in self.outcome.program.origins[pc].lines for each in self._constructs.get(line, ())}

    def share_a_loop(self, pc: int, other_pc: int) -> bool:
        return any(each.is_loop for each in self.constructs(pc) & self.constructs(other_pc))

    def parting_lines(self, pc: int, other_pc: int) -> tuple[int, int]:
        """Two ops' lines in the outermost function where they differ."""
        first, second = (reversed(self.outcome.program.origins[each].lines) for each in (pc, other_pc))
        return next(((a, b) for a, b in zip(first, second) if a != b), (self.line(pc), self.line(other_pc)))

    @cached_property
    def returns_early(self) -> bool:
        """Whether the kernel's own text has a `return`."""
        lines = [origin.lines[-1] for origin in self.outcome.program.origins if origin.lines]
        own = self._source_lines[min(lines, default=1) - 1 : max(lines, default=0)]
        return any(_RETURN.search(text) for text in own)

    def thread(self, thread: int, block: int | None = None) -> str:
        job = self.outcome.job
        name = f"thread {position(thread, job.block)}"
        return name if block is None else f"{name} of block {position(block, job.grid)}"

    def line(self, pc: int) -> int:
        """An op's own line, or 0."""
        return next(iter(self._chain(pc)), 0)

    def _chain(self, pc: int) -> tuple[int, ...]:
        """An op's line, then the calls that led there. A wrapper around one line of asm is known by its call."""
        origins = self.outcome.program.origins
        if origins[pc].instruction.name in ("ld", "st"):  # one merged from two branches bears the line of a brace
            while pc and self.text(next(iter(origins[pc].lines), 0)).strip() == "}":
                pc -= 1
        chain = origins[pc].lines
        return chain[1:] if len(chain) > 1 and _ASM.search(self.text(chain[0])) else chain

    def lines(self, pcs: Sequence[int]) -> tuple[int, ...]:
        """The ops' own lines, and as many of the kernel's lines that led to them as there is room for."""
        chains = [self._chain(pc) for pc in pcs]
        whole = [
            [line for line in self.outcome.program.origins[pc].lines if self.text(line).strip() != "}"] for pc in pcs
        ]
        wanted = [*(chain[:1] for chain in chains), *whole[:2], *(chain[-1:] for chain in chains)]
        return tuple(sorted(list(dict.fromkeys(line for chain in wanted for line in chain))[:MOST_LINES]))

    def text(self, line: int) -> str:
        return self._source_lines[line - 1].rstrip() if 0 < line <= len(self._source_lines) else ""

    def heading(self, title: str, lines: tuple[int, ...]) -> list[str]:
        """A title that says where, then the source."""
        where = f"line{'s' * (len(lines) > 1)} {listed(lines)} of" if lines else "in"
        width = len(str(max(lines, default=0)))
        quoted = (f"  {line:>{width}} | {_shortened(self.text(line))}" for line in lines)
        return [f"{title}, {where} {self.listing.kernel_name}", *quoted]

    def mentions(self, pc: int, name: str) -> bool:
        pattern = re.compile(rf"\b{re.escape(name.rpartition('.')[2])}\b")
        return any(pattern.search(self.text(line)) for line in self.outcome.program.origins[pc].lines)

    def array(self, tag: int, pc: int = 0) -> NamedArray | None:
        """Of several names for the same bytes, the one that an op's line uses."""
        place = self.outcome.memory.places.get(tag)
        if place is None:
            return None
        candidates = self._declarations(place)
        name, shape, itemsize, _ = next((each for each in candidates if self.mentions(pc, each.name)), candidates[0])
        itemsize = max(itemsize, 1)
        if place.is_dynamic:
            shape = (place.size // itemsize // max(math.prod(shape[1:]), 1), *shape[1:])
        return NamedArray(name, shape, itemsize, place)

    def _declarations(self, place: Place) -> list[Declared]:
        job, memory = self.outcome.job, self.outcome.memory
        buffers = [buffer for buffer, at in zip(job.buffers, memory.buffer_places) if at.tag == place.tag]
        if buffers:
            return [Declared(buffer.name, buffer.data.shape, buffer.data.itemsize) for buffer in buffers]
        if declared := self.listing.variables.get(place.name):
            return [declared]
        whole, is_split, part = place.name.partition("_$_")  # the compiler gives each element its own variable
        if is_split:
            return [Declared(f"{_unmangled(whole)}[{part}]", (), place.size)]
        name = {Space.LOCAL: "local memory", Space.PARAMETER: "a parameter"}.get(place.space, _unmangled(place.name))
        itemsize = place.allocation.itemsize if place.allocation else 4
        itemsize = 1 if place.size % itemsize else itemsize
        unknown = Declared(name, (place.size // itemsize,), itemsize)
        if place.space != Space.LOCAL:
            return [unknown]
        sizes = ((each, int(np.prod(each.shape)) * each.itemsize) for each in self.listing.local_arrays)
        fitting = [each for each, size in sizes if 0 <= place.size - size < 16]
        return fitting if len(fitting) == 1 else [unknown, *fitting]


def _shortened(text: str) -> str:
    return text if len(text) <= 116 else text[:113] + "..."
