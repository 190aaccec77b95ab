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
    assert "only part of the launch" in hint and "No thread" not in hint


def test_traces_of_real_launches(twice):
    y = np.zeros_like(X)
    with wb.tracing() as traces:
        twice[(1, 2), (8, 4)](X, np.zeros_like(X), y, 43)
    assert wb.compare(y, 2 * X, trace=traces).hint == CULPRIT


def test_an_array_that_is_not_in_the_trace(twice):
    with pytest.raises(wb.ArgumentError, match="x, spare, y"):
        wb.compare(np.zeros(3), np.ones(3), trace=trace_of(twice[1, 8]))
