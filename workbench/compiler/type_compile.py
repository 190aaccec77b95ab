"""Gives a program its C types, from a second compile with -G."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from .. import c_types, cache
from . import dwarf, mangling, nvrtc, probes
from .cell import Cell, Instantiation
from .program import Program, Variable
from .source.includes import SourceFile
from .source.outline import Item, declarator_name
from .source.tokens import Edit, Token, texts

Kept = Literal["whole", "declarations", "nothing"]  # of the bodies of kernels
_RESTRICT = {"__restrict__", "__restrict"}  # DWARF leaves it out


def add_types(cell: Cell, program: Program, instantiation: Instantiation | None) -> None:
    """Failure here never fails the cell: parameters keep their names, and the sizes that the PTX gives."""
    program.variables = _own_variables(cell, program)
    _name_parameters(cell, program)
    if not program.kernels and not program.variables:
        return
    best = None
    for kept in _attempts(cell, program):
        if best is None or (kept == "whole" and not best.is_complete):
            best = _compile(cell, program, instantiation, kept) or best
    if best:
        probes.apply_types(program, best)


def _own_variables(cell: Cell, program: Program) -> dict[str, Variable]:
    """Libraries bring thousands of constants, and the user's plain `const int` is no variable to read or assign."""
    words = set(cell.device_words()).difference(cell.host.plain_constants)
    return {symbol: found for symbol, found in program.variables.items() if words.issuperset(found.name.split("::"))}


def _name_parameters(cell: Cell, program: Program) -> None:
    written: dict[tuple[str, int], list[Item]] = {}
    for _, item, _ in cell.kernels:
        written.setdefault((item.qualified_name, len(item.parameters)), []).append(item)
    promises = _RESTRICT | {name for name, macro in cell.sources.macros.items() if _RESTRICT & set(texts(macro.body))}
    for kernel in program.kernels.values():
        overloads = [
            item.parameters for item in written.get((kernel.name.partition("<")[0], len(kernel.parameters)), [])
        ]
        parameters = list(kernel.parameters)
        for index, spellings in enumerate(zip(*overloads)):
            name = declarator_name(spellings[0]) if len(spellings) == 1 else ""
            restrict = all(not promises.isdisjoint(texts(each)) for each in spellings)
            parameters[index] = parameters[index]._replace(name=name or parameters[index].name, restrict=restrict)
        kernel.parameters = tuple(parameters)


def _attempts(cell: Cell, program: Program) -> Sequence[Kept]:
    """Whole bodies tell the most. But with -G they are slow, above all in CuTe."""
    if cell.uses_cute:
        return ("declarations", "nothing")
    statements = (statement for _, kernel, _ in cell.kernels for statement in probes.statements(kernel))
    outermost = sum(texts(statement.head).count("__shared__") for statement in statements)
    if "__local_depot" in program.ptx or cell.device_words().count("__shared__") > outermost:
        return ("whole", "declarations", "nothing")
    return ("declarations", "whole", "nothing")


def _compile(cell: Cell, program: Program, instantiation: Instantiation | None, kept: Kept) -> dwarf.DebugInfo | None:
    edits = {file: list(debug_edits(cell, file, kept)) for file in cell.sources.files}
    result = nvrtc.run(cell.request(program.arch.replace("sm", "compute"), instantiation, ("-G", "-w"), edits))
    with suppress(Exception):  # DWARF changes from one NVRTC to the next
        return _read(result.ptx, program) if result.ok else None
    return None


def debug_edits(cell: Cell, file: SourceFile, kept: Kept) -> Iterator[Edit]:
    kernels = [kernel for home, kernel, holder in cell.kernels if home is file and kernel is holder]
    dropped: set[Token] = set()
    if kept != "whole":
        dropped = dropped.union(*(probes.unneeded_statements(kernel, kept == "declarations") for kernel in kernels))
        yield from probes.drop(file.outline, dropped)
    if kept != "nothing":
        yield from probes.shared_probes(file.outline, dropped | cell.host.removed(file))
        yield from probes.parameter_probes(kernels, cell.uses_cute)


def _read(ptx: str, program: Program) -> dwarf.DebugInfo:
    def read() -> dwarf.DebugInfo:
        return dwarf.read_debug_info(ptx, set(program.kernels), set(program.variables), probes.PREFIX)

    readers = [Path(str(module.__file__)).read_bytes() for module in (c_types, dwarf, mangling)]
    key: cache.Key = [ptx, *readers, *program.kernels, *program.variables]
    info: dwarf.DebugInfo = pickle.loads(cache.fetch("types", key, lambda: pickle.dumps(read())))
    return info
