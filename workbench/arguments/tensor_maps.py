"""`wb.tensor_map`: a TMA descriptor, checked by the driver's rules on both back ends."""

import operator
import sys
from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from ..analysis.phrases import by
from ..display import Displayable
from ..errors import ArgumentError
from ..simulator.memory.address_space import round_up
from ..simulator.tma_descriptors import CHUNK, Descriptor, dense_strides
from .arrays import ArrayView, ElementPointer, view_of

SWIZZLES = (0, 32, 64, 128)
_MOST_AXES, _LONGEST_AXIS, _LONGEST_STRIDE = 5, 2**32, 2**40 - 1
_LONGEST_SIDE, _LARGEST_BOX = 256, 228 * 1024


class TensorMap(Displayable):
    """Tells TMA how to cut `array` into boxes. Pass it for a `CUtensorMap` parameter, or for a CuTe `TiledCopy`."""

    _view = "tensor_maps:picture"

    def __init__(self, array: Any, dtype: np.dtype, descriptor: Descriptor) -> None:
        self._array, self._dtype, self.descriptor = array, dtype, descriptor

    @property
    def array(self) -> Any:
        return self._array

    @property
    def box(self) -> tuple[int, ...]:
        return self.descriptor.box

    @property
    def swizzle(self) -> int:
        return self.descriptor.swizzle

    def _memory(self) -> ArrayView:
        """The array, as it is at a launch."""
        view, shape, strides = _spanned(self._array)
        before = self.descriptor.shape, self.descriptor.strides, self._dtype
        if view is None or (shape, strides, view.dtype) != before:
            raise ArgumentError("A tensor map's array has changed its shape or dtype. Call wb.tensor_map again.")
        return view

    def __repr__(self) -> str:
        shape, box = self.descriptor.shape, self.box
        counts = [-(-extent // side) for extent, side in zip(shape, box)]
        swizzle = f", {self.swizzle}-byte swizzle" if self.swizzle else ""
        return (
            f"Tensor map over {by(shape)} {self._dtype.name}: {by(counts)} "
            f"{'box' if counts == [1] else 'boxes'} of {by(box)}, "
            f"{prod(box) * self._dtype.itemsize:,} bytes each{swizzle}"
        )


def tensor_map(array: Any, box: int | Sequence[int], swizzle: int = 0) -> TensorMap:
    """A TMA descriptor over `array`, which is copied a `box` at a time. It may be a slice with gaps between its rows.

    `box` is in NumPy's axis order, though a kernel gives its coordinates innermost first. `swizzle` is 0, 32, 64 or
    128 bytes. Raises ArgumentError, naming the rule, for a map that the driver would refuse.
    """
    try:
        view, shape, strides = _spanned(array)
    except ArgumentError as error:
        raise ArgumentError(f"tensor_map: {error}") from None
    if view is None or isinstance(array, ElementPointer):
        raise ArgumentError(f"tensor_map: the first argument must be an array, not {type(array).__name__}.")
    if not view.dtype.isnative:
        raise ArgumentError("tensor_map: the array is big-endian. Pass array.astype(array.dtype.newbyteorder()).")
    try:
        sides = tuple(map(operator.index, box if np.iterable(box) else [box]))  # type: ignore[arg-type]
    except TypeError:
        raise ArgumentError(f"tensor_map: box must be whole numbers, one for each axis, not {box!r}.") from None
    if not isinstance(swizzle, int | np.integer) or swizzle not in SWIZZLES:
        raise ArgumentError(f"tensor_map: swizzle is in bytes, and must be 0, 32, 64 or 128, not {swizzle!r}.")
    descriptor = Descriptor(view.dtype.name, view.dtype.itemsize, shape, sides, int(swizzle), strides)
    if rule := broken_rule(descriptor, view.misalignment):
        raise ArgumentError(f"tensor_map: {rule}")
    return TensorMap(array, view.dtype, descriptor)


def _spanned(array: Any) -> tuple[ArrayView | None, tuple[int, ...], tuple[int, ...]]:
    """An array's memory, shape and outer strides. If it has gaps, the memory is flat: its first element to its last."""
    is_tensor = hasattr(array, "as_strided") and str(array.layout) == "torch.strided"
    cupy = sys.modules.get("cupy")
    library = np if isinstance(array, np.ndarray) else cupy if cupy and isinstance(array, cupy.ndarray) else None
    if not (is_tensor or library) or (array.is_contiguous() if is_tensor else array.flags.c_contiguous):
        if (view := view_of(array, "array")) is None:
            return None, (), ()
        return view, view.shape, dense_strides(view.shape, view.dtype.itemsize)
    shape, itemsize = tuple(array.shape), array.element_size() if is_tensor else array.itemsize
    strides = [step * itemsize for step in array.stride()] if is_tensor else array.strides
    *outer, last = (stride * (extent > 1) for extent, stride in zip(shape, strides))
    if (shape[-1] > 1 and last != itemsize) or min(strides) < 0:
        raise ArgumentError(
            f"the array's last axis must be contiguous, and no stride negative, but its strides are {tuple(strides)} "
            "bytes. Transpose it so that the contiguous axis is last, or pass a contiguous copy."
        )
    span = (sum((extent - 1) * stride for extent, stride in zip(shape, outer)) // itemsize + shape[-1],)
    flat = library.lib.stride_tricks.as_strided(array, span, (itemsize,)) if library else array.as_strided(span, (1,))
    return view_of(flat, "array"), shape, tuple(outer)


def broken_rule(descriptor: Descriptor, misalignment: int) -> str | None:
    """Why `cuTensorMapEncodeTiled` would refuse this map, if it would."""
    return _array_rule(descriptor, misalignment) or _box_rule(descriptor)


def _array_rule(descriptor: Descriptor, misalignment: int) -> str | None:
    shape, itemsize, dtype = descriptor.shape, descriptor.itemsize, descriptor.dtype
    if not 1 <= len(shape) <= _MOST_AXES:
        return f"the array's rank must be 1 to {_MOST_AXES}, but its shape is {shape}. Reshape it."
    if itemsize not in (1, 2, 4, 8):
        return f"an element must be 1, 2, 4 or 8 bytes, but {dtype} is {itemsize}. View the array as such a type."
    if not all(1 <= extent <= _LONGEST_AXIS for extent in shape):
        return f"each axis of the array must have 1 to 2**32 elements, but its shape is {shape}."
    if misalignment % CHUNK:
        return (
            f"the array's address must be aligned to {CHUNK} bytes, but this view starts {misalignment % CHUNK} bytes "
            f"past that. Slice at a multiple of {CHUNK // itemsize} elements, or pass a copy."
        )
    if odd := [stride for stride in descriptor.strides if stride % CHUNK]:
        if odd[-1] != shape[-1] * itemsize:
            return (
                f"each stride but the last must be a multiple of {CHUNK} bytes, but one is {odd[-1]:,}. Pad that axis."
            )
        return (
            f"the stride between rows must be a multiple of {CHUNK} bytes, but a row of {shape[-1]} {dtype} is "
            f"{shape[-1] * itemsize}. Pad the last axis to {round_up(shape[-1], CHUNK // itemsize)} elements."
        )
    if (stride := max(descriptor.strides, default=0)) > _LONGEST_STRIDE:
        return f"a stride must be under 2**40 bytes, but one is {stride:,}."
    return None


def _box_rule(descriptor: Descriptor) -> str | None:
    box, itemsize, swizzle = descriptor.box, descriptor.itemsize, descriptor.swizzle
    if len(box) != len(descriptor.shape):
        return f"the box must have the array's rank, but the box is {box} and the array's shape is {descriptor.shape}."
    if not all(1 <= side <= _LONGEST_SIDE for side in box):
        return f"each side of the box must be 1 to {_LONGEST_SIDE} elements, but the box is {box}."
    row = f"{box[-1]} {descriptor.dtype} take {box[-1] * itemsize}"
    if box[-1] * itemsize % CHUNK:
        return (
            f"the box's inner (last) side must be a multiple of {CHUNK} bytes, but {row}. "
            f"Make it a multiple of {CHUNK // itemsize} elements."
        )
    if swizzle and box[-1] * itemsize > swizzle:
        return (
            f"with swizzle={swizzle} the box's inner (last) side must be at most {swizzle} bytes, but {row}. "
            f"Make it {swizzle // itemsize} elements, and copy a wider tile as several boxes."
        )
    if (size := prod(box) * itemsize) > _LARGEST_BOX:
        return f"the box must fit in shared memory ({_LARGEST_BOX:,} bytes), but {by(box)} takes {size:,} bytes."
    return None
