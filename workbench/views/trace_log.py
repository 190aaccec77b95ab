"""A trace's access log, arranged for drawing, and the part of it that the reader has chosen."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..analysis.stepping.steps import Steps
from ..analysis.trace import Trace

WARP = 32
MAX_CELLS = 2**22  # of a larger array, one slice is drawn
SLICE_CELLS = 2**19  # the log holds no more than that, and each cell drawn takes about 45 bytes
CHUNK = 2**13  # rows split into columns at a time, while they are in the CPU's cache
COLUMNS = ("index", "block", "thread", "line", "write", "phase", "request", "address", "size", "copy", "owner")


@dataclass(frozen=True)
class Filter:
    """Which accesses to show. None lets everything through."""

    block: int | None = None
    phase: int | None = None
    line: int | None = None
    thread: int | None = None
    write: bool | None = None
    copy: bool | None = None
    owner: int | None = None  # of shared memory
    visit: bool | None = None  # to another block's shared memory

    def keeps(self, log: ArrayLog) -> np.ndarray:
        kept = np.ones(len(log), bool)
        for column, wanted in vars(self).items():
            if wanted is not None:
                kept &= log[column] == wanted
        return kept


class ArrayLog:
    """One array's accesses in order of time, as contiguous columns: `log["thread"]`."""

    def __init__(self, trace: Trace, name: str, rows: np.ndarray) -> None:
        storage = trace.storage[name]
        self.trace, self.name, self.space, self.itemsize = trace, name, storage.space, storage.itemsize
        self.shape = tuple(storage.shape) or (1,)
        self.size = math.prod(self.shape)
        accesses = np.asarray(trace.accesses)
        self._columns = {column: np.empty(len(rows), accesses.dtype[column]) for column in COLUMNS}
        for start in range(0, len(rows), CHUNK):
            chunk = accesses.take(rows[start : start + CHUNK])
            for column, values in self._columns.items():
                values[start : start + CHUNK] = chunk[column]
        self._columns["visit"] = self["owner"] != self["block"]
        inside = (self["index"] >= 0) & (self["index"] < self.size)
        if not inside.all():
            self._columns = {column: values[inside] for column, values in self._columns.items()}

    def __getitem__(self, column: str) -> np.ndarray:
        return self._columns[column]

    def __len__(self) -> int:
        return len(self["index"])

    @property
    def title(self) -> str:
        return f"{self.name}{''.join(f'[{extent}]' for extent in self.shape)}, {self.space}"

    def distinct(self, column: str, chosen: Filter) -> list[int]:
        values = self[column][chosen.keeps(self)]
        return np.union1d(values[:1], values[1:][values[1:] != values[:-1]]).tolist()  # most repeat the one before

    def nearest(self, index: int) -> int:
        return min(max(index, 0), self.size - 1)

    def slice_around(self, index: int) -> tuple[int, tuple[int, ...]]:
        """The first flat index and the shape of the part that is drawn: all of it, unless it is huge."""
        shape = self.shape if self.size // max(1, self.shape[0]) <= MAX_CELLS else (self.size,)
        if self.size <= MAX_CELLS:
            return 0, shape
        stride = self.size // shape[0]
        extent = max(min(MAX_CELLS, SLICE_CELLS) // stride, 1)
        return min(index // stride // extent * extent, shape[0] - extent) * stride, (extent, *shape[1:])


class TraceLog:
    def __init__(self, trace: Trace, only: str | None = None) -> None:
        self.trace, self.only = trace, only
        self._replayed: dict[int, TraceLog] = {}
        self._steps: Steps | None = None
        names = np.asarray(trace.accesses)["array"]
        order = sorted(trace.storage, key=lambda name: trace.storage[name].space == "shared")
        logs = [ArrayLog(trace, name, np.flatnonzero(names == name)) for name in order if only in (None, name)]
        self.arrays = {log.name: log for log in logs if log.size and (len(log) or only or log.space == "global")}

    def of_block(self, block: int | None) -> TraceLog:
        """This log, or if it overflowed, that of the block run again. The latest of those is kept."""
        if block is None or self.trace.log_complete:
            return self
        if block not in self._replayed:
            part = self.trace._with_log_of(block)
            part.complete = False  # what this block did not touch, another may have
            self._replayed = {block: TraceLog(part, self.only)}
        return self._replayed[block]

    def steps(self, block: int) -> Steps:
        if self._steps is None or self._steps.block != block:
            self._steps = self.trace.steps(block)
        return self._steps

    @cached_property
    def blocks(self) -> list[int]:
        return self.distinct("block", Filter())

    def distinct(self, column: str, chosen: Filter) -> list[int]:
        return sorted({value for log in self.arrays.values() for value in log.distinct(column, chosen)})
