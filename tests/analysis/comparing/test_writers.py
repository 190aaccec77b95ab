"""With a trace, a comparison names the thread and line that wrote a wrong element."""

import numpy as np
import pytest

import workbench as wb

SOURCE = """\
__global__ void twice(const float* x, float* spare, float* y, int wrong) {
    int i = (blockIdx.y * blockDim.y + threadIdx.y) * 8 + threadIdx.x;
    spare[i] = x[i];
    y[i] = 2 * x[i];
    if (i == wrong) y[i] = 0;
}"""
X = np.arange(1, 65, dtype=np.float32).reshape(8, 8)
CULPRIT = "y[5, 3] was written by thread (3, 1) of block (0, 1), on line 5:\n  5 | if (i == wrong) y[i] = 0;"


@pytest.fixture(scope="module")
def twice():
    return wb.compile(SOURCE.replace("float* y", "volatile float* y")).twice


def trace_of(launch, wrong=-1):
    return launch.trace(X, np.zeros_like(X), np.zeros_like(X), wrong)


def test_the_last_writer_is_named(twice):
    trace = trace_of(twice[(1, 2), (8, 4)], wrong=43)
    y = trace.arrays["y"]
    for actual, expected in ((y, 2 * X), (y.copy(), 2 * X), (y.T[2:], 2 * X.T[2:])):
        assert wb.compare(actual, expected, trace=trace).hint == CULPRIT
    errors = wb.compare(y, 2 * X, trace=trace)._picture().rows[0][2]
    hover = errors.hover.splitlines()[-1].format(**{name: values[5, 3] for name, values in errors.fields.items()})
    assert hover == "written by thread (3, 1) of block (0, 1), on line 5" and hover in CULPRIT


def test_elements_that_nobody_wrote(twice):
    trace = trace_of(twice[(1, 2), (8, 3)])
    assert (
        "No thread wrote y[6, 0] or 15 other wrong elements" in wb.compare(trace.arrays["y"], 2 * X, trace=trace).hint
    )


def test_a_written_zero_is_not_called_unwritten(twice):
    trace = trace_of(twice[(1, 2), (8, 4)], wrong=63)
    assert "never written" in wb.compare(trace.arrays["y"], 2 * X).hint
    assert "never written" not in wb.compare(trace.arrays["y"], 2 * X, trace=trace).hint


def test_a_partial_trace_claims_no_more_than_it_saw(twice):
    trace = trace_of(twice[(1, 2), (8, 4)].only([0]))
    hint = wb.compare(trace.arrays["y"], 2 * X, trace=trace).hint
    assert "only part of the launch" in hint and "No thread" not in hint and "never written" not in hint


def test_traces_of_real_launches(twice):
    y = np.zeros_like(X)
    with wb.tracing() as traces:
        twice[(1, 2), (8, 4)](X, np.zeros_like(X), y, 43)
    assert wb.compare(y, 2 * X, trace=traces).hint == CULPRIT


def test_an_array_that_is_not_in_the_trace(twice):
    with pytest.raises(wb.ArgumentError, match="x, spare, y"):
        wb.compare(np.zeros(3), np.ones(3), trace=trace_of(twice[1, 8]))


OTHERS = """\
__global__ void first(int* y) { y[threadIdx.x] = threadIdx.x * threadIdx.x + 5; }
__global__ void second(int* y) { if (threadIdx.x >= 4) y[threadIdx.x] += 1; }
__global__ void spoil(float* y, float* alias) {
    int i = blockIdx.x * 8 + threadIdx.x;
    if (i < 56) y[i] = i; else alias[i - 1] = 0;
}"""


@pytest.fixture(scope="module")
def others():
    return wb.compile(OTHERS)


def test_writers_past_the_end_of_the_log_and_through_another_view(others, monkeypatch):
    monkeypatch.setattr("workbench.simulator.machine.MOST_LOGGED_ELEMENTS", 10)
    y = np.zeros(64, np.float32)
    trace = others.spoil[8, 8].trace(y, y[1:])
    hint = wb.compare(trace.arrays["y"], np.arange(64), trace=trace).hint
    assert not trace.log_complete and "y[56] was written by thread 0 of block 7, on line 5" in hint
    assert "never written" not in hint and "Round the grid up" not in hint


def test_writers_in_earlier_launches(others):
    y, expected = np.zeros(8, np.int32), np.arange(8) ** 2 + (np.arange(8) >= 4)
    with wb.tracing() as traces:
        others.first[1, 8](y)
        others.second[1, 8](y)
    hint = wb.compare(y, expected, trace=traces).hint
    assert "y[0] was written by thread 0 of block 0, on line 1 of first" in hint and "No thread" not in hint
    with wb.tracing() as traces:
        others.first[1, 8](y)
        y[:4] = -1
        others.second[1, 8](y)
    assert "No thread wrote y[0] or 3 other" in wb.compare(y, expected, trace=traces).hint


def test_the_active_share_is_that_of_the_store(others):
    assert others.second[1, 5].trace(np.zeros(8, np.int32)).active[2] == 1 / 32
