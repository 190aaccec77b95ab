"""The quick ways to serve a whole warp give the right words, and leave every bad request to be reported."""

from functools import cache

import numpy as np
import pytest
from inline_kernels import findings_of

import workbench as wb

SOURCE = """
#define I at[threadIdx.x]
#define BYTES(x) (T*)((char*)x + I)
#define TILE __shared__ T s[128]; for (int i = threadIdx.x; i < 128; i += blockDim.x) s[i] = x[i]; __syncthreads();
__global__ void load(T* x, T* y, const int* at) { y[threadIdx.x] = x[I]; }
__global__ void store(T* x, T* y, const int* at) { x[I] = y[threadIdx.x]; }
__global__ void load_bytes(T* x, T* y, const long long* at) { y[threadIdx.x] = *BYTES(x); }
__global__ void store_bytes(T* x, T* y, const long long* at) { *BYTES(x) = y[threadIdx.x]; }
__global__ void load_shared(T* x, T* y, const int* at) { TILE y[threadIdx.x] = *BYTES(s); }
"""
L = np.arange(32)
INSIDE = {
    "the first run": L, "the last run": 96 + L, "a run off a boundary": 5 + L, "backwards": 127 - L, "strided": 4 * L,
    "one word": 0 * L + 127, "a word for each quarter": L // 8 * 41,
    "a run for each quarter": 120 - L // 8 * 33 + L % 8, "a run but for a lane": np.where(L == 30, 3, L),
    "one word but for a lane": np.where(L == 23, 3, 9), "a partial warp": 108 + L[:20],
}  # fmt: skip
# name: (indices, the first thread that is outside)
OUTSIDE = {
    "one past the end": (97 + L, 31), "one before the start": (L - 1, 0), "backwards past the start": (30 - L, 31),
    "a quarter past the end": (np.where(L // 8 == 2, 121, 0) + L % 8, 23),
    "a quarter before the start": (np.where(L // 8 == 3, -1, 7), 24), "one word past the end": (0 * L + 128, 0),
    "one lane far away": (np.where(L == 9, 2**20, L), 9),
}  # fmt: skip
TYPES = {"int": 1, "int2": 2, "int4": 4}
pytestmark = pytest.mark.usefixtures("on_cpu")


@cache
def module(type_name):
    return wb.compile(SOURCE, defines={"T": type_name}, arch="sm_90")


def prepare(name, type_name, indices, length=128):
    """A launch and its arguments. The array `x` lies in the middle of another."""
    words = TYPES[type_name]
    x = np.arange(256 * words, dtype=np.int32).reshape(-1, words)[64 : 64 + length]
    at = (indices * (4 * words if "_" in name else 1)).astype(np.int64 if "bytes" in name else np.int32)
    y = -1 - np.arange(len(at) * words, dtype=np.int32).reshape(-1, words)
    return module(type_name)[name][1, len(at)], x, y, at


def refusal(launch, x, y, at):
    with pytest.raises(wb.KernelError) as caught:
        launch(x, y, at)
    assert (x.base == np.arange(x.base.size)).all()
    return caught.value.findings[0]


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("name", ["load", "load_bytes", "load_shared"])
def test_loads(name, type_name):
    for pattern, indices in INSIDE.items():
        launch, x, y, at = prepare(name, type_name, indices)
        assert findings_of(launch, x, y, at) == [] and (y == x[indices]).all(), pattern


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("name", ["store", "store_bytes"])
def test_stores(name, type_name):
    for pattern, indices in INSIDE.items():
        launch, x, y, at = prepare(name, type_name, indices)
        expected = x.base.reshape(256, -1).copy()
        expected[64 + indices] = y
        with wb.use(check=False):
            launch(x, y, at)
        assert (x.base == expected.ravel()).all(), pattern


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("name", ["load", "store", "load_bytes", "store_bytes", "load_shared"])
def test_a_lane_outside_is_named(name, type_name):
    for pattern, (indices, thread) in OUTSIDE.items():
        finding = refusal(*prepare(name, type_name, indices))
        assert finding.kind == "out-of-bounds" and f"hread {thread} " in finding.message, pattern


@pytest.mark.parametrize(
    "name, indices",
    [
        ("load", 2**30 + L), ("store", 2**30 + L), ("load", 2**30 - 16 + L), ("load", 2**31 - 16 + L),
        ("load", np.where(L == 9, 2**30, L)), ("load", np.where(L == 9, -(2**31), L)),
        ("load_bytes", np.where(L == 9, 2**30, 0) + L), ("store_bytes", np.where(L == 9, -(2**30), 0) + L),
    ],
)  # fmt: skip
def test_an_offset_does_not_wrap_around_into_the_array(name, indices):
    assert refusal(*prepare(name, "int", indices)).kind == "out-of-bounds"


@pytest.mark.parametrize("name", ["load_bytes", "store_bytes", "load_shared"])
@pytest.mark.parametrize("lanes", [L >= 0, L >= 24, L == 5])
def test_misaligned_lanes_are_reported(name, lanes):
    launch, x, y, at = prepare(name, "int", L)
    at[lanes] += 2
    assert refusal(launch, x, y, at).kind == "misaligned"


@pytest.mark.parametrize("name", ["load", "store"])
@pytest.mark.parametrize("length", [0, 1, 31])
def test_an_array_shorter_than_a_run(name, length):
    assert f"hread {length} " in refusal(*prepare(name, "int", L, length)).message
