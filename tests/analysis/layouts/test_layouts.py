"""wb.layout against tensor-layouts at every index, and its parser on good and bad text."""

import random

import numpy as np
import pytest
import tensor_layouts as tl
from tensor_layouts import atoms_nv

import workbench as wb
from workbench.analysis.layouts.layout_text import written


def random_shape(rng, depth=0):
    if depth == 3 or rng.random() < 0.1 + 0.35 * depth:
        return rng.choice([1, 2, 2, 3, 4, 5])
    return tuple(random_shape(rng, depth + 1) for _ in range(rng.randint(1, 3)))


def random_plain_layout(rng):
    while tl.size(shape := random_shape(rng)) > 200:
        pass
    return tl.Layout(shape, tl.transform_tuple(shape, lambda _: rng.randint(-3, 40)))


def random_layout(rng):
    layout = random_plain_layout(rng)
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        bits = rng.randint(0, 3)
        swizzle = tl.Swizzle(bits, rng.randint(0, 2), rng.choice([1, 1, -1]) * rng.randint(bits, 4))
        outer = swizzle if rng.random() < 0.7 else random_plain_layout(rng)
        layout = tl.ComposedLayout(outer, layout, offset=rng.choice([0, 0, 5, 64]))
    return layout


def with_underscores(text):
    head, _, tail = text.rpartition(">")
    for before in "(,: ":
        for digit in "-0123456789":
            tail = tail.replace(before + digit, f"{before}_{digit}")
    return head + ">" * bool(head) + tail


@pytest.mark.parametrize("seed", range(4))
def test_offsets_agree_with_tensor_layouts_at_every_index(seed):
    rng = random.Random(seed)
    for _ in range(60):
        layout = random_layout(rng)
        expected = [layout(index) for index in range(tl.size(layout))]
        for source in (layout, str(layout), written(layout), with_underscores(written(layout))):
            assert wb.layout(source).offsets.ravel(order="F").tolist() == expected, source
        offsets = wb.layout(layout).offsets
        if offsets.ndim > 1:
            assert all(offsets[coordinate] == layout(coordinate) for coordinate in np.ndindex(offsets.shape))
        assert wb.layout(layout)._picture().rows[0][0].shape == offsets.shape


def test_cute_text():
    expected = [[0, 1, 8, 9], [2, 3, 10, 11], [4, 5, 12, 13], [6, 7, 14, 15]]
    for text in ("(_4,(_2,_2)):(_2,(_1,_8))", "(4,(2,2)):(2,(1,8))", " ( 4 ,\u00a0(2,_2,)) : (2, (1, 8))\r\n"):
        assert wb.layout(text).offsets.tolist() == expected
    row, column = np.indices((8, 8))
    for text in ("Sw<3,0,3> o _0 o (_8,_8):(_8,_1)", "Sw<3,0,3>o(8,8):(8,1)", "Swizzle<3,0,3>"):
        assert (wb.layout(text).offsets == 8 * row + (row ^ column)).all()
    assert wb.layout("_4:_-2").offsets.tolist() == [0, -2, -4, -6]
    assert wb.layout("(2,3)").offsets.tolist() == [[0, 2, 4], [1, 3, 5]]
    assert wb.layout("gmem_ptr[32b](0x7f0000) o (2,2):(2,1)").offsets.tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize("prefix", ["Sw<3,4,3> o smem_ptr[16b](unset)", "Sw<3,4,3>_smem_ptr[16b](0x7f5100000400)"])
def test_a_swizzle_before_a_pointer_acts_on_bytes(prefix):
    address = 2 * np.arange(512).reshape(8, 64)
    drawn = wb.layout(f"{prefix} o (_8,_64):(_64,_1)", color="bank")
    assert (2 * drawn.offsets == address ^ (address >> 7 & 7) << 4).all()
    assert "2-byte" in repr(drawn)


@pytest.mark.parametrize(
    ("marked", "message"),
    [
        ("(4,8):(8,1^", "expected `)`, but the text ends"),
        ("(4,8):^", "expected the strides"),
        ("(4,8^:(8,1)", "expected `,` or `)`"),
        ("(4,8)^(8,1)", "expected `:` and the strides"),
        ("(4,^x):(8,1)", "expected a number, but found `x`"),
        ("(4,^0):(8,1)", "1 or more"),
        ("(4,8):(8,1,^2)", "must be 2 in parentheses"),
        ("(4,8):(8^)", "must be 2 in parentheses"),
        ("(4,(2,2)):(2,^1)", "the shape has (2,2) here"),
        ("(4,8):(^(1,2),4)", "must be one number"),
        ("(4,8):(8,1)^)", "the end of the layout"),
        ("(4,8):(8,1) ^junk", "the end of the layout"),
        ("(4,8):(8,1)^:(1,1)", "the end of the layout"),
        ("Sw<3,0^> o 8:1", "Sw<bits,base,shift>"),
        ("Sw<3,0,^2> o 8:1", "overlap"),
        ("Sw<3,0,3> o _0 o^", "expected a layout"),
        ("(8,8):(_1^@1,_1@0)", "coordinates"),
        ("4:^99999999999999999999", "too large"),
        ("^", "expected a layout"),
    ],
)
def test_malformed_text_gets_a_caret(marked, message):
    with pytest.raises(wb.ArgumentError) as caught:
        wb.layout(marked.replace("^", ""))
    problem, text, caret = str(caught.value).split("\n")
    assert message in problem
    assert text[: caret.index("^")] + "^" + text[caret.index("^") :] == "  " + marked


def mutated(rng):
    pieces = [*"(),:<>{}_-o@ 019\0é²", " o ", "Sw", "Sw<2,1,3>", "smem_ptr[16b](unset)", " vs ", "9" * 15, "(" * 30]
    text = rng.choice([str, written])(random_layout(rng))
    for _ in range(rng.randint(1, 3)):
        at = rng.randint(0, len(text))
        text = text[:at] + rng.choice(["", rng.choice(pieces)]) + text[at + rng.randint(0, 2) :]
    return text


def test_mutated_text_is_drawn_or_refused():
    rng = random.Random(0)
    refused = 0
    for _ in range(1500):
        try:
            assert " at offset" in repr(wb.layout(mutated(rng)))
        except wb.ArgumentError:
            refused += 1
    assert 500 < refused < 1500


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("(100000,100000):(1,100000)", "4,194,304"),
        (np.broadcast_to(0, (10**6, 10**6)), "4,194,304"),
        ("Sw<20,0,20>", "4,194,304"),
        (np.zeros((0, 3)), "0 elements"),
        ("(" * 2000, "nesting is limited"),
        ("1" * 5000, "limit is 4,000"),
        (tl.Layout((4, 4), (1, 2**62)), "too large"),
        (tl.Layout((1,) * 70), "modes"),
        ("SM80_16x8x16_F32F16F16F32", "Did you mean SM80_16x8x16_F32F16F16F32_TN"),
        ((4, 8), "cannot draw a tuple"),
    ],
    ids=range(10),
)
def test_limits_and_bad_sources(source, message):
    with pytest.raises(wb.ArgumentError, match=message):
        wb.layout(source)


def test_array_strides():
    base = np.arange(120, dtype=np.int16).reshape(4, 5, 6)
    for view in (base, base.T, base[1:, ::2, 3], base[0, ::-1], np.broadcast_to(base[0, 0], (3, 6))):
        assert (wb.layout(view).offsets == view - view.flat[0]).all()
    assert wb.layout(np.zeros(3, "u1, f4")["f1"]).offsets.tolist() == [0, 5, 10]
    assert wb.layout(np.zeros(())).offsets.tolist() == [0]


@pytest.mark.parametrize(
    ("source", "itemsize", "conflicts"),
    [
        ("(32,32):(32,1)", None, "32-way down a column, none along a row"),
        ("(32,32):(33,1)", None, "none down a column, none along a row"),
        ("Sw<5,0,5> o (32,32):(32,1)", None, "none down a column, none along a row"),
        ("(32,32):(0,2)", None, "none down a column, 2-way along a row"),
        ("(32,32):(32,1)", 2, "16-way down a column, none along a row"),
        ("Sw<3,0,3> o (32,8):(8,1)", 16, "none down a column, none along a row"),
        (np.zeros((32, 32)), None, "16-way down a column, none along a row"),
    ],
)
def test_bank_conflicts(source, itemsize, conflicts):
    assert conflicts in repr(wb.layout(source, color="bank", itemsize=itemsize))


def test_two_layouts_share_a_scale_and_a_key():
    for pair in (wb.layout("(2,3):(3,1)", "(2,3):(1,4)"), *(wb.layout(f"(2,3):(3,1){s}(2,3):(1,4)") for s in " ,;")):
        assert [offsets[1, 2] for offsets in pair.offsets] == [5, 9]
        left, right = pair._picture().rows[0]
        assert left.fills["offset"].high == right.fills["offset"].high == 9
        assert left.fields[left.key][1, 1] == right.fields[right.key][0, 1]


def test_mma_fragments_follow_the_ptx_manual():
    (_, b), (a, c) = wb.layout("SM80_16x8x16_F32F16F16F32_TN")._picture().rows
    row, column = np.indices((16, 16))
    assert (a.fields["thread"] == row % 8 * 4 + column % 8 // 2).all()
    assert (a.fields["value"] == column % 2 + row // 8 * 2 + column // 8 * 4).all()
    assert (b.fields["thread"] == (column * 4 + row % 8 // 2)[:, :8]).all()
    assert (c.fields["thread"] == a.fields["thread"][:, :8]).all()
    _, (_, volta) = wb.layout(atoms_nv.SM70_8x8x4_F32F16F16F32_NT)._picture().rows
    assert set(volta.fields["thread"].flat) == {0, 1, 2, 3, 16, 17, 18, 19}
    assert "all 128 threads share" in repr(wb.layout("SM90_64x8x16_F32F16F16_SS"))
    source, destination = wb.layout("SM75_U32x4_LDSM_N").offsets
    assert source[1].tolist() == list(range(8, 16)) and destination[1, :4].tolist() == [2, 3, 66, 67]


def test_thread_value_layout():
    drawn = wb.layout("((2,2),(2,3)):((2,12),(1,4))", tv=(4, 6))
    fields = drawn._picture().rows[0][0].fields
    assert fields["thread"][::2].tolist() == [[0, 0, 0, 2, 2, 2], [1, 1, 1, 3, 3, 3]]
    assert fields["value"][:2, :3].tolist() == [[0, 2, 4], [1, 3, 5]]
    assert "4 elements that no thread holds" in repr(wb.layout("(2,2):(1,2)", tv=(2, 4)))
    with pytest.raises(wb.ArgumentError, match="a 2 x 2 tile has 0 to 3"):
        wb.layout("(4,2):(1,4)", tv=(2, 2))
