"""The words for races between streams, and between a stream and the host."""

from ..simulator.memory.address_space import Allocation
from .memory import element, history, origin_of
from .ordering import ATOMIC, WRITE, Touch
from .report import Entry, Report
from .sites import Site


def between_streams(report: Report, allocation: Allocation, offset: int, earlier: Touch, later: Touch) -> None:
    first, second = earlier.operation, later.operation
    places = [*earlier.places(offset), *later.places(offset), *first.site.places[:1], *second.site.places[:1]]
    problem = f"{_action(earlier, offset)} in {first.stream}, and {_action(later, offset)} in {second.stream}."
    fix = (
        "Nothing orders them. Use one stream, or record an event after the first, and put cudaStreamWaitEvent before "
        "the second."
    )
    title = f"Race on {element(allocation, offset)} between streams"
    finding = report.finding("race", title, places, problem, history(allocation), fix, array=allocation.name)
    for each in report.findings():  # what was read too early may not have been written yet
        if each.kind == "uninitialized" and each.array == allocation.name:
            report.withdraw(each)
    report.add(finding, first.entry, second.entry)


def with_host(report: Report, site: Site, allocation: Allocation, offset: int, touch: Touch, verb: str) -> None:
    operation, target = touch.operation, element(allocation, offset)
    places = [*touch.places(offset), *operation.site.places[:1], *site.places[:2]]
    problem = f"{_action(touch, offset)}, and the host {verb} it on {site} without waiting for that to finish."
    fix = (
        "A launch or an asynchronous copy returns at once. Call cudaDeviceSynchronize() first, or wait for its stream."
    )
    title = f"Race on {target} ({origin_of(allocation).kind} memory) with the host"
    finding = report.finding("race", title, places, problem, history(allocation), fix, array=allocation.name)
    report.add(finding, operation.entry, report.enter(Entry("host", f"{verb} {target}", "host", site.line)))


def _action(touch: Touch, offset: int) -> str:
    bits = touch.bits_at(offset)
    if touch.operation.entry.kind in ("allocate", "free"):
        return f"{touch.operation.subject} ({touch.operation.site}) {touch.operation.entry.kind}s it"
    verb = "writes" if bits & WRITE else "atomically updates" if bits & ATOMIC else "reads"
    return f"{touch.operation.subject} ({touch.operation.site}) {verb} it"
