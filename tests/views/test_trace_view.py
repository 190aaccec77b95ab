"""What the trace view shows for real kernels, before and after each kind of click."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import run_cases
from picture_parts import change, click, grid, lit, panels

import workbench as wb
from workbench.views import trace_log
from workbench.views.model import Button, Code
from workbench.views.requests import Request
from workbench.views.trace_arrays import USES
from workbench.views.trace_log import TraceLog

SOURCE = """\
__global__ void flip(float* out, const float* in) {
    __shared__ float tile[16][16];
    int x = threadIdx.x, y = threadIdx.y, top = blockIdx.x * 16;
    tile[y][x] = in[(top + y) * 16 + x];
    __syncthreads();
    out[(top + y) * 16 + x] = tile[x][y];
}
__global__ void put(int* out, const int* at) { out[at[threadIdx.x]] = threadIdx.x; }
__global__ void idle(float* unused, int n) {}
template <class T> __global__ void strided(T* out, const T* in, int stride, int share, int lanes) {
    __shared__ T tile[1024];
    int i = threadIdx.x / share * stride;
    if (threadIdx.x < lanes) tile[i] = in[i];
    __syncthreads();
    if (threadIdx.x < lanes) out[i] = tile[i];
}
__global__ void prefetch(float* out, const float* in) {
    __shared__ float tile[32];
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.wait_all;"
                 :: "r"((unsigned)__cvta_generic_to_shared(tile + threadIdx.x)), "l"(in + threadIdx.x) : "memory");
    out[threadIdx.x] = tile[threadIdx.x];
}
"""


@pytest.fixture(scope="module")
def module():
    return wb.compile(SOURCE)


@pytest.fixture(scope="module")
def flip(module):
    return module.flip[2, (16, 16)].trace(np.zeros((32, 16), np.float32), np.ones((32, 16), np.float32))


def test_arrays_have_their_shapes_and_each_colouring(flip):
    picture = flip._picture()
    assert [grid(picture, name).shape for name in ("out", "in", "tile")] == [(32, 16), (32, 16), (16, 16)]
    cells, fills = np.arange(512), grid(picture, "out").fills
    expected = {"block": cells // 256, "warp": cells % 256 // 32, "lane": cells % 32, "count": cells * 0 + 1}
    for name, values in expected.items():
        assert fills[name].values.tolist() == values.tolist()
    assert (fills["order"].values.min(), fills["order"].values.max()) == (0, 100)
    assert set(grid(picture, "tile").fills["count"].values) == {2} and fills["count"].high == 2


def test_the_gutter_has_the_counters_and_the_source_is_the_kernels(flip):
    lines = {line.number: line for panel in panels(flip._picture()) if isinstance(panel, Code) for line in panel.lines}
    assert lines[4].gutter == "ld 4 sectors\nst 1 wf" and lines[4].tone == "plain"
    assert lines[6].gutter == "st 4 sectors\nld 8 wf" and lines[6].tone == "warning"
    assert sorted(lines) == [1, 2, 3, 4, 5, 6, 7]


def test_filters_combine(flip):
    picture = click(change(flip._picture(), block=1), "Threads", 37)
    assert [lit(picture, name) for name in ("in", "tile", "out")] == [[293], [37, 82], [293]]
    for narrower in (change(picture, line=6), change(picture, phase=1)):
        assert [lit(narrower, name) for name in ("in", "tile", "out")] == [[], [82], [293]]
    assert lit(change(picture, direction="writes"), "tile") == [37]
    assert lit(change(picture, block=0), "in") == [37]
    assert lit(click(picture, "Threads", 37), "in") == list(range(256, 512))


def test_an_element_leads_to_its_thread_its_request_and_its_inputs(flip):
    picture = click(flip._picture(), "out", 300)
    assert lit(picture, "in") == [256 + 12 * 16 + 2] and lit(picture, "out") == [300]
    assert picture.side[0].title.startswith("out[18, 12] is 1, written by thread (12, 2) of block 1 on line 6")
    assert lit(click(picture, "in", 300), "out") == [300]
    assert grid(picture, "Line").title == "Line 6: warp 1 of block 1 writes out"
    buttons = {control.label: control.sets for control in picture.controls if isinstance(control, Button)}
    assert grid(change(picture, **buttons["previous request"]), "Line").title.endswith("reads tile")


def test_values_are_offered_and_a_phase_shows_what_shared_memory_holds(module):
    x = np.arange(512, dtype=np.float32).reshape(32, 16)
    picture = module.flip[2, (16, 16)].trace(np.zeros_like(x), x)._picture()
    assert grid(picture, "tile").label["lane"] == "L{lane}"
    at_phase = change(picture, block=1, phase=0)
    tile = grid(at_phase, "tile")
    assert tile.label == "{value}" != grid(at_phase, "in").label and tile.caption == "values at the end of phase 0"
    assert (tile.fields["value"] == x[16:]).all()
    values = change(click(picture, "out", 1), labels="values")
    assert values.fill == "value" and grid(values, "out").fills["value"].values[1] == 16
    assert lit(values, "in") == [16]


def test_a_block_past_the_end_of_the_log_is_replayed(module):
    blocks = 1500
    x = np.arange(blocks * 256, dtype=np.float32).reshape(-1, 16)
    trace = module.flip[blocks, (16, 16)].trace(np.zeros_like(x), x)
    assert not trace.log_complete
    picture = click(trace._picture(), "out", x.size - 2)
    assert grid(picture, "Line").title == f"Line 6: warp 7 of block {blocks - 1} writes out"
    assert lit(picture, "in") == [x.size - 17]
    assert grid(picture, "in").details.otherwise == "no access was logged"
    assert grid(change(picture, block=blocks - 2, followed=None), "out").fields["block"][-300] == blocks - 2


def test_the_first_request_is_the_most_wasteful(flip):
    banks = grid(flip._picture(), "8 wavefronts, where 1 would do")
    assert banks.fields["lane"].reshape(8, 32)[:, 0].tolist() == list(range(0, 16, 2))


@pytest.mark.parametrize("dtype, name", [("u1", "unsigned char"), ("f4", "float"), ("f8", "double"), ("4f4", "float4")])
def test_requests_cost_what_the_counters_say(module, dtype, name):
    kernel, data = module.strided.specialize(name), np.zeros(1024, dtype)
    for stride, share, lanes in [(1, 1, 32), (2, 1, 32), (32, 1, 32), (33, 1, 20), (1, 2, 32), (0, 1, 32), (8, 4, 32)]:
        trace = kernel[1, 32].trace(data.copy(), data, stride, share, lanes)
        drawn = dict.fromkeys(["global_load", "global_store", "shared_load", "shared_store"], 0)
        for array in TraceLog(trace).arrays.values():
            for number in np.unique(array["request"]):
                request = Request(array, int(number))
                drawn[f"{array.space}_{'store' if request.write else 'load'}"] += request.placement.cost
        counted = {kind: trace.counters[kind + ("_sectors" if "global" in kind else "_wavefronts")] for kind in drawn}
        assert drawn == counted, (stride, share, lanes)


@pytest.mark.parametrize("targets, kind, element", [([1, 7000, 7000], "race", 7000), ([9005], "out-of-bounds", 8999)])
def test_a_finding_goes_to_its_element(module, targets, kind, element):
    trace = module.put[1, len(targets)].trace(np.zeros(9000, np.int32), np.array(targets, np.int32))
    picture = trace._picture()
    assert trace.findings[0].kind == kind and picture.notes[0].text == trace.findings[0].message
    after = grid(change(picture, **picture.notes[0].sets), "out")
    assert after.focus == element == after.boxes[0].row * after.plane[1] + after.boxes[0].col


def test_lanes_out_of_bounds_are_not_called_switched_off(module):
    picture = module.put[1, 4].trace(np.zeros(8, np.int32), np.array([0, 8, 2, -1], np.int32))._picture()
    marks = {mark.name: np.flatnonzero(mark.where).tolist() for mark in grid(click(picture, "out", 0), "Line").marks}
    assert marks == {"out of bounds": [1, 3], "in another array": [], "lane switched off": list(range(4, 32))}


def test_a_huge_array_is_drawn_around_its_accesses(module, monkeypatch):
    monkeypatch.setattr(trace_log, "MAX_CELLS", 1000)
    picture = module.put[1, 2].trace(np.zeros((90, 100), np.int32), np.array([4210, 4321], np.int32))._picture()
    panel = grid(picture, "out")
    assert panel.shape == (10, 100) and panel.index(panel.focus) == [42, 10]
    assert any("too large to draw whole" in note.text for note in picture.notes)
    assert click(picture, "out", 321).state["followed"] == 1


def test_asynchronous_copies_are_shown(module):
    picture = module.prefetch[1, 32].trace(np.zeros(32, np.float32), np.ones(32, np.float32))._picture()
    uses = [USES[grid(picture, name).fills["use"].values[0]] for name in ("in", "tile", "out")]
    assert picture.fill == "use" and [use.split(" (")[0] for use in uses] == ["copied from", "copied to", "written"]
    assert lit(click(picture, "tile", 3), "in") == [3]


@pytest.mark.parametrize("argument", [np.zeros(5, np.float32), np.zeros(0, np.float32), np.zeros((), np.float32), None])
def test_a_kernel_that_touches_nothing_still_draws(module, argument):
    trace = module.idle[1, 1].trace(argument, 0)
    assert trace._repr_mimebundle_()["image/png"].startswith(b"\x89PNG")
    assert click(trace._picture(), "Threads", 0).state["followed"] == 0


def test_show_draws_one_array_and_names_the_others(flip):
    view = flip.show("tile")
    assert repr(view) == "tile in flip: 16 x 16 in shared memory, 512 reads and 512 writes logged"
    assert [panel.title[:4] for panel in panels(view._picture()) if getattr(panel, "click", "") == "element"] == [
        "tile"
    ]
    assert view.figure().axes
    with pytest.raises(wb.ArgumentError, match="no array named 'tiel'.*'tile'"):
        flip.show("tiel")
    with pytest.raises(wb.ArgumentError, match="by its name"):
        flip.show(np.zeros(3))


@pytest.mark.parametrize("case_name", ["tma_load_2d", "tma_swizzle_128", "wgmma_tma_swizzle_128"])
def test_tma_boxes_are_outlined(case_name):
    path = Path(__file__).parents[1] / f"cases/hopper/{case_name}.py"
    case = runpy.run_path(str(path))
    launch, arguments, _ = run_cases.prepare(path, case)
    name, described = next(item for item in case["args"](np.random.default_rng(0)).items() if isinstance(item[1], dict))
    picture = launch.trace(*arguments)._picture()
    boxes = grid(picture, name).boxes
    assert len(boxes) == np.prod(case["GRID"]) and {(box.rows, box.cols) for box in boxes} == {tuple(described["box"])}
    assert len(grid(change(picture, block=0), name).boxes) == 1
    assert any("async copy" in line.gutter for line in picture.side[0].lines)


def test_sectors_are_counted_from_the_arrays_start_whichever_field_is_read():
    source = (
        "struct Big { float a[12], z[4]; }; __global__ void k(float* y, const Big* b) { *y = b[threadIdx.x].z[0]; }"
    )
    trace = wb.compile(source).k[1, 2].trace(np.zeros(1, np.float32), np.zeros((2, 16), np.float32))
    assert grid(trace._picture(), "2 sectors").column_names == ["1", "3"]
