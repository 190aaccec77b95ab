"""The picture of a thread map: the threads, block by block, beside the array that they land on."""

import math
import re
from typing import Any

import numpy as np

from ..analysis.layouts.thread_map import Dim3, Indexing, ThreadMap
from ..analysis.phrases import by, counted, significant
from ..api.indexing import map_threads
from ..arguments.geometry import configure
from .cropping import Crop
from .model import Categories, Grid, Mark, Note, Picture, Slider, Tiling, Tone, literal
from .templates import who_fields

_MOST_THREADS_DRAWN = 1 << 16


def picture(threads: ThreadMap, axes: int = 1) -> Picture:
    """`axes` is how many sliders the grid and the block have. It stays put when one slides down to 1."""
    grid, block, indexing = threads._grid, threads._block, threads._indexing
    named = re.findall(r"\.\s*([xyz])\b", indexing.expression) if indexing else []
    axes = max(axes, _rank(threads), *("xyz".index(axis) + 1 for axis in named))
    drawn = Crop.around(0, grid, _MOST_THREADS_DRAWN // math.prod(block)).extents
    panels, notes = [_thread_grid(threads, drawn)], []
    if indexing:
        crop = Crop.around(int(np.argmax(threads.hits != 1)), threads._shape)
        panels.append(_element_grid(threads, indexing, crop))
        tone: Tone = "warning" if threads._problems() else "good"
        notes = [Note(str(indexing)), *(Note(text, tone) for text in threads._verdicts())]
        notes += crop.notes
    if drawn != grid:
        notes.append(Note(f"The threads of only the first {by(significant(drawn))} blocks are drawn."))

    is_strip = all(panel.plane[1] >= max(24, 2 * panel.plane[0]) for panel in panels)

    def rebuild(**values: Any) -> Picture:
        sizes = ([values.get(f"{name}.{axis}", 1) for axis in "xyz"] for name in ("grid", "block"))
        geometry = configure("threads", *sizes)
        return picture(map_threads(geometry.grid, geometry.block, indexing), axes)

    return Picture(
        threads._headline(),
        [[panel] for panel in panels] if is_strip else [panels],
        notes,
        fill="block" if math.prod(grid) > 1 else "warp" if math.prod(block) > 32 else "lane",
        controls=[*_sliders("grid", grid[:axes], 256), *_sliders("block", block[:axes], 1024)],
        rebuild=rebuild,
        help="Hover a thread or an element for its arithmetic." if indexing else "Hover a thread for its arithmetic.",
    )


def _sliders(name: str, sizes: tuple[int, ...], most: int) -> list[Slider]:
    usual = {*range(1, 17), *(base << shift for base in (2, 3) for shift in range(10))}
    limits = (most, most, 64)
    return [
        Slider(f"{name}.{axis}", f"{name}.{axis}", sorted({size, *(step for step in usual if step <= limit)}), size)
        for axis, size, limit in zip("xyz", sizes, limits)
    ]


def _arrange(grid: Dim3, block: Dim3, drawn: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, list[Tiling]]:
    """The linear block and thread in each cell of the picture, masked where there is none, and lines round blocks."""
    blocks = np.ravel_multi_index(np.indices(drawn, sparse=True), grid, order="F").T  # [z][y][x]
    count = math.prod(block)
    if blocks.size == drawn[0] and count == block[0]:
        # All is one long line, so fold it: a row for each warp, and as many blocks across as keep the whole squat.
        width = min(count, 32)
        threads = _folded(np.arange(count), width)
        across = max(32 // width, 2 ** math.ceil(math.log2(blocks.size * count) / 2) // width)
        blocks, tilings = _folded(blocks.ravel(), min(blocks.size, across)), []
    else:
        threads = np.hstack(list(np.arange(count).reshape(block[::-1])))  # slices of z side by side
        tilings = [Tiling(drawn[1] * len(threads), drawn[0] * threads.shape[1], "blockIdx.z")] * (drawn[2] > 1)
        blocks = blocks.reshape(-1, drawn[0])
    tilings += [
        Tiling(len(threads), threads.shape[1], "block"),
        *[Tiling(block[1], block[0], "threadIdx.z")] * (block[2] > 1),
    ]
    block_at, thread_at = np.kron(blocks, np.ones_like(threads)), np.tile(threads, blocks.shape)
    empty = (block_at < 0) | (thread_at < 0)
    return np.ma.masked_array(block_at, empty), np.ma.masked_array(thread_at, empty), tilings


def _folded(values: np.ndarray, width: int) -> np.ndarray:
    return np.pad(values, (0, -len(values) % width), constant_values=-1).reshape(-1, width)


def _thread_grid(threads: ThreadMap, drawn: tuple[int, ...]) -> Grid:
    block, thread, tilings = _arrange(threads._grid, threads._block, drawn)
    who, fields = _identity(threads, block, thread)
    hover, outside = [who], np.zeros(block.shape, bool)
    if threads._indexing:
        place = np.ma.filled(block, 0), np.ma.filled(thread, 0)
        outside = threads._outside[place] & ~np.ma.getmaskarray(block)
        fields["flat"] = np.ma.masked_array(threads._indices[place], np.ma.getmaskarray(block))
        fields["key"] = np.where(outside, -1, np.ma.filled(fields["flat"], -1))
    else:
        fields["key"] = np.ma.filled(block * 32 + fields["warp"], -1)
    has_index = bool(threads._indexing and not threads._indexing.is_implied)
    if threads._indexing and has_index:
        hover.append(_filled_in(threads._indexing.expression, threads) + " = {flat}")
    else:
        for axis, size in zip("xyz"[: len(threads._shape)], threads._block):
            fields[axis] = fields.get(f"blockIdx_{axis}", 0) * size + fields.get(f"threadIdx_{axis}", 0 * thread)
            formula = f"blockIdx.{axis} * blockDim.{axis} + threadIdx.{axis}"
            hover.append(f"{formula} = {_filled_in(formula, threads)} = {{{axis}}}")
    return Grid(
        "Threads, each with its index" if has_index else "Threads, each with its number in its block",
        block.shape,
        _fills(fields, outside),
        fields,
        label="{flat}" if has_index else "{thread}",
        hover="\n".join(hover),
        key="key",
        marks=[Mark(outside, "outside the array", "slash")],
        tilings=tilings,
        focus=int(np.argmax(outside)),
    )


def _element_grid(threads: ThreadMap, indexing: Indexing, crop: Crop) -> Grid:
    hits = threads.hits[crop.slices]
    flat = np.asarray(np.ravel_multi_index(crop.coordinates, threads._shape))
    landers = np.flatnonzero(~threads._outside).astype(np.int32)
    elements = threads._indices.ravel()[landers]
    fields = {"flat": flat, "hits": np.ma.masked_array(hits, hits < 2)}
    hover = ["element {index}", "{hits} threads land here; the first and the last:"]
    for prefix, pick, start, least in (("", np.minimum, landers.max(initial=0), 1), ("last_", np.maximum, 0, 2)):
        if hits.max() >= least or not prefix:
            chosen = np.full(threads.hits.size, start, np.int32)
            pick.at(chosen, elements, landers)
            block, thread = np.divmod(np.ma.masked_array(chosen[flat], hits < least), math.prod(threads._block))
            who, identity = _identity(threads, block, thread, prefix)
            # An expression of constants alone has no field of its own to hide its line on a missed element.
            fields |= identity | {f"{prefix}result": np.ma.masked_array(flat, hits < least)}
            arithmetic = f"{_filled_in(indexing.expression, threads, prefix)} = {{{prefix}result}}"
            hover += [who] if indexing.is_implied else [who, arithmetic]
    marks = [Mark(hits == 0, "missed", "cross"), Mark(hits > 1, "hit more than once", "ring")]
    return Grid(
        f"The array of {by(threads._shape) if hits.ndim > 1 else counted(threads.hits.size, 'element')},"
        " each with its thread",
        hits.shape,
        _fills(fields, hits != 1),
        {**fields, "alone": np.ma.masked_array(fields["thread"], hits != 1)},
        label="{alone}\n\N{MULTIPLICATION SIGN}{hits}" if hits.max() > 1 else "{alone}",
        hover="\n".join(hover),
        key="flat",
        marks=[mark for mark in marks if mark.where.any()],
        focus=int(np.argmax(hits != 1)),
        origin=crop.origin,
    )


def _identity(
    threads: ThreadMap, block: np.ndarray, thread: np.ndarray, prefix: str = ""
) -> tuple[str, dict[str, np.ndarray]]:
    """A template that names each thread, and the fields for it and for the thread's arithmetic."""
    fields = {"block": block, "thread": thread, "warp": thread // 32, "lane": thread % 32}
    who, named = who_fields(prefix, block, thread, threads._grid, threads._block)
    for name, linear, sizes in (("blockIdx", block, threads._grid), ("threadIdx", thread, threads._block)):
        for axis, size in zip("xyz"[: _rank(threads)], sizes):
            linear, fields[f"{name}_{axis}"] = linear // size, linear % size
    template = f"{who}: warp {{{prefix}warp}}, lane {{{prefix}lane}}"
    return template, named | {prefix + name: values for name, values in fields.items()}


def _rank(threads: ThreadMap) -> int:
    return max(len(significant(threads._grid)), len(significant(threads._block)))


def _fills(fields: dict[str, np.ndarray], faulty: np.ndarray) -> dict[str, Categories]:
    """Cells with a problem are left blank, so that their marks stand out."""
    return {name: Categories(np.ma.masked_array(fields[name], faulty), name) for name in ("block", "warp", "lane")}


def _filled_in(expression: str, threads: ThreadMap, prefix: str = "") -> str:
    """A template for the expression, with numbers in place of its names."""
    values = {name: str(value) for name, value in (threads._indexing.constants if threads._indexing else {}).items()}
    values["warpSize"] = "32"
    for place, axis in enumerate("xyz"):
        values |= {f"gridDim.{axis}": str(threads._grid[place]), f"blockDim.{axis}": str(threads._block[place])}
        for name in ("blockIdx", "threadIdx"):
            values[f"{name}.{axis}"] = f"{{{prefix}{name}_{axis}}}" if place < _rank(threads) else "0"
    names = r"\b[A-Za-z_]\w*(?:\s*\.\s*[xyz]\b)?"
    return re.sub(names, lambda name: values.get(name[0].replace(" ", ""), name[0]), literal(expression))
