"""`cuTensorMapEncodeTiled`, in the simulator's form of a tensor map."""

import ml_dtypes
import numpy as np

from ...arguments.tensor_maps import SWIZZLES, broken_rule
from ...simulator.tma_descriptors import ADDRESS_BYTES, Descriptor
from ..runtime import Code, CudaError, Runtime
from .table import Address, Unsigned, serves, unsupported

# In the order of CUtensorMapDataType.
_DTYPES = [*map(np.dtype, ["u1", "u2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", ml_dtypes.bfloat16, "f4", "f4", "f4"])]


@serves("cuTensorMapEncodeTiled")
def encode(
    runtime: Runtime, result: Address, kind: Unsigned, rank: Unsigned, address: Address, extents: Address,
    strides: Address, sides: Address, steps: Address, interleave: int, swizzle: Unsigned, promotion: int, fill: int,
) -> None:  # fmt: skip
    if not 1 <= rank <= 5:
        raise CudaError(Code.InvalidValue, f"Its rank is {rank}, and must be 1 to 5.")
    if (
        kind >= len(_DTYPES)
        or swizzle >= len(SWIZZLES)
        or interleave
        or fill
        or {*runtime.get(steps, f"{rank}I")} != {1}
    ):
        raise unsupported(runtime, "a tensor map with packed elements, interleaving, element strides or a NaN fill")
    dtype, shape, box = _DTYPES[kind], runtime.get(extents, f"{rank}Q"), runtime.get(sides, f"{rank}I")
    pitches = runtime.get(strides, f"{rank - 1}Q")
    if any(pitch % 16 for pitch in pitches):
        raise CudaError(Code.InvalidValue, f"Its strides, {pitches}, must be multiples of 16 bytes.")
    descriptor = Descriptor(dtype.name, dtype.itemsize, shape[::-1], box[::-1], SWIZZLES[swizzle], pitches[::-1])
    if rule := broken_rule(descriptor, address % 256):
        raise CudaError(Code.InvalidValue, f"With the outermost axis first: {rule}")
    runtime.child.write(result, address.to_bytes(ADDRESS_BYTES, "little") + descriptor.encode()[ADDRESS_BYTES:])
