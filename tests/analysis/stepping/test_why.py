"""`trace.why` finds exactly the elements that flowed into a result, and says where it lost the thread."""

import numpy as np
import pytest

import workbench as wb
from workbench.simulator import machine, tape

pytestmark = pytest.mark.usefixtures("on_cpu")

SOURCE = """\
#include <cuda_fp16.h>
#include <cuda_pipeline.h>
#include <mma.h>
__global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float as[8][8], bs[8][8];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 8 + ty, col = blockIdx.x * 8 + tx;
    float acc = 0;
    for (int k0 = 0; k0 < n; k0 += 8) {
        as[ty][tx] = a[row * n + k0 + tx];
        bs[ty][tx] = b[(k0 + ty) * n + col];
        __syncthreads();
        for (int k = 0; k < 8; k++) acc += as[ty][k] * bs[k][tx];
        __syncthreads();
    }
    c[row * n + col] = acc;
}
__global__ void warp_scan(const float* x, float* y) {
    float v = x[threadIdx.x];
    for (int step = 1; step < 32; step *= 2) {
        float below = __shfl_up_sync(~0u, v, step);
        if (threadIdx.x % 32 >= step) v += below;
    }
    y[threadIdx.x] = v;
}
struct Pair { float first, second; };
__device__ Pair swapped(Pair p, float unused) { return {p.second, p.first}; }
__device__ float total(const float* x, int n) { return n ? x[n - 1] + total(x, n - 1) : 0; }
__constant__ float weights[4];
__global__ void routes(const int* index, const float* gate, const float* x, float* y) {
    __shared__ float4 staged[2];
    float local[4];
    for (int j = 0; j < 4; j++) local[j] = x[j];
    staged[0] = ((const float4*)x)[1];
    __pipeline_memcpy_async(staged + 1, x, 16);
    __pipeline_commit();
    __pipeline_wait_prior(0);
    y[0] = x[index[0]];
    y[1] = gate[0] > 0 ? x[1] : x[2];
    y[2] = swapped({x[3], x[4]}, x[5]).first;
    y[3] = local[index[1]] * weights[2];
    y[4] = staged[0].z;
    y[5] = staged[1].w;
    y[6] = total(x, 3);
    y[7] = sinf(y[0]);
}
__global__ void softmax(const float* x, float* y) {
    float e = expf(x[threadIdx.x]), sum = e;
    for (int step = 16; step; step /= 2) sum += __shfl_xor_sync(~0u, sum, step);
    y[threadIdx.x] = e / sum;
}
__global__ void square(const __half* x, __half* y) { y[0] = x[0] * x[0]; }
__global__ void stops(const float* x, float* y) {
    __shared__ float tile[2];
    float sum;
    atomicAdd(y, x[blockIdx.x]);
    for (int j = 0; j < blockDim.x; j++) sum += x[j];
    y[1] = sum;
    y[2] = tile[threadIdx.x] + x[99];
    y[3] += x[blockIdx.x];
}
__global__ void tensor(const __half* a, float* c) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, __half, row_major> left;
    fragment<matrix_b, 16, 16, 16, __half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(left, a, 16);
    load_matrix_sync(right, a, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(c, sum, 16, mem_row_major);
}"""
X = np.arange(1, 9, dtype=np.float32)


@pytest.fixture(scope="module")
def module():
    return wb.compile(SOURCE)


def test_the_line_is_filled_in(module):
    trace = module.saxpy[2, 4].trace(-2, X, np.ones(8, np.float32), 7)
    assert repr(trace.why("y", 5)) == (
        "y[5] is -11, written by thread 1 of block 1 on line 6 of saxpy\n"
        "  6 | if (i < n) y[i] += a * x[i];\n"
        "    | if (5 < 7) y[5] += -2 * 6;    with x[5] = 6, y[5] = 1\n"
        "Inputs:\n  x[5] = 6\n  y[5] = 1"
    )
    assert repr(trace.why("y", -1)) == "y[7] is 1, as it was before the launch. No thread wrote it."
    assert "in the part of the launch that was traced" in repr(
        module.saxpy[2, 4].only(0).trace(2, X, X.copy(), 8).why("y", 5)
    )


@pytest.mark.parametrize("room", [tape.ROOM, 600])
def test_through_shared_memory_past_the_end_of_the_log(module, monkeypatch, room):
    monkeypatch.setattr(machine, "MOST_LOGGED_ELEMENTS", 100)
    monkeypatch.setattr(tape, "ROOM", room)
    a = np.ones((24, 24), np.float32)
    trace = module.matmul[(3, 3), (8, 8)].trace(a, 2 * a, np.zeros_like(a), 24)
    why = trace.why("c", (23, 17))
    assert not trace.log_complete and (why.block, why.thread) == (8, 57)
    assert why.inputs == [("a", (23, k)) for k in range(24)] + [("b", (k, 17)) for k in range(24)]
    assert "24 elements: all of a[23, 0:24]" in repr(why) and "acc += 1 * 2;    with as[7][7] = 1" in repr(why)


def test_through_shuffles(module):
    x = np.ones(64, np.float32)
    assert module.warp_scan[1, 64].trace(x, x.copy()).why("y", 45).inputs == [("x", (i,)) for i in range(32, 46)]


def test_what_only_chose_is_no_input(module):
    trace = module.routes[1, 1].trace(np.array([6, 1], np.int32), -X, X, np.zeros_like(X))
    expected = [[6], [2], [4], [1], [6], [3], [0, 1, 2], [6]]
    for element, indices in enumerate(expected):
        why = trace.why("y", element)
        assert why.inputs == [("x", (i,)) for i in indices] + [("weights", (2,))] * (element == 3), element
        assert not why.stops and not why.notes
    assert trace.why("y", 3).links[0].filled == "y[3] = 2 * 0;"


def test_what_first_made_a_nan_or_an_infinity(module):
    def origins(trace, index):
        return [(line.number, text) for line, text in trace.why("y", index).origins]

    x = np.zeros(32, np.float32)
    x[3] = 100
    trace = module.softmax[1, 32].trace(x, x.copy())
    assert origins(trace, 3) == [(53, "inf / inf gives nan"), (51, "expf(100) gives inf")] and not origins(trace, 4)
    x[3] = np.nan
    assert origins(module.softmax[1, 32].trace(x, x.copy()), 20) == [(51, "nan is read from x[3]")]
    assert origins(module.square[1, 1].trace(*np.full((2, 1), 300, np.float16)), 0) == [(55, "300 * 300 gives inf")]


def test_where_the_chain_stops(module):
    trace = module.stops[2, 1].trace(X, np.zeros(4, np.float32))
    assert "stops on line 59, at an atomic" in repr(trace.why("y", 0)) and trace.why("y", 0).inputs == [("x", (1,))]
    assert "at sum, which had not been set" in repr(trace.why("y", 1))
    assert "at tile[0], which had not been set" in repr(trace.why("y", 2)) and "a bad access" in repr(trace.why("y", 2))
    assert "at y, where another block had written" in repr(trace.why("y", 3))
    why = module.tensor[1, 32].trace(np.ones((16, 16), np.float16), np.zeros((16, 16), np.float32)).why("c", (3, 4))
    assert "stops on line 74, at a tensor core" in repr(why) and not why.inputs


@pytest.mark.parametrize(
    "array, index, message",
    [
        ("z", 0, "no array z. It has: x, y"),
        ("y", 8, r"shape \(8,\)"),
        ("y", (1, 1), "no element"),
        ("y", 0.5, "no element"),
    ],
)
def test_a_wrong_question(module, array, index, message):
    with pytest.raises(wb.ArgumentError, match=message):
        module.saxpy[1, 8].trace(2, X, X.copy(), 8).why(array, index)


def test_a_shared_scalar_is_filled_in_but_not_the_bare_name_of_an_array():
    source = "__global__ void k(int* y) { __shared__ int s[2], c; s[1] = 7; c = 2;\n*y = *(s + 1) * c;\n}"
    assert wb.compile(source).k[1, 1].trace(np.zeros(1, np.int32)).why("y", 0).links[0].filled == "*y = *(s + 1) * 2;"


def test_a_bulk_copy_is_put_down_to_the_thread_that_issued_it():
    source = r"""__global__ void fetch(const float* x, float* out) {
        __shared__ alignas(16) float tile[32];
        __shared__ unsigned long long barrier;
        unsigned to = __cvta_generic_to_shared(tile), at = __cvta_generic_to_shared(&barrier);
        if (threadIdx.x != 1) return;
        asm volatile(
            "{ .reg .pred done; mbarrier.init.shared.b64 [%1], 1; fence.proxy.async;"
            "mbarrier.arrive.expect_tx.shared.b64 _, [%1], 128;"
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%2], 128, [%1];"
            "WAIT: mbarrier.try_wait.parity.shared.b64 done, [%1], 0; @!done bra WAIT; }"
            ::"r"(to), "r"(at), "l"(x) : "memory");
        *out = tile[31];
    }"""
    why = wb.compile(source, arch="sm_90").fetch[1, 2].trace(np.ones(32, "f4"), np.zeros(1, "f4")).why("out", 0)
    assert [link.thread for link in why.links] == [1, 1] and "bulk copy" in why.stops[0][1]
