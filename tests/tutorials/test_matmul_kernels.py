"""The matmul notebook's kernels, at sizes that the notebook itself does not try."""

import re
from pathlib import Path

import numpy as np
import pytest
from cell_sources import source_of

import workbench as wb

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "04_matmul.ipynb"
# kernel: side of a block's tile, block
LADDER = {
    "matmul_coalesced": (32, (32, 32)),
    "matmul_shared": (32, (32, 32)),
    "matmul_registers": (128, 256),
    "matmul_vectors": (128, 256),
    "matmul_warps": (128, 256),
    "matmul_buffered": (128, 256),
    "matmul_prefetched": (128, 256),
}
SIZES = [(1, 1, 1), (3, 5, 0), (129, 7, 9), (5, 260, 24), (33, 130, 17)]


@pytest.fixture(scope="module")
def module():
    return wb.load(NOTEBOOK)


def arguments(M, N, K, offset=0):
    """Small integers, so that every sum is exact. With an offset, no matrix starts on a 16-byte boundary."""
    rng = np.random.default_rng(M)
    C, A, B = (
        rng.integers(-8, 9, rows * cols + offset).astype(np.float32)[offset:].reshape(rows, cols)
        for rows, cols in [(M, N), (M, K), (K, N)]
    )
    C[...] = np.nan
    return C, A, B, M, N, K


def launch_for(module, name, M, N):
    tile, block = LADDER[name]
    return module[name][(-(-N // tile), -(-M // tile)), block]


@pytest.mark.parametrize("name", LADDER)
@pytest.mark.parametrize(("size", "offset"), [*((size, 0) for size in SIZES), ((9, 12, 16), 1)])
@pytest.mark.slow
def test_right_and_clean_at_any_size_and_alignment(backend, module, name, size, offset):
    C, A, B, M, N, K = args = arguments(*size, offset)
    launch = launch_for(module, name, M, N)
    trace = launch.trace(*args)
    assert trace.complete and not trace.findings
    launch(*args)
    np.testing.assert_array_equal(C, A @ B)


@pytest.mark.parametrize("name", ["matmul_buffered", "matmul_prefetched"])
def test_right_without_asynchronous_copies_on_a_t4(name):
    module = wb.compile(source_of(NOTEBOOK, name), arch="sm_75")
    assert "cp.async" not in str(module[name].ptx)
    C, A, B, M, N, K = args = arguments(20, 132, 20)
    trace = launch_for(module, name, M, N).trace(*args)
    assert not trace.findings
    np.testing.assert_array_equal(trace.arrays["C"], A @ B)


@pytest.mark.parametrize("name", ["matmul_shared", "matmul_buffered", "matmul_prefetched"])
@pytest.mark.slow
def test_deleting_any_barrier_is_found_as_the_notebook_promises(name):
    source = source_of(NOTEBOOK, name)
    barriers = list(re.finditer(r"__syncthreads\(\);", source))
    assert barriers
    for barrier in barriers:
        module = wb.compile(source[: barrier.start()] + source[barrier.end() :])
        assert launch_for(module, name, 32, 32).trace(*arguments(32, 32, 40)).findings[0].kind == "race"
