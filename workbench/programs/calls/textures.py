"""Texture and surface objects."""

from dataclasses import replace

from ...simulator.textures import AddressMode, Texture
from ..runtime import Code, CudaError, Runtime
from .arrays import Array, Format
from .table import Address, serves, unsupported

_ARRAY, _MIPMAPPED, _LINEAR, _PITCHED = range(4)
_ALIGNMENT, _PITCH_ALIGNMENT = 512, 32


def _over_array(runtime: Runtime, array: Array) -> Texture:
    dtype, channels = array.format.texel(runtime)
    return Texture(array.allocation.address, dtype, channels, array.shape, array.pitch)


def _over_resource(runtime: Runtime, resource: Address) -> Texture:
    kind, address, *bits, number_kind, width, height, pitch = runtime.get(resource, "iQ5i3Q")
    if kind == _ARRAY:
        return _over_array(runtime, runtime.lookup(address, Array))
    if kind not in (_LINEAR, _PITCHED):
        raise unsupported(runtime, "a texture over a mipmapped array")
    dtype, channels = Format(tuple(bits), number_kind).texel(runtime)
    size = dtype.itemsize * channels
    if kind == _LINEAR:
        width, height, pitch = width // size, 1, width
    elif pitch % _PITCH_ALIGNMENT or pitch < width * size:
        rule = f"a multiple of {_PITCH_ALIGNMENT} that holds a row of {width * size:,}"
        raise CudaError(Code.InvalidValue, f"Its pitch is {pitch:,} bytes, and must be {rule}. Use cudaMallocPitch.")
    if not (allocation := runtime.memory.find(address)) or allocation.is_freed:
        raise CudaError(Code.InvalidValue, "Its devPtr is not memory that CUDA gave the program, or has been freed.")
    if address % _ALIGNMENT:
        raise CudaError(Code.InvalidValue, f"Its devPtr must be a multiple of {_ALIGNMENT}, as an allocation's is.")
    if not width or not height:
        raise CudaError(Code.InvalidValue, "Its resource has no elements. Set its size.")
    return Texture(address, dtype, channels, (width, height, 1), pitch, is_linear_memory=kind == _LINEAR)


@serves("cudaCreateTextureObject")
def create_texture(runtime: Runtime, result: Address, resource: Address, description: Address, view: Address) -> None:
    texture = _over_resource(runtime, resource)
    *modes, filters, as_float, is_srgb = runtime.get(description, "6i")
    *border, is_normalised = runtime.get(description + 24, "4fi")
    if view or is_srgb:
        raise unsupported(runtime, "a texture with a resource view" if view else "an sRGB texture")
    if not {*modes} <= {*AddressMode} or not {filters, as_float} <= {0, 1}:
        raise CudaError(Code.InvalidValue, "Its cudaTextureDesc holds leftover bytes. Clear it with memset first.")
    is_integer = texture.dtype.kind != "f"
    if as_float and (not is_integer or texture.dtype.itemsize == 4):
        problem = f"cudaReadModeNormalizedFloat is for 8- and 16-bit integers, and its elements are {texture.dtype}."
        raise CudaError(Code.InvalidNormSetting, problem)
    if filters and is_integer and not as_float:
        fix = "Store floats, or read 8- or 16-bit integers with cudaReadModeNormalizedFloat."
        raise CudaError(Code.InvalidFilterSetting, "Linear filtering needs a texture that gives floats.", fix)
    texture = replace(texture, as_float=bool(as_float))
    if not texture.is_linear_memory:
        texture = replace(texture, modes=tuple(map(AddressMode, modes)), border=tuple(border))
        texture = replace(texture, filters=bool(filters), is_normalised=bool(is_normalised))
    runtime.memory.textures[runtime.hand_out(result, texture)] = texture


@serves("cudaCreateSurfaceObject")
def create_surface(runtime: Runtime, result: Address, resource: Address) -> None:
    kind, handle = runtime.get(resource, "iQ")
    if kind != _ARRAY:
        raise CudaError(Code.InvalidValue, "A surface needs a CUDA array. Make one with cudaMallocArray.")
    surface = replace(_over_array(runtime, runtime.lookup(handle, Array)), kind="surface")
    runtime.memory.textures[runtime.hand_out(result, surface)] = surface


@serves("cudaDestroyTextureObject", "cudaDestroySurfaceObject")
def destroy(runtime: Runtime, handle: Address) -> None:
    if handle:
        runtime.lookup(handle, Texture)
        del runtime.objects[handle], runtime.memory.textures[handle]
