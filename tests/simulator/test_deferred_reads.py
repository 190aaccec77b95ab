"""Reads of shared memory that a launch puts off recording still race with whatever follows them unordered."""

import pytest
from inline_kernels import findings_of, ints, kernel, marked_lines, trace

from workbench.simulator.core.codes import MOST_DEFERRED

# The last warp to reach a barrier is the first to leave it. T counts threads in that order.
HEAD = """#define T (threadIdx.x ^ 32)
__global__ void k(int* y, int* flag, int n) {
    __shared__ int s[2048]; int v = 0;
    for (int i = T; i < 2048; i += 64) s[i] = i;
    __syncthreads();
"""


def source_of(body):
    return f"{HEAD}{body}\n y[blockIdx.x * 64 + T] = v; if (n < 0) *flag = s[T - n]; }}"


def findings(body, n=0, grid=1):
    return findings_of(kernel(source_of(body))[grid, 64], ints(128), ints(1), n)


def assert_race(body, index, threads, n=0, grid=1):
    (finding,) = findings(body, n, grid)
    assert (finding.kind, set(finding.lines)) == ("race", marked_lines(source_of(body)))
    assert finding.index == index and all(f"hread {thread ^ 32} " in finding.message for thread in threads)


@pytest.mark.parametrize(
    "read, index, reader",
    [("T", 9, 9), ("T / 8 * 40", 80, 23), ("T * 7", 217, 31), ("T + 110", 130, 20), ("T + 758", 778, 20)],
)
def test_a_later_write_races_unless_a_barrier_comes_first(read, index, reader):
    body = f"""if (T < 32) v = s[{read}]; // here
        if (n) __syncthreads();
        if (T == 40) s[{index}] = -1; // here"""
    assert_race(body, index, (reader, 40))
    assert findings(body, n=1) == []


def test_a_read_is_recorded_as_of_its_own_time():
    assert findings("if (T < 32) v = s[T]; __syncwarp(); if (T < 32) s[T ^ 1] = v;") == []


def test_a_read_after_further_barriers_is_kept():
    body = """v = s[T + 64]; __syncthreads(); __syncthreads();
        if (T < 32) v += s[T]; // here
        __syncwarp(); if (T == 40) s[9] = -1; // here"""
    assert_race(body, 9, (9, 40))


@pytest.mark.parametrize("start", [0, 758])  # s[768] starts a page
def test_a_read_of_what_was_written_since_the_barrier_is_not_put_off(start):
    body = """if (T == 3) s[n + 20] = -1; // here
        v = s[n + T]; // here"""
    assert_race(body, start + 20, (3, 20), n=start)


def test_a_full_log_loses_no_read():
    body = """if (T < 32) { v = s[T]; // here
        for (int i = 0; i < n; ++i) v += s[256 + (T + i) % 128]; }
        if (T == 20) s[9] = -1; // here"""
    assert_race(body, 9, (9, 20), n=2 * MOST_DEFERRED + 5)


def test_reads_stay_with_their_block_while_another_runs():
    body = """if (T < 32 && !blockIdx.x) v = s[T]; // here
        if (T == 40) { if (blockIdx.x) atomicExch(flag, 1); else while (!atomicAdd(flag, 0));
        s[9] = -1; } // here"""
    (finding,) = findings(body, grid=2)
    assert (finding.block, finding.index, finding.count) == (0, 9, 1)


def test_a_block_inherits_no_reads():
    assert findings("if (T == 40 && blockIdx.x) s[9] = -1; if (T < 32 && !blockIdx.x) v = s[T];", grid=2) == []


def test_a_syncwarp_after_the_reads_does_not_change_which_are_remembered():
    body = """if (T < 32) { v = s[T];
        v += s[T ^ 1];
        v += s[T ^ 2]; }
        __syncwarp(); if (T == 40) s[9] = -1;"""
    assert findings(body) == trace(source_of(body), 1, 64, ints(128), ints(1), 0).findings != []


def test_a_narrow_read_lets_a_later_race_count_narrow_elements():
    source = """__global__ void k(int* y) {
        __shared__ int4 s[64]; int t = threadIdx.x;
        s[t] = {t, t, t, t}; __syncthreads();
        y[t] = ((int*)s)[t]; __syncthreads();
        s[0] = {t, t, t, t}; __syncthreads();
        y[t] += ((int*)s)[t]; }"""
    (finding,) = findings_of(kernel(source)[1, 64], ints(64))
    assert "3 more elements" in finding.message
