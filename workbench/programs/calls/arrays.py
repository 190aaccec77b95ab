"""CUDA arrays, and the copies that can name one. An array is kept as plain rows of device memory."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...analysis.phrases import by
from ...simulator.memory.address_space import Allocation
from ..memory import origin_of
from ..runtime import Code, CudaError, Runtime
from .allocations import Extent, allocate, free
from .copies import Pitched, copy, copy_1d, stream_if_async
from .table import Address, Size, Unsigned, serves, unsupported

_LAYERED, _SURFACE, _GATHER = 1, 2, 8
# By the number of axes: the largest extents, and those of each of up to 2,048 layers.
_LARGEST = {1: (131072, 0, 0), 2: (131072, 65536, 0), 3: (16384, 16384, 16384)}
_LARGEST_LAYERED = (32768, 32768, 2048)
_FORMATS = "It needs 1, 2 or 4 channels, all of 8, 16 or 32 bits. For three, as in float3, use four."


class Format(NamedTuple):
    """cudaChannelFormatDesc"""

    bits: tuple[int, ...]
    kind: int

    def texel(self, runtime: Runtime) -> tuple[np.dtype, int]:
        """The type of a channel, and their number."""
        if self.kind > 3:
            raise unsupported(runtime, "a planar, compressed or packed channel format")
        size, count = self.bits[0], 4 - self.bits.count(0)
        is_even = count in (1, 2, 4) and self.bits[:count] == (size,) * count
        if not is_even or self.kind not in range(3) or size not in (8, 16, 32)[self.kind == 2 :]:
            raise CudaError(Code.InvalidChannelDescriptor, f"Its channels have {self.bits} bits. {_FORMATS}")
        return np.dtype(f"{'iuf'[self.kind]}{size // 8}"), count


@dataclass
class Array:
    allocation: Allocation
    format: Format
    extent: Extent  # in elements, with 0 for an axis that it lacks
    flags: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.extent.width, self.extent.height or 1, self.extent.depth or 1

    @property
    def pitch(self) -> int:
        return self.extent.width * self.allocation.itemsize

    def window(self, corner: tuple[int, int, int], extent: Extent) -> Pitched:
        """A box whose x and width are in bytes."""
        (x, y, z), (_, height, depth) = corner, self.shape
        if any(start + size > end for start, size, end in zip(corner, extent, (self.pitch, height, depth))):
            axes, name = 2 + (depth > 1 or extent.depth > 1 or z > 0), self.allocation.name
            has = f"{name} has {by((self.pitch, height, depth)[:axes])}"
            problem = f"It copies {by(extent[:axes])} bytes at {corner[:axes]}, but {has}."
            raise CudaError(Code.InvalidValue, problem, array=name)
        return Pitched(self.allocation.address + (z * height + y) * self.pitch + x, self.pitch, self.pitch, height)

    def address_at(self, x: int, y: int) -> int:
        return self.window((x, y, 0), Extent(0, 1, 1)).address


@serves("cudaMallocArray")
def create(runtime: Runtime, result: Address, channels: Address, width: Size, height: Size, flags: Unsigned) -> None:
    create_3d(runtime, result, channels, Extent(width, height, 0), flags)


@serves("cudaMalloc3DArray")
def create_3d(runtime: Runtime, result: Address, channels: Address, extent: Extent, flags: Unsigned) -> None:
    if flags & ~(_LAYERED | _SURFACE | _GATHER):
        raise unsupported(runtime, "a cubemap, or a sparse or graphics array")
    form = Format(runtime.get(channels, "4i"), *runtime.get(channels + 16, "i"))
    dtype, count = form.texel(runtime)
    largest = _LARGEST_LAYERED if flags & _LAYERED else _LARGEST[3 if extent.depth else 2 if extent.height else 1]
    if not extent.width or (not extent.depth if flags & _LAYERED else extent.depth and not extent.height):
        raise CudaError(Code.InvalidValue, f"Its extent, {by(extent)}, is 0 along an axis that it needs.")
    if any(size > most for size, most in zip(extent, largest)):
        raise CudaError(Code.InvalidValue, f"Its extent is {by(extent)} elements, and the most is {by(largest)}.")
    texel = dtype if count == 1 else np.dtype(f"V{count * dtype.itemsize}")
    size = texel.itemsize * extent.width * (extent.height or 1) * (extent.depth or 1)
    allocation = allocate(runtime, result, size, "device")
    assert allocation
    origin = origin_of(allocation)
    origin.dtype, origin.size_text, allocation.itemsize = texel, "", texel.itemsize
    runtime.hand_out(result, Array(allocation, form, extent, flags))


@serves("cudaFreeArray")
def destroy(runtime: Runtime, handle: Address) -> None:
    if handle:
        free(runtime, runtime.lookup(handle, Array).allocation.address)
        del runtime.objects[handle]


@serves("cudaGetChannelDesc")
def describe_channels(runtime: Runtime, result: Address, array: Array) -> None:
    runtime.put(result, "5i", *array.format.bits, array.format.kind)


@serves("cudaArrayGetInfo")
def describe(runtime: Runtime, channels: Address, extent: Address, flags: Address, array: Array) -> None:
    if channels:
        describe_channels(runtime, channels, array)
    if extent:
        runtime.put(extent, "3Q", *array.extent)
    if flags:
        runtime.put(flags, "I", array.flags)


@serves("cudaMemcpy2DToArray", "cudaMemcpy2DToArrayAsync")
def copy_in(
    runtime: Runtime, array: Array, x: Size, y: Size, source: Address, pitch: Size, width: Size, height: Size,
    direction: int, stream: Address,
) -> None:  # fmt: skip
    extent = Extent(width, height, 1)
    sides = array.window((x, y, 0), extent), Pitched(source, pitch, width, height)
    copy(runtime, *sides, extent, direction, stream_if_async(runtime, stream))


@serves("cudaMemcpy2DFromArray", "cudaMemcpy2DFromArrayAsync")
def copy_out(
    runtime: Runtime, to: Address, pitch: Size, array: Array, x: Size, y: Size, width: Size, height: Size,
    direction: int, stream: Address,
) -> None:  # fmt: skip
    extent = Extent(width, height, 1)
    sides = Pitched(to, pitch, width, height), array.window((x, y, 0), extent)
    copy(runtime, *sides, extent, direction, stream_if_async(runtime, stream))


@serves("cudaMemcpy2DArrayToArray")
def copy_between(
    runtime: Runtime, to: Array, to_x: Size, to_y: Size, source: Array, x: Size, y: Size, width: Size, height: Size,
    direction: int,
) -> None:  # fmt: skip
    extent = Extent(width, height, 1)
    copy(runtime, to.window((to_x, to_y, 0), extent), source.window((x, y, 0), extent), extent, direction, None)


@serves("cudaMemcpyToArray", "cudaMemcpyToArrayAsync")
def copy_run_in(
    runtime: Runtime, array: Array, x: Size, y: Size, source: Address, size: Size, direction: int, stream: Address
) -> None:
    copy_1d(runtime, array.address_at(x, y), source, size, direction, stream)


@serves("cudaMemcpyFromArray", "cudaMemcpyFromArrayAsync")
def copy_run_out(
    runtime: Runtime, to: Address, array: Array, x: Size, y: Size, size: Size, direction: int, stream: Address
) -> None:
    copy_1d(runtime, to, array.address_at(x, y), size, direction, stream)


@serves("cudaMemcpy3D", "cudaMemcpy3DAsync")
def copy_3d(runtime: Runtime, parameters: Address, stream: Address) -> None:
    """With an array on either side, the width counts its elements."""
    *words, width, height, depth, direction = runtime.get(parameters, "19Qi")
    arrays = [runtime.lookup(handle, Array) if handle else None for handle in (words[8], words[0])]
    item = max(array.allocation.itemsize if array else 1 for array in arrays)
    extent, sides = Extent(width * item, height, depth), []
    for array, (_, x, y, z, address, pitch, columns, rows) in zip(arrays, (words[8:], words[:8])):
        in_memory = Pitched(address + (z * rows + y) * pitch + x, pitch, columns, rows)
        sides.append(array.window((x * item, y, z), extent) if array else in_memory)
    copy(runtime, sides[0], sides[1], extent, direction, stream_if_async(runtime, stream))
