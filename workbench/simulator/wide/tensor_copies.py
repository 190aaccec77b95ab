"""cp.async.bulk.tensor and its reductions (TMA): one thread moves a box of an array to or from shared memory."""

from functools import lru_cache
from math import prod

import numpy as np

from ...errors import Unsupported
from ..tma_descriptors import ADDRESS_BYTES, CHUNK, SIZE, Descriptor, swizzled
from ..warp import Operation, WarpView
from ..words import Words, require
from .bulk_copies import Pieces, Route, deliver
from .reductions import OPERATIONS, Reduction

_RANKS = {f"{rank}d": rank for rank in range(1, 6)}
_TILE_ALIGNMENT, _MAP_ALIGNMENT = 128, 64
_DEVICE_ADDRESSES = range(2**32, 2**47, CHUNK)

_BLANK = (
    "The tensor map is blank: all 128 bytes are zero, so it was never encoded. The usual cause is a "
    "default-constructed TiledCopy (or CUtensorMap). Pass wb.tensor_map(array, box) for it; in host C++, build it with "
    "make_tma_copy. A GPU stops with 'illegal instruction', and may blame threads that never issued the copy."
)
_CORRUPT = (
    "The tensor map is corrupt: its 128 bytes are not an encoded map. The usual cause is a default-constructed "
    "TiledCopy (or CUtensorMap) that holds leftover bytes; a pointer to something else, or a map that was written "
    "over, does the same. Pass wb.tensor_map(array, box) for it, and use that parameter's address."
)
_UNREADABLE = (
    "The tensor map's address is not that of 128 bytes of parameter, constant or global memory. Declare the parameter "
    "as `const __grid_constant__ CUtensorMap map` and pass `&map`: without __grid_constant__, that is the address of a "
    "private copy, which TMA cannot read."
)


def reduce(form: Words) -> Operation:
    return copy(form, form.one_of(OPERATIONS))


def copy(form: Words, operation: str | None = None) -> Operation:
    rank, route = _RANKS[form.one_of(_RANKS)], Route(form)
    form.allow("tile")
    require(route.source != route.target)
    tile_operand, map_operand = (form.address(), form.address())[:: 1 if route.to_shared else -1]
    require(len(map_operand.coordinates) == rank)
    what = f"the {'destination' if route.to_shared else 'source'} of a tensor copy"

    def copy_box(warp: WarpView, lane: int) -> Pieces | None:
        tile = int(warp.address(tile_operand, "shared")[lane])
        corner = tuple(int(warp.read(c).astype(np.int32)[lane]) for c in reversed(map_operand.coordinates))
        found = _read_map(warp, lane, int(warp.address(map_operand, "generic")[lane]))
        if found is None:
            return None
        array, descriptor = found
        reduction = Reduction(operation, descriptor.dtype.removeprefix("t")) if operation else None
        if fault := _misuse(descriptor, corner, route.to_shared, reduction):
            warp.fault(fault[0], lane, fault[1])
            return None
        if not _check_tile(warp, lane, tile, descriptor, what):
            return None

        start = tile & 0x3FFFF
        chunks = (tile - start + _shared_offsets(descriptor, start)).astype(np.uint64)
        size, pieces, offsets = _pieces_inside(descriptor, corner)
        if route.to_shared:
            warp.write_swizzled(descriptor.swizzle)
            data = np.zeros(len(chunks) * CHUNK, np.uint8)
            data.reshape(-1, size)[pieces] = warp.load(np.uint64(array) + offsets, size, lane)
            if descriptor.dtype == "tfloat32":
                _round_to_tf32(data.view(np.uint32))
            return chunks, data.reshape(-1, CHUNK)
        _note_overrun(warp, array, descriptor, corner)
        sources = chunks[pieces * size // CHUNK] + (pieces * size % CHUNK).astype(np.uint64)
        deliver(warp, lane, np.uint64(array) + offsets, warp.load(sources, size, lane), reduction)
        return None

    return route.for_each_lane(form, copy_box)


def _round_to_tf32(words: np.ndarray) -> None:
    """To ten bits of fraction, with ties to even."""
    rounded = ((words + 0xFFF + ((words >> 13) & 1)) >> 13) << 13
    words[:] = np.where(np.isnan(words.view(np.float32)), 0x7FFFE000, rounded)


def _read_map(warp: WarpView, lane: int, address: int) -> tuple[int, Descriptor] | None:
    """The address of a map's array, and its description; None after reporting what is wrong with it."""
    data = warp.peek(address, SIZE)
    if data is None:
        warp.fault("tensor-map", lane, _UNREADABLE)
        return None
    if not warp.require_alignment(lane, address, _MAP_ALIGNMENT, "a tensor map"):
        return None
    array = int.from_bytes(data[:ADDRESS_BYTES], "little")
    if descriptor := Descriptor.decode(data):
        return array, descriptor
    if array in _DEVICE_ADDRESSES:
        raise Unsupported("The simulator cannot read a tensor map that the driver encoded. Pass a wb.tensor_map.")
    warp.fault("tensor-map", lane, _CORRUPT if any(data) else _BLANK)
    return None


def _misuse(
    descriptor: Descriptor, corner: tuple[int, ...], to_shared: bool, reduction: Reduction | None
) -> tuple[str, str] | None:
    """The kind and text of the finding, if a GPU would stop this copy with 'illegal instruction'."""
    coordinates = "{" + ", ".join(map(str, reversed(corner))) + "}"
    if len(corner) != len(descriptor.shape):
        return "tensor-map", (
            f"The instruction is a {len(corner)}D copy, but the tensor map is {len(descriptor.shape)}D: it is over an "
            f"array of shape {descriptor.shape}. Use the .{len(descriptor.shape)}d form, or reshape the array."
        )
    if corner[-1] * descriptor.itemsize % CHUNK:
        return "misaligned", (
            f"The box starts at coordinates {coordinates}, {corner[-1] * descriptor.itemsize} bytes along a row, and "
            f"that must be a multiple of {CHUNK}. So for {descriptor.dtype} the first coordinate, which is the array's "
            f"last axis, must be a multiple of {CHUNK // descriptor.itemsize}."
        )
    if not to_shared and min(corner) < 0:
        return "out-of-bounds", (
            f"The box starts at coordinates {coordinates}. A tensor store may hang over the far edges of its array, "
            "but only a load may start at a negative coordinate."
        )
    if reduction and reduction.dtype not in reduction.allowed_dtypes:
        return "tensor-map", (
            f"The tensor map is over {reduction.dtype}, and TMA has the reduction .{reduction.operation} only for "
            f"{', '.join(reduction.allowed_dtypes)}."
        )
    return None


def _check_tile(warp: WarpView, lane: int, tile: int, descriptor: Descriptor, what: str) -> bool:
    """Whether the box can lie at this shared address. If not, that has been reported."""
    period = 8 * descriptor.swizzle or _TILE_ALIGNMENT  # a tile that starts with its swizzle's pattern relies on that
    if not warp.require_alignment(lane, tile, _TILE_ALIGNMENT if tile % period else period, what):
        return False
    if text := _overflow(warp, tile, descriptor):
        warp.fault("out-of-bounds", lane, text, tile)
        return False
    if tile % period and prod(descriptor.box[:-1]) % 8 == 0:
        text = (
            f"This tile does not start at a multiple of {period:,} bytes. A swizzle follows the address, so its "
            f"pattern starts part of the way through. Align the tile to {period:,} bytes."
        )
        warp.note(text, tile)
    return True


def _note_overrun(warp: WarpView, array: int, descriptor: Descriptor, corner: tuple[int, ...]) -> None:
    extra = -descriptor.shape[-1] * descriptor.itemsize % CHUNK
    if extra and corner[-1] < descriptor.shape[-1] < corner[-1] + descriptor.box[-1]:
        text = f"A GPU clips this store only at a multiple of {CHUNK} bytes, so it writes {extra} bytes past " + (
            "the end of each row." if descriptor.strides else "the array's end. Pad the array."
        )
        warp.note(text, array)


def _overflow(warp: WarpView, tile: int, descriptor: Descriptor) -> str | None:
    """What to say if the box runs off the end of a static shared array. Any other overrun is left to the access."""
    place = warp.memory.place_of(tile)
    if not place or place.is_dynamic or not place.address <= tile < place.address + place.size:
        return None
    row_bytes, room = descriptor.box[-1] * descriptor.itemsize, place.address + place.size - tile
    size = (prod(descriptor.box[:-1]) - 1) * descriptor.row_pitch + row_bytes
    if size <= room:
        return None
    text = (
        f"The tensor map's box, {descriptor.box} of {descriptor.dtype}, spans {size:,} bytes of shared memory, but "
        f"there are only {room:,} from here to the array's end. "
    )
    if descriptor.row_pitch > row_bytes:
        return text + f"With a swizzle, each row takes {descriptor.swizzle} bytes, though it holds {row_bytes}."
    return text + "Give wb.tensor_map the box that the kernel was written for."


@lru_cache(maxsize=256)
def _shared_offsets(descriptor: Descriptor, start: int) -> np.ndarray:
    """Where each chunk of the box lies in shared memory."""
    rows = np.arange(prod(descriptor.box[:-1]))[:, None] * descriptor.row_pitch
    within = np.arange(0, descriptor.box[-1] * descriptor.itemsize, CHUNK)
    return swizzled(start + rows + within, descriptor.swizzle).ravel()


def _pieces_inside(descriptor: Descriptor, corner: tuple[int, ...]) -> tuple[int, np.ndarray, np.ndarray]:
    """The part of the box that is inside the array: a size, the box's pieces of that size, and their array offsets."""
    itemsize = descriptor.itemsize
    size = itemsize if descriptor.shape[-1] * itemsize % CHUNK else CHUNK
    pieces = offsets = np.zeros(1, np.int64)
    axes = zip(descriptor.shape, descriptor.box, corner, (*descriptor.strides, size))
    for axis, (extent, side, first, stride) in enumerate(axes, 1):
        if axis == len(corner):
            extent, side, first = (count * itemsize // size for count in (extent, side, first))
        inside = np.arange(max(first, 0), min(first + side, extent))
        pieces = (pieces[:, None] * side + (inside - first)).ravel()
        offsets = (offsets[:, None] + inside * stride).ravel()
    return size, pieces, offsets.astype(np.uint64)
