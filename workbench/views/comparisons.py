"""The picture of a comparison: actual, expected and error, with the wrong elements marked."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..analysis.comparing.closeness import distance, float_info, widen
from ..analysis.comparing.comparison import Comparison
from ..analysis.comparing.writers import Writers
from .cropping import MOST_CELLS, Crop
from .model import Grid, Mark, Note, Panel, Picture, Scale
from .templates import who_fields
from .why import answer, input_grids, steps_from

_MOST_MARKED = 32


def picture(comparison: Comparison) -> Picture | None:
    plain, writers = _picture(comparison), comparison._writers
    if plain is None or writers is None:
        return plain
    grids = [replace(grid, click="element") for grid in plain.rows[0] if isinstance(grid, Grid)]
    shape = np.atleast_1d(comparison._fields[comparison._shown_field][0]).shape
    help = "Hover an element for its values. Click it to ask why, then click a line to step from there."

    def ask(element: Sequence[Any] | None = None, link: int | None = None, **_: Any) -> Picture:
        if not element:
            return replace(plain, rows=[grids], rebuild=ask, help=help)
        flat = int(np.ravel_multi_index(grids[0].index(element[1]), shape))
        why = writers.why(flat // (math.prod(shape) // writers.last.size))  # a struct's field may have axes of its own
        box = grids[0].outline(element[1])
        outlined, inputs = [replace(grid, boxes=[box]) for grid in grids], input_grids(why)
        rows: list[Sequence[Panel]] = [outlined, [answer(why), *inputs[:1]], inputs[1:]]
        asked = replace(ask(), rows=rows, state={"element": element})
        return asked if link is None else steps_from(why, link, "comparison", asked)

    return ask()


def _picture(comparison: Comparison) -> Picture | None:
    path = comparison._shown_field
    actual, expected = (np.atleast_1d(values) for values in comparison._fields[path])
    if not actual.size or not expected.size:
        return None
    notes = [Note(comparison.hint, "warning")] if comparison.hint else []
    if not comparison._differences:
        if max(actual.size, expected.size) > MOST_CELLS:
            return None
        return Picture(comparison._verdict(), [_value_grids(actual, expected, path, {}, "", 0)], notes)

    wrong = np.atleast_1d(comparison._differences[path].wrong)
    notes.append(Note(comparison._worst_errors()))
    crop = Crop.around(int(np.argmax(wrong)), wrong.shape)
    window = crop.slices
    notes += crop.notes
    actual, expected, wrong = actual[window], expected[window], wrong[window]
    error = distance(actual, expected)
    fields = {"actual": _printable(actual), "expected": _printable(expected), "error": error.astype(np.float32)}
    hover = "{index}: actual {actual}, expected {expected}, error {error}"
    # Marks keep a few wrong elements from being overlooked, but many would hide the map of errors.
    few = np.count_nonzero(wrong) <= _MOST_MARKED
    marks = [Mark(wrong, "wrong", "cross") if few else Mark(np.isinf(error), "wrong: NaN or infinity", "cross")]
    shown = error if comparison else np.ma.masked_array(error, ~wrong)
    writers = comparison._writers
    if writers and writers.last.shape == comparison._differences[path].wrong.shape != ():
        who, writer_fields = _writer_fields(writers, window)
        fields |= writer_fields
        hover += f"\nwritten by {who}, on line {{line}}"
        if writers.saw_everything:
            marks.append(Mark(wrong & (writers.last[window] < 0), "wrong, and never written", "ring"))
    focus = int(np.argmax(wrong))
    errors = Grid(
        "error" if comparison else "error, where wrong",
        wrong.shape,
        {"value": Scale(shown, "error", 0, float(error[np.isfinite(error)].max(initial=0)) or 1, "heat")},
        fields,
        label="{error}",
        hover=hover,
        marks=[mark for mark in marks if mark.where.any()],
        focus=focus,
    )
    grids = [*_value_grids(actual, expected, path, fields, hover, focus), errors]
    return Picture(
        comparison._verdict(),
        [[replace(grid, origin=crop.origin) for grid in grids]],
        notes,
        help="Hover an element for its values. With trace=, a click on one tells why it is what it is.",
    )


def _value_grids(
    actual: np.ndarray, expected: np.ndarray, path: str, fields: dict[str, np.ndarray], hover: str, focus: int
) -> list[Grid]:
    arrays = {"actual": actual, "expected": expected}
    is_complex = "c" in actual.dtype.kind + expected.dtype.kind
    heights = {name: np.abs(widen(values)) if is_complex else widen(values) for name, values in arrays.items()}
    # The reference sets the scale, so that one wild value does not flatten every other colour.
    finite = heights["expected"][np.isfinite(heights["expected"])]
    if not finite.size or finite.min() == finite.max():
        finite = np.concatenate([values[np.isfinite(values)] for values in heights.values()])
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    grids = []
    for name, height in heights.items():
        marks = [Mark(np.isnan(height), "NaN", "slash"), Mark(np.isinf(height), "infinity", "dot")]
        grids.append(
            Grid(
                name + path,
                height.shape,
                {"value": Scale(height, "magnitude" if is_complex else "value", low, high)},
                fields or {name: _printable(arrays[name])},
                label=f"{{{name}}}",
                hover=hover or f"{{index}}: {{{name}}}",
                marks=[mark for mark in marks if mark.where.any()],
                focus=focus,
            )
        )
    return grids


def _printable(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "c":
        return values.astype(np.complex64).astype(str) if values.size <= 1 << 16 else np.abs(values)
    return values.astype(np.float32) if float_info(values.dtype) and values.itemsize < 4 else values


def _writer_fields(writers: Writers, window: tuple[slice, ...]) -> tuple[str, dict[str, np.ndarray]]:
    last = writers.last[window]
    block, thread, line = (
        np.ma.masked_array(np.append(writers.writes[name], 0)[last], last < 0) for name in ("block", "thread", "line")
    )
    who, fields = who_fields("", block, thread, writers.trace.grid, writers.trace.block)
    return who, fields | {"line": line}
