"""One launch by a simulated program."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from math import prod
from pathlib import Path

import numpy as np

from ..analysis.findings.diagnosis import advise, explain
from ..analysis.findings.erased import merged
from ..analysis.findings.listing import Declared, Listing
from ..analysis.findings.naming import Names
from ..analysis.trace import Trace
from ..arguments.geometry import Geometry
from ..c_types import Array, Pointer, dtype_of
from ..compiler import Unit, Variable
from ..compiler.build import build
from ..compiler.cell import Cell
from ..compiler.diagnostics import CELL
from ..compiler.options import parse_options
from ..compiler.source.files import clean
from ..devices.second_look import Look, SecondLook
from ..errors import FATAL_KINDS, Finding, WorkbenchError
from ..simulator.image import Image
from ..simulator.job import Job
from ..simulator.memory.address_space import Allocation
from ..simulator.memory.backing import Buffer, Footprint
from .building.recipe import Recipe
from .kernel_findings import in_context, in_cuda_spelling, places_of
from .memory import origin_of
from .ordering import READ, Operation, Stream, Touch
from .pace import Pace
from .processes import Stopped
from .runtime import Code, Runtime
from .sites import Place

_FATAL = FATAL_KINDS | {"host-pointer"}
_ERRORS = {"misaligned": Code.MisalignedAddress, "assert": Code.Assert, "tensor-map": Code.IllegalInstruction}
_TOO_LARGE_TO_ORDER = "The program has too much memory for its kernels to be checked against the host or each other."


@dataclass(eq=False)
class TypedSource:
    """nvcc's PTX has no types. Findings and traces get them from NVRTC, which reads each source once, if it can."""

    recipe: Recipe
    name: str
    text: str

    @cached_property
    def cell(self) -> Cell:
        recipe, path = self.recipe, None if self.name == CELL else Path(self.name)
        return Cell(clean(self.text), parse_options(recipe.flags, None, recipe.arch), recipe.headers, path)

    @cached_property
    def unit(self) -> Unit:
        return Unit(self.text, build(self.cell, "sm_90")[0], self.cell)


@dataclass(eq=False)
class LoadedKernel:
    image: Image
    entry: str
    listing: Listing
    source: TypedSource
    dtypes: dict[int, np.dtype] | None = None  # of what each parameter points to, once `learn_types` has run
    places: dict[int, list[Place]] = field(default_factory=dict)  # of the ops that touch global memory
    second_look: SecondLook | None = None
    restricted: dict[int, str] = field(default_factory=dict)  # the names of its `__restrict__` parameters

    def learn_types(self) -> None:
        if self.dtypes is not None:
            return
        self.dtypes = {}
        with suppress(WorkbenchError):
            unit = self.source.unit
            typed = unit.program.kernels.get(self.entry) or unit.resolve(self.listing.kernel_name)
            variables = {symbol: _declared(each) for symbol, each in typed.program.variables.items()}
            local_arrays = [*map(_declared, typed.local_arrays)]
            self.listing = replace(self.listing, variables=variables, local_arrays=local_arrays)
            for index, parameter in enumerate(typed.parameters):
                if isinstance(parameter.type, Pointer) and (target := parameter.type.target).size:
                    self.dtypes[index] = np.dtype(f"V{target.size}") if isinstance(target, Array) else dtype_of(target)
            self.restricted = {index: each.name for index, each in enumerate(typed.parameters) if each.restrict}
            kept = {symbol for symbol, each in typed.program.variables.items() if each.space != "shared"}
            if typed.entry == self.entry and kept <= self.image.places.keys():  # both compilers chose the same names
                self.second_look = SecondLook(self.image, self.listing, typed)

    @cached_property
    def _words(self) -> list[str]:
        """Of the device code, if this kernel is worth asking NVRTC about. A library's is not."""
        with suppress(WorkbenchError):
            cell = self.source.cell
            is_own = any(item.name in self.listing.kernel_name for _, item, _ in cell.kernels)
            return cell.device_words() if is_own and not cell.uses_cute else []
        return []

    @cached_property
    def may_erase_mistakes(self) -> bool:
        return bool(self._words) and self.source.cell.may_erase_mistakes(self.image.module)

    @cached_property
    def may_promise(self) -> bool:
        """Whether a parameter may be `__restrict__`."""
        return any(word.startswith("__restrict") for word in self._words)

    def look_again(self, job: Job, aliased: frozenset[str]) -> Look:
        """For what the optimiser erases, before the launch changes memory."""
        from ..simulator.machine import run

        if job.trace or self.may_erase_mistakes:
            self.learn_types()
        if self.second_look is None:
            return Look.not_taken("NVRTC does not compile this kernel as nvcc does") if job.trace else Look()
        quiet = replace(job, trace=False, direct=False, footprints=False, on_output=None)
        return self.second_look.look(
            lambda image=self.image, **options: run(image, replace(quiet, **options)),
            range(prod(job.grid)), aliased, None if job.trace else (job.grid, job.block, job.shared_bytes),
        )  # fmt: skip


def _declared(variable: Variable) -> Declared:
    return Declared(variable.name, variable.shape, variable.itemsize, variable.dtype)


def launch(
    runtime: Runtime,
    kernel: LoadedKernel,
    geometry: Geometry,
    cooperative: bool,
    parameters: Sequence[bytes],
    stream: Stream,
) -> None:
    from ..simulator.machine import run  # it loads LLVM, which a program on a GPU never needs

    chosen, memory, name = runtime.settings, runtime.memory, kernel.listing.kernel_name
    operation = runtime.begin(stream, "launch", f"{name}<<<{str(geometry._replace(cluster=None))[1:-1]}>>>", name)
    for allocation in memory.registered:
        runtime.child.read_into(allocation.address, allocation.data)
    has_room = memory.used <= memory.capacity // 4  # a footprint takes four bytes for each byte
    if chosen.check and not has_room:
        runtime.report.note(_TOO_LARGE_TO_ORDER)
    job = Job(
        kernel.entry, *geometry[:3], parameters, (), _arrays(runtime, kernel, parameters) if chosen.collectors else (),
        cluster=geometry.cluster, cooperative=cooperative,
        check=bool(chosen.check), trace=bool(chosen.collectors), max_instructions=chosen.max_instructions,
        direct=not chosen.collectors, footprints=bool((chosen.check and has_room) or memory.registered),
        progress=(pace := Pace(runtime, operation)), on_output=lambda text: runtime.printed.append((operation, text)),
    )  # fmt: skip
    look = kernel.look_again(job, _aliased(runtime, kernel, parameters)) if chosen.check else Look()
    outcome = run(kernel.image, job)
    pace.finish()
    if outcome.events:
        _arrays(runtime, kernel, parameters)
    names = Names(outcome, kernel.listing)
    findings = _trace(runtime, names, operation, look) if job.trace else _explained(runtime, names)
    outcome.commit()
    for finding in merged(findings, look.findings):
        runtime.report.add(finding, operation.entry)
    for note in advise(outcome, kernel.listing) if chosen.check else ():
        runtime.report.note(in_cuda_spelling(note))
    for allocation, footprint in outcome.footprints.items() if job.footprints else ():
        _touch(runtime, kernel, names, operation, allocation, footprint)
    if fatal := next((each for each in findings if each.kind in _FATAL), None):
        if fatal.kind == "deadlock":
            raise Stopped(f"The program was stopped, since {name} would never have finished.")
        is_trap = "It reached __trap()" in fatal.message
        runtime.fault = Code.LaunchFailure if is_trap else _ERRORS.get(fatal.kind, Code.IllegalAddress)
    elif outcome.status == "budget":
        cap = f"{chosen.max_instructions:,} warp instructions"
        raise Stopped(f"The program was stopped, since {name} ({operation.site}) reached the cap of {cap}.")


def _explained(runtime: Runtime, names: Names, findings: Sequence[Finding] = ()) -> list[Finding]:
    explained = (in_context(runtime, names, each) for each in findings or explain(names.outcome, names.listing))
    return [each for each in explained if each and (runtime.settings.check or each.kind in _FATAL)]


def _trace(runtime: Runtime, names: Names, operation: Operation, look: Look) -> list[Finding]:
    trace = operation.entry.trace = Trace(names.outcome, names.listing)
    findings = trace.findings = _explained(runtime, names, trace.findings)
    look.added_to(trace)
    for traces in runtime.settings.collectors:
        traces.append(trace)
    return findings


def _pointees(runtime: Runtime, parameters: Sequence[bytes]) -> list[Allocation | None]:
    """A texture or surface object stands for its memory."""
    textures, words = (
        runtime.memory.textures,
        (int.from_bytes(each, "little") * (len(each) == 8) for each in parameters),
    )
    return [runtime.memory.find(textures[word].address if word in textures else word) for word in words]


def _aliased(runtime: Runtime, kernel: LoadedKernel, parameters: Sequence[bytes]) -> frozenset[str]:
    """The `__restrict__` parameters that point into the same allocation as another."""
    pointees = _pointees(runtime, parameters)
    sharing = [index for index, each in enumerate(pointees) if each and pointees.count(each) > 1]
    if sharing and kernel.may_promise:
        _arrays(runtime, kernel, parameters)
    return frozenset(kernel.restricted[index] for index in sharing if index in kernel.restricted)


def _arrays(runtime: Runtime, kernel: LoadedKernel, parameters: Sequence[bytes]) -> list[Buffer]:
    """The allocations that the parameters point into. One with no type, or only a size, takes its parameter's."""
    kernel.learn_types()
    buffers: dict[Allocation, Buffer] = {}
    for index, allocation in enumerate(_pointees(runtime, parameters)):
        if allocation and allocation.data.size:
            origin = origin_of(allocation)
            known, given = origin.dtype, (kernel.dtypes or {}).get(index)
            if given is not None and (known is None or known == np.dtype(f"V{given.itemsize}")):
                origin.dtype = given
            allocation.itemsize = origin.dtype.itemsize if origin.dtype else 1
            whole = allocation.data[: allocation.size - allocation.size % allocation.itemsize]
            values = whole.view(origin.dtype or np.uint8).reshape(origin.shape)
            if runtime.settings.collectors:
                _name_apart(allocation, {each.name for each in buffers if each is not allocation})
            buffers[allocation] = Buffer(allocation.name, values, allocation=allocation)
    return list(buffers.values())


def _name_apart(allocation: Allocation, taken: set[str]) -> None:
    """A loop or a macro gives its allocations one name, but a trace goes by names."""
    if allocation.name in taken:
        stem = allocation.name.partition("#")[0]
        allocation.name = next(name for number in count(2) if (name := f"{stem}#{number}") not in taken)


def _touch(
    runtime: Runtime, kernel: LoadedKernel, names: Names, operation: Operation, allocation: Allocation, used: Footprint
) -> None:
    start, marks, pcs = used
    if not len(marks):
        return
    is_edge = np.ones(len(marks) + 1, bool)
    is_edge[1:-1] = (marks[1:] != marks[:-1]) | (pcs[1:] != pcs[:-1])
    (edges,) = is_edge.nonzero()
    edges, bits, ops = edges + start, marks[edges[:-1]], pcs[edges[:-1]]
    for pc in set(ops[bits != 0].tolist()) - kernel.places.keys():
        kernel.places[pc] = places_of(runtime, names, pc)
    runtime.touch(allocation, Touch(operation, edges, bits, partial(_places_at, kernel, edges, ops)))
    if origin_of(allocation).kind == "registered" and bits.max() > READ:
        runtime.child.write(allocation.address + start, allocation.data[start:][: len(marks)])


def _places_at(kernel: LoadedKernel, edges: np.ndarray, ops: np.ndarray, offset: int) -> list[Place]:
    return kernel.places[ops[np.searchsorted(edges, offset, "right") - 1]]
