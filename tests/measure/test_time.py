import time

import numpy as np
import pytest

import workbench as wb
from workbench.measure.timing import Timing

SOURCE = """
#include <stdio.h>
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
__global__ void starts_from_zero(int* count) { assert(atomicAdd(count, 1) == 0); }
__global__ void chatty(int* y) { printf("hello\\n"); }
"""
SLOW = Timing("slow", 2.0, 0.02, 50, "Card", bytes=1e9, peak_gbps=2000)
FAST = Timing("fast", 0.625, 0.001, 100, "Card", bytes=1e9, peak_gbps=2000)


@pytest.fixture(scope="module")
def module():
    return wb.compile("#include <assert.h>" + SOURCE)


@pytest.fixture
def cupy():
    with wb.use(backend="gpu"):
        yield pytest.importorskip("cupy")


def test_the_simulator_is_never_timed(module):
    y = np.zeros(4, np.float32)
    for function in (module.saxpy[1, 4], lambda *args: module.saxpy[1, 4](*args)):
        with wb.use(backend="cpu"), pytest.raises(wb.WorkbenchError, match="needs a GPU.*launch.profile"):
            wb.time(function, 2.0, y + 1, y, 4)
    assert not y.any()


def test_misuse_is_explained(module):
    for function, amounts, message in [
        (module.saxpy, {}, r"saxpy\[grid, block\]"),
        (None, {}, "Pass it uncalled"),
        ({}, {}, "dict is empty"),
        (print, {"bytes": -1}, "bytes is -1"),
        (print, {"flops": "many"}, "flops is 'many'"),
    ]:
        with pytest.raises(wb.ArgumentError, match=message):
            wb.time(function, **amounts)


def test_rates_and_shares():
    assert (FAST.gbps, FAST.tflops, FAST.share) == (1600, None, 0.8)
    both = Timing("both", 1.0, 0, 9, "Card", 1e9, 3e10, peak_gbps=2000, peak_tflops=40, peak_name="float32")
    assert (both.tflops, both.share) == (30, 0.75)
    assert "1,000 GB/s  50% of copy bandwidth  30.0 TFLOP/s  75% of float32 peak" in repr(both)
    assert Timing("bare", 1.0, 0, 9, "Card").share is None


def test_several_timings_make_one_table_and_chart():
    timings = SLOW + FAST
    assert timings["fast"] is timings[1] is FAST
    assert len(timings + timings + SLOW) == 5
    assert repr(timings).splitlines() == [
        "GPU time on Card",
        "  slow   2.00 ms ± 1.0%  1.00x    500 GB/s  25% of copy bandwidth",
        "  fast  0.625 ms ± 0.2%  3.20x  1,600 GB/s  80% of copy bandwidth",
    ]
    [[chart]] = timings._picture().rows
    assert [(bar.value, bar.strong) for bar in chart.bars] == [(500, False), (1600, True)]
    assert chart.reference == ("copy bandwidth", 2000)
    assert "image/png" in timings._repr_mimebundle_()


def test_timings_without_a_common_rate_are_charted_as_times():
    [[chart]] = (SLOW + Timing("bare", 1.0, 0, 9, "Card"))._picture().rows
    assert [bar.value for bar in chart.bars] == [2.0, 1.0]
    assert chart.reference is None


@pytest.mark.gpu
@pytest.mark.parametrize("on_host", [True, False])
@pytest.mark.parametrize("wrapped", [True, False])
def test_arrays_are_unchanged_and_transfers_left_out(module, cupy, on_host, wrapped):
    n = 1 << 24
    x, y = ((np if on_host else cupy).full(n, value, np.float32) for value in (1, 5))
    launch = module.saxpy.over(n)
    timing = wb.time((lambda *args, n: launch(*args, n)) if wrapped else launch, 2.0, x, y, n=n, bytes=12 * n)
    assert (y == 5).all()
    assert 0 <= timing.spread_ms < timing.median_ms
    assert 0.25 < timing.share < 1.5  # a transfer would put it near 0.01


@pytest.mark.gpu
def test_every_run_starts_from_the_first_values(module, cupy):
    count = cupy.zeros(1, np.int32)
    seen = []
    assert wb.time(lambda count: (seen.append(int(count[0])), count.fill(9)), count).runs >= 3
    assert set(seen) == {0}
    assert wb.time(module.starts_from_zero[1, 1], count).runs >= 3
    assert count[0] == 0


@pytest.mark.gpu
def test_pythons_time_is_left_out(module, cupy):
    def dawdle(y):
        time.sleep(0.005)
        module.saxpy[1, 4](2.0, y, y, 4)

    assert wb.time(dawdle, cupy.zeros(4, np.float32)).median_ms < 1


@pytest.mark.gpu
def test_a_function_cannot_smuggle_in_transfers_or_the_simulator(module, cupy):
    y = np.ones(4, np.float32)
    with pytest.raises(wb.ArgumentError, match="host array for x"):
        wb.time(lambda: module.saxpy[1, 4](2.0, y, y, 4))

    def simulated(y):
        with wb.use(backend="cpu"):
            module.saxpy[1, 4](2.0, y, y, 4)

    with pytest.raises(wb.WorkbenchError, match="runs in the simulator"):
        wb.time(simulated, y)
    assert (y == 1).all()


@pytest.mark.gpu
def test_printf_is_discarded(module, cupy, capfd):
    wb.time(module.chatty[1, 1], None)
    assert "hello" not in capfd.readouterr().out


@pytest.mark.gpu
def test_torch_baselines_on_a_side_stream_and_a_strided_view(cupy):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    x = torch.ones(4096, 4096, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        timings = wb.time({"add": lambda t: t.add_(1), "closure": lambda t: x + 1}, x.t(), bytes=2 * x.nbytes)
    assert (x == 1).all()
    assert all(0.25 < timing.share < 1.5 for timing in timings)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "peak"), [("float32", "float32"), ("float64", "float64"), ("float16", "tensor-core")]
)
def test_the_peak_follows_the_dtype(cupy, dtype, peak):
    matrix = np.random.default_rng(0).standard_normal((2048, 2048)).astype(dtype)
    timing = wb.time(lambda a: a @ a, matrix, flops=2 * 2048**3)
    assert timing.peak_name == peak
    assert 0.2 < timing.share < 2.5  # cuBLAS may use tensor cores for float64
