"""Grids, blocks, shared memory and occupancy."""

import numpy as np
import pytest

import workbench as wb
from workbench.devices.occupancy import occupancy

SOURCE = """
__global__ void count(int* n) { atomicAdd(n, 1); }
__global__ void __launch_bounds__(64) bounded(int* n) { n[0] = 1; }
__global__ void last_word(int* out, int words) {
    extern __shared__ int tile[];
    __shared__ int fixed[256];
    tile[words - 1] = fixed[words % 256] = 7;
    __syncthreads();
    out[0] = tile[words - 1] + fixed[words % 256];
}
"""


@pytest.fixture(scope="module")
def module():
    return wb.compile(SOURCE)


@pytest.mark.parametrize(
    "configuration, words",
    [
        ((256, 4096), r"4,096 threads is over the limit of 1,024.*swapped.*count\[4096, 256\]"),
        ((5000, (64, 32)), r"\(64, 32\) = 2,048 threads.*fewer threads\.$"),
        (((1, 65536), 1), "grid y is 65,536, and the limit is 65,535"),
        (((1, 1, 70000), 1), "grid z"),
        ((2**31, 1), "grid x"),
        ((1, (1, 1, 128)), "block z is 128"),
        ((0, 32), "grid is 0.*at least 1"),
        ((1, (4, -1)), "block y is -1"),
        ((250 / 64, 64), "3.90625, which is not a whole number"),
        ((1, 1, -4), "shared_bytes is -4"),
        (("4", 1), "not str"),
        (((1, 1, 1, 1), 1), "4 dimensions"),
        (4, "a grid and a block"),
        ((1, 1, 0, "fast"), "no stream"),
    ],
)
def test_impossible_sizes_are_refused(module, configuration, words):
    with pytest.raises(wb.LaunchError, match=f"^count: .*{words}"):
        module.count[configuration]


def test_a_kernel_called_without_a_grid_says_how(module):
    with pytest.raises(wb.LaunchError, match=r"count\[grid, block\]"):
        module.count(np.zeros(1, np.int32))


def test_over_rounds_up_and_an_empty_extent_runs_nothing(module, backend):
    n = np.zeros(1, np.int32)
    launch = module.count.over((33, 5), block=(16, 4))
    assert (launch.grid, launch.block) == ((3, 2, 1), (16, 4, 1))
    launch(n)
    module.count.over((8, 0))(n)
    module.count[np.ceil(1.5), np.int64(3)](n)
    assert n[0] == 6 * 64 + 6
    assert module.count.over(0).trace(n).counters["atomics"] == 0


def test_launch_bounds_are_checked(module, backend):
    with pytest.raises(wb.LaunchError, match="65 threads.*64.*__launch_bounds__"):
        module.bounded[1, 65](np.zeros(1, np.int32))


def test_shared_memory_opts_in_above_48_kb_and_stops_at_the_limit(module, backend):
    out = np.zeros(1, np.int32)
    module.last_word[1, 1, 60_000](out, 15_000)
    assert out[0] == 14
    with pytest.raises(wb.LaunchError, match="301,024 bytes of shared memory.*limit"):
        module.last_word[1, 1, 300_000](out, 1)


@pytest.mark.parametrize(
    "blocks, count", [(0, 1), ([0, -1, 5], 2), ((2, 1), 1), ([(0, 0), (1, 1)], 2), (range(4), 4), (slice(3, None), 3)]
)
def test_only_traces_the_chosen_blocks(module, blocks, count):
    trace = module.count[(3, 2), 1].only(blocks).trace(np.zeros(1, np.int32))
    assert (trace.arrays["n"][0], trace.complete) == (count, False)


@pytest.mark.parametrize("blocks", [6, [(3, 0)], [], "all", [0.5], None])
def test_only_refuses_blocks_that_are_not_there(module, blocks):
    with pytest.raises(wb.LaunchError):
        module.count[(3, 2), 1].only(blocks)


def test_only_cannot_be_launched(module):
    with pytest.raises(wb.LaunchError, match="for traces"):
        module.count[2, 1].only(0)(np.zeros(1, np.int32))


@pytest.mark.parametrize(
    "arch, threads, registers, shared, share, limit",
    [
        ("sm_90", 256, 32, 0, 1.0, "its warp slots"),
        ("sm_90a", 256, 128, 0, 0.25, "registers"),
        ("sm_90", 32, 16, 0, 0.5, "its block slots"),
        ("sm_90", 128, 16, 100_000, 0.125, "shared memory"),
        ("sm_75", 256, 16, 32_768, 0.5, "shared memory"),
    ],
)
def test_occupancy(arch, threads, registers, shared, share, limit):
    result = occupancy(arch, threads, registers, shared)
    assert (result, result.limited_by) == (share, limit)


@pytest.mark.gpu
def test_occupancy_agrees_with_the_driver(module):
    import cupy

    with wb.use("gpu", check=False):
        staged = module.last_word[1, 1, 60_000]._stage(np.zeros(1, np.int32), 1)
    for block in (32, 96, 200, 1024):
        for shared in (0, 7000, 30_001, 60_000):
            expected = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(staged.function.handle, block, shared)
            assert module.last_word.resources.occupancy(block, shared).blocks == expected
