"""Which thread and line of a traced kernel wrote each element of a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...errors import ArgumentError
from ..phrases import counted, position, subscript

if TYPE_CHECKING:
    from ..findings.trace import Trace


@dataclass(frozen=True)
class Writers:
    trace: "Trace"
    name: str
    writes: np.ndarray  # the trace's writes to the array, in order
    elements: np.ndarray  # for each element of the result, its flat index in the traced array
    last: np.ndarray  # for each element of the result, the row of `writes` that wrote it last, or -1
    same_values: bool  # whether the traced run left what the result holds

    @classmethod
    def find(cls, traces: Sequence["Trace"], actual: np.ndarray) -> "Writers":
        """Work out which traced array `actual` is: the very one, else one with its values, else a written one."""
        candidates = []
        for order, trace in enumerate(traces):
            written = trace.accesses[trace.accesses["write"]]
            for name, array in trace.arrays.items():
                elements = _elements_within(actual, array)
                identical = elements is not None
                if elements is None and (array.size, array.itemsize) == (actual.size, actual.itemsize):
                    elements = np.arange(actual.size).reshape(actual.shape)
                if elements is None:
                    continue
                writes = written[written["array"] == name]
                same = identical or array.tobytes() == actual.tobytes()
                rank = (identical, bool(len(writes)) and same, bool(len(writes)), same, order)
                candidates.append((rank, trace, name, writes, elements, same))
        if not candidates:
            names = ", ".join(name for trace in traces for name in trace.arrays) or "none"
            raise ArgumentError(
                f"compare: no array of the trace has the size and type of actual (its arrays: {names})."
                ' Pass one of them, as in trace.arrays["name"].'
            )
        _, trace, name, writes, elements, same = max(candidates, key=lambda candidate: candidate[0])
        last = np.full(trace.arrays[name].size, -1)
        rows = np.flatnonzero((writes["index"] >= 0) & (writes["index"] < last.size))
        np.maximum.at(last, writes["index"][rows], rows)
        return cls(trace, name, writes, elements, np.asarray(last[elements]), same)

    @property
    def saw_everything(self) -> bool:
        return self.trace.complete and self.trace.log_complete

    def describe(self, wrong: np.ndarray) -> str:
        """Name the writer of the first wrong element that has one, and count those that have none."""
        sentences = []
        written, unwritten = wrong & (self.last >= 0), wrong & (self.last < 0)
        if written.any():
            sentences.append(self._writer_of(int(np.argmax(written))))
        if unwritten.any():
            more = int(np.count_nonzero(unwritten)) - 1
            subject = self._element(int(np.argmax(unwritten))) + (
                f" or {counted(more, 'other wrong element')}" * bool(more)
            )
            if self.saw_everything:
                sentences.append(f"No thread wrote {subject}.")
            else:
                sentences.append(f"The trace has no write to {subject}, but it covers only part of the launch.")
        if not self.same_values:
            sentences.append(f'The traced run left other values than these: see trace.arrays["{self.name}"].')
        return "\n".join(sentences)

    def _element(self, flat_index: int) -> str:
        return self.name + subscript(self.elements.flat[flat_index], self.trace.arrays[self.name].shape)

    def _writer_of(self, flat_index: int) -> str:
        write = self.writes[self.last.flat[flat_index]]
        rivals = self.writes[self.writes["index"] == write["index"]]
        others = len(set(zip(rivals["block"].tolist(), rivals["thread"].tolist()))) - 1
        thread, block = position(write["thread"], self.trace.block), position(write["block"], self.trace.grid)
        line = int(write["line"])
        text = f"{self._element(flat_index)} was written by thread {thread} of block {block}"
        text += f" (after {counted(others, 'other thread')})" * bool(others) + f", on line {line}"
        source = self.trace.source.split("\n")
        return f"{text}:\n  {line} | {source[line - 1].strip()}" if 0 < line <= len(source) else f"{text}."


def _elements_within(view: np.ndarray, array: np.ndarray) -> np.ndarray | None:
    """The flat indices in `array` of the elements of `view`, if it is a view of that."""
    if view.itemsize != array.itemsize or not np.may_share_memory(view, array):
        return None
    offsets = np.full(view.shape, view.ctypes.data - array.ctypes.data)
    for steps, stride in zip(np.ix_(*map(np.arange, view.shape)), view.strides):
        offsets += steps * stride
    return offsets // array.itemsize
