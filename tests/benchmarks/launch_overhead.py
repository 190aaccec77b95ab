"""The cost of a repeated launch on device arrays, beside CuPy's RawKernel. Needs a GPU.

python tests/benchmarks/launch_overhead.py
"""

import time

import numpy as np

import workbench as wb

SOURCE = """
extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""
LAUNCHES, ROUNDS = 500, 15


def measure():
    """Microseconds for each launch, by how it is written. The ways take turns, and the best round counts."""
    import cupy

    raw, saxpy = cupy.RawKernel(SOURCE, "saxpy"), wb.compile(SOURCE).saxpy
    x, y, a, n = cupy.ones(256, "f4"), cupy.zeros(256, "f4"), np.float32(2), np.int32(256)
    launch = saxpy[1, 256]
    ways = {
        "RawKernel": lambda step: raw((1,), (256,), (a, x, y, n)),
        "launch(2.0, x, y, 256)": lambda step: launch(2.0, x, y, 256),
        "saxpy[1, 256](2.0, x, y, 256)": lambda step: saxpy[1, 256](2.0, x, y, 256),
        "saxpy[1, 256](2.0, x, y, n=256)": lambda step: saxpy[1, 256](2.0, x, y, n=256),
        "saxpy((1,), (256,), (a, x, y, n))": lambda step: saxpy((1,), (256,), (a, x, y, n)),
        "saxpy.over(256)(step, x, y, 256)": lambda step: saxpy.over(256)(step, x, y, 256),
    }
    best = dict.fromkeys(ways, float("inf"))
    for _ in range(ROUNDS):
        for name, way in ways.items():
            cupy.cuda.runtime.deviceSynchronize()
            start = time.perf_counter()
            for step in range(LAUNCHES):
                way(step)
            best[name] = min(best[name], (time.perf_counter() - start) / LAUNCHES * 1e6)
    return best


if __name__ == "__main__":
    with wb.use("gpu"):
        times = measure()
    for name, microseconds in times.items():
        print(f"{name:<36}{microseconds:6.2f} us  {microseconds / times['RawKernel']:.2f}x")
