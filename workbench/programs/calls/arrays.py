"""CUDA arrays, and the copies that can name one. An array is kept as plain rows of device memory."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...analysis.phrases import by
from ...simulator.memory.address_space import Allocation
from ..memory import origin_of
from ..runtime import Code, CudaError, Runtime
from .allocations import Extent, allocate, free
from .copies import DEFAULT, DEVICE_TO_DEVICE, DEVICE_TO_HOST, HOST_TO_DEVICE, Pitched, copy, copy_1d, stream_if_async
from .device import EXTENTS
from .table import Address, Size, Unsigned, serves, unsupported

_LAYERED, _SURFACE, _GATHER = 1, 2, 8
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
    def geometry(self) -> str:
        """As PTX spells it: "2d", or with layers "a2d"."""
        return "a" * (self.flags & _LAYERED) + f"{_axes(self.extent, self.flags)}d"

    @property
    def pitch(self) -> int:
        return self.extent.width * self.allocation.itemsize

    def window(self, corner: tuple[int, int, int], extent: Extent, unit: int = 1) -> Pitched:
        """A box whose x and width are in bytes, which the program gave in this unit."""
        (x, y, z), (_, height, depth) = corner, self.shape
        if all(extent) and any(
            start + size > end for start, size, end in zip(corner, extent, (self.pitch, height, depth))
        ):
            axes, name = 2 + (depth > 1 or extent.depth > 1 or z > 0), self.allocation.name
            has = f"{name} has {by((self.pitch, height, depth)[:axes])}"
            problem = f"It copies {by(extent[:axes])} bytes at {corner[:axes]}, but {has}."
            hint = "With an array, its width counts elements, and not bytes."
            raise CudaError(Code.InvalidValue, problem, hint * (unit > 1 and x + extent.width > self.pitch), array=name)
        return Pitched(self.allocation.address + (z * height + y) * self.pitch + x, self.pitch, self.pitch, height)

    def address_at(self, x: int, y: int) -> int:
        return self.window((x, y, 0), Extent(1, 1, 1)).address


def _axes(extent: Extent, flags: int) -> int:
    return 3 if extent.depth and not flags & _LAYERED else 2 if extent.height else 1


def _check_extent(extent: Extent, flags: int) -> None:
    if not extent.width or (not extent.depth if flags & _LAYERED else extent.depth and not extent.height):
        raise CudaError(Code.InvalidValue, f"Its extent, {by(extent)}, is 0 along an axis that it needs.")
    field = "maxSurface" if flags & _SURFACE and not flags & _GATHER else "maxTexture"
    field += f"{_axes(extent, flags)}D" + "Layered" * (flags & _LAYERED) + "Gather" * bool(flags & _GATHER)
    if field not in EXTENTS:
        raise CudaError(Code.InvalidValue, "cudaArrayTextureGather is only for a 2D array with no layers.")
    sizes, largest = np.array([*filter(None, extent)]), np.atleast_1d(EXTENTS[field])
    if any(sizes > largest) and any(sizes > EXTENTS.get(f"{field}Alt", 0)):
        raise CudaError(Code.InvalidValue, f"Its extent is {by(sizes)} elements, and the most is {by(largest)}.")


@serves("cudaMallocArray")
def create(runtime: Runtime, result: Address, channels: Address, width: Size, height: Size, flags: Unsigned) -> None:
    create_3d(runtime, result, channels, Extent(width, height, 0), flags)


@serves("cudaMalloc3DArray")
def create_3d(runtime: Runtime, result: Address, channels: Address, extent: Extent, flags: Unsigned) -> None:
    if flags & ~(_LAYERED | _SURFACE | _GATHER):
        raise unsupported(runtime, "a cubemap, or a sparse or graphics array")
    form = Format(runtime.get(channels, "4i"), *runtime.get(channels + 16, "i"))
    dtype, count = form.texel(runtime)
    _check_extent(extent, flags)
    texel = dtype if count == 1 else np.dtype(f"V{count * dtype.itemsize}")
    size = texel.itemsize * extent.width * (extent.height or 1) * (extent.depth or 1)
    allocation = allocate(runtime, result, size, "device")
    assert allocation
    origin = origin_of(allocation)
    origin.dtype, origin.size_text, allocation.itemsize = texel, "", texel.itemsize
    origin.shape = tuple(filter(None, reversed(extent)))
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


def _check_direction(direction: int, *allowed: int, code: Code = Code.InvalidMemcpyDirection) -> None:
    if direction in range(DEFAULT) and direction not in (DEVICE_TO_DEVICE, *allowed):
        raise CudaError(code, "Its direction takes a CUDA array for host memory, but an array is on the device.")


@serves("cudaMemcpy2DToArray", "cudaMemcpy2DToArrayAsync")
def copy_in(
    runtime: Runtime, array: Array, x: Size, y: Size, source: Address, pitch: Size, width: Size, height: Size,
    direction: int, stream: Address,
) -> None:  # fmt: skip
    _check_direction(direction, HOST_TO_DEVICE)
    extent = Extent(width, height, 1)
    sides = array.window((x, y, 0), extent), Pitched(source, pitch, width, height)
    copy(runtime, *sides, extent, direction, stream_if_async(runtime, stream))


@serves("cudaMemcpy2DFromArray", "cudaMemcpy2DFromArrayAsync")
def copy_out(
    runtime: Runtime, to: Address, pitch: Size, array: Array, x: Size, y: Size, width: Size, height: Size,
    direction: int, stream: Address,
) -> None:  # fmt: skip
    _check_direction(direction, DEVICE_TO_HOST)
    extent = Extent(width, height, 1)
    sides = Pitched(to, pitch, width, height), array.window((x, y, 0), extent)
    copy(runtime, *sides, extent, direction, stream_if_async(runtime, stream))


@serves("cudaMemcpy2DArrayToArray")
def copy_between(
    runtime: Runtime, to: Array, to_x: Size, to_y: Size, source: Array, x: Size, y: Size, width: Size, height: Size,
    direction: int,
) -> None:  # fmt: skip
    _check_direction(direction)
    extent = Extent(width, height, 1)
    copy(runtime, to.window((to_x, to_y, 0), extent), source.window((x, y, 0), extent), extent, direction, None)


@serves("cudaMemcpyToArray", "cudaMemcpyToArrayAsync")
def copy_run_in(
    runtime: Runtime, array: Array, x: Size, y: Size, source: Address, size: Size, direction: int, stream: Address
) -> None:
    _check_direction(direction, HOST_TO_DEVICE)
    copy_1d(runtime, array.address_at(x, y), source, size, direction, stream)


@serves("cudaMemcpyFromArray", "cudaMemcpyFromArrayAsync")
def copy_run_out(
    runtime: Runtime, to: Address, array: Array, x: Size, y: Size, size: Size, direction: int, stream: Address
) -> None:
    _check_direction(direction, DEVICE_TO_HOST)
    copy_1d(runtime, to, array.address_at(x, y), size, direction, stream)


@serves("cudaMemcpyArrayToArray")
def copy_run_between(
    runtime: Runtime, to: Array, to_x: Size, to_y: Size, source: Array, x: Size, y: Size, size: Size, direction: int
) -> None:
    _check_direction(direction)
    copy_1d(runtime, to.address_at(to_x, to_y), source.address_at(x, y), size, direction, 0)


@serves("cudaMemcpy3D", "cudaMemcpy3DAsync")
def copy_3d(runtime: Runtime, parameters: Address, stream: Address) -> None:
    """With an array on either side, the width and the x of both positions count its elements."""
    *words, width, height, depth, direction = runtime.get(parameters, "19Qi")
    if 0 in (width, height, depth):
        runtime.report.note(f"The copy on {runtime.site} does nothing, as its extent is {width} x {height} x {depth}.")
        return
    arrays = [runtime.lookup(handle, Array) if handle else None for handle in (words[8], words[0])]
    item, *others = {array.allocation.itemsize for array in arrays if array} or {1}
    if others:
        raise CudaError(Code.InvalidValue, "Its two arrays have elements of different sizes.")
    if arrays[1]:
        _check_direction(direction, DEVICE_TO_HOST, code=Code.InvalidValue)
    extent, sides = Extent(width * item, height, depth), []
    for side, array, fields in zip(("dst", "src"), arrays, (words[8:], words[:8])):
        _, x, y, z, address, pitch, columns, rows = fields
        if bool(array) == bool(address):
            raise CudaError(Code.InvalidValue, f"Set one of {side}Array and {side}Ptr, and clear the other.")
        if array:
            sides.append(array.window((x * item, y, z), extent, item))
        elif ((x or any(arrays)) and (x + width) * item > pitch) or (y and 0 < rows < y + height):
            box = f"{extent.width:,} bytes of {height:,} rows at {x * item, y}"
            raise CudaError(Code.InvalidValue, f"It copies {box}, but {side}Ptr has {rows:,} rows of {pitch:,} bytes.")
        else:
            sides.append(Pitched(address + (z * rows + y) * pitch + x * item, pitch, columns, rows))
    copy(runtime, sides[0], sides[1], extent, direction, stream_if_async(runtime, stream))
