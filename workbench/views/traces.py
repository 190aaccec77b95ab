"""The trace view: source beside arrays, a block's threads, and one warp's request."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..analysis.phrases import by, counted, position, significant
from ..analysis.trace import Trace
from ..display import Displayable
from ..errors import ArgumentError
from .model import Button, Categories, Choice, Grid, Note, Picture, Scale, Slider
from .navigation import leading_back
from .requests import Request, has_lanes
from .steps import of_thread
from .templates import coordinate_fields
from .trace_arrays import array_grid, first_element, lane_scale, with_inputs, with_values
from .trace_log import WARP, ArrayLog, Filter, TraceLog
from .trace_selection import Selection, Shown, select_element, select_finding, shown_block
from .trace_source import source_panel, waste
from .why import answer, steps_from

ALL = "all"
DIRECTIONS = {ALL: None, "reads": False, "writes": True}
WHO, VALUES = "who", "values"
MAX_STEPS = 4096  # on a slider
MAX_REMARKS = 3
CANDIDATE_REQUESTS = 32  # of each array, among which the most wasteful is shown
HELP = (
    "Hover an element to see who touched it: a label such as L5 is a lane, W a warp and B a block. Click a line to "
    "filter by it, a thread to follow it, an element of a result to ask why, a finding to go to it."
)


def picture(trace: Trace) -> Picture:
    return _rebuild(TraceLog(trace))


class ArrayView(Displayable):
    """One array of a trace."""

    def __init__(self, trace: Trace, name: str) -> None:
        if not isinstance(name, str) or name not in trace.storage:
            names = ", ".join(map(repr, trace.storage)) or "none"
            asked = f"has no array named {name!r}" if isinstance(name, str) else "shows an array by its name, in quotes"
            raise ArgumentError(f"The trace of {trace.kernel_name} {asked}. Its arrays are: {names}.")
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


def _rebuild(
    log: TraceLog,
    earlier: Selection | None = None,
    block: int | str = ALL,
    phase: int | str = ALL,
    direction: str = ALL,
    labels: str = WHO,
    line: int | None = None,
    followed: int | None = None,
    arrays: dict[str, list[Any]] | None = None,
    request: int | None = None,
    element: Sequence[Any] | None = None,
    thread: Sequence[Any] | None = None,
    finding: int | None = None,
    link: int | None = None,
    to_steps: bool = False,
) -> Picture:
    """The picture for the controls' values and the state, after any click: the arguments from `request` on."""
    chosen = Filter(_number(block), _number(phase), line, None, DIRECTIONS[direction])
    if chosen.block is not None:  # moving the block slider follows the same thread of another block
        chosen = replace(chosen, thread=followed)
    selection = earlier if earlier and earlier.filter == chosen else Selection(chosen)
    selection = replace(selection, request=selection.request if request is None else request, reveal=False)
    if thread:
        again = thread[1] == chosen.thread
        selection = Selection(replace(chosen, block=shown_block(log, chosen), thread=None if again else thread[1]))
    elif element and arrays:
        name, owner, first = arrays[element[0]]
        selection = select_element(log, _filter_for(log, chosen, owner), (name, owner), first + element[1])
    elif finding is not None:
        selection = select_finding(log, finding)
    drawn = _draw(log, selection, labels)
    if link is not None and selection.why:
        return steps_from(selection.why, link, "trace", drawn)
    if to_steps:
        return leading_back(of_thread(log.steps(shown_block(log, chosen)), chosen.thread, line), "trace", drawn)
    return drawn


def _number(option: int | str) -> int | None:
    return None if option == ALL else int(option)


def _filter_for(log: TraceLog, chosen: Filter, owner: int | None) -> Filter:
    """Another block's shared array is there to show what this block does to it."""
    block = shown_block(log, chosen)
    return chosen if owner in (None, block) else replace(chosen, block=block)


def _arrays(whole: TraceLog, selection: Selection, labels: str) -> dict[Shown, Grid]:
    """A shared array is drawn for the block shown, and for each other block in which that one touched it."""
    chosen, why, grids = selection.filter, selection.why, {}
    block, (outlined, index) = shown_block(whole, chosen), selection.element or (None, None)
    for name, array in whole.of_block(chosen.block).arrays.items():
        owners = [block, *array.distinct("owner", Filter(block, visit=True))] if array.space == "shared" else [None]
        for owner in owners:
            is_outlined = (name, owner) == outlined
            grid = array_grid(array, _filter_for(whole, chosen, owner), owner, index if is_outlined else None)
            grid = replace(grid, reveal=selection.reveal and is_outlined, compact=owner not in (None, block))
            if labels == VALUES or (owner is not None and chosen.phase is not None):
                grid = with_values(grid, array, whole, owner or 0, chosen.phase, coloured=labels == VALUES)
            grids[name, owner] = with_inputs(grid, array, why) if why and why.links and owner is None else grid
    most = max((int(np.ma.getdata(grid.fields["count"]).max()) for grid in grids.values()), default=1)
    return {  # with their counts on one scale
        shown: replace(
            grid, fills={**grid.fills, "count": Scale(grid.fields["count"], "accesses", 1, most or 1, "heat")}
        )
        for shown, grid in grids.items()
    }


def _draw(whole: TraceLog, selection: Selection, labels: str) -> Picture:
    trace, chosen, why = whole.trace, selection.filter, selection.why
    log, block = whole.of_block(chosen.block), shown_block(whole, chosen)
    request, notes, grids = _request(log, selection), _notes(log), _arrays(whole, selection, labels)
    notes += [Note(selection.problem, "warning")] * bool(selection.problem)
    for (name, owner), grid in grids.items():
        if request and name == request.log.name and owner in (None, request.block) and not grid.origin[0]:
            grids[name, owner] = replace(grid, key="cell")

    has_values = any("value" in grid.fills for grid in grids.values())
    source, threads = source_panel(log, chosen.line), _threads_panel(log, chosen, block, has_values)
    by_space = ([grid for (_, owner), grid in grids.items() if (owner is None) == each] for each in (True, False))
    arrays = [row for alike in by_space for row in _pair_up(alike)]
    warp = request.panels() if request else []
    asked = [answer(why)] if why else []
    return Picture(
        f"{trace.kernel_name}: {counted(math.prod(trace.grid), 'block')} of {by(significant(trace.block))} threads",
        [*arrays, asked, [source, threads], warp] if log.only else arrays,
        notes,
        side=[] if log.only else [*asked, source, threads, *warp],
        fill="value" if has_values else _first_fill(whole),
        controls=_controls(whole, selection, labels, request),
        state={
            "line": chosen.line,
            "followed": chosen.thread,
            "arrays": {grid.title: [*shown, first_element(grid)] for shown, grid in grids.items()},
            "block": ALL if chosen.block is None else chosen.block,
        },
        rebuild=partial(_rebuild, whole, selection),
        help=HELP,
    )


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
    shared = [array for array in log.arrays.values() if array.space == "shared"]
    if any(array["visit"].any() for array in shared) or (len(log.blocks) > 1 and not shared):
        return "block"
    return "warp" if math.prod(log.trace.block) > WARP else "lane"


def _threads_panel(log: TraceLog, chosen: Filter, block: int, has_values: bool) -> Grid:
    extents = significant(log.trace.block)
    threads = np.arange(math.prod(extents))
    busy = np.isin(threads, log.distinct("thread", replace(chosen, block=block, thread=None)))
    name, fields = coordinate_fields("thread", threads, extents)
    warp, lane = np.divmod(threads, WARP)
    blocks = np.full(len(threads), block)
    meaningless = ["count", "order", "use", *["value"] * has_values]  # colourings, for a thread
    grid = Grid(
        f"Threads of block {position(block, log.trace.grid)}",
        extents[::-1],
        {
            "block": Categories(blocks, "block"),
            "warp": Categories(warp, "warp"),
            "lane": lane_scale(lane),
            **dict.fromkeys(meaningless, lane_scale(lane)),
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
    return replace(grid, boxes=[grid.outline(chosen.thread)])


def _request_numbers(array: ArrayLog, chosen: Filter) -> np.ndarray:
    """The requests that pass a filter, in order. Copies, visits and constants have no sectors or banks to show."""
    numbers = array["request"][replace(chosen, copy=False, visit=False).keeps(array) & (array.space != "const")]
    return numbers[np.diff(numbers.astype(np.int64), prepend=-1) != 0]


def _first_drawable(log: TraceLog, numbers: Iterable[int]) -> Request | None:
    found = (Request(array, each) for each in numbers for array in log.arrays.values() if has_lanes(array, each))
    return next(found, None)


def _request(log: TraceLog, selection: Selection) -> Request | None:
    """The request that was asked for, or else a costly one from the most wasteful line that passes the filter."""
    chosen = replace(selection.filter, block=shown_block(log, selection.filter))
    if selection.request is not None and (asked := _first_drawable(log, [selection.request])):
        return asked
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


def _notes(log: TraceLog) -> list[Note]:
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
    whole: TraceLog, selection: Selection, labels: str, request: Request | None
) -> list[Slider | Choice | Button]:
    chosen = selection.filter
    log, trace = whole.of_block(chosen.block), whole.trace
    direction = next(name for name, write in DIRECTIONS.items() if write == chosen.write)
    controls: list[Slider | Choice | Button] = [
        Choice("labels", "labels", [WHO, VALUES], labels),
        Choice("direction", "accesses", list(DIRECTIONS), direction),
    ]
    blocks = whole.blocks if trace.log_complete else range(math.prod(trace.grid))
    phases = log.distinct("phase", Filter())
    for name, label, known, value in (
        ("block", "block", blocks, chosen.block),
        ("phase", "barrier phase", phases, chosen.phase),
    ):
        options = sorted({*known[:MAX_STEPS], *([] if value is None else [value])})
        if len(options) > 1:
            controls.append(Slider(name, label, [ALL, *options], ALL if value is None else value, play=name == "phase"))
    if request:
        block = replace(chosen, block=request.block)
        numbers = np.unique(np.concatenate([_request_numbers(array, block) for array in log.arrays.values()]))
        earlier, later = numbers[numbers < request.number][::-1], numbers[numbers > request.number]
        for label, others in (("previous request", earlier), ("next request", later)):
            controls.append(Button(label, {"request": (_first_drawable(log, others.tolist()) or request).number}))
    controls.append(Button(f"step this {'block' if chosen.thread is None else 'thread'}", {"to_steps": True}))
    if chosen.line is not None:
        controls.append(Button(f"line {chosen.line} ✕", {"line": None}))
    if chosen.thread is not None:
        who = f"thread {position(chosen.thread, trace.block)} of block {position(chosen.block or 0, trace.grid)}"
        controls.append(Button(f"{who} ✕", {"followed": None, "block": ALL}))
    return controls
