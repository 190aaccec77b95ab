"""What a kernel tells of itself: `.signature`, `.ptx`, `.sass` and `.resources`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from ..arguments import geometry
from ..c_types import Array, CType, Struct, leaves
from ..compiler import CompiledKernel, Declaration, Parameter
from ..compiler.sass import disassemble
from ..devices.choice import device_that_runs
from ..devices.occupancy import Occupancy, occupancy
from ..display import Displayable
from ..errors import WorkbenchError
from . import settings
from .build import Build

_MOST_UNROLLED = 8  # a longer array of structs shows as one part


class Part(NamedTuple):
    """A run of bytes among the parameters: a parameter, a field of one, or padding."""

    offset: int
    size: int
    name: str = ""  # empty for padding
    type: str = ""
    parameter: int | None = None


class Signature(Displayable):
    """A sequence of parameters, each with a `name`, `type`, `offset` and `size`. It can be indexed by name too."""

    _view = "signatures:draw"

    def __init__(self, compiled: CompiledKernel) -> None:
        self.name = compiled.name
        self.parameters: tuple[Parameter, ...] = compiled.parameters
        self.size = max((each.offset + each.size for each in self.parameters), default=0)

    def __len__(self) -> int:
        return len(self.parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self.parameters)

    def __getitem__(self, key: int | str) -> Parameter:
        return {each.name: each for each in self.parameters}[key] if isinstance(key, str) else self.parameters[key]

    @property
    def heading(self) -> str:
        return f"{self.name}({', '.join(map(str, self.parameters))})"

    def parts(self) -> list[Part]:
        """Every field and every stretch of padding, in order."""
        fields = []
        for index, parameter in enumerate(self.parameters):
            whole = Part(parameter.offset, parameter.size, parameter.name, str(parameter.type), index)
            fields += list(_fields(parameter.type, parameter.name, parameter.offset, index)) or [whole]
        parts, end = [], 0
        for field in sorted(fields, key=lambda part: part.offset):
            parts += [Part(end, field.offset - end), field] if field.offset > end else [field]
            end = max(end, field.offset + field.size)
        return [*parts, Part(end, self.size - end)] if self.size > end else parts

    def __repr__(self) -> str:
        parts = self.parts()
        width = max((len(part.name) for part in parts), default=0)
        rows = [f"{p.offset:>8}  {p.size:>5}  {p.name or '(padding)':<{width}}  {p.type}".rstrip() for p in parts]
        return "\n".join([self.heading, "  offset  bytes", *rows] if parts else [self.heading])


def _fields(ctype: CType, path: str, start: int, parameter: int) -> Iterator[Part]:
    if isinstance(ctype, Struct) and ctype.tensor_map_offset is not None:
        return
    for name, leaf, offset, bits in leaves(ctype, path, start):
        if isinstance(leaf, Array) and isinstance(leaf.element, Struct) and (leaf.length or 0) <= _MOST_UNROLLED:
            for index in range(leaf.length or 0):
                yield from _fields(leaf.element, f"{name}[{index}]", offset + index * leaf.element.size, parameter)
        elif bits:
            yield Part(offset, -(-sum(bits) // 8), name, f"{leaf} : {bits[1]}", parameter)
        else:
            yield Part(offset, leaf.size, name, str(leaf), parameter)


def heading(declaration: Declaration) -> str:
    """A declaration without the `void` that every kernel has."""
    return declaration.text.replace(f"void {declaration.name}", declaration.name, 1)


class Ptx(str):
    """Loadable PTX with one kernel in it and its source lines as comments. It displays without the bookkeeping."""

    def __repr__(self) -> str:
        code = re.split(r"(?m)^\s*\.section\b", self, maxsplit=1)[0]
        code = code[max(code.find(".version"), 0) :]
        unused = r"\.global \.align 1 \.b8 _Z\w+\[1\];"  # the empty objects of header libraries
        code = re.sub(rf"(?m)^\s*(\.loc\s.*|\.file\s.*|{unused})\n", "", code)
        return re.sub(r"\n{3,}", "\n\n", code).expandtabs(4).strip()


def annotated_ptx(compiled: CompiledKernel, source: str) -> Ptx:
    syntax, source_lines = compiled.program.syntax, source.split("\n")
    lines = compiled.program.ptx.split("\n")
    for function in syntax.functions.values():
        previous = None
        for instruction in function.instructions:
            own = (each.line for each in instruction.locations if each.file == compiled.program.source_name)
            number = next(own, previous)
            if number and number != previous and number <= len(source_lines):
                comment = f"// {number} | {source_lines[number - 1].strip()}".encode("ascii", "replace").decode()
                lines[instruction.ptx_line - 1] = f"\n{comment}\n{lines[instruction.ptx_line - 1]}"
            previous = number
    others = [function for function in syntax.entries.values() if function.name != compiled.entry]
    for function in others if compiled.program.source_name else ():
        start = function.ptx_line - 1
        stop = next(index for index in range(start, len(lines)) if lines[index] == "}") + 1
        lines[start:stop] = [""] * (stop - start)
    text = re.sub(r"(?m)^\s*// \.globl.*\n", "", "\n".join(lines))
    return Ptx(re.sub(r"\n{3,}", "\n\n", text))


class Sass(str):
    """Machine code with its source lines as comments. It displays without quotes."""

    def __repr__(self) -> str:
        return str(self)


def annotated_sass(compiled: CompiledKernel, source: str) -> Sass:
    program, source_lines, previous = compiled.program, source.split("\n"), None
    numbers = {
        each.ptx_line: next((at.line for at in each.locations if at.file == program.source_name), None)
        if program.source_name
        else each.ptx_line
        for function in program.syntax.functions.values()
        for each in function.instructions
    }
    rows = [f"// {compiled.name} for {program.arch}"]
    for instruction in disassemble(compiled):
        rows += [f"{label}:" for label in instruction.labels]
        number = numbers.get(instruction.ptx_line) or previous
        if number and number != previous and number <= len(source_lines):
            rows.append(f"// {number} | {source_lines[number - 1].strip()}")
        rows.append(f"    {instruction.address:04x}  {instruction.text}")
        previous = number
    return Sass("\n".join(rows))


@dataclass(frozen=True, repr=False)
class Resources:
    """What each thread and block of a kernel needs. A figure is None where the assembler could not give it."""

    name: str
    arch: str
    registers: int | None
    shared_bytes: int
    local_bytes: int | None
    spill_store_bytes: int | None
    spill_load_bytes: int | None

    @property
    def spills(self) -> int | None:
        """Bytes that each thread stores to memory for want of registers."""
        return self.spill_store_bytes

    def occupancy(self, block: Any, shared_bytes: int = 0) -> Occupancy:
        """The share of a multiprocessor's warp slots that blocks of this size fill, with what limits it."""
        shape = geometry.cover(self.name, 1, block, shared_bytes)
        if self.registers is None:
            raise WorkbenchError(f"{self.name}: occupancy depends on registers, which for PTX only a GPU can count.")
        return occupancy(self.arch, prod(shape.block), self.registers, self.shared_bytes + shape.shared_bytes)

    def __repr__(self) -> str:
        figures = [
            "registers unknown" if self.registers is None else f"{self.registers} registers a thread",
            f"{self.shared_bytes:,} bytes of static shared memory",
        ]
        if self.local_bytes:
            figures.append(f"{self.local_bytes:,} bytes of local memory")
        if self.spills is not None:
            spilled = f"spills of {self.spill_store_bytes:,} bytes stored and {self.spill_load_bytes:,} loaded"
            figures.append(spilled if self.spills else "no spills")
        return f"{self.name} on {self.arch}: {', '.join(figures)}"


def resources_of(build: Build, compiled: CompiledKernel) -> Resources:
    arch, known, program = compiled.program.arch, compiled.resources, compiled.program
    if known.registers is None:  # PTX that no assembler has seen
        device = device_that_runs(program, settings.current().may_use_gpu)
        arch, known = build.state.loaded(program, device).resources(compiled.entry)
    return Resources(compiled.name, arch, known.registers, known.shared_bytes or 0, *known[2:])
