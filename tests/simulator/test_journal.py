"""A launch stores straight to the caller's arrays, and puts their bytes back if it raises."""

import warnings
from functools import cache

import numpy as np
import pytest
from inline_kernels import kernel

import workbench as wb
from workbench.api.progress import Progress

SOURCE = """__global__ void k(int* x, int* y, const int* z, int ending, int stride) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = -1;
    y[i * stride % 256] += 1000;
    if (blockIdx.x != 2) return;
    if (ending == 1) x[-1] = 0;
    if (ending == 2) x[i & 128] = i;
    if (ending == 3) while (true) atomicAdd(y + 255, 1);
    if (ending == 4) const_cast<int*>(z)[threadIdx.x] = 0;
}"""
FINISHES, FAULTS, RACES, LOOPS, WRITES_CONST = range(5)
pytestmark = pytest.mark.usefixtures("on_cpu")


@cache
def launch():
    return kernel(SOURCE)[4, 64]


def arrays(start=0):
    whole = np.arange(1024, dtype=np.int32)
    return whole, (whole[start:][:300], whole[512:768], whole[768:])


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("start", [0, 1, 32])
def test_a_launch_that_ends_changes_only_what_it_stored(start, stride):
    whole, views = arrays(start)
    expected = whole.copy()
    expected[start:][:256] = -1
    expected[512:768] += 1000
    launch()(*views, FINISHES, stride)
    assert (whole == expected).all()


@pytest.mark.parametrize(
    "ending, error", [(FAULTS, wb.KernelError), (RACES, wb.KernelWarning), (LOOPS, wb.LaunchError)]
)
@pytest.mark.parametrize("start, stride", [(0, 1), (1, 3), (400, 1), (512, 1), (600, 1)])  # the last three overlap
def test_a_launch_that_raises_changes_nothing(ending, error, start, stride):
    whole, views = arrays(start)
    with wb.use(max_instructions=5000), warnings.catch_warnings(), pytest.raises(error):
        warnings.simplefilter("error")
        launch()(*views, ending, stride)
    assert (whole == np.arange(1024)).all()


@pytest.mark.parametrize("raised, seen", [(KeyboardInterrupt, KeyboardInterrupt), (MemoryError, wb.LaunchError)])
def test_a_launch_that_is_cut_short_changes_nothing(monkeypatch, raised, seen):
    whole, views = arrays()

    def interrupt(*_):
        assert whole[0] == -1
        raise raised

    monkeypatch.setattr("workbench.simulator.machine.PROGRESS_SECONDS", -1)
    monkeypatch.setattr(Progress, "__call__", interrupt)
    with pytest.raises(seen):
        launch()(*views, LOOPS, 1)
    assert (whole == np.arange(1024)).all()


def test_a_warning_keeps_the_results():
    whole, views = arrays()
    with pytest.warns(wb.KernelWarning):
        launch()(*views, RACES, 1)
    assert whole[255] == -1 and whole[512] == 1512


@pytest.mark.parametrize("stop", [320, 600])  # the second overlaps y
def test_a_const_array_is_never_stored_to(stop):
    whole = np.arange(1024, dtype=np.int32)
    launch()(whole[:256], whole[544:800], whole[256:stop], WRITES_CONST, 1)
    assert (whole[256:544] == np.arange(256, 544)).all() and whole[799] == 1799


def test_a_trace_does_not_follow_the_array_that_its_launch_wrote():
    whole, views = arrays()
    with wb.tracing() as traces:
        launch()(*views, FINISHES, 1)
    assert whole[0] == -1
    whole[:] = 0
    assert traces[0].arrays["x"][0] == -1


def test_a_launch_inherits_no_array_and_no_event_from_the_one_before():
    module = wb.compile("""
        __global__ void leak(int* a, int* b, int** address) { *address = b; }
        __global__ void follow(long long address) { *(int*)address = 1; }""")
    a, b, address = np.zeros(1, np.int32), np.zeros(1, np.int32), np.zeros(1, np.uint64)
    for _ in range(2):
        module.leak[1, 1](a, b, address)
        with pytest.raises(wb.KernelError) as raised:
            module.follow[1, 1](int(address[0]))
        assert [finding.kind for finding in raised.value.findings] == ["out-of-bounds"] and b[0] == 0
