"""What a signal in the host code means: a crash, a device pointer, or a touch of memory that the GPU is using."""

import re
import signal
from typing import NamedTuple

from ..errors import Finding
from ..simulator.memory.address_space import Allocation
from . import races
from .memory import OPEN, PAGE, READ_ONLY, element, history, origin_of
from .ordering import ATOMIC, READ
from .report import Entry, Report
from .runtime import Runtime
from .sites import Site

CRASH, RETRY, STEP = range(3)  # as in native/channel.cpp
_MOST_STEPS = 20_000  # each takes a round trip
_FREE = r"\b(?:free|delete)\b"
_CAUSES = {
    signal.SIGFPE: "An integer was divided by zero, or a division overflowed.",
    signal.SIGABRT: "It was aborted, by a failed assert, an exception that nothing caught, or a corrupted heap.",
    signal.SIGILL: "It ran an illegal instruction, as a function does that ends without its `return`.",
    signal.SIGTRAP: "It reached a breakpoint.",
}


class Signal(NamedTuple):
    number: int
    address: int
    is_store: int  # 0 or 1, unless the processor does not say
    has_overflowed: int  # the stack

    @property
    def verb(self) -> str:
        return {0: "reads", 1: "writes"}.get(self.is_store, "touches")


def crash(report: Report, site: Site, received: Signal, on_gpu: bool) -> Finding:
    number = signal.Signals(received.number)
    if number in _CAUSES:
        cause = _CAUSES[number]
    elif received.has_overflowed:
        cause = "The stack overflowed. Make a large local array static or allocate it, or end the recursion."
    elif received.address < 16 * PAGE:
        cause = "It uses a pointer that is null, or was never set."
    else:
        cause = f"It {received.verb} memory that is not its own. Check the index and the pointer."
        cause += ' If that is a device pointer, --trace or backend="cpu" will name it.' * on_gpu
    return report.finding("crash", f"The host code crashed with {number.name}", site.places[:3], cause)


def judge(runtime: Runtime, received: Signal) -> int:
    """For a simulated program. It may go on, unless it would crash on a GPU."""
    report, site = runtime.report, runtime.site
    allocation = runtime.memory.nearest(received.address) if received.number == signal.SIGSEGV else None
    if allocation and origin_of(allocation).kind not in ("device", "variable") and not allocation.is_freed:
        return _judge_access(runtime, allocation, received)
    if allocation := allocation or (_wrongly_freed(runtime) if received.number == signal.SIGABRT else None):
        blame(runtime, allocation, received)
    elif not (received.number == signal.SIGABRT and runtime.sticky_error):  # it gave up after a kernel's fault
        report.add(crash(report, site, received, on_gpu=False), report.enter(Entry("host", "crash", "host", site.line)))
    return CRASH


def blame(runtime: Runtime, allocation: Allocation, received: Signal) -> None:
    """Report a use of an allocation that is not the host's to use in that way."""
    report, site, name, origin = runtime.report, runtime.site, allocation.name, origin_of(allocation)
    action = f"The host {received.verb} {element(allocation, received.address - allocation.address)}"
    kind, title = "host-pointer", f"{action}, which is device memory"
    fix = f"Only kernels can use {name}. Copy it with cudaMemcpy, or allocate it with cudaMallocManaged."
    if received.number == signal.SIGABRT or (received.address < allocation.address and re.search(_FREE, site.text)):
        title = f"The host frees {name}, which is {origin.kind} memory"
        fix = f"Release it with cudaFree{'Host' * (origin.kind == 'pinned')}."
    elif origin.is_mapped:
        kind, title, fix = "out-of-bounds", f"{action} after it was freed", "Free it only after the last use."
    finding = report.finding(kind, title, site.places[:3], history(allocation), fix, array=name)
    outcome = "crash" if runtime.request.name == "signal" else f"{runtime.request.name} fails"
    report.add(finding, report.enter(Entry("host", outcome, "host", site.line)))


def _wrongly_freed(runtime: Runtime) -> Allocation | None:
    """The C library aborts when it is given managed or pinned memory to free."""
    names = re.findall(rf"{_FREE}[\s(\[\]]*(\w+)\s*[);]", runtime.site.text)
    return next((each for each in runtime.memory.live if origin_of(each).is_mapped and each.name in names), None)


def _judge_access(runtime: Runtime, allocation: Allocation, received: Signal) -> int:
    """A page is protected whole, so this may be a race or a harmless access beside the bytes in use."""
    memory, offset = runtime.memory, received.address - allocation.address
    writes = received.is_store == 1 or memory.protection(allocation, received.address) == READ_ONLY
    touches = runtime.ordering.touches(allocation)
    racing = next((each for each in touches if each.bits_at(offset) & ~(0 if writes else READ)), None)
    if racing and not (racing.bits_at(offset) == ATOMIC and _has_system_atomics(runtime)):
        races.with_host(runtime.report, runtime.site, allocation, offset, racing, "writes" if writes else received.verb)
    if racing or runtime.steps > _MOST_STEPS:
        memory.protect(allocation, (), afresh=True)
    runtime.child.call("mprotect", received.address // PAGE * PAGE, PAGE, OPEN)
    protection = memory.protection(allocation, received.address)
    return RETRY if protection == OPEN else STEP + protection


def _has_system_atomics(runtime: Runtime) -> bool:
    """Those such as atomicAdd_system, which are meant to be shared with a running host. Its PTX is in the file."""
    return re.search(rb"\s(atom|red)\.[\w.]*\bsys\b", runtime.built.path.read_bytes()) is not None
