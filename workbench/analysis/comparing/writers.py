"""Which thread and line of a traced kernel wrote each element of a result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ...errors import ArgumentError
from ..phrases import counted, position, subscript

if TYPE_CHECKING:
    from ..stepping.why import Why
    from ..trace import Trace


_WRITE = np.dtype([(name, np.int64) for name in ("launch", "block", "thread", "line")])


@dataclass(frozen=True)
class Writers:
    launches: Sequence[tuple["Trace", str]]  # that the result went through, latest first, with their names for it
    writes: np.ndarray  # for each element of the traced array, its last write: a `launch`, `block`, `thread` and `line`
    elements: np.ndarray  # for each element of the result, its flat index in the traced array
    last: np.ndarray  # the same, or -1 where nothing wrote it
    same_values: bool  # whether the traced run left what the result holds

    @classmethod
    def find(cls, traces: Sequence["Trace"], actual: np.ndarray) -> "Writers":
        """Work out which traced array `actual` is: the very one, else one with its values, else a written one."""
        candidates = []
        for order, trace in enumerate(traces):
            for name, array in trace.arrays.items():
                elements = _elements_within(actual, array)
                identical = elements is not None
                if elements is None and (array.size, array.itemsize) == (actual.size, actual.itemsize):
                    elements = np.arange(actual.size).reshape(actual.shape)
                if elements is None:
                    continue
                same, written = identical or array.tobytes() == actual.tobytes(), trace._replayer.wrote(name)
                candidates.append(((identical, written and same, written, same, order), name, elements))
        if not candidates:
            names = ", ".join(name for trace in traces for name in trace.arrays) or "none"
            raise ArgumentError(
                f"compare: no array of the trace has the size and type of actual (its arrays: {names})."
                ' Pass one of them, as in trace.arrays["name"].'
            )
        (*_, same, order), name, elements = max(candidates, key=lambda candidate: candidate[0])
        launches, writes = _history(traces[: order + 1], name)
        return cls(launches, writes, elements, np.where(writes["block"][elements] >= 0, elements, -1), same)

    @property
    def trace(self) -> "Trace":
        return self.launches[0][0]

    @property
    def name(self) -> str:
        return self.launches[0][1]

    @property
    def saw_everything(self) -> bool:
        return all(trace.complete for trace, _ in self.launches)

    def why(self, flat_index: int) -> "Why":
        """For an element of the result, from the launch that last wrote it."""
        element = int(self.elements.flat[flat_index])
        trace, name = self.launches[self.writes["launch"][element]]
        return trace.why(name, element)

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
        element = self.last.flat[flat_index]
        launch, block, thread, line = self.writes[element].tolist()
        trace, name = self.launches[launch]
        text = f"{self._element(flat_index)} was written by thread {position(thread, trace.block)}"
        text += f" of block {position(block, trace.grid)}"
        if trace.log_complete:
            log = trace.accesses
            rivals = log[log["write"] & (log["index"] == element) & (log["array"] == name)]
            others = len(set(zip(rivals["block"].tolist(), rivals["thread"].tolist()))) - 1
            text += f" (after {counted(others, 'other thread')})" * (others > 0)
        text += f", on line {line}" + f" of {trace.kernel_name}" * (len(self.launches) > 1)
        source = trace.source.split("\n")
        return f"{text}:\n  {line} | {source[line - 1].strip()}" if 0 < line <= len(source) else f"{text}."


def _history(traces: Sequence["Trace"], name: str) -> tuple[list[tuple["Trace", str]], np.ndarray]:
    """Follow an array of the last trace back through the others. An element that the host changed goes no further."""
    result, address = traces[-1].arrays[name], traces[-1]._replayer.addresses[name]
    writes, launches = np.zeros(result.size, _WRITE), list[tuple["Trace", str]]()
    writes["block"], is_open = -1, np.ones(result.size, bool)
    for trace in reversed(traces):
        for own_name, array in trace.arrays.items():
            is_same = trace._replayer.addresses[own_name] == address and array.nbytes == result.nbytes
            if is_same and array.itemsize == result.itemsize and (launches or own_name == name):
                bits = f"V{result.itemsize}"
                is_open &= array.reshape(-1).view(bits) == result.reshape(-1).view(bits)
                block, thread, pc = trace._replayer.last_writers(own_name)
                found = is_open & (block >= 0)
                for field, values in zip(_WRITE.names or (), (len(launches), block, thread, trace._lines[pc])):
                    np.copyto(writes[field], values, where=found)
                is_open &= ~found
                launches.append((trace, own_name))
                break
    return launches, writes


def _elements_within(view: np.ndarray, array: np.ndarray) -> np.ndarray | None:
    """The flat indices in `array` of the elements of `view`, if it is a view of that."""
    if view.itemsize != array.itemsize or not np.may_share_memory(view, array):
        return None
    offsets = np.full(view.shape, view.ctypes.data - array.ctypes.data)
    for steps, stride in zip(np.ix_(*map(np.arange, view.shape)), view.strides):
        offsets += steps * stride
    return offsets // array.itemsize
