"""The trace view's arrays: each element coloured by an access to it, and all its accesses listed on hover."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..analysis.phrases import listed, position
from ..analysis.stepping.why import Why
from ..errors import WorkbenchError
from .model import Box, Categories, Details, Grid, Mark, Scale, literal
from .templates import who_fields
from .trace_log import WARP, ArrayLog, Filter, TraceLog
from .values import as_field, value_fill
from .why import flows_into, input_mark

USES = ("read", "written", "read and written", "copied from (TMA or cp.async)", "copied to (TMA or cp.async)")
VERBS = ("read", "written", "read by a copy (TMA or cp.async) issued", "written by a copy (TMA or cp.async) issued")
MAX_BOXES = 512
LAST_PHASE = 2**31
LABELS = {"block": "B{block}", "warp": "W{warp}", "lane": "L{lane}", "count": "×{count}"}  # not to be taken for data


def lane_scale(lanes: np.ndarray) -> Scale:
    return Scale(lanes, "lane", 0, WARP - 1)


@dataclass(frozen=True)
class Touches:
    """For each cell: the access that colours it (its last write, or else its first read; -1 if none) and a count."""

    row: np.ndarray
    count: np.ndarray
    was_read: np.ndarray


def _touches(log: ArrayLog, rows: np.ndarray, first: int, size: int) -> Touches:
    cells, writes = log["index"][rows].astype(np.int64) - first, log["write"][rows]
    row = np.full(size, -1, np.int32)
    row[cells[~writes][::-1]] = rows[~writes][::-1]  # of repeated indices, the last assignment stays
    was_read = row >= 0
    row[cells[writes]] = rows[writes]
    return Touches(row, np.bincount(cells, minlength=size).astype(np.int32), was_read)


def array_grid(log: ArrayLog, chosen: Filter, owner: int | None, outlined: int | None) -> Grid:
    """Accesses that `chosen` keeps are drawn in full colour, and the others faded. A shared array has an `owner`."""
    in_context = Filter(owner=owner).keeps(log)
    kept = np.flatnonzero(in_context & chosen.keeps(log))
    focus = outlined if outlined is not None else int(log["index"][kept].min()) if len(kept) else 0
    first, shape = log.slice_around(focus)
    size = math.prod(shape)
    drawn = (log["index"] >= first) & (log["index"] < first + size)
    kept, everything = kept[drawn[kept]], np.flatnonzero(in_context & drawn)

    touches, lit = _touches(log, kept, first, size), None
    if len(kept) < len(everything):
        lit, rest = touches.row >= 0, _touches(log, everything, first, size)
        touches = Touches(*(np.where(lit, new, old) for new, old in zip(vars(touches).values(), vars(rest).values())))
        everything = np.concatenate([kept, everything[~lit[log["index"][everything] - first]]])
        if outlined is not None:  # list all its accesses: a race has two sides
            everything = np.union1d(everything, np.flatnonzero(in_context & (log["index"] == outlined)))

    fills, fields = _colourings(log, touches)
    grid = Grid(
        log.title + ("" if owner is None else ", " + _blocks(log, [owner]).replace(" ", "\N{NO-BREAK SPACE}")),
        shape,
        fills,
        fields | _values(log, first, size),
        label=LABELS,
        details=_details(log, everything, first),
        marks=_marks(log, first, size, owner),
        lit=lit,
        focus=focus - first,
        click="element",
        caption=_visits(log, owner),
        wrap=WARP // 2 if size <= WARP else None,  # leaves room for labels
        zoom_for_labels=False,
        origin=(first // math.prod(shape[1:]), *[0] * (len(shape) - 1)),
    )
    hover = literal(log.name) + "{index}" + (" ends as {value}" if "value" in grid.fields else "")
    boxes = [] if outlined is None else [grid.outline(outlined - first)]
    return replace(grid, hover=hover, boxes=_copied_boxes(log, kept, first, grid.plane[1]) + boxes)


def first_element(grid: Grid) -> int:
    """The flat index at which the drawn slice of a huge array starts."""
    return grid.origin[0] * math.prod(grid.shape[1:])


def with_values(grid: Grid, log: ArrayLog, whole: TraceLog, block: int, phase: int | None, coloured: bool) -> Grid:
    """Label an array with its values: a shared one's at the end of a phase, which takes a replay of the block."""
    values, when = grid.fields.get("value"), "at the end of the launch"
    has_twin = sum(name.partition(" (")[0] == log.name.partition(" (")[0] for name in log.trace.storage) > 1
    if log.space == "shared" and not has_twin:  # a replay knows arrays by name alone
        when = "at the end of the block" if phase is None else f"at the end of phase {phase}"
        try:
            held = whole.steps(block).shared_by_phase(log.name, [LAST_PHASE if phase is None else phase])[0]
        except WorkbenchError as error:
            return replace(grid, caption=f"No values. {error}")
        values = as_field(held) if held.size == grid.size else None
        grid = replace(grid, hover=f"{grid.hover}\nholds {{value}} {when}") if values is not None else grid
    if values is None:
        return replace(grid, label="", caption="its values are not known")
    is_text = values.dtype.kind == "U"
    return replace(
        grid,
        fills={**grid.fills, "value": value_fill(values, log.name)} if coloured else grid.fills,
        fields={**grid.fields, "value": values},
        label="" if is_text else "{value}",
        caption=f"values {when}" + ", on hover" * is_text,
        zoom_for_labels=True,
    )


def with_inputs(grid: Grid, log: ArrayLog, why: Why) -> Grid:
    """Light up the elements that flowed into another, and that one."""
    first = first_element(grid)
    inputs = flows_into(why, log.name, log.shape).reshape(-1)[first : first + grid.size]
    is_asked = log.name == why.array
    return replace(
        grid,
        lit=inputs | ((np.arange(grid.size) == grid.focus) & is_asked),
        marks=[*grid.marks, input_mark(why, inputs)],
        focus=grid.focus if is_asked or not inputs.any() else int(np.argmax(inputs)),
    )


def _blocks(log: ArrayLog, blocks: list[int]) -> str:
    return f"block{'s' * (len(blocks) > 1)} {listed(position(block, log.trace.grid) for block in blocks)}"


def _visits(log: ArrayLog, owner: int | None) -> str:
    """Which other blocks of its cluster touched a shared array."""
    if owner is None:
        return ""
    visitors = [log.distinct("block", Filter(write=write, owner=owner, visit=True)) for write in (False, True)]
    return "; ".join(f"remotely {verb} by {_blocks(log, blocks)}" for verb, blocks in zip(VERBS, visitors) if blocks)


def _copied_boxes(log: ArrayLog, rows: np.ndarray, first: int, columns: int) -> list[Box]:
    """An outline for each copy that one thread issued and that moved a whole rectangle: a TMA box."""
    rows = rows[log["copy"][rows]]
    starts = np.flatnonzero(np.diff(log["request"][rows]) > 1) + 1  # a large copy is logged as a run of requests
    boxes = []
    for copy in np.split(rows, starts[:MAX_BOXES])[:MAX_BOXES] if len(rows) else ():
        down, across = np.divmod(np.unique(log["index"][copy]) - first, columns)
        box = Box(int(down.min()), int(across.min()), int(np.ptp(down)) + 1, int(np.ptp(across)) + 1)
        if box.rows * box.cols == len(down) and not np.ptp(log["thread"][copy]):
            boxes.append(box)
    return list(dict.fromkeys(boxes))


def _colourings(log: ArrayLog, touches: Touches) -> tuple[dict[str, Categories | Scale], dict[str, np.ndarray]]:
    untouched = touches.row < 0

    def column(name: str) -> np.ndarray:
        return np.ma.array(log[name][touches.row] if len(log) else touches.row, mask=untouched)

    warp, lane = (np.ma.array(part, mask=untouched) for part in np.divmod(column("thread").data, WARP))
    block, count = column("block"), np.ma.array(touches.count, mask=untouched)
    written, copied = (np.ma.getdata(column(name)).astype(bool) for name in ("write", "copy"))
    use = np.where(copied, 3 + written, written * (1 + touches.was_read)).astype(np.int8)
    order = column("request").astype(np.float32)
    if not untouched.all():
        order = np.ma.array(100 * (order.data - order.min()) / max(1, order.max() - order.min()), mask=untouched)
    fills: dict[str, Categories | Scale] = {
        "block": Categories(block, "block"),
        "warp": Categories(warp, "warp"),
        "lane": lane_scale(lane),
        "count": Scale(count, "accesses", 1, ramp="heat"),
        "order": Scale(order, "order in its array, %", 0, 100, "heat"),
        "use": Categories(np.ma.array(use, mask=untouched), "", USES),
    }
    return fills, {"block": block, "warp": warp, "lane": lane, "count": count}


def _values(log: ArrayLog, first: int, size: int) -> dict[str, np.ndarray]:
    values = log.trace.arrays.get(log.name) if log.space != "shared" else None
    if not isinstance(values, np.ndarray) or values.size != log.size:
        return {}
    if values.dtype.type is np.void or values.dtype.kind == "c":  # a struct, or bytes of an unknown type
        return {}
    return {"value": values.reshape(-1)[first : first + size]}


def _marks(log: ArrayLog, first: int, size: int, owner: int | None) -> list[Mark]:
    marks = []
    for finding in log.trace.findings:
        here = finding.array == log.name and (owner is None or finding.block in (None, owner))
        if here and finding.index is not None and first <= (index := log.nearest(finding.index)) < first + size:
            where = np.zeros(size, bool)
            where[index - first] = True
            marks.append(Mark(where, finding.kind if index == finding.index else "nearest to the access out of bounds"))
    return marks


def _details(log: ArrayLog, rows: np.ndarray, first: int) -> Details:
    """A line for each element, source line and direction, naming the first thread and, of several, the last."""
    absent = "not touched" if log.trace.complete and log.trace.log_complete else "no access was logged"
    if not len(rows):
        return Details(rows, {}, "", otherwise=absent)
    verbs = (log["write"][rows] + 2 * log["copy"][rows]).astype(np.int64)
    lines = log["line"][rows].astype(np.int64)
    groups = ((log["index"][rows].astype(np.int64) - first) * (lines.max() + 1) + lines) * len(VERBS) + verbs
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    counts = np.diff(starts, append=len(rows))
    earliest, latest = rows[order[starts]], rows[order[starts + counts - 1]]
    fields = {"line": log["line"][earliest], "verb": verbs[order[starts]]}
    template = "line {line}: {verb} by " + _who(log, earliest, "first", fields)
    if counts.max() > 1:
        fields["more"] = np.ma.masked_equal(counts - 1, 0)
        template += "\n  and {more} more, the last by " + _who(log, latest, "last", fields)
    return Details(log["index"][earliest] - first, fields, template, names={"verb": VERBS}, otherwise=absent)


def _who(log: ArrayLog, rows: np.ndarray, prefix: str, fields: dict[str, np.ndarray]) -> str:
    """The template that names the threads of some rows. Its fields are added to `fields`."""
    who, named = who_fields(f"{prefix}_", log["block"][rows], log["thread"][rows], log.trace.grid, log.trace.block)
    fields |= named
    if not log["phase"].any():
        return who
    fields[f"{prefix}_phase"] = log["phase"][rows]
    return f"{who}, phase {{{prefix}_phase}}"
