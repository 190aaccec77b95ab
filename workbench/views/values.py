"""An array drawn by its values, as the stepping view and `why` show it."""

import numpy as np

from ..analysis.comparing.closeness import float_info
from ..analysis.stepping.recording import number_text
from .cropping import Crop
from .model import Categories, Grid, Mark, Scale, literal

MOST_CELLS = 2**14  # drawn again at every step


def as_field(values: np.ndarray) -> np.ndarray:
    """Real numbers as they are, and structs or anything else as text. Masks are kept."""
    data, mask = np.ma.getdata(values), np.ma.getmaskarray(values)
    if data.dtype.kind in "biu" or (float_info(data.dtype) and data.dtype.kind != "c"):
        return values
    texts = [str(each) if data.dtype.kind == "c" else number_text(each) for each in data.flat]
    flags = np.ascontiguousarray(mask).reshape(-1).view(np.uint8).reshape(*data.shape, -1)  # one for each field
    return np.ma.array(np.array(texts, str).reshape(data.shape), mask=flags.all(axis=-1))


def value_fill(values: np.ndarray, title: str) -> Categories | Scale:
    if values.dtype.kind == "U":
        return Categories(np.ma.array(np.zeros(values.shape, int), mask=np.ma.getmaskarray(values)), "")
    return Scale(values, title)


def value_grid(name: str, values: np.ndarray, focus: int) -> Grid:
    """The part around the flat index `focus`."""
    values = np.atleast_1d(values)
    crop = Crop.around(focus, values.shape, MOST_CELLS)
    shown = as_field(values[crop.slices])
    is_text = shown.dtype.kind == "U"
    return Grid(
        name + "".join(f"[{extent}]" for extent in values.shape),
        shown.shape,
        {"value": value_fill(shown, name)},
        {"value": shown, "unset": np.ma.array(np.full(shown.shape, "not set"), mask=~np.ma.getmaskarray(shown))},
        label="" if is_text else "{value}",
        hover=f"{literal(name)}{{index}} = {{value}}\n{literal(name)}{{index}} is {{unset}}",
        marks=[] if is_text else [Mark(np.ma.filled(~np.isfinite(shown), False), "NaN or infinity")],
        focus=crop.cell(focus),
        wrap=8 if shown.size <= 128 else 16 if shown.size <= 256 else None,  # by size alone, to stay put between steps
        origin=crop.origin,
        caption="" if crop.is_whole else f"only {crop.place} is drawn",
    )


def drawn_part(grid: Grid, whole: np.ndarray) -> np.ndarray:
    """Of an array that has the shape of the one given to `value_grid`."""
    return np.atleast_1d(whole)[tuple(slice(at, at + extent) for at, extent in zip(grid.origin, grid.shape))]
