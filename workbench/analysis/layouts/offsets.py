"""Evaluate a tensor-layouts object at every coordinate at once."""

import math
from typing import Any

import numpy as np
from tensor_layouts import ComposedLayout, Layout, Swizzle

from ...errors import ArgumentError

MOST_ELEMENTS = 1 << 22
_MOST_MODES = 16
_LARGEST_OFFSET = 1 << 53  # beyond this, a browser's numbers are not exact
BANKS = 32


def leaves(nested: Any) -> list[int]:
    return [leaf for part in nested for leaf in leaves(part)] if isinstance(nested, tuple) else [int(nested)]


def modes(layout: Any) -> tuple[Any, ...]:
    return (layout.shape or (1,)) if isinstance(layout.shape, tuple) else (layout.shape,)


def extents(layout: Any) -> tuple[int, ...]:
    """The size of each top-level mode."""
    return tuple(math.prod(leaves(mode)) for mode in modes(layout))


def offsets_of(layout: Any) -> np.ndarray:
    """An array with an axis for each mode, so that `offsets[i, j] == layout(i, j)`."""
    shape = extents(layout)
    size = math.prod(shape)
    if not 0 < size <= MOST_ELEMENTS:
        advice = " Draw one tile of it." if size else ""
        raise ArgumentError(f"layout: it has {size:,} elements, and a picture takes 1 to {MOST_ELEMENTS:,}.{advice}")
    if len(shape) > _MOST_MODES:
        raise ArgumentError(f"layout: it has {len(shape)} modes, and the limit is {_MOST_MODES}. Group some of them.")
    return np.ascontiguousarray(_apply(layout, np.arange(size)).reshape(shape, order="F"))


def _apply(function: Any, indices: np.ndarray) -> np.ndarray:
    if isinstance(function, ComposedLayout):
        _check_reach(abs(function.offset))
        return _apply(function.outer, function.offset + _apply(function.inner, indices))
    if isinstance(function, Swizzle):
        _check_reach(function.yyy_msk | function.zzz_msk)
        return function(indices)
    if not isinstance(function, Layout):
        return np.array([function(index) for index in indices.tolist()], np.int64)
    offsets, reach = np.zeros_like(indices), 0
    pairs = list(zip(leaves(function.shape), leaves(function.stride)))
    for place, (extent, stride) in enumerate(pairs, 1):
        if place == len(pairs):
            coordinate = indices  # as in CuTe, the last mode runs on past its extent
        elif extent > 1:
            indices, coordinate = np.divmod(indices, extent)
        else:
            continue
        reach += abs(stride) * max(1, int(np.abs(coordinate).max()))
        _check_reach(reach)
        offsets += coordinate * stride
    return offsets


def _check_reach(offset: int) -> None:
    if offset > _LARGEST_OFFSET:
        raise ArgumentError("layout: its offsets are too large. The limit is 2**53.")


def leaf_coordinates(layout: Any) -> list[np.ndarray]:
    """The coordinate along each leaf of the shape, shaped to broadcast against `offsets_of(layout)`."""
    coordinates = []
    for mode, index in zip(modes(layout), np.indices(extents(layout), sparse=True)):
        for extent in leaves(mode):
            index, coordinate = np.divmod(index, extent)
            coordinates.append(coordinate)
    return coordinates


def words_of(offsets: np.ndarray, element_bits: int) -> np.ndarray:
    """The 4-byte word of shared memory in which each element starts."""
    return offsets * element_bits // 32


def worst_conflict(offsets: np.ndarray, element_bits: int, axis: int) -> int:
    """The most words that one bank must serve, when the lanes of a warp read consecutive elements along `axis`."""
    lanes = max(1, BANKS * 32 // max(32, element_bits))  # wide elements are served part of a warp at a time
    words = np.moveaxis(words_of(offsets, element_bits), axis, -1).reshape(-1, offsets.shape[axis])
    lanes = min(lanes, words.shape[1])
    words = np.sort(np.pad(words, ((0, 0), (0, -words.shape[1] % lanes)), "edge").reshape(-1, lanes))
    is_new = np.ones(words.shape, bool)
    is_new[:, 1:] = words[:, 1:] != words[:, :-1]
    requests = np.arange(len(words))[:, None] * BANKS + words % BANKS
    return int(np.unique(requests[is_new], return_counts=True)[1].max())
