"""`Why`: how one element of a result got its value."""

import math
import numbers
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...display import Displayable
from ...errors import ArgumentError
from ..findings.source_map import Line
from ..phrases import position, subscript
from .filling import Filling
from .flow import Flow, Node, Read, Stop
from .not_finite import origins
from .probes import Role, Site
from .recording import number_text
from .replay import Replayer
from .steps import contents, module_arrays

MOST_LINES, MOST_ELEMENTS = 12, 9  # in the text
Index = tuple[int, ...]


class Link(NamedTuple):
    """A line that the value came through, as it was the last time, or when it made a NaN or an infinity."""

    line: Line
    thread: int
    times: int  # how often it contributed
    filled: str  # the line with its values filled in
    reads: list[str]  # "x[3] = 1.5"


def flat_index(name: str, shape: Index, index: Any) -> int:
    """From NumPy's tuple or the kernel's flat index; either may be negative."""
    is_flat = not isinstance(index, tuple | list)
    parts, extents = ((index,), (math.prod(shape),)) if is_flat else (tuple(index), shape)
    are_integers = all(isinstance(part, numbers.Integral) for part in parts)
    if not are_integers or len(parts) != len(extents) or not all(-n <= part < n for part, n in zip(parts, extents)):
        raise ArgumentError(
            f"{name} has the shape {shape}, so {index!r} is no element of it. Give a flat index, or one for each axis."
        )
    return int(np.ravel_multi_index(parts, extents, mode="wrap")) if parts else 0


class Why(Displayable):
    """The lines that an element's value came through, and the `inputs` that flowed into it."""

    _view = "why:picture"

    def __init__(self, replayer: Replayer, array: str, result: np.ndarray, index: Any, is_whole: bool) -> None:
        """`is_whole` says that the trace covered all of the launch."""
        job, flat = replayer.job, flat_index(array, result.shape, index)
        self.array, self.index = array, _index(result.shape, flat)
        self.value, self.kernel_name = result.flat[flat], replayer.listing.kernel_name
        self.grid, self.block_shape = job.grid, job.block
        writer = replayer.last_writers(array, flat)
        block, thread = int(writer[0]), int(writer[1])
        self.block: int | None = block if block >= 0 else None
        self.thread: int | None = thread if block >= 0 else None
        self.inputs: list[tuple[str, Index]] = []
        self.input_values: dict[tuple[str, Index], str] = {}
        self.links: list[Link] = []  # the latest first
        self.origins: list[tuple[Line, str]] = []  # of a NaN or an infinity
        self.stops: list[tuple[Line, str]] = []
        self.notes: list[str] = []
        self._name, self._is_whole = self.array + subscript(flat, result.shape), is_whole
        self._replayer, self._result = replayer, result
        self._given = {buffer.name: buffer.data for buffer in job.buffers}  # the arrays, before the launch
        if block >= 0:
            self._flow = Flow(replayer, block)
            self.notes += replayer.notes
            self._explain([buffer.name for buffer in job.buffers].index(array), flat, thread)
            del self._flow  # and its tape

    def _about(self, index: Index) -> "Why":
        """Another element of the same array."""
        return Why(self._replayer, self.array, self._result, index, self._is_whole)

    def _explain(self, buffer: int, flat: int, thread: int) -> None:
        flow, outcome = self._flow, self._flow.recording(thread).outcome
        address = outcome.memory.buffer_places[buffer].address + flat * self.value.itemsize
        stores = sorted(flow.last_stores(thread, address, self.value.itemsize), key=lambda store: -store.time)
        differs = "The replay, which is not optimised, {}. A race, an unset variable or rounding can cause that."
        if not stores:
            self.notes.append(differs.format("did not write it"))
            return
        replayed = outcome.result(buffer).flat[flat]
        is_number = not self.value.dtype.names and not isinstance(self.value, np.void)
        if is_number and not np.isclose(complex(replayed), complex(self.value), 1e-3, 1e-5, equal_nan=True):
            self.notes.append(differs.format(f"gave {number_text(replayed)}"))
        if stores[0].site.instruction.name in ("st", "atom", "red"):
            self.thread = stores[0].thread
        is_not_finite = is_number and self.value.dtype.kind != "c" and not math.isfinite(replayed)
        found = list(origins(flow, stores[0], float(replayed))) if is_not_finite else []
        self.origins = [(self._line(node), text) for node, text in found]
        self._gather(stores, [self._in_source(node) for node, _ in found])

    def _gather(self, stores: list[Node], culprits: list[Node]) -> None:
        seen, waiting, reads = set(stores), list(stores), set[Read]()
        stops: dict[tuple[Line, str], set[str]] = defaultdict(set)  # those that differ only in an index go together
        while waiting:
            node = waiting.pop()
            for source in self._flow.sources(node):
                if isinstance(source, Stop):
                    stops[self._line(node), source.reason.partition("[")[0]].add(source.reason)
                elif isinstance(source, Read):
                    reads.add(source)
                    if not source.is_as_given:
                        reason = f"{source.array.name}, where another block had written"
                        stops[self._line(node), reason].add(reason)
                elif source not in seen:
                    seen.add(source)
                    waiting.append(source)
        for (where, _), reasons in stops.items():
            self.stops.append((where, min(reasons) + f" (one of {len(reasons):,} such elements)" * (len(reasons) > 1)))
        self._list_inputs(reads)
        # A function's prologue, which only fetches its parameters, has no column.
        computing = (node for node in seen if all(at.column for at in node.site.instruction.locations[:1]))
        runs = {node._replace(part=range(0)) for node in computing if not node.site.is_plumbing}
        runs |= {self._in_source(store) for store in stores}
        counts, times, latest = Counter(node.site for node in runs), Counter[Line | None](), dict[Line | None, Node]()
        for site, count in counts.items():
            times[site.line] = max(times[site.line], count)
        for node in sorted(runs, key=lambda each: (-each.time, -each.thread)):
            latest.setdefault(node.site.line, node)
        latest |= {node.site.line: node for node in culprits if times[node.site.line] > 1}
        for line, node in latest.items():
            filling = Filling(self._flow.recording(node.thread), node, self._built_in(node.thread))
            self.links += [Link(line, node.thread, times[line], filling.text, filling.reads)] if line else []

    def _list_inputs(self, reads: set[Read]) -> None:
        recording = self._flow.recording(self.thread or 0)
        order = {buffer.name: number for number, buffer in enumerate(recording.outcome.job.buffers)}
        own = [read for read in reads if not read.array.name.startswith(("$", "__"))]  # not a library's tables
        own.sort(key=lambda read: (order.get(read.array.name, len(order)), read.array.name, read.offsets.start))
        for array, offsets, data, dtype, _ in own:
            size = array.itemsize
            for flat in range(offsets.start // size, (offsets.stop - 1) // size + 1):
                start = flat * size - offsets.start
                text = number_text(np.frombuffer(data, dtype, 1, start)[0]) if 0 <= start <= len(data) - size else ""
                self.input_values.setdefault((array.name, _index(array.shape, flat)), text)
        self.inputs = list(self.input_values)
        declared = module_arrays(recording)
        for name in sorted(declared.keys() & {name for name, _ in self.inputs}):
            self._given.setdefault(name, contents(recording, declared[name], np.zeros(1, int)).data[0, ...])

    def _in_source(self, node: Node) -> Node:
        """The node, or if it is in a library, the place where its thread last was in the user's source."""
        if not node.site.is_plumbing:
            return node._replace(part=range(0))
        recording = self._flow.recording(node.thread)
        row = recording.latest(Role.LINE, node.thread, node.time)
        site: Site = recording.probe(row).site
        return Node(site, node.thread, node.time, int(recording.rows["depth"][row]), range(0))

    def _line(self, node: Node) -> Line:
        return self._in_source(node).site.line or Line("", 0, "")

    def _built_in(self, thread: int) -> dict[str, int]:
        vectors = {"gridDim": self.grid, "blockDim": self.block_shape}
        for name, linear, extents in (("threadIdx", thread, self.block_shape), ("blockIdx", self.block, self.grid)):
            vectors[name] = np.unravel_index(linear or 0, extents, order="F")  # type: ignore[assignment]
        return {f"{name}.{axis}": int(each) for name, vector in vectors.items() for axis, each in zip("xyz", vector)}

    @property
    def headline(self) -> str:
        opening = f"{self._name} is {number_text(self.value)}"
        if self.block is None or self.thread is None:
            scope = " in the part of the launch that was traced" * (not self._is_whole)
            return f"{opening}, as it was before the launch. No thread wrote it{scope}."
        writer = f"thread {position(self.thread, self.block_shape)} of block {position(self.block, self.grid)}"
        where = f" on {self.links[0].line} of {self.kernel_name}" if self.links else ""
        return f"{opening}, written by {writer}{where}"

    def __repr__(self) -> str:
        lines, width = [self.headline], max((len(str(link.line.number)) for link in self.links), default=0)
        for number, link in enumerate(self.links[:MOST_LINES]):
            lines += ["It came through, latest first:"] * (number == 1)
            lines += self._quoted(link, width)
        lines += [f"  ... and {len(self.links) - MOST_LINES} more, in .links"] * (len(self.links) > MOST_LINES)
        return "\n".join([*lines, *self._conclusions()])

    def _conclusions(self) -> list[str]:
        lines = []
        for number, (line, text) in enumerate(self.origins):
            lines.append(f"{'Before that,' if number else 'It starts'} on {line}: {text}.")
        if self.inputs:
            lines += ["Inputs:", *self._input_rows()]
        elif self.links and not self.stops:
            lines.append("No element of an array flows into it.")
        lines += [f"The chain stops on {line}, at {reason}." for line, reason in self.stops[:MOST_LINES]]
        return [*lines, *(f"Note: {note}" for note in self.notes)]

    def _which_run(self, link: Link) -> str:
        return f"{'one' if link.line in dict(self.origins) else 'last'} of {link.times:,}" * (link.times > 1)

    def _quoted(self, link: Link, width: int) -> Iterator[str]:
        thread = f"thread {position(link.thread, self.block_shape)}" * (link.thread != self.thread)
        runs = self._which_run(link)
        remark = ", ".join(filter(None, [link.line.file, runs and f"{runs} times", thread]))
        yield f"  {link.line.number:>{width}} | {link.line.text.strip()}" + f"    ({remark})" * bool(remark)
        reads = f"    with {', '.join(link.reads[:MOST_ELEMENTS])}" * bool(link.reads)
        if reads or not link.line.text.strip().startswith(link.filled):
            yield f"  {'':{width}} | {link.filled}{reads}"

    def _input_rows(self) -> Iterator[str]:
        by_array = defaultdict(list)
        for name, index in self.inputs:
            by_array[name].append(index)
        for name, indices in by_array.items():
            if len(indices) <= MOST_ELEMENTS:
                parts = ((f"{name}{list(each) or ''}", self.input_values[name, each]) for each in indices)
                texts = [" = ".join(filter(None, part)) for part in parts]
                yield from ("  " + ", ".join(texts[at : at + 3]) for at in range(0, len(texts), 3))
                continue
            lows, highs = np.min(indices, axis=0), np.max(indices, axis=0) + 1
            box = ", ".join(f"{low}:{high}" if high > low + 1 else str(low) for low, high in zip(lows, highs))
            is_filled = math.prod((highs - lows).tolist()) == len(indices)
            yield f"  {len(indices):,} elements{': all of' if is_filled else ', within'} {name}[{box}]"


def _index(shape: Index, flat: int) -> Index:
    return tuple(map(int, np.unravel_index(flat, shape))) if shape else ()
