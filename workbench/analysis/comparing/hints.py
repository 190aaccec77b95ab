"""Recognise the usual shapes of a bug in a wrong result.

Each rule checks its explanation against every element and otherwise keeps quiet: a wrong guess is worse than none.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...c_types import dtype_named
from ..phrases import by, counted
from .closeness import SAMPLE, Difference, Tolerance, distance, float_info, measure, precision_of, sample, widen
from .regions import wrong_region

_EVIDENCE = 3  # fewer wrong elements than this fit any pattern by chance
_SHIFTS_TRIED = 64
_SEARCHED = 1 << 19  # elements around a wrong one in which its value is looked for


def hint_for(difference: Difference, written: np.ndarray | None = None) -> str | None:
    """`written` marks the elements that the kernel is known to have written."""
    with np.errstate(all="ignore"):
        region = wrong_region(difference, written)
        if difference.not_finite:
            return _rearranged(difference) or _shifted(difference) or region or _not_finite(difference)
        hints = (rule(difference) for rule in (_rounding, _rearranged, _scaled, _offset, _shifted))
        return next(filter(None, hints), None) or region or _rows_scaled(difference) or _permuted(difference)


def shape_hint(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> str | None:
    if actual.size != expected.size:
        return "One number is not broadcast: compare with np.full(actual.shape, value)." if not expected.ndim else None
    if actual.T.shape == expected.shape and _match(actual.T, expected, tolerance):
        return "The result is transposed: actual.T matches."
    if _match(actual.reshape(expected.shape), expected, tolerance):
        return f"Only the shape differs: actual.reshape({expected.shape}) matches."
    return None


def _match(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> bool:
    """Most guesses fail on the first few elements tried."""
    if not all(tolerance.accepts(sample(actual, most), sample(expected, most)).all() for most in (256, SAMPLE)):
        return False
    return not measure(actual, expected, tolerance).wrong.any()


def _has_evidence(difference: Difference) -> bool:
    return int(np.count_nonzero(difference.wrong)) >= _EVIDENCE


def _not_finite(difference: Difference) -> str | None:
    actual, expected = widen(difference.actual[difference.wrong]), widen(difference.expected[difference.wrong])
    nans, infinities = int(np.isnan(actual).sum()), int(np.isinf(actual).sum())
    if not np.isfinite(expected).all() and not nans + infinities:
        return "It is the expected array that holds NaN or infinity: check the reference."
    if not nans + infinities:
        return None
    found = [
        f"{kind} in {counted(count, 'element')}" for kind, count in (("NaN", nans), ("infinity", infinities)) if count
    ]
    opening = f"Unexpected {' and '.join(found)}."
    info = float_info(difference.actual.dtype)
    if info and (np.abs(expected[np.isfinite(expected)]) > float(info.max)).any():
        return f"{opening} The answer overflows {difference.actual.dtype.name}, which ends at {float(info.max):g}."
    if not nans:
        return f"{opening} Look for an overflow, or a division by zero."
    return (
        f"{opening} The usual cause is overflow: inf / inf and inf - inf are NaN, so subtract the maximum before exp."
        " 0 / 0 and uninitialised memory give NaN too."
    )


def _rounding(difference: Difference) -> str | None:
    info = float_info(difference.tolerance.dtype)
    if info is None:
        return None
    actual, expected = _wrong_values(difference)
    all_actual, all_expected = widen(sample(difference.actual)), widen(sample(difference.expected))
    if all(_are_counts(values, info) for values in (actual, expected, all_expected)):
        return None
    magnitudes = np.abs(all_expected[np.isfinite(all_expected) & (all_expected != 0)])
    typical = float(np.median(magnitudes)) if magnitudes.size else 0.0
    # The sample may have missed the largest error of all, which counts against the largest value seen.
    largest = difference.worst[0] / (max(np.abs(expected).max(), magnitudes.max(initial=0)) + typical)
    worst = max((distance(actual, expected) / (np.abs(expected) + typical)).max(), largest)
    # Rounding that has built up touches most elements. A lone error among exact ones is something else.
    widespread = 4 * np.count_nonzero(all_actual != all_expected) >= magnitudes.size
    if worst <= 2 * float(info.eps) or (widespread and worst <= precision_of(info).rounding):
        return (
            "This looks like rounding only: every error is tiny beside the values, as when a sum is taken in another"
            " order. If that is acceptable, pass a larger rtol and atol."
        )
    # Either narrow type leaves a float's low 13 bits clear. Asking that first spares a slow import for bfloat16.
    if actual.dtype.kind != "f" or not _has_evidence(difference) or (actual.astype("f4").view("u4") & 0x1FFF).any():
        return None
    for narrow in map(dtype_named, ("float16", "bfloat16")):
        if narrow.itemsize < info.bits // 8:
            fits = (actual == widen(expected.astype(narrow))).all()
            if fits and _match(difference.actual, difference.expected.astype(narrow), Tolerance(0, 0, narrow)):
                return f"This is rounding only: the values are the expected ones, rounded to {narrow.name}."
    return None


def _are_counts(values: np.ndarray, info: np.finfo) -> bool:
    """Whether these are whole numbers small enough to be added with no rounding."""
    return bool(((values == np.round(values)) & (np.abs(values) < 2.0 ** (info.nmant + 1))).all())


def _rearranged(difference: Difference) -> str | None:
    if np.count_nonzero(difference.wrong) < 2 or difference.actual.size < 4:
        return None
    for actual, expected, hint in _rearrangements(difference.actual, difference.expected):
        if _match(actual, expected, difference.tolerance):
            return hint
    return None


def _rearrangements(actual: np.ndarray, expected: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, str]]:
    """Pairs of views that match if the hint beside them is true."""
    swapped = "Are row and column swapped in an index?"
    side = math.isqrt(actual.size)
    if actual.ndim == 1 and side * side == actual.size and side > 2:
        square = actual.reshape(side, side), expected.reshape(side, side).T
        yield *square, f"As a {side} x {side} matrix, the result is transposed. {swapped}"
    if actual.ndim >= 2:
        for turned in (expected.swapaxes(-1, -2), expected.T):
            yield actual.reshape(turned.shape), turned, f"The result is transposed. {swapped}"
        stored = expected.reshape(expected.shape[::-1]).T
        yield actual, stored, f"The result is transposed: it has the right values, laid out by columns. {swapped}"
    for tile in (2, 4, 8, 16, 32, 64, 128):
        if actual.ndim == 2 and actual.shape[0] % tile == actual.shape[1] % tile == 0:
            split = (actual.shape[0] // tile, tile, actual.shape[1] // tile, tile)
            tiles, wanted = actual.reshape(split), expected.reshape(split)
            yield tiles, wanted.swapaxes(1, 3), f"Each {tile} x {tile} tile is in its place, but transposed within."
            if split[0] == split[2]:
                yield tiles, wanted.swapaxes(0, 2), f"The {tile} x {tile} tiles are right, but their places transposed."
    for axis in range(actual.ndim):
        yield actual, np.flip(expected, axis), f"The result is reversed{f' along axis {axis}' * (actual.ndim > 1)}."


def _fitted(difference: Difference) -> Tolerance:
    """The tolerance for values that a rule has computed, which are not exact even if the arrays are."""
    tolerance, info = difference.tolerance, float_info(difference.tolerance.dtype)
    return Tolerance(max(tolerance.rtol, 2 * float(info.eps) if info else 1e-14), tolerance.atol, tolerance.dtype)


def _wrong_values(difference: Difference) -> tuple[np.ndarray, np.ndarray]:
    places = sample(np.flatnonzero(difference.wrong))
    return widen(difference.actual.flat[places]), widen(difference.expected.flat[places])


def _scaled(difference: Difference) -> str | None:
    actual, expected = _wrong_values(difference)
    factor = np.median((actual / expected).real)
    if not _has_evidence(difference) or not factor or not np.isfinite(factor) or abs(factor - 1) < 1e-9:
        return None
    if not _fitted(difference).accepts(actual / factor, expected).all():
        return None
    if not _match(widen(difference.actual) / factor, difference.expected, _fitted(difference)):
        return None
    if np.isclose(factor, -1):
        return "The result is scaled by -1: every sign is wrong."
    if 0 < factor < 0.75 and np.isclose(1 / factor, round(1 / factor), rtol=1e-3):
        cause = "Is a factor missing, or does only part of each sum arrive?"
        return f"The result is scaled by {factor:.4g} (1/{round(1 / factor)}) throughout. {cause}"
    return f"The result is scaled by {factor:.5g} throughout. Is a factor missing, or a step done more than once?"


def _offset(difference: Difference) -> str | None:
    actual, expected = _wrong_values(difference)
    offset = np.median((actual - expected).real)
    if not _has_evidence(difference) or not difference.wrong.all() or not offset or (actual == actual[0]).all():
        return None
    if not _fitted(difference).accepts(actual, expected + offset).all():
        return None
    if not _match(difference.actual, widen(difference.expected) + offset, _fitted(difference)):
        return None
    excess = f"{abs(offset):.4g} too {'large' if offset > 0 else 'small'}"
    return f"Every value is {excess}: a constant offset. Did the output, or a sum, start from zero?"


def _rows_scaled(difference: Difference) -> str | None:
    if difference.actual.ndim != 2 or difference.wrong.mean() < 0.5:
        return None
    actual, expected, tolerance = difference.actual, difference.expected, _fitted(difference)
    for line, have, want in (("row", actual, expected), ("column", actual.T, expected.T)):
        if all(_proportional(have[rows], want[rows], tolerance) for rows in (slice(4), slice(None))):
            if (have != have[:, :1]).any() and np.count_nonzero(want, axis=1).min() >= _EVIDENCE:
                return f"Each {line} is scaled by a factor of its own. Check the sum that it is divided by."
    return None


def _proportional(actual: np.ndarray, expected: np.ndarray, tolerance: Tolerance) -> bool:
    have, want = (np.abs(widen(rows)).sum(axis=1, keepdims=True) for rows in (actual, expected))
    return _match(widen(actual) * (want / have), expected, tolerance)


def _shifted(difference: Difference) -> str | None:
    arrays = difference.actual, difference.expected, difference.wrong
    if not _has_evidence(difference):
        return None
    shift = _find_shift(*arrays, difference.tolerance)
    if shift is None and difference.actual.ndim > 1:
        actual, expected, wrong = (array.reshape(-1) for array in arrays)
        shift = _find_shift(actual, expected, wrong, difference.tolerance)
    if shift is None:
        return None
    names = ["i", "j", "k"] if len(shift) <= 3 else [f"i{axis}" for axis in range(len(shift))]
    source = [f"{name} {'-' if step > 0 else '+'} {abs(step)}" if step else name for name, step in zip(names, shift)]
    flat = ".flat" * (len(shift) != difference.actual.ndim)
    rule = f"actual{flat}[{', '.join(names[: len(shift)])}] is expected{flat}[{', '.join(source)}]"
    return f"The result is shifted by {by(abs(step) for step in shift if step)}: {rule}. Check the index arithmetic."


def _find_shift(actual: np.ndarray, expected: np.ndarray, wrong: np.ndarray, tolerance: Tolerance) -> list[int] | None:
    """Look for a few wrong values elsewhere in `expected`, and try the shortest moves that would bring them here."""
    places = np.flatnonzero(wrong)
    shape, reach = np.array(actual.shape), int(_SEARCHED ** (1 / actual.ndim)) // 2
    for anchor in places[[len(places) // 2, len(places) // 3, 2 * len(places) // 3]]:
        centre = np.array(np.unravel_index(anchor, actual.shape))
        corner = np.maximum(centre - reach, 0)
        nearby = expected[tuple(map(slice, corner, centre + reach + 1))]
        shifts = centre - corner - np.argwhere(tolerance.accepts(np.asarray(actual.flat[anchor]), nearby))
        shifts = shifts[(2 * np.abs(shifts) <= shape).all(axis=1)]
        for shift in shifts[np.argsort(np.abs(shifts).sum(axis=1))[:_SHIFTS_TRIED]].tolist():
            here = tuple(slice(max(step, 0), size + min(step, 0)) for step, size in zip(shift, shape))
            there = tuple(slice(max(-step, 0), size + min(-step, 0)) for step, size in zip(shift, shape))
            if _match(actual[here], expected[there], tolerance):
                mended = actual[here][wrong[here]]
                if len(mended) >= max(_EVIDENCE, len(places) / 2) and (mended != mended[0]).any():
                    return shift
    return None


def _permuted(difference: Difference) -> str | None:
    actual, expected = difference.actual[difference.wrong], difference.expected[difference.wrong]
    varied = len(np.unique(sample(expected))) >= _EVIDENCE
    if varied and _match(np.sort(actual), np.sort(expected), difference.tolerance):
        return "The values are right but in the wrong places. Check the index that is written to."
    return None
