"""What a compile yields: PTX and a cubin, with the kernels and variables in them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..c_types import CType, Opaque, Pointer, Scalar, Struct, Void, dtype_of, shape_of
from ..errors import Unsupported
from ..ptx import syntax as ptx
from ..ptx.syntax import Module
from . import nvrtc
from .debug_build import DebugBuild
from .mangling import demangle
from .options import arch_number
from .toolchain import toolchain

_PTX_FLOATS = {"f16": ("__half", "float16"), "f32": ("float", "float32"), "f64": ("double", "float64")}


class Parameter(NamedTuple):
    name: str
    type: CType
    offset: int
    size: int
    align: int
    restrict: bool = False

    def __str__(self) -> str:
        before, pointer_to_array, after = self.type.name.partition("(*)")
        return f"{before}(*{self.name}){after}" if pointer_to_array else f"{before} {self.name}"


class Resources(NamedTuple):
    """As ptxas reports them."""

    registers: int | None = None
    shared_bytes: int | None = None
    local_bytes: int | None = None
    spill_store_bytes: int | None = None
    spill_load_bytes: int | None = None


@dataclass(frozen=True)
class Variable:
    name: str
    symbol: str
    space: str  # "global", "const", "shared" or "local"
    type: CType

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(length or 0 for length in shape_of(self.type)[0])

    @property
    def itemsize(self) -> int:
        return shape_of(self.type)[1].size

    @property
    def dtype(self) -> np.dtype | None:
        element = shape_of(self.type)[1]
        return None if isinstance(element, Opaque | Void) else dtype_of(element)


@dataclass(eq=False, repr=False)
class CompiledKernel:
    name: str
    entry: str
    program: "Program"
    parameters: tuple[Parameter, ...]
    resources: Resources = Resources()
    line: int = 0
    local_arrays: tuple[Variable, ...] = ()

    def __repr__(self) -> str:
        return f"void {self.name}({', '.join(map(str, self.parameters))})"


@dataclass(eq=False, repr=False)
class Program:
    ptx: str
    syntax: Module
    arch: str
    cubin: bytes | None = None
    request: nvrtc.Request | None = None  # that made it; None for PTX from elsewhere
    source_name: str | None = None  # as the `.file` directive has it
    headers: dict[str, tuple[str, str]] = field(default_factory=dict)  # the user's, by `.file`: a path and its text
    may_erase_mistakes: bool = False  # its source has something whose misuse only a -G build shows
    warnings: str = ""
    kernels: dict[str, CompiledKernel] = field(default_factory=dict)  # by entry
    variables: dict[str, Variable] = field(default_factory=dict)  # by symbol
    compile_for_debugging: Callable[[bool], DebugBuild] | None = None

    @cached_property
    def debug_build(self) -> DebugBuild:
        """The same source, compiled with -G. Raises `Unsupported` with the reason if it cannot be."""
        if self.compile_for_debugging is None:
            raise Unsupported("PTX has no variables")
        return self.compile_for_debugging(False)

    @cached_property
    def marked_debug_build(self) -> DebugBuild:
        """The same, but each variable that is declared with no value stays in memory."""
        return self.compile_for_debugging(True) if self.compile_for_debugging else self.debug_build

    def image_for(self, gpu_arch: str) -> bytes:
        """What to load onto a GPU. Machine code is best, since a driver refuses PTX from an NVRTC newer than itself."""
        if self.cubin and arch_number(self.arch) // 10 == arch_number(gpu_arch) // 10:
            return self.cubin  # it runs throughout its generation
        if self.request and arch_number(gpu_arch) in toolchain().archs:
            # Only ptxas is told of the card, so the PTX, and __CUDA_ARCH__, stay as the user chose.
            result = nvrtc.run(replace(self.request, options=(*self.request.options, f"-Xptxas=-arch={gpu_arch}")))
            if result.ok:
                return result.cubin
        return self.ptx.encode("ascii", "replace")  # the driver refuses anything else, even in a comment


def untyped_program(module: ptx.Module, arch: str, log: str = "") -> Program:
    """A program that knows only what its PTX, and the log of ptxas, say."""
    program = Program(module.text, module, arch)
    resources = _resources(log)
    for entry, function in module.entries.items():
        if function.is_defined:
            used = resources.get(entry, Resources())
            program.kernels[entry] = CompiledKernel(
                demangle(entry), entry, program, _parameters(function), used, function.ptx_line
            )
    for symbol, variable in module.variables.items():
        if variable.space in ("global", "const") and not symbol.startswith(("$", "__unnamed")):
            program.variables[symbol] = Variable(demangle(symbol), symbol, variable.space, _ptx_type(variable))
    return program


def with_type(parameter: Parameter, ctype: CType) -> Parameter:
    if isinstance(ctype, Struct):
        ctype = replace(ctype, align=parameter.align)  # DWARF leaves out alignas
    return parameter._replace(type=ctype)


def _parameters(function: ptx.Function) -> tuple[Parameter, ...]:
    parameters, offset = [], 0
    for index, variable in enumerate(function.parameters):
        align = variable.size if variable.is_pointer else variable.align or 1  # `.ptr .align` is the target's
        offset += -offset % align
        generated = re.search(r"param_\d+$", variable.name) or not variable.name.isidentifier()
        name = f"arg{index}" if generated else variable.name
        parameters.append(Parameter(name, _ptx_type(variable), offset, variable.size, align))
        offset += variable.size
    return tuple(parameters)


def _ptx_type(variable: ptx.Variable) -> CType:
    if variable.is_pointer:
        return Pointer(name="void*", target=Void(name="void", size=0))
    if variable.is_array:
        name = f".{variable.type}[{8 * variable.size // ptx.TYPE_BITS[variable.type]}]"
        return Opaque(name=name, size=variable.size, ptx_type=variable.type, is_array=True)
    if variable.type in _PTX_FLOATS:
        name, dtype_name = _PTX_FLOATS[variable.type]
        return Scalar(name=name, size=variable.size, dtype_name=dtype_name)
    return Opaque(name=f".{variable.type}", size=variable.size, ptx_type=variable.type)


def _resources(log: str) -> dict[str, Resources]:
    figures = (r"registers", r"bytes smem", r"bytes stack frame", r"bytes spill stores", r"bytes spill loads")
    found = {}
    for section in log.split("Compiling entry function '")[1:]:
        own = re.split(r"(Used \d+ registers.*)", section, maxsplit=1)[:2]  # called functions follow
        matches = [re.search(rf"(\d+) {figure}", "".join(own)) for figure in figures]
        found[section.partition("'")[0]] = Resources(*(int(match[1]) if match else 0 for match in matches))
    return found
