"""Python values as the bytes of a kernel's parameters, at the compiler's offsets."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from ..c_types import (
    TENSOR_MAP_BYTES,
    Array,
    CType,
    Opaque,
    Pointer,
    Scalar,
    Struct,
    Void,
    dtype_of,
    shape_of,
    sole_scalar,
)
from ..errors import ArgumentError
from . import foreign
from .arrays import ArrayView, view_of
from .pointees import check_pointee, is_const
from .scalars import describe, scalar_bytes
from .structs import hand_back, match_fields
from .tensor_maps import TensorMap

_TENSOR_MAP = Opaque(name="CUtensorMap", size=TENSOR_MAP_BYTES, is_array=True)


class Table(NamedTuple):
    """What a pointer was given that is no array: a list, a dict or a tensor map. It travels as a small host array."""

    type: CType
    value: Any
    packed: bytes  # with zeros for the references in it


@dataclass(slots=True)
class Reference:
    """A place in a parameter, or in a table, that is to hold an array's address or a tensor map over it."""

    name: str
    parameter: int
    offset: int
    view: ArrayView
    const: bool
    tensor_map: TensorMap | None = None
    table: Table | None = None  # what the array was made from
    inside: int | None = None  # the position of the reference whose table the place is in


@dataclass
class Packed:
    """The bytes of each parameter, with zeros where a device is to fill in the references."""

    parameters: list[bytearray] = field(default_factory=list)
    references: list[Reference] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)  # what each parameter was given

    @property
    def views(self) -> list[ArrayView]:
        return [reference.view for reference in self.references]

    def add(self, name: str, ctype: CType, value: Any) -> None:
        """Pack the next parameter. Raises ArgumentError if `value` does not suit it."""
        self.parameters.append(bytearray(ctype.size))
        self.values.append(value)
        self._put(name, ctype, value, 0)

    def fill(self, reference: Reference, data: bytes) -> None:
        """Put an address or a tensor map in its place."""
        inside = reference.inside
        holder = self.parameters[reference.parameter] if inside is None else self.references[inside].view.source
        holder[reference.offset : reference.offset + len(data)] = data

    def hand_back(self) -> None:
        """After a launch, give each dict the numbers that the kernel changed in its struct."""
        for each in self.references:
            if each.table and not each.const:
                hand_back(*each.table, bytes(each.view.source))

    def _put(self, name: str, ctype: CType, value: Any, offset: int) -> None:
        if isinstance(value, TensorMap):
            return self._put_tensor_map(name, ctype, value, offset)
        if (raw := _raw_bytes(ctype, value)) is not None:
            if len(raw) != ctype.size:
                raise ArgumentError(f"{name} is `{ctype}`, of {ctype.size} bytes, but it was given {len(raw)} bytes.")
            return self._write(offset, raw)
        match ctype:
            case Scalar():
                self._write(offset, scalar_bytes(name, ctype, value))
            case Pointer():
                self._put_pointer(name, ctype, value, offset)
            case Struct():
                self._put_struct(name, ctype, value, offset)
            case Array():
                self._put_array(name, ctype, value, offset)
            case Opaque():
                self._put(name, *foreign.interpret(name, ctype, value), offset)
            case _:
                raise ArgumentError(f"{name} is `{ctype}`, whose layout is unknown. Pass its bytes as an np.void.")

    def _write(self, offset: int, data: bytes) -> None:
        self.parameters[-1][offset : offset + len(data)] = data

    def _put_pointer(self, name: str, ctype: Pointer, value: Any, offset: int) -> None:
        if value is None:
            return
        view = view_of(value, name)
        if view is not None:
            return self._put_view(name, ctype, view, offset)
        target, const = ctype.target, ctype.target.const
        if isinstance(target, Void) and target.definition:
            target = target.definition[0]
        if isinstance(value, dict) and isinstance(target, Struct):
            return self._put_table(name, target, value, offset, const)
        if isinstance(value, list | tuple) and _takes_list(target, value):
            items = Array(name=str(ctype), size=len(value) * target.size, element=target, length=len(value))
            return self._put_table(name, items, list(value), offset, const)
        raise ArgumentError(f"{name} is `{ctype}`, but it was given {describe(value)}. {_remedy(target, value)}")

    def _put_view(self, name: str, ctype: Pointer, view: ArrayView, offset: int) -> None:
        check_pointee(name, ctype, view)
        const = is_const(ctype.target) or (view.read_only and ctype.target is foreign.UNKNOWN)
        if view.read_only and not const:
            raise ArgumentError(
                f"{name} is `{ctype}`, so the kernel may write to it, but the array is read-only. "
                f"Pass a .copy() of it, or declare {name} as a pointer to const."
            )
        self.references.append(Reference(name, len(self.parameters) - 1, offset, view, const))

    def _put_table(self, name: str, ctype: CType, value: Any, offset: int, const: bool) -> None:
        """Pack `value` as a `ctype` in memory of its own, and point to that."""
        inner = Packed()
        inner.add(name, ctype, value)
        (data,), parameter, position = inner.parameters, len(self.parameters) - 1, len(self.references)
        view = view_of(np.frombuffer(data, dtype_of(shape_of(ctype)[1])))
        assert view is not None
        view.source = data
        # What a tensor map describes has the parameter's name, as it does when the map is passed by value.
        own_name, table = f"map of {name}" if isinstance(value, TensorMap) else name, Table(ctype, value, bytes(data))
        self.references.append(Reference(own_name, parameter, offset, view, const, table=table))
        for each in inner.references:
            inside = position if each.inside is None else position + 1 + each.inside
            self.references.append(replace(each, parameter=parameter, inside=inside))

    def _put_tensor_map(self, name: str, ctype: CType, tensor_map: TensorMap, offset: int) -> None:
        if holder := _map_pointed_to(ctype):
            return self._put_table(name, holder, tensor_map, offset, const=True)
        if isinstance(ctype, Struct) and ctype.tensor_map_offset is not None:
            _check_box(name, ctype, tensor_map)
            offset += ctype.tensor_map_offset
        elif not isinstance(ctype, Opaque | Struct | Array) or not _could_hold_tensor_map(ctype):
            raise ArgumentError(
                f"{name} is `{ctype}`, but it was given a tensor map. Pass the array itself, or declare "
                f"`const __grid_constant__ CUtensorMap {name}`."
            )
        view = tensor_map._memory()
        self.references.append(Reference(name, len(self.parameters) - 1, offset, view, view.read_only, tensor_map))

    def _put_struct(self, name: str, ctype: Struct, value: Any, offset: int) -> None:
        from_numpy = hasattr(value, "dtype")
        for member, part in match_fields(name, ctype, value):
            path, start = f"{name}.{member.name}", offset + member.offset
            if member.bits and isinstance(member.type, Scalar):
                self._put_bits(scalar_bytes(path, member.type, part, member.bits[1]), start, *member.bits)
            elif from_numpy and isinstance(member.type, Pointer) and isinstance(part, np.uint64 | np.int64):
                self._write(start, part.tobytes())  # a structured scalar can hold only an address
            else:
                self._put(path, member.type, part, start)

    def _put_bits(self, data: bytes, offset: int, first: int, width: int) -> None:
        size = (first + width + 7) // 8
        before = int.from_bytes(self.parameters[-1][offset : offset + size], "little")
        self._write(offset, (before | (int.from_bytes(data, "little") << first)).to_bytes(size, "little"))

    def _put_array(self, name: str, ctype: Array, value: Any, offset: int) -> None:
        extents, element = shape_of(ctype)
        shape = tuple(extent or 0 for extent in extents)
        if element.size == 1 and isinstance(value, str | bytes) and len(shape) == 1:
            text = value.encode() if isinstance(value, str) else bytes(value)
            if len(text) > shape[0]:
                raise ArgumentError(f"{name} is `{ctype}`, too short for {len(text)} bytes of text.")
            return self._write(offset, text)
        if hasattr(value, "ndim") and not isinstance(value, np.generic):
            value = _on_host(value)
            if value.shape in (shape, (prod(shape),)):
                if (converted := _converted(value, element)) is not None:
                    return self._write(offset, converted.tobytes())
                value = value.reshape(shape)
        is_sequence = isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0
        if not is_sequence or len(value) != shape[0]:
            given = f"{len(value)} values" if isinstance(value, list | tuple) else describe(value)
            raise ArgumentError(f"{name} is `{ctype}`, but it was given {given}. Pass an array of shape {shape}.")
        for index, part in enumerate(value):
            self._put(f"{name}[{index}]", ctype.element, part, offset + index * ctype.element.size)


def _raw_bytes(ctype: CType, value: Any) -> bytes | None:
    if isinstance(value, np.ndarray) and value.size == 1 and not isinstance(ctype, Pointer | Array):
        if isinstance(ctype, Opaque) and not ctype.is_array:
            return None
        value = value.flat[0]
    return value.tobytes() if isinstance(value, np.void) and value.dtype.names is None else None


def _remedy(target: CType, value: Any) -> str:
    if isinstance(target, Struct) and sole_scalar(target) is None and not isinstance(value, Number):
        return "Pass a dict of its fields, a list of such dicts, or an array of structs."
    if isinstance(value, list | tuple | range):
        return "Make it a NumPy array first, with np.array(..., dtype=...)."
    if isinstance(value, int) and value >= 1 << 32:
        return "Pass the array or tensor itself, not its address."
    return "Pass an array, or None for a null pointer. Are the arguments in the kernel's order?"


def _takes_list(target: CType, items: Sequence[Any]) -> bool:
    """A list is for pointers, or for structs that are given as dicts or tensor maps. Numbers need an array."""
    are_structs = isinstance(target, Struct) and all(isinstance(item, dict | TensorMap) for item in items)
    return are_structs or isinstance(target, Pointer)


def _map_pointed_to(ctype: CType) -> CType | None:
    """The type of the tensor map that a `ctype` could point to. Foreign PTX may not say that it is a pointer."""
    target = ctype.target if isinstance(ctype, Pointer) else None
    if isinstance(target, Struct) and target.tensor_map_offset is not None:
        return target
    is_unknown = isinstance(target, Void) or (isinstance(ctype, Opaque) and ctype.size == 8 and not ctype.is_array)
    return _TENSOR_MAP if is_unknown else None


def _could_hold_tensor_map(ctype: CType) -> bool:
    return ctype.size >= TENSOR_MAP_BYTES if isinstance(ctype, Opaque) else ctype.size == TENSOR_MAP_BYTES


def _check_box(name: str, ctype: Struct, tensor_map: TensorMap) -> None:
    """A TiledCopy moves the tile that its type says; a map of another box would hang or corrupt the kernel."""
    wanted, view = ctype.box, tensor_map._memory()
    if wanted is None:
        return
    if view.dtype.itemsize != wanted.itemsize:
        raise ArgumentError(
            f"{name} copies elements of {wanted.itemsize} bytes, but its tensor map is over a {view.dtype} array."
        )
    swizzle = tensor_map.swizzle if wanted.swizzle is None else wanted.swizzle
    if (tuple(tensor_map.box), tensor_map.swizzle) != (wanted.shape, swizzle):
        raise ArgumentError(
            f"{name} was compiled to copy a box of {wanted.shape} with swizzle {swizzle}, but its tensor map has a box "
            f"of {tuple(tensor_map.box)} with swizzle {tensor_map.swizzle}. "
            f"Use wb.tensor_map(array, {wanted.shape}{f', swizzle={swizzle}' if swizzle else ''})."
        )


def _on_host(array: Any) -> np.ndarray:
    if hasattr(array, "detach"):
        view = view_of(array.detach().cpu().contiguous())
        assert view is not None and view.host is not None
        return view.host
    return array.get() if hasattr(array, "get") else np.asarray(array)


def _converted(array: np.ndarray, element: CType) -> np.ndarray | None:
    """The whole array in the element's type, if no value needs a closer look."""
    wanted = dtype_of(element)
    if array.dtype == wanted:
        return array
    if not isinstance(element, Scalar) or array.dtype.kind not in "biuf":
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        converted = array.astype(wanted)
    fits = converted == array if wanted.kind in "biu" else np.isfinite(converted)
    return converted if fits.all() else None
