"""Random kernels give the same results and findings in a trace and on the quick paths, with rows and without."""

import random

import numpy as np
from inline_kernels import findings_of

import workbench as wb

KERNELS = 24
HEAD = """(int* a, int* b, int* out) {
    __shared__ int4 tile[256];
    [[maybe_unused]] int t = threadIdx.x, i = blockIdx.x * blockDim.x + t, *s = (int*)tile; unsigned v = i;
    _Pragma("unroll 1") for (int j = t; j < 256; j += blockDim.x) tile[j] = {i, j, t, 1};
    __syncthreads();
"""
INDICES = ["#", "#", "#", "# ^ 1", "# ^ 32", "# + 32", "# / 8", "# % 8", "# * 2 % 64", "v % 64", "5"]
ORDERINGS = ["__syncthreads();", "__syncthreads();", "__syncwarp();", "__syncwarp();", "__threadfence();"]


def statement(rng, arrays):
    array = rng.choice(arrays)
    index = rng.choice(INDICES).replace("#", "t" if array == "s" else "i")
    type_name = rng.choice(["int", "int", "int", "char", "short", "int2", "int4"])
    place, guard = f"(({type_name}*){array})[{index}]", rng.choice(["", "", "", "if (t < 32)", "if (t % 3)"])
    load = f"{guard} v = 3 * v + {place};"
    store = f"{guard} {place} = v;"
    if type_name in ("int2", "int4"):
        load = f"{guard} {{ auto w = {place}; v = 3 * v + w.x + w.y; }}"
        store = f"{guard} {place} = {{int(v), t}};"
    atomic = f"{guard} v += atomicAdd({array} + ({index}), 1);"
    return rng.choices([load, store, atomic, rng.choice(ORDERINGS)], [10, 4, 1, 6])[0]


def source_of(seed):
    rng = random.Random(seed)
    arrays = rng.choice(["s", "ab", "abs"])
    body = "\n".join(statement(rng, arrays) for _ in range(rng.randint(3, 10)))
    return f"__global__ void k{seed}{HEAD}{body}\nout[i] = v; }}\n"


def arguments(start):
    data = np.zeros((3, 2048), np.int32)[:, start : start + 1024]
    data[:] = np.arange(1024)
    return data


def test_launches_and_traces_agree():
    module, racy = wb.compile("".join(map(source_of, range(KERNELS))), arch="sm_90"), 0
    for seed in range(KERNELS):
        launch = module[f"k{seed}"][1 + seed % 2, (64, 96, 48)[seed % 3]]
        traced = launch.trace(*arguments(0))
        racy += bool(traced.findings)
        for start in (0, 4):  # 16 bytes on, no access is a row
            data = arguments(start)
            assert findings_of(launch, *data) == traced.findings, source_of(seed)
            assert (data == [*traced.arrays.values()]).all(), source_of(seed)
    assert KERNELS // 4 < racy < KERNELS
