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
    return Texture(array.allocation.address, dtype, channels, array.shape, array.pitch, array.geometry)


def _over_resource(runtime: Runtime, resource: Address) -> Texture:
    kind, address, *bits, number_kind, width, height, pitch = runtime.get(resource, "iQ5i3Q")
    if kind == _ARRAY:
        return _over_array(runtime, runtime.lookup(address, Array))
    if kind == _MIPMAPPED:
        raise unsupported(runtime, "a texture over a mipmapped array")
    if kind not in (_LINEAR, _PITCHED):
        raise CudaError(Code.InvalidValue, "Its cudaResourceDesc has no resType. Set that.")
    dtype, channels = Format(tuple(bits), number_kind).texel(runtime)
    size, allocation = dtype.itemsize * channels, runtime.memory.find(address)
    if not address or address % _ALIGNMENT:
        problem = f"a multiple of {_ALIGNMENT}, as an allocation's is" if allocation else "memory that CUDA allocated"
        raise CudaError(Code.InvalidValue, f"Its devPtr must be {problem}.")
    if kind == _LINEAR:
        width, height, pitch = width // size, 1, width
    elif pitch % _PITCH_ALIGNMENT:
        problem = f"Its pitch is {pitch:,} bytes, and must be a multiple of {_PITCH_ALIGNMENT}. Use cudaMallocPitch."
        raise CudaError(Code.InvalidValue, problem)
    doubts = {  # CUDA lets these through
        "has no elements. Set its size.": not width or not height,
        f"has rows of {width * size:,} bytes, but a pitch of {pitch:,}. Its width counts elements, and its pitch "
        "bytes.": pitch < width * size,
        f"covers only {pitch:,} bytes, and a fetch past those gives 0. If that is a count of elements, multiply by "
        "sizeof.": kind == _LINEAR and allocation and pitch < pitch * size == allocation.size,
    }
    if doubt := next(filter(doubts.get, doubts), None):
        runtime.report.note(f"The texture created on {runtime.site} {doubt}")
    return Texture(address, dtype, channels, (width or 1, height or 1, 1), pitch, "linear" if kind == _LINEAR else "2d")


@serves("cudaCreateTextureObject")
def create_texture(runtime: Runtime, result: Address, resource: Address, description: Address, view: Address) -> None:
    texture = _over_resource(runtime, resource)
    if not description:
        raise CudaError(Code.InvalidResourceHandle, "Its cudaTextureDesc is null. Pass one that is cleared.")
    *modes, filters, as_float, is_srgb = runtime.get(description, "6i")
    *border, is_normalised = runtime.get(description + 24, "4fi")
    if not {*modes} <= {*AddressMode} or filters not in (0, 1):
        raise CudaError(Code.InvalidValue, "Its cudaTextureDesc holds leftover bytes. Clear it with memset first.")
    if view or is_srgb:
        raise unsupported(runtime, "a texture with a resource view" if view else "an sRGB texture")
    is_integer = texture.dtype.kind != "f"
    if filters and is_integer and (not as_float or texture.dtype.itemsize == 4):
        fix = "Store floats, or read 8- or 16-bit integers with cudaReadModeNormalizedFloat."
        raise CudaError(Code.InvalidFilterSetting, "Linear filtering needs a texture that gives floats.", fix)
    if as_float == 1 and (not is_integer or texture.dtype.itemsize == 4):
        problem = f"cudaReadModeNormalizedFloat is for 8- and 16-bit integers, and its elements are {texture.dtype}."
        raise CudaError(Code.InvalidNormSetting, problem)
    texture = replace(texture, as_float=bool(as_float) and is_integer)
    if texture.geometry != "linear":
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
    """CUDA does not check the handle."""
    runtime.memory.textures.pop(handle, None)
