"""Which arrays a pointer takes."""

import re
from collections.abc import Iterator
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np

from ..c_types import Array, CType, Pointer, Scalar, Struct, dtype_of, leaves, shape_of, sole_scalar
from ..errors import ArgumentError
from .arrays import ArrayView


def check_pointee(name: str, pointer: Pointer, view: ArrayView) -> None:
    """Refuse an array whose dtype or rows are not what `pointer` points to."""
    if isinstance(pointer.target, Scalar) and pointer.target.dtype == view.dtype:
        return
    row, element = shape_of(pointer.target)
    if not _accepts(element, view.dtype):
        raise ArgumentError(f"{name} is `{pointer}`, but {_complaint(name, element, view, is_const(pointer.target))}")
    if row and len(view.shape) > 1 and view.dtype.itemsize == element.size and view.shape[-len(row) :] != row:
        shape = ", ".join(map(str, row))
        raise ArgumentError(
            f"{name} is `{pointer}`, but the array has shape {view.shape}. Pass one of shape (n, {shape})."
        )


def is_const(target: CType) -> bool:
    return target.const or (isinstance(target, Array) and is_const(target.element))


def numpy_spelling(dtype: np.dtype) -> str:
    """The Python expression for a structured dtype: a list of its fields, if C's usual alignment gives their places."""
    natural = np.dtype(fields := _field_list(dtype), align=True)
    if (natural.itemsize, _runs(natural)) == (dtype.itemsize, _runs(dtype)):
        return f"np.dtype({fields}, align=True)"
    return re.sub(r"\b(bfloat16|float8_\w+)(?!')\b", r"ml_dtypes.\1", f"np.{dtype!r}")


def _accepts(element: CType, dtype: np.dtype) -> bool:
    match element:
        case Scalar():
            return _is_scalar(element, dtype) or (element.dtype.kind == "c" and dtype == np.uint8)
        case Pointer():
            return dtype in (np.uint64, np.int64)
        case Struct() if dtype.names:
            is_irregular = element.is_union or any(field.bits for field in leaves(element))
            return dtype.itemsize == element.size and (is_irregular or _same_fields(dtype_of(element), dtype))
        case Struct():
            return dtype in (np.uint8, np.dtype(f"V{element.size}")) or _is_made_of(element, dtype)
    return True


def _is_scalar(scalar: Scalar, dtype: np.dtype) -> bool:
    wanted = scalar.dtype
    return (
        dtype == wanted
        or (_is_narrow_float(wanted) and dtype == np.dtype(f"u{scalar.size}"))
        or (scalar.any_sign and dtype in (np.dtype(f"i{scalar.size}"), np.dtype(f"u{scalar.size}")))
        or (scalar.any_sign and scalar.size == 1 and dtype.kind == "S")
        or (wanted.kind == "c" and dtype == np.dtype(f"f{scalar.size // 2}"))
    )


def _is_made_of(struct: Struct, dtype: np.dtype) -> bool:
    scalar = sole_scalar(struct)
    if scalar is None:
        return False
    is_pair = struct.size == 2 * scalar.size == dtype.itemsize
    return (
        _is_scalar(scalar, dtype)
        or (is_pair and scalar.dtype.kind == "f" and dtype.kind == "c")  # float2 is cuComplex
        or (is_pair and _is_narrow_float(scalar.dtype) and dtype.kind == "u")  # the bits of a __half2
    )


def _is_narrow_float(dtype: np.dtype) -> bool:
    return dtype.itemsize <= 2 and dtype.kind not in "biu"


@lru_cache(maxsize=64)
def _same_fields(wanted: np.dtype, given: np.dtype) -> bool:
    """Names may differ, but a name that both have must be in the same place."""
    offsets = {name: offset for name, _, offset in _fields(wanted)}
    in_place = all(offsets.get(name, offset) == offset for name, _, offset in _fields(given))
    return in_place and _runs(wanted) == _runs(given)


def _runs(dtype: np.dtype) -> list[tuple[int, int, str]]:
    """The start, end and type of each run of like scalars, however they are nested and named."""
    runs: list[tuple[int, int, str]] = []
    for start, stop, kind in sorted(_scalars(dtype, 0)):
        if runs and runs[-1][1:] == (start, kind):
            start = runs.pop()[0]
        runs.append((start, stop, kind))
    return runs


def _scalars(dtype: np.dtype, start: int) -> Iterator[tuple[int, int, str]]:
    base = dtype.base
    if base.names is not None:
        for index in range(prod(dtype.shape)):
            for _, part, offset in _fields(base):
                yield from _scalars(part, start + index * base.itemsize + offset)
    elif base.type is not np.void:
        # `char` has no one NumPy type, so all one-byte fields match each other.
        by_width = base.itemsize == 1 or base.kind == "S"
        yield start, start + dtype.itemsize, "byte" if by_width else str(base)


def _fields(dtype: np.dtype) -> list[tuple[str, np.dtype, int]]:
    return [(name, field[0], field[1]) for name, field in (dtype.fields or {}).items()]


def _field_list(dtype: np.dtype) -> Any:
    if dtype.names is None:
        return dtype.str if dtype.type is np.void else dtype.name
    return [(name, _field_list(part.base), *([part.shape] if part.shape else [])) for name, part, _ in _fields(dtype)]


def _complaint(name: str, element: CType, view: ArrayView, const: bool) -> str:
    dtype, variable = view.dtype, name.rpartition(".")[2]
    if isinstance(element, Pointer):
        return f"the array is {dtype}. Pass a list of arrays, such as list({variable}) for the rows of a matrix."
    if isinstance(element, Struct) and element.tensor_map_offset is not None:
        return f"it was given an array. Pass wb.tensor_map({variable}, box)."
    if isinstance(element, Struct) and dtype.names:
        wanted = dtype_of(element)
        if dtype.itemsize != element.size:
            fault = f"are {dtype.itemsize} bytes each, where the struct is {element.size} with its padding"
        else:
            fault = "have other types or offsets than the struct's fields"
        return f"the array's elements {fault}. Use {numpy_spelling(wanted)}."
    scalar = sole_scalar(element)
    if scalar is None:
        return f"the array is {dtype}. Use {numpy_spelling(dtype_of(element))}, or uint8 for raw bytes, or a dict."
    found = dtype if dtype.isnative else f"{dtype.name} in the wrong byte order"
    caution = "" if const else " That is a copy, so keep it if the kernel writes to it."
    return f"the array is {found}. Pass {view.conversion(variable, scalar.dtype)}.{caution}"
