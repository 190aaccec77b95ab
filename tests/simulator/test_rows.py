"""A row of shadow memory stands for 32 lanes, and still names the right thread and element."""

from functools import cache

import numpy as np
import pytest
from inline_kernels import findings_of, ints

import workbench as wb
from workbench.simulator import machine

SOURCE = """
#define T threadIdx.x
template <class Row, class Part> __global__ void overwrite(int* x, int thread, int at) {
    if (T / 32 == 1) ((Row*)x)[T] = {1};
    __syncwarp();
    if (T == thread) ((volatile Part*)x)[at] = 2;
}
__global__ void pass_on(int* x, int* y, int shift, bool waits) {
    x[T] = T + 1;
    if (waits) __syncthreads();
    y[T] = x[T ^ shift];
}
__global__ void read_then_write(int* x, int* y, int writer) {
    int i = blockIdx.x * blockDim.x + T;
    y[i] = x[T % 32];
    if (i / 32 == writer) x[T % 32] = 1;
}
__global__ void fill(int* x) { x[blockIdx.x * blockDim.x + T] = 1; }
"""
SIZES = {"char": 1, "short": 2, "int": 4, "long long": 8, "int4": 16}


@cache
def module():
    return wb.compile(SOURCE, arch="sm_90")


@pytest.mark.parametrize(
    "row, part", [("char", "char"), ("int", "int"), ("int", "char"), ("int4", "short"), ("int", "long long")]
)
def test_a_row_is_refined_to_the_lane_that_wrote_each_element(row, part):
    launch, at = module()[f"overwrite<{row}, {part}>"][1, 96], (47 * SIZES[row] - 1) // SIZES[part]
    (finding,) = findings_of(launch, ints(256), 70, at)
    assert (finding.kind, finding.index) == ("race", at * SIZES[part] // 4)
    assert "hread 46 " in finding.message and "hread 70 " in finding.message
    assert findings_of(launch, ints(256), 46, at) == []
    assert findings_of(launch, ints(256), 70, 31 * SIZES[row] // SIZES[part]) == []


@pytest.mark.parametrize("shift, waits, races", [(0, False, 0), (32, True, 0), (1, True, 0), (32, False, 64)])
def test_rows_are_ordered_within_a_thread_and_by_a_barrier(shift, waits, races):
    x, y = ints(64), ints(64)
    findings = findings_of(module().pass_on[1, 64], x, y, shift, waits)
    assert sum(finding.count for finding in findings) == races
    assert races or (y == (np.arange(64) ^ shift) + 1).all()


@pytest.mark.parametrize("grid, block, other", [(1, 64, "hread 32 "), (2, 32, "block 1")])
def test_a_row_remembers_a_reader_that_the_writer_displaced(grid, block, other):
    (finding,) = findings_of(module().read_then_write[grid, block], ints(32), ints(64), 1)
    assert (finding.index, finding.count) == (0, 32) and other in finding.message
    assert "31 more elements" in finding.message


def test_rows_take_little_shadow_memory(monkeypatch):
    monkeypatch.setattr(machine, "MOST_SHADOW_BYTES", 50_000)
    x = ints(2**16 + 1)
    assert module().fill[256, 256].trace(x[:-1]).notes == []
    assert "not checked for races" in module().fill[256, 256].trace(x[1:]).notes[0]
