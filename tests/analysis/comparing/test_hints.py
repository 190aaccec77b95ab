"""Each usual bug gets its own hint, and other errors get none."""

import numpy as np
import pytest

import workbench as wb

RNG = np.random.default_rng(0)
VECTOR = RNG.standard_normal(1000).astype(np.float32)
SQUARE = RNG.standard_normal((64, 64)).astype(np.float32)
OBLONG = RNG.standard_normal((50, 70)).astype(np.float32)
RAMP = np.arange(4096).reshape(64, 64)
COUNTS = RNG.integers(0, 4, (48, 40))
KINDS = ("transposed", "shifted", "scaled", "overflow", "rounding", "first block", "edge", "the tile", "offset")


def spoil(array, value, *places):
    spoiled = array.copy()
    for place in places:
        spoiled[place] = value if np.isscalar(value) else value[place]
    return spoiled


def naive_softmax(x):
    with np.errstate(all="ignore"):
        return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def summed_in_order(values):
    return np.cumsum(values, axis=1, dtype=np.float32)[:, -1]


HUGE = spoil(SQUARE, 100, np.s_[5, 7], np.s_[20, 1])
LONG = RNG.random((16, 1_000_000), np.float32)
BUGS = {
    "square transposed": (SQUARE.T, SQUARE, "transposed", ""),
    "ramp transposed": (RAMP.T, RAMP, "transposed", ""),
    "oblong transposed": (OBLONG.T, OBLONG, "transposed", ""),
    "stored by columns": (OBLONG.T.reshape(50, 70), OBLONG, "transposed", ""),
    "copied, not transposed": (OBLONG.reshape(70, 50), OBLONG.T, "transposed", ""),
    "flat transposed": (SQUARE.T.ravel(), SQUARE.ravel(), "transposed", "64 x 64"),
    "tiles transposed": (SQUARE.reshape(4, 16, 4, 16).swapaxes(1, 3).reshape(64, 64), SQUARE, "transposed", "16 x 16"),
    "rolled": (np.roll(VECTOR, 1), VECTOR, "shifted", "expected[i - 1]"),
    "shifted far": (np.append(VECTOR[100:], np.zeros(100, "f4")), VECTOR, "shifted", "expected[i + 100]"),
    "rows shifted": (np.roll(COUNTS, 2, 0), COUNTS, "shifted", "expected[i - 2, j]"),
    "ramp shifted": (np.roll(RAMP, -1, 1), RAMP, "shifted", "expected[i, j + 1]"),
    "diagonal shift": (np.roll(OBLONG, (1, 1), (0, 1)), OBLONG, "shifted", "expected[i - 1, j - 1]"),
    "doubled": (2 * OBLONG, OBLONG, "scaled", "by 2 "),
    "a little larger": (VECTOR * np.float32(1.01), VECTOR, "scaled", "by 1.01 "),
    "negated": (-VECTOR, VECTOR, "scaled", "sign"),
    "integers scaled": (COUNTS, 3 * COUNTS, "scaled", "1/3"),
    "not normalised": (np.exp(SQUARE), naive_softmax(SQUARE), "scaled", "Each row"),
    "offset": (VECTOR + 1, VECTOR, "offset", "1 too large"),
    "tail": (spoil(VECTOR, 0, np.s_[896:]), VECTOR, "edge", "last 104 elements"),
    "last element": (spoil(VECTOR, 0, -1), VECTOR, "edge", "last element"),
    "tail in place": (spoil(VECTOR, VECTOR[::-1], np.s_[992:]), VECTOR, "edge", "last 8 elements"),
    "two edges": (spoil(OBLONG, 0, np.s_[48:], np.s_[:, 64:]), OBLONG, "edge", "last 2 rows and the last 6 columns"),
    "edge of NaN": (spoil(OBLONG, np.nan, np.s_[:, 64:]), OBLONG, "edge", "never written"),
    "edge among zeros": (spoil(COUNTS, 0, np.s_[:, 32:]), COUNTS, "edge", "last 8 columns"),
    "first row": (spoil(OBLONG, 0, 0), OBLONG, "edge", "first row"),
    "border": (np.pad(OBLONG[1:-1, 1:-1], 1), OBLONG, "edge", "1 deep"),
    "tile": (spoil(SQUARE, 0, np.s_[16:32, 32:48]), SQUARE, "the tile", "[16:32, 32:48]"),
    "corner tile": (spoil(SQUARE, -1, np.s_[48:, 48:]), SQUARE, "the tile", "never written"),
    "first block": (spoil(VECTOR, 0, np.s_[128:]), VECTOR, "first block", "first 128 "),
    "first block in place": (spoil(VECTOR, VECTOR + 1, np.s_[64:]), VECTOR, "first block", "first 64 "),
    "first 2D block": (spoil(OBLONG, 0, np.s_[16:], np.s_[:, 16:]), OBLONG, "first block", "16 x 16"),
    "first block repeated": (np.tile(VECTOR[:32], 8), VECTOR[:256], "first block", "first 32 "),
    "softmax overflow": (naive_softmax(HUGE), naive_softmax(HUGE.astype(float)), "overflow", "NaN in 2 elements"),
    "a row of NaN": (spoil(SQUARE, np.nan, 9), SQUARE, "overflow", "NaN in 64"),
    "half overflow": (np.float16([1, np.inf]), [1, 1e5], "overflow", "float16"),
    "long sums": (summed_in_order(LONG), LONG.sum(1, dtype=float), "rounding", ""),
    "through half": (VECTOR.astype("f2").astype("f4"), VECTOR, "rounding", "float16"),
}


@pytest.mark.parametrize(("actual", "expected", "kind", "detail"), BUGS.values(), ids=BUGS)
def test_a_usual_bug_gets_its_hint_and_no_other(actual, expected, kind, detail):
    hint = wb.compare(actual, expected).hint
    assert [name for name in KINDS if name in hint.lower()] == [kind]
    assert detail in hint


def test_last_bits_are_rounding():
    assert "rounding" in wb.compare(np.nextafter(VECTOR, np.inf), VECTOR, rtol=0).hint


def test_other_hints():
    assert "never written" in wb.compare(np.zeros_like(SQUARE), SQUARE).hint
    assert "but one element in 4" in wb.compare(VECTOR * (np.arange(1000) % 4 == 0), VECTOR).hint
    assert "grid large enough" in wb.compare(spoil(VECTOR, 0, np.s_[300:]), VECTOR).hint
    assert "reversed" in wb.compare(VECTOR[::-1], VECTOR).hint
    assert "wrong places" in wb.compare(RNG.permutation(VECTOR), VECTOR).hint
    assert "reshape((64, 64))" in wb.compare(SQUARE.ravel(), SQUARE).hint
    assert "check the reference" in wb.compare(VECTOR, spoil(VECTOR, np.nan, 3)).hint


NO_PATTERN = {
    "equal": (SQUARE, SQUARE),
    "one element": (spoil(SQUARE, 7, np.s_[3, 4]), SQUARE),
    "one zero": (spoil(VECTOR, 0, 500), VECTOR),
    "one slightly off": (spoil(VECTOR, VECTOR * np.float32(1.0001), 500), VECTOR),
    "scattered": (spoil(VECTOR, VECTOR + 1, RNG.integers(0, 1000, 50)), VECTOR),
    "clamped": (np.maximum(SQUARE, 0), SQUARE),
    "squared": (SQUARE**2, SQUARE),
    "lost counts": (np.float32([99990, 100003, 99950]), np.float32([100000, 100010, 99970])),
}


@pytest.mark.parametrize(("actual", "expected"), NO_PATTERN.values(), ids=NO_PATTERN)
def test_no_pattern_no_hint(actual, expected):
    assert wb.compare(actual, expected).hint is None


@pytest.mark.parametrize("shape", [(16,), (250,), (8, 8), (33, 20), (4, 5, 6)])
def test_unrelated_arrays_get_no_hint(shape):
    rng = np.random.default_rng(1)
    for _ in range(10):
        assert wb.compare(*rng.random((2, *shape), np.float32)).hint is None
        assert wb.compare(*rng.integers(0, 20, (2, *shape))).hint is None


@pytest.mark.filterwarnings("error")
def test_any_small_arrays_can_be_reported():
    rng = np.random.default_rng(2)
    values = np.array([0, 0, 1, 1, -1, 2, 0.5, np.nan, np.inf, 1e30])
    for _ in range(400):
        shape = rng.integers(1, 5, rng.integers(0, 4))
        dtype = np.dtype(rng.choice(["f2", "f4", "f8", "c8", "i8", "u1", "?", "bfloat16"]))
        with np.errstate(all="ignore"):
            actual, expected = rng.choice(values[: rng.integers(3, 11)], (2, *shape)).astype(dtype)
        comparison = wb.compare(actual, expected)
        assert repr(comparison).startswith("Equal" if comparison else "Not equal")
        assert comparison._picture().title in repr(comparison)
