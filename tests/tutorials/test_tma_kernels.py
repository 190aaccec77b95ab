"""The TMA notebook's finished kernels, at sizes that the notebook itself does not try, and with a wait left out."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from cell_sources import source_of

import workbench as wb

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "05_tma.ipynb"
STAGE_BYTES = (128 + 256) * 64 * 2


@cache
def kernel(name, without=""):
    """Built alone, since wb.load would also compile the slow CuTe cells."""
    source = source_of(NOTEBOOK, name)
    assert without in source
    return wb.compile(source.replace(without, ""), arch="sm_90a")[name]


def run_clean(launch, *args):
    trace = launch.trace(*args)
    assert trace.complete and not trace.findings
    assert not any("luck" in note for note in trace.notes)
    launch(*args)


@pytest.mark.parametrize(("rows", "cols"), [(4, 4), (64, 32), (68, 28), (132, 100)])
def test_transpose(backend, rows, cols):
    x, y = np.arange(rows * cols, dtype=np.float32).reshape(rows, cols), np.zeros((cols, rows), np.float32)
    launch = kernel("transpose_swizzled")[(-(-rows // 64), -(-cols // 32)), 256]
    run_clean(launch, wb.tensor_map(y, (32, 64)), wb.tensor_map(x, (64, 32), swizzle=128))
    np.testing.assert_array_equal(y, x.T)


def half_matmul(M, N, K, without=""):
    """The launch and its arguments. The inputs are small integers, so that every sum is exact."""
    rng = np.random.default_rng(M)
    A, B = (rng.integers(-2, 3, (rows, K)).astype(np.float16) for rows in (M, N))
    C = np.full((M, N), np.nan, np.float16)
    maps = [wb.tensor_map(matrix, (rows, 64), swizzle=128) for matrix, rows in [(C, 128), (A, 128), (B, 256)]]
    return kernel("matmul_half", without)[(-(-N // 256), -(-M // 128)), 288, 4 * STAGE_BYTES], [*maps, K]


@pytest.mark.parametrize("size", [(1, 8, 8), (129, 264, 72), (5, 40, 584)])
def test_half_matmul(backend, size):
    launch, args = half_matmul(*size)
    run_clean(launch, *args)
    C, A, B = (boxes.array.astype(np.float32) for boxes in args[:3])
    np.testing.assert_array_equal(C, A @ B.T)


@pytest.mark.parametrize(("M", "N", "K"), [(1, 8, 8), (520, 264, 72)])
@pytest.mark.parametrize("cluster", [1, 2])
@pytest.mark.slow
def test_persistent_matmuls_cover_ragged_bands(backend, M, N, K, cluster):
    C, A, B = (boxes.array for boxes in half_matmul(M, N, K)[1][:3])
    maps = [wb.tensor_map(matrix, (rows, 64), swizzle=128) for matrix, rows in [(C, 16), (A, 128), (B, 256 // cluster)]]
    tiles = {"down": -(-M // (128 * cluster)) * cluster, "across": -(-N // 256), "band": 4, "steps": -(-K // 64)}
    matmul = kernel("matmul_multicast") if cluster == 2 else kernel("matmul_persistent").specialize(1, True)
    run_clean(matmul[4, 384, 4 * STAGE_BYTES + 2**15], *maps, tiles)
    np.testing.assert_array_equal(C, A.astype(np.float32) @ B.T.astype(np.float32))


@pytest.mark.parametrize("size", [(8, 12, 8), (8, 8, 12)])
def test_half_matmul_refuses_rows_that_tma_cannot_describe(size):
    with pytest.raises(wb.ArgumentError, match="multiple of 16 bytes"):
        half_matmul(*size)


@pytest.mark.parametrize(
    "line",
    [
        "if (lap > 0) wait(empty[s], lap - 1);",
        "wait(full[s], lap);",
        "__syncthreads();  // both warpgroups have finished with the stages, so their memory is free",
        "__syncthreads();  // out is whole before the copy engine reads it",
    ],
)
@pytest.mark.slow
def test_a_missing_wait_is_found(line):
    launch, args = half_matmul(8, 8, 328, without=line)
    assert launch.trace(*args).findings[0].kind == "race"
