"""From a picture model to a scene, a figure, a file and a notebook's output."""

import base64
import io
import json
import struct
import subprocess
import sys
import zlib
from unittest.mock import Mock

import matplotlib
import numpy as np
import pytest
from ipywidgets import embed, widget_serialization
from matplotlib.text import Text
from PIL import Image

import workbench as wb
from workbench.display import Displayable
from workbench.views import geometry, widget, wire
from workbench.views.colours import category_palette
from workbench.views.export import PAYLOAD_BYTES, WIDGET_VIEW
from workbench.views.model import (
    Bar,
    Bars,
    Box,
    Categories,
    Code,
    Grid,
    Line,
    Mark,
    Note,
    Picture,
    Scale,
    Slider,
    Tiling,
    literal,
)
from workbench.views.scene import compose
from workbench.views.templates import label_lines, short_number

AWKWARD = r"<script>$x$ $\nonsense{$"


class Shown(Displayable):
    def __init__(self, picture):
        self.picture = picture

    def _picture(self):
        return self.picture

    def __repr__(self):
        return "the text form"


def grid_of(values, fill=Scale, **options):
    return Grid("g", values.shape, {"v": fill(values, "v")}, {"v": values}, **{"label": "{v}", **options})


def scene_of(*grids):
    return compose(Picture("title", [grids]))


def widget_of(bundle):
    return widget_serialization["from_json"](f"IPY_MODEL_{bundle[WIDGET_VIEW]['model_id']}", None)


def saved_size(bundle):
    """The bytes that an output adds to a notebook that also saves widget state."""
    output = {**bundle, "image/png": base64.b64encode(bundle["image/png"]).decode()}
    return len(json.dumps([output, embed.dependency_state(widget_of(bundle), drop_defaults=False)], indent=1))


def unpack(packed):
    data = zlib.decompress(packed, -zlib.MAX_WBITS)
    start = 4 + struct.unpack_from("<I", data)[0]

    def revive(value):
        is_array = "dtype" in value
        return np.frombuffer(data, value["dtype"], value["length"], start + value["offset"]) if is_array else value

    return json.loads(data[4:start], object_hook=revive)


def ask(live, **request):
    replies = []
    live.send = lambda reply, buffers=(): replies.append(unpack(buffers[0]) if buffers else reply["error"])
    live._handle_custom_msg(request, [])
    return replies[0]


def test_an_output_holds_text_a_png_and_a_widget():
    shown = Shown(Picture("title", [[grid_of(np.arange(6).reshape(2, 3))]]))
    bundle = shown._repr_mimebundle_()
    assert bundle["text/plain"] == "the text form"
    assert Image.open(io.BytesIO(bundle["image/png"])).convert("RGB").getpixel((0, 0)) == (255, 255, 255)
    assert unpack(widget_of(bundle).packed)["rows"][0][0]["fields"]["v"]["values"].tolist() == list(range(6))
    assert set(shown._repr_mimebundle_(include={"text/plain"})) == {"text/plain"}
    assert set(shown._repr_mimebundle_(exclude={WIDGET_VIEW})) == {"text/plain", "image/png"}


def test_on_colab_an_output_names_the_manager_of_custom_widgets(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab.output", Mock(_widgets=Mock(_installed_url="manager.js")))
    bundle, metadata = Shown(Picture("title", [[grid_of(np.ones((2, 3)))]]))._repr_mimebundle_()
    assert "image/png" in bundle
    assert metadata[WIDGET_VIEW]["colab"]["custom_widget_manager"] == {"url": "manager.js"}


def test_an_object_with_nothing_to_draw_shows_its_text():
    assert Shown(None)._repr_mimebundle_() == {"text/plain": "the text form"}
    with pytest.raises(ValueError, match="nothing to draw"):
        Shown(None).figure()


def test_the_figure_has_each_cell_in_its_colour():
    values = np.array([[0, 1], [33, -1]])
    figure = Shown(Picture("", [[grid_of(values, Categories)]])).figure()
    drawn = ["#" + bytes(pixel).hex() for pixel in np.asarray(figure.axes[0].images[0].get_array()).reshape(4, 3)]
    assert drawn == [category_palette()[0], category_palette()[1], category_palette()[1], "#eceff2"]
    assert len(set(category_palette())) == 32


def test_text_stays_text_whatever_the_user_has_set(tmp_path):
    grid = Grid(
        AWKWARD,
        (1, 1),
        {AWKWARD: Categories(np.zeros(1), AWKWARD, [AWKWARD])},
        label=literal(AWKWARD),
        marks=[Mark(np.ones(1), AWKWARD)],
    )
    panels = [grid, Code(AWKWARD, [Line(1, AWKWARD + " // 行\0", AWKWARD)]), Bars(AWKWARD, [Bar(AWKWARD, 1, AWKWARD)])]
    shown = Shown(Picture(AWKWARD, [[panel] for panel in panels], [Note(AWKWARD)]))
    with matplotlib.rc_context({"text.usetex": True, "svg.fonttype": "none", "figure.autolayout": True}):
        before = dict(matplotlib.rcParams.copy())
        texts = [text for text in shown.figure().findobj(Text) if "script" in text.get_text()]
        shown.save(tmp_path / "picture.svg")
        assert dict(matplotlib.rcParams.copy()) == before
    assert len(texts) >= 10 and not any(text.get_parse_math() or text.get_usetex() for text in texts)
    svg = (tmp_path / "picture.svg").read_text(encoding="utf-8")
    assert "<script>" not in svg and svg.count(r"&lt;script&gt;$x$ $\nonsense{$") > len(texts)


def test_an_output_needs_no_matplotlib_and_a_figure_no_pyplot():
    script = (
        "import sys, workbench as wb; layout = wb.layout('(4,8):(8,1)');"
        "layout._repr_mimebundle_(); assert 'matplotlib' not in sys.modules;"
        "layout.figure(); assert 'matplotlib.pyplot' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_an_outputs_png_looks_like_the_figure():
    values = np.arange(24).reshape(4, 6)
    grid = grid_of(values, marks=[Mark(values == 3, "odd one")], tilings=[Tiling(2, 3)], boxes=[Box(1, 1, strong=True)])
    shown = Shown(Picture("A title", [[grid]], [Note("A note // 行", "warning")]))
    pngs = shown._repr_mimebundle_(include={"image/png"})["image/png"], shown.figure()._repr_png_()
    painted, drawn = (np.asarray(Image.open(io.BytesIO(png)).convert("RGB").reduce(10), int) for png in pngs)
    assert np.abs(painted - drawn).max() < 64 < np.ptp(drawn)


@pytest.mark.parametrize("name, start", [("a b.png", b"\x89PNG"), ("a.PDF", b"%PDF"), ("~a.svg", b"<?xml")])
def test_save_follows_the_suffix(tmp_path, monkeypatch, name, start):
    monkeypatch.chdir(tmp_path)
    Shown(Picture("title", [[grid_of(np.arange(4))]])).save(name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_save_refuses_an_unknown_suffix_and_keeps_the_file(tmp_path):
    (tmp_path / "kernel.cu").write_text("mine")
    with pytest.raises(ValueError, match=r"ends in \.png, \.svg or \.pdf"):
        Shown(Picture("title", [[grid_of(np.arange(4))]])).save(tmp_path / "kernel.cu")
    assert (tmp_path / "kernel.cu").read_text() == "mine"


@pytest.mark.parametrize("side, panels", [(70, 3), (100, 1), (1024, 3), (300, 12)])
def test_noise_adds_under_300_kb_to_a_notebook_with_widget_state(side, panels):
    random = np.random.default_rng(0)
    grids = [grid_of(random.random((side, side)), label="") for _ in range(panels)]
    rows = [grids[at : at + 3] for at in range(0, panels, 3)]
    assert saved_size(Shown(Picture("noise", rows))._repr_mimebundle_()) < 295_000


def test_the_widgets_code_leaves_room_for_two_payloads():
    code = len(json.dumps(widget.PictureWidget._esm + widget.PictureWidget._css))
    assert code + 2 * PAYLOAD_BYTES * 4 / 3 < 285_000


@pytest.mark.parametrize(
    "shape",
    [(0,), (1,), (33,), (100_000,), (0, 3), (1, 5000), (5000, 1), (3, 700), (64, 64), (5, 6, 7), (2, 3, 40, 50)],
)
def test_any_shape_fits_the_notebook_in_cells_that_can_be_pointed_at(shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    for count, width in [(1, geometry.WIDTH), (3, geometry.WIDTH), (3, 380)]:
        scene = compose(Picture("", [[grid_of(values, focus=max(0, values.size - 1))] * count]), width)
        assert len(scene.grids) == count
        for row in scene.rows:
            assert sum(panel.width for panel in row) + geometry.GAP * (len(row) - 1) <= width
        for panel in scene.grids:
            detail, (top, left) = panel.frames.detail, panel.corner
            assert min(detail.width / detail.cols, detail.height / detail.rows) >= geometry.SMALLEST_CELL
            assert detail.height <= geometry.MAX_HEIGHT
            row, col = divmod(panel.grid.focus, panel.grid.plane[1])
            assert top <= row < top + detail.rows and left <= col < left + detail.cols
    assert Shown(Picture("", [[grid_of(values)]])).figure()._repr_png_().startswith(b"\x89PNG")


def test_an_overview_loses_no_lone_mark_error_or_access():
    lone = np.zeros((1024, 1024), bool)
    lone[333, 777] = True
    fills = {"heat": Scale(lone * 1.0, "", ramp="heat"), "sparse": Categories(np.where(lone, 5, -1), "")}
    panel = scene_of(Grid("", lone.shape, fills, marks=[Mark(lone, "wrong")], lit=lone)).grids[0]
    assert panel.marks.merged.size < lone.size // 10
    for layer in (panel.marks, panel.lit, *(colouring.layer for colouring in panel.colourings.values())):
        assert np.count_nonzero(layer.merged == layer.cells[333, 777]) == 1


def test_the_zooms_outline_leaves_a_small_tile_in_a_corner_visible():
    heat = np.zeros((1024, 1024))
    heat[-10:, -10:] = 1
    grid = Grid("", heat.shape, {"": Scale(heat, "", ramp="heat")}, {"v": heat}, "{v}.000", focus=heat.size - 1)
    figure = Shown(Picture("", [[grid] * 3])).figure()
    overview = figure.axes[0].images[0]
    _, right, bottom, _ = overview.get_extent()
    x, y = figure.axes[0].transData.transform((right - 1, bottom - 1))
    pixels = np.asarray(Image.open(io.BytesIO(figure._repr_png_())).convert("RGB"))
    assert pixels[int(len(pixels) - y), int(x)].tolist() == overview.get_array()[-1, -1].tolist()


def test_scales_cope_with_extremes():
    values = np.array([np.nan, np.inf, -1.7e308, 0, 1.7e308])
    assert scene_of(grid_of(values)).grids[0].colouring("v").layer.cells.tolist() == [[0, 0, 1, 33, 64]]
    assert scene_of(grid_of(np.full(3, np.nan))).legends["v"] == []
    assert [swatch.text for swatch in scene_of(grid_of(np.full(3, 2.5))).legends["v"][0].swatches] == ["2.5"]


def test_panels_share_one_legend_for_one_meaning():
    unused = Mark(np.zeros(2), "never marked")
    scene = scene_of(grid_of(np.array([0, 2]), Categories, marks=[unused]), grid_of(np.array([2, 7]), Categories))
    assert [[swatch.text for swatch in legend.swatches] for legend in scene.legends["v"]] == [["0", "2", "7"]]
    assert "repeat every 32" in scene_of(grid_of(np.arange(99) * 1000, Categories)).legends["v"][0].title


def test_inner_tiles_start_afresh_in_each_outer_tile():
    inner, outer = scene_of(grid_of(np.zeros((4, 12)), tilings=[Tiling(4, 5), Tiling(2, 2)])).grids[0].rules
    assert outer.cols.tolist() == [5, 10] and inner.cols.tolist() == [2, 4, 5, 7, 9, 10]
    assert outer.weight > inner.weight


def test_cells_that_are_not_sized_for_labels_have_all_or_none():
    short, long = (grid_of(np.arange(80)[None] * factor % 100_000, zoom_for_labels=False) for factor in (1, 99))
    assert [scene_of(grid).grids[0].colouring("v").label for grid in (short, long)] == ["{v}", ""]


def test_labels_fill_in_fields_and_drop_masked_lines():
    values = np.ma.masked_equal(np.arange(24).reshape(2, 3, 4), 5)
    grid = grid_of(values, origin=(10, 0, 0))
    fields = scene_of(grid).grids[0].fields
    assert label_lines("{{{v}}}\n{v}", fields, 4, 1) == ["{17}", "17"]
    assert label_lines("kept\n{v}", fields, 1, 1) == ["kept"]
    assert grid.row_name(4) == "11,1"
    with pytest.raises(KeyError, match="no field 'typo'"):
        scene_of(grid_of(values, hover="{typo}"))


@pytest.mark.parametrize(
    "value, text",
    [(0.0, "0"), (1.2345, "1.23"), (-0.0654, "-0.065"), (1234.5678, "1235"), (3e-7, "3e-7"), (np.nan, "NaN")],
)
def test_short_numbers(value, text):
    assert short_number(value) == text


def test_a_parameter_wraps_and_gaps_are_padding():
    signature = wb.compile("struct Pair { double v[2]; }; __global__ void k(int a, Pair b) {}").k.signature
    panel = compose(signature._picture()).grids[0]
    assert panel.grid.boxes == [Box(0, 0, 1, 4, "a"), Box(0, 4, 1, 4), Box(0, 8, 1, 8, "b.v"), Box(1, 0, 1, 8, "b.v")]
    assert np.flatnonzero(panel.marks.cells).tolist() == [4, 5, 6, 7]


def test_wide_integers_reach_the_browser_exactly():
    values = np.array([-(2**62) - 1, 2**53 + 1])
    assert unpack(wire.pack(scene_of(grid_of(values))))["rows"][0][0]["fields"]["v"]["values"].tolist() == list(values)


def test_a_huge_grid_sends_the_window_that_is_asked_for():
    values = np.arange(2048 * 2048, dtype=np.int32).reshape(2048, 2048)
    live = widget_of(Shown(Picture("", [[grid_of(values)]]))._repr_mimebundle_())
    assert not live.packed and live.poster.startswith(b"\x89PNG")
    sent = ask(live, centres={"2048x2048": 2000 * 2048 + 700})["rows"][0][0]
    top, left, rows, cols = sent["window"]
    assert top <= 2000 < top + rows and left <= 700 < left + cols and rows * cols <= wire.WINDOW_CELLS
    assert np.array_equal(sent["fields"]["v"]["values"], values[top : top + rows, left : left + cols].ravel())


def sized(size=2):
    if size > 3:
        raise ValueError("too many")
    return Picture(
        f"{size}", [[grid_of(np.arange(size))]], controls=[Slider("size", "", range(9), size)], rebuild=sized
    )


def test_a_failed_rebuild_is_reported_and_keeps_the_picture():
    live = widget_of(Shown(sized())._repr_mimebundle_())
    assert ask(live, values={"size": 3})["values"] == {"size": 3}
    assert ask(live, values={"size": 4}) == "too many"
    assert ask(live)["title"] == "3"


def test_old_pictures_let_go_of_their_data(monkeypatch):
    monkeypatch.setattr(widget, "MAX_LIVE_CELLS", 3)
    oldest, _, newest = (widget_of(Shown(sized())._repr_mimebundle_()) for _ in range(3))
    assert ask(oldest, values={"size": 3}) == widget.EXPIRED
    assert ask(newest, values={"size": 3})["title"] == "3"
    monkeypatch.setattr(widget, "MAX_LIVE_PICTURES", 1)
    Shown(sized())._repr_mimebundle_()
    assert not newest.packed and ask(newest) == widget.EXPIRED
