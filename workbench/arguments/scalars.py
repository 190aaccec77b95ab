"""Python's numbers as the bytes of a C scalar, if they fit."""

import cmath
import struct
import sys
from dataclasses import replace
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from numbers import Integral, Number
from typing import Any

import numpy as np

from ..c_types import Scalar, limits_of
from ..errors import ArgumentError
from .arrays import ElementPointer

# `struct` refuses a value that does not fit these, as `scalar_bytes` does.
STRUCT_FORMATS = {
    "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I", "int64": "q", "uint64": "Q",
    "float16": "e", "float32": "f", "float64": "d",
}  # fmt: skip


def number_of(value: Any) -> int | float | complex | None:
    """The Python number that `value` stands for: it may be NumPy's, an enum, or an array with no dimensions."""
    if isinstance(value, Enum):
        value = value.value
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, Integral) or (isinstance(value, Fraction) and abs(value) > sys.float_info.max):
        return int(value)
    if isinstance(value, complex | np.complexfloating):
        return complex(value)
    return float(value) if isinstance(value, Number | Decimal) else None  # type: ignore[arg-type]


def describe(value: Any) -> str:
    """What a wrong argument is, to follow "but it was given"."""
    if value is None:
        return "None"
    if getattr(value, "ndim", 0):
        return f"an array of shape {tuple(value.shape)}"
    if (number := number_of(value)) is not None:
        return f"the number {_shown(number)}"
    if isinstance(value, np.void):
        return "a structured scalar" if value.dtype.names else f"{value.itemsize} raw bytes"
    kind = "wb.pointer" if isinstance(value, ElementPointer) else type(value).__name__
    return f"{'an' if kind[0] in 'aeiouAEIOU' else 'a'} {kind}"


def scalar_bytes(name: str, ctype: Scalar, value: Any, width: int | None = None) -> bytes:
    """`value` as a `ctype`. `width` is the number of bits, for a bit-field."""
    if type(value) in (int, float) and width is None and ctype.dtype_name in STRUCT_FORMATS:
        try:
            return struct.pack("<" + STRUCT_FORMATS[ctype.dtype_name], value)
        except (struct.error, OverflowError):
            pass  # the rest converts it, or says why not
    number = _named_number(ctype, value) if isinstance(value, str | bytes) else number_of(value)
    if number is None:
        choices = ", ".join(enumerator for enumerator, _ in ctype.enumerators[:8])
        wanted = f"a number, or one of the names {choices}" if choices else "one number"
        raise ArgumentError(f"{name} is `{ctype}`, but it was given {describe(value)}. Pass {wanted}.")
    dtype = ctype.dtype
    is_exact = isinstance(value, Fraction) or (isinstance(value, Decimal) and value.is_finite())
    given = value if is_exact else number  # `number` may have lost digits, or overflowed
    if isinstance(number, complex) and dtype.kind != "c":
        raise ArgumentError(f"{name} is `{ctype}`, but {number} is complex. Pass its .real.")
    if ctype.name.endswith("char") and not isinstance(value, np.uint8):
        ctype = replace(ctype, any_sign=False)  # a byte may have either sign, but the number 200 would arrive as -56
    if dtype.kind in "biu":
        return _integer_bytes(name, ctype, given.real, width)
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            converted = np.array(float(number) if isinstance(number, int) else number).astype(dtype)
        fits = cmath.isfinite(converted.item()) or not (is_exact or cmath.isfinite(number))
    except OverflowError:
        fits = False
    if not fits:
        raise ArgumentError(
            f"{name} is `{ctype}`, and {_shown(given)} does not fit: the largest is "
            f"{float(limits_of(dtype).max):.5g}. Pass a smaller value, or use a wider type."
        )
    return converted.tobytes()


def _named_number(ctype: Scalar, text: str | bytes) -> int | None:
    if ctype.size == 1 and not ctype.enumerators and len(text) == 1 and text.isascii():
        return ord(text)
    return dict(ctype.enumerators).get(text) if isinstance(text, str) else None


def _integer_bytes(name: str, ctype: Scalar, number: float | Fraction | Decimal, width: int | None) -> bytes:
    kind = ctype.dtype.kind
    bits = 1 if kind == "b" else width or 8 * ctype.size
    low = -(1 << (bits - 1)) if kind == "i" or ctype.any_sign else 0
    high = (1 << (bits - 1 if kind == "i" and not ctype.any_sign else bits)) - 1
    is_in_range = low <= number <= high
    # The range comes first, since int() of a huge Decimal is very slow.
    has_fraction = not number.is_integer() if isinstance(number, float) else is_in_range and number != int(number)
    if has_fraction:
        raise ArgumentError(f"{name} is `{ctype}`, but {number} is not a whole number. Pass an int (// divides ints).")
    if not is_in_range:
        remedy = "Pass True or False" if kind == "b" else "Pass a value in that range, or use another type"
        raise ArgumentError(
            f"{name} is `{ctype}`, and {_shown(number)} does not fit: it holds {low:,} to {high:,}. {remedy}."
        )
    return (int(number) % (1 << bits)).to_bytes(ctype.size, "little")


def _shown(number: complex | Fraction | Decimal) -> str:
    is_long = isinstance(number, int | Fraction) and int(number).bit_length() > 128
    return f"{Decimal(int(number.real)):.3e}" if is_long else str(number)
