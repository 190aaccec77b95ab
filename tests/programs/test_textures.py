"""Mistakes with textures and surfaces. What they compute is held to a GPU's output by correct/textures.cu."""

from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.simulator.textures import Texture

SOURCE = Path(__file__).with_name("texture_mistakes.cu")
MISTAKES = {
    "destroyed": ("out-of-bounds", "texture object was never created, or was destroyed"),
    "freed": ("out-of-bounds", "after it was freed"),
    "unfilled": ("uninitialized", "pixels[8]"),
    "elements": ("misaligned", "counts x in bytes"),
    "outside": ("out-of-bounds", "at (32, 0), but its last element is at (28, 1)"),
    "contended": ("race", "pixels[0]"),
    "tall": ("api", "32 x 2 bytes at (0, 1), but pixels has 32 x 2"),
    "handle": ("api", "pixels, which is a handle, and no pointer"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_on_its_line(mistake, on_cpu):
    (finding,), (kind, words) = wb.run(SOURCE, [mistake]).findings, MISTAKES[mistake]
    assert finding.kind == kind and words in finding.message
    assert mistake in SOURCE.read_text().split("\n")[finding.lines[0] - 1].partition("//")[2]


@pytest.mark.parametrize(
    "mistake, words",
    [("count", "covers only 16 bytes"), ("count", "is for tex1Dfetch. tex2D"), ("integers", "gives integers")],
)
def test_what_a_gpu_lets_through_gets_a_note(mistake, words, on_cpu):
    assert any(words in note for note in wb.run(SOURCE, [mistake]).notes)


def test_a_texture_reference_is_explained(on_cpu):
    source = "texture<float, 2> image;\n__global__ void k(float* x) { *x = tex2D(image, 0, 0); }\nint main() {}"
    for build in wb.compile, wb.run:
        with pytest.raises(wb.CompileError, match="CUDA 12 removed texture references"):
            build(source)


def test_a_trace_counts_the_texels_that_are_fetched(on_cpu):
    with wb.tracing() as traces:
        assert not wb.run(SOURCE, ["none"]).findings
    assert traces[1].counters["global_load_sectors"] == 1
    assert traces[0].arrays["pixels"].tolist() == [list(range(8)), [0] * 8]
    assert "a texture or surface, whose texels are not followed" in str(traces[1].why("out", 3))


@pytest.mark.parametrize(
    "shape, at, recorded",
    [
        ((8191, 1, 1), [0.7453939914703369, 0.5], 251),
        ((8193, 1, 1), [0.3999074101448059, 0.5], 15),
        ((65535, 1, 1), [0.9489635825157166, 0.5], 47),
        ((65537, 1, 1), [0.1525067239999771, 0.5], 85),
        ((70001, 37, 1), [0.25, 0.2618773579597473], 207),
    ],
)
def test_a_long_texture_keeps_as_much_of_a_coordinate_as_an_h200(shape, at, recorded):
    def zeros_and_ones(addresses, _):
        return np.float32(addresses // (4 if shape[1] == 1 else texture.pitch) % 2)[:, None]

    texture = Texture(0, np.dtype("f4"), 1, shape, 4 * shape[0], filters=True, is_normalised=True)
    assert texture.sample(zeros_and_ones, None, np.array(at)[:, None]).view("f4")[0, 0] * 256 == recorded


@pytest.mark.parametrize("dtype, level, recorded", [("i1", -57.543, -57), ("u1", 210.512, 210), ("i2", 137.547, 137)])
def test_a_border_colour_is_cut_short_as_on_an_h100(dtype, level, recorded):
    top = np.iinfo(dtype).max
    texture = Texture(0, np.dtype(dtype), 1, (1, 1, 1), 2, border=(level / top, 0, 0, 0), as_float=True)
    words = texture.sample(lambda *_: np.zeros((0, texture.texel_bytes), np.uint8), None, np.array([[-3.0], [0.5]]))
    assert words.view("f4")[0, 0] == np.float32(recorded / top)


def test_what_is_not_served_is_named(on_cpu):
    with pytest.raises(wb.Unsupported, match="cubemap.*line 18"):
        wb.run(SOURCE, ["cubemap"])
