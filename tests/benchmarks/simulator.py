"""The simulator against plain C, and against Numba's CUDA simulator if that is installed.

    python tests/benchmarks/simulator.py

Each figure is the least CPU time of many runs, of the whole launch from Python. C and the simulator take turns, since
a shared machine's speed drifts. Needs a C compiler.
"""

import ctypes
import importlib.util
import math
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import workbench as wb

CUDA = """
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float left[16][16], right[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 16 + ty, col = blockIdx.x * 16 + tx;
    float sum = 0;
    for (int base = 0; base < n; base += 16) {
        left[ty][tx] = a[row * n + base + tx];
        right[ty][tx] = b[(base + ty) * n + col];
        __syncthreads();
        for (int k = 0; k < 16; ++k) sum += left[ty][k] * right[k][tx];
        __syncthreads();
    }
    c[row * n + col] = sum;
}

__global__ void add(const float* a, const float* b, float* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) c[i] = a[i] + b[i];
}

__global__ void softmax(const float* a, const float*, float* c, int n) {
    const float* x = a + blockIdx.x * n;
    float peak = -INFINITY, sum = 0;
    for (int i = threadIdx.x; i < n; i += 32) peak = fmaxf(peak, x[i]);
    for (int gap = 16; gap; gap /= 2) peak = fmaxf(peak, __shfl_xor_sync(~0u, peak, gap));
    for (int i = threadIdx.x; i < n; i += 32) sum += expf(x[i] - peak);
    for (int gap = 16; gap; gap /= 2) sum += __shfl_xor_sync(~0u, sum, gap);
    for (int i = threadIdx.x; i < n; i += 32) c[blockIdx.x * n + i] = expf(x[i] - peak) / sum;
}
"""

C = """
#include <math.h>
void matmul(const float* a, const float* b, float* c, int n) {
    for (int i = 0; i < n; ++i) {  // along rows: walking the columns of b would make C several times slower
        for (int j = 0; j < n; ++j) c[i * n + j] = 0;
        for (int k = 0; k < n; ++k) {
            float left = a[i * n + k];
            for (int j = 0; j < n; ++j) c[i * n + j] += left * b[k * n + j];
        }
    }
}
void add(const float* a, const float* b, float* c, int n) {
    for (int i = 0; i < n; ++i) c[i] = a[i] + b[i];
}
void softmax(const float* a, const float* unused, float* c, int n) {
    for (int row = 0; row < n; ++row) {
        const float* x = a + row * n;
        float peak = -INFINITY, sum = 0;
        for (int i = 0; i < n; ++i) peak = fmaxf(peak, x[i]);
        for (int i = 0; i < n; ++i) sum += expf(x[i] - peak);
        for (int i = 0; i < n; ++i) c[row * n + i] = expf(x[i] - peak) / sum;
    }
}
"""

# name: label, n, elements in each array, grid, block
WORKLOADS = {
    "matmul": ("tiled matmul 512^3", 512, 512**2, (32, 32), (16, 16)),
    "add": ("add, 1M floats", 2**20, 2**20, 2**12, 256),
    "softmax": ("row softmax 1024^2", 1024, 2**20, 1024, 32),
}
SECONDS_EACH = 10


def least_seconds(function, *args, runs=3):
    times = []
    for _ in range(runs):
        start = time.process_time()
        function(*args)
        times.append(time.process_time() - start)
    return min(times)


def compile_c(folder):
    source, library = Path(folder, "plain.c"), Path(folder, "plain.so")
    source.write_text(C)
    subprocess.run(["cc", "-O2", "-fno-tree-vectorize", "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


def arrays(size):
    return *np.random.default_rng(0).random((2, size), np.float32), np.zeros(size, np.float32)


def against_c(module):
    with tempfile.TemporaryDirectory() as folder:
        plain = compile_c(folder)
    print(f"{'':22}{'C -O2':>10}{'unchecked (target 6x)':>26}{'all checks (target 15x)':>28}")
    for name, (label, n, size, grid, block) in WORKLOADS.items():
        a, b, expected = arrays(size)
        c, baseline, seconds = np.zeros_like(expected), math.inf, {False: math.inf, True: math.inf}
        end = time.monotonic() + SECONDS_EACH
        while time.monotonic() < end:
            baseline = min(baseline, least_seconds(getattr(plain, name), a.ctypes, b.ctypes, expected.ctypes, n))
            for check in seconds:
                c[:] = 0
                with wb.use(backend="cpu", check=check):
                    seconds[check] = min(seconds[check], least_seconds(module[name][grid, block], a, b, c, n))
                np.testing.assert_allclose(c, expected, rtol=1e-4)
        unchecked, checked = (f"{each * 1e3:.1f} ms, {each / baseline:.1f}x" for each in seconds.values())
        print(f"{label:22}{baseline * 1e3:7.2f} ms{unchecked:>26}{checked:>28}")


def against_numba(module, n=64):
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    global cuda  # the simulator swaps this name in the kernel's globals
    from numba import cuda, float32

    @cuda.jit
    def matmul(a, b, c, n):
        left = cuda.shared.array((16, 16), float32)
        right = cuda.shared.array((16, 16), float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        row, col, total = cuda.blockIdx.y * 16 + ty, cuda.blockIdx.x * 16 + tx, 0.0
        for base in range(0, n, 16):
            left[ty, tx] = a[row * n + base + tx]
            right[ty, tx] = b[(base + ty) * n + col]
            cuda.syncthreads()
            for k in range(16):
                total += left[ty, k] * right[k, tx]
            cuda.syncthreads()
        c[row * n + col] = total

    a, b, expected = arrays(n * n)
    c, shape = np.zeros_like(expected), ((n // 16, n // 16), (16, 16))
    theirs = least_seconds(matmul[shape], a, b, expected, n, runs=1)
    with wb.use(backend="cpu", check=True):
        ours = least_seconds(module.matmul[shape], a, b, c, n, runs=5)
    wb.assert_close(c, expected, rtol=1e-4)
    print(f"tiled matmul {n}^3: Numba's simulator {theirs:.2f} s, ours with all checks {ours * 1e3:.2f} ms,", end=" ")
    print(f"{theirs / ours:,.0f}x faster (target 1,000x)")


def main():
    module = wb.compile(CUDA, arch="sm_90")
    against_c(module)
    if importlib.util.find_spec("numba"):
        against_numba(module)
    else:
        print("Install numba to compare with its CUDA simulator.")


if __name__ == "__main__":
    main()
