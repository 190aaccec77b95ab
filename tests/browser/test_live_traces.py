"""The trace view in real JupyterLab."""

import pytest
from playwright.sync_api import expect

from workbench.views.colours import category_palette

KERNELS = """%%cuda
__global__ void flip(float* out, const float* in) {
    __shared__ float tile[16][16];
    int x = threadIdx.x, y = threadIdx.y, top = blockIdx.x * 16;
    tile[y][x] = in[(top + y) * 16 + x];
    __syncthreads();
    out[(top + y) * 16 + x] = tile[x][y];
}
__global__ void clash(int* out) {
    // <script>window.injected = 1</script> <img src=x onerror="window.injected = 1"> $x$
    out[threadIdx.x < 2 ? 9000 : threadIdx.x] = threadIdx.x;
}
__global__ void beyond(int* out) { out[blockIdx.x * 256 + threadIdx.x] = 1; }
"""
FLIP = "flip[2, (16, 16)].trace(np.zeros((32, 16), np.float32), np.arange(512, dtype=np.float32).reshape(32, 16))"
PALETTE = category_palette()


@pytest.fixture(scope="module", autouse=True)
def kernels(shared_lab):
    shared_lab.run(KERNELS)


def line_with(picture, text):
    return picture.part("line").filter(has_text=text)


def test_hover_names_threads_and_lines_with_no_round_trip(lab):
    picture = lab.show(FLIP)
    sent = len(lab.widget_messages)
    tooltip = picture.grid("tile").hover(2, 5)
    expect(tooltip).to_contain_text("written by thread (5, 2) of block 0, phase 0")
    expect(tooltip).to_contain_text("read by thread (2, 5) of block 0, phase 1")
    expect(picture.grid("out").hover(17, 2)).to_contain_text("out[17][2] ends as 289")
    line_with(picture, "= tile[x][y]").hover()
    expect(picture.tooltip).to_contain_text("wavefronts each: 8 (ideal 1)")
    expect(line_with(picture, "= tile[x][y]")).to_contain_text("ld 8 wf")
    assert picture.grid("out").colour(20, 0) == PALETTE[2]
    picture.button("block").click()
    assert picture.grid("out").colour(20, 0) == PALETTE[1]
    assert len(lab.widget_messages) == sent


def test_a_thread_lights_what_it_touched_in_every_array(lab):
    picture = lab.show(FLIP)
    picture.grid("Threads").select(2, 5)
    for name, cell, lit in [("in", (2, 5), True), ("out", (2, 5), True), ("tile", (5, 2), True), ("in", (2, 6), False)]:
        assert (picture.grid(name).colour(*cell) == PALETTE[1]) == lit
    picture.click(picture.button("thread (5, 2) of block 0 ✕"))
    assert picture.grid("in").colour(2, 6) == PALETTE[1]


def test_a_line_filters_and_the_slider_steps_through_phases(lab):
    picture = lab.show(FLIP)

    def lit():
        return [name for name in ("in", "out") if picture.grid(name).colour(0, 0) == PALETTE[0]]

    picture.click(line_with(picture, "tile[y][x] ="))
    assert lit() == ["in"]
    picture.click(line_with(picture, "tile[y][x] ="))
    assert lit() == ["in", "out"]
    picture.slide("phase")
    assert lit() == ["in"]
    picture.control("phase").get_by_title("Play").click()
    expect(picture.control("phase").locator("output")).to_have_text("1")
    expect(picture.root).to_have_attribute("data-scenes", "5")
    assert lit() == ["out"]


def test_a_request_lands_on_banks_or_sectors(lab):
    picture = lab.show(FLIP)
    expect(picture.grid("8 wavefronts").hover(1, 0)).to_contain_text("lane 2: tile[2][0]")
    picture.grid("tile").expect_lit(1)
    picture.grid("in").select(19, 3)
    expect(picture.grid("4 sectors").hover(3, 2)).to_contain_text("lane 19: in[19][3]")
    picture.click(picture.button("next request"))
    expect(picture.grid("Line").node).to_contain_text("warp 1 of block 1 writes tile")


def test_a_finding_jumps_to_its_element_and_source_stays_text(lab):
    picture = lab.show("%trace clash[1, 32](np.zeros(10000, np.int32))")
    expect(picture.part("listing")).to_contain_text('<script>window.injected = 1</script> <img src=x onerror="')
    expect(picture.part("listing")).to_contain_text("$x$")
    assert lab.page.evaluate("window.injected") is None
    picture.click(picture.part("note").filter(has_text="Race"))
    tooltip = picture.grid("out").hover(*divmod(9000, 128))
    expect(tooltip).to_contain_text("out[9000]")
    expect(tooltip).to_contain_text("written by thread 0 of block 0")
    expect(tooltip).to_contain_text("the last by thread 1 of block 0")


def test_a_finding_brings_its_element_and_block_into_view_every_time(lab):
    with lab.narrow():
        picture = lab.show("%trace beyond[40, 256](np.zeros(10000, np.int32))")
        out, finding = picture.grid("out"), picture.part("note").filter(has_text="out[10000]")
        for _ in range(2):
            out.click(3, 3, "overview")
            picture.click(finding)
            expect(out.node.locator(".wb-detail")).to_be_in_viewport(ratio=1)
            expect(out.hover(*divmod(9999, 128))).to_contain_text("out[9999]")
            expect(picture.grid("Threads").node).to_contain_text("Threads of block 39")
        expect(picture.grid("Line").hover(0, 16)).to_contain_text("out of bounds")


def test_one_array(lab):
    picture = lab.show(f"{FLIP}.show('tile')")
    expect(picture.grid("out").node).to_have_count(0)
    picture.slide("block", 2)
    expect(picture.grid("tile").hover(0, 1)).to_contain_text("written by thread (1, 0) of block 1")


def test_a_line_keeps_the_focus_when_it_is_redrawn(lab):
    picture = lab.show(FLIP)
    for selected in (1, 0):
        with picture.rebuilding():
            (line_with(picture, "tile[y][x] =") if selected else lab.page.keyboard).press("Enter")
        expect(picture.part("selected")).to_have_count(selected)
        expect(line_with(picture, "tile[y][x] =")).to_be_focused()


def test_source_stays_beside_the_arrays_in_a_narrow_window(lab):
    size = lab.page.viewport_size
    lab.page.set_viewport_size({**size, "width": 900})
    try:
        picture = lab.show(FLIP)
        source, array = picture.part("code").bounding_box(), picture.grid("out").node.bounding_box()
        assert source["y"] == array["y"] and source["x"] + source["width"] <= array["x"]
        expect(picture.grid("in").hover(31, 15)).to_contain_text("in[31][15]")
    finally:
        lab.page.set_viewport_size(size)
