"""Weak orderings, the advice for each kind of race, and accepting one that is meant."""

import numpy as np
import pytest

import workbench as wb
from workbench.simulator import machine

FENCES = """__global__ void k(int* data, int* flag, int* out) {
    if (blockIdx.x == 0) { *data = 1; asm volatile("fence.%s.gpu;" ::: "memory"); atomicExch(flag, 1); }
    else { while (!atomicAdd(flag, 0)); asm volatile("fence.%s.gpu;" ::: "memory"); *out = *data; }
}"""
MBARRIER = """#define PTX(text, ...) asm volatile(text : __VA_ARGS__ : "r"(at) : "memory")
__global__ void k(int* data, int*, int* out) {
    __shared__ unsigned long long barrier;
    unsigned at = __cvta_generic_to_shared(&barrier), done = 0;
    if (!threadIdx.x) PTX("mbarrier.init.shared.b64 [%0], 1;");
    __syncthreads();
    if (!threadIdx.x) { *data = 1; PTX("BEFORE mbarrier.arrive.ARRIVE.cta.shared.b64 _, [%0];"); }
    if (threadIdx.x != 32) return;
    while (!done)
        PTX("{.reg .pred p; mbarrier.try_wait.parity.WAIT.cta.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}", "=r"(done));
    PTX("AFTER");
    *out = *data;
}"""  # noqa: E501
VISIT = """__global__ void k(const int* next, int* visited) {
    int v = next[blockIdx.x * 32 + threadIdx.x];
    if (!visited[v]) COMMENT
        visited[v] = 1;
    EXTRA
}"""


def ints(*sizes):
    return [np.zeros(size, np.int32) for size in sizes]


def findings(source, grid, block, *args):
    return wb.compile(source).k[grid, block].trace(*args).findings


@pytest.mark.parametrize(
    ("writer", "reader", "races"),
    [("release", "acquire", False), ("sc", "acq_rel", False), ("acquire", "acquire", True), ("sc", "release", True)],
)
def test_a_one_way_fence_orders_one_way(writer, reader, races):
    found = findings(FENCES % (writer, reader), 2, 1, *ints(1, 1, 1))
    assert [(each.kind, "one way only" in each.message) for each in found] == [("race", True)] * races


@pytest.mark.parametrize(
    ("before", "arrive", "wait", "after", "races"),
    [
        ("", "release", "acquire", "", False),
        ("", "relaxed", "acquire", "", True),
        ("", "release", "relaxed", "", True),
        ("fence.release.cta;", "relaxed", "relaxed", "fence.acquire.cta;", False),
    ],
)
def test_a_relaxed_mbarrier_needs_fences(before, arrive, wait, after, races):
    source = MBARRIER.replace("BEFORE", before).replace("ARRIVE", arrive).replace("WAIT", wait).replace("AFTER", after)
    found = findings(source, 1, 64, *ints(1, 1, 1))
    assert [(each.kind, ".relaxed" in each.message) for each in found] == [("race", True)] * races


@pytest.mark.parametrize("fence", ["", "__threadfence();"])
def test_a_ticket_after_atomics_needs_a_fence(fence):
    source = f"""__global__ void k(int* sum, int* ticket, int* out) {{
        __shared__ bool last;
        atomicAdd(&sum[threadIdx.x], 1); {fence}
        __syncthreads();
        if (threadIdx.x == 0) last = atomicAdd(ticket, 1) == gridDim.x - 1;
        __syncthreads(); {fence}
        if (last) out[threadIdx.x] = sum[threadIdx.x];
    }}"""
    found = findings(source, 4, 32, *ints(32, 1, 32))
    assert ["Put __threadfence() between line 3" in each.message for each in found] == [True] * (not fence)


def test_a_comment_accepts_the_races_of_its_line_alone(on_cpu):
    def kernel(comment, extra=""):
        return wb.compile(VISIT.replace("COMMENT", comment).replace("EXTRA", extra)).k[2, 32]

    with pytest.warns(wb.KernelWarning, match="old value.*`// deliberate race`"):
        kernel("")(*ints(64, 2))
    assert not kernel("// Deliberate race: at worst, twice").trace(*ints(64, 2)).findings
    with pytest.warns(wb.KernelWarning, match=r"(?s)visited\[1\].*`// deliberate race`") as caught:
        kernel("// deliberate race", "visited[1] += v + 1;")(*ints(64, 2))
    assert [each.lines for each in caught[0].message.findings] == [(5,)]


def test_each_launch_that_outgrows_the_checker_says_so(on_cpu, monkeypatch, capsys):
    monkeypatch.setattr(machine, "MOST_SHADOW_BYTES", 2**14)
    launch = wb.compile("__global__ void k(int* x) { x[threadIdx.x * 1024] = 1; }").k[1, 32]
    for _ in range(2):
        launch(*ints(32 * 1024))
        assert "race checker's memory filled up" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("loop", "diverges"),
    [
        ("for (int d = 32; d; d /= 2) if (t < d) { s[t] += s[t + d];\n__syncthreads(); }", True),
        ("for (int j = t; j < n; j += 64) { x[j] = s[63 - t];\n__syncthreads(); }", True),
        ("for (int d = 32; d; d /= 2) { if (t >= d) return; s[t] += s[t + d];\n__syncthreads(); }", False),
    ],
)
def test_a_thread_may_leave_a_loop_of_barriers_only_by_returning(loop, diverges):
    start = "__global__ void k(int* x, int n) { int t = threadIdx.x; __shared__ int s[64]; s[t] = t; __syncthreads();\n"
    found = findings(start + loop + "\nif (!t) x[0] = s[0]; }", 1, 64, *ints(100), 100)
    assert [(each.kind, each.lines) for each in found] == [("barrier-divergence", (3,))] * diverges
