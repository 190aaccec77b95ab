"""The stepping view and the picture of a `why`, and the ways that lead to them."""

import numpy as np
import pytest
from picture_parts import change, click, grid, lit, panels, press

import workbench as wb
from workbench.views import wire
from workbench.views.model import Code, Table
from workbench.views.scene import compose

SOURCE = """\
#include <cuda_fp16.h>
struct Pair { int a; float b; };
__device__ int twice(int v) {
    return 2 * v;
}
__global__ void rotate(int* y, const int* x, int n) {
    __shared__ int tile[64];
    int t = threadIdx.x, i = blockIdx.x * 64 + t;
    tile[t] = x[i];
    __syncthreads();
    int v = tile[(t + 1) % 64];
    if (t % 2)
        v = twice(v);
    y[i] = v;
}
__global__ void spin(float* y, int n) {
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += k;
    *y = sum / (n - n);
}
__global__ void kinds(Pair* pairs, const __half* h, float* unused) {
    Pair p = {1, __half2float(h[0])};
    pairs[threadIdx.x] = p;
}
"""
X = np.arange(128, dtype=np.int32) + 100


@pytest.fixture(scope="module")
def module():
    return wb.compile(SOURCE)


@pytest.fixture(scope="module")
def trace(module):
    return module.rotate[2, 64].trace(np.zeros_like(X), X, 128)


def first(picture, kind):
    return next(panel for panel in panels(picture) if isinstance(panel, kind))


def line(picture):
    return next(each.number for each in first(picture, Code).lines if each.selected)


def column(picture, name):
    return next(each for each in first(picture, Table).columns if each.name == name)


def test_stepping_goes_into_calls_over_them_and_between_barriers(trace):
    barrier = press(trace.steps()._picture(), "next barrier")
    assert line(barrier) == 10 and line(press(barrier, "◀ back")) == 9
    call = change(barrier, run_to=["", 13])
    inside = change(call, run_to=["", 4])
    assert first(inside, Code).title == "In twice, after 1 barrier"
    assert first(press(call, "step ▶"), Code).title.startswith("In twice")
    assert first(press(call, "step over"), Code).title.startswith("In rotate")
    assert line(press(inside, "previous barrier")) == 10
    with pytest.raises(wb.ArgumentError, match="never runs line 19"):
        change(call, run_to=["", 19])


def test_the_table_shows_changes_and_idle_lanes(trace):
    picture = trace.steps(1).show(line=13, visit=-1, thread=33)._picture()
    table, v = first(picture, Table), column(picture, "v")
    assert table.title == "Warp 1: 16 of 32 lanes have just run line 13" and table.footer == "In every lane: n = 128"
    assert table.faded == list(range(0, 32, 2)) and v.lit == list(range(1, 32, 2)) and table.selected == 1
    assert v.texts[:2] == ["197", "396"] and column(picture, "thread").texts[1] == "33"
    assert column(change(picture, block=0, warp=0), "v").texts[:2] == ["101", "204"]


def test_arrays_are_as_they_were_at_the_step(trace):
    picture = trace.steps().show(line=9)._picture()
    tile, x = grid(picture, "tile"), grid(picture, "x")
    assert tile.fields["value"][:32].tolist() == X[:32].tolist()
    assert np.flatnonzero(x.fills["use"].values >= 0).tolist() == list(range(32))
    assert grid(press(picture, "◀ back"), "tile").fields["value"][0] is np.ma.masked
    assert not grid(picture, "y").fields["value"].any()


def test_show_refuses_a_moment_that_never_was(trace):
    with pytest.raises(wb.ArgumentError, match="thread 0 runs line 13 0 times"):
        trace.steps().show(line=13)
    with pytest.raises(wb.ArgumentError, match="no thread 64"):
        trace.steps().show(line=9, thread=64)


def test_a_long_loop_sends_one_step_at_a_time(module):
    steps = module.spin[1, 1].trace(np.zeros(1, np.float32), 5000).steps()
    picture = steps.show(line=19, visit=-1)._picture()
    assert column(picture, "k").texts == ["4999"] and len(wire.pack(compose(picture))) < 3000


def test_structs_halves_and_empty_arrays_are_drawn(module):
    pairs = np.zeros(2, [("a", np.int32), ("b", np.float32)])
    trace = module.kinds[1, 2].trace(pairs, np.float16([1.5]), np.zeros(0, np.float32))
    moment = trace.steps().show(line=24)
    assert grid(moment._picture(), "pairs").fields["value"].tolist() == ["{a=1, b=1.5}"] * 2
    assert column(moment._picture(), "p.b").texts == ["1.5"] * 2
    for shown in (moment, trace.why("pairs", 1)):
        assert shown._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")


def test_ptx_is_stepped_with_no_variables(tmp_path):
    ptx = ".version 8.0\n.target sm_80\n.address_size 64\n.entry idle() {\n.reg .b32 r;\nmov.b32 r, 1;\nret;\n}"
    (tmp_path / "idle.ptx").write_text(ptx)
    steps = wb.load(tmp_path / "idle.ptx").idle[1, 2].trace().steps()
    picture = steps._picture()
    assert line(picture) == 6 and [each.name for each in first(picture, Table).columns] == ["lane", "thread"]
    assert "no variables" in picture.notes[0].text and steps.figure().axes


def test_a_thread_of_the_trace_leads_to_its_steps_and_back(trace):
    followed = change(click(change(trace._picture(), block=1), "Threads", 35), line=11)
    stepping = press(followed, "step this thread")
    assert stepping.title == "Stepping rotate, block 1" and line(stepping) == 11
    assert first(stepping, Table).title.startswith("Warp 1") and first(stepping, Table).selected == 3
    assert press(stepping, "step ▶", "↩ trace").state == followed.state


def test_why_fills_in_lines_lights_inputs_and_leads_on(trace):
    picture = trace.why("y", 65)._picture()
    details = {each.number: each.detail for each in first(picture, Code).lines}
    assert details[14] == "y[65] = 332;" and details[9] == "tile[2] = 166;\nwith x[66] = 166"
    assert lit(picture, "x") == [66]
    other = click(picture, "y", 127)
    assert other.title.startswith("y[127] is 328") and lit(other, "x") == [64]
    stepping = change(other, **first(other, Code).lines[-1].sets)
    assert line(stepping) == 9 and first(stepping, Table).selected == 0
    assert press(stepping, "↩ why").title == other.title


def test_why_marks_the_line_that_made_an_infinity(module):
    chain = first(module.spin[1, 1].trace(np.zeros(1, np.float32), 3).why("y", 0)._picture(), Code)
    assert [each.number for each in chain.lines if each.tone == "bad"] == [20] and "starts on line 20" in chain.footer


def test_a_click_on_a_comparison_asks_why(trace):
    assert wb.compare(trace.arrays["y"], X)._picture().rebuild is None
    picture = click(wb.compare(trace.arrays["y"][64:], X[64:], trace=trace)._picture(), "error", 1)
    assert first(picture, Code).title.startswith("y[65] is 332") and lit(picture, "x") == [66]
    stepping = change(picture, link=0)
    assert line(stepping) == 14 and first(press(stepping, "↩ comparison"), Code).title.startswith("y[65]")


def test_constant_and_device_arrays_are_drawn():
    compiled = wb.compile("""__constant__ int unused[4], taps[2][2] = {{1, 2}, {3, 4}};
    __device__ int bias = 5, last[2];
    __global__ void other(int* y) { *y = unused[*y]; }
    __global__ void k(int* y) {
        last[1] = taps[1][threadIdx.x] + bias;
        *y = last[1];
    }""")
    trace = compiled.k[1, 1].trace(np.zeros(1, np.int32))
    warp = trace.steps().warp(0)
    (step,) = warp.visits(5)
    assert set(warp.arrays) == {"taps", "bias", "last", "y"} and warp.reads("taps", step).tolist() == [2]
    assert [each.tolist() for each in warp.array("last", step)] == [[0, 8], [False, True]]
    drawn = {each.title: each for each in panels(trace.steps().show(5)._picture())}
    assert drawn["taps[2][2], const"].fields["value"].tolist() == [[1, 2], [3, 4]]
    drawn = {each.title: each for each in panels(trace.why("y", 0)._picture())}
    assert drawn["taps[2][2]"].lit.tolist() == [[False, False], [True, False]]
    assert drawn["bias[1]"].fields["value"].tolist() == [5]


@pytest.mark.slow
def test_the_insides_of_cooperative_groups_are_left_out():
    compiled = wb.compile("""#include <cooperative_groups.h>
    __global__ void k(int* y) {
        __shared__ int s[8];
        auto block = cooperative_groups::this_thread_block();
        auto tile = cooperative_groups::tiled_partition<4>(block);
        int t = block.thread_rank();
        s[t] = tile.thread_rank(); block.sync(); y[t] = s[7 - t];
    }""")
    warp = compiled.k[1, 8].trace(np.zeros(8, np.int32)).steps().warp(0)
    assert list(warp.arrays) == ["s", "y"] and [row.name for row in warp.variables(len(warp) - 1)] == ["y", "t"]


def test_the_line_that_overflowed_has_the_values_of_that_moment():
    source = "__global__ void k(float* y, const float* x) {\nfor (int i = 0; i < 4; i++)\n*y += expf(x[i]);\n}"
    why = wb.compile(source).k[1, 1].trace(np.zeros(1, np.float32), np.float32([0, 100, 1, 2])).why("y", 0)
    (red,) = (each for each in first(why._picture(), Code).lines if each.tone == "bad")
    assert red.gutter == "one of 4" and "expf(100)" in red.detail
