import numpy as np
import pytest

import workbench as wb


def test_ragged_tiles():
    tiles = wb.tiles((3, 5), (2, 2))
    assert tiles.offsets.tolist() == [[0, 0, 1, 1, 2], [0, 0, 1, 1, 2], [3, 3, 4, 4, 5]]
    assert (
        repr(tiles)
        == "3 x 5 elements are cut into 2 x 3 tiles of 2 x 2. The edge cuts 4 tiles short, the last to 1 x 1."
    )
    grid = tiles._picture().rows[0][0]
    assert grid.shape == (4, 6) and grid.marks[0].where.sum() == 4 * 6 - 3 * 5


def test_nested_tiles_start_afresh_in_each_outer_tile():
    for tiles in (wb.tiles((2, 10), (2, 5), (1, 2)), wb.tiles((2, 10), [(2, 5), (1, 2)])):
        assert tiles.offsets.tolist() == [[0, 0, 1, 1, 2, 6, 6, 7, 7, 8], [3, 3, 4, 4, 5, 9, 9, 10, 10, 11]]


def test_other_ranks():
    assert wb.tiles(5, 2).offsets.tolist() == [0, 0, 1, 1, 2]
    assert np.bincount(wb.tiles((4, 4, 4), 2).offsets.ravel()).tolist() == [8] * 8


def test_a_huge_matrix_is_drawn_a_tile_to_a_cell():
    tiles = wb.tiles((65536, 65000), (256, 256), (128, 64))
    grid = tiles._picture().rows[0][0]
    assert grid.shape == (512, 254 * 4)
    with pytest.raises(wb.ArgumentError, match="limit"):
        _ = tiles.offsets


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (((8, 8), (0, 2)), "positive integer"),
        (((8, 8.5), 2), "positive integer"),
        (((8, 8), (2,)), "an extent for each axis"),
        (((8, 8), 2, 4), "largest first"),
        (((2,) * 4, 1), "3 axes"),
        (((10**6, 10**6), 1), "limits are 4,194,304 tiles"),
    ],
)
def test_bad_tiles(arguments, message):
    with pytest.raises(wb.ArgumentError, match=message):
        wb.tiles(*arguments)
