"""Counters, the access log and a trace's text."""

import json
from pathlib import Path

import numpy as np
import request_patterns
from inline_kernels import ints, kernel, trace

from workbench.simulator import machine

ROWS_BY_X = """__global__ void k(float* C, const float* A, const float* B) {
    int i = blockIdx.x * 32 + threadIdx.x, j = blockIdx.y * 32 + threadIdx.y;
    float sum = 0;
    for (int k = 0; k < 128; ++k) sum += A[i * 128 + k] * B[k * 256 + j];
    C[i * 256 + j] = sum;
}"""
REVERSE = """__global__ void k(const int* x, int* y) {
    __shared__ int tile[2][32];
    tile[threadIdx.y][threadIdx.x] = x[blockIdx.x * 64 + threadIdx.y * 32 + threadIdx.x];
    __syncthreads();
    if (threadIdx.x < 8)
        y[blockIdx.x * 16 + threadIdx.y * 8 + threadIdx.x] = tile[1 - threadIdx.y][threadIdx.x];
}"""


def test_a_matmul_whose_lanes_walk_rows_takes_32_sectors_for_an_ideal_4():
    arrays = (np.ones(shape, np.float32) for shape in ((512, 256), (512, 128), (128, 256)))
    traced = kernel(ROWS_BY_X)[(16, 8), (32, 32)].only([0]).trace(*arrays)
    store = traced.by_line[5]
    assert [store[f"global_store_{what}"] for what in ("requests", "sectors", "ideal_sectors")] == [32, 32 * 32, 32 * 4]
    assert "neighbouring lanes are 1,024 bytes apart: threadIdx.x walks rows" in traced.remarks[5]
    assert not traced.complete and "Only 1 of 128 blocks ran" in repr(traced)


def test_single_requests_cost_what_nsight_compute_counted():
    recorded = json.loads(Path(__file__).with_name("request_patterns.json").read_text())
    counted = {}
    for name, launch, arguments in request_patterns.launches():
        counters = launch.trace(*arguments).counters
        counted[name] = [counters[metric] for metric in request_patterns.METRICS]
    assert counted == recorded


def test_the_log_has_a_row_for_each_element_with_its_thread_line_and_phase():
    x, y = np.arange(128, dtype=np.int32), ints(32)
    traced = trace(REVERSE, 2, (32, 2), x, y)
    rows = traced.accesses
    mine = rows[(rows.block == 1) & (rows.thread == 35)][["array", "index", "line", "write", "phase"]]
    assert mine.tolist() == [
        ("x", 99, 3, False, 0),
        ("tile", 35, 3, True, 0),
        ("tile", 3, 6, False, 1),
        ("y", 27, 6, True, 1),
    ]
    assert traced.arrays["y"][27] == 67 and not y.any()
    assert traced.storage["tile"].shape == (2, 32)
    assert traced.by_line[6]["thread_instructions"] * 4 == traced.by_line[6]["warp_instructions"] * 32
    assert "25%" in repr(traced) and traced.by_line[99]["atomics"] == 0


def test_a_vector_access_logs_each_element_under_one_request():
    rows = trace("__global__ void k(int4* x) { x[threadIdx.x] = make_int4(1, 2, 3, 4); }", 1, 2, ints(8)).accesses
    assert (rows["index"].tolist(), rows.thread.tolist(), len(set(rows.request))) == ([*range(8)], [0] * 4 + [1] * 4, 1)


def test_a_full_log_is_reported_and_the_counters_go_on(monkeypatch):
    monkeypatch.setattr(machine, "MOST_LOGGED_ELEMENTS", 200)
    traced = trace(REVERSE, 4, (32, 2), ints(256), ints(64))
    assert len(traced.accesses) == 200 and traced.counters["global_load_requests"] == 8
    assert traced.complete and "holds only the first 200 accesses" in repr(traced)


def test_a_full_shadow_is_reported_and_raises_no_false_alarm(monkeypatch):
    monkeypatch.setattr(machine, "MOST_SHADOW_BYTES", 20_000)
    traced = trace(REVERSE, 1024, (32, 2), ints(65536), ints(16384))
    assert traced.findings == [] and "not checked for races" in repr(traced)


def test_a_kernel_that_touches_nothing_has_an_empty_log():
    traced = trace("__global__ void k() {}", 1, 1)
    assert len(traced.accesses) == 0 and repr(traced) == "Trace of k, 1 block of 1 thread: no findings"


def test_a_huge_array_that_is_only_read_is_not_copied(monkeypatch):
    monkeypatch.setattr("workbench.analysis.trace.LARGEST_COPY", 64)
    x, small, y = ints(32), ints(4), ints(32)
    arrays = trace("__global__ void k(int* x, int* small, int* y) { *y = *x + *small + 1; }", 1, 1, x, small, y).arrays
    assert np.shares_memory(arrays["x"], x) and not arrays["x"].flags.writeable and x.flags.writeable
    assert not np.shares_memory(arrays["small"], small) and (arrays["y"][0], y[0]) == (1, 0)
