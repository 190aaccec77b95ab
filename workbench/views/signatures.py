"""The bytes of a kernel's parameters, with their offsets and padding."""

from itertools import pairwise

import numpy as np

from ..api.inspection import Signature
from .model import Box, Categories, Grid, Mark, Note, Picture


def draw(signature: Signature) -> Picture | None:
    if not (parts := signature.parts()):
        return None
    wrap = next((width for width in (16, 32, 64, 128) if signature.size <= 12 * width), 256)
    parameters, texts, boxes = np.full(signature.size, -1), np.empty(signature.size, object), []
    for offset, size, name, ctype, parameter in parts:
        end = offset + size
        parameters[offset:end] = -1 if parameter is None else parameter
        texts[offset:end] = f"{f'{ctype} {name}' if name else 'padding'}\noffset {offset}, size {size}"
        edges = [offset, *range((offset // wrap + 1) * wrap, end, wrap), end]
        boxes += [Box(first // wrap, first % wrap, 1, stop - first, name) for first, stop in pairwise(edges)]
    grid = Grid(
        f"{signature.size} bytes",
        (signature.size,),
        {"": Categories(parameters, "", [str(parameter) for parameter in signature])},
        {"text": texts.astype(str)},
        label=" " * 7,  # widens the cells, for the names of one-byte fields
        hover="byte {cell}\n{text}",
        marks=[Mark(parameters < 0, "padding", "slash")],
        boxes=boxes,
        wrap=wrap,
    )
    padding = np.count_nonzero(parameters < 0)
    note = Note(f"{padding} of the {signature.size} bytes are padding, which aligns what follows.")
    return Picture(signature.heading, [[grid]], [note] if padding else [])
