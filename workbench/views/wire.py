"""Pack a scene for the browser: deflated JSON followed by the arrays it names. `static/wire.js` unpacks it."""

import json
import math
import struct
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from .colours import MARK_COLOURS
from .model import Details, Slider
from .scene import GridScene, Layer, PanelScene, Scene

MAX_CELLS = 2**21  # of a larger grid, the browser has the overview and one window of cells at a time
WINDOW_CELLS = 2**18
SAMPLE_BYTES = 2**16
AS_GIVEN = "title shape origin size plane hover key focus reveal click x_label y_label caption column_names row_names"
INTEGER_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.int32, np.uint32)


def cell_count(scene: Scene) -> int:
    return sum(panel.grid.size for panel in scene.grids)


def pack(scene: Scene, centres: Mapping[str, int] | None = None) -> bytes:
    """`centres` gives, for the very large grids of a shape such as "4096x4096", the cell to send a window around."""
    packer = _Packer(centres or {})
    picture = scene.picture
    description = {
        "title": picture.title,
        "help": picture.help,
        "width": scene.width,
        "notes": [asdict(note) for note in picture.notes],
        "controls": [_control(control) for control in picture.controls],
        "values": scene.values,
        "aligned": scene.aligned,
        "fill": scene.fill,
        "legends": {fill: [asdict(legend) for legend in legends] for fill, legends in scene.legends.items()},
        "side": [packer.panel(panel) for panel in scene.side],
        "rows": [[panel and packer.panel(panel) for panel in row] for row in scene.rows],
    }
    header = json.dumps(description, separators=(",", ":"), default=_plain).encode()
    header += b" " * (-(len(header) + 4) % 8)
    return _deflate([struct.pack("<I", len(header)) + header, *packer.chunks])


def _deflate(chunks: list[bytes]) -> bytes:
    """One raw deflate stream. Large chunks that hardly shrink, as measured floats do not, are merely stored."""
    parts = []
    for chunk in filter(None, chunks):
        is_noise = len(chunk) > SAMPLE_BYTES and len(zlib.compress(chunk[:SAMPLE_BYTES], 1)) > 0.6 * SAMPLE_BYTES
        stream = zlib.compressobj(0 if is_noise else 1, wbits=-zlib.MAX_WBITS)
        parts += [stream.compress(chunk), stream.flush(zlib.Z_SYNC_FLUSH)]
    return b"".join([*parts, zlib.compressobj(wbits=-zlib.MAX_WBITS).flush()])


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else list(value)


def _control(control: Any) -> dict[str, Any]:
    described = {"kind": type(control).__name__, **vars(control)}
    if isinstance(control, Slider) and isinstance(steps := control.options, range):  # which may be millions long
        described["options"] = {"start": steps.start, "step": steps.step, "length": len(steps)}
    return described


class _Packer:
    def __init__(self, centres: Mapping[str, int]) -> None:
        self.chunks: list[bytes] = []
        self._size = 0
        self._centres = centres
        self._fields: dict[tuple[int, str], dict[str, Any]] = {}

    def panel(self, scene: PanelScene) -> dict[str, Any]:
        if not isinstance(scene, GridScene):
            return {"kind": type(scene.panel).__name__, "width": scene.width, **asdict(scene.panel)}
        grid, window = scene.grid, self._window(scene)
        return {
            "kind": "Grid",
            **{name: getattr(grid, name) for name in AS_GIVEN.split()},
            **asdict(scene.frames),
            "width": scene.width,
            "corner": scene.corner,
            "window": [window[0].start, window[1].start, *(side.stop - side.start for side in window)],
            "colourings": {
                name: {"layer": self._layer(c.layer, window), "palette": c.palette, "label": c.label}
                for name, c in scene.colourings.items()
            },
            "fields": {name: self._shared_field(values, window) for name, values in scene.fields.items()},
            "details": grid.details and self._details(grid.details),
            "marks": scene.marks and self._layer(scene.marks, window),
            "symbols": [{"name": m.name, "symbol": m.symbol, "colour": MARK_COLOURS[m.symbol]} for m in grid.marks],
            "lit": scene.lit and self._layer(scene.lit, window),
            "rules": [{**vars(r), "rows": self._array(r.rows), "cols": self._array(r.cols)} for r in scene.rules],
            "boxes": [vars(box) for box in sorted(grid.boxes, key=lambda box: box.strong)],
        }

    def _window(self, scene: GridScene) -> tuple[slice, slice]:
        rows, cols = scene.grid.plane
        if rows * cols <= MAX_CELLS:
            return slice(0, rows), slice(0, cols)
        row, col = divmod(self._centres.get(f"{rows}x{cols}", scene.grid.focus), cols)
        height = min(rows, max(math.isqrt(WINDOW_CELLS), WINDOW_CELLS // cols))
        width = min(cols, WINDOW_CELLS // height)
        top, left = max(0, min(row - height // 2, rows - height)), max(0, min(col - width // 2, cols - width))
        return slice(top, top + height), slice(left, left + width)

    def _layer(self, layer: Layer, window: tuple[slice, slice]) -> dict[str, Any]:
        described: dict[str, Any] = {"cells": self._array(layer.cells[window])}
        if layer.merged is not None:
            described |= {"merged": self._array(layer.merged), "merged_shape": layer.merged.shape}
        return described

    def _details(self, details: Details) -> dict[str, Any]:
        order = np.argsort(details.cells, kind="stable")
        fields = {name: self._field(np.asanyarray(values)[order]) for name, values in details.fields.items()}
        for name, names in details.names.items():
            fields[name]["names"] = names
        cells = self._array(np.asarray(details.cells)[order])
        return {"cells": cells, "fields": fields, "template": details.template, "otherwise": details.otherwise}

    def _shared_field(self, values: np.ndarray, window: tuple[slice, slice]) -> dict[str, Any]:
        key = id(values), str(window)
        if key not in self._fields:
            self._fields[key] = self._field(values[window])
        return self._fields[key]

    def _field(self, values: np.ndarray) -> dict[str, Any]:
        field: dict[str, Any] = {}
        data = np.ma.getdata(values)
        if np.ma.is_masked(values):
            field["missing"] = self._array(np.ma.getmaskarray(values))
        if data.dtype.kind not in "biuf":
            names, data = np.unique(data.astype(str), return_inverse=True)
            field["names"] = names.tolist()
        return field | {"values": self._array(data)}

    def _array(self, array: np.ndarray) -> dict[str, Any]:
        array = array.astype(_narrowest(array), copy=False)
        described = {"dtype": array.dtype.name, "offset": self._size, "length": array.size}
        self.chunks += [array.tobytes(), bytes(-array.nbytes % 8)]
        self._size += array.nbytes + len(self.chunks[-1])
        return described


def _narrowest(array: np.ndarray) -> type:
    if array.dtype.kind == "f":
        return np.float32 if array.itemsize <= 4 else np.float64
    low, high = int(array.min(initial=0)), int(array.max(initial=0))
    widest = np.int64 if low < 0 else np.uint64
    return next((t for t in INTEGER_TYPES if np.iinfo(t).min <= low and high <= np.iinfo(t).max), widest)
