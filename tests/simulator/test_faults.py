"""Bad addresses, asserts, and kernels that must not harm Python."""

import _thread
import io
import sys
import threading

import numpy as np
import pytest
from inline_kernels import ints, kernel, marked_lines, trace

import workbench as wb
from workbench.simulator.decode import decoding

pytestmark = pytest.mark.usefixtures("on_cpu")

# name: (kind, words of the message, body of k(int* a, int n) with n = 9 and a of 64)
FAULTS = {
    "past the end": ("out-of-bounds", "a[64]", "a[threadIdx.x + 33] = 1; // here"),
    "far before the start": ("out-of-bounds", "a[-900000000]", "a[n * -100000000] = 1; // here"),
    "a 2D tile": ("out-of-bounds", "tile[4][1]", """__shared__ int tile[4][17]; tile[0][0] = 1;
        tile[n - 5][n - 8] = 1; // here
        __syncthreads(); *a = tile[n - 9][0];"""),
    "one local array into the next": ("out-of-bounds", "first[9]", """int first[8], second[8];
        for (int i = 0; i < 8; ++i) first[i] = second[i] = a[i];
        second[n & 3] = 1;
        first[n] = 2; // here
        *a = first[a[1]] + second[a[2]];"""),
    "constant memory": ("out-of-bounds", "table[9]", "*a = table[n]; // here"),
    "no dynamic shared memory": ("out-of-bounds", "gave 0 bytes", "extern __shared__ int s[];\n s[n] = 1; // here"),
    "an unsigned index": ("out-of-bounds", "-1 as an unsigned number", "*a = a[threadIdx.x - 10 + n]; // here"),
    "a search with no end": ("out-of-bounds", "a[64]", "while (a[n] != 77) ++n; // here\n *a = n;"),
    "an atomic": ("out-of-bounds", "atomically", "atomicAdd(a + 8 * n, 1); // here"),
    "a vector over the end": ("out-of-bounds", "16 bytes from there", """__shared__ alignas(16) int s[6]; s[n - 9] = 1;
        __syncthreads(); *(int4*)a = ((int4*)s)[n - 8]; // here"""),
    "a made-up pointer": ("out-of-bounds", "belongs to no array", "*(int*)(0x7f0000000000 + 8 * n) = 1; // here"),
    "freed memory": ("out-of-bounds", "freed", """volatile int* p = (int*)malloc(64); free((void*)p);
        p[n] = 1; // here"""),
    "a bad function pointer": ("out-of-bounds", "no function", "((void (*)())(size_t)n)(); // here"),
    "an odd address": ("misaligned", "1 byte past", "*(int*)((char*)a + n) = 1; // here"),
    "a tile placed off the boundary": ("misaligned", "alignas(16)", """__shared__ int one, s[8]; one = n; s[n & 7] = 1;
        __syncthreads(); a[9] = one; unsigned x, y, z, w, at = __cvta_generic_to_shared(s);
        asm volatile("ld.shared.v4.u32 {%0,%1,%2,%3}, [%4];" : "=r"(x),"=r"(y),"=r"(z),"=r"(w) : "r"(at)); // here"""),
    "an assert": ("assert", "thread 9 of block 0: `threadIdx.x < n` is false", "assert(threadIdx.x < n); // here"),
    "a trap": ("assert", "__trap()", "if (n) __trap(); // here"),
}  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_raises_and_leaves_the_array_as_it_was(name):
    kind, words, body = FAULTS[name]
    source = f"__constant__ int table[4];\n__global__ void k(int* a, int n) {{ a[63] = 5;\n{body}\n}}"
    a = ints(64)
    with wb.use(check=False), pytest.raises(wb.KernelError) as caught:
        kernel(source)[1, 32](a, 9)
    (finding,) = caught.value.findings
    assert (finding.kind, set(finding.lines)) == (kind, marked_lines(source))
    assert words in str(caught.value) and not a.any()
    assert kind in [finding.kind for finding in trace(source, 1, 32, a, 9).findings]


def test_a_finding_in_a_helper_gives_its_line_and_the_call():
    source = """__device__ int at(const int* x, int i) {
        return x[i]; // here
    }
    __global__ void k(int* a) {
        a[0] = at(a, 4); // here
    }"""
    assert set(trace(source, 1, 1, ints(4)).findings[0].lines) == marked_lines(source)


def test_one_missing_guard_is_one_finding_and_two_mistakes_are_two():
    source = """__global__ void k(const int* x, int* y, int* z) {
        int v = x[threadIdx.x];
        y[threadIdx.x] = v;
        if (threadIdx.x == 3) z[-1] = 1;
    }"""
    guard, negative = trace(source, 1, 32, ints(30), ints(30), ints(30)).findings
    assert (guard.lines, guard.count, negative.lines) == ((2, 3), 4, (4,))


def test_what_follows_from_a_bad_address_is_not_reported_as_a_race():
    scatter = "__global__ void k(const int* to, int* y) { y[to[threadIdx.x]] = threadIdx.x; }"
    tile = """__global__ void k(int* y) { __shared__ int s[4][4];
        s[threadIdx.y][threadIdx.x] = threadIdx.x; __syncthreads(); y[threadIdx.y * 8 + threadIdx.x] = s[0][0]; }"""
    for traced in trace(scatter, 1, 32, np.arange(30, dtype=np.int32), ints(30)), trace(tile, 1, (8, 8), ints(64)):
        assert [finding.kind for finding in traced.findings] == ["out-of-bounds"]


def test_a_pointer_to_a_local_array_ends_with_its_function():
    source = """__device__ __noinline__ int* table(int n) { int t[4]; t[n & 3] = n; int* volatile p = t; return p; }
    __global__ void k(int* a) { *a = *table(*a); }"""
    assert "a function that has returned" in trace(source, 1, 1, ints(1)).findings[0].message


def test_endless_recursion_overflows_the_stack_cleanly():
    source = """__device__ __noinline__ int down(int* a, int n) { return n < 0 ? 0 : a[down(a, n + 1) & 1] + n; }
    __global__ void k(int* a) { a[0] = down(a, 0); }"""
    with pytest.raises(wb.KernelError, match="Stack overflow"):
        kernel(source)[1, 32](ints(2))


def test_an_unsupported_instruction_is_named_with_its_line_when_it_is_reached():
    source = "__global__ void k(float* y, long long texture) {\n if (texture)\n *y = tex1Dfetch<float>(texture, 0); }"
    kernel(source)[1, 1](np.zeros(1, np.float32), 0)
    with pytest.raises(wb.Unsupported, match=r"tex\.1d.*line 3"):
        kernel(source)[1, 1](np.zeros(1, np.float32), 1)


def test_too_many_instructions_are_refused_before_they_are_decoded(monkeypatch):
    monkeypatch.setattr(decoding, "MOST_OPS", 5)
    monkeypatch.setattr(decoding, "frame_of", None)
    with pytest.raises(wb.Unsupported, match="the simulator holds 5"):
        wb.compile("__global__ void k(int* a) { a[threadIdx.x] *= a[64]; }").k[1, 1](ints(65))


def test_output_that_the_terminal_cannot_show_loses_no_result(monkeypatch):
    launch, a = kernel('__global__ void k(int* a) { *a = 7; printf("\\xcf\\x80 = 3\\n"); }')[1, 1], ints(1)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "ascii", newline=""))
    launch(a)
    assert a[0] == 7 and written.getvalue().endswith(b"? = 3\n")


def test_a_write_that_casts_away_const_gets_a_note():
    traced = trace("__global__ void k(const int* x) { *(int*)x = 1; }", 1, 1, ints(1))
    assert traced.notes == ["The kernel wrote to x, which is const or read-only, so that was not copied back."]


def test_wild_pointers_never_crash():
    source = """__global__ void k(const long long* noise, int* a, int mode) {
        __shared__ int s[8];
        int local[8];
        for (int i = 0; i < 8; ++i) local[i] = a[i];
        int* bases[] = {a, s, local, nullptr};
        long long step = noise[blockIdx.x * 32 + threadIdx.x];
        int* p = (int*)((char*)bases[blockIdx.x % 4] + step);
        if (mode == 0) a[0] = *p;
        if (mode == 1) *(int4*)p = make_int4(1, 2, 3, 4);
        if (mode == 2) atomicAdd(p, 1);
        if (mode == 3) printf("%.3s", (char*)p);
        if (mode == 4) ((void (*)())p)();
        if (mode == 5) asm volatile("st.shared.u32 [%0], 1;" :: "r"((int)(size_t)p));
        if (mode == 6) asm volatile("mbarrier.arrive.b64 _, [%0];" :: "l"(p));
    }"""
    rng = np.random.default_rng(0)
    noise = rng.integers(-(2**63), 2**63, 8192) >> rng.integers(0, 64, 8192) << rng.choice([0, 4, 24, 40, 54], 8192)
    for mode in range(7):
        kinds = {finding.kind for finding in kernel(source)[256, 32].trace(noise, ints(8), mode).findings}
        assert "out-of-bounds" in kinds or mode == 3


ENDLESS = "__global__ void k(int* a) { for (unsigned i = 1; a[1] != 7; ++i) *(volatile int*)a = i; }"


def test_an_interrupt_stops_an_endless_kernel_and_the_next_launch_works():
    endless, a = kernel(ENDLESS), ints(2)
    endless[1, 1](np.array([0, 7], np.int32))
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless[1, 1](a)
    assert not a.any()
    kernel("__global__ void k(int* a) { *a = 3; }")[1, 1](a)
    assert a[0] == 3


def test_a_trace_that_spends_its_budget_says_so():
    with wb.use(max_instructions=10_000):
        traced = trace(ENDLESS, 1, 1, ints(2))
    assert not traced.complete and "max_instructions=10,000" in repr(traced)


@pytest.mark.parametrize("before", ["atomicAdd(x, 1);", "x[1] = *(volatile int*)x;"])
def test_an_endless_loop_is_not_blamed_on_what_came_before(before):
    source = f"""__global__ void k(int* x, unsigned n) {{
        {before}
        for (unsigned i = 0; i != n; i = (i + 2) % 8) x[2] ^= i >> 4; // here
    }}"""
    (finding,) = trace(source, 2, 1, ints(4), 5).findings
    assert (finding.kind, set(finding.lines)) == ("deadlock", marked_lines(source))
    assert "loops for ever" in finding.message
