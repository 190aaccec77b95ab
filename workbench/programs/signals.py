"""What a signal in the host code means: a crash, a device pointer, or a touch of memory that the GPU is using."""

import signal

from ..errors import Finding
from ..simulator.memory.address_space import Allocation
from . import races
from .memory import OPEN, PAGE, READ_ONLY, element, history, origin_of
from .ordering import READ
from .report import Entry, Report
from .runtime import Runtime
from .sites import Site

CRASH, RETRY, STEP = range(3)  # as in native/channel.cpp
_MOST_STEPS = 20_000  # each takes a round trip
_CAUSES = {
    signal.SIGFPE: "An integer was divided by zero, or a division overflowed.",
    signal.SIGABRT: "It was aborted, by a failed assert, an exception that nothing caught, or a corrupted heap.",
    signal.SIGILL: "It ran an illegal instruction, as a function does that ends without its `return`.",
    signal.SIGTRAP: "It reached a breakpoint.",
}


def crash(report: Report, site: Site, number: int, address: int, is_store: int, has_overflowed: int, on_gpu: bool) -> Finding:
    cause = _CAUSES.get(signal.Signals(number))
    if cause is None and has_overflowed:
        cause = "The stack overflowed. Make a large local array static or allocate it, or end the recursion."
    elif cause is None and 0 <= address < 16 * PAGE:
        cause = f"It {_verb(is_store)} memory through a pointer that is null, or was never set."
    elif cause is None:
        cause = f"It {_verb(is_store)} {address:#x}, which is not its memory. Check the index and the pointer."
        cause += ' If that is a device pointer, --trace or backend="cpu" will name it.' * on_gpu
    title = f"The host code crashed with {signal.Signals(number).name}"
    return report.finding("crash", title, site.places[:3], cause)


def judge(runtime: Runtime, number: int, address: int, is_store: int, has_overflowed: int) -> int:
    """For a simulated program. It may go on, unless it would crash on a GPU."""
    memory, report, site = runtime.memory, runtime.report, runtime.site
    allocation = memory.nearest(address) if number == signal.SIGSEGV else None
    if allocation is None:
        finding = crash(report, site, number, address, is_store, has_overflowed, on_gpu=False)
    elif origin_of(allocation).is_mapped and not allocation.is_freed:
        return _judge_access(runtime, allocation, address, is_store)
    else:
        name, target = allocation.name, element(allocation, address - allocation.address)
        kind, title, fix = "out-of-bounds", f"The host {_verb(is_store)} {target} after it was freed", ""
        if not origin_of(allocation).is_mapped:
            kind, title = "host-pointer", f"The host {_verb(is_store)} {target}, which is device memory"
            fix = f"Only kernels can use {name}. Copy it with cudaMemcpy, or allocate it with cudaMallocManaged."
        finding = report.finding(kind, title, site.places[:3], history(allocation), fix, array=name)
    report.add(finding, report.enter(Entry("host", "crash", "host", site.line)))
    return CRASH


def _judge_access(runtime: Runtime, allocation: Allocation, address: int, is_store: int) -> int:
    memory = runtime.memory
    offset = min(address - allocation.address, allocation.size - 1)
    protection, touches = memory.protection(allocation, offset), runtime.ordering.touches(allocation)
    writes = is_store == 1 or protection == READ_ONLY
    racing = next((each for each in touches if each.bits_at(offset) & ~(0 if writes else READ)), None)
    if racing:
        races.with_host(runtime.report, runtime.site, allocation, offset, racing, "writes" if writes else _verb(is_store))
    if racing or runtime.steps > _MOST_STEPS:
        memory.protect(allocation, (), afresh=True)
    runtime.child.call("mprotect", address - address % PAGE, PAGE, OPEN)
    protection = memory.protection(allocation, offset)
    return RETRY if protection == OPEN else STEP + protection


def _verb(is_store: int) -> str:
    return {0: "reads", 1: "writes"}.get(is_store, "touches")
