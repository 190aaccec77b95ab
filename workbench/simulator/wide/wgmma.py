"""wgmma.mma_async: four warps multiply 64 rows of A by B. Each warp computes its own 16 rows, at once."""

from functools import lru_cache

import numpy as np

from ..tma_descriptors import CHUNK, swizzled
from ..warp import Operation, WarpView
from ..words import Words, require
from .elements import ACCUMULATORS, ELEMENTS, Element
from .fragments import accumulator, factor
from .products import Product

_ROWS = 16  # of A and D, for each warp
_SWIZZLES = (0, 128, 64, 32)  # by a matrix descriptor's top two bits
_FP8_FRACTION_BITS = 13


def multiply(form: Words) -> Operation:
    m, n, k = form.shape()
    d, a, b = (ELEMENTS[form.one_of(ELEMENTS)] for _ in range(3))
    require(m == 64 and 0 < n <= 256 and n % 8 == 0 and a.bits == b.bits >= 8 and k * a.bits == 256)
    require(d.name in ACCUMULATORS and a.is_float == b.is_float == d.is_float)
    if a.is_float:
        product = Product(a, b, d, fraction_bits=_FP8_FRACTION_BITS) if a.bits == 8 else Product(a, b, d)
    else:
        product = Product(a, b, d, saturate=form.has("satfinite"))

    result, a_fragment = accumulator(d, _ROWS, n), factor(a, _ROWS, k)
    sums = form.vector(result.register_count)
    a_in_registers = bool(form.operands) and isinstance(form.operands[0], tuple)
    a_registers = form.vector(a_fragment.register_count) if a_in_registers else ()
    a_descriptor = 0 if a_in_registers else form.take()
    b_descriptor, keep_sums = form.take(), form.take()
    negate = a.is_float and form.take() != form.take()
    a_transposed = a.bits == 16 and not a_in_registers and bool(form.take())
    b_transposed = a.bits == 16 and bool(form.take())

    def run(warp: WarpView) -> None:
        warp.begin_wgmma()
        if a_in_registers:
            left = a_fragment.read(warp, a_registers)
        else:
            first = warp.index % 4 * _ROWS
            left = _shared_matrix(warp, int(warp.read(a_descriptor)[0]), a, range(first, first + _ROWS), a_transposed)
        right = _shared_matrix(warp, int(warp.read(b_descriptor)[0]), b, range(n), b_transposed)
        earlier = result.read(warp, sums) if warp.read(keep_sums)[0] else np.zeros(result.shape)
        result.write(warp, sums, product(-left if negate else left, right, earlier))

    return run


def _shared_matrix(warp: WarpView, descriptor: int, element: Element, rows: range, transposed: bool) -> np.ndarray:
    """Some rows of A, or of B's transpose, with k along each."""
    addresses = warp.shared_address(_chunk_offsets(descriptor, rows, transposed))
    warp.read_swizzled(int(addresses[0]), _SWIZZLES[descriptor >> 62])
    values = element.unpack(warp.load(addresses, CHUNK, 0))
    if transposed:
        return values.reshape(len(rows) // 8, -1, 8).swapaxes(1, 2).reshape(len(rows), -1)
    return values.reshape(2, len(rows), -1).swapaxes(0, 1).reshape(len(rows), -1)


@lru_cache(maxsize=512)
def _chunk_offsets(descriptor: int, rows: range, transposed: bool) -> np.ndarray:
    """Where a matrix descriptor puts each 16-byte chunk: [half of k, row], or if transposed [eight rows, k]."""
    start, leading, stride = (((descriptor >> shift) & 0x3FFF) * CHUNK for shift in (0, 16, 32))
    swizzle, base = _SWIZZLES[descriptor >> 62], (descriptor >> 49) & 7
    width = swizzle or CHUNK  # eight lines of this many bytes lie together
    if transposed:
        lines, along = np.arange(16), np.array(rows[::8])[:, None] * 2
        line_step, along_step = (stride, leading) if swizzle else (leading, stride)
    else:
        lines, along = np.array(rows), np.array([[0], [CHUNK]])
        line_step, along_step = stride, leading
    offsets = start + lines // 8 * line_step + lines % 8 * width + along // width * along_step + along % width
    return swizzled(offsets, swizzle, base).ravel()
