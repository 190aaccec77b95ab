"""How cp.reduce.async.bulk combines what it brings with what is there."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...c_types import dtype_named
from .elements import canonical_nans

DTYPES = {
    "u32": "uint32", "s32": "int32", "u64": "uint64", "s64": "int64", "b32": "uint32", "b64": "uint64",
    "f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64",
}  # fmt: skip

_ORDERED = ("uint32", "int32", "uint64", "int64", "float16", "bfloat16")
_BITWISE = ("uint32", "int32", "uint64")

# Each operation, and the dtypes that the hardware has it for.
OPERATIONS: dict[str, tuple[Callable[[np.ndarray, np.ndarray], np.ndarray], tuple[str, ...]]] = {
    "add": (np.add, ("uint32", "int32", "uint64", "float16", "bfloat16", "float32", "float64")),
    "min": (np.fmin, _ORDERED),
    "max": (np.fmax, _ORDERED),
    "inc": (lambda old, limit: np.where(old >= limit, 0, old + 1), ("uint32",)),
    "dec": (lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1), ("uint32",)),
    "and": (np.bitwise_and, _BITWISE),
    "or": (np.bitwise_or, _BITWISE),
    "xor": (np.bitwise_xor, _BITWISE),
}


@dataclass(frozen=True)
class Reduction:
    operation: str
    dtype: str

    @property
    def allowed_dtypes(self) -> tuple[str, ...]:
        return OPERATIONS[self.operation][1]

    def __call__(self, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """Combine two arrays of bytes."""
        dtype = dtype_named(self.dtype)
        with np.errstate(all="ignore"):
            result = OPERATIONS[self.operation][0](old.view(dtype), new.view(dtype))
            return canonical_nans(result).view(np.uint8)
