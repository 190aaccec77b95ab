"""The trace view: source beside arrays, a block's threads, and one warp's request."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..analysis.phrases import by, counted, position, significant
from ..display import Displayable
from ..errors import ArgumentError
from .model import Box, Button, Categories, Choice, Grid, Note, Picture, Scale, Slider
from .requests import Request, has_lanes
from .templates import coordinate_fields
from .trace_arrays import array_grid, lane_scale
from .trace_log import WARP, ArrayLog, Filter, TraceLog
from .trace_source import source_panel, waste

if TYPE_CHECKING:
    from ..analysis.trace import Trace

ALL = "all"
DIRECTIONS = {ALL: None, "reads": False, "writes": True}
MAX_STEPS = 4096  # on a slider
MAX_REMARKS = 3
CANDIDATE_REQUESTS = 32  # of each array, among which the most wasteful is shown
HELP = (
    "Hover an element to see who touched it. Click a line to filter by it, a thread or an element to follow that "
    "thread, a finding to go to it."
)


def picture(trace: Trace) -> Picture:
    return _rebuild(TraceLog(trace))


def show(trace: Trace, name: str) -> ArrayView:
    if not isinstance(name, str) or name not in trace.storage:
        names = ", ".join(map(repr, trace.storage)) or "none"
        asked = f"has no array named {name!r}" if isinstance(name, str) else "shows an array by its name, in quotes"
        raise ArgumentError(f"The trace of {trace.kernel_name} {asked}. Its arrays are: {names}.")
    return ArrayView(trace, name)


class ArrayView(Displayable):
    """One array of a trace."""

    def __init__(self, trace: Trace, name: str) -> None:
        self._trace, self._name = trace, name

    def _picture(self) -> Picture:
        return _rebuild(TraceLog(self._trace, self._name))

    def __repr__(self) -> str:
        accesses, storage = np.asarray(self._trace.accesses), self._trace.storage[self._name]
        writes = accesses["write"][accesses["array"] == self._name]
        reads = len(writes) - int(np.count_nonzero(writes))
        return (
            f"{self._name} in {self._trace.kernel_name}: {by(storage.shape or (1,))} in {storage.space} memory, "
            f"{counted(reads, 'read')} and {counted(len(writes) - reads, 'write')} logged"
        )


@dataclass(frozen=True)
class Selection:
    """What the reader has picked out."""

    filter: Filter
    element: tuple[str, int] | None = None  # an array's name and a flat index
    request: int | None = None
    reveal: bool = False  # bring the element into view


def _rebuild(
    log: TraceLog,
    block: int | str = ALL,
    phase: int | str = ALL,
    direction: str = ALL,
    line: int | None = None,
    followed: int | None = None,
    starts: dict[str, int] | None = None,
    request: int | None = None,
    element: Sequence[Any] | None = None,
    thread: Sequence[Any] | None = None,
    finding: int | None = None,
) -> Picture:
    """The picture for the controls' values and the state, after any click on an `element`, `thread` or `finding`."""
    chosen = Filter(_number(block), _number(phase), line, None, DIRECTIONS[direction])
    if chosen.block is not None:  # moving the block slider follows the same thread of another block
        chosen = replace(chosen, thread=followed)
    selection = Selection(chosen, request=request)
    if thread:
        again = thread[1] == chosen.thread
        selection = Selection(replace(chosen, block=_shared_block(log, chosen), thread=None if again else thread[1]))
    elif element:
        name = next(name for name, array in log.arrays.items() if element[0].startswith(array.title))
        selection = _select_element(log, chosen, name, (starts or {}).get(name, 0) + element[1])
    elif finding is not None:
        selection = _select_finding(log, finding)
    return _draw(log, selection, direction if finding is None else ALL)


def _number(option: int | str) -> int | None:
    return None if option == ALL else int(option)


def _shared_block(log: TraceLog, chosen: Filter) -> int:
    """The block whose shared memory and threads are drawn."""
    return chosen.block if chosen.block is not None else next(iter(log.blocks), 0)


def _select_element(log: TraceLog, chosen: Filter, name: str, index: int) -> Selection:
    """Follow the thread that gives an element its colour."""
    array = log.arrays[name]
    block = _shared_block(log, chosen) if array.space == "shared" else None
    for attempt in (chosen, replace(chosen, thread=None), Filter(write=chosen.write)):
        rows = np.flatnonzero((array["index"] == index) & attempt.keeps(array) & Filter(block).keeps(array))
        if len(rows):
            writes = rows[array["write"][rows].astype(bool)]
            row = writes[-1] if len(writes) else rows[0]
            attempt = replace(attempt, block=int(array["block"][row]), thread=int(array["thread"][row]))
            return Selection(attempt, (name, index), int(array["request"][row]))
    return Selection(chosen, (name, index))


def _select_finding(log: TraceLog, number: int) -> Selection:
    finding = log.trace.findings[number]
    array = log.arrays.get(finding.array or "")
    chosen = Filter(finding.block)
    if array is None or finding.index is None:
        logged = log.distinct("line", Filter())
        return Selection(replace(chosen, line=next((line for line in finding.lines if line in logged), None)))
    index = array.nearest(finding.index)
    rows = np.flatnonzero(np.isin(array["line"], finding.lines) & chosen.keeps(array))
    nearest = rows[np.argmin(abs(array["index"][rows] - index))] if len(rows) else None
    return Selection(chosen, (array.name, index), None if nearest is None else int(array["request"][nearest]), True)


def _draw(log: TraceLog, selection: Selection, direction: str) -> Picture:
    trace, chosen = log.trace, selection.filter
    block = _shared_block(log, chosen)
    request = _request(log, selection)
    grids = {}
    for name, array in log.arrays.items():
        index = selection.element[1] if selection.element and selection.element[0] == name else None
        grids[name] = replace(array_grid(array, chosen, block, index), reveal=selection.reveal and index is not None)
    _share_counts(grids)
    if request and not grids[request.log.name].origin[0]:
        grids[request.log.name] = replace(grids[request.log.name], key="cell")

    source = source_panel(trace, log.distinct("line", Filter()), log.distinct("line", Filter(copy=True)), chosen.line)
    threads = _threads_panel(log, chosen, block)
    spaces = {name: array.space == "shared" for name, array in log.arrays.items()}
    arrays = [row for shared in (False, True) for row in _pair_up([grids[n] for n in grids if spaces[n] == shared])]
    warp = request.panels() if request else []
    return Picture(
        f"{trace.kernel_name}: {counted(math.prod(trace.grid), 'block')} of {by(significant(trace.block))} threads",
        [*arrays, [source, threads], warp] if log.only else arrays,
        _notes(log, chosen),
        side=[] if log.only else [source, threads, *warp],
        fill=_first_fill(log),
        controls=_controls(log, selection, direction, request),
        state={
            "line": chosen.line,
            "followed": chosen.thread,
            "starts": {name: grid.origin[0] * math.prod(grid.shape[1:]) for name, grid in grids.items()},
            "block": ALL if chosen.block is None else chosen.block,
        },
        rebuild=partial(_rebuild, log),
        help=HELP,
    )


def _share_counts(grids: dict[str, Grid]) -> None:
    """Put every array's access counts on one scale."""
    most = max((int(np.ma.getdata(grid.fields["count"]).max()) for grid in grids.values()), default=1)
    for name, grid in grids.items():
        count = Scale(grid.fields["count"], "accesses", 1, max(1, most), "heat")
        grids[name] = replace(grid, fills={**grid.fills, "count": count})


def _pair_up(grids: list[Grid]) -> list[list[Grid]]:
    """Narrow matrices go two to a row."""

    def narrow(grid: Grid) -> bool:
        rows, cols = grid.plane
        return cols <= 12 or (cols <= 32 and cols // 2 <= rows <= 40 and len(grid.shape) > 1)

    rows: list[list[Grid]] = []
    for grid in grids:
        if rows and len(rows[-1]) == 1 and narrow(rows[-1][0]) and narrow(grid):
            rows[-1].append(grid)
        else:
            rows.append([grid])
    return rows


def _first_fill(log: TraceLog) -> str:
    if any(array["copy"].any() for array in log.arrays.values()):
        return "use"
    if len(log.blocks) > 1 and all(array.space != "shared" for array in log.arrays.values()):
        return "block"
    return "warp" if math.prod(log.trace.block) > WARP else "lane"


def _threads_panel(log: TraceLog, chosen: Filter, block: int) -> Grid:
    extents = significant(log.trace.block)
    threads = np.arange(math.prod(extents))
    busy = np.isin(threads, log.distinct("thread", replace(chosen, block=block, thread=None)))
    name, fields = coordinate_fields("thread", threads, extents)
    warp, lane = np.divmod(threads, WARP)
    blocks = np.full(len(threads), block)
    grid = Grid(
        f"Threads of block {position(block, log.trace.grid)}",
        extents[::-1],
        {
            "block": Categories(blocks, "block"),
            "warp": Categories(warp, "warp"),
            "lane": lane_scale(lane),
            **dict.fromkeys(("count", "order", "use"), lane_scale(lane)),  # these have no meaning for a thread
        },
        fields | {"warp": warp, "lane": lane},
        hover=f"thread {name}: warp {{warp}}, lane {{lane}}",
        lit=None if busy.all() else busy,
        focus=chosen.thread or 0,
        click="thread",
        x_label="threadIdx.x",
        y_label=("", "threadIdx.y", "threadIdx.z, threadIdx.y")[len(extents) - 1],
        wrap=WARP,
        compact=True,
        zoom_for_labels=False,
    )
    if chosen.thread is None:
        return grid
    return replace(grid, boxes=[Box(*divmod(chosen.thread, grid.plane[1]), strong=True)])


def _request_numbers(array: ArrayLog, chosen: Filter) -> np.ndarray:
    """The requests that pass a filter, in order. Asynchronous copies and constants have no sectors or banks to show."""
    numbers = array["request"][chosen.keeps(array) & ~array["copy"].astype(bool) & (array.space != "const")]
    return numbers[np.diff(numbers.astype(np.int64), prepend=-1) != 0]


def _request(log: TraceLog, selection: Selection) -> Request | None:
    """The request that was asked for, or else a costly one from the most wasteful line that passes the filter."""
    chosen = replace(selection.filter, block=_shared_block(log, selection.filter))
    if selection.request is not None:
        for array in log.arrays.values():
            if has_lanes(array, selection.request):
                return Request(array, selection.request)
    for line in sorted(log.distinct("line", chosen), key=lambda line: -waste(log.trace.by_line.get(line, {}))):
        candidates = [
            Request(array, int(number))
            for array in log.arrays.values()
            for number in _request_numbers(array, replace(chosen, line=line))[:CANDIDATE_REQUESTS]
            if has_lanes(array, int(number))
        ]
        if candidates:
            return max(candidates, key=lambda request: (request.waste, -request.warp, -request.number))
    return None


def _notes(log: TraceLog, chosen: Filter) -> list[Note]:
    trace = log.trace
    notes = [Note(finding.message, "bad", {"finding": number}) for number, finding in enumerate(trace.findings)]
    logged = log.distinct("line", Filter())
    costly = sorted(trace.remarks, key=lambda line: -waste(trace.by_line.get(line, {})))
    notes += [
        Note(f"Line {line}: {trace.remarks[line]}", "warning", {"line": line})
        for line in [line for line in costly if line in logged][:MAX_REMARKS]
    ]
    notes += [Note(text) for text in trace.notes]
    for array in log.arrays.values():
        if (shape := array.slice_around(0)[1]) != array.shape:
            notes.append(Note(f"{array.name} is too large to draw whole: {by(shape)} elements of it are shown."))
    return notes


def _controls(
    log: TraceLog, selection: Selection, direction: str, request: Request | None
) -> list[Slider | Choice | Button]:
    chosen = selection.filter
    controls: list[Slider | Choice | Button] = [Choice("direction", "accesses", list(DIRECTIONS), direction)]
    for name, label, value in (("block", "block", chosen.block), ("phase", "barrier phase", chosen.phase)):
        options = sorted({*log.distinct(name, Filter())[:MAX_STEPS], *([] if value is None else [value])})
        if len(options) > 1:
            controls.append(Slider(name, label, [ALL, *options], ALL if value is None else value, play=name == "phase"))
    if request:
        block = replace(chosen, block=request.block)
        numbers = np.unique(np.concatenate([_request_numbers(array, block) for array in log.arrays.values()]))
        earlier, later = numbers[numbers < request.number], numbers[numbers > request.number]
        controls.append(Button("previous request", {"request": int(earlier[-1]) if len(earlier) else request.number}))
        controls.append(Button("next request", {"request": int(later[0]) if len(later) else request.number}))
    if chosen.line is not None:
        controls.append(Button(f"line {chosen.line} ✕", {"line": None}))
    if chosen.thread is not None:
        controls.append(Button(f"{log.who(chosen.block or 0, chosen.thread)} ✕", {"followed": None, "block": ALL}))
    return controls
