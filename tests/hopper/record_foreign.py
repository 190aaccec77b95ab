"""Makes PTX with nvcc, Numba and Triton, and records what each one's own launcher computes on a Hopper GPU.

python tests/hopper/record_foreign.py tests/hopper/foreign
"""

import re
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import cupy
import numpy as np
import torch
import triton
import triton.language as tl
from numba import cuda, float32
from triton.tools.tensor_descriptor import TensorDescriptor

rng = np.random.default_rng(0)


def reals(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def nvcc(*flags):
    source = Path(__file__).parent / "foreign" / "nvcc_rows.cu"
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(source, folder)
        subprocess.run(["nvcc", "-ptx", *flags, source.name, "-o", "out.ptx"], cwd=folder, check=True)
        text = Path(folder, "out.ptx").read_text()
    module = cupy.cuda.function.Module()
    module.load(text.encode())
    x, y, done = cupy.asarray(reals(3, 50)), cupy.zeros((3, 50), np.float32), cupy.zeros(1, np.int32)
    scaling = np.array([(1, 2.5, 50)], np.dtype([("negate", "i1"), ("gain", "f8"), ("columns", "i4")], align=True))
    module.get_function("_Z10scale_rowsPKfPfPi7Scaling")((3,), (64,), (x, y, done, scaling))
    return text, {"x": x.get(), "y": y.get()}


def numba_block_sums(x, sums, scale):
    partial = cuda.shared.array(64, float32)
    i, thread = cuda.grid(1), cuda.threadIdx.x
    partial[thread] = x[i] * scale if i < x.size else 0
    step = 32
    while step:
        cuda.syncthreads()
        if thread < step:
            partial[thread] += partial[thread + step]
        step //= 2
    if thread == 0:
        sums[cuda.blockIdx.x] = partial[0]


def numba():
    np.row_stack = np.vstack  # Numba still expects this name, which new NumPy lacks
    kernel, x, sums = cuda.jit(numba_block_sums), reals(150), np.zeros(3, np.float32)
    kernel[3, 64](x, sums, np.float32(3))
    return kernel.inspect_asm(kernel.signatures[0]), {"x": x, "sums": sums}


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def softmax(x, out, columns, BLOCK: tl.constexpr):
    j = tl.arange(0, BLOCK)
    i = tl.program_id(0) * columns + j
    row = tl.load(x + i, j < columns, -float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + i, powers / tl.sum(powers, 0), j < columns)


@triton.jit
def matmul(a, b, out, n, k, TILE: tl.constexpr):
    rows, columns, steps = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, TILE), tl.arange(0, 32)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        left = tl.load(a + rows[:, None] * k + (start + steps)[None, :])
        right = tl.load(b + (start + steps)[:, None] * n + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(out + rows[:, None] * n + columns[None, :], total.to(out.dtype.element_ty))


@triton.jit
def tma_matmul(a, b, out, k):
    row, total = tl.program_id(0) * 64, tl.zeros((64, 64), tl.float32)
    for start in range(0, k, 32):
        total = tl.dot(a.load([row, start]), b.load([start, 0]), total)
    out.store([row, 0], total.to(tl.float16))


def run_triton(kernel, blocks, arrays, *scalars, boxes=None, **constants):
    tensors = [torch.from_numpy(array).cuda() for array in arrays.values()]
    arguments = map(TensorDescriptor.from_tensor, tensors, boxes) if boxes else tensors
    compiled = kernel[(blocks,)](*arguments, *scalars, **constants)
    results = {name: tensor.cpu().numpy() for name, tensor in zip(arrays, tensors)}
    return compiled.asm["ptx"], results | {"shared_bytes": compiled.metadata.shared}


def matrices(tile, k, dtype):
    shapes = {"a": (2 * tile, k), "b": (k, tile)}
    inputs = {name: (np.round(reals(*shape) * 4) / 4).astype(dtype) for name, shape in shapes.items()}
    return inputs | {"out": np.zeros((2 * tile, tile), dtype)}


MAKERS = {
    "nvcc": lambda: nvcc("-arch=sm_80", "-lineinfo"),
    "nvcc_debug": lambda: nvcc("-G"),
    "numba": numba,
    "triton_add": lambda: run_triton(add, 2, {"x": reals(700), "y": reals(700), "out": reals(700)}, 700, BLOCK=512),
    "triton_softmax": lambda: run_triton(softmax, 3, {"x": reals(3, 300), "out": reals(3, 300)}, 300, BLOCK=512),
    "triton_wgmma": lambda: run_triton(matmul, 2, matrices(64, 160, np.float16), 64, 160, TILE=64),
    "triton_mma": lambda: run_triton(matmul, 2, matrices(32, 96, np.float32), 32, 96, TILE=32),
    "triton_tma": lambda: run_triton(
        tma_matmul, 2, matrices(64, 160, np.float16), 160, boxes=[[64, 32], [32, 64], [64, 64]]
    ),
}


def main(folder):
    recorded = {}
    for name, make in MAKERS.items():
        try:
            text, arrays = make()
        except Exception:
            traceback.print_exc()
            continue
        Path(folder, f"{name}.ptx").write_text(re.sub(r'(\.file\s+\d+ ")[^"]*/', r"\1", text))  # without folders
        recorded |= {f"{name}.{key}": value for key, value in arrays.items()}
    np.savez_compressed(Path(folder, "recorded.npz"), **recorded)


if __name__ == "__main__":
    main(sys.argv[1])
