"""Control flow, calls, collectives and the device runtime, on both back ends."""

import ctypes

import numpy as np
import pytest
from inline_kernels import ints, kernel, trace

pytestmark = pytest.mark.usefixtures("backend")
LANES = np.arange(32)


def run(body, prelude="", rows=1, block=32):
    out = ints(rows, block)
    kernel(f"{prelude}\n__global__ void k(int* out) {{ int t = threadIdx.x;\n{body}\n}}")[1, block](out)
    return out.squeeze().tolist()


def test_shuffles_in_different_branches_meet():
    body = "if (t & 1) out[t] = 100 + __shfl_sync(~0u, t * 2, 0); else out[t] = __shfl_sync(~0u, t + 7, 3);"
    assert run(body) == np.where(LANES & 1, 107, 6).tolist()


def test_lanes_reconverge_after_a_divergent_loop():
    body = (
        "int n = 0; for (int i = t; i > 0; i = i & 1 ? i - 1 : i / 2) ++n; __syncwarp(); out[t] = n + __activemask();"
    )
    assert run(body) == [(t.bit_length() + t.bit_count() - 1 if t else 0) - 1 for t in range(32)]


def test_recursion_keeps_registers_and_local_arrays_apart():
    prelude = """__device__ __noinline__ int sum(const int* outer, int n) {
        int own[3] = {outer[n % 3] + 1, outer[(n + 1) % 3], n};
        return n ? sum(own, n - 1) * 2 + own[n % 3] : own[0];
    }"""

    def total(outer, n):
        own = [outer[n % 3] + 1, outer[(n + 1) % 3], n]
        return total(own, n - 1) * 2 + own[n % 3] if n else own[0]

    assert run("int s[3] = {t, 1, 2}; out[t] = sum(s, t % 7);", prelude) == [total([t, 1, 2], t % 7) for t in range(32)]


def test_virtual_calls_and_the_heap():
    prelude = """struct Shape { __device__ virtual int area() = 0; __device__ virtual ~Shape() {} };
    struct Square : Shape { int s; __device__ Square(int s) : s(s) {} __device__ int area() { return s * s; } };
    struct Line : Shape { __device__ int area() { return -1; } };"""
    body = "Shape* p = t % 3 ? (Shape*)new Square(t) : new Line; out[t] = p->area(); delete p;"
    assert run(body, prelude) == np.where(LANES % 3, LANES**2, -1).tolist()


def test_a_loop_with_two_ways_in():
    body = """int n = out[t], i = t; if (t & 1) goto second;
        first: n += 3; if (--i < 0) goto done;
        second: n *= 2; if (--i >= 0) goto first;
        done: out[t] = n;"""

    def steps(t):
        n = 0
        for step in range(t % 2, t % 2 + t + 1):
            n = n * 2 if step % 2 else n + 3
        return n

    assert run(body) == [steps(t) for t in range(32)]


def test_vector_and_wide_atomics():
    source = """__global__ void k(float4* sums, long long* peak) {
        atomicAdd(sums, make_float4(1, 2, threadIdx.x, -1));
        atomicMax(peak, (long long)threadIdx.x << 40);
    }"""
    sums, peak = np.zeros(4, np.float32), np.full(1, -5, np.int64)
    kernel(source)[1, 32](sums, peak)
    assert (sums.tolist(), peak[0]) == ([32, 64, 496, -32], 31 << 40)


def test_special_registers_in_a_3d_block():
    source = """__global__ void k(unsigned* out) {
        unsigned lane, below;
        asm("mov.u32 %0, %%laneid; mov.u32 %1, %%lanemask_lt;" : "=r"(lane), "=r"(below));
        out[((blockIdx.z * 3 + threadIdx.z) * 4 + threadIdx.y) * 5 + threadIdx.x] = lane * 100 + __popc(below);
    }"""
    out = np.zeros((2, 60), np.uint32)
    kernel(source)[(1, 1, 2), (5, 4, 3)](out)
    assert (out == np.arange(60) % 32 * 101).all()


FORMATS = {
    '"%d %i %u %x %X %o", -5, 7, -1, 255, 255, 8': "-5 7 4294967295 ff FF 10",
    '"%5d|%-5d|%05d|%+d|% d|%.3d", 42, 42, -42, 1, 2, 7': "   42|42   |-0042|+1| 2|007",
    '"%lld %llu %lx %hd", -1LL << 40, ~0ULL, ~0UL, (short)-3': (
        f"-1099511627776 18446744073709551615 {ctypes.c_ulong(-1).value:x} -3"  # `long` is the host's
    ),
    '"%f %.2f %8.3f %e %g %G", 1.5f, 2.0 / 3, -3.14159, 12345.678, 1e-5, 1e20': (
        "1.500000 0.67   -3.142 1.234568e+04 1e-05 1E+20"
    ),
    '"%c%c %s %-4s| %.2s %% %#x", 104, 105, "there", "a", "xyz", 255': "hi there a   | xy % 0xff",
    '"%d %f %d %f %f", 1, 2.5, 3, INFINITY, -0.0': "1 2.500000 3 inf -0.000000",
}


def test_printf_formats_as_c_does(capsys):
    calls = "".join(f'printf({arguments}); printf("\\n");' for arguments in FORMATS)
    kernel(f"__global__ void k() {{ {calls} }}")[1, 1]()
    assert capsys.readouterr().out.splitlines()[-len(FORMATS) :] == list(FORMATS.values())


def test_a_tile_of_two_warps_reduces_through_reserved_shared_memory():
    source = """#include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    namespace cg = cooperative_groups;
    __global__ void k(int* a) {
        int t = threadIdx.x;
        a[t] = cg::reduce(cg::tiled_partition<64>(cg::this_thread_block()), t, cg::plus<int>());
    }"""
    traced = trace(source, 1, 128, ints(128))
    assert traced.findings == [] and traced.arrays["a"].tolist() == [2016] * 64 + [6112] * 64


def test_a_variadic_function():
    prelude = """#include <stdarg.h>
    __device__ __noinline__ int sum(int n, ...) {
        va_list rest; va_start(rest, n); int total = 0;
        while (n--) total += va_arg(rest, int);
        va_end(rest); return total;
    }"""
    assert run("out[t] = sum(3, t, 2, 3) + sum(1, t);", prelude) == (2 * LANES + 5).tolist()
