"""The picture of a schedule: its loop nest, and which thread computes each element of the output."""

import math

import numpy as np

from ..analysis.layouts.loop_nest import Nest
from ..analysis.layouts.schedule import Schedule
from ..analysis.phrases import by
from .cropping import Crop
from .model import Categories, Code, Grid, Line, Note, Picture, Tiling
from .templates import who_fields


def picture(schedule: Schedule) -> Picture:
    nest = schedule._nest
    spatial = [loop for loop in nest.roots if not loop.reduces]
    shape = tuple(loop.extent for loop in spatial) or (1,)
    crop = Crop.around(0, shape)
    steps = dict(zip((loop.name for loop in spatial), crop.coordinates))
    for whole, outer, inner in nest.splits:
        if not whole.reduces:
            steps[outer.name], steps[inner.name] = np.divmod(steps[whole.name], inner.extent)

    loops = [loop for loop in nest.loops if not loop.reduces]
    bound = {loop.binding: steps[loop.name] for loop in loops}
    drawn = crop.extents
    block, thread = (
        np.broadcast_to(
            np.ravel_multi_index([bound.get(f"{index}.{axis}", 0) for axis in "xyz"], size, order="F"), drawn
        )
        for index, size in (("blockIdx", schedule.grid), ("threadIdx", schedule.block))
    )
    owners = {"block": block, "warp": thread // 32, "lane": thread % 32}
    fields = {f"step{place}": steps[loop.name] for place, loop in enumerate(loops)}
    hover = [
        f"{loop.name} = {{step{place}}}" + f" ({loop.binding})" * bool(loop.binding) for place, loop in enumerate(loops)
    ]
    names = [loop.name for loop in spatial]
    who, who_is = who_fields("", block, thread, schedule.grid, schedule.block)
    grid = Grid(
        f"Who computes each element of the {by(shape)} output",
        drawn,
        {name: Categories(values, name) for name, values in owners.items()},
        {**owners, **who_is, **fields, "key": block * 32 + owners["warp"]},
        label={name: f"{{{name}}}" for name in owners},
        hover="\n".join([f"out{{index}}: {who}, warp {{warp}}, lane {{lane}}", *hover]),
        key="key",
        tilings=_block_lines(nest),
        y_label=", ".join(names[:-1]),
        x_label=names[-1] if names else "",
    )
    code = Code("Loop nest", [Line(number, text) for number, text in enumerate(nest.outline(), 1)])
    return Picture(
        f"Schedule: grid {schedule.grid}, block {schedule.block}",
        [[code], [grid]],
        [*_lane_notes(nest), *crop.notes],
        fill="warp" if math.prod(schedule.block) > 32 else "lane" if math.prod(schedule.block) > 1 else "block",
        help="Hover an element to light up all that its warp computes.",
    )


def _block_lines(nest: Nest) -> list[Tiling]:
    """Lines round each block's tile, if the output is a matrix and the outer parts of its loops are the grid."""
    in_grid = {loop.name for loop in nest.loops if loop.binding and loop.binding.startswith("blockIdx")}
    sizes = {split.outer.name: split.inner.extent for split in nest.splits}
    outer_parts = [f"{loop.name}.outer" for loop in nest.roots if not loop.reduces]
    if len(outer_parts) != 2 or in_grid != set(outer_parts):
        return []
    return [Tiling(sizes[outer_parts[0]], sizes[outer_parts[1]], "block")]


def _lane_notes(nest: Nest) -> list[Note]:
    """How far apart in memory neighbouring lanes write."""
    spatial = [loop for loop in nest.roots if not loop.reduces]
    strides = {loop.name: math.prod(later.extent for later in spatial[at + 1 :]) for at, loop in enumerate(spatial)}
    for whole, outer, inner in nest.splits:
        if not whole.reduces:
            strides[outer.name], strides[inner.name] = strides[whole.name] * inner.extent, strides[whole.name]
    for loop in nest.loops:
        if loop.binding == "threadIdx.x" and loop.extent > 1:
            text = f"threadIdx.x walks {loop.name}: in a row-major output, neighbouring lanes write"
            if strides[loop.name] == 1:
                return [Note(f"{text} neighbouring elements.", "good")]
            return [Note(f"{text} {strides[loop.name]:,} elements apart, which is not coalesced.", "warning")]
    return []
