"""Pictures of layouts: a cell for each coordinate, or for each element of a thread's fragment."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from tensor_layouts import ComposedLayout, Layout, Swizzle

from ..analysis.layouts.layout import Fragment, Fragments, Layouts, Table
from ..analysis.layouts.layout_text import written
from ..analysis.layouts.offsets import BANKS, leaf_coordinates, leaves, modes, offsets_of, words_of
from .model import Categories, Grid, Mark, Note, Picture, Scale, Tiling, literal


def offsets_picture(layouts: Layouts) -> Picture:
    tables = layouts._tables
    low = min(int(table.offsets.min()) for table in tables)
    high = max(int(table.offsets.max()) for table in tables)
    notes = []
    for number, table in enumerate(tables, 1):
        prefix = {1: "", 2: ("First. ", "Second. ")[number > 1]}.get(len(tables), f"{number}. ")
        notes.append(Note(prefix + (table.conflicts() if layouts._color == "bank" else table.summary())))
    return Picture(
        "Layout" if len(tables) == 1 else "Layouts",
        [[_offsets_grid(table, low, high) for table in tables]],
        notes,
        fill=layouts._color,
        help="Hover a cell for its arithmetic. Cells at the same offset light up with it.",
    )


def _offsets_grid(table: Table, low: int, high: int) -> Grid:
    offsets = table.offsets
    banks = (words_of(offsets, table.element_bits) % BANKS).astype(np.int8)
    arithmetic, fields = _arithmetic(table)
    return Grid(
        table.title,
        offsets.shape,
        {"offset": Scale(offsets, "offset", low, high), "bank": _bank_colours(banks, table.element_bits)},
        {"offset": offsets, "bank": banks, "key": offsets - low if low < 0 else offsets, **fields},
        label={"offset": "{offset}", "bank": "{bank}"},
        hover=f"{arithmetic}\noffset {{offset}}, bank {{bank}}",
        key="key",
        tilings=_mode_lines(table),
        y_label=table.axes[0],
        x_label=table.axes[1],
    )


def _bank_colours(banks: np.ndarray, element_bits: int) -> Categories:
    """An element wider than a bank is coloured by the group of banks that it fills."""
    width = element_bits // 32
    if width < 2 or BANKS % width:
        return Categories(banks, "bank")
    return Categories(banks // width, "banks", [f"{first}-{first + width - 1}" for first in range(0, BANKS, width)])


def _arithmetic(table: Table) -> tuple[str, dict[str, np.ndarray]]:
    """A template such as `(2,(1,0)): 2*2 + 1*1 + 0*8 = 5`, and its fields."""
    fields = {f"c{leaf}": values for leaf, values in enumerate(leaf_coordinates(table.layout))}
    coordinate = _nested(table.layout.shape, iter(fields))
    innermost, steps = table.layout, []
    while isinstance(innermost, ComposedLayout) and not isinstance(innermost.inner, Swizzle):
        steps += [literal(written(innermost.outer)), *[f"{innermost.offset:+}"] * bool(innermost.offset)]
        innermost = innermost.inner
    if not isinstance(innermost, Layout):
        return coordinate, fields
    terms = " + ".join(f"{{{name}}}*{stride}" for name, stride in zip(fields, leaves(innermost.stride)))
    if not steps:
        return f"{coordinate}: {terms} = {{offset}}", fields
    fields["plain"] = offsets_of(innermost)
    return f"{coordinate}: {terms} = {{plain}}\nthen {', then '.join(reversed(steps))} gives {{offset}}", fields


def _nested(shape: Any, names: Iterator[str]) -> str:
    return f"({','.join(_nested(part, names) for part in shape)})" if isinstance(shape, tuple) else f"{{{next(names)}}}"


def _mode_lines(table: Table) -> list[Tiling]:
    """Lines round the first part of nested modes."""
    if table.offsets.ndim < 2:
        return []
    whole = table.offsets.shape[-2:]
    rows, columns = (
        math.prod(leaves(mode[0] if isinstance(mode, tuple) and mode else mode)) for mode in modes(table.layout)[-2:]
    )
    return [] if (rows, columns) == whole else [Tiling(rows, columns)]


def fragments_picture(fragments: Fragments) -> Picture:
    parts = fragments._fragments
    notes = [Note(part.summary()) for part in parts]
    usage = "T is the thread and V its value. Hover a cell to light up all that its thread holds."
    if not fragments._is_mma:
        return Picture(fragments._title, [[_fragment_grid(part) for part in parts]], notes, help=usage)
    a, b, c = parts
    if a.is_shared and b.is_shared:
        return Picture(fragments._title, [[_fragment_grid(c, "m", "n")]], notes, help=usage)
    rows: list[list[Grid | None]] = [
        [None, _fragment_grid(b, "k", "n", True)],
        [_fragment_grid(a, "m", "k"), _fragment_grid(c, "m", "n")],
    ]
    return Picture(fragments._title, rows, notes, aligned=True, help=usage)


def _fragment_grid(fragment: Fragment, y_label: str = "", x_label: str = "", transposed: bool = False) -> Grid:
    thread, value, holders = (
        array.T if transposed else array for array in (fragment.thread, fragment.value, fragment.holders)
    )
    hidden = (holders == 0) | fragment.is_shared
    thread, value = np.ma.masked_array(thread, hidden), np.ma.masked_array(value, hidden)
    marks = [Mark(holders == 0, "held by no thread", "cross"), Mark(hidden & (holders > 0), "shared by all", "dot")]
    return Grid(
        fragment.title,
        thread.shape,
        {"thread": Categories(thread, "thread"), "value": Categories(value, "value")},
        {"thread": thread, "value": value, "others": np.ma.masked_array(holders - 1, hidden | (holders == 1))},
        label="T{thread}\nV{value}",
        hover="{index}\nthread {thread}, value {value}\nand {others} more (thread, value) pairs",
        key="thread",
        marks=[mark for mark in marks if mark.where.any()],
        x_label=x_label,
        y_label=y_label,
    )
