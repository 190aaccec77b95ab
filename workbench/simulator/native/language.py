"""The types and built-in functions of native code. The bodies here are never run; the translator supplies them."""

import ctypes
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, Generic, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

U8 = Annotated[int, 8]
U16 = Annotated[int, 16]
U32 = Annotated[int, 32]
Embedded = Annotated[T, "embedded"]  # a field that is a whole record, and not a pointer to one


class Struct:
    """A pointer to a record. Each annotated field takes eight bytes, unless it is `Embedded`."""


class Array(Generic[T]):
    """A pointer to integers, or to records that lie one after another."""

    def __getitem__(self, index: int) -> T:
        raise NotImplementedError

    def __setitem__(self, index: int, value: T) -> None:
        raise NotImplementedError


@cache
def annotations_of(struct_or_function: Any) -> dict[str, Any]:
    return get_type_hints(struct_or_function, include_extras=True)


def embedded_record(field_type: Any) -> type | None:
    is_embedded = get_origin(field_type) is Annotated and get_args(field_type)[1] == "embedded"
    return get_args(field_type)[0] if is_embedded else None


@cache
def as_ctype(struct: type) -> Any:
    records = {name: embedded_record(field_type) for name, field_type in annotations_of(struct).items()}
    fields = [(name, as_ctype(record) if record else ctypes.c_int64) for name, record in records.items()]
    return type(struct.__name__, (ctypes.Structure,), {"_fields_": fields})


@cache
def as_dtype(struct: type) -> np.dtype:
    return np.dtype(as_ctype(struct))


def size_of(struct: type) -> int:
    return ctypes.sizeof(as_ctype(struct))


def inline(function: F) -> F:
    """Expand at each call, so that constant arguments specialise it."""
    function.__dict__["llvm_attribute"] = "alwaysinline"
    return function


def outline(function: F) -> F:
    """Keep out of its callers, which then stay small and compile quickly."""
    function.__dict__["llvm_attribute"] = "noinline"
    return function


def lanes(mask: int) -> Iterator[int]:
    """The positions of the set bits, lowest first."""
    raise NotImplementedError


def lowest(mask: int) -> int:
    """The position of the lowest set bit."""
    raise NotImplementedError


def highest(mask: int) -> int:
    """The position of the highest set bit, or -1."""
    raise NotImplementedError


def add_floats(a: int, b: int) -> int:
    """The bits of the sum of two 32-bit floats, given their bits."""
    raise NotImplementedError


def popcount(mask: int) -> int:
    raise NotImplementedError


def below(a: int, b: int) -> bool:
    """`a < b` without signs, so that one test covers both ends of a range."""
    raise NotImplementedError


def invoke(address: int, first: object, second: object, third: int) -> None:
    """Call the C function `void (*)(void*, void*, int)` at an address."""


def calloc(count: int, size: int) -> int:
    raise NotImplementedError


def free(address: int) -> None:
    """Release what `calloc` gave."""


def memcpy(target: object, source: object, size: int) -> None:
    """Copy bytes between places that do not overlap."""


def memset(target: object, byte: int, size: int) -> None:
    """Fill bytes."""
