"""Turn a fill into one byte a cell, a palette and a legend."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from .model import Categories, Scale
from .templates import short_number

# Paul Tol's "light" scheme, which colour-blind readers can tell apart and which takes black labels.
HUES = ("#77AADD", "#EE8866", "#EEDD88", "#44BB99", "#FFAABB", "#99DDFF", "#AAAA00", "#B8A1D9")
SHADES = (0.0, -0.3, 0.55, -0.5)  # towards white if positive, towards black if negative
CATEGORY_COUNT = len(HUES) * len(SHADES)
RAMPS = {  # evenly spaced points of viridis, and ColorBrewer's YlOrRd
    "ordered": "#440154 #482475 #414487 #355f8d #2a788e #21918c #22a884 #44bf70 #7ad151 #bddf26 #fde725",
    "heat": "#ffffcc #ffeda0 #fed976 #feb24c #fd8d3c #fc4e2a #e31a1c #bd0026 #800026",
}
LEVELS = 64
MAX_SWATCHES = 8  # an integer scale with no more values than this lists them
MARK_COLOURS = {"cross": "#D81B60", "dot": "#7A3FE0", "ring": "#0077BB", "slash": "#959da6"}


@dataclass(frozen=True)
class Swatch:
    colour: str
    text: str
    value: int = 0


@dataclass(frozen=True)
class Legend:
    """A colour key. Its `style` is "named" or "numbered" swatches, a "ramp" between two ends, a symbol, or "line"."""

    title: str
    style: str
    swatches: tuple[Swatch, ...] = ()
    ends: tuple[str, ...] = ()
    weight: float = 0


@dataclass(frozen=True)
class Paint:
    codes: np.ndarray  # uint8: 0 for an empty cell, else 1 + an index into the palette
    palette: Sequence[str]
    legend: Legend | None
    keep_largest: bool = False


def rgb(colour: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8).astype(float)


def ink(colour: str) -> str:
    """Black or white, whichever reads better on a colour."""
    return "#111111" if rgb(colour) @ (0.299, 0.587, 0.114) > 135 else "#ffffff"


def _hex(channels: np.ndarray) -> str:
    return "#" + np.round(channels).astype(np.uint8).tobytes().hex()


@cache
def category_palette() -> tuple[str, ...]:
    return tuple(_hex(rgb(hue) * (1 - abs(shade)) + 255 * max(shade, 0)) for shade in SHADES for hue in HUES)


@cache
def _ramp_palette(ramp: str) -> tuple[str, ...]:
    points = np.array([rgb(colour) for colour in RAMPS[ramp].split()])
    at = np.linspace(0.04, 0.96, LEVELS) * (len(points) - 1)
    return tuple(map(_hex, np.transpose([np.interp(at, range(len(points)), channel) for channel in points.T])))


def paint(fill: Categories | Scale, values: np.ndarray) -> Paint:
    """Colour `values`, which are the fill's own, folded as they are drawn."""
    data, present = np.ma.getdata(values), ~np.ma.getmaskarray(values)
    if isinstance(fill, Categories):
        return _paint_categories(fill, data.astype(np.int64, copy=False), present)
    return _paint_scale(fill, data, present)


def _paint_categories(fill: Categories, data: np.ndarray, present: np.ndarray) -> Paint:
    present &= data >= 0
    codes = ((data % CATEGORY_COUNT).astype(np.uint8) + 1) * present
    palette = category_palette()
    swatches = tuple(
        Swatch(palette[value % CATEGORY_COUNT], fill.names[value] if value < len(fill.names) else str(value), value)
        for value in _smallest_values(data[present], CATEGORY_COUNT + 1)
    )
    legend = Legend(fill.title, "named" if fill.names else "numbered", swatches)
    return Paint(codes, palette, legend if fill.title or fill.names else None)


def _smallest_values(values: np.ndarray, count: int) -> list[int]:
    small = np.flatnonzero(np.bincount(np.minimum(values, 4096), minlength=4097)[:-1])  # avoids sorting millions
    return (small if len(small) >= count else np.union1d(small, values[values >= 4096]))[:count].tolist()


def _paint_scale(fill: Scale, data: np.ndarray, present: np.ndarray) -> Paint:
    whole = data.dtype.kind in "biu"
    data = data.astype(np.float64)
    present &= np.isfinite(data)
    palette = _ramp_palette(fill.ramp)
    if not present.any():
        return Paint(np.zeros(data.shape, np.uint8), palette, None)
    low = float(data.min(where=present, initial=np.inf) if fill.low is None else fill.low)
    high = float(data.max(where=present, initial=-np.inf) if fill.high is None else fill.high)

    def level(values: np.ndarray) -> np.ndarray:
        if high <= low:
            return np.full(values.shape, 0 if fill.ramp == "heat" and low == 0 else LEVELS // 2, np.uint8)
        with np.errstate(all="ignore"):  # halves, so that the widest range of doubles does not overflow
            share = (values / 2 - low / 2) / (high / 2 - low / 2)
            return np.clip(share * LEVELS, 0, LEVELS - 1).astype(np.uint8)

    if high <= low or (whole and high - low < MAX_SWATCHES):
        steps = low + np.arange(max(0, int(high - low)) + 1)
        swatches = tuple(Swatch(palette[at], short_number(step)) for step, at in zip(steps, level(steps)))
        legend = Legend(fill.title, "named", swatches)
    else:
        ends = tuple(f"{int(end):,}" if whole else short_number(end) for end in (low, high))
        legend = Legend(fill.title, "ramp", tuple(Swatch(colour, "") for colour in palette[::3]), ends)
    return Paint((level(data) + 1) * present, palette, legend, keep_largest=fill.ramp == "heat")


def merge_legends(legends: Iterable[Legend]) -> list[Legend]:
    """One legend for each meaning, however many panels use it."""
    merged: list[Legend] = []
    for legend in legends:
        twin = next((i for i, other in enumerate(merged) if _same_meaning(legend, other)), None)
        if twin is None:
            merged.append(legend)
        elif legend != merged[twin]:
            swatches = sorted({*legend.swatches, *merged[twin].swatches}, key=lambda swatch: swatch.value)
            merged[twin] = replace(legend, swatches=tuple(swatches))
    return [_shortened(legend) for legend in merged if legend.swatches]


def _same_meaning(a: Legend, b: Legend) -> bool:
    categorical = all(
        swatch.colour == category_palette()[swatch.value % CATEGORY_COUNT] for swatch in a.swatches + b.swatches
    )
    return a == b or (categorical and (a.title, a.style) == (b.title, b.style))


def _shortened(legend: Legend) -> Legend:
    if len(legend.swatches) <= CATEGORY_COUNT:
        return legend
    title = f"{legend.title} (colours repeat every {CATEGORY_COUNT})"
    return replace(legend, title=title, swatches=legend.swatches[:CATEGORY_COUNT])
