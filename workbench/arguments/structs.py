"""Matching the parts of a Python value with the fields of a struct."""

import dataclasses
from collections.abc import Mapping
from keyword import iskeyword
from typing import Any

import numpy as np

from ..c_types import Array, CType, Field, Pointer, Struct, dtype_of, pointer_offsets
from ..errors import ArgumentError
from .scalars import describe


def python_name(name: str) -> str:
    """How a C name is spelled as a Python keyword argument."""
    return f"{name}_" if iskeyword(name) else name


def hand_back(ctype: CType, value: Any, before: bytes, after: bytes) -> Any:
    """`value`, with the numbers that a kernel changed in its bytes. A dict or a list is updated in place."""
    if before == after or isinstance(ctype, Pointer):
        return value

    def part(ctype: CType, value: Any, start: int) -> Any:
        return hand_back(ctype, value, before[start : start + ctype.size], after[start : start + ctype.size])

    if isinstance(ctype, Struct) and isinstance(value, dict):
        for field in ctype.fields:
            key = field.name if field.name in value else python_name(field.name)
            if key in value and not field.bits:
                value[key] = part(field.type, value[key], field.offset)
    elif isinstance(ctype, Array) and isinstance(value, list):
        value[:] = [part(ctype.element, item, index * ctype.element.size) for index, item in enumerate(value)]
    elif not pointer_offsets(ctype):
        return np.frombuffer(after, dtype_of(ctype))[0].tolist()
    return value


def match_fields(name: str, ctype: Struct, value: Any) -> list[tuple[Field, Any]]:
    """Pair the fields of a struct with the parts of `value`."""
    fields = {member.name: member for member in ctype.fields}
    needed = [member for member in ctype.fields if not isinstance(member.type, Struct) or member.type.fields]
    listing = ", ".join(member.name for member in needed)
    is_map = ctype.tensor_map_offset is not None
    parts = None if is_map and isinstance(value, np.ndarray) and not value.dtype.names else _parts(value, fields)
    if parts is None:
        if is_map:
            remedy = "Pass wb.tensor_map(array, box)"
        else:
            remedy = f"Pass a dict, tuple, dataclass or structured scalar of its fields: {listing}"
        raise ArgumentError(f"{name} is `{ctype}`, passed by value, but it was given {describe(value)}. {remedy}.")
    if isinstance(parts, list):
        members = ctype.fields if len(parts) == len(ctype.fields) else needed
        if len(parts) != (1 if ctype.is_union else len(members)):
            wanted = "one value" if ctype.is_union else f"{len(members)} values ({listing})"
            raise ArgumentError(f"{name} is `{ctype}`, which takes {wanted}, but it was given {len(parts)}.")
        return list(zip(members, parts))
    fields |= {python_name(key): member for key, member in fields.items()}
    if unknown := [key for key in parts if key not in fields]:
        raise ArgumentError(f"{name} is `{ctype}`, which has no field {unknown[0]!r}. Its fields are {listing}.")
    pairs = [(fields[key], part) for key, part in parts.items()]
    if missing := [member.name for member in needed if not any(_overlap(member, given) for given, _ in pairs)]:
        raise ArgumentError(f"{name} is `{ctype}`, and no value was given for {name}.{missing[0]}. Give {listing}.")
    return pairs


def _parts(value: Any, fields: Mapping[str, Field]) -> dict[str, Any] | list[Any] | None:
    """The parts of `value`: by name if it uses the struct's names, else in order."""
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        value = value.flat[0]
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {member.name: getattr(value, member.name) for member in dataclasses.fields(value)}
    if isinstance(value, np.void):
        named = {key: value[key] for key in value.dtype.names or () if key in fields or not _is_padding(value[key])}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        named = value._asdict()
    elif isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0):
        return list(value)
    else:
        return [value.real, value.imag] if isinstance(value, complex | np.complexfloating) else None
    return named if named.keys() & fields.keys() else list(named.values())


def _is_padding(part: Any) -> bool:
    return isinstance(part, np.void) and part.dtype.names is None


def _overlap(a: Field, b: Field) -> bool:
    """Whether two fields share bits, as the members of a union do."""
    (a_start, a_stop), (b_start, b_stop) = _bit_range(a), _bit_range(b)
    return a is b or (a_start < b_stop and b_start < a_stop)


def _bit_range(member: Field) -> tuple[int, int]:
    first, width = member.bits or (0, 8 * member.type.size)
    return 8 * member.offset + first, 8 * member.offset + first + width
