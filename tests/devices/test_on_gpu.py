"""Device arrays, streams, graphs, the fast path and faults."""

import gc
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import workbench as wb

SOURCE = """
#include <cuda_bf16.h>
#include <cooperative_groups.h>
#define I (blockIdx.x * blockDim.x + threadIdx.x)
__global__ void saxpy(float a, const float* x, float* y, int n) { if (I < n) y[I] += a * (x ? x[I] : 1); }
__global__ void gather(const int* index, const int* x, int* y) { y[I] = x[index[I]]; }
__global__ void doubled(__nv_bfloat16* x) { x[I] = __float2bfloat16(2 * __bfloat162float(x[I])); }
__global__ void dawdle(float* x, long long n) { for (long long t = clock64(); clock64() - t < n;) {} x[0] = 1; }
__global__ void wait_for(volatile int* flag) { while (!*flag) {} }
__global__ void follow(float* const* table) { table[I][0] = 7; }
__global__ void everyone(int* x) { atomicAdd(x, 1); cooperative_groups::this_grid().sync(); x[1 + I] = x[0]; }
__device__ int calls;
template <class T> __global__ void counted(T* x) { x[0] = ++calls; }
__global__ void leap(float* x, long long n) { x[n] = 1; }
"""

pytestmark = pytest.mark.gpu


@pytest.fixture
def module():
    with wb.use("gpu"):
        yield wb.compile(SOURCE)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs PyTorch built for CUDA")
    return torch


def test_device_arrays_work_on_both_back_ends_and_in_traces(module, cupy):
    x, y = cupy.arange(8, dtype="f4"), cupy.zeros(8, "f4")
    module.saxpy[1, 8](1, x, y, 8)
    module.saxpy[1, 8](1, x.get(), y, 8)
    with wb.use("cpu"):
        module.saxpy[1, 8](1, x, y, 8)
    assert module.saxpy[1, 8].trace(1, x, y, 8).arrays["y"][1] == 4
    assert y.tolist() == (3 * x).tolist()


def test_any_array_with_a_cuda_interface_works(module, cupy):
    y = cupy.zeros(8, "f4")
    foreign = type("Foreign", (), {"__cuda_array_interface__": y.__cuda_array_interface__})()
    module.saxpy[1, 8](2, None, foreign, 8)
    assert y.tolist() == [2] * 8


def test_a_launch_is_asynchronous_on_the_current_or_the_given_stream(module, cupy):
    x, stream = cupy.zeros(1, "f4"), cupy.cuda.Stream(non_blocking=True)
    with wb.use(check=False):
        with stream:
            module.dawdle[1, 1](x, 4 * 10**8)
        assert not stream.done and cupy.cuda.Stream.null.done
        module.saxpy[1, 1, 0, stream](2, None, x, 1)
    stream.synchronize()
    assert x[0] == 3


def test_tensors_use_torchs_stream_on_the_full_path_and_the_fast(module, torch):
    x = torch.zeros(8, dtype=torch.bfloat16, device="cuda", requires_grad=True)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), torch.no_grad():
        for value in range(1, 20):
            torch.cuda._sleep(10**7)
            x.fill_(value)
            module.doubled[1, 8](x)
            assert x.tolist() == [2 * value] * 8


def test_arrays_of_two_libraries_wait_for_both_streams(module, cupy, torch):
    x, y = torch.zeros(1, device="cuda"), cupy.zeros(1, "f4")
    torch.cuda.synchronize()
    with wb.use(check=False), cupy.cuda.Stream(non_blocking=True):
        module.dawdle[1, 1](y, 10**8)
        module.saxpy[1, 1](5, y, x, 1)
        module.dawdle[1, 1](x, 10**8)
        module.saxpy[1, 1](5, x, y, 1)
        assert y[0] == 6


def test_a_jax_array_is_read_once_it_is_computed(module, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("needs JAX built for CUDA")

    @jax.jit
    def slow(a, value):
        for _ in range(10):
            a = jax.numpy.tanh(a @ a)
        return a[0] * 0 + value

    a = jax.numpy.ones((4096, 4096))
    for value, settings in enumerate([{}, {}, {"check": False}, {"backend": "cpu"}] * 2, start=1):
        y = np.zeros(1, np.float32)
        with wb.use(**settings):
            module.saxpy[1, 1](1, slow(a, float(value)), y, 1)
        assert y[0] == value


@pytest.mark.parametrize("interface", [{}, {"stream": None}, {"stream": None, "version": 2}], ids=str)
def test_a_foreign_array_is_read_once_it_is_computed(module, cupy, interface):
    """It names its stream; or is on the default one, as Numba's are; or is too old to say."""
    x, y = cupy.zeros(1, "f4"), cupy.zeros(1, "f4")
    producer = cupy.cuda.Stream.null if interface == {"stream": None} else cupy.cuda.Stream(non_blocking=True)
    with wb.use(check=False):
        module.saxpy[1, 1](0, x, y, 1)  # loading a kernel may wait for the GPU
        cupy.cuda.Device().synchronize()
        with producer:
            foreign = type("Foreign", (), {"__cuda_array_interface__": x.__cuda_array_interface__ | interface})()
            module.dawdle[1, 1](x, 10**8)
        with cupy.cuda.Stream(non_blocking=True):
            module.saxpy[1, 1](5, foreign, y, 1)
            assert y[0] == 5


@pytest.mark.parametrize("on_default_stream", [True, False])
def test_a_numba_array_is_read_once_it_is_computed(module, cupy, on_default_stream):
    cuda = pytest.importorskip("numba.cuda")
    stream, y = 0 if on_default_stream else cuda.stream(), cupy.zeros(1, "f4")
    x = cuda.to_device(np.zeros(1, np.float32), stream=stream)
    with wb.use(check=False):
        module.saxpy[1, 1](0, x, y, 1)
        cupy.cuda.Device().synchronize()
        module.dawdle[1, 1, 0, x.__cuda_array_interface__["stream"] or 0](x, 10**8)
        with cupy.cuda.Stream(non_blocking=True):
            module.saxpy[1, 1](5, x, y, 1)
            cupy.cuda.Device().synchronize()
    assert y[0] == 5


def test_a_list_of_device_arrays(module, cupy, torch):
    rows = [cupy.zeros(1, "f4"), torch.zeros(1, device="cuda"), np.zeros(1, np.float32)]
    module.follow[1, 3](rows)
    assert [float(row[0]) for row in rows] == [7] * 3


def test_graph_capture(module, cupy):
    y = cupy.zeros(8, "f4")
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        module.saxpy[1, 8](1, None, y, 8)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        assert y.tolist() == [2] * 8


def test_the_fast_path_keeps_every_check(module, cupy, monkeypatch):
    x, y, launch = cupy.ones(8, "f4"), cupy.zeros(8, "f4"), module.saxpy[1, 16]
    for _ in range(10):
        launch(1.0, x, y, 8)
    with monkeypatch.context() as patch:
        patch.setattr(wb.Launch, "_run", None)
        module.saxpy[1, 16](1.0, x.copy(), y, n=8)
    launch(2.0, x, y, 8)
    assert y.tolist() == [13] * 8
    for args in [(1.0, x.view("i4"), y, 8), (1.0, cupy.ones(16, "f4")[::2], y, 8), (1e99, x, y, 8), (1.0, x, y, 2**31)]:
        for check in (True, False):
            with wb.use(check=check), pytest.raises(wb.ArgumentError):
                launch(*args)
    for args in [(1.0, x, y, 9), (1.0, x[:7], y, 8)]:
        with pytest.raises(wb.KernelError, match="rehearsal"):
            launch(*args)
    with wb.tracing() as traces:
        launch(1.0, x, y, 8)
    assert len(traces) == 1


def test_the_fast_path_keeps_variables_in_step(module, cupy):
    singles, doubles = cupy.zeros(1, "f4"), cupy.zeros(1, "f8")
    for _ in range(12):
        module.counted[1, 1](singles)
    module.counted[2 - 1, (1,)](doubles)
    module.counted[1, 1](singles)
    assert (doubles[0], singles[0], module.globals["calls"]) == (13, 14, 14)


def test_a_wild_index_raises_with_its_line_and_the_gpu_survives(module, cupy):
    index, x, y = cupy.array([0, 10**9, 0], "i4"), cupy.array([5], "i4"), cupy.zeros(3, "i4")
    with pytest.raises(wb.KernelError) as error:
        module.gather[3, 1](index, x, y)
    assert error.value.findings[0].lines == (6,)
    module.gather[3, 1](index * 0, x, y)
    assert y.tolist() == [5] * 3


def test_a_large_rehearsal_copies_only_what_it_needs(module, cupy, monkeypatch):
    from workbench.devices.cuda import transfers

    sizes, copy = [], transfers.copy
    monkeypatch.setattr(transfers, "copy", lambda *args: (sizes.append(args[2]), copy(*args)))
    y = cupy.zeros(1 << 26, "f4")
    with pytest.raises(wb.KernelError):
        module.saxpy.over(y.size)(1, None, y[1:], y.size)
    module.saxpy.over(y.size)(1, None, y, y.size)
    assert 0 < sum(sizes) < y.nbytes // 20 and y.min() == 1


def test_a_spin_on_a_device_array_is_not_refused(module, cupy):
    module.wait_for[1, 1]._stage(cupy.zeros(1, "i4")).wait()  # rehearsed, and never launched


def test_a_rehearsal_reads_variables_without_waiting_for_other_streams(module, cupy):
    x, y, busy = cupy.zeros(1, "f4"), cupy.zeros(2, "f4"), cupy.cuda.Stream(non_blocking=True)
    module.counted[1, 1](y)
    with wb.use(check=False):
        module.dawdle[1, 1](x, 0)  # loading a module may wait for the GPU
        gc.collect()  # and so may unloading one
        module.dawdle[1, 1, 0, busy](x, 2 * 10**9)
    module.counted[1, 1](y[1:])
    assert not busy.done and y.tolist() == [1, 2]
    busy.synchronize()


def test_tables_of_device_pointers(module, cupy):
    rows = [cupy.zeros(1, "f4") for _ in range(2)]
    module.follow[1, 2](np.uint64([row.data.ptr for row in rows]))
    assert [row[0] for row in rows] == [7, 7]


def test_grid_sync_launches_cooperatively(module):
    x = np.zeros(9, np.int32)
    module.everyone[4, 2](x)
    assert x.tolist() == [8] * 9


def test_a_newer_architecture_is_simulated(capsys):
    x = np.zeros(1, np.int32)
    with wb.use("auto"):
        wb.compile("__global__ void k(int* x) { x[0] = 3; }", arch="sm_120a").k[1, 1](x)
    assert x[0] == 3 and "runs in the simulator" in "".join(capsys.readouterr())


def output_after_fault(body):
    script = f"""
import cupy, numpy as np, workbench as wb
module = wb.compile({SOURCE!r})
wb.use("gpu", check=False)
wild, x, y, z = np.int32([10**9]), np.int32([5]), np.int32([0]), cupy.zeros(1, "f4")
on_device = [cupy.asarray(each) for each in (wild, x, y)]
try:
{textwrap.indent(body, "    ")}
except wb.KernelError as error:
    print(error)
try:
    module.saxpy[1, 1](1, None, z, 1)
except wb.KernelError as error:
    print(str(error).splitlines()[0])
wb.use("cpu")
module.gather[1, 1](wild * 0, x, y)
print("simulated", y[0])
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Restart" in done.stdout and done.stdout.endswith("earlier fault.\nsimulated 5\n"), done.stdout + done.stderr
    return done.stdout


def test_a_fault_is_replayed_for_its_line():
    out = output_after_fault("module.gather[1, 1](wild, x, y)")
    assert "in gather[1, 1]" in out and "line 6" in out and "x[1000000000]" in out.replace(",", "")


def test_an_asynchronous_fault_blames_the_right_launch():
    out = output_after_fault(
        "for _ in range(50): module.saxpy[1, 1](1, None, z, 1)\n"
        "module.dawdle[1, 1](z, 10**8)\n"
        "module.gather[1, 1](*on_device)\n"
        "module.saxpy[1, 1](1, None, z, 1)\n"
        "module.saxpy[1, 1](1, None, np.float32([0]), 1)"
    )
    assert "in gather[1, 1]" in out and "saxpy" not in out and "dawdle" not in out


def test_a_fault_that_surfaces_in_another_library_is_explained_in_the_cell():
    out = output_after_fault(
        "import sys; from IPython.core.interactiveshell import InteractiveShell\n"
        "sys.stderr = sys.stdout\n"
        "shell = InteractiveShell.instance(user_ns=dict(module=module, on_device=on_device))\n"
        "shell.run_cell('%load_ext workbench')\n"
        "shell.run_cell('module.gather[1, 1](*on_device); on_device[2].get()')\n"
        "sys.stderr = sys.__stderr__"
    )
    assert "in gather[1, 1]. A short replay" in out, out


def test_an_asynchronous_fault_gets_its_line_if_the_lost_arrays_do_not_matter():
    out = output_after_fault("module.leap[1, 1](z, 1 << 36)\nmodule.saxpy[1, 1](1, None, np.float32([0]), 1)")
    assert "in leap[1, 1]. Replayed" in out and "x[n] = 1" in out, out
