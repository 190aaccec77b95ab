"""Launches from several threads, copies of kernels, and Ctrl-C at any moment."""

import copy
import gc
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import numpy as np
import pytest

import workbench as wb

SOURCE = """
#define I (blockIdx.x * blockDim.x + threadIdx.x)
__device__ int total;
__global__ void row(const int* in, int* out, int start) { out[start + I] = in[start + I] + 1; }
__global__ void fill(int* a, int start, bool fails) { a[start + I] = 1; assert(!fails || I < gridDim.x * 256 - 1); }
__global__ void count(int* a) { a[I] += 1; atomicAdd(&total, 1); }
"""
DEFAULTS = "check=True, max_instructions=None"


@pytest.fixture
def module(backend):
    return wb.compile(SOURCE)


def together(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [each.result() for each in [pool.submit(job) for job in jobs]]


def test_launches_from_several_threads_lose_nothing(module, backend):
    size = 1 << 19
    a = np.zeros((2, size), np.int32)

    def job(launch, *args):
        def run():
            with wb.use(backend), suppress(wb.KernelError):
                launch(*args)

        return run

    together(*(job(module.row.over(size), a, a, start) for start in (0, size)))
    assert (a == 1).all()
    together(*[job(module.count.over(size), a)] * 3)
    assert module.globals["total"] == 3 * size and (a[0] == 4).all()
    if backend == "cpu":  # on a GPU the assert would be the end of it
        a[:] = 0
        together(job(module.fill.over(size), a, size, True), job(module.fill.over(size), a, 0, False))
        assert a.sum(1).tolist() == [size, 0]


def test_a_with_block_holds_for_its_own_thread_from_its_first_moment():
    done = threading.Event()

    def change():
        while not done.is_set():
            with wb.use(check=False):
                assert "check=False" in repr(wb.use())

    def watch():
        try:
            return {repr(wb.use()).partition(", ")[2] for _ in range(300)}
        finally:
            done.set()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        assert together(change, watch)[1] == {DEFAULTS}
    finally:
        sys.setswitchinterval(interval)


def test_a_bare_use_holds_for_every_thread_until_it_is_entered():
    change = wb.use(max_instructions=5)
    assert "max_instructions=5" in together(lambda: repr(wb.use()))[0]
    with change:
        assert "max_instructions=5" in repr(wb.use()) and DEFAULTS in together(lambda: repr(wb.use()))[0]
    assert DEFAULTS in repr(wb.use())


def test_tracing_collects_its_own_threads_launches_and_keeps_a_bare_use(module):
    a = np.zeros(32, np.int32)
    with wb.tracing() as traces:
        together(lambda: module.count[1, 32](a))
        module.count[1, 32](a)
        wb.use(check=False)
    assert len(traces) == 1 and a[0] == 2 and "check=False" in repr(wb.use())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_runs_and_has_its_own_variables(backend, duplicate):
    a, module = np.zeros(32, np.int32), wb.compile(SOURCE)
    module.count[1, 32](a)
    other, launch = duplicate(module), duplicate(module.count[1, 32])
    other.count[1, 32](a)
    assert (module.globals["total"], other.globals["total"]) == (32, 64)
    del module
    gc.collect()
    launch(a)
    assert a.tolist() == [3] * 32


def test_a_copy_keeps_no_pointer_of_its_original(on_cpu):
    module = wb.compile("""__device__ struct { int n; int* at[2]; } kept;
        __global__ void keep(int* a) { kept = {5, {a, a}}; }""")
    module.keep[1, 1](np.zeros(1, np.int32))
    kept = pickle.loads(pickle.dumps(module)).globals["kept"]
    assert kept["n"] == 5 and not kept["at"].any() and module.globals["kept"]["at"].all()


def test_a_pickled_kernel_runs_in_another_process(module):
    module.count[1, 32](np.zeros(32, np.int32))
    child = (
        "import pickle, sys, numpy; a = numpy.zeros(8, 'i4'); pickle.load(sys.stdin.buffer)[1, 8](a); print(a.sum())"
    )
    done = subprocess.run([sys.executable, "-c", child], input=pickle.dumps(module.count), capture_output=True)
    assert done.stdout.split() == [b"8"], done.stderr


@pytest.mark.parametrize("where", ["cpu", "tracing", "fake", "simulated beside a fake"])
def test_ctrl_c_in_any_function_leaves_the_arrays_as_they_were(where, attach):
    """Python delivers a signal as a function starts, so this interrupts each of the last calls of a launch in turn."""
    gpu = attach() if "fake" in where else None
    a = gpu.array([0] * 32, "i4") if "beside" in where else np.zeros(32, np.int32)
    launch = wb.compile(SOURCE).row[1, 32]

    def run(interrupt_at):
        calls = []

        def hook(frame, *_):
            if "workbench" in frame.f_globals["__name__"] and "<locals>" not in frame.f_code.co_qualname:
                calls.append(frame.f_code.co_name)
                if len(calls) == interrupt_at:
                    raise KeyboardInterrupt

        with wb.use("gpu" if where == "fake" else "cpu"), wb.tracing() if where == "tracing" else nullcontext():
            sys.settrace(hook)
            try:
                launch(a, a, 0)
            finally:
                sys.settrace(None)
        return len(calls)

    run(0)
    count = run(0)
    for position in range(count, count - 30, -1):
        with pytest.raises(KeyboardInterrupt):
            run(position)
        assert a.tolist() == [2] * 32
