"""`wb.layout`: where each element of a CuTe layout, an array or an MMA fragment lives."""

import math
import numbers
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from tensor_layouts import ComposedLayout, CopyAtom, Layout, MMAAtom, Swizzle, Tensor

from ...display import Displayable
from ...errors import ArgumentError
from ..phrases import by, checked_extents, counted, suggestion
from .layout_text import parse_layouts, written
from .offsets import offsets_of, worst_conflict

_MOST_LAYOUTS = 4
_COLORS = ("offset", "bank")


def layout(
    text_or_layout: Any,
    *others: Any,
    color: str | None = None,
    itemsize: int | None = None,
    tv: tuple[int, int] | None = None,
) -> "Layouts | Fragments":
    """Draw a layout, or several side by side. `.offsets[i, j]` is the offset of element (i, j).

    A layout is CuTe's printed text, a tensor-layouts object, an array (its strides are drawn), or an MMA or copy atom
    or its name. `color` is "offset" or "bank"; banks depend on `itemsize`, in bytes. With `tv=(rows, columns)`, the
    layout maps (thread, value) to a column-major tile of that shape, and the picture shows who holds each element.
    """
    if color not in (None, *_COLORS):
        raise ArgumentError(f'layout: color must be "offset" or "bank", not {color!r}.')
    if itemsize is not None and not (isinstance(itemsize, numbers.Integral) and 1 <= int(itemsize) <= 128):
        raise ArgumentError(f"layout: itemsize is the bytes in an element, from 1 to 128, not {itemsize!r}.")
    sources = [_atom_named(source) or source for source in (text_or_layout, *others)]
    if any(isinstance(source, MMAAtom) for source in sources):
        if others or tv is not None:
            raise ArgumentError(
                "layout: an MMA atom is drawn by itself. Its parts are .a_layout, .b_layout, .c_layout."
            )
        return Fragments.of_mma(sources[0])
    bits = None if itemsize is None else 8 * int(itemsize)
    tables = [table for source in sources for table in _tables(source, bits)]
    if len(tables) > _MOST_LAYOUTS:
        raise ArgumentError(f"layout: up to {_MOST_LAYOUTS} layouts fit side by side, not {len(tables)}.")
    if tv is None:
        return Layouts(tables, color or "offset")
    tile = checked_extents(tv, "layout: tv")
    return Fragments("Thread-value layout", [Fragment.of(table.title, table.layout, tile) for table in tables])


@dataclass(frozen=True)
class Table:
    """One layout, to be drawn with a cell for each coordinate."""

    title: str
    layout: Any
    element_bits: int
    axes: tuple[str, str] = ("", "")  # what its rows and columns are

    @cached_property
    def offsets(self) -> np.ndarray:
        return offsets_of(self.layout)

    def summary(self) -> str:
        ordered = np.sort(self.offsets, axis=None)
        low, high, distinct = int(ordered[0]), int(ordered[-1]), 1 + int(np.count_nonzero(np.diff(ordered)))
        if ordered.size == 1:
            return f"One element, at offset {low}."
        facts = [f"{by(self.offsets.shape)} elements at offsets {low} to {high}"]
        if distinct < ordered.size:
            facts.append(f"sharing {counted(distinct, 'offset')}")
        if gaps := high - low + 1 - distinct:
            facts.append(f"leaving {gaps:,} unused")
        return ", ".join(facts) + "."

    def conflicts(self) -> str:
        directions = ("down a column", "along a row") if self.offsets.ndim == 2 else ("along the last mode",)
        ways = [worst_conflict(self.offsets, self.element_bits, axis) for axis in range(-len(directions), 0)]
        found = [f"{f'{way}-way' if way > 1 else 'none'} {direction}" for way, direction in zip(ways, directions)]
        return f"Bank conflicts if each lane reads one {self.element_bits / 8:g}-byte element: {', '.join(found)}."


class Layouts(Displayable):
    """Layouts side by side. `offsets` is the array drawn, or a tuple of them if there are several."""

    _view = "layouts:offsets_picture"

    def __init__(self, tables: list[Table], color: str) -> None:
        self._tables, self._color = tables, color
        self.offsets = _one_or_all([table.offsets for table in tables])

    def __repr__(self) -> str:
        lines = []
        for table in self._tables:
            lines += [table.title, table.summary()]
            if self._color == "bank":
                lines.append(table.conflicts())
            lines += _as_text(np.atleast_2d(table.offsets))
        return "\n".join(lines)


@dataclass(frozen=True)
class Fragment:
    """Which thread holds each element of a tile, and as which of its values."""

    title: str
    offsets: np.ndarray  # [thread, value]: a column-major index into the tile
    thread: np.ndarray  # for each element of the tile, its first holder, or -1
    value: np.ndarray
    holders: np.ndarray  # how many (thread, value) pairs land on each element

    @classmethod
    def of(cls, title: str, layout: Any, tile: tuple[int, ...], lanes: Any = None) -> "Fragment":
        offsets, size = offsets_of(layout), math.prod(tile)
        if offsets.ndim != 2 or len(tile) != 2:
            raise ArgumentError("layout: tv=(rows, columns) needs a layout with two modes, (thread, value).")
        if offsets.min() < 0 or offsets.max() >= size:
            reach = f"{offsets.min()} to {offsets.max()}"
            raise ArgumentError(f"layout: {title} reaches offsets {reach}, but a {by(tile)} tile has 0 to {size - 1}.")
        element = offsets_of(Layout(tile))
        first = np.full(size, offsets.size)
        np.minimum.at(first, offsets.ravel(), np.arange(offsets.size))
        holders = np.bincount(offsets.ravel(), minlength=size)[element]
        thread, value = np.divmod(first[element] % offsets.size, offsets.shape[1])
        if lanes is not None:
            thread = offsets_of(lanes).ravel(order="F")[thread]
        return cls(title, offsets, np.where(holders, thread, -1), value, holders)

    @property
    def is_shared(self) -> bool:
        """Whether every thread sees the same elements, as when a wgmma reads an operand from shared memory."""
        return len(self.offsets) > 1 and bool((self.offsets == self.offsets[0]).all())

    def summary(self) -> str:
        threads, values = self.offsets.shape
        if self.is_shared:
            return f"{self.title}: all {threads} threads share the whole tile."
        unheld = np.count_nonzero(self.holders == 0)
        text = f"{self.title}: {counted(threads, 'thread')} with {counted(values, 'value')} each"
        return text + (f", and {counted(int(unheld), 'element')} that no thread holds." if unheld else ".")


class Fragments(Displayable):
    """Thread-value layouts. `offsets[thread, value]` is a column-major index into the tile. An MMA has three."""

    _view = "layouts:fragments_picture"

    def __init__(self, title: str, fragments: list[Fragment], is_mma: bool = False) -> None:
        self._title, self._fragments, self._is_mma = title, fragments, is_mma
        self.offsets = _one_or_all([fragment.offsets for fragment in fragments])

    @classmethod
    def of_mma(cls, atom: MMAAtom) -> "Fragments":
        m, n, k = atom.shape_mnk
        parts = {
            f"A ({m} x {k})": (atom.a_layout, (m, k)),
            f"B ({k} x {n})": (atom.b_layout, (n, k)),
            f"C ({m} x {n})": (atom.c_layout, (m, n)),
        }
        fragments = [Fragment.of(title, layout, tile, atom.thr_id) for title, (layout, tile) in parts.items()]
        return cls(f"{atom.name}: {atom.ptx}", fragments, is_mma=True)

    def __repr__(self) -> str:
        return "\n".join([self._title, *(fragment.summary() for fragment in self._fragments)])


def _one_or_all(arrays: list[np.ndarray]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


def _as_text(offsets: np.ndarray) -> list[str]:
    """The rows of a table that is small enough to read."""
    if offsets.ndim > 2 or max(offsets.shape) > 32 or offsets.size > 256:
        return []
    width = max(len(str(offset)) for offset in offsets.flat)
    return [" ".join(f"{offset:{width}}" for offset in row) for row in offsets.tolist()]


def _atom_named(source: Any) -> MMAAtom | CopyAtom | None:
    if not isinstance(source, str) or not re.fullmatch(r"SM\d\w{1,80}", name := source.strip()):
        return None
    from tensor_layouts import atoms_nv

    atoms = {key: atom for key, atom in vars(atoms_nv).items() if isinstance(atom, MMAAtom | CopyAtom)}
    if name not in atoms:
        raise ArgumentError(f"layout: tensor_layouts.atoms_nv has no atom {name}.{suggestion(name, atoms)}")
    return atoms[name]


def _tables(source: Any, bits: int | None) -> list[Table]:
    if isinstance(source, str):
        parsed = parse_layouts(source)
        return [table for layout, told in parsed for table in _tables(layout, bits or told)]
    if isinstance(source, Tensor):
        return _tables(source.layout, bits)
    if isinstance(source, Swizzle):
        # By itself, it is shown on one period of row-major offsets.
        columns = 1 << (source.base + abs(source.shift))
        return _tables(ComposedLayout(source, Layout((1 << source.bits, columns), (columns, 1))), bits)
    if isinstance(source, Layout | ComposedLayout):
        return [Table(written(source), source, bits or 32)]
    if isinstance(source, CopyAtom):
        return _copy_tables(source, bits or 16)
    if hasattr(source, "shape") and (hasattr(source, "strides") or hasattr(source, "element_size")):
        return [_array_table(source, bits)]
    raise ArgumentError(
        f'layout: cannot draw a {type(source).__name__}. Pass text such as "(4,8):(8,1)", a tensor-layouts object'
        " or an array."
    )


def _copy_tables(atom: CopyAtom, bits: int) -> list[Table]:
    from tensor_layouts import upcast

    sides = {"source": atom.src_layout_bits, "destination": atom.dst_layout_bits}
    try:
        return [Table(f"{atom.name} {side}", upcast(tv, bits), bits, ("thread", "value")) for side, tv in sides.items()]
    except ValueError:
        raise ArgumentError(f"layout: {atom.name} cannot copy elements of {bits // 8} bytes.") from None


def _array_table(array: Any, bits: int | None) -> Table:
    """Offsets count elements from the array's first."""
    if hasattr(array, "element_size"):
        itemsize, strides = array.element_size(), tuple(array.stride())
    elif not array.itemsize or any(stride % array.itemsize for stride in array.strides):
        strided = Layout(tuple(array.shape), tuple(array.strides))
        return Table(f"{written(strided)} in bytes", strided, 8)
    else:
        itemsize, strides = array.itemsize, tuple(stride // array.itemsize for stride in array.strides)
    strided = Layout(tuple(array.shape), strides)
    return Table(f"{written(strided)} of {str(array.dtype).removeprefix('torch.')}", strided, bits or 8 * itemsize)
