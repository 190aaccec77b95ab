"""A tensor map's boxes over its array, beside one box as it lands in shared memory."""

from functools import partial
from math import prod
from typing import Any

import numpy as np

from ..arguments.tensor_maps import TensorMap
from ..simulator.tma_descriptors import CHUNK, Descriptor, swizzled
from .model import Box, Categories, Grid, Mark, Note, Picture, Slider, Tiling

_MOST_DRAWN = 512  # rows or columns of the array
_LEGEND = "16-byte chunk of a box's row"


def picture(tensor_map: TensorMap) -> Picture:
    return _picture(repr(tensor_map), tensor_map.descriptor)


def _picture(title: str, descriptor: Descriptor, clicked: Any = None, **planes: int) -> Picture:
    """Draws the last two axes; `planes` says which box is shown along each of the others."""
    shape, box = descriptor.shape, descriptor.box
    sliders = [
        Slider(f"axis{axis}", f"box start on axis {axis}", starts, planes.get(f"axis{axis}", 0))
        for axis in range(len(shape) - 2)
        if (starts := range(0, min(shape[axis], _MOST_DRAWN * box[axis]), box[axis]))
    ]
    outer = [slider.value for slider in sliders]
    array, corner = _array_panel(descriptor, outer, clicked[1] if clicked else None)
    notes = [
        Note(
            f"The outlined box starts at {_index(corner)}, so a kernel asks for it with the coordinates "
            f"{{{', '.join(map(str, reversed(corner)))}}}: the last axis comes first."
        )
    ]
    if any(extent % side for extent, side in zip(shape, box)):
        notes.append(Note("Some boxes hang over the edge. There, a load fills in zeros and a store writes nothing."))
    if max(shape[-2:]) > _MOST_DRAWN:
        notes.append(Note(f"Only the start of the array is drawn, up to {_MOST_DRAWN} elements along an axis."))
    if descriptor.row_pitch > box[-1] * descriptor.itemsize:
        text = (
            f"The box is narrower than its swizzle, so each row still takes {descriptor.swizzle} bytes: the tile "
            f"needs {prod(box[:-1]) * descriptor.swizzle:,} bytes of shared memory."
        )
        notes.append(Note(text, "warning"))
    return Picture(
        title,
        [[array], [_shared_panel(descriptor, corner)]],
        notes,
        controls=[slider for slider in sliders if len(slider.options) > 1],
        state={"clicked": clicked},
        rebuild=partial(_picture, title, descriptor),
        help="Click a box to see where it lands in shared memory.",
    )


def _array_panel(descriptor: Descriptor, outer: list[int], cell: int | None) -> tuple[Grid, list[int]]:
    """The boxes, and the corner of the one that holds `cell`, or else of the second."""
    extents, sides = (1, *descriptor.shape)[-2:], (1, *descriptor.box)[-2:]
    counts = [min(-(-extent // side), _MOST_DRAWN // side) for extent, side in zip(extents, sides)]
    shape = (counts[0] * sides[0], counts[1] * sides[1])
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    if cell is None:
        cell = min(sides[1] if counts[1] > 1 else sides[0] * shape[1], prod(shape) - 1)
    top, left = (place // side * side for place, side in zip(divmod(cell, shape[1]), sides))
    outside = (rows >= extents[0]) | (columns >= extents[1])
    chunks = columns % sides[1] * descriptor.itemsize // CHUNK
    rank = len(descriptor.shape)
    element = _index([*outer, "{row}", "{col}"][-rank:])
    coordinates = ", ".join(map(str, ["{left}", "{top}", *reversed(outer)][:rank]))
    grid = Grid(
        f"The array{', at ' + _index(outer) if outer else ''}",
        shape,
        fills={"chunk": Categories(np.where(outside, -1, chunks), _LEGEND)},
        fields={"top": rows - rows % sides[0], "left": columns - columns % sides[1]},
        hover=f"{element}\nin the box at coordinates {{{{{coordinates}}}}}",
        marks=[Mark(outside, "outside the array", "slash")] if outside.any() else [],
        tilings=[Tiling(sides[0], sides[1], name="one box")],
        boxes=[Box(top, left, sides[0], sides[1], strong=True)],
        focus=top * shape[1] + left,
        click="clicked",
    )
    return grid, [*outer, top, left][-rank:]


def _shared_panel(descriptor: Descriptor, corner: list[int]) -> Grid:
    """One cell for each 16-byte chunk of shared memory, coloured by the chunk of its row that it holds."""
    per_row, per_chunk = descriptor.row_pitch // CHUNK, CHUNK // descriptor.itemsize
    shape = (prod(descriptor.box[:-1]), per_row)
    offsets = np.arange(prod(shape)).reshape(shape) * CHUNK
    rows, chunks = np.divmod(swizzled(offsets, descriptor.swizzle) // CHUNK, per_row)  # a swizzle is its own inverse
    unused = chunks * per_chunk >= descriptor.box[-1]
    within = [*np.unravel_index(rows, descriptor.box[:-1] or (1,)), chunks * per_chunk][-len(corner) :]
    fields = {f"i{axis}": np.ma.array(first + i, mask=unused) for axis, (first, i) in enumerate(zip(corner, within))}
    element = _index([f"{{{name}}}" for name in fields])
    alignment = max(128, 8 * descriptor.swizzle)
    return Grid(
        "That box in shared memory",
        shape,
        fills={"chunk": Categories(np.ma.array(chunks, mask=unused), _LEGEND)},
        fields={**fields, "offset": offsets, "bank": offsets // 4 % 32},
        label=element,
        hover=f"byte {{offset}}, from bank {{bank}}\n{per_chunk} elements from {element}",
        x_label=f"chunks, from a {alignment:,}-byte boundary",
        y_label="row",
    )


def _index(parts: list[Any]) -> str:
    return "".join(f"[{part}]" for part in parts)
