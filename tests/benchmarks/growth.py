"""Whether time and memory grow linearly: each job at its usual size, and at ten times that.

    python tests/benchmarks/growth.py

Time is CPU time. Memory is the rise of the peak resident size, in a new process for each figure. Needs Linux.
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import workbench as wb

REVERSE = """
__global__ void reverse_NUMBER(const float* x, float* y, int n) {
    __shared__ float tile[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    tile[threadIdx.x] = i < n ? x[i] : 0;
    __syncthreads();
    if (i < n) y[i] = tile[255 - threadIdx.x] + NUMBER;
}
"""


def compile_kernels(count):
    source = "".join(REVERSE.replace("NUMBER", str(number)) for number in range(count))
    return lambda: repr(wb.compile(source))


def launch_and_arguments(threads):
    kernel = wb.compile(REVERSE.replace("NUMBER", "0")).reverse_0
    return kernel.over(threads, block=256), (*np.ones((2, threads), np.float32), threads)


def simulate(threads):
    launch, arguments = launch_and_arguments(threads)
    return lambda: launch(*arguments)


def trace(threads):
    launch, arguments = launch_and_arguments(threads)
    return lambda: launch.trace(*arguments)._repr_mimebundle_()


def layout(cells):
    return lambda: wb.layout(f"((8,8),{cells // 64}):((1,{cells // 8}),8)")._repr_mimebundle_()


def compare(elements):
    expected = np.random.default_rng(0).random((elements // 1000, 1000), np.float32)
    actual = expected.copy()
    actual[:, ::7] += 1
    return lambda: wb.compare(actual, expected)._repr_mimebundle_()


# Each function prepares a job of the size given. Then come the usual size, and what that counts.
JOBS = {
    "compile": (compile_kernels, 20, "kernels"),
    "simulate, all checks": (simulate, 1_000_000, "threads"),
    "trace, drawn": (trace, 25_600, "threads"),
    "layout, drawn": (layout, 65_536, "cells"),
    "compare, drawn": (compare, 1_000_000, "elements"),
}


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) / 1000


def measure_here(label, size):
    prepare, usual, _ = JOBS[label]
    prepare(usual // 16)()  # pays for imports and native code
    job = prepare(size)
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    resident, start = megabytes("VmRSS"), time.process_time()
    job()
    print(time.process_time() - start, megabytes("VmHWM") - resident)


def measure(label, size, cache, checkout=None):
    environment = os.environ | {"WORKBENCH_BACKEND": "cpu", "WORKBENCH_CACHE": cache}
    environment |= {"PYTHONPATH": str(checkout)} if checkout else {}
    run = subprocess.run([sys.executable, __file__, label, str(size)], env=environment, capture_output=True, text=True)
    if run.returncode:
        sys.exit(run.stderr)
    return map(float, run.stdout.split()[-2:])


def main():
    print(f"{'':42}{'usual size':>20}{'ten times that':>20}{'growth (linear is 10x)':>26}")
    with tempfile.TemporaryDirectory() as cache:
        for label, (_, usual, unit) in JOBS.items():
            (seconds, memory), (more_seconds, more_memory) = (measure(label, n, cache) for n in (usual, 10 * usual))
            row = f"{f'{label}: {usual:,} {unit}':42}"
            row += f"{seconds:9.2f} s{memory:6.0f} MB{more_seconds:9.2f} s{more_memory:6.0f} MB"
            print(row + f"time {more_seconds / seconds:.1f}x, memory {more_memory / max(memory, 1):.1f}x".rjust(26))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure_here(sys.argv[1], int(sys.argv[2]))
    else:
        main()
