"""Mistakes that the optimiser erases, and correct code that looks like them."""

import numpy as np
import pytest

import workbench as wb
from workbench.compiler import compile_cuda
from workbench.devices import second_look

HELPERS = """
struct Point { float x, y; char tag; double weight; };
struct Half { int low, high; __device__ Half() : low(1) {} };
struct Big { int items[64]; };
struct Bits { unsigned a : 3, b : 1; };
__device__ int twice(int v) { return 2 * v; }
__device__ void set(int* p) { *p = 1; }
__device__ int sometimes(int c) { int r; if (c) r = 2; return r; }
__device__ Point make(float x) { Point p; p.x = x; p.tag = 1; return p; }
__device__ int depth(int n) { int r; if (n) r = depth(n - 1) + 1; else r = 0; return r; }
"""
# The body of a kernel, then the kind of its finding and some of its words.
MISTAKES = {
    "accumulator": ("float s;\nfor (int j = 0; j < n; j++) s += x[j];\ny[t] = s;", "uninitialized", "`float s = 0;`"),
    "folded": ("int a = 1, s;\ns += x[t];\ny[t] = s + a;", "uninitialized", "variable s,"),
    "one_branch": ("int v;\nif (t) v = 1;\ny[t] = v;", "uninitialized", "thread 0 of block 0 reads v"),
    "other_branch": ("int v;\nif (t) y[t] = v = 1;\nelse y[t] = v + 1;", "uninitialized", "reads v"),
    "later_pass": ("for (int j = 0; j < 2; j++) { int v;\nif (!j) v = 1;\ny[t] += v; }", "uninitialized", "reads v"),
    "two_stores": ("int a, b;\na = 1; y[t] = a; y[t + 64] = b;", "uninitialized", "reads b"),
    "pointer": ("const int* p;\nif (t) p = x;\ny[t] = p[t];", "uninitialized", "Give p a value first."),
    "counter": ("for (int j; j < n; j++) y[t] += 1;", "uninitialized", "reads j"),
    "index": ("int i;\ny[t] = x[i & 7];", "uninitialized", "reads i"),
    "array": ("int h[8];\nh[0] = 0; h[x[t] & 3]++;\ny[t] = h[t & 3];", "uninitialized", "`int h[8] = {};`"),
    "field": ("Point p[2];\np[1].x = t;\ny[t] = p[1].x + p[1].y;", "uninitialized", "variable p[1].y,"),
    "constructor": ("Half h = Half();\nHalf g;\ny[t] = g.high;", "uninitialized", "variable g.high,"),
    "vector": ("int4 v;\nv.x = v.y = v.z = 0; v.w += t;\n((int4*)y)[t] = v;", "uninitialized", "variable v.w,"),
    "argument": ("int v;\nif (n < 0) v = 1;\ny[t] = twice(v);", "uninitialized", "reads v"),
    "returned": ("y[t] = sometimes(t);", "uninitialized", "reads r"),
    "shuffled": ("int v;\nif (t != 3) v = 1;\ny[t] = __shfl_sync(~0u, v + 1, 3);", "uninitialized", "reads v"),
    "via_shared": ("__shared__ int s[64]; int v;\nif (t) v = 1;\ns[t] = v; __syncthreads();\ny[t] = s[63 - t];",
                   "uninitialized", "thread 63 of block 0"),
    "atomic": ("int v;\nif (t) v = 1;\natomicAdd(y, v);", "uninitialized", "reads v"),
    "printed": ('int v;\nif (t) v = 1;\nif (!t) printf("%d", v);', "uninitialized", "reads v"),
    "heap": ("int* p = new int[4];\np[0] = 1;\ny[t] = p[0] + p[n & 3 | 2];\ndelete[] p;", "uninitialized", "byte 8"),
    "shared_unset": ("__shared__ int s;\nif (n < 0) s = 1;\n__syncthreads(); y[t] = s;", "uninitialized", "of s ("),
    "shared_race": ("__shared__ int s;\ns = x[t];\ny[t] = s;", "race", "Race on s (shared"),
    "overrun": ("int a[4] = {}, b[4] = {};\nfor (int j = 0; j <= 4; j++) a[j] = x[j];\ny[t] = a[0] + b[0];",
                "out-of-bounds", "a[4] (local"),
    "quotient": ("y[t] = 7 / (x[t] - 3);", "division-by-zero", "thread 3 of block 0 divides by (x[t] - 3)"),
    "wide_remainder": ("long long d = (long long)t << 32;\ny[t] = x[t] % d;", "division-by-zero", "by d, which"),
    "unrolled_quotient": ("for (int j = 0; j < 3; j++) y[t] += 12 / j;", "division-by-zero", "by j, which"),
}  # fmt: skip
CORRECT = {
    "guarded": "int v; if (t < 9) v = x[t]; int w = twice(v) + 1; if (t < 9) y[t] = w;",
    "chosen": "int v; if (t) v = 1; y[t] = t ? v : 0;",
    "by_pointer": "int v; set(&v); y[t] = v + depth(3);",
    "broadcast": "int v; if (t % 32 == 0) v = x[t]; y[t] = __shfl_sync(~0u, v, 0);",
    "struct_copy": "Point p = make(t), q; q = p; if (t < 4) ((Point*)y)[t] = q; y[200 + t] = q.x + q.tag;",
    "big_copy": "Big b; b.items[0] = t; if (!t) *(Big*)y = b;",
    "vector_copy": "int4 v; v.x = v.y = v.z = t; ((int4*)y)[t] = v;",
    "spare_shared": "__shared__ int s[64]; int v; if (t < 9) v = t; s[t] = v; __syncthreads(); y[t] = s[t % 9];",
    "bits": "Bits b; b.a = t; b.b = 1; y[t] = b.a + b.b;",
    "heap_copy": "int *p = (int*)malloc(16), *q = (int*)malloc(16); p[1] = t; for (int j = 0; j < 4; j++) q[j] = p[j];"
                 "y[t] = q[1]; free(p); free(q);",
    "shared_scalar": "__shared__ int s; if (!t) s = n; __syncthreads(); y[t] = s;",
    "guarded_quotient": "y[t] = t ? n / t : 0; y[t + 64] = x[t] / (float)t;",
    "local_types": "struct L { int a; int b; }; L l; l.a = t; int i, *p; p = &i; *p = 2; y[t] = l.a * i;",
}  # fmt: skip


@pytest.fixture(scope="module")
def module():
    bodies = {name: each[0] for name, each in MISTAKES.items()} | CORRECT
    head = "__global__ void {}(const int* x, int* y, int n) {{ int t = threadIdx.x;\n{}\n}}\n"
    return wb.compile(HELPERS + "".join(head.format(f"k_{name}", body) for name, body in bodies.items()))


def arguments():
    return np.arange(64, dtype=np.int32), np.zeros(512, np.int32), 64


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(module, name):
    (finding,) = module[f"k_{name}"][1, 64].trace(*arguments()).findings
    assert finding.kind == MISTAKES[name][1] and MISTAKES[name][2] in finding.message


@pytest.mark.parametrize("name", CORRECT)
def test_correct_code_has_no_finding(module, name):
    trace = module[f"k_{name}"][1, 64].trace(*arguments())
    assert (trace.findings, trace.notes) == ([], [])


@pytest.mark.parametrize("name", ["accumulator", "overrun"])
def test_a_launch_runs_and_warns_each_time(module, backend, name):
    for _ in range(2):
        with pytest.warns(wb.KernelWarning) as caught:
            module[f"k_{name}"][1, 64](*arguments())
        assert [each.kind for each in caught[0].message.findings] == [MISTAKES[name][1]]


@pytest.mark.parametrize("overrun", ["int a[2] = {}; for (int j = 0; j < 3; j++) a[j] = 1; *y = *a;", "y[n] = 1;"])
def test_an_overrun_does_not_hide_an_unset_variable(overrun):
    source = f"__global__ void k(int* y, int n) {{ {overrun}\nint s;\nwhile (n--) s += 1;\n*y += s; }}"
    findings = wb.compile(source).k[1, 1].trace(np.zeros(3, np.int32), 3).findings
    assert [(each.kind, each.lines) for each in findings] == [("out-of-bounds", (1,)), ("uninitialized", (2, 3, 4))]


def test_the_lines_are_the_declaration_the_read_and_the_use():
    source = "template <class T> __global__ void k(T* y, int n) {\nT s;\nwhile (n--) s += 1;\n*y = s; }"
    (finding,) = wb.compile(source).k[1, 1].trace(np.zeros(1), 3).findings
    assert (finding.lines, finding.array) == ((2, 3, 4), "s")


def test_a_launch_looks_once_for_each_shape_and_not_when_unchecked(module, on_cpu, monkeypatch):
    looks, sample = [], second_look._sample
    monkeypatch.setattr(second_look, "_sample", lambda *args: looks.append(len(args[1])) or sample(*args))
    for blocks, check in [(1, True), (1, True), (2, False), (3, True)]:
        with wb.use(check=check):
            module.k_chosen[blocks, 1](*arguments())
    assert looks == [1, 3]


def test_only_kernels_that_can_hide_a_mistake_run_again(monkeypatch):
    bodies = {
        "kept_array": "__shared__ int s[32]; s[threadIdx.x] = n; __syncthreads(); y[threadIdx.x] = s[n];",
        "float_division": "y[threadIdx.x] = 1.0f / n;",
        "erased_array": "__shared__ int s[32]; s[threadIdx.x] = n;",
        "scalar": "__shared__ int s; if (!threadIdx.x) s = n; __syncthreads(); y[threadIdx.x] = s;",
        "division": "y[threadIdx.x] = 7 / n;",
        "unset": "int v; v = n; y[threadIdx.x] = v;",
    }
    compiled = wb.compile(
        "".join(f"__global__ void {name}(int* y, int n) {{ {body} }}" for name, body in bodies.items())
    )
    looked, sample = [], second_look._sample
    monkeypatch.setattr(second_look, "_sample", lambda *args: looked.append(name) or sample(*args))
    for name in bodies:
        assert not compiled[name][1, 32].trace(np.zeros(32, np.int32), 1).findings
    assert looked == list(bodies)[2:]


@pytest.mark.parametrize(
    ("declarations", "stores", "compiles_again"),
    [
        ("__shared__ int s[32];", "s[t] = t;", False),
        ("__shared__ int s[2 * 16], r[4][8];", "s[t] = t; r[t / 8][t % 8] = t; __syncthreads(); *y = r[*y][0];", False),
        ("__shared__ int s[32], unread[32];", "s[t] = unread[t] = t;", True),
        ("__shared__ int s[32], one;", "s[t] = one = t;", True),
        ("__shared__ int s[32]; int own[4];", "s[t] = own[t] = t;", True),
        ("__shared__ int s[2];", "s[t] = t;", True),
    ],
)
def test_shared_arrays_that_the_optimiser_kept_need_no_second_compile(declarations, stores, compiles_again):
    source = (
        f"__global__ void k(int* y) {{ {declarations} int t = threadIdx.x; {stores} __syncthreads(); *y = s[*y]; }}"
    )
    assert compile_cuda(source).program.may_erase_mistakes == compiles_again


@pytest.mark.parametrize(
    "body",
    [
        "int __align__(16) a[4]; OVERRUN",
        "[[maybe_unused]] int a[4]; OVERRUN",
        "int z = 0, a[2 + 2]; OVERRUN",
        "using Row = int[4]; Row a = {}; OVERRUN",
        "int4 v = {}; int* a = (int*)&v; OVERRUN",
        "int z = 0, s, w{1}; s += *y; *y = s;",
        "int z = 0, *__restrict__ p; if (*y) p = y; *p = 1;",
    ],
)
def test_a_mistake_is_found_however_its_variable_is_declared(body):
    body = body.replace("OVERRUN", "for (int j = 0; j <= 4; j++) a[j] = y[j]; y[5] = a[0];")
    (finding,) = wb.compile(f"__global__ void k(int* y) {{ {body} }}").k[1, 1].trace(np.zeros(8, np.int32)).findings
    assert finding.kind == ("out-of-bounds" if "a[j]" in body else "uninitialized")


def test_one_instantiation_may_lose_a_shared_array_that_another_keeps():
    source = """template <int N> __device__ int f(int v) {
        __shared__ int s[N]; s[v & (N - 1)] = v; return s[0];
    }
    __global__ void k(int* y) { y[threadIdx.x] = f<1>(threadIdx.x) + f<64>(threadIdx.x); }"""
    assert compile_cuda(source).program.may_erase_mistakes


def test_pointers_alone_need_no_second_compile():
    source = """__global__ void k(const float* __restrict__ x, float *y, int** rows, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x, odd = (i + 1) & n;
        const float* row = &x[i];
        if (i < n) atomicAdd(&y[odd], fmaf(row[0], n, i) / 2 * rows[0][i]);
    }"""
    assert not compile_cuda(source).program.may_erase_mistakes


def test_a_large_trace_looks_at_its_last_block_and_says_what_it_left_out(monkeypatch):
    monkeypatch.setitem(second_look.BUDGET_FOR_OTHERS, "trace", 2000)
    source = "__global__ void k(int* y) { int v; if (blockIdx.x + 1 < gridDim.x) v = 1; y[blockIdx.x] = v; }"
    trace = wb.compile(source).k[1000, 1].trace(np.zeros(1000, np.int32))
    assert [each.block for each in trace.findings] == [999] and "of 1,000 blocks" in trace.notes[0]


def test_the_unoptimised_build_sees_the_modules_variables(on_cpu):
    source = """__constant__ int scale; __device__ int step;
    __global__ void k(int* y) { int v; if (scale && step) v = 1; *y = v; step = 0; }"""
    compiled, y = wb.compile(source), np.zeros(1, np.int32)
    for scale, step in [(1, 1), (0, 1), (2, 2), (1, 0)]:
        compiled.globals["scale"], compiled.globals["step"] = scale, step
        assert bool(compiled.k[1, 1].trace(y).findings) == (0 in (scale, step)) and compiled.globals["step"] == step


ALIASES = """#define ONLY __restrict__
__global__ void both(const int* __restrict__ a, int* ONLY b, int shift) {
    b[threadIdx.x + shift] = a[threadIdx.x] + 1;
}
__global__ void neither(const int* a, int* b, int shift) { b[threadIdx.x + shift] = a[threadIdx.x] + 1; }
__global__ void reads(const int* __restrict__ a, int* __restrict__ b, int* y) { y[threadIdx.x] = *a + *b; }
"""


def test_aliasing_needs_a_promise_a_write_and_a_shared_element(backend):
    compiled, x = wb.compile(ALIASES), np.zeros(64, np.int32)
    compiled.both[1, 32](x, x.copy(), 0)
    compiled.both[1, 32](x, x, 32)
    compiled.neither[1, 32](x, x, 0)
    compiled.reads[1, 32](x, x, x.copy())
    (finding,) = compiled.both[1, 32].trace(x[8:], x, 8).findings
    assert (finding.kind, finding.lines) == ("aliasing", (3,)) and "writes b[8] on line 3" in finding.message
    with pytest.warns(wb.KernelWarning, match="b and a point to the same memory, but both are __restrict__"):
        compiled.both[1, 32](x[:40], x[:40], 0)


def test_a_program_is_looked_at_too_and_runs_on(on_cpu):
    run = wb.run("""#include <cstdio>
    __constant__ int count = 3;
    __global__ void k(int* y) {
        int sum, a[2] = {};
        for (int j = 0; j < count; j++) sum += 1;
        for (int j = 0; j < 3; j++) a[j] = sum;
        *y = a[0];
    }
    int main() { int* y; cudaMalloc(&y, 4); k<<<1, 1>>>(y); printf("%d", cudaDeviceSynchronize()); }""")
    assert [(each.kind, each.lines[0]) for each in run.findings] == [("out-of-bounds", 6), ("uninitialized", 4)]
    assert run.stdout == "0"


def test_a_program_may_pass_two_halves_of_an_allocation_but_not_one_twice(on_cpu):
    run = wb.run("""__global__ void twice(const float* __restrict__ x, float* __restrict__ y) {
        y[threadIdx.x] = 2 * x[threadIdx.x];
    }
    int main() {
        float* both;
        cudaMalloc(&both, 64);
        cudaMemset(both, 0, 64);
        twice<<<1, 8>>>(both, both + 8);
        twice<<<1, 4>>>(both + 8, both + 8);
    }""")
    (finding,) = run.findings
    assert (finding.kind, finding.lines) == ("aliasing", (2,)) and "writes both[8] on line 2" in finding.message
