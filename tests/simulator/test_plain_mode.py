"""Seeded random kernels do the same with every shortcut, with any one missing, and in plain mode, which has none.

python tests/simulator/test_plain_mode.py 2000     # as many kernels as you like
"""

import itertools
import random
import sys
from contextlib import suppress
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import workbench as wb
from workbench.simulator import engine, events, machine
from workbench.simulator.core.codes import EVERY_SHORTCUT, PLAIN, Shortcut

KERNELS = 40
# A cell remembers three readers, and BROADCASTS chooses others. So it may show a race by another pair of accesses.
EXACT = EVERY_SHORTCUT & ~Shortcut.BROADCASTS
HEAD = """(int* a, int* b, int* out) {
    __shared__ int4 tile[256];
    [[maybe_unused]] int t = threadIdx.x, i = blockIdx.x * blockDim.x + t, *s = (int*)tile; unsigned v = i;
    _Pragma("unroll 1") for (int j = t; j < 256; j += blockDim.x) tile[j] = {i, j, t, 1};
    __syncthreads();
"""
INDICES = ["#", "#", "#", "# ^ 1", "# ^ 32", "# + 32", "# / 8", "# % 8", "# * 2 % 64", "v % 64", "5", "size_t(#)"]
STRAY_INDICES = ["# - 1", "# + 1000"]
ORDERINGS = ["__syncthreads();", "__syncthreads();", "__syncwarp();", "__syncwarp();", "__threadfence();"]
GUARDS = ["", "", "", "", "if (t < 32)", "if (t % 3)", '_Pragma("unroll 1") for (int j = 0; j < 3; ++j)']
ATOMICS = [
    "v += atomicAdd(#, 1)", "atomicAdd(#, v)", "atomicMax(#, v)", "atomicAdd_block(#, 1)",
    "v += __float_as_int(atomicAdd((float*)#, __int_as_float(v * 0x9E3779B9)))",
]  # fmt: skip
STEPS = [  # of reductions, and of scans that lack a barrier
    "if (t < #) ((@*)s)[t] += ((@*)s)[t + #];",
    "if (t % (2 * #) == 0) ((@*)s)[t] += ((@*)s)[t + #];",
    "if (t * # < 64) ((@*)s)[2 * # * t] += ((@*)s)[2 * # * t + #];",
    "((@*)s)[t] += ((@*)s)[t + #];",
]


def statement(rng, arrays):
    array = rng.choice(arrays)
    index = rng.choice(STRAY_INDICES if rng.random() < 0.02 else INDICES).replace("#", "t" if array == "s" else "i")
    type_name = rng.choice(["int", "int", "int", "char", "short", "int2", "int4"])
    place, guard = f"(({type_name}*){array})[{index}]", rng.choice(GUARDS)
    load = f"{guard} v = 3 * v + {place};"
    store = f"{guard} {place} = v;"
    if type_name in ("int2", "int4"):
        load = f"{guard} {{ auto w = {place}; v = 3 * v + w.x + w.y; }}"
        store = f"{guard} {place} = {{int(v), t}};"
    atomic = f"{guard} {rng.choice(ATOMICS)};".replace("#", f"{array} + ({index})")
    step = (
        rng.choice(STEPS).replace("#", str(rng.choice([1, 4, 16, 32]))).replace("@", rng.choice(["int", "int", "long"]))
    )
    return rng.choices([load, store, atomic, step, rng.choice(ORDERINGS)], [10, 4, 2, 4 * (array == "s"), 6])[0]


def source_of(seed):
    rng = random.Random(seed)
    arrays = rng.choice(["s", "ab", "abs"])
    body = "\n".join(statement(rng, arrays) for _ in range(rng.randint(3, 10)))
    return f"__global__ void k{seed}{HEAD}{body}\nout[i] = v; }}\n"


def behaviour(launch, start, values=range(1024), **options):
    """The bytes that a launch leaves, its length, and its events."""
    data, run, seen = np.zeros((3, 2048), np.int32)[:, start : start + 1024], machine.run, []
    data[:] = values

    def run_with_options(image, job):
        seen.append(run(image, replace(job, check=True, **options)))
        return seen[0]

    unreported = wb.use(backend="cpu", check=False)  # the job still checks, but no debug build is run beside it
    with unreported, mock.patch.object(machine, "run", run_with_options), suppress(wb.KernelError):
        launch(*data)
    found = {summary(event) for event in seen[0].events}
    return data.tobytes(), seen[0].warp_instructions, found


def summary(event):
    if isinstance(event, events.Race):
        return "race", event.tag, event.pc, event.other_pc, event.apart
    return type(event).__name__, event.tag, event.pc, event.block, event.thread


def troubled(behaviour):
    """What went wrong on which arrays."""
    return {each[:2] for each in behaviour[2]}


def compare(seeds):
    """The kinds of event in each kernel."""
    module = wb.compile("".join(map(source_of, seeds)), arch="sm_90")
    for seed in seeds:
        launch, start = module[f"k{seed}"][1 + seed % 2, (64, 96, 48)[seed % 3]], 4 * (seed % 5 == 0)
        plain = behaviour(launch, start, shortcuts=PLAIN)
        quick = behaviour(launch, start)
        assert quick[:2] == plain[:2] and troubled(quick) == troubled(plain), source_of(seed)
        for shortcuts in (EXACT, EXACT & ~list(Shortcut)[seed % len(Shortcut)]):
            assert behaviour(launch, start, shortcuts=shortcuts) == plain, (shortcuts, source_of(seed))
        kinds = {each[0] for each in plain[2]}
        if "OutOfBounds" not in kinds:  # which a trace would go on past
            assert behaviour(launch, start, trace=True) == quick, source_of(seed)
        yield kinds


def test_shortcuts_change_nothing():
    kinds = list(compare(range(KERNELS)))
    assert set() in kinds and {"race"} in kinds and any("OutOfBounds" in each for each in kinds)


@pytest.mark.slow
def test_a_launch_can_begin_in_the_unoptimised_core_and_change_over(monkeypatch):
    module = wb.compile("".join(map(source_of, range(KERNELS))), arch="sm_90")
    launches = [module[f"k{seed}"][2, 96] for seed in range(KERNELS)]
    expected = [behaviour(launch, 0) for launch in launches]
    monkeypatch.setattr(machine, "core", lambda can_wait=True: engine._load(optimise=can_wait))
    for length in (machine.SLICE, 60):
        monkeypatch.setattr(machine, "SLICE", length)
        assert [behaviour(launch, 0) for launch in launches] == expected


# Parts of kernels that reduce or count in shared memory, in blocks that are alike or differ in some way.
FILLS = ["s[t] = a[i];"] * 4 + ["s[t] = 0;", "if (i != 300) s[t] = a[i];", "if (a[i] % 200) s[t] = a[i];"]
LOOPS = [
    "for (int k = blockDim.x / 2; k; k /= 2)",
    "for (int k = 1; k <= 32; k *= 2)",
    "for (int k = 16; k > blockIdx.x / 4; k /= 2)",
]
BODIES = [
    "if (t < k) s[t] += s[t + k];",
    "if (t < k) { v = 3 * v + s[t + k]; s[t] = max(s[t], v); }",
    "if (t < k) s[t] += k * s[t + k];",
    "if (t % (2 * k) == 0 && t + k < blockDim.x) s[t] -= s[t + k];",
    "if (2 * k * t + k < blockDim.x) s[2 * k * t] += s[2 * k * t + k];",
    "if (t < k && i + k < 400) s[t] += s[t + k];",
    "if (t < k) s[t] += s[t + k]; if (i == 400 && k == 4) s[0] = 1;",
    "v = s[(t + k) % blockDim.x]; __syncthreads(); s[t] += v;",
]
ENDINGS = [
    "v += s[t];", "if (!t) atomicAdd(b, s[0]);", "v += atomicAdd(b + s[t] % 2, 1);", "s[t / 2] = t;",
    "atomicAdd(s + (a[i] * 7 & 31), 1); __syncthreads(); atomicAdd(b + t, s[t]);", "if (t > 40) { s[t] = 1; return; }",
    "atomicAdd((unsigned long long*)b + t % 9, -1ull * v); if (i == 420) b[2] = 0;",
]  # fmt: skip


def reduction_of(seed):
    rng = random.Random(seed)
    parts = [
        f"{rng.choice(FILLS)} __syncthreads();\n{rng.choice(LOOPS)} {{ {rng.choice(BODIES)} __syncthreads(); }}\n"
        f"{rng.choice(ENDINGS)}\n"
        for _ in range(rng.randint(1, 2))
    ]
    start = "__shared__ int s[128]; int t = threadIdx.x, i = blockIdx.x * blockDim.x + t, v = i;"
    body = "__syncthreads();".join(parts)
    return f"__global__ void k{seed}(int* a, int* b, int* out) {{ {start}\n{body}out[i] = v; }}\n"


def compare_reductions(seeds):
    module = wb.compile("".join(map(reduction_of, seeds)), arch="sm_90")
    for seed in seeds:
        launch = module[f"k{seed}"][7, (64, 128, 80)[seed % 3]]
        plain = behaviour(launch, 0, shortcuts=PLAIN)
        for shortcuts in (EXACT, EXACT & ~list(Shortcut)[seed % len(Shortcut)]):
            assert behaviour(launch, 0, shortcuts=shortcuts) == plain, (shortcuts, reduction_of(seed))
        yield {each[0] for each in plain[2]}


def test_later_blocks_of_a_reduction_do_the_same_by_routine():
    kinds = list(compare_reductions(range(24)))
    assert set() in kinds and {"race"} in kinds and any("UnsetRead" in each for each in kinds)


def test_a_routine_is_not_learnt_from_stores_that_only_happened_to_agree():
    source = """__global__ void k(int* a, int* b, int* out) {
        __shared__ int s[64];
        int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
        s[t] = a[i];
        __syncthreads();
        for (int k = blockDim.x / 2; k; k /= 2) { int v = s[t]; __syncthreads(); s[t / 2] = v; __syncthreads(); }
        out[i] = s[t];
    }"""
    launch, zeros_at_first = wb.compile(source).k[7, 64], np.arange(1024) * (np.arange(1024) >= 256)
    plain = behaviour(launch, 0, zeros_at_first, shortcuts=PLAIN)
    assert behaviour(launch, 0, zeros_at_first, shortcuts=EXACT) == plain and [kind for kind, *_ in plain[2]] == [
        "race"
    ]


TILES = """
#include <cuda_bf16.h>
#include <mma.h>
using namespace nvcuda::wmma;
template <int M, int N, int K, class Factor, class Stored, class Sum>
__device__ void product(int* a, int* b, int* out) {
    __shared__ __align__(32) int tile[512];
    for (int j = threadIdx.x; j < 512; j += blockDim.x) tile[j] = b[j];
    if (blockDim.x == 64) __syncthreads();
    fragment<matrix_a, M, N, K, Factor, row_major> left;
    fragment<matrix_b, M, N, K, Factor, row_major> right;
    fragment<accumulator, M, N, K, Sum> sum;
    load_matrix_sync(sum, (Sum*)out, N, mem_row_major);
    _Pragma("unroll 1") for (int j = 0; j < 2; ++j) {
        load_matrix_sync(left, (Stored*)a + 256 * j + 1024 * blockIdx.x, K);
        load_matrix_sync(right, (Stored*)tile + 256 * j, N);
        mma_sync(sum, left, right, sum);
    }
    store_matrix_sync((Sum*)out + 256 * (1 + threadIdx.x / 32), sum, M, mem_col_major);
}
__global__ void halves(int* a, int* b, int* out) { product<16, 16, 16, half, half, float>(a, b, out); }
__global__ void half_sums(int* a, int* b, int* out) { product<32, 8, 16, half, half, half>(a, b, out); }
__global__ void brains(int* a, int* b, int* out) { product<8, 32, 16, nv_bfloat16, nv_bfloat16, float>(a, b, out); }
__global__ void floats(int* a, int* b, int* out) { product<16, 16, 8, precision::tf32, float, float>(a, b, out); }
"""
# Of each 16 random bits, these are kept: all, which has NaNs; huge numbers; moderate ones; tiny ones; and mostly zeros.
KEPT_BITS = [0xFFFF, 0xFBFF, 0xBFFF, 0xDBFF, 0x9FFF, 0x87FF, 0x80FF, 0x9000]


def test_tile_plans_change_nothing():
    module, rng, kinds = wb.compile(TILES, arch="sm_90"), np.random.default_rng(0), set()
    for name, kept in itertools.product(["halves", "half_sums", "brains", "floats"], KEPT_BITS):
        values = (rng.integers(0, 2**16, (3, 2048), np.uint16) & kept).view(np.int32)
        for grid, block in (1, 64), (1, 96), (2, 32):  # right; racing; and beyond the end of `a`
            launch = module[name][grid, block]
            plain = behaviour(launch, 0, values, shortcuts=PLAIN)
            assert behaviour(launch, 0, values, shortcuts=EXACT) == plain, (name, kept, grid, block)
            kinds |= {each[0] for each in plain[2]}
    assert {"race", "OutOfBounds"} <= kinds


if __name__ == "__main__":
    for first in range(0, int(sys.argv[1]), KERNELS):
        seeds = range(first, first + KERNELS)
        print(first, sum(map(bool, [*compare(seeds), *compare_reductions(seeds)])), "with events", flush=True)
