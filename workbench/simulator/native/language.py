"""The types and built-in functions of native code. The bodies here are never run; the translator supplies them."""

import ctypes
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any, Generic, TypeVar

import numpy as np

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

U8 = Annotated[int, 8]
U16 = Annotated[int, 16]
U32 = Annotated[int, 32]


class Struct:
    """A pointer to a record. Each annotated field takes eight bytes."""


class Array(Generic[T]):
    """A pointer to integers, or to records that lie one after another."""

    def __getitem__(self, index: int) -> T:
        raise NotImplementedError

    def __setitem__(self, index: int, value: T) -> None:
        raise NotImplementedError


def size_of(struct: type[Struct]) -> int:
    return 8 * len(struct.__annotations__)


@cache
def as_dtype(struct: type[Struct]) -> np.dtype:
    return np.dtype([(name, np.int64) for name in struct.__annotations__])


@cache
def as_ctype(struct: type[Struct]) -> Any:
    fields = [(name, ctypes.c_int64) for name in struct.__annotations__]
    return type(struct.__name__, (ctypes.Structure,), {"_fields_": fields})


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
