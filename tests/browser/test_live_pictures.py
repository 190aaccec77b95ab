"""Hover, click and slide in each picture, in real JupyterLab. Every test also fails on a console error."""

import json
import re

from playwright.sync_api import expect

from workbench.views.colours import category_palette

PALETTE = category_palette()


def test_layout_hover_and_colour_switch_need_no_kernel(lab):
    picture = lab.show('wb.layout("(4,(2,2)):(2,(1,8))")')
    grid, sent = picture.grid(0), len(lab.widget_messages)
    expect(grid.hover(2, 3)).to_contain_text("(2,(1,1)): 2*2 + 1*1 + 1*8 = 13")
    by_offset = grid.colour(2, 3)
    picture.button("bank").click()
    expect(picture.part("legends")).to_contain_text("bank")
    assert grid.colour(2, 3) == PALETTE[13] != by_offset
    expect(picture.tooltip).to_have_count(0)
    assert len(lab.widget_messages) == sent


def test_two_layouts_are_linked(lab):
    picture = lab.show('wb.layout("(8,8):(8,1)", "Sw<3,0,3> o _0 o (_8,_8):(_8,_1)")')
    expect(picture.grid(1).hover(1, 0)).to_contain_text("Sw<3,0,3> gives 9")
    picture.grid(0).expect_lit(1)
    picture.part("title").hover()
    picture.grid(0).expect_lit(0)


def test_mma_has_a_left_of_c_and_b_above_and_lights_a_thread(lab):
    picture = lab.show('wb.layout("SM80_16x8x16_F32F16F16F32_TN")')
    expect(picture.grid("A").hover(1, 2)).to_contain_text("thread 5, value 0")
    for name, count in {"A": 8, "B": 4, "C": 4}.items():
        picture.grid(name).expect_lit(count)
    a, b, c = (picture.grid(name).node.locator(".wb-cells").bounding_box() for name in "ABC")
    assert a["y"] == c["y"] and a["x"] < c["x"] and b["x"] == c["x"] and b["y"] < c["y"]


def test_zoom_follows_clicks_and_keys_in_the_overview(lab):
    picture = lab.show('wb.layout("(64,64):(64,1)")')
    grid = picture.grid(0)
    grid.click(40, 50, "overview")
    expect(grid.hover(41, 51)).to_contain_text(f"offset {41 * 64 + 51},")
    row, col = grid.corner
    grid.node.locator(".wb-overview").press("ArrowLeft")
    assert grid.corner[0] == row and grid.corner[1] < col


def test_tiles(lab):
    picture = lab.show("wb.tiles((10, 14), (4, 4))")
    expect(picture.grid(0).hover(5, 9)).to_contain_text("4 x 4 tile [1, 2], at [1, 1]")
    picture.grid(0).expect_lit(16)
    expect(picture.grid(0).hover(11, 15)).to_contain_text("past the edge")


def test_thread_map_sliders(lab):
    picture = lab.show("%threads (2, 2), (4, 4)")
    expect(picture.grid(0).hover(5, 6)).to_contain_text("1 * 4 + 2 = 6")
    picture.slide("grid.x")
    expect(picture.part("title")).to_contain_text("3 x 2 blocks")
    expect(picture.grid(0).hover(0, 9)).to_contain_text("of block (2, 0)")


def test_a_dragged_slider_ends_on_its_last_value(lab):
    picture = lab.show("wb.threads(2, 32)")
    slider = picture.control("grid.x").locator("input")
    box = slider.bounding_box()
    slider.hover(position={"x": 5, "y": box["height"] / 2})
    lab.page.mouse.down()
    lab.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=12)
    lab.page.mouse.up()
    value = picture.control("grid.x").locator("output").inner_text()
    assert int(value) > 2
    expect(picture.part("title")).to_have_text(re.compile(f"^{value} blocks"))


def test_thread_map_with_an_index(lab):
    picture = lab.show('wb.threads(3, 64, index="blockIdx.x * blockDim.x + threadIdx.x", shape=250)')
    expect(picture.grid(1).hover(2, 5)).to_contain_text("1 * 64 + 5 = 69")
    picture.grid(0).expect_lit(1)
    expect(picture.part("notes")).to_contain_text("Missed: 58 of 250")
    picture.slide("grid.x")
    expect(picture.part("notes")).to_contain_text("Outside the array: 6 threads")


def test_schedule(lab):
    picture = lab.show('wb.Schedule(i=8, j=8).bind({"i": "threadIdx.x", "j": "threadIdx.y"})')
    expect(picture.grid(0).hover(3, 5)).to_contain_text("thread (3, 5) of block 0, warp 1, lane 11")
    picture.grid(0).expect_lit(32)
    picture.button("lane").click()
    expect(picture.part("legends")).to_contain_text("lane")


def test_large_comparison_zooms_together_hovers_alone_and_saves_small(lab):
    picture = lab.show(
        "expected = np.random.default_rng(0).random((1024, 1024), np.float32)\n"
        "expected[700, 900] = 0.1\nactual = expected.copy()\nactual[700, 900] = np.nan\n"
        "wb.compare(actual, expected)"
    )
    sent = len(lab.widget_messages)
    expect(picture.grid(0).hover(700, 900)).to_contain_text("actual NaN, expected 0.1,")
    picture.grid(1).click(100, 200, "overview")
    corners = {picture.grid(number).corner for number in range(3)}
    assert len(corners) == 1
    row, col = corners.pop()
    assert abs(row - 100) < 16 and abs(col - 200) < 16
    expect(picture.grid(2).hover(row, col)).to_contain_text(f"[{row}][{col}]")
    assert len(lab.widget_messages) == sent

    lab.command("docmanager:save")
    notebook = json.loads(lab.path.read_text(encoding="utf-8"))
    assert "image/png" in notebook["cells"][0]["outputs"][-1]["data"] and lab.path.stat().st_size < 150_000


def test_a_picture_is_still_live_after_reloading_the_page(lab):
    picture = lab.show("wb.threads((2, 2), (4, 4))")
    lab.reload()
    expect(picture.root).to_have_attribute("data-scenes", "1")
    lab.forgive("model not found")  # at the first try, on a busy machine
    picture.slide("grid.x")
    expect(picture.part("title")).to_contain_text("3 x 2 blocks")


def test_a_huge_grid_fetches_the_part_that_is_zoomed_on(lab):
    picture = lab.show(
        "from workbench.display import Displayable\nfrom workbench.views.model import *\n"
        "class Huge(Displayable):\n"
        "    def _picture(self):\n"
        "        rows = np.arange(2048)[:, None]\n"
        "        grid = Grid('', (2048, 2048), {'': Scale(rows, '')}, {'r': rows}, hover='in row {r}.')\n"
        "        return Picture('', [[grid]])\n"
        "Huge()"
    )
    grid = picture.grid(0)
    with picture.rebuilding():
        grid.click(1800, 1800, "overview")
    row, col = grid.corner
    assert row > 1700
    expect(grid.hover(row, col)).to_have_text(f"in row {row}.")


def test_tensor_map_click(lab):
    picture = lab.show("wb.tensor_map(np.zeros((32, 64), np.float32), (8, 32), swizzle=128)")
    picture.grid(0).select(17, 5)
    expect(picture.part("notes")).to_contain_text("starts at [16][0]")
    expect(picture.grid(1).hover(1, 0)).to_contain_text("[17][4]")


def test_bars_and_a_failed_rebuild(lab):
    picture = lab.show(
        "from workbench.display import Displayable\nfrom workbench.views.model import *\n"
        "class Chart(Displayable):\n"
        "    def _picture(self):\n"
        "        bars = Bars('', [Bar('slow', 4, '4 ms', hover='<b>naive</b>'), Bar('fast', 1, '1 ms')])\n"
        "        return Picture('', [[bars]], controls=[Slider('n', 'n', [1, 0], 1)], rebuild=lambda n: 1 / n)\n"
        "Chart()"
    )
    slow, fast = (bar.bounding_box()["width"] for bar in picture.part("bar").all())
    assert round(slow / fast) == 4
    picture.part("bar").first.hover()
    expect(picture.tooltip).to_have_text("<b>naive</b>")
    picture.control("n").locator("input").press("ArrowRight")
    expect(picture.part("status")).to_have_text("division by zero")
    expect(picture.control("n").locator("output")).to_have_text("1")


def test_parameter_bytes(lab):
    lab.run("%%cuda\n__global__ void padded(char flag, double* x) {}")
    picture = lab.show("padded.signature")
    expect(picture.grid(0).hover(0, 3)).to_contain_text("padding")
    expect(picture.grid(0).hover(0, 9)).to_contain_text("double*")


def test_canvases_follow_the_theme(lab):
    grid = lab.show("wb.tiles((3, 3), (4, 4))").grid(0)
    assert grid.colour(3, 3) == "#eceff2"
    lab.set_theme("Dark")
    assert grid.colour(3, 3) == "#262a2f"
    lab.set_theme("Light")
    assert grid.colour(3, 3) == "#eceff2"


def test_cuda_cells_are_highlighted_as_cpp_and_numbered(lab):
    def colour_of(text):
        token = lab.page.locator(".jp-Cell .cm-line span").get_by_text(text, exact=True).first
        expect(token).to_be_visible()
        return token.evaluate("token => getComputedStyle(token).color")

    lab.type("return 1 # remark")
    keyword, comment = colour_of("return"), colour_of("# remark")
    lab.type("%%cuda\nstruct S {}; // it's C++\nstatic int f() { return 1; }")
    assert colour_of("struct") == keyword and colour_of("// it's C++") == comment
    expect(lab.page.locator(".jp-Cell .cm-lineNumbers")).to_contain_text("123")
    lab.type("def f(): pass # Python again")
    assert colour_of("def") == keyword and colour_of("# Python again") == comment


def test_tuning_chart(lab):
    lab.run("%%cuda\n__global__ void ones(float* y) { y[blockIdx.x * blockDim.x + threadIdx.x] = 1; }")
    picture = lab.show(
        "wb.tune(ones, {'BLOCK': [4, 32]}, launch=lambda BLOCK: (2**16 // BLOCK, BLOCK),\n"
        "        args=(np.zeros(2**16, np.float32),), expected={'y': np.ones(2**16, np.float32)})"
    )
    best, worst = picture.part("bar").all()
    assert best.bounding_box()["width"] < worst.bounding_box()["width"]
    best.hover()
    expect(picture.tooltip).to_contain_text("BLOCK=32")


def test_a_progress_bar_shows_while_it_runs_and_then_goes(lab):
    lab.run("from workbench.api.progress import progress_bar\nbar = progress_bar(total=4)")
    outputs = lab.page.locator(".jp-OutputArea").first
    expect(outputs).to_contain_text("0/4")
    lab.run("progress_bar(total=4).close()\nprint('done')")
    expect(outputs).to_have_text("done")
