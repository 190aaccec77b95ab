"""A whole program's run: a column for the host and for each stream, with each piece of work below all that it awaits.

The simulator knows what must come before what, but not how long anything takes, so there is no scale. Work is drawn
as early as it could start, with a pale tail for as long as nothing has waited for it.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..analysis.phrases import counted
from ..programs.report import MOST_ENTRIES, Entry
from ..programs.run import Run
from . import geometry, traces
from .model import Box, Categories, Details, Grid, Mark, Note, Picture, Slider
from .navigation import leading_back

HOST = "host"
FEW_ENTRIES = 40  # so few are drawn without folding their loops
LONGEST_LOOP, FEWEST_FOLDED = 96, 8  # in entries
PAGE, MOST_NOTES = 400, 5
WIDEST_LABEL, NARROWEST_LABEL = 44, 12  # in characters
COLOURS = ("copy or set", "", "host code", "launch", "", "allocate or free", "", "the host waits")  # by hue; no reds
# The colour and the words for each kind of entry that is drawn.
KINDS = {
    "copy": (0, "{}"), "set": (0, "set {}"), "callback": (2, "call {}"), "host": (2, "{}"), "launch": (3, "{}"),
    "allocate": (5, "allocate {}"), "free": (5, "free {}"), "wait": (7, "wait for {}"),
}  # fmt: skip


class Gap(NamedTuple):
    """The middle turns of a loop, left out."""

    turns: int


@dataclass
class Slot:
    """An entry's rows: from `top` up to `end`, which is None until something waits for it."""

    entry: Entry
    top: int
    end: int | None = None


def picture(run: Run) -> Picture | None:
    items = folded([entry for entry in run.log if entry.kind in KINDS])
    return _rebuild(run, items, finding=0) if items else None


def _rebuild(
    run: Run, items: list[Entry | Gap], page: int = 1, finding: int | None = None, cell: Sequence[Any] | None = None
) -> Picture:
    wanted = run.findings[finding] if run.findings and finding is not None else None
    marked = [at for at, item in enumerate(items) if isinstance(item, Entry) and wanted in item.findings]
    page = marked[-1] // PAGE + 1 if marked else page
    slots, gaps = placed(items[(page - 1) * PAGE : page * PAGE], run.log)
    grid, owners = _grid(slots, gaps, run.log, [items[at] for at in marked])
    notes = [Note(_title(each.message), "bad", {"finding": number}) for number, each in enumerate(run.findings)]
    notes[MOST_NOTES:] = [Note(f"{len(notes) - MOST_NOTES} more are in .findings.")] * (len(notes) > MOST_NOTES)
    notes += [Note(f"Only the first {MOST_ENTRIES:,} calls were logged.")] * (len(run.log) == MOST_ENTRIES)
    pages = range(1, (len(items) - 1) // PAGE + 2)
    notes += [Note(f"Even with its loops folded, the run takes {len(pages)} pages.")] * (len(pages) > 1)
    drawn = Picture(
        repr(run),
        [[grid]],
        notes,
        controls=[Slider("page", "page", pages, page)] * (len(pages) > 1),
        rebuild=partial(_rebuild, run, items),
        help="Click a launch to open its trace." if run.traces else "With --trace, a click on a launch opens it.",
    )
    if cell and owners[cell[1]] >= 0 and (trace := slots[owners[cell[1]]].entry.trace):
        return leading_back(traces.picture(trace), "timeline", drawn)
    return drawn


def folded(entries: Sequence[Entry]) -> list[Entry | Gap]:
    """Keep the first and last turns of each loop, inner loops first. An entry with a finding is never left out."""
    codes: dict[Hashable, int] = {}
    keys = (each if each.findings else (each.kind, each.stream, each.line) for each in entries)
    signs = np.array([codes.setdefault(key, len(codes)) for key in keys])
    items: list[Entry | Gap] = list(entries)
    for period in range(1, LONGEST_LOOP + 1) if len(items) > FEW_ENTRIES else ():
        repeats = np.concatenate([[False], signs[period:] == signs[:-period], [False]])
        kept = np.ones(len(items), bool)
        for start, stop in np.flatnonzero(repeats[1:] != repeats[:-1]).reshape(-1, 2).tolist():
            turns, first = (stop - start) // period - 1, start + period
            if turns * period >= FEWEST_FOLDED:
                kept[first + 1 : first + turns * period] = False
                items[first], signs[first] = Gap(turns), codes.setdefault(("gap", signs[first]), len(codes))
        if not kept.all():
            items, signs = [item for item, is_kept in zip(items, kept) if is_kept], signs[kept]
    return items


def placed(items: Sequence[Entry | Gap], log: Sequence[Entry]) -> tuple[list[Slot], dict[int, Gap]]:
    """Rows for the entries, and for the gaps. Entries that share a row have nothing to order them."""
    slots: dict[Entry, Slot] = {}
    latest: dict[str, Slot] = {}  # of each stream
    gaps: dict[int, Gap] = {}
    host_row = height = 0  # the host's next row, and the first that is wholly empty
    for item in items:
        if isinstance(item, Gap):
            awaited, gaps[height] = list(latest.values()), item
            done, host_row = height, height + 1
            latest.clear()
        else:
            awaited = [slots[each] for each in _awaited(item, log) if each in slots]
            awaited += [latest[item.stream]] if item.stream in latest else []
            done = max((slot.top + 1 for slot in awaited), default=0)
            if item.stream != HOST:
                slot = latest[item.stream] = Slot(item, done := max(done, host_row))
            elif item.kind == "wait":
                slot = Slot(item, host_row, done := max(done, host_row + 1))
            else:  # beside the last of the work that it has not waited for
                slot = Slot(item, top := max(host_row, height - 1), top + 1)
            slots[item], host_row, height = slot, slot.end or host_row, max(height, slot.top + 1)
        for slot in awaited:
            slot.end = min(slot.end or done, done)
        height = max(height, host_row)
    for slot in latest.values():
        slot.end = slot.end or height
    return list(slots.values()), gaps


def _awaited(entry: Entry, log: Sequence[Entry]) -> list[Entry]:
    return [log[at] for at in entry.after if at < len(log)]


def _grid(
    slots: list[Slot], gaps: dict[int, Gap], log: Sequence[Entry], chosen: Sequence[Entry | Gap]
) -> tuple[Grid, np.ndarray]:
    """The timeline, and for each of its cells the number of the slot there, or -1."""
    streams = list(dict.fromkeys([HOST, *(slot.entry.stream for slot in slots)]))
    shape = max([*(slot.end or 0 for slot in slots), *(row + 1 for row in gaps)]), len(streams)
    room = int(np.clip((geometry.WIDTH - 24) / len(streams) / geometry.CHARACTER - 2, NARROWEST_LABEL, WIDEST_LABEL))
    owners, labels = np.full(shape, -1), np.full(shape, " " * room)
    lit, has_finding = np.zeros(shape, bool), np.zeros(shape, bool)
    boxes = [Box(row, 0, 1, len(streams), f"… {gap.turns:,} more turns of the loop …") for row, gap in gaps.items()]
    focus = 0
    for number, slot in enumerate(slots):
        entry, top, col = slot.entry, slot.top, streams.index(slot.entry.stream)
        owners[top : slot.end, col], has_finding[top, col] = number, bool(entry.findings)
        lit[top : slot.end if entry.kind == "wait" else top + 1, col] = True
        with_line = _words(entry) + f", line {entry.line}" * bool(entry.line)
        labels[top, col] = with_line if len(with_line) <= room - 2 else _cut(_words(entry), room - 2)
        boxes.append(Box(top, col, (slot.end or 0) - top, strong=entry in chosen))
        focus = top * len(streams) + col if entry in chosen else focus
    colours = np.array([*(KINDS[slot.entry.kind][0] for slot in slots), -1])[owners]
    cells, texts = np.flatnonzero(owners >= 0), [_hover(slot.entry, log) for slot in slots]
    grid = Grid(
        "What it asked for, by stream",
        shape,
        {"": Categories(colours, "", COLOURS)},
        {"label": labels, "stream": np.array(streams), "slot": owners},
        label="{label}",
        hover="{stream}",
        details=Details(cells, {"slot": owners.flat[cells]}, "{slot}", {"slot": texts}),
        marks=[Mark(has_finding, "finding")],
        boxes=boxes,
        lit=lit,
        focus=focus,
        reveal=bool(chosen),
        click="cell" if any(slot.entry.trace for slot in slots) else None,
        y_label="order, not time",
        caption="Work side by side may overlap. Pale: it may still be running.",
        column_names=[name if len(name) < room else "…" + name[2 - room :] for name in streams],
        row_names=[""] * shape[0],
    )
    return grid, owners.ravel()


def _words(entry: Entry) -> str:
    is_implied_wait = entry.kind == "wait" and entry.label.startswith("cuda")
    return ("{} waits" if is_implied_wait else KINDS[entry.kind][1]).format(entry.label)


def _hover(entry: Entry, log: Sequence[Entry]) -> str:
    facts = [f"line {entry.line}" * bool(entry.line), counted(entry.size, "byte") * bool(entry.size)]
    lines = [_words(entry), ", ".join(filter(None, facts))]
    lines += [f"after {_words(each)} ({each.stream})" for each in _awaited(entry, log)[:MOST_NOTES]]
    lines += [_title(each.message) for each in entry.findings]
    return "\n".join(filter(None, [*lines, "Click to open its trace" * bool(entry.trace)]))


def _title(message: str) -> str:
    return message.partition("\n")[0]


def _cut(text: str, room: int) -> str:
    return text if len(text) <= room else text[: room - 1] + "…"
