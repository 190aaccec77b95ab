"""A kernel's findings in a program's terms, with what the host code did to bring them about."""

import re
from dataclasses import replace
from math import prod

from ..analysis.findings.naming import Names
from ..analysis.phrases import counted
from ..errors import FATAL_KINDS, Finding
from ..simulator.events import Event, OutOfBounds
from ..simulator.memory.address_space import Allocation
from .memory import PAGE, dtype_named, history, origin_of
from .runtime import Runtime
from .sites import Place

# Advice on launches from Python, and the same in CUDA.
_SPELLINGS = {
    r"kernel\[(grid, [^]]*)\]": r"kernel<<<\1>>>",
    r"(?<=as in )(\w+)\[([\d(][^]]*, [^]]*)\]": r"\1<<<\2>>>",
    r"Pass wb\.tensor_map\(array, box\) for it; in host C\+\+, build": "Build",
    r"Pass wb\.tensor_map\(array, box\) for it": "Encode it with make_tma_copy or cuTensorMapEncodeTiled",
    r"pass a larger": "allocate a larger",
    r"Call free only": "Free it only",
    r"Give (the )?\w+ an array": "Allocate it",
    r", or trace a few blocks with launch\.only\(blocks\)": "",
}


def in_cuda_spelling(message: str) -> str:
    """The quoted source is left as it is."""
    rows = message.split("\n")
    for pattern, replacement in _SPELLINGS.items():
        rows = [row if " | " in row else re.sub(pattern, replacement, row) for row in rows]
    return "\n".join(rows)


def places_of(runtime: Runtime, names: Names, pc: int) -> list[Place]:
    """An op's line, and that of the call that it is in."""
    listing = names.listing
    files = {"": listing.source_name or ""} | {header.name: file for file, header in listing.headers.items()}
    return [Place(runtime.sites.own_name(files[line.file]), line.number) for line in names.source.chain(pc)[:2]]


def in_context(runtime: Runtime, names: Names, finding: Finding) -> Finding | None:
    """None if it follows from another finding, or is no mistake of the user's."""
    places = ((event, names.outcome.memory.places.get(event.tag)) for event in names.outcome.events)
    events = [(event, place.allocation if place else None) for event, place in places]
    allocation = next((each for _, each in events if each and each.name == finding.array), None)
    if finding.kind == "out-of-bounds" and (allocation or finding.array is None):
        for event, touched in events:
            if isinstance(event, OutOfBounds) and touched is allocation and _is_host_memory(runtime, event, touched):
                return _host_pointer(runtime, names, event)
    if finding.kind not in FATAL_KINDS and not any(_is_users(names, event) for event, _ in events):
        # Thrust's and CUB's kernels overwrite their input, and read their scratch space, by rules of their own.
        if not (finding.kind == "uninitialized" and allocation and _is_users_data(allocation)):
            return None
    if finding.kind == "uninitialized" and allocation and runtime.report.has_failed_on(allocation.name):
        return None
    sentences = [f"{names.listing.kernel_name} was launched on {runtime.site}."]
    if allocation and origin_of(allocation).site:
        sentences = [f"{history(allocation)} {sentences[0]}", _size_hint(names, finding, allocation)]
    if "__trap" in finding.message and names.outcome.program.syncs_grid and not names.outcome.job.cooperative:
        sentences.append("A kernel that calls grid.sync() must be launched with cudaLaunchCooperativeKernel.")
        sentences.append("Otherwise the barrier is undefined: a GPU may trap, or may seem to work.")
    message = "\n  ".join([in_cuda_spelling(finding.message), *filter(None, sentences)])
    lines = finding.lines or runtime.report.finding("", "", runtime.site.places[:1]).lines  # for a library's kernel
    return replace(finding, message=message, lines=lines)


def _is_users(names: Names, event: Event) -> bool:
    """Whether it happened in the user's code, or in what that calls."""
    instructions = (names.outcome.program.origins[pc].instruction for pc in (event.pc, *event.calls))
    files = {at.file for instruction in instructions for at in instruction.locations}
    return not files.isdisjoint([names.listing.source_name, *names.listing.headers])


def _is_users_data(allocation: Allocation) -> bool:
    """Whether the user allocated it, and not as plain bytes."""
    site = origin_of(allocation).site
    dtype = dtype_named(site.pointee) if site and site.callee else None
    return dtype is not None and dtype.itemsize > 1


def _is_host_memory(runtime: Runtime, event: OutOfBounds, nearest: Allocation | None) -> bool:
    """Registered memory lies among the rest of the host's, so only an address just past it is an overrun."""
    is_far = nearest and origin_of(nearest).kind == "registered" and not 0 <= event.address - nearest.end < PAGE
    return bool(is_far or not event.tag) and runtime.child.has(event.address % 2**64)


def _host_pointer(runtime: Runtime, names: Names, event: OutOfBounds) -> Finding:
    values = [int.from_bytes(each, "little") if len(each) == 8 else 0 for each in names.outcome.job.parameters]
    distances = {
        index: event.address - value
        for index, value in enumerate(values)
        if 0 <= event.address - value < 2**32 and not runtime.memory.find(value) and runtime.child.has(value)
    }
    fix = "It came inside a struct or an array of pointers: what those point to must be copied to the device as well."
    if distances:
        index = min(distances, key=distances.__getitem__)
        spelled = "".join(runtime.site.launch_arguments[index : index + 1]) or f"Argument {index + 1}"
        fix = f"{spelled} is a host pointer. Pass memory from cudaMalloc or cudaMallocManaged instead."
        if values[index] in runtime.objects:
            fix = f"In host code, {spelled} only stands for the device's variable. Use cudaGetSymbolAddress."
    action = f"{names.thread(event.thread, event.block)} {'writes' if event.access else 'reads'}"
    problem = f"{action} an address in the host's memory, which the GPU cannot reach."
    places = [*places_of(runtime, names, event.pc), *runtime.site.places[:1]]
    title = f"Host pointer in {names.listing.kernel_name}"
    return replace(runtime.report.finding("host-pointer", title, places, problem, fix), block=event.block)


def _size_hint(names: Names, finding: Finding, allocation: Allocation) -> str:
    origin, job = origin_of(allocation), names.outcome.job
    mistake = "looks like a count of elements, but it must be bytes: multiply by sizeof."
    if origin.dtype and allocation.itemsize == 1:
        return ""
    if finding.kind == "uninitialized" and origin.filled and origin.filled[1] < allocation.size:
        site, size = origin.filled
        is_a_count = allocation.size / size in ([allocation.itemsize] if origin.dtype else [2, 4, 8])
        return f"The last copy or set, on {site}, covered {counted(size, 'byte')}." + f" That {mistake}" * is_a_count
    if finding.kind == "out-of-bounds" and origin.site and origin.size_text and not allocation.is_freed:
        numbers = [int.from_bytes(each, "little") for each in job.parameters]
        is_a_count = (
            0 <= prod(job.grid) * prod(job.block) - allocation.size < prod(job.block) or allocation.size in numbers
        )
        return f"`{origin.size_text}` {mistake}" * (is_a_count and not origin.site.counts_bytes(origin.size_text))
    return ""
