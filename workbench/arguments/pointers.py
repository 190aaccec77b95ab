"""`wb.pointer`: an argument that points into an array."""

import operator
from math import prod
from typing import Any

from ..errors import ArgumentError
from .arrays import ElementPointer, view_of
from .scalars import describe


def pointer(array: Any, index: int) -> ElementPointer:
    """An argument that points at element `index` (flat) and has the whole array's bounds, as `d_in + RADIUS` does."""
    try:
        view = view_of(array, "array")
    except ArgumentError as error:
        raise ArgumentError(f"wb.pointer: {error}") from None
    if view is None or isinstance(array, ElementPointer):
        raise ArgumentError(f"wb.pointer: the first argument must be an array, but it is {describe(array)}.")
    try:
        index = operator.index(index)
    except TypeError:
        raise ArgumentError(
            f"wb.pointer: index is {index!r}. Give one whole number, which counts through all the axes."
        ) from None
    size = prod(view.shape)
    if not 0 <= index <= size:
        raise ArgumentError(f"wb.pointer: index is {index:,}. It must be from 0 to {size:,}, just past the end.")
    return ElementPointer(array, index)
