"""One launch by a simulated program: running it, and putting what it did in the program's terms."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod

import numpy as np

from ..analysis.findings.diagnosis import advise, explain
from ..analysis.findings.listing import Listing
from ..analysis.findings.naming import Names
from ..analysis.phrases import counted
from ..analysis.trace import Trace
from ..api.progress import duration
from ..arguments.geometry import Geometry
from ..errors import FATAL_KINDS, Finding
from ..simulator import events as ev
from ..simulator.image import Image
from ..simulator.job import Job
from ..simulator.memory.address_space import Allocation
from ..simulator.memory.backing import Buffer, Footprint
from ..simulator.outcome import Outcome
from .memory import history, origin_of
from .ordering import Operation, Stream, Touch
from .processes import Stopped
from .runtime import Code, Runtime
from .sites import Place

_FATAL = FATAL_KINDS | {"host-pointer"}
_ERRORS = {"misaligned": Code.MisalignedAddress, "assert": Code.Assert, "tensor-map": Code.IllegalInstruction}
_ESTIMATE_AFTER, _SLOW, _TOO_LONG = 1.0, 5.0, 20.0  # seconds
# Advice on launches from Python, and the same in CUDA.
_SPELLINGS = {
    r"(\w+)\[((?:grid|\(?\d)[^]]*, [^]]*)\]": r"\1<<<\2>>>",
    r"Pass wb\.tensor_map\(array, box\) for it; in host C\+\+, build": "Build",
    r"Pass wb\.tensor_map\(array, box\) for it": "Encode it with make_tma_copy or cuTensorMapEncodeTiled",
    r"(pass) a larger": "allocate a larger",
    r"Call free only": "Free it only",
}


@dataclass(eq=False)
class LoadedKernel:
    image: Image
    entry: str
    listing: Listing
    dtypes: Mapping[int, np.dtype | None]  # of what each parameter points to, where known
    seconds: float = 0  # spent on it so far
    launches: int = 0
    places: dict[int, list[Place]] = field(default_factory=dict)  # of the ops that touch global memory


def in_cuda_spelling(message: str) -> str:
    """The quoted source is left as it is."""
    rows = message.split("\n")
    for pattern, replacement in _SPELLINGS.items():
        rows = [row if " | " in row else re.sub(pattern, replacement, row) for row in rows]
    return "\n".join(rows)


def launch(
    runtime: Runtime, kernel: LoadedKernel, geometry: Geometry, parameters: Sequence[bytes], stream: Stream
) -> None:
    from ..simulator.machine import run  # it loads LLVM, which a program on a GPU never needs

    chosen, name = runtime.settings, kernel.listing.kernel_name
    operation = runtime.begin(stream, "launch", f"{name}<<<{str(geometry)[1:-1]}>>>", name)
    for allocation in runtime.memory.registered:
        runtime.child.read_into(allocation.address, allocation.data)
    pace = _Pace(runtime, kernel, operation)
    job = Job(
        kernel.entry, *geometry[:3], parameters, (), _arrays(runtime, kernel, parameters),
        check=bool(chosen.check), trace=bool(chosen.collectors), max_instructions=chosen.max_instructions,
        direct=not chosen.collectors, footprints=bool(chosen.check or runtime.memory.registered), progress=pace,
        on_output=lambda text: runtime.printed.append((operation, text)),
    )  # fmt: skip
    outcome = run(kernel.image, job)
    pace.finish()
    explained = (_in_context(runtime, kernel, outcome, each) for each in explain(outcome, kernel.listing))
    findings = [each for each in explained if each and (chosen.check or each.kind in _FATAL)]
    if chosen.collectors:
        trace = operation.entry.trace = Trace(outcome, kernel.listing)
        trace.findings = findings
        for traces in chosen.collectors:
            traces.append(trace)
    outcome.commit()
    for finding in findings:
        runtime.report.add(finding, operation.entry)
    for note in advise(outcome, kernel.listing) if chosen.check else ():
        runtime.report.note(in_cuda_spelling(note))
    for allocation, footprint in outcome.footprints.items() if job.footprints else ():
        _touch(runtime, kernel, outcome, operation, allocation, footprint)
    if fatal := next((each for each in findings if each.kind in _FATAL), None):
        if fatal.kind == "deadlock":
            raise Stopped(f"The program was stopped, since {name} would never have finished.")
        runtime.fault = (
            Code.LaunchFailure if "__trap" in fatal.message else _ERRORS.get(fatal.kind, Code.IllegalAddress)
        )
    elif outcome.status == "budget":
        cap = f"{chosen.max_instructions:,} warp instructions"
        raise Stopped(f"The program was stopped, since {name} ({operation.site}) reached the cap of {cap}.")


def _arrays(runtime: Runtime, kernel: LoadedKernel, parameters: Sequence[bytes]) -> list[Buffer]:
    """The allocations that the parameters point into. They may learn their type here, and a trace shows them."""
    buffers: dict[Allocation, Buffer] = {}
    for index, value in enumerate(parameters):
        allocation = runtime.memory.find(int.from_bytes(value, "little")) if len(value) == 8 else None
        if allocation and allocation.data.size:
            origin = origin_of(allocation)
            origin.dtype = origin.dtype or kernel.dtypes.get(index)
            dtype = origin.dtype if origin.dtype and not allocation.size % origin.dtype.itemsize else np.dtype("u1")
            allocation.itemsize = origin.dtype.itemsize if origin.dtype else 1
            if runtime.settings.collectors:
                buffers[allocation] = Buffer(allocation.name, allocation.data.view(dtype), allocation=allocation)
    return list(buffers.values())


def _touch(
    runtime: Runtime,
    kernel: LoadedKernel,
    outcome: Outcome,
    operation: Operation,
    allocation: Allocation,
    footprint: Footprint,
) -> None:
    start, marks, pcs = footprint
    if not len(marks):
        return
    changes = np.flatnonzero((marks[1:] != marks[:-1]) | (pcs[1:] != pcs[:-1])) + 1
    starts = np.concatenate([[0], changes])
    edges, bits, ops = np.append(starts, len(marks)) + start, marks[starts], pcs[starts]
    for pc in set(ops[bits != 0].tolist()) - kernel.places.keys():
        kernel.places[pc] = _places(runtime, kernel, outcome, pc)
    runtime.touch(allocation, Touch(operation, edges, bits, partial(_places_at, kernel, edges, ops)))
    if origin_of(allocation).kind == "registered" and bits.max() > 1:
        runtime.child.write(allocation.address + start, allocation.data[start:][: len(marks)])


def _places_at(kernel: LoadedKernel, edges: np.ndarray, ops: np.ndarray, offset: int) -> list[Place]:
    return kernel.places[ops[np.searchsorted(edges, offset, "right") - 1]]


def _places(runtime: Runtime, kernel: LoadedKernel, outcome: Outcome, pc: int) -> list[Place]:
    listing = kernel.listing
    files = {"": listing.source_name or ""} | {header.name: file for file, header in listing.headers.items()}
    chain = Names(outcome, listing).source.chain(pc)
    return [Place(runtime.sites.own_name(files[line.file]), line.number) for line in chain[:2]]


def _in_context(runtime: Runtime, kernel: LoadedKernel, outcome: Outcome, finding: Finding) -> Finding | None:
    """A kernel's finding, with what the host code did to bring it about. None if it is no mistake of the user's."""
    names = Names(outcome, kernel.listing)
    launched = f"{kernel.listing.kernel_name} was launched on {runtime.site}."
    if finding.kind == "out-of-bounds" and finding.array is None:
        strays = (each for each in outcome.events if isinstance(each, ev.OutOfBounds) and not each.tag)
        if (event := next(strays, None)) and runtime.child.has(event.address % 2**64):
            return _host_pointer(runtime, kernel, outcome, event, launched)
    places = (outcome.memory.places.get(event.tag) for event in outcome.events)
    allocation = next((p.allocation for p in places if p and p.allocation and p.allocation.name == finding.array), None)
    sentences = [launched]
    if allocation and origin_of(allocation).site:
        sentences = [f"{history(allocation)} {launched}", _size_hint(runtime, outcome, finding, allocation)]
    if finding.kind == "uninitialized" and allocation:
        reads = [each for each in outcome.events if isinstance(each, ev.UnsetRead)]
        failed = any(each.kind == "api" and each.array == allocation.name for each in runtime.report.findings())
        if failed or not any(names.source.chain(each.pc, each.calls) for each in reads):  # libraries read ahead
            return None
    return replace(finding, message="\n  ".join([in_cuda_spelling(finding.message), *filter(None, sentences)]))


def _host_pointer(
    runtime: Runtime, kernel: LoadedKernel, outcome: Outcome, event: ev.OutOfBounds, launched: str
) -> Finding:
    values = [int.from_bytes(each, "little") if len(each) == 8 else 0 for each in outcome.job.parameters]
    given = [index for index, value in enumerate(values) if not runtime.memory.find(value) and runtime.child.has(value)]
    given = [index for index in given if abs(event.address - values[index]) < 2**32]
    fix = "It came inside a struct or an array of pointers: what those point to must be copied to the device as well."
    if given:
        index = min(given, key=lambda index: (event.address - values[index]) % 2**64)
        spelled = runtime.site.launch_arguments[index:][:1] or ["a host pointer"]
        fix = f"Its argument {index + 1} is {spelled[0]}. Pass memory from cudaMalloc or cudaMallocManaged instead."
    who = Names(outcome, kernel.listing).thread(event.thread, event.block)
    problem = (
        f"{who} {'writes' if event.access else 'reads'} an address in the host's memory, which the GPU cannot reach."
    )
    title = f"Host pointer in {kernel.listing.kernel_name}"
    places = [*_places(runtime, kernel, outcome, event.pc), *runtime.site.places[:1]]
    return replace(runtime.report.finding("host-pointer", title, places, problem, fix), block=event.block)


def _size_hint(runtime: Runtime, outcome: Outcome, finding: Finding, allocation: Allocation) -> str:
    origin, itemsize = origin_of(allocation), allocation.itemsize
    if finding.kind == "uninitialized" and origin.filled:
        site, size = origin.filled
        filled = f"The last copy or set, on {site}, covered {counted(size, 'byte')}."
        if allocation.size in ({size * itemsize} if origin.dtype else {size * 2, size * 4, size * 8}) - {size}:
            return f"{filled} That looks like a count of elements, but it takes bytes: multiply by sizeof."
        return filled
    if finding.kind == "out-of-bounds" and origin.site and origin.size_text and not allocation.is_freed:
        job = outcome.job
        counts = [prod(job.grid) * prod(job.block), *(int.from_bytes(each, "little") for each in job.parameters)]
        is_a_count = counts[0] >= allocation.size or allocation.size in counts
        if is_a_count and (itemsize > 1 or not origin.dtype) and not origin.site.counts_bytes(origin.size_text):
            return f"`{origin.size_text}` looks like a count of elements, but it must be bytes: multiply by sizeof."
    return ""


class _Pace:
    """Says which launch to shrink, as soon as it is plain that the program is sized for a real GPU."""

    def __init__(self, runtime: Runtime, kernel: LoadedKernel, operation: Operation) -> None:
        self.runtime, self.kernel, self.operation = runtime, kernel, operation
        self.subject = f"{operation.entry.label}, launched on {operation.site},"
        self.started = time.monotonic()
        self.first: tuple[float, int] | None = None  # taken at the first call, so that start-up does not count

    def __call__(self, finished: int, total: int) -> None:
        child, now = self.runtime.child, time.monotonic()
        self.first = self.first or (now, finished)
        elapsed, done = now - self.first[0], finished - self.first[1]
        remaining = elapsed * (total - finished - 1) / (done + 1)
        if elapsed > _ESTIMATE_AFTER * (1 if done > 10 else 3) and remaining > min(_TOO_LONG, child.deadline.left):
            self._say(f"will take {'about' if done else 'at least'} {duration(remaining)} to simulate")
            if remaining > 2 * child.deadline.left:
                child.deadline.expire()
        elif elapsed > _SLOW and not done:
            self._say(f"has finished no block in {elapsed:.0f} seconds")
        child.pump()

    def finish(self) -> None:
        self.kernel.launches += 1
        if self.kernel.launches > 1:
            self.kernel.seconds += time.monotonic() - self.started
            if self.kernel.seconds > _SLOW:
                self._say(
                    f"has taken {self.kernel.seconds:.0f} seconds to simulate, in {self.kernel.launches:,} launches"
                )

    def _say(self, what: str) -> None:
        if self.operation.site not in self.runtime.slow_sites:
            self.runtime.slow_sites.add(self.operation.site)
            advice = "The program is sized for a real GPU: give this launch less work, or repeat it less often."
            self.runtime.report.tell(f"{self.subject} {what}. {advice}")
