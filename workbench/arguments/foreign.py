"""Arguments for PTX that comes without C types, where a `.param` gives little more than a size."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..c_types import SPELLINGS, CType, Field, Opaque, Pointer, Scalar, Struct, Void
from ..compiler import Parameter
from ..errors import ArgumentError
from .arrays import view_of
from .scalars import describe, number_of

UNKNOWN = Void(name="void", size=0)  # what a foreign pointer points to: the kernel may or may not write to it
_ABI = "The CUDA ABI passes a struct as one `.param .align A .b8 name[SIZE]`"
_CURE = "or rebuild with a compiler that follows the ABI, as rustc 1.97 does"


def interpret(name: str, param: Opaque, value: Any) -> tuple[CType, Any]:
    """The C type that `value` suggests for a `.param`, and the value to pack as that type."""
    if param.is_array:
        return _as_aggregate(name, param, value)
    if isinstance(value, np.void):
        fields = list(_leaves(value))
        if len(fields) == 1 and value.itemsize == param.size:
            return param, np.void(value.tobytes())
        raise _not_passed_by_value(name, param, value)
    if value is None or view_of(value, name) is not None:
        if param.size != 8:
            raise ArgumentError(f"{name} is `{param}`, too small for a pointer, but it was given {describe(value)}.")
        return Pointer(name=param.name, target=UNKNOWN), value
    number = number_of(value)
    if number is None:
        wanted = "an array or a number" if param.size == 8 else "a number"
        raise ArgumentError(f"{name} is `{param}`, but it was given {describe(value)}. Pass {wanted}.")
    # PTX's `b` types hold anything, and compilers put halves in `u16` too.
    holds_floats = param.ptx_type.lstrip(".").startswith("b") or param.size < 4
    if isinstance(number, float) and holds_floats:
        if isinstance(value, np.generic) and value.itemsize == param.size:
            return param, np.void(value.tobytes())
        if param.size > 1:
            return Scalar(name=param.name, size=param.size, dtype_name=f"float{8 * param.size}"), value
    return Scalar(name=param.name, size=param.size, dtype_name=f"int{8 * param.size}", any_sign=True), value


def refine(name: str, ctype: CType, value: Any) -> CType:
    """The type to pack with, for a parameter of foreign PTX that is marked as a pointer."""
    if not isinstance(ctype, Pointer):
        return ctype
    if isinstance(value, np.void) and value.dtype.names:
        raise _not_passed_by_value(name, ctype, value)
    return dataclasses.replace(ctype, target=UNKNOWN)


def explain_count(parameters: Sequence[Parameter], values: Sequence[Any]) -> str:
    """Why the PTX may want more arguments than it was given: a sentence or two, or nothing."""
    missing = len(parameters) - len(values)
    for position, value in enumerate(values):
        if not (isinstance(value, np.void | np.ndarray) and value.ndim == 0 and value.dtype.names):
            continue
        fields = dict(_leaves(value))
        pieces = parameters[position : position + len(fields)]
        if 0 < len(fields) - 1 <= missing and [piece.size for piece in pieces] == [f.nbytes for f in fields.values()]:
            count = "two" if len(pieces) == 2 else len(pieces)
            return (
                f" The struct given as argument {position + 1} ({', '.join(fields)}) was split into {count} "
                f"parameters by the compiler of this PTX, as rustc 1.59 does. {_ABI}. Pass its fields one by one, "
                f"{_CURE}."
            )
    if missing >= 6 and any(getattr(value, "ndim", 0) for value in values):
        return " Numba expands each array to: None, None, size, itemsize, the array, its shape, then its strides."
    if 0 < missing <= 2 and all(isinstance(parameter.type, Pointer) for parameter in parameters[len(values) :]):
        return " Triton adds scratch pointers after the kernel's own parameters; pass None for each."
    return ""


def _not_passed_by_value(name: str, param: CType, value: np.void) -> ArgumentError:
    if param.size != 8:
        return ArgumentError(f"{name} is `{param}`, one number, but it was given a struct of {value.itemsize} bytes.")
    return ArgumentError(
        f"{name} is `{param}`, but it was given a struct of {value.itemsize} bytes. This PTX expects the struct to be "
        f"passed as a pointer, as rustc 1.59 does, and would use its first bytes as an address. {_ABI}. Pass an array "
        f"that holds the struct, np.array([value]), {_CURE}."
    )


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if not value.dtype.names:
        yield path, value
    for name in value.dtype.names or ():
        yield from _leaves(value[name], f"{path}.{name}".lstrip("."))


def _as_aggregate(name: str, param: Opaque, value: Any) -> tuple[CType, Any]:
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        value = value.flat[0]
    if isinstance(value, np.generic | bytes):
        data = value.tobytes() if isinstance(value, np.generic) else value
        if len(data) != param.size:
            is_packed = isinstance(value, np.void) and not value.dtype.isalignedstruct and len(data) < param.size
            remedy = "C pads between fields, so make the dtype with align=True" if is_packed else "Check its fields"
            raise ArgumentError(f"{name} is a struct of {param.size} bytes, but it was given {len(data)}. {remedy}.")
        return param, np.void(data)
    ctype, parts, _ = _lay_out(name, value)
    if not isinstance(ctype, Struct) or ctype.size != param.size:
        given = f"fields that make {ctype.size}" if isinstance(ctype, Struct) else describe(value)
        raise ArgumentError(f"{name} is a struct of {param.size} bytes, passed by value, but it was given {given}.")
    return ctype, parts


def _lay_out(name: str, value: Any) -> tuple[CType, Any, int]:
    """The type, value and alignment of a tuple, dict or dataclass of NumPy scalars and arrays, by C's rules."""
    if dataclasses.is_dataclass(value):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, np.generic) and value.dtype.name in SPELLINGS:
        scalar = Scalar(name=SPELLINGS[value.dtype.name], size=value.itemsize, dtype_name=value.dtype.name)
        return scalar, value, value.itemsize
    if value is None or view_of(value, name) is not None:
        return Pointer(name="void*", target=UNKNOWN), value, 8
    if not isinstance(value, Mapping | tuple | list):
        raise ArgumentError(
            f"{name} is a struct, and PTX does not say what its fields are, so {describe(value)} could be any type. "
            "Pass a NumPy structured scalar, or a tuple of NumPy scalars such as (np.float32(1), np.int32(2))."
        )
    fields, parts, size, align = [], [], 0, 1
    for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
        ctype, part, alignment = _lay_out(name, part)
        size += -size % alignment
        fields.append(Field(str(key), ctype, size))
        parts.append(part)
        size, align = size + ctype.size, max(align, alignment)
    return Struct(name="struct", size=size + -size % align, fields=tuple(fields), align=align), parts, align
