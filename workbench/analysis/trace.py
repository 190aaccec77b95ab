"""The record of one simulated launch."""

import copy
import math
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ..display import Displayable, from_views
from ..errors import ArgumentError, WorkbenchError
from ..simulator.core.codes import Access, Channel, Space
from ..simulator.events import Deadlock, EndsThread
from ..simulator.outcome import Outcome
from ..simulator.snapshot import LARGEST_COPY
from .findings import counters
from .findings.diagnosis import advise, explain
from .findings.listing import Listing
from .findings.naming import NamedArray, Names
from .phrases import counted, suggestion
from .stepping.replay import Replayer
from .stepping.steps import Steps
from .stepping.why import Why

MOST_FINDINGS, MOST_ROWS, SOURCE_WIDTH, WIDTH = 8, 40, 48, 110
DIVERGENT = 0.75  # a line with fewer of its lanes active is listed even if it touches no memory


class Traffic(NamedTuple):
    space: str
    direction: str
    requests: int
    unit: str
    cost: float  # of a request, on average
    ideal: float


def traffic(counts: Mapping[str, int]) -> Iterator[Traffic]:
    """Each kind of request that a line made."""
    for (space, unit), direction in product(counters.UNITS.items(), counters.DIRECTIONS):
        if requests := counts.get(f"{space}_{direction}_requests"):
            cost, ideal = (counts[f"{space}_{direction}_{name}"] / requests for name in (unit, f"ideal_{unit}"))
            yield Traffic(space, direction, requests, unit, cost, ideal)


class TracedArray(NamedTuple):
    name: str
    space: str  # "global", "shared" or "const"
    shape: tuple[int, ...]
    itemsize: int


class Trace(Displayable):
    """What a launch did: its `findings`, `counters`, resulting `arrays` and logged `accesses`."""

    _view = "traces:picture"

    def __init__(self, outcome: Outcome, listing: Listing) -> None:
        job, names = outcome.job, Names(outcome, listing)
        self.kernel_name, self.source, self.output = listing.kernel_name, listing.source_text, outcome.output
        self.grid, self.block = job.grid, job.block
        self.findings = explain(outcome, listing)
        self.counters, self.by_line = counters.count(names)
        self.active = counters.active_shares(names)
        self.remarks = counters.remarks(names)
        self.arrays = {buffer.name: _kept(outcome, number) for number, buffer in enumerate(job.buffers)}
        ran_every_block = outcome.blocks_finished == math.prod(job.grid)
        self.complete = ran_every_block and not outcome.had(Deadlock, EndsThread)
        self._lines = np.array([names.line(pc) for pc in range(len(outcome.program.code))], np.int32)
        self._keep_log(names)
        self.notes = _omissions(outcome) + advise(outcome, listing)
        self._replayer = Replayer(outcome, listing, self.arrays)

    def steps(self, block: int | tuple[int, ...] = 0) -> Steps:
        """Replay a block line by line: a linear index (negative from the end), or an (x, y, z)."""
        return Steps(self._replay, self._replay.block_number(block), self.findings)

    def why(self, array: str, index: int | tuple[int, ...]) -> Why:
        """How an element got its value. The index is flat, or has a number for each axis."""
        if not isinstance(array, str):
            raise ArgumentError('why: give the array by its name in the kernel, as in trace.why("y", 3).')
        if array not in self.arrays:
            advice = f"It has: {', '.join(self.arrays) or 'none'}.{suggestion(array, self.arrays)}"
            raise ArgumentError(f"why: {self.kernel_name} has no array {array}. {advice}")
        return Why(self._replay, array, self.arrays[array], index, self.complete)

    @property
    def _replay(self) -> Replayer:
        if not hasattr(self._replayer, "inputs"):
            raise WorkbenchError("A pickled trace has lost its inputs, and cannot be replayed. Trace it again.")
        return self._replayer

    def _with_log_of(self, block: int) -> "Trace":
        """This trace, with the accesses of one block alone, however late it ran."""
        outcome, other = self._replay.trace_again(block), copy.copy(self)
        other.__dict__.pop("accesses", None)
        other._keep_log(Names(outcome, self._replayer.listing))
        return other

    def _keep_log(self, names: Names) -> None:
        self._log, self.log_complete = names.outcome.log.copy(), not names.outcome.log_is_full
        self._arrays = _arrays_by_tag(names, self._log)
        self.storage = {
            each.name: TracedArray(each.name, each.space, each.shape, each.itemsize) for each in self._arrays.values()
        }

    @cached_property
    def accesses(self) -> np.recarray:
        """A row for each element that a thread touched, in the order simulated."""
        log, known = self._log, sorted(self._arrays)
        arrays = [self._arrays[tag] for tag in known]
        which = np.searchsorted(known, log["tag"])
        itemsize = np.array([array.itemsize for array in arrays], np.int64)[which]
        offset = log["address"] - np.array([array.place.address for array in arrays], np.int64)[which]
        width = log["shape"] >> 8
        elements = (offset + width - 1) // itemsize - offset // itemsize + 1
        row = np.repeat(np.arange(len(log)), elements)
        index = (offset // itemsize)[row] + np.arange(len(row)) - np.repeat(np.cumsum(elements) - elements, elements)
        start = np.maximum(offset[row], index * itemsize[row])
        columns = {
            "array": np.array([array.name for array in arrays], str)[which][row],
            "index": index,
            "block": log["block"][row],
            "thread": log["thread"].astype(np.int32)[row],
            "line": self._lines[log["pc"]][row],
            "write": ((log["shape"] & 3) != Access.READ)[row],
            "phase": log["phase"].astype(np.int32)[row],
            "request": log["request"][row],
            "address": np.array([array.place.offset for array in arrays], np.int64)[which][row] + start,
            "size": (np.minimum((offset + width)[row], (index + 1) * itemsize[row]) - start).astype(np.int32),
            "copy": ~np.isin((log["shape"] >> 2) & 63, (Channel.PLAIN, Channel.WGMMA))[row],
            "owner": log["owner"][row],
        }
        return np.rec.fromarrays(list(columns.values()), dtype=[(name, each.dtype) for name, each in columns.items()])

    def _refused_lanes(self, request: int) -> np.ndarray:
        """For each lane of a logged request, whether it made a bad access, which `accesses` leaves out."""
        mask = self._log["refused"][np.searchsorted(self._log["request"], request)]
        return (mask >> np.arange(32)) & 1 == 1

    def show(self, array: str) -> Any:
        """The picture of one array."""
        return from_views("traces:ArrayView")(self, array)

    def __repr__(self) -> str:
        launch = f"{counted(math.prod(self.grid), 'block')} of {counted(math.prod(self.block), 'thread')}"
        verdict = counted(len(self.findings), "finding") if self.findings else "no findings"
        hidden = len(self.findings) - MOST_FINDINGS
        parts = [
            f"Trace of {self.kernel_name}, {launch}: {verdict}",
            *(finding.message for finding in self.findings[:MOST_FINDINGS]),
            f"{hidden} more are in trace.findings." if hidden > 0 else "",
            _table(self),
            "\n".join(_wrapped(f"Line {line}: {remark}") for line, remark in self.remarks.items()),
            "\n".join(_wrapped(f"Note: {note}") for note in self.notes),
        ]
        return "\n\n".join(part for part in parts if part)


def _kept(outcome: Outcome, buffer: int) -> np.ndarray:
    """An array that the kernel left alone is still the caller's. It is copied, or if huge, shown read-only."""
    result = outcome.result(buffer)
    if np.may_share_memory(result, outcome.job.buffers[buffer].data):
        if result.nbytes <= LARGEST_COPY:
            return result.copy()
        result = outcome.job.buffers[buffer].data.view()
        result.flags.writeable = False
    return result


def _arrays_by_tag(names: Names, log: np.ndarray) -> dict[int, NamedArray]:
    """The arguments, the shared arrays and whatever else was touched, each under a name of its own."""
    outcome, taken = names.outcome, set()
    arrays: dict[int, NamedArray] = {}
    tags = [place.tag for place in (*outcome.memory.buffer_places, *outcome.program.shared)]
    for tag in dict.fromkeys(tags + np.unique(log["tag"]).tolist()):
        if (array := names.array(tag)) and array.place.space != Space.LOCAL:
            name = array.name if array.name not in taken else f"{array.name} ({len(arrays)})"
            taken.add(name)
            arrays[tag] = replace(array, name=name)
    return arrays


def _omissions(outcome: Outcome) -> list[str]:
    job, notes = outcome.job, []
    blocks = math.prod(job.grid)
    if outcome.status == "budget":
        notes.append(
            f"The trace stopped at max_instructions={job.max_instructions:,}, with {outcome.blocks_finished:,} of "
            f"{counted(blocks, 'block')} finished."
        )
    elif outcome.status == "faulted":
        notes.append("The trace stopped after a million bad accesses by one warp, whose loop might never have ended.")
    elif outcome.blocks_finished < blocks:
        notes.append(
            f"Only {outcome.blocks_finished:,} of {counted(blocks, 'block')} ran. The counters and results cover those "
            "alone, and races with the others cannot be seen."
        )
    if outcome.log_is_full:
        last = f", which end in block {outcome.log['block'][-1]:,}" if len(outcome.log) else ""
        notes.append(
            f"The access log holds only the first {outcome.log_limit:,} accesses{last}; counters, findings, hints, "
            "steps and why cover everything that ran. The picture's block slider replays any block."
        )
    return notes


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="  ")


def _requests(counts: Mapping[str, int]) -> list[tuple[str, str, str, str]]:
    rows = [
        (f"{space} {direction}", f"{requests:,}", f"{cost:.3g} {unit.removesuffix('s' * (cost == 1))}", f"{ideal:.3g}")
        for space, direction, requests, unit, cost, ideal in traffic(counts)
    ]
    return rows + [("atomics", f"{counts['atomics']:,} lanes", "", "")] * bool(counts["atomics"])


def _table(trace: Trace) -> str:
    source, rows = trace.source.split("\n"), []
    fullest = max(trace.active.values(), default=1)
    for line, counts in trace.by_line.items():
        text = source[line - 1].strip() if line <= len(source) else ""
        text = text if len(text) <= SOURCE_WIDTH else text[: SOURCE_WIDTH - 3] + "..."
        is_divergent = trace.active.get(line, 1) < DIVERGENT * fullest and len(text) > 1
        label = (str(line), text, f"{trace.active.get(line, 1):.0%}")
        for request in _requests(counts) or [("",) * 4] * is_divergent:
            rows.append((*label, *request))
            label = ("", "", "")
    if not rows:
        return ""
    shown = [("line", "source", "active", "access", "requests", "per request", "ideal"), *rows[:MOST_ROWS]]
    widths = [max(map(len, column)) for column in zip(*shown)]
    lines = [
        "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, "><><>>>", widths)).rstrip()
        for row in shown
    ]
    if len(rows) > MOST_ROWS:
        lines.append(f"... and {len(rows) - MOST_ROWS} more rows, in trace.by_line")
    return "\n".join(lines)
