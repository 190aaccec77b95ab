"""C types, with the layout that the compiler gave them."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

TENSOR_MAP_BYTES = 128

# The C type that stands for each NumPy type.
SPELLINGS = {
    "bool": "bool", "int8": "signed char", "uint8": "unsigned char", "int16": "short", "uint16": "unsigned short",
    "int32": "int", "uint32": "unsigned int", "int64": "long long", "uint64": "unsigned long long",
    "float16": "__half", "float32": "float", "float64": "double", "bfloat16": "__nv_bfloat16",
    "float8_e4m3fn": "__nv_fp8_e4m3", "float8_e5m2": "__nv_fp8_e5m2",
    "complex64": "cuda::std::complex<float>", "complex128": "cuda::std::complex<double>",
}  # fmt: skip


def library_of(dtype_name: str) -> ModuleType:
    """NumPy, unless it lacks the type, like bfloat16. Importing ml_dtypes can take longer than a first launch."""
    return np if dtype_name in vars(np) else import_module("ml_dtypes")


def dtype_named(name: str) -> np.dtype:
    return np.dtype(getattr(library_of(name), name, name))


def limits_of(dtype: np.dtype) -> np.finfo:
    return library_of(dtype.name).finfo(dtype)


@dataclass(frozen=True, kw_only=True)
class CType:
    name: str  # as the source spells it, with const and typedefs: "const float*", "uint32_t"
    size: int
    const: bool = False

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, kw_only=True)
class Void(CType):
    """What `void*` points to; also a function, a struct that is never defined, or one that points to itself."""

    definition: list[CType] = dataclasses.field(
        default_factory=list, compare=False, repr=False
    )  # the last of these, once read


@dataclass(frozen=True, kw_only=True)
class Opaque(CType):
    """Bytes of which only the size is known: a `.param` without C types to explain it."""

    ptx_type: str = "b8"  # "u64" may be a pointer or an integer; "b32", a float or an integer
    is_array: bool = False  # `.b8 name[12]`: a struct passed by value


@dataclass(frozen=True, kw_only=True)
class Scalar(CType):
    """A number, bool or enum. Half, bfloat16, fp8 and complex count, though C++ makes them structs."""

    dtype_name: str  # a key of SPELLINGS
    any_sign: bool = False  # plain `char`
    enumerators: tuple[tuple[str, int], ...] = ()

    @cached_property
    def dtype(self) -> np.dtype:
        return dtype_named(self.dtype_name)


@dataclass(frozen=True, kw_only=True)
class Pointer(CType):
    """`target.const` says whether the kernel may write through it."""

    target: CType
    size: int = 8


@dataclass(frozen=True, kw_only=True)
class Array(CType):
    element: CType
    length: int | None  # None for `extern __shared__ float tile[]`


class Field(NamedTuple):
    name: str
    type: CType
    offset: int
    bits: tuple[int, int] | None = None  # a bit-field's first bit, counted from `offset`, and its width


class Box(NamedTuple):
    """The tile that a CuTe `TiledCopy` expects its tensor map to describe."""

    shape: tuple[int, ...]  # in NumPy axis order: the contiguous axis last
    itemsize: int
    swizzle: int | None = None  # in bytes, if the type says


@dataclass(frozen=True, kw_only=True)
class Struct(CType):
    """A struct, class, union or vector such as float4. Fields of bases and of anonymous members count as its own."""

    fields: tuple[Field, ...]
    align: int = 1
    is_union: bool = False
    tensor_map_offset: int | None = None  # where its tensor map lies, if it is one or is nothing but a wrapper of one
    box: Box | None = None


def shape_of(ctype: CType) -> tuple[tuple[int | None, ...], CType]:
    """The extents of an array, outermost first, and its element; `()` and the type itself for any other type."""
    shape = []
    while isinstance(ctype, Array):
        shape.append(ctype.length)
        ctype = ctype.element
    return tuple(shape), ctype


def leaves(ctype: CType, path: str = "", offset: int = 0) -> Iterator[Field]:
    """Every part that is not a struct, with its dotted name and offset from the start. Arrays are not unrolled."""
    if not isinstance(ctype, Struct):
        yield Field(path, ctype, offset)
        return
    for field in ctype.fields:
        name = f"{path}.{field.name}" if path else field.name
        if field.bits:
            yield field._replace(name=name, offset=offset + field.offset)
        else:
            yield from leaves(field.type, name, offset + field.offset)


def pointer_offsets(ctype: CType) -> list[int]:
    """Where in a value of this type the pointers lie."""
    match ctype:
        case Array(element=element) if inner := pointer_offsets(element):
            return [index * element.size + offset for index in range(ctype.length or 0) for offset in inner]
        case Struct():
            return [field.offset + offset for field in ctype.fields for offset in pointer_offsets(field.type)]
    return [0] if isinstance(ctype, Pointer) else []


def sole_scalar(ctype: CType) -> Scalar | None:
    """The one scalar type that this is made of, if there is just one: float for `float4` and `float[3]`."""
    element = shape_of(ctype)[1]
    if not isinstance(element, Struct):
        return element if isinstance(element, Scalar) else None
    parts = [sole_scalar(field.type) for field in element.fields]
    return parts[0] if len({part and part.dtype_name for part in parts}) == 1 else None


def dtype_of(ctype: CType) -> np.dtype:
    """The NumPy type with the same layout. Pointers are uint64; bit-fields and unknown bytes have no names."""
    match ctype:
        case Scalar():
            return ctype.dtype
        case Pointer():
            return np.dtype(np.uint64)
        case Array():
            shape, element = shape_of(ctype)
            return np.dtype((dtype_of(element), tuple(length or 0 for length in shape)))
        case Struct():
            fields = [field for field in ctype.fields if not field.bits]
            return np.dtype(
                {
                    "names": [field.name for field in fields],
                    "formats": [dtype_of(field.type) for field in fields],
                    "offsets": [field.offset for field in fields],
                    "itemsize": ctype.size,
                }
            )
    return np.dtype(f"V{ctype.size}")
