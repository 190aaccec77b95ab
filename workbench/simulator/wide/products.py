"""The arithmetic of Hopper's tensor cores, which is not IEEE's."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from ...c_types import limits_of
from .elements import Element, canonical_nans

_NO_EXPONENT = -400  # of a zero: below that of any other term


@dataclass(frozen=True)
class Product:
    """D = A B + C, on float64 arrays of [m, k], [n, k] and [m, n]. The result has D's dtype."""

    a: Element
    b: Element
    d: Element
    saturate: bool = False
    bit_operation: str | None = None  # "and" or "xor", for single bits
    fraction_bits: int = 25  # how much of each term survives alignment with the largest

    def __call__(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            if self.d.name == "s32":
                return self._integers(a, b, c)
            if self.d.name == "f64":
                return _fused_chain(a, b, c)
            return self._aligned_sum(a, b, c)

    def _integers(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        products = a @ (1 - b).T + (1 - a) @ b.T if self.bit_operation == "xor" else a @ b.T
        total = (products + c).astype(np.int64)
        return (total.clip(-(2**31), 2**31 - 1) if self.saturate else total).astype(np.int32)

    def _aligned_sum(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
        """Exact products are cut to a fixed point that the largest term sets, and added with C in one step."""
        a, b = a.T.copy()[:, :, None], b.T.copy()[:, None, :]
        largest = (_exponents(a, self.a) + _exponents(b, self.b)).max(axis=0)
        scale = np.ldexp(1.0, self.fraction_bits - np.maximum(largest, _exponents(c, self.d)))
        terms = a * b
        terms *= scale
        total = (np.trunc(terms, out=terms).sum(axis=0) + np.trunc(c * scale)) / scale
        if self.d.name == "f32":
            total = _chop(total, min(self.fraction_bits, 23))
        return canonical_nans(total.astype(self.d.dtype) + self.d.dtype(0))  # never a negative zero


@cache
def _least_exponent(element: Element) -> int:
    return int(limits_of(np.dtype(element.dtype)).minexp)


def _exponents(values: np.ndarray, element: Element) -> np.ndarray:
    exponents = np.maximum(np.frexp(values)[1] - 1, _least_exponent(element)).astype(np.int16)
    exponents[values == 0] = _NO_EXPONENT
    return exponents


def _chop(values: np.ndarray, fraction_bits: int) -> np.ndarray:
    """Round towards zero, within float32's range of exponents."""
    unit = np.ldexp(1.0, np.maximum(np.frexp(values)[1] - 1, -126) - fraction_bits)
    return np.trunc(values / unit) * unit


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = values * (2**27 + 1)
    high = spread - (spread - values)
    return high, values - high


def _fused_chain(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    """A fused multiply-add for each k in turn. NumPy has none, so each step adds back its two rounding errors."""
    a, b = a.T[:, :, None], b.T[:, None, :]
    (a_high, a_low), (b_high, b_low), products = _halves(a), _halves(b), a * b
    errors = a_high * b_high - products + a_high * b_low + a_low * b_high + a_low * b_low
    for product, product_error in zip(products, errors):
        total = c + product
        added = total - c
        error = (c - (total - added)) + (product - added) + product_error
        c = np.where(np.isfinite(error), total + error, total)
    return c
