"""The driver's `cuTensorMapEncodeTiled`, which CuPy does not wrap."""

import ctypes
from collections.abc import Sequence
from math import prod

import numpy as np

from ...errors import ArgumentError
from . import discovery

# CUtensorMapDataType. Only reductions look at the type, so any other goes as the unsigned integer of its size.
_DATA_TYPES = {
    "uint8": 0, "uint16": 1, "uint32": 2, "int32": 3, "uint64": 4, "int64": 5,
    "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9,
}  # fmt: skip
_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_NO_INTERLEAVE, _PROMOTE_128_BYTES, _ZERO_FILL = 0, 2, 0
_SIZE, _ALIGNMENT = 128, 64


def encode_tiled(address: int, dtype: np.dtype, shape: Sequence[int], box: Sequence[int], swizzle: int) -> bytes:
    """Encode a map over a C-contiguous device array, in the current context. Axes are in NumPy's order."""
    rank = len(shape)
    strides = [dtype.itemsize * prod(shape[axis:]) for axis in range(rank - 1, 0, -1)]
    storage = ctypes.create_string_buffer(_SIZE + _ALIGNMENT)
    start = -ctypes.addressof(storage) % _ALIGNMENT
    status = discovery.driver().cuTensorMapEncodeTiled(
        ctypes.byref(storage, start),
        _DATA_TYPES.get(dtype.name, _DATA_TYPES[f"uint{8 * dtype.itemsize}"]),
        rank,
        ctypes.c_void_p(address),
        (ctypes.c_uint64 * rank)(*reversed(shape)),
        (ctypes.c_uint64 * rank)(*strides),
        (ctypes.c_uint32 * rank)(*reversed(box)),
        (ctypes.c_uint32 * rank)(*[1] * rank),
        _NO_INTERLEAVE,
        _SWIZZLES[swizzle],
        _PROMOTE_128_BYTES,
        _ZERO_FILL,
    )
    if status:
        name = ctypes.c_char_p()
        discovery.driver().cuGetErrorName(status, ctypes.byref(name))
        raise ArgumentError(
            f"tensor_map: the driver refused a box of {tuple(box)} over an array of shape {tuple(shape)}, with "
            f"{(name.value or b'an unknown error').decode()}. Tensor maps need a GPU of compute capability 9.0 or "
            'later; wb.use(backend="cpu") runs the kernel in the simulator.'
        )
    return storage.raw[start : start + _SIZE]
