"""The types of matrix elements, and how they pack into registers and memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...c_types import dtype_named


@dataclass(frozen=True)
class Element:
    name: str
    bits: int
    dtype_name: str  # it holds one element; those under a byte take a whole one

    @cached_property
    def dtype(self) -> type:
        return dtype_named(self.dtype_name).type

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype_name

    @property
    def word(self) -> type:
        """The type of the registers that hold it."""
        return np.uint64 if self.bits == 64 else np.uint32

    @property
    def per_register(self) -> int:
        return max(1, 32 // self.bits)

    def unpack(self, raw: np.ndarray) -> np.ndarray:
        """The numbers in an array of bytes or words, as float64. The last axis changes length."""
        data: np.ndarray = np.ascontiguousarray(raw).view(np.uint8)
        if self.bits < 8:  # lift each field to the top of its byte, then shift it down with its sign
            lifted = data[..., None] << np.arange(8 - self.bits, -1, -self.bits, dtype=np.uint8)
            data = (lifted.view(self.dtype) >> (8 - self.bits)).reshape(*data.shape[:-1], -1)
        elif self.name == "tf32":
            data = data.view(np.uint32) & np.uint32(0xFFFFE000)
        with np.errstate(invalid="ignore"):
            return data.view(self.dtype).astype(np.float64)


def canonical_nans(values: np.ndarray) -> np.ndarray:
    """Give each NaN of up to 32 bits the one pattern that a GPU computes, in place."""
    if values.itemsize <= 4:
        values.view(f"i{values.itemsize}")[values != values] = 2 ** (8 * values.itemsize - 1) - 1
    return values


ELEMENTS = {
    element.name: element
    for element in (
        Element("f64", 64, "float64"),
        Element("f32", 32, "float32"),
        Element("tf32", 32, "float32"),
        Element("f16", 16, "float16"),
        Element("bf16", 16, "bfloat16"),
        Element("e4m3", 8, "float8_e4m3fn"),
        Element("e5m2", 8, "float8_e5m2"),
        Element("s32", 32, "int32"),
        Element("s8", 8, "int8"),
        Element("u8", 8, "uint8"),
        Element("s4", 4, "int8"),
        Element("u4", 4, "uint8"),
        Element("b1", 1, "uint8"),
    )
}
ACCUMULATORS = ("f16", "f32", "f64", "s32")
