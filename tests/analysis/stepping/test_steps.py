"""A replayed block's variables and memory are what NumPy computes, at every visit."""

import copy
import pickle

import numpy as np
import pytest

import workbench as wb
from workbench.simulator import tape

pytestmark = pytest.mark.usefixtures("on_cpu")

SOURCE = """\
#include <cuda_fp16.h>
__global__ void scan(const int* x, int* y) {
    __shared__ int tile[64];
    int t = threadIdx.x;
    tile[t] = x[blockIdx.x * 64 + t];
    __syncthreads();
    for (int step = 1; step < 64; step *= 2) {
        int sum = tile[t];
        if (t >= step)
            sum += tile[t - step];  // add
        __syncthreads();
        tile[t] = sum;  // keep
        __syncthreads();
    }
    y[blockIdx.x * 64 + t] = tile[t];
}
__global__ void matmul(const float* a, const float* b, float* c, int n) {
    __shared__ float as[8][8], bs[8][8];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * 8 + ty, col = blockIdx.x * 8 + tx;
    float acc = 0;
    for (int k0 = 0; k0 < n; k0 += 8) {
        as[ty][tx] = a[row * n + k0 + tx];
        bs[ty][tx] = b[(k0 + ty) * n + col];
        __syncthreads();
        for (int k = 0; k < 8; k++)
            acc += as[ty][k] * bs[k][tx];  // product
        __syncthreads();
    }
    c[row * n + col] = acc;
}
__global__ void collatz(int* y) {
    int n = threadIdx.x + 1, count = 0;
    float unset;
    while (n != 1) {  // test
        bool odd = n & 1;
        if (odd) {
            n = 3 * n + 1;  // up
        } else {
            n /= 2;  // down
        }
        count++;  // count
        if (count == 20)
            break;  // leave
    }
    y[threadIdx.x] = count;  // done
}
struct Pair { float a; int b; };
__device__ int factorial(int n) {
    int below = n > 1 ? factorial(n - 1) : 1;  // recur
    return n * below;
}
__device__ __forceinline__ float cube(float v) {
    float square = v * v;  // square
    return square * v;
}
__global__ void kinds(const __half* h, float* y) {
    int i = threadIdx.x;
    const int three = 3;
    Pair p;
    p.b = factorial(i);  // call
    float local[3];
    local[i % 3] = cube(i);
    __half z = h[i];
    float* at = y + i;
    float* mine = local + i % 3;
    *at = *mine + p.b * three + __half2float(z);  // kinds
}
__device__ int ticket;
__constant__ int bonus;
__global__ void relay(int* y) {
    int seen = y[0];
    int mine = atomicAdd(&ticket, 1) + bonus;
    y[0] = seen + 10 + mine;  // relay
}
__global__ void spin(float* y, int n) {
    float acc = threadIdx.x;
    for (int i = 0; i < n; i++)
        acc += 1;  // spin
    y[threadIdx.x] = acc;
}
__global__ void meet(int* arrived, volatile int* y) {
    y[blockIdx.x] = 10 + blockIdx.x;
    __threadfence();
    atomicAdd(arrived, 1);
    while (atomicAdd(arrived, 0) < gridDim.x) {}
    __threadfence();
    int last = y[gridDim.x - 1];  // met
}
__device__ void add(float& to, const float& from) {
    to += from;  // through
}
__global__ void refer(float* y, const __grid_constant__ Pair fixed) {
    __shared__ float half_way;
    half_way = 0.5f;
    float own = 1 +
                y[0],  // second line
          other = 0;
    add(own, y[1]);
    add(y[1], half_way + 0 * fixed.b);
}"""


def line(mark):
    return next(number for number, text in enumerate(SOURCE.split("\n"), 1) if text.endswith(f"// {mark}"))


def same(masked, columns):
    """Each thread's visits are exactly these."""
    assert masked.shape == (max(map(len, columns)), len(columns))
    assert [column.compressed().tolist() for column in masked.T] == [list(column) for column in columns]


@pytest.fixture(scope="module")
def module():
    return wb.compile(SOURCE)


def test_a_scan(module):
    x = np.random.default_rng(0).integers(0, 100, (3, 64), np.int32)
    y, tiles = np.zeros_like(x), [x[2].copy()]
    trace = module.scan[3, 64].trace(x, y)
    x[:] = 0  # the trace has its own copy
    for step in 2 ** np.arange(6):
        tiles.append(tiles[-1] + np.append(np.zeros(step, int), tiles[-1][:-step]))
    steps, sums = trace.steps(block=2), np.array(tiles[1:])
    same(steps.values("sum", line=line("keep")), sums.T)
    same(steps.values("sum", line=line("add")), [sums[: t.bit_length(), t] for t in range(64)])
    assert np.array_equal(steps.shared("tile"), np.repeat(tiles, 2, axis=0))
    assert steps.warp(0).array("y", 0)[0].any(axis=1).tolist() == [True, True, False]


def test_a_tiled_matmul(module):
    a, b = np.random.default_rng(1).standard_normal((2, 24, 24), np.float32)
    steps = module.matmul[(3, 3), (8, 8)].trace(a, b, np.zeros_like(a), 24).steps((2, 1))
    sums = np.cumsum(a[8:16].T[:, :, None] * b[:, None, 16:], axis=0)
    same(steps.values("acc", line("product")), sums.reshape(24, 64).T)
    assert np.array_equal(steps.shared("bs")[::2], [*b[:, 16:].reshape(3, 8, 8), b[16:, 16:]])


def test_a_divergent_loop(module):
    paths = [[n] for n in range(1, 41)]
    for path in paths:
        while path[-1] != 1 and len(path) <= 20:
            path.append(3 * path[-1] + 1 if path[-1] % 2 else path[-1] // 2)
    steps = module.collatz[1, 40].trace(np.zeros(40, np.int32)).steps()
    same(steps.values("n", line("test")), [path[:20] for path in paths])
    same(steps.values("n", line("count")), [path[1:] for path in paths])
    same(steps.values("odd", line("count")), [[n % 2 == 1 for n in path[:-1]] for path in paths])
    same(steps.values("n", line("up")), [[b for a, b in zip(path, path[1:]) if a % 2] for path in paths])
    same(steps.values("n", line("down")), [[b for a, b in zip(path, path[1:]) if a % 2 == 0] for path in paths])
    same(steps.values("count", line("leave")), [[20] * (len(path) > 20) for path in paths])
    same(steps.values("count", line("done")), [[len(path) - 1] for path in paths])


def test_calls_structs_arrays_halves_and_pointers(module):
    h = np.arange(4, dtype=np.float16) / 2
    steps, last = module.kinds[1, 4].trace(h, np.zeros(4, np.float32)).steps(), line("kinds")
    same(steps.values("below", line("recur")), [[1], [1], [1, 1], [1, 1, 2]])
    same(steps.values("square", line("square")), [[0], [1], [4], [9]])
    same(steps.values("p.b", line("call")), [[0], [1], [2], [6]])
    assert steps.values("p", last).tolist() == [[(None, 0), (None, 1), (None, 2), (None, 6)]]
    assert steps.values("local", last)[0, 2].tolist() == [None, None, 8]
    assert steps.values("z", last).dtype == np.float16 and steps.values("z", last).tolist() == [h.tolist()]
    assert steps.values("at", last).tolist() == [["y", "y + 1", "y + 2", "y + 3"]]
    assert steps.values("mine", last).tolist() == [["local", "local + 1", "local + 2", "local"]]
    warp = steps.warp(0)
    table = {row.name: row.texts[2] for row in warp.variables(len(warp) - 1)}
    assert table.items() >= {"three": "3", "p.a": "?", "p.b": "2", "local[2]": "8", "z": "1", "at": "y + 2"}.items()
    call = warp.visits(line("call"))[0]
    assert warp[call + 1].function == "factorial" and warp[warp.over(call)].function == "kinds"


def test_references_a_statement_of_three_lines_and_a_shared_scalar(module):
    steps = module.refer[1, 1].trace(np.array([10, 20], np.float32), (1.5, 7)).steps()
    same(steps.values("to", line("through")), [[31, 20.5]])
    same(steps.values("from", line("through")), [[20, 0.5]])
    same(steps.values("own", line("second line") - 1), [[11]])
    same(steps.values("other", line("second line")), [[0]])
    same(steps.values("fixed.b", line("second line")), [[7]])
    assert steps.shared("half_way").tolist() == [0.5]


def test_one_warp_forward_and_back(module):
    x = np.arange(64, dtype=np.int32)
    warp = module.scan[1, 64].trace(x, np.zeros_like(x)).steps().warp(0)
    barrier = warp.to_barrier(0)
    assert warp[barrier].line.text.strip() == "__syncthreads();" and warp.to_barrier(barrier + 1, -1) == barrier
    before, _ = warp.array("tile", barrier - 1)
    after, changed = warp.array("tile", barrier)
    assert before.count() == 32 and after.tolist() == x.tolist() and changed.tolist() == (x >= 32).tolist()
    add = warp.visits(line("add"))[0]
    row = next(row for row in warp.variables(add) if row.name == "sum")
    assert warp[add].active.tolist() == (x[:32] > 0).tolist()
    assert row.texts[:4] == ["0", "1", "3", "5"] and row.changed.tolist() == (x[:32] > 1).tolist()
    assert warp.reads("tile", add).tolist() == list(range(31)) and not len(warp.reads("x", add))
    assert warp.array("y", len(warp) - 1)[0][:32].tolist() == x[:32].cumsum().tolist()


def test_a_block_sees_what_earlier_blocks_and_launches_left(module):
    module.globals["ticket"], module.globals["bonus"], y = 5, 100, np.array([1], np.int32)
    with wb.tracing() as traces, pytest.warns(wb.KernelWarning, match="Race on y"):
        module.relay[3, 1](y)
    module.globals["bonus"] = 0
    steps = traces[0].steps(-1)
    assert (steps.values("seen", line("relay")).item(), steps.values("mine", line("relay")).item()) == (232, 107)
    assert (
        steps.warp(0).array("y", 0)[0].tolist() == [232]
        and traces[0]._with_log_of(1).accesses.block.tolist() == [1] * 4
    )
    assert module.globals["ticket"] == 8 and y[0] == 349


def test_a_block_that_waits_for_later_ones(module):
    trace = module.meet[3, 1].trace(np.zeros(1, np.int32), np.zeros(3, np.int32))
    assert trace.steps(0).values("last", line("met")).item() == 12


def test_a_pickled_trace_keeps_its_writers_but_cannot_replay(module):
    x = np.ones(64, np.int32)
    trace = module.scan[1, 64].trace(x, x.copy())
    assert len(copy.deepcopy(trace).why("y", 3).inputs) == 4
    trace = pickle.loads(pickle.dumps(trace))
    assert "y[1] was written by thread 1" in wb.compare(trace.arrays["y"], x, trace=trace).hint
    with pytest.raises(wb.WorkbenchError, match="pickled"):
        trace.steps()


def test_a_loop_too_long_for_one_tape(module, monkeypatch):
    monkeypatch.setattr(tape, "ROOM", 500)
    y = np.zeros(96, np.float32)
    same(
        module.spin[1, 96].trace(y, 100).steps().values("acc", line("spin")),
        np.arange(96)[:, None] + 1 + np.arange(100),
    )
    steps = module.spin[1, 96].trace(y, 1000).steps()
    assert "only the first" in repr(steps)
    with pytest.raises(wb.LaunchError, match="too long"):
        steps.values("acc", line("spin"))


def test_a_header_and_a_template(tmp_path):
    (tmp_path / "twice.cuh").write_text("template <class T> __device__ T twice(T v) {\n  T w = v + v;\n  return w;\n}")
    source = (
        '#include "twice.cuh"\ntemplate <class T> __global__ void k(T* y) { y[threadIdx.x] = twice(y[threadIdx.x]); }'
    )
    steps = wb.compile(source, options=[f"-I{tmp_path}"]).k[1, 3].trace(np.arange(3.0)).steps()
    same(steps.values("w", 2, file="twice.cuh"), [[0], [2], [4]])
    assert "twice.cuh" in {steps.warp(0)[step].line.file for step in range(len(steps.warp(0)))}


def test_ptx_has_lines_but_no_variables(module, tmp_path):
    module.save(tmp_path / "all.ptx")
    x = np.arange(64, dtype=np.int32)
    trace = wb.load(tmp_path / "all.ptx")["scan"][1, 64].trace(x, np.zeros_like(x))
    assert "PTX has no variables" in repr(trace.steps())
    assert len(trace.why("arg1", 9).inputs) == 10


@pytest.mark.parametrize(
    "ask, message",
    [
        (lambda trace: trace.steps(2), "no block 2: the grid has 2 blocks"),
        (lambda trace: trace.steps("first"), "no block 'first'"),
        (lambda trace: trace.steps().values("summ", line("add")), "Did you mean sum?"),
        (lambda trace: trace.steps().values("sum", 15), "no variable sum on line 15. There is: x, y, t"),
        (lambda trace: trace.steps().values("tile", 15), r'use steps.shared\("tile"\)'),
        (lambda trace: trace.steps().values("t", 3), "runs no code on line 3. The nearest are on 2 and 4"),
        (lambda trace: trace.steps().values("t", "4"), "line must be a line's number"),
        (lambda trace: trace.steps().values("t.x", 4), "t has no field x"),
        (lambda trace: trace.steps().shared("tiles"), "Did you mean tile?"),
    ],
)
def test_a_wrong_question(module, ask, message):
    with pytest.raises(wb.ArgumentError, match=message):
        ask(module.scan[2, 64].trace(*np.zeros((2, 128), np.int32)))


def test_structs_with_padding_or_bfloat16_are_followed():
    kernel = wb.compile("""#include <cuda_bf16.h>
        struct Item { __nv_bfloat16 tag; double value; };
        __global__ void k(Item* items) {
            __nv_bfloat162 pair = __floats2bfloat162_rn(1.5f, blockIdx.x);
            items[blockIdx.x] = {pair.x, 7.0 + blockIdx.x};
        }""").k
    items = np.zeros(2, dict(names=["tag", "value"], formats=["bfloat16", "f8"], offsets=[0, 8]))
    steps = kernel[2, 1].trace(items).steps(1)
    assert steps.values("pair", line=4).tolist() == [[(1.5, 1)]]
    warp = steps.warp(0)
    assert warp.array("items", len(warp) - 1)[0].tolist() == [(1.5, 7), (1.5, 8)]
