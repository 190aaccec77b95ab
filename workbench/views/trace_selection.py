"""What a click in the trace view picks out."""

from dataclasses import dataclass, replace

import numpy as np

from ..analysis.stepping.why import Why
from ..errors import WorkbenchError
from .trace_log import Filter, TraceLog

Shown = tuple[str, int | None]  # an array's name, and for a shared one the block that owns it


@dataclass(frozen=True)
class Selection:
    filter: Filter
    element: tuple[Shown, int] | None = None  # and its flat index
    request: int | None = None
    reveal: bool = False  # bring the element into view
    why: Why | None = None  # of the element
    problem: str = ""  # that kept it from being asked


def shown_block(log: TraceLog, chosen: Filter) -> int:
    """The block whose shared memory and threads are drawn."""
    return chosen.block if chosen.block is not None else next(iter(log.blocks), 0)


def select_element(log: TraceLog, chosen: Filter, shown: Shown, index: int) -> Selection:
    """Follow the thread that gives an element its colour. Of an argument that the kernel wrote, ask why too."""
    trace, name = log.trace, shown[0]
    if name not in trace.arrays or not trace._replayer.wrote(name):
        return _follow(log, chosen, shown, index)
    try:
        why = trace.why(name, index)
    except WorkbenchError as error:
        return replace(_follow(log, chosen, shown, index), problem=str(error))
    if why.block is not None:
        chosen = replace(chosen, block=why.block, thread=why.thread)
    return replace(_follow(log, chosen, shown, index), why=why)


def _follow(log: TraceLog, chosen: Filter, shown: Shown, index: int) -> Selection:
    name, owner = shown
    array = log.of_block(chosen.block).arrays[name]
    for attempt in (chosen, replace(chosen, thread=None), Filter(write=chosen.write)):
        rows = np.flatnonzero((array["index"] == index) & replace(attempt, owner=owner).keeps(array))
        if len(rows):
            writes = rows[array["write"][rows]]
            row = writes[-1] if len(writes) else rows[0]
            attempt = replace(attempt, block=int(array["block"][row]), thread=int(array["thread"][row]))
            if log.of_block(attempt.block).arrays[name] is not array:  # a replay numbers its requests afresh
                return _follow(log, attempt, shown, index)
            return Selection(attempt, (shown, index), int(array["request"][row]))
    return Selection(chosen, (shown, index))


def select_finding(log: TraceLog, number: int) -> Selection:
    finding = log.trace.findings[number]
    log, chosen = log.of_block(finding.block), Filter(finding.block)
    array = log.arrays.get(finding.array or "")
    if array is None or finding.index is None:
        logged = log.distinct("line", Filter())
        return Selection(replace(chosen, line=next((line for line in finding.lines if line in logged), None)))
    index = array.nearest(finding.index)
    rows = np.flatnonzero(np.isin(array["line"], finding.lines) & chosen.keeps(array))
    nearest = rows[np.argmin(abs(array["index"][rows] - index))] if len(rows) else None
    shown = array.name, shown_block(log, chosen) if array.space == "shared" else None
    return Selection(chosen, (shown, index), None if nearest is None else int(array["request"][nearest]), True)
