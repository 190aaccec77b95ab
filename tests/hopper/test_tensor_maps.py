from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from probes import dense_map, load_recording, random_tensor_maps

import workbench as wb
from workbench.arguments.tensor_maps import broken_rule
from workbench.simulator.tma_descriptors import Descriptor

MATRIX = np.zeros((24, 64), np.float32)


def test_rules_agree_with_the_driver():
    _, accepted = load_recording(Path(__file__).with_name("recorded.npz"))
    assert 0.1 < accepted.mean() < 0.9
    for (dtype, shape, offset, box, swizzle), verdict in zip(random_tensor_maps(), accepted, strict=True):
        descriptor = dense_map(dtype, shape, box, swizzle)
        assert (broken_rule(descriptor, offset) is None) == verdict, (descriptor, offset)


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (([1.0] * 4, 4), "must be an array, not list"),
        ((MATRIX.T, (8, 8)), "last axis must be contiguous"),
        ((MATRIX[::-1], (8, 8)), "no stride negative"),
        ((np.zeros((4, 9))[:, :8], (2, 2)), "one is 72"),
        ((MATRIX.astype(">f4"), (8, 8)), "big-endian"),
        ((np.zeros(()), ()), "rank must be 1 to 5"),
        ((np.zeros((2,) * 6), (2,) * 6), "rank must be 1 to 5"),
        ((np.zeros(8, np.complex128), 8), "1, 2, 4 or 8 bytes"),
        ((MATRIX[:0], (8, 8)), r"1 to 2\*\*32 elements"),
        ((MATRIX.ravel()[1:], 8), "aligned to 16 bytes, but this view starts 4 bytes"),
        ((np.zeros((8, 10), np.float32), (8, 4)), "stride .* is 40. Pad the last axis to 12"),
        ((MATRIX, 8), "the array's rank"),
        ((MATRIX, (8, 8.0)), "whole numbers"),
        ((MATRIX, None), "whole numbers"),
        ((MATRIX, (257, 8)), "1 to 256"),
        ((MATRIX, (-8, 8)), "1 to 256"),
        ((MATRIX, (8, 6)), "multiple of 16 bytes, but 6 float32 take 24"),
        ((MATRIX, (8, 64), 128), "at most 128 bytes, .* Make it 32 elements"),
        ((MATRIX, (8, 8), 3), "0, 32, 64 or 128"),
        ((MATRIX, (8, 8), "128B"), "0, 32, 64 or 128"),
        ((MATRIX, (256, 256)), "fit in shared memory"),
    ],
)
def test_a_broken_rule_is_named(arguments, phrase):
    with pytest.raises(wb.ArgumentError, match=f"^tensor_map: .*{phrase}"):
        wb.tensor_map(*arguments)


def test_a_map_keeps_what_it_was_given():
    tensor_map = wb.tensor_map(MATRIX, [np.int64(16), 32], swizzle=128)
    assert tensor_map.array is MATRIX
    assert (tensor_map.box, tensor_map.swizzle) == ((16, 32), 128)
    assert (
        repr(tensor_map)
        == "Tensor map over 24 x 64 float32: 2 x 2 boxes of 16 x 32, 2,048 bytes each, 128-byte swizzle"
    )


def test_any_changed_byte_is_noticed():
    tensor_map = wb.tensor_map(np.zeros((2, 3, 16), ml_dtypes.bfloat16), (1, 2, 16), 32)
    data = tensor_map.descriptor.encode()
    assert len(data) == 128 and data[:8] == bytes(8)
    assert Descriptor.decode(b"an array" + data[8:]) == Descriptor("bfloat16", 2, (2, 3, 16), (1, 2, 16), 32, (96, 32))
    for place in range(8, 128):
        assert Descriptor.decode(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]) is None


def test_an_array_reshaped_since_is_refused():
    array = MATRIX.copy()
    tensor_map = wb.tensor_map(array, (8, 8))
    array.resize(64, 24)
    with pytest.raises(wb.ArgumentError, match="changed its shape"):
        tensor_map._memory()


def test_picture_shows_the_clicked_box_swizzled():
    picture = wb.tensor_map(MATRIX, (16, 32), 128)._picture()
    (array,), (shared,) = picture.rebuild(clicked=["The array", 20 * 64 + 40]).rows
    assert array.shape == (32, 64) and array.marks[0].where.sum() == 8 * 64
    assert (array.boxes[0].row, array.boxes[0].col) == (16, 32)
    assert shared.fields["i0"][3].tolist() == [19] * 8
    assert shared.fields["i1"][3].tolist() == [32 + 4 * (chunk ^ 3) for chunk in range(8)]


@pytest.mark.parametrize(
    ("shape", "box", "swizzle"),
    [((50,), (16,), 0), ((3, 2, 4, 5, 8), (2, 1, 2, 2, 4), 64), ((4096, 4096), (64, 32), 128)],
)
def test_every_rank_and_size_draws(shape, box, swizzle):
    figure = wb.tensor_map(np.empty(shape, np.float32), box, swizzle).figure()
    assert len(figure.axes) >= 1
