"""The trace view's source: the kernel's lines, with their counters in the gutter."""

from collections.abc import Mapping

from ..analysis.phrases import counted
from ..analysis.trace import traffic
from .model import Code, Line, Tone
from .trace_log import Filter, TraceLog

MAX_GAP = 12  # a longer run of lines that did not execute is left out
MAX_LINES = 600
MAX_LINE_LENGTH = 400
SHORT = {"load": "ld", "store": "st", "sectors": "sectors", "wavefronts": "wf"}
# Accesses that no counter covers, with what the gutter and the hover say of them.
UNCOUNTED = (
    (Filter(copy=True), "async copy", "starts a TMA or cp.async copy"),
    (Filter(visit=True), "other block", "touches the shared memory of another block of the cluster"),
)


def waste(counters: Mapping[str, int]) -> int:
    """The sectors and wavefronts that a line spends beyond the ideal."""
    return sum(round((each.cost - each.ideal) * each.requests) for each in traffic(counters))


def source_panel(log: TraceLog, selected: int | None) -> Code:
    trace, with_accesses = log.trace, log.distinct("line", Filter())
    uncounted = [(log.distinct("line", kind), short, full) for kind, short, full in UNCOUNTED]
    texts = trace.source.split("\n")
    faulty = {line for finding in trace.findings for line in finding.lines}
    busy = faulty | set(with_accesses)
    shown = with_context(busy | set(trace.by_line), texts)
    if len(shown) > MAX_LINES:
        shown = [number for number in shown if number in busy][:MAX_LINES]

    lines = []
    for number in shown:
        gutter, hover = _counters(trace.by_line.get(number, {}), trace.active.get(number))
        gutter += [short for numbers, short, _ in uncounted if number in numbers]
        hover += [full for numbers, _, full in uncounted if number in numbers]
        remark = trace.remarks.get(number)
        tone: Tone = "bad" if number in faulty else "warning" if remark else "plain"
        lines.append(
            Line(
                number,
                shortened(texts[number - 1]),
                "\n".join(gutter),
                "\n".join([*hover, remark] if remark else hover),
                tone,
                selected=number == selected,
                sets={"line": None if number == selected else number} if number in with_accesses else None,
            )
        )
    return Code("Source, with sectors and wavefronts (wf) per request", lines)


def shortened(text: str) -> str:
    text = text.rstrip().expandtabs(4)
    return text if len(text) <= MAX_LINE_LENGTH else text[:MAX_LINE_LENGTH] + "…"


def with_context(numbers: set[int], texts: list[str]) -> list[int]:
    """These lines, the short gaps between them, and the closing braces that follow."""
    ordered = sorted(number for number in numbers if 1 <= number <= len(texts))
    shown: list[int] = []
    for number, following in zip(ordered, [*ordered[1:], len(texts) + MAX_GAP + 2]):
        end = following if following - number <= MAX_GAP else number + 1
        while end < following and end <= len(texts) and texts[end - 1].strip() == "}":
            end += 1
        shown += range(number, end)
    return shown


def _counters(counters: Mapping[str, int], active: float | None) -> tuple[list[str], list[str]]:
    """A line's counters, in short for the gutter and in full for the hover."""
    gutter, hover = [], []
    for space, direction, requests, unit, *costs in traffic(counters):
        each, ideal = (f"{round(cost, 1):g}" for cost in costs)
        gutter.append(f"{SHORT[direction]} {each} {SHORT[unit]}")
        hover.append(f"{counted(requests, f'{space} {direction} request')}, {unit} each: {each} (ideal {ideal})")
    if atomics := counters.get("atomics", 0):
        gutter.append("atomic")
        hover.append(counted(atomics, "atomic"))
    if instructions := counters.get("warp_instructions", 0):
        share = "" if active is None else f", {active:.0%} of lanes active"
        hover.append(counted(instructions, "warp instruction") + share)
    return gutter, hover
