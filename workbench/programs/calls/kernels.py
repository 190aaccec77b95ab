"""Registering kernels, and asking about them."""

import re
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod

from ...analysis.findings.listing import Listing, named_headers
from ...arguments.geometry import LARGEST_CLUSTER, PORTABLE_CLUSTER
from ...compiler.debug_build import DebugBuild, read_debug_build
from ...compiler.mangling import demangle
from ...compiler.options import arch_number
from ...compiler.program import CompiledKernel, Program, untyped_program
from ...devices.facts import limits_of
from ...devices.occupancy import most_threads, occupancy
from ...errors import CompileError, Unsupported
from ...ptx import parse
from ...simulator.image import Image
from ...simulator.memory.address_space import Allocation
from .. import launching
from ..building.executable import Executable, debug_ptx
from ..memory import Origin
from ..runtime import Code, CudaError, Runtime
from .device import DEFAULT_SHARED_BYTES, device_arch
from .table import Address, Size, serves

_MOST_DYNAMIC_SHARED, _CLUSTER_SIZES, _LARGE_CLUSTERS = 8, (11, 12, 13), 14  # of cudaFuncAttribute


@dataclass(eq=False)
class Module:
    """The device code of one source file. It is read when it is first needed."""

    runtime: Runtime
    fatbin: int  # its address in the child
    managed: dict[str, Allocation] = field(default_factory=dict)

    @cached_property
    def program(self) -> Program:
        runtime = self.runtime
        data = runtime.child.read(self.fatbin, sum(runtime.get(self.fatbin + 6, "=HQ")))  # its header and its body
        text = re.findall(rb"\n(\.version \d[^\0]*)", data)[-1].decode()  # the cubin holds a copy without lines
        program = untyped_program(parse(text), runtime.arch, runtime.built.log)
        sites, sources = runtime.sites, runtime.sites.sources
        names = {file: name for file in program.syntax.files.values() if (name := sites.own_name(file)) in sites.files}
        program.source_name = next((file for file, name in names.items() if name in sources), sources[0])
        source, texts = names.pop(program.source_name, sources[0]), runtime.built.texts
        program.headers = {file: (name, texts[name]) for file, name in names.items()}
        own_texts = {name: texts[name] for name in (source, *names.values())}
        program.compile_for_debugging = partial(_debug_build, runtime.built, own_texts)
        return program

    @cached_property
    def source(self) -> launching.TypedSource:
        built, name = self.runtime.built, self.runtime.sites.own_name(self.program.source_name or "")
        return launching.TypedSource(built.recipe, name, built.texts[name])

    @cached_property
    def image(self) -> Image:
        image = Image(self.program.syntax, self.program.source_name, self.runtime.memory.space, self.managed)
        for symbol, place in image.places.items():
            if place.allocation:
                place.allocation.name = demangle(symbol)
        return image


def _debug_build(built: Executable, texts: dict[str, str], marked: bool) -> DebugBuild:
    try:
        return read_debug_build(debug_ptx(built, next(iter(texts))), texts)
    except CompileError as error:
        raise Unsupported(f"The program does not compile with -G: {error}") from None


@dataclass(eq=False)
class Kernel:
    module: Module
    entry: str
    most_dynamic_shared: int | None = None
    largest_cluster: int = PORTABLE_CLUSTER
    chosen_cluster: list[int] = field(default_factory=lambda: [0, 0, 0])  # by cudaFuncSetAttribute

    @property
    def compiled(self) -> CompiledKernel:
        return self.module.program.kernels[self.entry]

    @property
    def directives(self) -> dict[str, tuple[int, ...]]:
        return self.module.program.syntax.functions[self.entry].directives

    @cached_property
    def static_shared(self) -> int:
        return self.module.image.static_shared_bytes(self.entry)

    @property
    def dynamic_shared_limit(self) -> int:
        return (
            DEFAULT_SHARED_BYTES - self.static_shared if self.most_dynamic_shared is None else self.most_dynamic_shared
        )

    @cached_property
    def loaded(self) -> launching.LoadedKernel:
        program, source = self.module.program, self.module.source
        headers = named_headers(program.headers)
        listing = Listing(self.compiled.name, source.text, {}, (), program.source_name, headers, program)
        return launching.LoadedKernel(self.module.image, self.entry, listing, source)


@dataclass(eq=False)
class Symbol:
    module: Module
    name: str

    @cached_property
    def allocation(self) -> Allocation:
        image = self.module.image
        return image.places[self.name].allocation or image.space.allocate(
            image.variable(self.name), demangle(self.name)
        )


@serves("__cudaRegisterFatBinary", needs_context=False)
def register_module(runtime: Runtime, wrapper: Address) -> int:
    runtime.objects[wrapper] = Module(runtime, runtime.get(wrapper + 8, "Q")[0])
    return wrapper


@serves("__cudaRegisterFunction", needs_context=False)
def register_kernel(runtime: Runtime, module: Module, stub: Address, _: Address, name: Address) -> None:
    runtime.objects[stub] = Kernel(module, runtime.child.read_string(name))


@serves("__cudaRegisterVar", needs_context=False)
def register_variable(runtime: Runtime, module: Module, shadow: Address, _: Address, name: Address) -> None:
    runtime.objects[shadow] = Symbol(module, runtime.child.read_string(name))


@serves("__cudaRegisterManagedVar", needs_context=False)
def register_managed(
    runtime: Runtime, module: Module, pointer: Address, _: Address, name: Address, is_extern: int, size: Size
) -> None:
    symbol = runtime.child.read_string(name)
    allocation = module.managed[symbol] = runtime.memory.allocate(size, demangle(symbol), Origin("managed"))
    runtime.objects[allocation.address] = Symbol(module, symbol)
    runtime.put(pointer, "Q", allocation.address)


@serves("__cudaRegisterFatBinaryEnd", "__cudaInitModule", "__cudaUnregisterFatBinary", needs_context=False)
def start_module(runtime: Runtime, module: Module) -> int:
    """Loading gives the managed variables their first values."""
    return not module.managed or bool(module.image)


@serves("__cudaGetKernel", "cudaGetKernel", "cudaGetFuncBySymbol", needs_context=False)
def kernel_handle(runtime: Runtime, result: Address, stub: Address) -> None:
    runtime.put(result, "Q", stub)


@serves("cudaFuncGetAttributes")
def attributes(runtime: Runtime, result: Address, kernel: Kernel) -> None:
    resources, directives = kernel.compiled.resources, kernel.directives
    x, y, z = (
        (*directives["reqnctapercluster"], 1, 1)[:3] if "reqnctapercluster" in directives else kernel.chosen_cluster
    )
    values = dict(
        sharedSizeBytes=kernel.static_shared, localSizeBytes=resources.local_bytes or 0,
        maxThreadsPerBlock=min(prod(directives.get("maxntid", (1024,))), most_threads(resources.registers or 0)),
        ptxVersion=arch_number(runtime.arch), binaryVersion=arch_number(device_arch(runtime)),
        maxDynamicSharedSizeBytes=kernel.dynamic_shared_limit, preferredShmemCarveout=-1,
        numRegs=resources.registers or 0, clusterDimMustBeSet="explicitcluster" in directives,
        requiredClusterWidth=x, requiredClusterHeight=y, requiredClusterDepth=z,
    )  # fmt: skip
    runtime.child.write(result, runtime.toolkit.struct("cudaFuncAttributes", **values))


@serves("cudaFuncSetAttribute")
def set_attribute(runtime: Runtime, kernel: Kernel, attribute: int, value: int) -> None:
    if attribute == _MOST_DYNAMIC_SHARED:
        if not 0 <= value <= (most := limits_of(device_arch(runtime)).shared_per_block - kernel.static_shared):
            raise CudaError(
                Code.InvalidValue, f"It asks for {value:,} bytes of shared memory, and the most is {most:,}."
            )
        kernel.most_dynamic_shared = value
    elif attribute in _CLUSTER_SIZES:
        kernel.chosen_cluster[_CLUSTER_SIZES.index(attribute)] = value
    elif attribute == _LARGE_CLUSTERS:
        kernel.largest_cluster = LARGEST_CLUSTER if value else PORTABLE_CLUSTER


@serves("cudaOccupancyMaxActiveBlocksPerMultiprocessor", "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def resident_blocks(runtime: Runtime, result: Address, kernel: Kernel, threads: int, shared_bytes: Size) -> None:
    if threads <= 0:
        raise CudaError(Code.InvalidValue, f"It asks about a block of {threads} threads.")
    registers = kernel.compiled.resources.registers or 0
    blocks = occupancy(device_arch(runtime), threads, registers, kernel.static_shared + shared_bytes).blocks
    runtime.put(result, "i", blocks if threads <= 1024 and shared_bytes <= kernel.dynamic_shared_limit else 0)
