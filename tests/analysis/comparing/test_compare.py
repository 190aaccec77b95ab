"""Verdicts, tolerances, inputs and the report of wb.compare."""

import re

import ml_dtypes
import numpy as np
import pytest

import workbench as wb

X = np.random.default_rng(0).standard_normal(1000)


@pytest.mark.parametrize(
    ("dtype", "passes", "fails"),
    [(np.float64, 1e-12, 1e-7), (np.float32, 1e-6, 1e-4), (np.float16, 1e-3, 1e-2), (ml_dtypes.bfloat16, 8e-3, 6e-2)],
)
def test_default_tolerance_follows_the_coarser_dtype(dtype, passes, fails):
    assert wb.compare((X * (1 + passes)).astype(dtype), X)
    assert wb.compare(X, (X * (1 + passes)).astype(dtype))
    assert not wb.compare((X * (1 + fails)).astype(dtype), X)


def test_a_float32_matmul_summed_in_order_passes():
    a, b = np.random.default_rng(1).standard_normal((2, 256, 256), np.float32)
    c = np.zeros((256, 256), np.float32)
    for k in range(256):
        c += a[:, k, None] * b[k]
    assert wb.compare(c, a.astype(np.float64) @ b)


def test_default_atol_hides_neither_small_results_nor_small_elements():
    assert wb.compare(np.zeros(100, np.float32), np.full(100, 1e-8, np.float32)).mismatches == 100
    assert wb.compare(np.float32([1e9] * 9 + [1.01]), np.float32([1e9] * 9 + [1])).mismatches == 1


def test_given_tolerances():
    assert wb.compare([1.05], [1.0], rtol=0.1)
    assert wb.compare([0.05], [0.0], atol=0.1)
    assert wb.compare([101], [100], atol=1)
    assert not wb.compare([np.nextafter(1, 2)], [1.0], rtol=0)


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (np.int64([2**62 + 1]), np.int64([2**62])),
        (np.uint64([2**64 - 1]), np.uint64([2**64 - 2])),
        (np.uint64([2**63]), np.int64([2**63 - 1])),
        (np.int64([-(2**63)]), np.int64([1 - 2**63])),
        (np.int64([2**53 + 1]), np.float64([2**53])),
        (np.int32([10**9]), np.float64([10**9 + 1])),
        (np.uint8([0]), np.uint8([1])),
        ([True], [False]),
    ],
)
def test_integers_are_exact(actual, expected):
    assert wb.compare(actual, actual)
    assert "absolute 1," in repr(wb.compare(actual, expected))
    assert wb.compare(actual, expected).mismatches == 1


def test_nan_and_infinity_match_only_themselves():
    special = [np.nan, np.inf, -np.inf, 1.0]
    for i, actual in enumerate(special):
        for j, expected in enumerate(special):
            assert bool(wb.compare(actual, expected, atol=np.inf, rtol=1)) == (i == j)
    assert wb.compare(-0.0, 0.0)
    assert not wb.compare(1e308, -1e308)


@pytest.mark.parametrize("shapes", [((4,), (4, 1)), ((4,), ()), ((2, 3), (3, 2)), ((0,), (0, 3)), ((3,), (4,))])
def test_another_shape_never_passes(shapes):
    comparison = wb.compare(*map(np.zeros, shapes))
    assert not comparison and comparison.mismatches > 0
    assert "actual has shape {}, but expected has shape {}".format(*shapes) in repr(comparison)


def test_scalars_lists_empty_complex_and_byte_order():
    assert wb.compare(3, 3.0) and wb.compare([[1, 2]], [(1, 2)]) and wb.compare([], [])
    assert "actual is 2, expected 3" in repr(wb.compare(2, 3))
    assert wb.compare(np.complex64([1 + 0.1j]), [1 + 0.1j])
    assert "[0] is 1+2j, expected 1-2j" in repr(wb.compare([1 + 2j], [1 - 2j]))
    assert wb.compare(X.astype(">f4"), X) and wb.compare(np.arange(3).astype(">i8"), [0, 1, 2])


def test_structured_arrays_are_compared_field_by_field():
    dtype = np.dtype([("id", "i8"), ("at", [("xyz", "f4", 3)])], align=True)
    actual, expected = np.ones(4, dtype), np.ones(4, dtype)
    actual["at"]["xyz"] += 1e-6
    assert wb.compare(actual, expected) and wb.compare(actual[0], expected[0])
    actual["at"]["xyz"][2, 1:] = 5
    comparison = wb.compare(actual, expected)
    assert comparison.mismatches == 1
    assert "[2].at.xyz[1] is 5, expected 1" in repr(comparison)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, requires_grad=True)
    assert "bfloat16" in repr(wb.compare(tensor.bfloat16(), X))
    assert wb.compare(tensor.bfloat16(), X) and wb.compare(X[::2], tensor[::2])
    assert wb.compare(tensor.to(torch.float8_e4m3fn), X.astype(ml_dtypes.float8_e4m3fn))
    assert wb.compare([tensor[0], tensor[1]], X[:2])
    assert not wb.compare(tensor.bfloat16() * 1.1, tensor)


@pytest.mark.gpu
def test_cupy_arrays():
    import cupy

    assert wb.compare(cupy.asarray(X)[::2], X[::2])
    assert wb.compare(X, cupy.asarray(X) + 1).mismatches == X.size


def test_the_report():
    expected = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
    actual = expected.copy()
    actual[0, 1], actual[2, 0] = 3, 9.5
    comparison = wb.compare(actual, expected)
    actual[:] = expected
    assert repr(comparison) == (
        "Not equal: 2 of 12 elements differ (float32, rtol=1e-05, atol=3e-05).\n"
        "  worst error: absolute 1, relative 0.5, 4.19e+06 ULP\n"
        "  [0, 1] is 3, expected 2\n"
        "  [2, 0] is 9.5, expected 9"
    )


def test_last_bits_change_only_the_line_of_worst_errors():
    exact = X.astype(np.float32)
    reports = [repr(wb.compare(actual, X.astype(np.float32))) for actual in (exact, np.nextafter(exact, np.inf))]
    assert reports[1].endswith(" 1 ULP")
    assert len({re.sub("worst error: .*", "", report) for report in reports}) == 1


def test_assert_close():
    assert wb.assert_close(X, X) is None
    with pytest.raises(AssertionError, match="1,000 of 1,000 elements differ"):
        wb.assert_close(X + 1, X)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((None, X), {}, "A launch returns nothing"),
        ((X, "text"), {}, "expected is a str"),
        (({"y": X}, X), {}, "actual is a dict"),
        (([[1], [1, 2]], X), {}, "cannot be made into an array"),
        ((np.zeros(2, [("a", "f4")]), X), {}, r"fields of actual \(a\)"),
        ((X, X), {"rtol": -1}, "rtol must be a number"),
        ((X, X), {"atol": np.nan}, "atol must be a number"),
        ((X, X), {"trace": True}, "must be a Trace"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(wb.ArgumentError, match=message):
        wb.compare(*arguments, **options)


@pytest.mark.parametrize(
    ("actual", "expected", "titles"),
    [
        (1, 2.5, ["actual", "expected", "error, where wrong"]),
        (X, X, ["actual", "expected", "error"]),
        (np.ones((2, 3)), np.ones(4, bool), ["actual", "expected"]),
        (np.full((2, 2, 2), np.nan), np.full((2, 2, 2), np.inf), ["actual", "expected"]),
        (np.complex64([1j, 2]), np.ones(2, ml_dtypes.bfloat16), ["actual", "expected"]),
        (np.zeros(2, [("$v$", "u8", 3)]), np.ones(2, [("$v$", "u8", 3)]), ["actual.$v$", "expected.$v$"]),
    ],
)
def test_awkward_arrays_can_be_drawn(actual, expected, titles):
    from matplotlib.text import Text

    texts = {text.get_text() for text in wb.compare(actual, expected).figure().findobj(Text)}
    assert texts >= set(titles)


def test_a_huge_array_is_drawn_around_its_first_mismatch():
    expected = np.zeros((1500, 2000), np.int8)
    actual = expected.copy()
    actual[1400, 1900] = 1
    errors = wb.compare(actual, expected)._picture().rows[0][2]
    (row,), (column,) = np.nonzero(errors.marks[0].where)
    assert errors.size <= 1 << 20
    assert (errors.row_name(row), errors.column_name(column)) == ("1400", "1900")
    assert errors.index(errors.focus) == [1400, 1900]
