"""The GPU's back end, on a fake driver: the protocol, streams, the fast path, faults, and cards of other kinds."""

import itertools

import numpy as np
import pytest

import workbench as wb
from workbench.arguments import arrays
from workbench.compiler.toolchain import toolchain
from workbench.devices import choice
from workbench.devices.cuda import host_copies, transfers
from workbench.devices.occupancy import occupancy
from workbench.devices.simulated import SIMULATOR

SOURCE = """
__global__ void saxpy(float a, const float* x, float* y, int n) { int i = threadIdx.x; if (i < n) y[i] += a * x[i]; }
__global__ void gather(const int* index, const int* x, int* y) { y[threadIdx.x] = x[index[threadIdx.x]]; }
__global__ void leap(float* x, long long n) { x[n] = 1; }
__global__ void both(int* x, int* y) { *x = *y = 1; }
__global__ void staged(float* y) { extern __shared__ float s[]; s[0] = __CUDA_ARCH__; y[0] = s[0]; }
__device__ int calls;
template <class T> __global__ void counted(T* x) { x[0] = ++calls; }
"""


@pytest.fixture
def gpu(attach):
    return attach("Tesla T4")


@pytest.fixture
def module(gpu):
    return wb.compile(SOURCE)


def ints(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("kind", ["simulator", "fake", pytest.param("real", marks=pytest.mark.gpu)])
def test_every_device_allocates_copies_and_launches(kind, attach):
    if kind == "fake":
        attach("RTX 4090")
    device = SIMULATOR if kind == "simulator" else choice.gpu(0)
    first, second, result = device.allocate(8), device.allocate(8), ints(0, 0)
    device.copy(first, ints(5, 6), 8)
    device.copy(second, first, 8)
    raw = [np.void(address.to_bytes(8, "little")) for address in (second, first)]
    device.launch(wb.compile(SOURCE).both[1, 1]._whole_call(raw, {}))
    device.free(first)
    device.copy(result, second, 8)
    assert result.tolist() == [1, 6] and device.card.multiprocessors > 0 and device.card.memory_bytes > 0


def test_host_arrays_are_waited_for_and_device_arrays_are_not(gpu, module):
    x, y, on_host = gpu.array([1, 2], "f4"), gpu.array([0, 0], "f4"), np.zeros(2, "f4")
    module.saxpy[1, 2](2, x, y, 2)
    assert gpu.is_busy() and y.tolist() == [2, 4]
    module.saxpy[1, 2](2, y, on_host, 2)
    assert on_host.tolist() == [4, 8] and gpu.launched == ["saxpy"] * 2
    with wb.use("cpu"):
        module.saxpy[1, 2](1, x, y, 2)
    assert y.tolist() == [3, 6] and len(gpu.launched) == 2


def test_a_rehearsal_keeps_a_bad_launch_from_the_gpu(gpu, module):
    x, y = gpu.array([5], "i4"), gpu.array([0], "i4")
    with pytest.raises(wb.KernelError, match=r"(?s)x\[9\].*nothing ran on the GPU"):
        module.gather[1, 1](gpu.array([9], "i4"), x, y)
    module.gather[1, 1](gpu.array([0], "i4"), x, y)
    assert y.tolist() == [5] and gpu.launched == ["gather"]


def test_a_fault_is_replayed_and_ends_the_gpu_but_not_the_simulator(gpu, module):
    y = ints(3)
    with wb.use(check=False), pytest.raises(wb.KernelError, match=r"(?s)in gather\[1, 1\]. Replayed.*x\[9\].*Restart"):
        module.gather[1, 1](ints(9), ints(5), y)
    with pytest.raises(wb.KernelError, match="earlier fault"):
        module.gather[1, 1](ints(0), ints(5), y)
    assert y == 3
    with wb.use("cpu"):
        module.gather[1, 1](ints(0), ints(5), y)
    assert y == 5


def test_a_late_fault_is_blamed_on_its_own_launch(gpu, module):
    z = gpu.array([0], "f4")
    with wb.use(check=False):
        for _ in range(20):
            module.saxpy[1, 1](1, z, z, 1)
        module.leap[1, 1](z, 1 << 36)
        with pytest.raises(wb.KernelError, match=r"(?s)in leap\[1, 1\]. Replayed.*x\[n\] = 1") as error:
            module.both[1, 1](ints(0), ints(0))
    assert "saxpy" not in str(error.value)


def test_repeats_skip_the_full_path_and_keep_every_check(gpu, module, monkeypatch):
    x, y, launch = gpu.array([1, 1], "f4"), gpu.array([0, 0], "f4"), module.saxpy[1, 4]
    for _ in range(10):
        launch(1.0, x, y, 2)
    with monkeypatch.context() as patch:
        patch.setattr(wb.Launch, "_run", None)
        module.saxpy[1, 4](1.0, x, y, n=2)
    for args in [(1.0, gpu.array([1, 1], "i4"), y, 2), (1e99, x, y, 2), (1.0, x, y, 2**31)]:
        with pytest.raises(wb.ArgumentError):
            launch(*args)
    with pytest.raises(wb.KernelError, match="rehearsal"):
        launch(1.0, x, y, 3)
    with wb.tracing() as traces:
        launch(1.0, x, y, 2)
    assert y.tolist() == [12, 12] and len(traces) == 1 and len(gpu.launched) == 11


def test_repeats_follow_a_moving_pointer(gpu, module):
    x = gpu.array([0] * 12, "f4")
    for index in range(12):
        module.leap[1, 1](wb.pointer(x, index), 0)
    assert x.tolist() == [1] * 12


def test_a_variable_has_one_value_on_both_devices(gpu, module):
    singles = gpu.array([0], "f4")
    for _ in range(12):
        module.counted[1, 1](singles)
    with wb.use("cpu"):
        module.counted[1, 1](np.zeros(1))
    module.counted[1, 1](singles)
    assert singles.tolist() == [14] and module.globals["calls"] == 14


def test_ctrl_c_while_results_come_back_changes_nothing(module, monkeypatch):
    x, y, copy, downloads = ints(5), ints(6), transfers.copy, []

    def interrupted(target, *args):
        copy(target, *args)
        downloads.extend([target] * (target == x.ctypes.data))
        if len(downloads) == 1:
            downloads.append(None)
            raise KeyboardInterrupt

    monkeypatch.setattr(transfers, "copy", interrupted)
    with pytest.raises(KeyboardInterrupt):
        module.both[1, 1](x, y)
    assert (x, y) == (5, 6)


def test_no_copy_spans_two_allocations_that_happen_to_touch(gpu, monkeypatch):
    monkeypatch.setattr(arrays, "_MOST_RESERVED", 256)  # so each row gets its own
    gpu.addresses = itertools.count(next(gpu.addresses), 256)
    rows = np.ones((2, 64), np.int32)
    wb.compile("__global__ void k(int* a, int* b) { a[63] += 1, b[0] += 2; }").k[1, 1](*rows)
    assert (rows[0, 63], rows[1, 0], rows.sum()) == (2, 3, 131)


def test_arrays_that_are_gone_do_not_keep_their_room(module):
    kept = ints(0)
    for _ in range(20):
        module.both[1, 1](kept, ints(0))
    assert len(host_copies._recent) <= 5


class Foreign:
    """An array of another library, whose values are still on their way, on a stream of its own."""

    def __init__(self, gpu, actual_stream, **interface):
        self.array = gpu.array([0], "f4")
        self.__cuda_array_interface__ = self.array.__cuda_array_interface__ | interface
        gpu.stream, before = actual_stream, gpu.stream
        self.array.set(7)
        gpu.stream = before


class Unsent(Foreign):
    """As JAX's are: the work has not even reached a stream."""

    def __init__(self, gpu):
        self.array = gpu.array([0], "f4")
        self.__cuda_array_interface__ = self.array.__cuda_array_interface__ | dict(version=2, stream=None)

    def block_until_ready(self):
        self.array.set(7)
        self.array.tolist()


PRODUCERS = {
    "names its stream": lambda gpu: Foreign(gpu, 1 << 30, stream=1 << 30),
    "default stream": lambda gpu: Foreign(gpu, 0, stream=None),
    "hides its stream": lambda gpu: Foreign(gpu, 1 << 30, stream=None, version=2),
    "unsent": Unsent,
}


@pytest.mark.parametrize("settings", [{"check": False}, {"backend": "cpu"}], ids=str)
@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_launch_waits_for_whoever_makes_its_arrays(gpu, module, producer, settings):
    with gpu.new_stream(), wb.use(**settings):
        y = gpu.array([0], "f4")
        module.saxpy[1, 1](1, PRODUCERS[producer](gpu), y, 1)
        assert y.tolist() == [7]


def test_a_chosen_stream_waits_for_a_stream_that_the_array_names(gpu, module):
    y = np.zeros(1, "f4")
    with wb.use(check=False):
        module.saxpy[1, 1, 0, 1 << 31](1, PRODUCERS["names its stream"](gpu), y, 1)
    assert y == 7


def test_a_library_that_hides_its_stream_gets_its_array_back_finished(gpu, module):
    module.saxpy[1, 1](1, Unsent(gpu), gpu.array([0], "f4"), 1)
    assert not gpu.is_busy()


@pytest.mark.parametrize("name, arch", [("GTX 1080", 610), ("Tesla T4", 750), ("RTX 3060", 860), ("RTX 5090", 1200)])
def test_each_card_runs_its_own_code_and_has_no_say_in_the_simulators(attach, name, arch):
    if arch // 10 not in toolchain().archs:
        pytest.skip("this NVRTC does not know the card")
    attach(name)
    y, made_for_gpu = np.zeros(1, "f4"), wb.compile(SOURCE).staged
    with wb.use("cpu"):
        made_for_cpu = wb.compile(SOURCE).staged
    for kernel in (made_for_gpu, made_for_cpu):
        kernel[1, 1, 4](y)
        assert y == arch
        with pytest.raises(wb.LaunchError, match="shared memory"):
            kernel[1, 1, 128 << 10](y)
        with wb.use("cpu"):
            kernel[1, 1, 128 << 10](y)
            assert y == 900 and kernel.resources.arch == "sm_90"


def test_a_cell_too_new_for_the_gpu_is_simulated_and_says_so(gpu, capsys):
    body, x = '{ asm volatile("fence.proxy.async;"); x[0] += 1; }', ints(0)
    for source in (f"__global__ void k(int* x) {body}", f"template <class T> __global__ void k(T* x) {body}"):
        launch = wb.compile(source).k[1, 1]
        launch(x)
        launch(x)
    said = "".join(capsys.readouterr())
    assert x == 4 and said.count("k runs in the simulator: it is built for sm_90, and the Tesla T4 is sm_75.") == 2


def test_a_card_newer_than_nvrtc_is_timed(attach):
    attach("Future")
    y = np.zeros(2, "f4")
    timing = wb.time(wb.compile(SOURCE).saxpy[1, 2], 1, np.ones(2, "f4"), y, 2)
    assert (timing.device, timing.median_ms) == ("Future", 1) and not y.any()


@pytest.mark.parametrize("arch, blocks", [("sm_52", 4), ("sm_60", 2), ("sm_61", 4), ("sm_70", 4), ("sm_75", 2)])
def test_older_cards_have_their_own_shared_memory(arch, blocks):
    assert occupancy(arch, 256, 32, 24 << 10).blocks == blocks


GROUPS = """#include <cooperative_groups.h>
__global__ void ranks(int* y) { y[blockIdx.x] = cooperative_groups::this_cluster().block_rank(); }
__global__ void some_wait(int* y, int n) { if (blockIdx.x < n) cooperative_groups::this_grid().sync(); *y = 1; }
"""


def test_a_clustered_launch_keeps_its_shape_on_the_fast_path(attach):
    gpu = attach("H100")
    kernel, y = wb.compile(GROUPS).ranks, gpu.array(np.zeros(4, np.int32))
    for _ in range(12):
        kernel[4, 1].clustered(2)(y)
    assert kernel[4, 1].clustered(2)._plan.repeat and y.tolist() == [0, 1, 0, 1]


def test_clusters_are_simulated_on_an_older_gpu(gpu, module, capsys):
    module.both[2, 1].clustered(2)(ints(0), ints(0))
    assert not gpu.launched and "clusters need sm_90" in "".join(capsys.readouterr())


def test_a_rehearsal_refuses_a_grid_barrier_that_would_hang(attach):
    gpu = attach("H100")
    launch, y = wb.compile(GROUPS).some_wait[4, 1], gpu.array(ints(0))
    with pytest.raises(wb.KernelError, match="Some block never comes"):
        launch(y, 3)
    launch(y, 4)
    assert y.tolist() == [1] and gpu.launched == ["some_wait"]
