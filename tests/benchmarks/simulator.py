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
from typing import NamedTuple

import numpy as np

import workbench as wb

CUDA = """
#include <mma.h>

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

__global__ void histogram(const float* a, const float*, int* c, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) atomicAdd(&c[int(a[i] * 256)], 1);
}

__global__ void reduce(const float* a, const float*, float* c, int n) {
    __shared__ float partial[256];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    partial[t] = i < n ? a[i] : 0;
    __syncthreads();
    for (int gap = blockDim.x / 2; gap; gap /= 2) {
        if (t < gap) partial[t] += partial[t + gap];
        __syncthreads();
    }
    if (t == 0) c[blockIdx.x] = partial[0];
}

__global__ void wmma_matmul(const half* a, const half* b, float* c, int n) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    int row = blockIdx.y * 16, col = blockIdx.x * 16;
    for (int k = 0; k < n; k += 16) {
        load_matrix_sync(left, a + row * n + k, n);
        load_matrix_sync(right, b + k * n + col, n);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync(c + row * n + col, sum, n, mem_row_major);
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
void histogram(const float* a, const float* unused, int* c, int n) {
    for (int bin = 0; bin < 256; ++bin) c[bin] = 0;
    for (int i = 0; i < n; ++i) ++c[(int)(a[i] * 256)];
}
void reduce(const float* a, const float* unused, float* c, int n) {
    for (int block = 0; block < n / 256; ++block) {
        float sum = 0;
        for (int i = 0; i < 256; ++i) sum += a[256 * block + i];
        c[block] = sum;
    }
}
void wmma_matmul(const float* a, const float* b, float* c, int n) { matmul(a, b, c, n); }
"""


class Workload(NamedTuple):
    label: str
    kernel: str
    n: int
    size: int  # of each input
    shape: tuple
    output_size: int
    input_type: type = np.float32
    output_type: type = np.float32

    def arrays(self):
        a, b, _ = arrays(self.size)
        return a.astype(self.input_type), b.astype(self.input_type), np.zeros(self.output_size, self.output_type)


WORKLOADS = [
    Workload("tiled matmul 512^3", "matmul", 512, 512**2, ((32, 32), (16, 16)), 512**2),
    Workload("add, 1M floats", "add", 2**20, 2**20, (2**12, 256), 2**20),
    Workload("row softmax 1024^2", "softmax", 1024, 2**20, (1024, 32), 2**20),
    Workload("histogram of 1M", "histogram", 2**20, 2**20, (2**12, 256), 256, output_type=np.int32),
    Workload("tree reduction of 1M", "reduce", 2**20, 2**20, (2**12, 256), 2**12),
    Workload("wmma matmul 256^3", "wmma_matmul", 256, 256**2, ((16, 16), 32), 256**2, input_type=np.float16),
]
TINY = Workload("add, 32 floats", "add", 32, 32, (1, 32), 32)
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
    print(f"{'':22}{'C -O2':>10}{'unchecked':>26}{'all checks':>28}   (targets for the first three: 6x and 15x)")
    for workload in WORKLOADS:
        (label, name, n, *_), (a, b, expected) = workload, workload.arrays()
        floats, launch = [each.astype(np.float32) for each in (a, b)], module[name][workload.shape]
        c, baseline, seconds = np.zeros_like(expected), math.inf, {False: math.inf, True: math.inf}
        end = time.monotonic() + SECONDS_EACH
        while time.monotonic() < end:
            pointers = [each.ctypes for each in (*floats, expected)]
            baseline = min(baseline, least_seconds(getattr(plain, name), *pointers, n))
            for check in seconds:
                with wb.use(backend="cpu", check=check):
                    seconds[check] = min(seconds[check], least_seconds(launch, a, b, c, n, runs=2))
                    c[:] = 0
                    launch(a, b, c, n)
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
