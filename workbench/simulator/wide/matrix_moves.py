"""ldmatrix, stmatrix and movmatrix: 8 x 8 matrices of 16-bit elements, one to a register."""

import numpy as np

from ..warp import Operation, WarpView
from ..words import Words
from .fragments import LANES

_ROW_BYTES = 16
_COUNTS = {"x1": 1, "x2": 2, "x4": 4}


def _transposer(form: Words) -> tuple[int, int, int]:
    """Take the modifiers that all three share; return the order of the axes of [matrix, row, column]."""
    form.one_of(["m8n8"])
    form.one_of(["b16"])
    return (0, 2, 1) if form.has("trans") else (0, 1, 2)


def _rearranged(data: np.ndarray, axes: tuple[int, int, int]) -> np.ndarray:
    """A register holds its matrix row by row, so bytes in order are both 8 rows of memory and 32 lanes."""
    return data.view(np.uint16).reshape(-1, 8, 8).transpose(axes).reshape(-1)


def load(form: Words) -> Operation:
    axes, count, space = _transposer(form), _COUNTS[form.one_of(_COUNTS)], form.space()
    registers, address, lanes = form.vector(count), form.address(), LANES[: 8 * count]

    def run(warp: WarpView) -> None:
        rows = warp.load(warp.address(address, space)[lanes], _ROW_BYTES, lanes)
        warp.write(registers, _rearranged(rows, axes).view(np.uint32).reshape(count, 32))

    return run


def store(form: Words) -> Operation:
    axes, count, space = _transposer(form), _COUNTS[form.one_of(_COUNTS)], form.space()
    address, registers, lanes = form.address(), form.vector(count), LANES[: 8 * count]

    def run(warp: WarpView) -> None:
        rows = _rearranged(warp.read(registers).astype(np.uint32), axes).view(np.uint8).reshape(-1, _ROW_BYTES)
        warp.store(warp.address(address, space)[lanes], rows, lanes)

    return run


def transpose(form: Words) -> Operation:
    axes, target, source = _transposer(form), form.take(), form.take()

    def run(warp: WarpView) -> None:
        warp.write(target, _rearranged(warp.read(source).astype(np.uint32), axes).view(np.uint32))

    return run
