"""How far apart two arrays of numbers are, and how far apart they may be."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...c_types import limits_of

_CHUNK = 1 << 18  # elements widened to float64 at a time, so that GPU-sized arrays need little more memory
SAMPLE = 1 << 16


class Precision(NamedTuple):
    rtol: float
    largest_atol: float
    rounding: float  # the largest relative error that a long computation could put down to rounding


# By the bits of mantissa that a type stores. Narrower types (fp8) may be one step out.
_PRECISIONS = {
    52: Precision(1e-9, 1e-7, 1e-6),
    23: Precision(1e-5, 1e-3, 3e-4),
    10: Precision(2e-3, 1e-2, 1e-2),
    7: Precision(1.6e-2, 5e-2, 4e-2),
}


def float_info(dtype: np.dtype) -> np.finfo | None:
    """The limits of a real or complex floating type, bfloat16 and fp8 included; None for any other."""
    try:
        return limits_of(dtype.newbyteorder("="))
    except ValueError:
        return None


def widen(values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64, copy=False)


def sample(values: np.ndarray, most: int = SAMPLE) -> np.ndarray:
    """A bounded selection of the elements, flat: the same places for any array of the same size."""
    if values.size <= most:
        return values.reshape(-1)
    return values.flat[np.random.default_rng(0).integers(values.size, size=most)]


def distance(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """|actual - expected|. It is 0 where both hold NaN or the same infinity, and infinite where only one does."""
    if actual.dtype.kind == "c" or expected.dtype.kind == "c":
        return np.hypot(distance(actual.real, expected.real), distance(actual.imag, expected.imag))
    wide_actual, wide_expected = widen(actual), widen(expected)
    with np.errstate(all="ignore"):
        gap = np.abs((wide_actual - wide_expected) + (_lost_bits(actual) - _lost_bits(expected)))
    undefined = np.isnan(gap)
    if not undefined.any():
        return gap
    same = (wide_actual == wide_expected) | (np.isnan(wide_actual) & np.isnan(wide_expected))
    return np.where(undefined, np.where(same, 0.0, np.inf), gap)


def _lost_bits(values: np.ndarray) -> np.ndarray | float:
    """What a 64-bit integer loses on its way to float64."""
    if values.dtype.kind not in "iu" or values.itemsize < 8:
        return 0.0
    low = values & 0xFFF
    return (widen(values - low) - widen(values)) + widen(low)


@dataclass(frozen=True)
class Tolerance:
    """Two numbers are close if |actual - expected| <= atol + rtol * |expected|."""

    rtol: float
    atol: float
    dtype: np.dtype  # the type that the defaults follow

    @classmethod
    def choose(cls, actual: np.ndarray, expected: np.ndarray, rtol: float | None, atol: float | None) -> "Tolerance":
        """Fill in what is not given from the coarser of the two types. An integer result must be exact."""
        info = float_info(actual.dtype)
        if info is None:
            return cls(rtol or 0.0, atol or 0.0, actual.dtype)
        other = float_info(expected.dtype)
        dtype, info = (expected.dtype, other) if other and other.nmant < info.nmant else (actual.dtype, info)
        default = precision_of(info)
        rtol = default.rtol if rtol is None else rtol
        if atol is None:
            # A fixed atol would let zeros pass for a result whose values are all small, so it follows the data.
            atol = min(min(rtol, default.rtol) * typical_magnitude(expected, info), default.largest_atol)
            atol = float(f"{max(atol, float(info.smallest_subnormal)):.0e}") if rtol else 0.0
        return cls(rtol, atol, dtype)

    def accepts(self, actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
        return self.allows(distance(actual, expected), np.abs(widen(expected)))

    def allows(self, gap: np.ndarray, magnitude: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return (gap == 0) | (np.isfinite(gap) & (gap <= self.atol + self.rtol * magnitude))

    def __str__(self) -> str:
        limits = f"rtol={self.rtol:g}, atol={self.atol:g}" if self.rtol or self.atol else "exact"
        return f"{self.dtype.name}, {limits}"


def precision_of(info: np.finfo) -> Precision:
    step = float(info.eps)
    return _PRECISIONS.get(min(info.nmant, 52), Precision(step, step, step))


def typical_magnitude(values: np.ndarray, info: np.finfo) -> float:
    """The lower quartile of the magnitudes, leaving out those that are zero but for rounding."""
    magnitudes = np.abs(widen(sample(values)))
    magnitudes = magnitudes[np.isfinite(magnitudes)]
    magnitudes = magnitudes[magnitudes > float(info.eps) * min(magnitudes.max(initial=0), 1)]
    return float(np.quantile(magnitudes, 0.25, method="lower")) if magnitudes.size else 1.0


@dataclass(frozen=True)
class Difference:
    """Two arrays of one shape, measured against each other."""

    actual: np.ndarray
    expected: np.ndarray
    tolerance: Tolerance
    wrong: np.ndarray
    worst: tuple[float, float, float]  # absolute, relative and ULP error, where both numbers are finite
    not_finite: int  # mismatches that involve a NaN or an infinity


def measure(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> Difference:
    flat_actual, flat_expected = actual.reshape(-1), expected.reshape(-1)
    wrong = np.empty(actual.size, bool)
    worst, not_finite = np.zeros(3), 0
    for start in range(0, actual.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        gap, magnitude = distance(flat_actual[part], flat_expected[part]), np.abs(widen(flat_expected[part]))
        wrong[part] = ~tolerance.allows(gap, magnitude)
        not_finite += int(np.isinf(gap).sum())
        counted = (gap > 0) & np.isfinite(gap) & np.isfinite(magnitude)
        gap, magnitude = gap[counted], magnitude[counted]
        with np.errstate(all="ignore"):
            errors = gap, (gap / magnitude)[magnitude > 0], gap / _unit_in_last_place(magnitude, tolerance.dtype)
        worst = np.maximum(worst, [error.max(initial=0) for error in errors])
    absolute, relative, ulp = worst.tolist()
    return Difference(actual, expected, tolerance, wrong.reshape(actual.shape), (absolute, relative, ulp), not_finite)


def _unit_in_last_place(magnitude: np.ndarray, dtype: np.dtype) -> np.ndarray | float:
    info = float_info(dtype)
    if info is None:
        return 1.0
    _, exponent = np.frexp(np.maximum(magnitude, float(info.smallest_normal)))
    return np.ldexp(float(info.eps), exponent - 1)
