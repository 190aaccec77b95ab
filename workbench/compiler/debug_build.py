"""A -G build: unoptimised PTX, and from its DWARF, where each variable of the user's source lives.

Positions are indices into a function's `instructions`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..c_types import CType
from ..ptx import parse
from ..ptx.syntax import Function, Module
from .diagnostics import is_same_file
from .dwarf import Die, Types, assemble, text_of, value_of


@dataclass(eq=False)
class Local:
    """A parameter or local variable. If it is neither in registers nor `is_pinned`, the compiler did not keep it."""

    name: str
    type: CType
    file: str  # the `.file` of its declaration
    line: int
    scope: range
    registers: list[tuple[str, int | None]] = field(default_factory=list)  # each with the position where it takes over
    depot: tuple[str, int] | None = None  # in local memory: a `.local` variable, and an offset in it
    constant: int | None = None  # its bits
    parameter: str | None = None  # in the kernel's parameter space: its symbol

    @property
    def is_pinned(self) -> bool:
        """It has one place throughout, and needs no registers."""
        return bool(self.depot or self.parameter or self.constant is not None)


@dataclass(eq=False)
class Body:
    """A function, or one inlined call of it."""

    name: str
    extent: range
    level: int  # how many inlined calls deep
    variables: list[Local] = field(default_factory=list)  # outer scopes first

    def visible(self, position: int, line: int) -> dict[str, Local]:
        in_scope = (each for each in self.variables if position in each.scope and each.line <= line)
        return {each.name: each for each in sorted(in_scope, key=lambda each: (each.line, -len(each.scope)))}


@dataclass(eq=False)
class DebugBuild:
    module: Module
    source_name: str | None  # the `.file` of the cell
    headers: dict[str, tuple[str, str]]  # the user's, by `.file`: a path and its text
    bodies: dict[str, list[Body]] = field(default_factory=dict)  # by function: its own, then those inlined in it


def own_files(module: Module, texts: Mapping[str, str]) -> tuple[str, dict[str, tuple[str, str]]]:
    """The `.file` of the cell, and the user's headers by theirs."""
    (name, _), *headers = texts.items()
    files = module.files.values()
    found = {file: header for header in headers for file in files if is_same_file(file, header[0])}
    return next((file for file in files if is_same_file(file, name)), name), found


def read_debug_build(ptx: str, texts: Mapping[str, str]) -> DebugBuild:
    """`texts` has the user's files by name, the cell first."""
    module = parse(ptx)
    build = DebugBuild(module, *own_files(module, texts))
    _Reader(build).read()
    return build


class _Reader:
    def __init__(self, build: DebugBuild) -> None:
        self.build, self.types = build, Types()
        self.dwarf, self.labels = assemble(build.module.text)

    def read(self) -> None:
        functions = self.build.module.functions.values()
        homes = {label.partition("#")[0]: (each, at) for each in functions for label, at in each.labels.items()}
        self.homes = {number: homes[label] for number, label in self.labels.items() if label in homes}
        for unit in self.dwarf.iter_CUs():
            for die in _functions(unit.get_top_DIE()):
                if home := self.homes.get(value_of(die, "low_pc")):
                    self._body(die, home[0], 0)

    def _extent(self, die: Die, default: range) -> range:
        start, stop = (self.homes.get(value_of(die, end)) for end in ("low_pc", "high_pc"))
        return range(start[1], stop[1]) if start and stop else default

    def _file(self, die: Die) -> str:
        return self.build.module.files.get(value_of(_declaration(die), "decl_file"), "")

    def _is_own(self, die: Die) -> bool:
        file = self._file(die)
        return file == self.build.source_name or file in self.build.headers

    def _body(self, die: Die, function: Function, level: int) -> None:
        body = Body(text_of(_declaration(die), "name"), self._extent(die, range(0)), level)
        self.build.bodies.setdefault(function.name, []).append(body)
        self._scope(die, function, body, body.extent)

    def _scope(self, die: Die, function: Function, body: Body, extent: range) -> None:
        is_kernel = function.is_entry and die.tag == "DW_TAG_subprogram"
        parameters = iter(function.parameters if is_kernel else ())
        for child in die.iter_children():
            if child.tag == "DW_TAG_inlined_subroutine":
                self._body(child, function, body.level + 1)
            elif child.tag == "DW_TAG_lexical_block":
                self._scope(child, function, body, self._extent(child, extent))
            elif child.tag in ("DW_TAG_variable", "DW_TAG_formal_parameter") and self._is_own(child):
                declared = _declaration(child)
                line = value_of(declared, "decl_line", 0)
                local = Local(text_of(declared, "name"), self.types.of(declared), self._file(child), line, extent)
                given = next(parameters, None) if child.tag == "DW_TAG_formal_parameter" else None
                if given and local.type.const and given.size == local.type.size:  # a __grid_constant__ has no location
                    local.parameter = given.name
                if local.name and self._locate(local, child, function):
                    body.variables.append(local)

    def _locate(self, local: Local, die: Die, function: Function) -> bool:
        """False for what is no local after all: a `static` or `__shared__` variable."""
        from elftools.dwarf.dwarf_expr import DWARFExprParser

        constant, location = value_of(die, "const_value"), value_of(die, "location", [])
        local.constant = int.from_bytes(constant, "little") if isinstance(constant, list) else constant
        places: list[tuple[Any, int | None]] = [(location, None)]
        if isinstance(location, int):
            entries = self.dwarf.location_lists().get_location_list_at_offset(location)
            places = [(entry.loc_expr, self.homes[entry.begin_offset][1] or None) for entry in entries]
        for expression, start in places:
            match [(op.op_name, *op.args) for op in DWARFExprParser(self.dwarf.structs).parse_expr(expression)]:
                case [("DW_OP_regx", int(letters))]:  # the register's name, as a number
                    local.registers.append((letters.to_bytes(16, "big").lstrip(b"\0").decode(), start))
                case [("DW_OP_addr", int(symbol)), *rest]:
                    holder = function.variables.get(self.labels[symbol])
                    if not holder or holder.space != "local":
                        is_parameter = any(self.labels[symbol] == each.name for each in function.parameters)
                        local.parameter = self.labels[symbol] if is_parameter and function.is_entry else None
                        return is_parameter
                    local.depot = holder.name, int(rest[0][1]) if rest else 0
        return True


def _functions(die: Die) -> Iterator[Die]:
    for child in die.iter_children():
        if child.tag == "DW_TAG_subprogram":
            yield child
        elif child.tag == "DW_TAG_namespace":
            yield from _functions(child)


def _declaration(die: Die) -> Die:
    """An inlined call and its variables leave their names and types to the function as written."""
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):
        die = die.get_DIE_from_attribute(link) if link in die.attributes else die
    return die
