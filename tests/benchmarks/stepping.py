"""How long stepping takes to open, and `why` to answer, on the last element of a 512 x 512 x 512 tiled matmul.

    python tests/benchmarks/stepping.py

Each is CPU time on a fresh trace of an edited source, so it includes the -G compile, and the PNG and the widget.
"""

import time
from functools import partial

import numpy as np

import workbench as wb
from workbench.views.scene import compose
from workbench.views.wire import pack

MATMUL = """
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float as[TILE][TILE], bs[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y;
    int row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float acc = 0;
    for (int k0 = 0; k0 < n; k0 += TILE) {
        as[ty][tx] = a[row * n + k0 + tx];
        bs[ty][tx] = b[(k0 + ty) * n + col];
        __syncthreads();
        for (int k = 0; k < TILE; k++)
            acc += as[ty][k] * bs[k][tx];
        __syncthreads();
    }
    c[row * n + col] = acc;
}
"""
LOOP = """
__global__ void loop(float* y, int n) {
    float acc = 0;
    for (int i = 0; i < n; i++)
        acc += sqrtf(i + threadIdx.x);
    y[threadIdx.x] = acc;
}
"""
N, LIMIT_SECONDS = 512, 2


def edited(source, **defines):
    return wb.compile(f"{source}// {time.time_ns()}", defines=defines)


def matmul_trace(tile):
    a, b = np.random.default_rng(0).standard_normal((2, N, N), np.float32)
    return edited(MATMUL, TILE=tile).matmul[(N // tile,) * 2, (tile, tile)].trace(a, b, np.zeros_like(a), N)


def report(name, action, limit=None):
    start = time.process_time()
    result = action()
    seconds = time.process_time() - start
    print(f"{name:52} {seconds:7.3f} {limit or '':>8}{'  OVER' * bool(limit and seconds > limit)}")
    return result


def opened(trace):
    steps = trace.steps(-1)
    steps._repr_mimebundle_()
    return steps


def redraw(picture, **values):
    """What the kernel does on a click."""
    return pack(compose(picture.rebuild(**values)))


def main():
    print(f"{'':52} {'seconds':>7} {'limit':>8}")
    wb.threads(1, 1)._repr_mimebundle_()  # pays for the imports
    for tile in (16, 32):
        trace = matmul_trace(tile)
        steps = report(f"Stepping opens, {tile} x {tile} tiles", lambda trace=trace: opened(trace), LIMIT_SECONDS)
        report("One step", partial(redraw, steps._picture(), step=100))
        trace = matmul_trace(tile)
        why = report(f"why answers, {tile} x {tile} tiles", lambda trace=trace: trace.why("c", -1), LIMIT_SECONDS)
        report("Its picture", why._repr_mimebundle_)
        assert len(why.inputs) == 2 * N
    trace = edited(LOOP).loop[1, 64].trace(np.zeros(64, np.float32), 100_000)
    steps = report("Stepping opens, a loop of 100,000 passes", lambda: opened(trace))
    report("One step in the middle of that loop", partial(redraw, steps._picture(), step=100_000))


if __name__ == "__main__":
    with wb.use(backend="cpu"):
        main()
