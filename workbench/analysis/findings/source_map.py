"""Where each op is in the user's own files, and the calls that lead there."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from ...ptx.syntax import Instruction
from ...simulator.decoded import DecodedKernel
from ...simulator.memory.addresses import symbols_in
from ..phrases import listed
from .control_structure import Construct, enclosing
from .listing import Listing

MOST_LINES, MOST_HEADER_LINES = 4, 6
_ASM = re.compile(r'\basm\b|^\s*[:"]')
_RETURN = re.compile(r"\breturn\s*;|\bexit\b")


class Line(NamedTuple):
    file: str  # a header's name, or "" for the cell
    number: int
    text: str

    def __str__(self) -> str:
        return f"line {self.number}" + f" of {self.file}" * bool(self.file) if self.number else "an unknown line"

    @property
    def is_brace(self) -> bool:
        return self.text.strip() == "}"


Chain = tuple[Line, ...]  # a line, then each call that it is inside
NOWHERE = Line("", 0, "")


class Quote(NamedTuple):
    """The source that a finding shows."""

    lines: tuple[int, ...]  # of the cell
    where: str
    rows: list[str]


class SourceMap:
    def __init__(self, program: DecodedKernel, listing: Listing) -> None:
        self._program, self._listing = program, listing
        self._names = {listing.source_name: ""} | {file: each.name for file, each in listing.headers.items()}
        self._texts = {"": listing.source_text} | dict(listing.headers.values())
        self._constructs: dict[str, dict[int, set[Construct]]] = {}
        self._inlined: dict[int, Chain] = {}

    @cached_property
    def _rows(self) -> dict[str, list[str]]:
        return {file: text.split("\n") for file, text in self._texts.items()}

    def line_of(self, file: str, number: int) -> Line:
        rows = self._rows[file]
        return Line(file, number, rows[number - 1].rstrip() if 0 < number <= len(rows) else "")

    def in_file(self, ptx_file: str, number: int) -> Line:
        return self.line_of(self._names[ptx_file], number)

    def _own_lines(self, instruction: Instruction) -> Chain:
        if self._listing.source_name is None:
            return (self.line_of("", instruction.ptx_line),) if instruction.ptx_line else ()
        places = (place for place in instruction.locations if place.line and place.file in self._names)
        return tuple(dict.fromkeys(self.in_file(place.file, place.line) for place in places))

    def inlined(self, pc: int) -> Chain:
        """Within an op's own function. One with no line of the user's takes that of the op before it."""
        if pc not in self._inlined:
            chain: Chain = ()
            origins = self._program.origins
            for at in range(pc, max(self._program.function_at(pc).start - 1, 0), -1):
                chain = self._inlined[at] if at in self._inlined else self._own_lines(origins[at].instruction)
                if chain or at in self._inlined:
                    break
            self._inlined[pc] = chain
        return self._inlined[pc]

    @cached_property
    def _calls(self) -> dict[range, list[int]]:
        """The ops that call each function by its name."""
        calls: dict[range, list[int]] = defaultdict(list)
        for pc, origin in enumerate(self._program.origins):
            if origin.instruction.name == "call" and origin.is_counted:
                for name in self._program.functions.keys() & symbols_in(origin.instruction.operands):
                    calls[self._program.functions[name]].append(pc)
        return calls

    def _callers(self, pc: int, guess: bool) -> Iterator[int]:
        """The calls that must have led to an op. Where there is a choice, stop, or guess."""
        while pc < self._program.entry:
            calls = self._calls[self._program.function_at(pc)]
            outer = [call for call in calls if call >= self._program.function_at(pc).stop]  # callees come first
            if not outer or (len(calls) > 1 and not guess):
                return
            pc = outer[0]
            yield pc

    def chain(self, pc: int, calls: Sequence[int] = ()) -> Chain:
        """All the way out to the kernel, as far as is known. `calls` are those that the op was seen to be inside."""
        ops = [self._unmerged(pc), *(calls or self._callers(pc, guess=not self.inlined(pc)))]
        return tuple(dict.fromkeys(line for each in ops for line in self.inlined(each)))

    def _unmerged(self, pc: int) -> int:
        """An access that was merged from two branches bears the line of a brace."""
        if self._program.origins[pc].instruction.name in ("ld", "st"):
            while pc and any(line.is_brace for line in self.inlined(pc)[:1]):
                pc -= 1
        return pc

    def at(self, pc: int) -> Line:
        return next(iter(_unwrapped(self.chain(pc))), NOWHERE)

    def cell_line(self, pc: int) -> int:
        """The line of the cell that an op is counted to, or 0."""
        for each in (self._unmerged(pc), *self._callers(pc, guess=True)):
            if numbers := [line.number for line in _unwrapped(self.inlined(each)) if not line.file]:
                return numbers[0]
        return 0

    def mentions(self, pc: int, name: str) -> bool:
        pattern = re.compile(rf"\b{re.escape(name.rpartition('.')[2])}\b")
        return any(pattern.search(line.text) for line in self.chain(pc))

    def constructs(self, pc: int) -> set[tuple[str, Construct]]:
        """The branches and loops around an op's line, and around the calls that led there, each with its file."""
        chain = self.inlined(pc) or self.chain(pc)
        for file in {line.file for line in chain} - self._constructs.keys():
            self._constructs[file] = enclosing(self._texts[file])
        return {(line.file, each) for line in chain for each in self._constructs[line.file].get(line.number, ())}

    def share_a_loop(self, pc: int, other_pc: int) -> bool:
        return any(each.is_loop for _, each in self.constructs(pc) & self.constructs(other_pc))

    def parting_lines(self, pc: int, other_pc: int) -> tuple[Line, Line]:
        """Two ops' lines in the outermost function where they differ."""
        pairs = zip(reversed(self.chain(pc)), reversed(self.chain(other_pc)))
        return next(((a, b) for a, b in pairs if a != b), (self.at(pc), self.at(other_pc)))

    @cached_property
    def returns_early(self) -> bool:
        """Whether the text of the functions that were not inlined has a `return`."""
        lines = sorted({line for pc in range(len(self._program.origins)) for line in self.inlined(pc)[-1:]})
        spans = ([*group] for _, group in groupby(lines, lambda line: line.file))
        rows = (row for span in spans for row in self._rows[span[0].file][span[0].number - 1 : span[-1].number])
        return any(map(_RETURN.search, rows))

    def quote(self, pcs: Sequence[int], calls: Mapping[int, Sequence[int]], more: Sequence[Line] = ()) -> Quote:
        """The ops' own lines, and as many of the calls that led to them as there is room for."""
        chains = [self.chain(pc, calls.get(pc, ())) for pc in pcs]
        own = [*more, *(line for chain in chains for line in _unwrapped(chain)[:1])]
        wanted = dict.fromkeys([*own, *(line for chain in (*chains[:2], *(c[-1:] for c in chains)) for line in chain)])
        in_cell = sorted([line for line in wanted if not line.file][:MOST_LINES])
        shown = [line for line in wanted if line.file][:MOST_HEADER_LINES] + in_cell
        where = self._where(shown) if shown else f"in {self._listing.kernel_name}"
        if len(shown) > len(in_cell):
            innermost = {*more, *(next((line for line in chain if line in shown), NOWHERE) for chain in chains)}
            first = sorted(innermost.intersection(shown), key=lambda line: (not line.file, line))
            callers = [line for line in shown if line not in innermost]
            shown, where = first + callers, self._where(first) + f", called from {self._where(callers)}" * bool(callers)
            where += f", in {self._listing.kernel_name}" * (not in_cell)
        labels = [f"{line.file}:{line.number}" if line.file else str(line.number) for line in shown]
        rows = [f"{label:>{max(map(len, labels))}} | {_shortened(line.text)}" for label, line in zip(labels, shown)]
        return Quote(tuple(line.number for line in in_cell), where, rows)

    def _where(self, lines: Sequence[Line]) -> str:
        files = [(file, [line.number for line in group]) for file, group in groupby(lines, lambda line: line.file)]
        kernel = self._listing.kernel_name
        return ", ".join(f"line{'s' * (len(each) > 1)} {listed(each)} of {file or kernel}" for file, each in files)


def _unwrapped(chain: Chain) -> Chain:
    """A wrapper around one line of asm is known by its call."""
    return chain[1:] if len(chain) > 1 and _ASM.search(chain[0].text) else chain


def _shortened(text: str) -> str:
    return text if len(text) <= 116 else text[:113] + "..."
