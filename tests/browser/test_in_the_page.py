"""A picture among its surroundings: the keyboard, a narrow window, a saved notebook and an exported one."""

import json
import subprocess
import sys

import nbformat
import pytest
from playwright.sync_api import expect

from .jupyter_lab import FIRST_CELL, NOTEBOOK

WRONG_CORNER = "b = np.ones((2000, 2000), np.float32)\na = b.copy()\na[1990:, 1990:] = 0\nwb.compare(a, b)"
CHART = """from workbench.display import Displayable
from workbench.views.model import Bar, Bars, Picture
class Chart(Displayable):
    def _picture(self):
        bars = [Bar(f"version {n}", n, "0.25 ms   2.00x   3,100 GB/s   75%") for n in (1, 3)]
        return Picture("", [[Bars("", bars, "GB/s", ("copy bandwidth", 4))]])
Chart()"""


def overlap(a, b):
    return all(a[at] < b[at] + b[size] and b[at] < a[at] + a[size] for at, size in (("x", "width"), ("y", "height")))


def test_the_notebook_gets_the_keys_that_a_picture_does_not_use(lab):
    picture = lab.show("wb.threads(3, 33)")
    picture.slide("grid.x")
    expect(picture.control("grid.x").locator("input")).to_be_focused()
    lab.page.keyboard.press("Control+s")
    lab.page.wait_for_function(f"!{NOTEBOOK}.context.model.dirty")
    assert "wb.threads(3, 33)" in lab.path.read_text(encoding="utf-8")
    lab.page.keyboard.press("Tab")
    expect(picture.control("block.x").locator("input")).to_be_focused()

    lab.page.evaluate("addEventListener('keydown', (event) => { window.lastKey = event }, true)")
    lab.page.keyboard.press("Control+c")
    assert lab.page.evaluate("[lastKey.key, lastKey.defaultPrevented]") == ["c", False]

    picture.button("lane").click()
    expect(picture.button("lane")).to_be_focused()
    lab.page.keyboard.press("Shift+Enter")
    expect(picture.part("title")).to_contain_text("3 blocks")  # the cell ran again
    expect(lab.page.locator(".jp-Cell")).to_have_count(2)
    lab.command("notebook:delete-cell")


@pytest.mark.parametrize(
    "source, stacked", [('wb.layout("SM80_16x8x16_F32F16F16F32_TN")', "AC"), (WRONG_CORNER, ("actual", "error"))]
)
def test_a_narrow_window_stacks_panels_at_full_size(lab, source, stacked):
    with lab.narrow():
        picture = lab.show(source)
        whole = picture.root.bounding_box()
        for frame in picture.part("frame").all():
            drawn = frame.locator(".wb-cells").bounding_box()
            assert drawn["width"] == json.loads(frame.get_attribute("data-geometry"))["size"][0]
            assert drawn["x"] + drawn["width"] <= whole["x"] + whole["width"] < 800
        upper, lower = (picture.grid(name).node.bounding_box() for name in stacked)
        assert upper["y"] + upper["height"] <= lower["y"]


def test_a_cropped_comparison_keeps_its_indices_and_its_tooltip_stays_in_the_window(lab):
    picture = lab.show(WRONG_CORNER)
    grid = picture.grid("error")
    expect(grid.hover(1014, 1014)).to_contain_text("[1990][1990]: actual 0, expected 1")
    with lab.narrow():
        picture.wait_for_layout()
        picture.part("title").evaluate("(title) => title.scrollIntoView()")
        tooltip = grid.hover(*grid.corner)
        tooltip.evaluate("(node) => node.append('_'.repeat(300))")
        assert tooltip.evaluate("(node) => node.scrollWidth <= node.clientWidth")
        box = grid.hover(grid.corner[0], grid.corner[1] + 3).bounding_box()
        assert box["x"] >= 0 and box["x"] + box["width"] <= 800


def test_a_charts_reference_is_named_clear_of_its_figures(lab):
    picture = lab.show(CHART)
    name = picture.root.get_by_text("copy bandwidth").bounding_box()
    assert not any(overlap(name, text.bounding_box()) for text in picture.root.get_by_text("0.25 ms").all())
    with lab.narrow():
        picture.wait_for_layout()
        assert picture.part("bar").last.bounding_box()["width"] > 200


def test_a_reopened_notebook_shows_the_saved_picture_and_text(lab):
    picture = lab.show("wb.compare(np.arange(6.0), np.ones(6))")
    verdict = picture.part("title").inner_text()
    lab.reopen()
    output = lab.page.locator(".jp-OutputArea-output")
    expect(output).to_contain_text(verdict)
    lab.wait_for_errors("model not found", 2)  # in the console, when the manager of widgets gives up
    expect(output).not_to_contain_text("Error")
    assert output.locator("img").evaluate("(image) => image.naturalWidth") > 300
    lab.forgive("model not found")
    lab.run(FIRST_CELL)
    lab.show("wb.threads(1, 32)")
    expect(output.locator("img")).to_have_count(0)


@pytest.mark.slow
def test_an_executed_export_shows_its_pictures_offline(lab, tmp_path):
    cell = nbformat.v4.new_code_cell("import workbench as wb\nwb.compare([1, 2], [1, 3])")
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "report.ipynb")
    command = [sys.executable, "-m", "nbconvert", "--execute", "--to", "html", tmp_path / "report.ipynb"]
    subprocess.run(command, check=True, capture_output=True)
    with lab.page.context.browser.new_context(offline=True, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        image = page.locator(".jp-OutputArea-output img")
        assert image.bounding_box()["width"] > 300
