"""`cuTensorMapEncodeTiled`, in the simulator's form of a tensor map."""

from ...arguments.tensor_maps import SWIZZLES, broken_rule
from ...c_types import dtype_named
from ...simulator.tma_descriptors import ADDRESS_BYTES, Descriptor
from ..runtime import Code, CudaError, Runtime
from .table import Address, Unsigned, serves, unsupported

# In the order of CUtensorMapDataType.
_DTYPES = (
    "uint8", "uint16", "uint32", "int32", "uint64", "int64", "float16", "float32", "float64", "bfloat16", "float32",
    "tfloat32", "tfloat32",
)  # fmt: skip
_PACKED, _MOST_SWIZZLES, _PROMOTIONS, _LONGEST_STEP = range(len(_DTYPES), 16), 7, 4, 8


@serves("cuTensorMapEncodeTiled")
def encode(
    runtime: Runtime, result: Address, kind: Unsigned, rank: Unsigned, address: Address, extents: Address,
    strides: Address, sides: Address, steps: Address, interleave: int, swizzle: Unsigned, promotion: int, fill: int,
) -> None:  # fmt: skip
    if not 1 <= rank <= 5:
        raise CudaError(Code.InvalidValue, f"Its rank is {rank}, and must be 1 to 5.")
    increments = {*runtime.get(steps, f"{rank}I")}
    if not 1 <= min(increments) <= max(increments) <= _LONGEST_STEP:
        raise CudaError(Code.InvalidValue, f"Each element stride must be 1 to {_LONGEST_STEP}. For a whole box, use 1.")
    if kind >= _PACKED.stop or swizzle >= _MOST_SWIZZLES or promotion not in range(_PROMOTIONS) or not strides:
        raise CudaError(
            Code.InvalidValue, "Its strides are null, or its type, swizzle or L2 promotion is no enumerator."
        )
    if kind in _PACKED or swizzle >= len(SWIZZLES) or interleave or fill or increments != {1}:
        raise unsupported(runtime, "a tensor map with packed elements, interleaving, element strides or a NaN fill")
    shape, box = runtime.get(extents, f"{rank}Q"), runtime.get(sides, f"{rank}I")
    pitches, itemsize = runtime.get(strides, f"{rank - 1}Q"), dtype_named(_DTYPES[kind].removeprefix("t")).itemsize
    if any(pitch % 16 for pitch in pitches):
        raise CudaError(Code.InvalidValue, f"Its strides, {pitches}, must be multiples of 16 bytes.")
    descriptor = Descriptor(_DTYPES[kind], itemsize, shape[::-1], box[::-1], SWIZZLES[swizzle], pitches[::-1])
    if rule := broken_rule(descriptor, address % 256):
        raise CudaError(Code.InvalidValue, f"With the outermost axis first: {rule}")
    runtime.child.write(result, address.to_bytes(ADDRESS_BYTES, "little") + descriptor.encode()[ADDRESS_BYTES:])
