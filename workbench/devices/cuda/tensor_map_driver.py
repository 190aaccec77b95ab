"""The driver's `cuTensorMapEncodeTiled`, which CuPy does not wrap."""

import ctypes

from ...errors import ArgumentError
from ...simulator.tma_descriptors import Descriptor
from . import discovery

# CUtensorMapDataType. Only reductions look at the type, so any other goes as the unsigned integer of its size.
_DATA_TYPES = {
    "uint8": 0, "uint16": 1, "uint32": 2, "int32": 3, "uint64": 4, "int64": 5,
    "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9,
}  # fmt: skip
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_NO_INTERLEAVE, _PROMOTE_128_BYTES, _ZERO_FILL = 0, 2, 0
_SIZE, _ALIGNMENT = 128, 64


def encode_tiled(address: int, descriptor: Descriptor) -> bytes:
    """Encode a map over a device array, in the current context."""
    shape, box, rank = descriptor.shape, descriptor.box, len(descriptor.shape)
    storage = ctypes.create_string_buffer(_SIZE + _ALIGNMENT)
    start = -ctypes.addressof(storage) % _ALIGNMENT
    status = discovery.driver().cuTensorMapEncodeTiled(
        ctypes.byref(storage, start),
        _DATA_TYPES.get(descriptor.dtype, _DATA_TYPES[f"uint{8 * descriptor.itemsize}"]),
        rank,
        ctypes.c_void_p(address),
        (ctypes.c_uint64 * rank)(*reversed(shape)),
        (ctypes.c_uint64 * rank)(*reversed(descriptor.strides)),
        (ctypes.c_uint32 * rank)(*reversed(box)),
        (ctypes.c_uint32 * rank)(*[1] * rank),
        _NO_INTERLEAVE,
        _SWIZZLES[descriptor.swizzle],
        _PROMOTE_128_BYTES,
        _ZERO_FILL,
    )
    if status:
        name = ctypes.c_char_p()
        discovery.driver().cuGetErrorName(status, ctypes.byref(name))
        raise ArgumentError(
            f"tensor_map: the driver refused a box of {box} over an array of shape {shape}, with "
            f"{(name.value or b'an unknown error').decode()}. Tensor maps need a GPU of compute capability 9.0 or "
            'later; wb.use(backend="cpu") runs the kernel in the simulator.'
        )
    return storage.raw[start : start + _SIZE]
