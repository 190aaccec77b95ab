"""Copies and sets."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...analysis.phrases import counted
from ...simulator.memory.address_space import Allocation
from ..memory import history, origin_of
from ..ordering import READ, WRITE, Operation, Stream, Touch
from ..runtime import Code, CudaError, Runtime
from .allocations import Extent
from .device import require_device
from .kernels import Symbol
from .table import Address, Size, serves

HOST_TO_HOST, HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE, DEFAULT = range(5)
_DIRECTIONS = ("HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice")
# By a word of a call's name, which arguments are its destination and source. A 3D copy has neither.
_POINTERS = {"ToArray": (0, 3), "2D": (0, 2), "Peer": (0, 2), "Vector": (4, 2), "Matrix": (5, 3), "3D": (9, 9)}


class Pitched(NamedTuple):
    address: Address
    pitch: Size
    width: Size
    height: Size


class Span(NamedTuple):
    """Rows of bytes, in an allocation or else in ordinary host memory."""

    name: str
    allocation: Allocation | None
    starts: list[int]  # addresses
    width: int

    @property
    def kind(self) -> str:
        return origin_of(self.allocation).kind if self.allocation else "pageable"

    @property
    def is_on_device(self) -> bool:
        return self.kind in ("device", "variable")

    def rows(self) -> Iterator[slice]:
        base = self.allocation.address if self.allocation else 0
        return (slice(start - base, start - base + self.width) for start in self.starts)

    def touch(self, runtime: Runtime, operation: Operation, bits: int) -> None:
        if self.allocation:
            edges = np.array([(row.start, row.stop) for row in self.rows()]).ravel()
            runtime.touch(self.allocation, Touch(operation, edges, np.resize([bits, 0], len(edges) - 1)))

    def load(self, runtime: Runtime, row: slice) -> np.ndarray:
        if self.allocation and self.kind != "registered":
            return self.allocation.data[row]
        data = np.empty(self.width, np.uint8)
        runtime.child.read_into(row.start + (self.allocation.address if self.allocation else 0), data)
        return data

    def store(self, runtime: Runtime, row: slice, data: np.ndarray, written: np.ndarray | bool = True) -> None:
        if self.allocation and self.kind != "registered":
            self.allocation.data[row] = data
            self.allocation.mark_written(row.start, row.stop, written if self.kind == "device" else True)
            origin_of(self.allocation).filled = runtime.site, self.width * len(self.starts)
        else:
            runtime.child.write(row.start + (self.allocation.address if self.allocation else 0), data)


def span_at(runtime: Runtime, at: Pitched, extent: Extent, text: str, verb: str) -> Span:
    """The bytes that a call `verb`s, which must lie within one allocation if they start in one."""
    axes = ("rows", "bytes", "pitch", extent.width, at.pitch), ("slices", "rows", "ysize", extent.height, at.height)
    for (parts, unit, field, needed, given), count in zip(axes, extent[1:]):
        if needed > given and (given or count > 1):
            code = Code.InvalidPitchValue if count > 1 and verb != "sets" else Code.InvalidValue
            raise CudaError(code, f"Its {parts} have {needed:,} {unit}, but a {field} of {given:,}.")
    reach = ((extent.depth - 1) * at.height + extent.height - 1) * at.pitch + extent.width
    allocation = runtime.memory.nearest(at.address)
    name = allocation.name if allocation else text or "host memory"
    if allocation:
        offset = at.address - allocation.address
        if allocation.is_freed:
            raise CudaError(Code.InvalidValue, f"It {verb} {name} after it was freed.", history(allocation), array=name)
        if offset < 0 or offset + reach > allocation.size:
            problem = f"It {verb} {counted(reach, 'byte')} of {name}" + f" from byte {offset:,}" * bool(offset)
            problem += ", which is more than it has." if 0 <= offset < allocation.size else ", which is outside it."
            hint = "Its size looks like a count of elements, but it must be bytes: multiply by sizeof."
            hint *= reach == allocation.size * allocation.itemsize and not offset
            raise CudaError(Code.InvalidValue, problem, history(allocation), hint, array=name)
    elif not (runtime.child.has(at.address) and runtime.child.has((at.address + reach - 1) % 2**64)):
        problem = f"has fewer than {counted(reach, 'byte')}" if runtime.child.has(at.address) else "points to nothing"
        if at.address in runtime.objects:
            problem = "is a handle, and no pointer. For a cudaArray_t, use cudaMemcpy2DToArray or FromArray"
        raise CudaError(Code.InvalidValue, f"It {verb} {name}, which {problem if at.address else 'is null'}.")
    rows = (layer * at.height + row for layer in range(extent.depth) for row in range(extent.height))
    return Span(name, allocation, [at.address + row * at.pitch for row in rows], extent.width)


def copy(runtime: Runtime, to: Pitched, source: Pitched, extent: Extent, direction: int, stream: Stream | None) -> None:
    """With no stream, it is a synchronous copy."""
    if not 0 <= direction <= DEFAULT:
        raise CudaError(Code.InvalidMemcpyDirection, f"{direction} is not a direction. Use cudaMemcpyDefault.")
    if 0 in extent:
        return
    positions = next((each for word, each in _POINTERS.items() if word in runtime.site.callee), (0, 1))
    texts = [runtime.site.argument(position) for position in positions]
    target = span_at(runtime, to, extent, texts[0], "writes")
    origin = span_at(runtime, source, extent, texts[1], "reads")
    for side, is_said_to_be_device in ((target, direction in (1, 3)), (origin, direction in (2, 3))):
        if is_said_to_be_device and side.allocation is None:
            actual = _DIRECTIONS[2 * bool(origin.allocation) + bool(target.allocation)]
            fix = f"The destination comes first. From {origin.name} to {target.name} is cudaMemcpy{actual}."
            if not (origin.allocation or target.allocation):
                fix = "Pass the pointer that cudaMalloc gave, with no &. For a variable, use cudaMemcpyToSymbol."
            problem = f"It says cudaMemcpy{_DIRECTIONS[direction]}, but {side.name} is host memory."
            raise CudaError(Code.InvalidValue, problem, fix, array=target.name)

    def work(stream: Stream) -> None:
        size = extent.width * len(target.starts)
        operation = runtime.begin(stream, "copy", f"{origin.name} → {target.name}", "the copy", size)
        if any(side.allocation and side.allocation.is_freed for side in (origin, target)):
            raise CudaError(Code.InvalidValue, "The graph copies memory that has been freed.")
        origin.touch(runtime, operation, READ)
        target.touch(runtime, operation, WRITE)
        for to_row, row in zip(target.rows(), origin.rows()):
            flags = origin.allocation.written_flags if origin.allocation else None
            target.store(runtime, to_row, origin.load(runtime, row), True if flags is None else flags[row].copy())

    queue = stream or runtime.lookup(0, Stream)
    runtime.submit(queue, work)
    # Even an asynchronous copy to pageable memory is complete when it returns. One within the device never is.
    waits = target.allocation is None if stream else not (target.is_on_device and origin.is_on_device)
    if waits and queue not in runtime.captures:
        runtime.wait_for(queue, "the copy")


def stream_if_async(runtime: Runtime, handle: int) -> Stream | None:
    """Each function here has an Async twin, which takes a stream as well."""
    return runtime.lookup(handle, Stream) if "Async" in runtime.request.name else None


@serves("cudaMemcpy", "cudaMemcpyAsync")
def copy_1d(runtime: Runtime, to: Address, source: Address, size: Size, direction: int, stream: Address) -> None:
    copy_2d(runtime, to, size, source, size, size, 1, direction, stream)


@serves("cudaMemcpyPeer", "cudaMemcpyPeerAsync")
def copy_peer(
    runtime: Runtime, to: Address, to_device: int, source: Address, device: int, size: Size, stream: Address
) -> None:
    require_device(runtime, to_device or device)
    copy_1d(runtime, to, source, size, DEVICE_TO_DEVICE, stream)


@serves("cudaMemcpy2D", "cudaMemcpy2DAsync")
def copy_2d(
    runtime: Runtime, to: Address, to_pitch: Size, source: Address, pitch: Size, width: Size, height: Size,
    direction: int, stream: Address,
) -> None:  # fmt: skip
    sides = Pitched(to, to_pitch, width, height), Pitched(source, pitch, width, height)
    copy(runtime, *sides, Extent(width, height, 1), direction, stream_if_async(runtime, stream))


@serves("cudaMemset", "cudaMemsetAsync")
def set_1d(runtime: Runtime, address: Address, value: int, size: Size, stream: Address) -> None:
    set_2d(runtime, address, size, value, size, 1, stream)


@serves("cudaMemset2D", "cudaMemset2DAsync")
def set_2d(runtime: Runtime, at: Address, pitch: Size, value: int, width: Size, height: Size, stream: Address) -> None:
    set_3d(runtime, Pitched(at, pitch * (height > 1), width, height), value, Extent(width, height, 1), stream)


@serves("cudaMemset3D", "cudaMemset3DAsync")
def set_3d(runtime: Runtime, at: Pitched, value: int, extent: Extent, stream: Address) -> None:
    queue = runtime.lookup(stream if "Async" in runtime.request.name else 0, Stream)
    if 0 in extent:
        return
    target = span_at(runtime, at, extent, runtime.site.argument(0), "sets")
    if target.allocation is None:
        raise CudaError(Code.InvalidValue, f"{target.name} is host memory. Use memset for that.")

    def work(stream: Stream) -> None:
        operation = runtime.begin(stream, "set", target.name, "the memset", extent.width * len(target.starts))
        target.touch(runtime, operation, WRITE)
        for row in target.rows():
            target.store(runtime, row, np.full(extent.width, value & 255, np.uint8))

    runtime.submit(queue, work)
    if "Async" not in runtime.request.name and not target.is_on_device:
        runtime.wait_for(queue, "the memset")


def _variable(runtime: Runtime, address: int, direction: int = DEFAULT, allowed: int = DEFAULT) -> Allocation:
    if not isinstance(symbol := runtime.objects.get(address), Symbol):
        raise CudaError(Code.InvalidSymbol, "That is no __device__ or __constant__ variable. Pass its name, with no &.")
    if direction not in (allowed, DEVICE_TO_DEVICE, DEFAULT):
        raise CudaError(Code.InvalidMemcpyDirection, f"Its direction should be cudaMemcpy{_DIRECTIONS[allowed]}.")
    return symbol.allocation


@serves("cudaMemcpyToSymbol", "cudaMemcpyToSymbolAsync")
def to_symbol(
    runtime: Runtime, symbol: Address, source: Address, size: Size, offset: Size, direction: int, stream: Address
) -> None:
    copy_1d(
        runtime, _variable(runtime, symbol, direction, HOST_TO_DEVICE).address + offset, source, size, direction, stream
    )


@serves("cudaMemcpyFromSymbol", "cudaMemcpyFromSymbolAsync")
def from_symbol(
    runtime: Runtime, to: Address, symbol: Address, size: Size, offset: Size, direction: int, stream: Address
) -> None:
    copy_1d(
        runtime, to, _variable(runtime, symbol, direction, DEVICE_TO_HOST).address + offset, size, direction, stream
    )


@serves("cudaGetSymbolAddress")
def symbol_address(runtime: Runtime, result: Address, symbol: Address) -> None:
    runtime.put(result, "Q", _variable(runtime, symbol).address)


@serves("cudaGetSymbolSize")
def symbol_size(runtime: Runtime, result: Address, symbol: Address) -> None:
    runtime.put(result, "Q", _variable(runtime, symbol).size)
