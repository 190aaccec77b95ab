"""Put probes between the instructions of a -G build. Each is a `RECORD`, which a replay may keep or pass over.

The compiler's own table of where a variable lives goes by position in the text, and is wrong after a branch. So it is
used only to find the assignments, and a variable holds what its thread last assigned to it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from ...compiler.debug_build import Body, DebugBuild, Local
from ...compiler.lost_variables import lost_variables
from ...compiler.mangling import demangle
from ...ptx.syntax import Function, Instruction, Register, Symbol
from ...simulator.decode.decoding import reachable_functions
from ...simulator.decode.idioms import registers_in, written_by
from ...simulator.memory.addresses import symbols_in
from ...simulator.tape import record
from ..findings.listing import named_headers
from ..findings.source_map import Line

_JUMP_STATEMENT = re.compile(r"\s*(break|continue|return|goto)\b")
_GOES_ON = re.compile(
    r"(?:[-+*%&|^=,?(\[]|(?<!\*)/)\n|[\w)\]]\n(?:[-+*/%|^?:]|&&|\|\|) "
)  # an operator at a line break
_ENDS_BLOCK = ("bra", "brx", "ret", "exit", "trap")
_SOURCE_LANE = Register("$source_lane", "b32")


@dataclass(eq=False)
class Site:
    """An instruction, and where it is in the user's source."""

    instruction: Instruction
    function: Function
    position: int
    line: Line | None  # None in a library's function
    last_line: int  # of a statement that runs over several
    body: Body
    is_plumbing: bool  # a jump, or a copy where branches join: its line means nothing


class Role(Enum):
    LINE = auto()  # threads come to a line, or back to it
    ASSIGNMENT = auto()
    RESULT = auto()  # the instruction has run. Its registers are `taped_registers`
    END = auto()
    ITSELF = auto()  # no probe, but the instruction


class Probe(NamedTuple):
    role: Role
    site: Site
    variable: Local | None = None


def results_of(instruction: Instruction) -> list[Register]:
    return list(registers_in(instruction.operands[:1])) if written_by(instruction) else []


def taped_registers(instruction: Instruction) -> list[Register]:
    """Its results, and last whatever says which operand or lane they came from."""
    choice = {"selp": registers_in(instruction.operands[3:]), "shfl": [_SOURCE_LANE]}.get(instruction.name, ())
    return [*results_of(instruction), *choice]


class Probed:
    """A module whose kernel, and all that it calls, has probes."""

    def __init__(self, build: DebugBuild, entry: str, source_text: str) -> None:
        self.build, headers = build, named_headers(build.headers)
        self._file_names = {build.source_name: ""} | {file: header.name for file, header in headers.items()}
        self.sources = {name: text.split("\n") for name, text in [("", source_text), *headers.values()]}
        texts = {build.source_name or "": source_text} | {file: header.text for file, header in headers.items()}
        self._lost = lost_variables(build, texts)  # better not shown than shown stale
        self.statement = cache(self._statement)
        self.sites = {each.name: list(self._sites(each)) for each in reachable_functions(build.module, entry)}
        self.probes: dict[int, Probe] = {}  # by the id of the instruction
        probed = {name: self._probed(build.module.functions[name], sites) for name, sites in self.sites.items()}
        self.module = replace(build.module, functions=build.module.functions | probed)

    def _line(self, instruction: Instruction) -> tuple[Line, int] | None:
        own = [
            (self._file_names[at.file], at.line)
            for at in instruction.locations
            if at.file in self._file_names and at.line
        ]
        for file, number in own if self.build.source_name else [("", instruction.ptx_line)]:
            return self.statement(file, number)
        return None

    def _statement(self, file: str, number: int) -> tuple[Line, int]:
        """A statement over several lines counts as the first, with the text of them all. Also the last's number."""
        rows = self.sources[file]

        def goes_on(row: int) -> bool:
            pair = "\n".join(text.partition("//")[0].strip() for text in rows[row - 1 : row + 1])
            return bool(self.build.source_name and 0 < row < len(rows) and _GOES_ON.search(pair))

        first = last = number
        while goes_on(first - 1):
            first -= 1
        while goes_on(last):
            last += 1
        parts = [text.partition("//")[0].strip() if last > first else text.rstrip() for text in rows[first - 1 : last]]
        return Line(file, first, " ".join(parts)), last

    def _sites(self, function: Function) -> Iterator[Site]:
        writers = Counter(name for each in function.instructions for name in written_by(each))
        bodies = self.build.bodies.get(function.name) or [Body(demangle(function.name), range(0), 0)]
        line, last, body, locations, is_located = None, 0, bodies[0], None, False  # located: since the last jump
        for position, instruction in enumerate(function.instructions):
            is_located, locations = is_located or instruction.locations is not locations, instruction.locations
            if own_line := self._line(instruction):
                line, last = own_line
                body = next((each for each in reversed(bodies) if position in each.extent), bodies[0])
            if copied := _copied(instruction):
                is_plumbing = any(writers[name] != 1 for name in (copied, *written_by(instruction)))
            else:
                is_written = is_located and line and _JUMP_STATEMENT.match(line.text)
                is_plumbing = instruction.name == "bra" and not instruction.guard and not is_written
            yield Site(instruction, function, position, line, last, body, is_plumbing or not own_line)
            is_located &= instruction.name not in _ENDS_BLOCK

    def _probed(self, function: Function, sites: list[Site]) -> Function:
        before: dict[Site, list[Instruction]] = defaultdict(list)
        after: dict[Site, list[Instruction]] = defaultdict(list)
        for body in self.build.bodies.get(function.name, ()):
            for variable, register, site, is_after in _assignments(body, sites):
                if variable in self._lost:
                    continue
                probe = self._probe(Probe(Role.ASSIGNMENT, site, variable), [register], is_guarded=is_after)
                (after if is_after else before)[site].append(probe)
        for site in _line_starts(function, sites):
            before[site].append(self._probe(Probe(Role.LINE, site), [], is_guarded=False))
        groups = [[*before[site], *self._with_result(site), *after[site]] for site in sites]
        starts = [0, *accumulate(map(len, groups))]
        labels = {label: starts[position] for label, position in function.labels.items()}
        return replace(function, instructions=[each for group in groups for each in group], labels=labels)

    def _with_result(self, site: Site) -> list[Instruction]:
        instruction = site.instruction
        self.probes[id(instruction)] = Probe(Role.ITSELF, site)
        if instruction.name == "exit" or (instruction.name == "ret" and site.function.is_entry):
            return [self._probe(Probe(Role.END, site), []), instruction]
        if instruction.name in _ENDS_BLOCK:
            return [instruction]
        result = self._probe(Probe(Role.RESULT, site), taped_registers(instruction))
        if instruction.name == "call":  # taped first, so that the callee can tell who called
            return [result, instruction]
        if instruction.name == "shfl":  # the same shuffle of the lanes' numbers
            number = replace(instruction, opcode="mov.u32", operands=(_SOURCE_LANE, Symbol("%laneid")))
            shuffle = replace(instruction, operands=(_SOURCE_LANE, _SOURCE_LANE, *instruction.operands[2:]))
            return [number, shuffle, instruction, result]
        return [instruction, result]

    def _probe(self, probe: Probe, registers: list[Register], is_guarded: bool = True) -> Instruction:
        beside = probe.site.instruction
        instruction = record(beside if is_guarded else replace(beside, guard=None), registers, probe.role is Role.END)
        self.probes[id(instruction)] = probe
        return instruction


def _copied(instruction: Instruction) -> str | None:
    """The register that a plain copy reads."""
    match instruction.name, instruction.operands:
        case "mov", (Register(), Register(name)):
            return name
    return None


def _line_starts(function: Function, sites: list[Site]) -> Iterator[Site]:
    jumps = (each.operands for each in function.instructions if each.name == "bra")
    named = [*symbols_in(jumps), *(label for table in function.branch_targets.values() for label in table)]
    targets = {function.labels[label] for label in named}
    present = None
    for site in sites:
        present = None if site.position in targets else present
        if not site.is_plumbing and present != (site.line, site.body):
            present = site.line, site.body
            yield site
        if site.instruction.name in ("call", *_ENDS_BLOCK):
            present = None


def _assignments(body: Body, sites: list[Site]) -> Iterator[tuple[Local, Register, Site, bool]]:
    """Where each variable takes a register's value, and whether that is after the site or before it."""
    writers = defaultdict(list)
    for site in sites if body.variables else ():
        for register in results_of(site.instruction):
            writers[register.name].append((register, site))
    for variable in body.variables:
        own = {name for name, _ in variable.registers}
        for name, start in variable.registers:
            for register, site in writers[name] if start is None else ():
                yield variable, register, site, True
            if start is not None and start < len(sites) and writers[name]:
                register, site = next(
                    (each for each in writers[name] if each[1].position == start - 1), writers[name][0]
                )
                copied = _copied(site.instruction) if site.is_plumbing else None
                if not copied or (copied not in own and writers[copied]):  # else it stays as it was, perhaps unset
                    yield variable, register, sites[start], False
