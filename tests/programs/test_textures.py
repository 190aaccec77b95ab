"""Mistakes with textures and surfaces. What they compute is held to a GPU's output by correct/textures.cu."""

from pathlib import Path

import pytest

import workbench as wb

SOURCE = Path(__file__).with_name("texture_mistakes.cu")
MISTAKES = {
    "destroyed": ("out-of-bounds", "texture object was never created, or was destroyed"),
    "freed": ("out-of-bounds", "after it was freed"),
    "unfilled": ("uninitialized", "pixels[8]"),
    "elements": ("misaligned", "counts x in bytes"),
    "outside": ("out-of-bounds", "at (32, 0), but its last element is at (28, 1)"),
    "contended": ("race", "pixels[0]"),
    "tall": ("api", "32 x 2 bytes at (0, 1), but pixels has 32 x 2"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_on_its_line(mistake, on_cpu):
    (finding,), (kind, words) = wb.run(SOURCE, [mistake]).findings, MISTAKES[mistake]
    assert finding.kind == kind and words in finding.message
    assert mistake in SOURCE.read_text().split("\n")[finding.lines[0] - 1].partition("//")[2]


def test_a_trace_counts_the_texels_that_are_fetched(on_cpu):
    with wb.tracing() as traces:
        assert not wb.run(SOURCE, ["none"]).findings
    assert traces[1].counters["global_load_sectors"] == 1


def test_what_is_not_served_is_named(on_cpu):
    with pytest.raises(wb.Unsupported, match="cubemap.*line 18"):
        wb.run(SOURCE, ["cubemap"])
