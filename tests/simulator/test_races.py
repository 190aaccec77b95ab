"""Happens-before. Each kernel takes (int* a, int* b), both of 4096 zeros."""

import numpy as np
import pytest
from inline_kernels import ints, kernel, marked_lines, trace

import workbench as wb

PRELUDE = """#include <cuda/atomic>
#define KERNEL __global__ void k(int* a, int* b)
#define T threadIdx.x
#define B blockIdx.x
#define FLAG(x) (*(volatile int*)&(x))
"""

# name: (grid, block, body)
CORRECT = {
    "the same value from every thread": (4, 64, "if (b[T] == 0) *a = 1;"),
    "neighbouring bytes": (2, 64, "((char*)a)[B * 64 + T] = T;"),
    "bytes, then words": (1, 64, "((char*)a)[T] = T; __syncthreads(); b[T] = a[T / 4];"),
    "syncwarp in two halves": (
        1, 32, "__shared__ int s[32]; s[T] = T; __syncwarp(T < 16 ? 0xffff : 0xffff0000); a[T] = s[T ^ 1];",
    ),
    "a chain of partial syncwarps": (1, 32, """__shared__ int s; if (T == 0) s = b[0];
        if (T < 2) __syncwarp(3); if (T == 1 || T == 2) __syncwarp(6); if (T == 2) *a = s;"""),
    "a write after a shuffle of what was read": (
        1, 32, "int v = *a + T; v += __shfl_xor_sync(~0u, v, 1); if (T == 5) *a = v;",
    ),
    "a lock that every thread takes": (8, 64, """while (atomicCAS(b, 0, 1)); __threadfence();
        *a += 1; __threadfence(); atomicExch(b, 0);"""),
    "a lock taken inside its loop": (2, 64, """for (bool done = false; !done;) if (!atomicExch(b, 1)) {
        __threadfence(); *a += T; __threadfence(); atomicExch(b, 0); done = true; }"""),
    "a shared lock": (2, 64, """__shared__ int lock, sum; if (!T) lock = sum = 0; __syncthreads();
        while (atomicCAS(&lock, 0, 1)); __threadfence_block(); sum += T; __threadfence_block(); atomicExch(&lock, 0);
        __syncthreads(); a[B] = sum;"""),
    "the programming guide's last block": (40, 32, """__shared__ bool last;
        if (!T) { FLAG(a[B]) = B; __threadfence(); last = atomicInc((unsigned*)b, 40) == 39; }
        __syncthreads(); if (last) b[1 + T] = FLAG(a[T]);"""),
    "a barrier across the grid": (6, 64, """a[B * 64 + T] = T; __syncthreads();
        if (!T) { __threadfence(); atomicAdd(b, 1); while (FLAG(*b) < 6); __threadfence(); }
        __syncthreads(); b[1 + B * 64 + T] = a[(B + 1) % 6 * 64 + T];"""),
    "waiting for a later block": (3, 1, """if (B < 2) { while (!FLAG(b[B + 1])); __threadfence(); }
        a[B] = a[B + 1] + 1; __threadfence(); FLAG(b[B]) = 1;"""),
    "a whole block that polls": (2, 64, """__shared__ int seen;
        if (B) { if (!T) { *a = 1; __threadfence(); FLAG(*b) = 1; } }
        else { do { __syncthreads(); if (!T) { seen = FLAG(*b); __threadfence(); } __syncthreads(); } while (!seen);
        b[1 + T] = *a; }"""),
    "release and acquire across blocks": (2, 1, """cuda::atomic_ref<int, cuda::thread_scope_device> flag(*b);
        if (B) { *a = 7; flag.store(1, cuda::memory_order_release); }
        else { while (!flag.load(cuda::memory_order_acquire)); a[1] = *a; }"""),
    "the guide's compare-and-swap loop": (4, 64, """int old = *a, assumed;
        do { assumed = old; old = atomicCAS(a, assumed, assumed * 3 + 1); } while (old != assumed);"""),
    "block atomics, each block its own": (4, 64, "atomicAdd_block(&a[B], 1);"),
    "a queue filled by tickets": (4, 64, "a[atomicAdd(b, 1)] = T;"),
    "a wait that gives up": (1, 32, "int n = 0; while (!FLAG(*b) && n < 20000) ++n; a[T] = n;"),
    "a wait on the clock": (1, 32, "long long t = clock64(); while (clock64() - t < 2000000); a[T] = 1;"),
    "barriers over unchanging data": (
        1, 64, "__shared__ int s[64]; for (int i = 0; i < 3000 + *b; ++i) { s[T] = b[T]; __syncthreads(); "
        "a[T] += s[63 - T]; __syncthreads(); }",
    ),
    "a guarded shuffle after an early return": (1, 32, """if (T >= 20) return; int v = b[T];
        for (int d = 16; d; d /= 2) { int o = __shfl_down_sync(~0u, v, d); if (T + d < 20) v += o; } a[T] = v;"""),
    "a block smaller than a warp": (1, 16, "a[T] = __shfl_xor_sync(~0u, b[T], 8);"),
    "a reduction whose idle lanes read absent ones": (1, 32, """if (T >= 8) return; int v = b[T];
        for (int d = 4; d; d /= 2) v += __shfl_down_sync(~0u, v, d); if (!T) *a = v;"""),
    "a store on the way out": (1, 64, """if (T >= 40) { a[T] = 0; return; }
        if (b[0] == 0) __syncthreads();
        a[T] = 1;"""),
    "groups of lanes that run out of rows": (1, 32, """for (int r = T / 8; r < 6 + *b; r += 4) { int v = b[T];
        for (int d = 4; d; d /= 2) v += __shfl_down_sync(~0u, v, d, 8);
        if (T % 8 == 0) a[r] = v; }"""),
    "everyone fences, one signals, and the last resets the counter": (6, 64, """__shared__ bool last;
        a[B * 64 + T] = T; __threadfence(); __syncthreads(); if (!T) last = atomicAdd(b, 1) == 5; __syncthreads();
        if (last) { __threadfence(); b[1 + T] = a[T]; if (!T) *b = 0; }"""),
    "a lock held for a whole block": (3, 64, """if (!T) while (atomicCAS(b, 0, 1)); __syncthreads(); __threadfence();
        a[T] += 1; __threadfence(); __syncthreads(); if (!T) atomicExch(b, 0);"""),
    "fences around a named barrier": (2, 64, """if (B) { a[T] = 1; __threadfence(); } else if (!T) while (!FLAG(*b));
        asm volatile("bar.sync 1, 64;" ::: "memory");
        if (!B) { __threadfence(); b[1 + T] = a[T]; } else if (!T) FLAG(*b) = 1;"""),
    "three fields read as four while the fourth is written": (2, 32, """int4* p = (int4*)a; int4 v = p[T];
        b[B * 32 + T] = v.x + v.y + v.z; if (B) p[T].w = T;"""),
    "three shared words read as four": (1, 32, """__shared__ alignas(16) int s[3]; if (T < 3) s[T] = b[T];
        __syncthreads(); a[T] = s[0] + s[1] + s[2];"""),
    "a partial reduction, then a whole one": (1, 32, """int v = b[T];
        if (T < 8) { for (int d = 4; d; d /= 2) v += __shfl_down_sync(0xff, v, d); if (!T) a[99] = v > 3 ? 1 : 7; }
        int w = b[T + 32]; for (int d = 16; d; d /= 2) w += __shfl_xor_sync(~0u, w, d); a[T] = w;"""),
    "old data down a long chain": (400, 1, """if (B) while (!FLAG(b[B - 1])); __threadfence();
        a[B] = a[0] + a[B / 2] + 1; __threadfence(); FLAG(b[B]) = 1;"""),
    "loads that the compiler speculates": (1, 128, """__shared__ int s[8]; int w = T / 32, sum = 0;
        if (T % 32 == 0) s[w] = b[T]; __syncthreads();
        _Pragma("unroll") for (int i = 0; i < 8; ++i) if (i < w) sum += s[i];
        a[T] = sum;"""),
    "a thread that reads back its own shared value": (1, 64, """__shared__ int s; if (!T) s = *b; a[T] = b[T];
        int r = 0; if (!T) r = s; a[T] += r; __syncthreads(); a[T] += s;"""),
}  # fmt: skip

# name: (grid, block, kind, words of the message, body)
WRONG = {
    "different values": (1, 64, "race", "different values", "*a = T; // here"),
    "zeroing beside an atomic": (2, 1, "race", "does not protect", "*a = 0; // here\n atomicAdd(a, 1); // here"),
    "a plain read beside an atomic": (1, 64, "race", "atomically", "atomicAdd(a, 1); // here\n b[T] = *a; // here"),
    "a maximum": (2, 32, "race", "atomicMax(&a[...]", "*a = max(*a, (int)T); // here"),
    "an update in two statements": (2, 1, "race", "atomicAdd", "int v = *a; // here\n *a = v + 1; // here"),
    "a byte inside a word": (2, 1, "race", "a[0]", "if (B) ((char*)a)[2] = 1; // here\n else *b = *a; // here"),
    "one word of a vector": (2, 1, "race", "a[3]", """if (B) a[3] = 1; // here
        else *(int4*)b = *(int4*)a; // here"""),
    "the second barrier of a loop": (1, 64, "race", "One pass of the loop", """__shared__ int s[64];
        for (int i = 0; i < 2 + *b; ++i) { s[T] = b[i + T]; // here
        __syncthreads();
        a[T] += s[63 - T]; } // here"""),
    "syncwarp where two warps meet": (1, 64, "race", "Put __syncthreads()", """__shared__ int s[64]; s[T] = T; // here
        __syncwarp();
        a[T] = s[(T + 1) % 64]; // here"""),
    "syncwarp of the wrong half": (1, 32, "race", "lockstep", """int v = *a; // here
        __syncwarp(T < 16 ? 0xffff : 0xffff0000); b[T] = v;
        if (T == 31) *a = 1; // here"""),
    "a shuffle is no barrier": (1, 32, "race", "__syncwarp", """__shared__ int s[32]; s[T] = T; // here
        int v = __shfl_sync(~0u, b[T], 0);
        a[T] = s[T ^ 1] + v; // here"""),
    "no fence before the flag": (2, 1, "race", "__threadfence()", """if (B) { *a = 1; // here
        FLAG(*b) = 1; } else { while (!FLAG(*b)); __threadfence();
        a[1] = *a; } // here"""),
    "no fence after the flag": (2, 1, "race", "after seeing it", """if (B) { *a = 1; // here
        __threadfence(); FLAG(*b) = 1; } else { while (!FLAG(*b));
        a[1] = *a; } // here"""),
    "a fence too narrow": (2, 1, "race", "__threadfence()", """if (B) { *a = 1; // here
        __threadfence_block(); FLAG(*b) = 1; } else { while (!FLAG(*b)); __threadfence();
        a[1] = *a; } // here"""),
    "a fence before the data": (2, 1, "race", "__threadfence()", """if (B) { __threadfence(); *a = 1; // here
        FLAG(*b) = 1; } else { while (!FLAG(*b)); __threadfence();
        a[1] = *a; } // here"""),
    "a relaxed flag": (2, 1, "race", "a[0]", """cuda::atomic_ref<int, cuda::thread_scope_device> flag(*b);
        if (B) { *a = 7; // here
        flag.store(1, cuda::memory_order_relaxed); } else { while (!flag.load(cuda::memory_order_acquire));
        a[1] = *a; } // here"""),
    "a lock with no fences": (2, 1, "race", "__threadfence()", """while (atomicCAS(b, 0, 1));
        *a += 1; // here
        atomicExch(b, 0);"""),
    "a counter that orders only by chance": (2, 1, "race", "a[0]", """if (!B) *a = 1; // here
        __threadfence(); atomicAdd(b, 1); __threadfence();
        if (B) a[1] = *a; // here"""),
    "block atomics across blocks": (2, 1, "race", "block scope", "atomicAdd_block(a, 1); // here"),
    "a flag that nobody sets": (300, 64, "deadlock", "waits for b[3] to change", "while (!FLAG(b[3])); // here"),
    "the same, counting tries": (1, 32, "deadlock", "b[0]", "int n = 0; while (!FLAG(*b)) ++n; // here\n a[T] = n;"),
    "a lock never released": (1, 2, "deadlock", "thread 1 of block 0", "while (atomicCAS(b, 0, 1)); // here"),
    "a barrier inside a lock": (1, 64, "deadlock", "waits at a barrier", """while (atomicCAS(b, 0, 1)); // here
        __syncthreads(); // here
        atomicExch(b, 0);"""),
    "more blocks than fit": (300, 1024, "deadlock", "two launches", """if (!T) { atomicAdd(b, 1);
        while (FLAG(*b) < 300); } // here"""),
    "a named barrier short of threads": (1, 32, "deadlock", "thread count", 'asm volatile("bar.sync 1, 64;"); // here'),
    "a loop that stalls": (1, 1, "deadlock", "loops for ever", "for (int i = 0; i < 9; i += *b) a[i] = 1; // here"),
    "a full mask in a branch": (1, 32, "barrier-divergence", "waits for lane 16", """int v = b[T];
        if (T < 16) v = __shfl_sync(~0u, v, 0); // here
        __syncthreads(); // here
        a[T] = v;"""),
    "a full mask after a return": (1, 32, "barrier-divergence", "lane 20", """if (T >= 20) return; int v = b[T];
        for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d); // here
        a[T] = v;"""),
    "a full mask that some lanes go past": (1, 32, "barrier-divergence", "goes past", """int v = b[T];
        if (T < 16) v = __ballot_sync(~0u, v); // here
        a[T] = v;"""),
    "a source outside the mask": (1, 32, "barrier-divergence", "lane 16", """if (T < 16)
        a[T] = __shfl_down_sync(0xffff, b[T], 8); // here"""),
    "a barrier that some threads go past": (1, 64, "barrier-divergence", "on to line 9", """__shared__ int s[32];
        if (T < 32) { s[T] = b[T];
        __syncthreads(); } // here
        a[T] = s[T % 32];"""),
    "a race that then splits a barrier": (1, 64, "race", "One pass", """__shared__ int more; int x = b[T] + T;
        while (true) { if (!T) more = 0; // here
        __syncthreads(); if (x) { x /= 2; more = 1; } __syncthreads();
        if (!more) break; } // here
        __syncthreads(); a[T] = x;"""),
    "a fence but no barrier before the signal": (2, 32, "race", "a[1]", """if (B) { a[T] = 1; // here
        __threadfence(); if (!T) FLAG(*b) = 1; } else { while (!FLAG(*b)); __threadfence();
        b[1 + T] = a[T]; } // here"""),
    "a reset by a block that may not be last": (2, 1, "race", "b[0]", """a[atomicAdd(b, 1) + B] = 1; // here
        *b = 0; // here"""),
    "a broadcast with no barrier": (1, 64, "race", "Put __syncthreads()", """__shared__ int s; if (!T) s = *b; // here
        a[T] = s; // here"""),
    "a selected load with no barrier": (1, 64, "race", "s (shared", """__shared__ int s; if (T == 9) s = *b; // here
        __syncwarp(); a[T] = b[T] + (T > 40 ? s : 1); // here"""),
    "a test and then a store": (2, 32, "race", "atomicMax or", """int v = b[T] + T; if (v > *a) // here
        *a = v; // here"""),
    "a plain flag from a later block": (2, 1, "race", "volatile or atomic", """if (B) *b = 1; else { // here
        while (!*b) __threadfence(); } // here"""),
    "a bit set": (1, 32, "race", "atomicOr", "*a |= 1 << T; // here"),
    "a matrix load in half a warp": (1, 16, "barrier-divergence", "All 32 lanes", """__shared__ int4 s[16]; s[T] = {};
        __syncthreads(); unsigned at = __cvta_generic_to_shared(s + T);
        asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(a[T]) : "r"(at)); // here"""),
    "half a tile filled": (1, 64, "uninitialized", "s[32]", """__shared__ int s[64]; if (T < 32) s[T] = T;
        __syncthreads(); a[T] = s[T]; // here"""),
    "filled by the first block only": (2, 32, "uninitialized", "block 1", """__shared__ int s[32]; if (!B) s[T] = T;
        __syncthreads();
        a[B * 32 + T] = s[T]; // here"""),
}  # fmt: skip


def source_of(body):
    return (PRELUDE if "cuda::" in body else PRELUDE.partition("\n")[2]) + f"KERNEL {{\n{body}\n}}"


@pytest.mark.parametrize("name", CORRECT)
def test_correct_synchronisation_is_silent(name):
    grid, block, body = CORRECT[name]
    traced = trace(source_of(body), grid, block, ints(4096), ints(4096))
    assert traced.findings == [] and traced.complete


@pytest.mark.parametrize("name", WRONG)
def test_a_mistake_is_one_finding_that_names_its_lines_and_its_fix(name):
    grid, block, kind, words, body = WRONG[name]
    (finding,) = trace(source_of(body), grid, block, ints(4096), ints(4096)).findings
    assert (finding.kind, set(finding.lines)) == (kind, marked_lines(source_of(body)))
    assert words in finding.message


def test_a_lock_gives_the_right_total():
    grid, block, body = CORRECT["a lock that every thread takes"]
    assert trace(source_of(body), grid, block, ints(1), ints(1)).arrays["a"][0] == grid * block


SCATTER = """__global__ void k(const float* a, const int* index, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[index[i]] += a[i];
}"""


def test_a_scatter_warns_on_a_plain_launch_and_a_million_instances_are_one_finding():
    n = 2**20
    arguments = np.ones(n, np.float32), np.arange(n, dtype=np.int32) % 128, np.zeros(128, np.float32)
    with wb.use(backend="cpu"), pytest.warns(wb.KernelWarning, match="127 more elements race on this line") as caught:
        kernel(SCATTER)[n // 256, 256](*arguments)
    (finding,) = caught[0].message.findings
    assert (finding.kind, finding.lines, finding.array) == ("race", (3,), "out") and finding.count > 10**6


def test_overlapping_arguments_race_with_each_other():
    x = ints(65)
    source = "__global__ void k(const int* in, int* out) { out[threadIdx.x] = in[threadIdx.x] + 1; }"
    assert [finding.kind for finding in trace(source, 1, 64, x[1:], x[:-1]).findings] == ["race"]
    assert trace(source, 1, 64, x, x).findings == []
