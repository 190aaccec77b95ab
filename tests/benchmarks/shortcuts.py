"""What each of the simulator's shortcuts gains: how much longer a launch takes without it.

    python tests/benchmarks/shortcuts.py

Each figure is a ratio of the least CPU times of launches that take turns. A shortcut that gains under 5% on every
kernel does not pay for its code.
"""

import math
import time
from dataclasses import replace
from unittest import mock

import numpy as np
from simulator import CUDA, Workload

import workbench as wb
from workbench.simulator import machine
from workbench.simulator.core.codes import EVERY_SHORTCUT, PLAIN, Shortcut

MORE_CUDA = """
__global__ void vectors(const float4* a, const float*, float* c, int n) {
    __shared__ float4 tile[256];
    int t = threadIdx.x, i = blockIdx.x * 256 + t;
    tile[t] = a[i];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < n; ++k) {
        float4 v = tile[t % 16 + k];
        sum += v.x * v.y + v.z * v.w;
    }
    c[i] = sum;
}

__global__ void rowdot(float* a, float* b, float* c, int n) {  // not const, so every read is checked for races
    float sum = 0;
    for (int k = 0; k < n; ++k) sum += a[blockIdx.x * n + k] * b[k * n + threadIdx.x];
    c[blockIdx.x * n + threadIdx.x] = sum;
}

__global__ void ragged(const float* a, const float*, float* c, int n) {  // a reduction whose steps depend on the block
    __shared__ float partial[256];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    if (i < n) partial[t] = a[i];
    for (int gap = blockDim.x / 2; gap; gap /= 2) {
        __syncthreads();
        if (t < gap && i + gap < n) partial[t] += partial[t + gap];
    }
    if (t == 0) c[blockIdx.x] = partial[0];
}

__global__ void chain(float* a, float*, float* c, int) {  // each block waits for the one before
    if (blockIdx.x) while (atomicAdd(c + blockIdx.x - 1, 0) == 0) {}
    __threadfence();
    a[blockIdx.x] = blockIdx.x ? a[0] + 1 : 0;
    __threadfence();
    atomicExch(c + blockIdx.x, 1);
}
"""
# label: kernel, n, elements in each array, grid, block, and the types of the inputs and output if not float
WORKLOADS = {
    "matmul": ("matmul", 128, 128**2, (8, 8), (16, 16)),
    "add 1M": ("add", 2**20, 2**20, 2**12, 256),
    "add 32": ("add", 32, 32, 1, 32),
    "float4": ("vectors", 64, 2**16, 64, 256),
    "rowdot": ("rowdot", 128, 128**2, 128, 128),
    "chain": ("chain", 0, 2000, 2000, 1),
    "histogram": ("histogram", 2**17, 2**17, 2**9, 256, np.float32, np.int32),
    "reduce": ("reduce", 2**17, 2**17, 2**9, 256),
    "ragged": ("ragged", 2**17, 2**17, 2**9, 256),
    "wmma": ("wmma_matmul", 64, 64**2, (4, 4), 32, np.float16),
}
CHOICES = {each.name.lower(): EVERY_SHORTCUT & ~each for each in Shortcut} | {"all of them": PLAIN}
ROUNDS = 15


def seconds(launch, arguments, shortcuts):
    run, times = machine.run, []
    with mock.patch.object(machine, "run", lambda image, job: run(image, replace(job, shortcuts=shortcuts))):
        while sum(times) < 0.01:
            arguments[2][:] = 0
            start = time.process_time()
            launch(*arguments)
            times.append(time.process_time() - start)
    return min(times)


def slowdowns(module, name, n, size, grid, block, *types):
    launch, (a, b, c) = module[name][grid, block], Workload(name, name, n, size, (grid, block), size, *types).arrays()
    least = dict.fromkeys([EVERY_SHORTCUT, *CHOICES.values()], math.inf)
    for _ in range(ROUNDS):
        for shortcuts in least:
            least[shortcuts] = min(least[shortcuts], seconds(launch, (a, b, c, n), shortcuts))
    return np.array([least[shortcuts] for shortcuts in CHOICES.values()]) / least[EVERY_SHORTCUT]


def main():
    module = wb.compile(CUDA + MORE_CUDA, arch="sm_90")
    with wb.use(backend="cpu"):
        table = np.transpose([slowdowns(module, *workload) for workload in WORKLOADS.values()])
    print(f"{'without':20}" + "".join(f"{label:>11}" for label in WORKLOADS))
    for name, row in zip(CHOICES, table):
        print(f"{name:20}" + "".join(f"{ratio:10.2f}x" for ratio in row))


if __name__ == "__main__":
    main()
