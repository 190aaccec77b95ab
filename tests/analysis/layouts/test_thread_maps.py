import numpy as np
import pytest

import workbench as wb

LINEAR = "blockIdx.x * blockDim.x + threadIdx.x"
ROW_MAJOR = "(blockIdx.y * blockDim.y + threadIdx.y) * n + blockIdx.x * blockDim.x + threadIdx.x"


def hover(grid, *cell):
    """The hover lines of one cell, as the picture model defines them."""
    values = {"index": "".join(f"[{part}]" for part in cell)}
    for name, array in grid.fields.items():
        if not np.broadcast_to(np.ma.getmaskarray(array), grid.shape)[cell]:
            values[name] = np.broadcast_to(array, grid.shape)[cell]
    lines = []
    for line in grid.hover.splitlines():
        try:
            lines.append(line.format(**values))
        except KeyError:
            continue
    return lines


def test_a_grid_alone():
    threads = wb.threads((3, 2), (8, 5))
    assert repr(threads) == "3 x 2 blocks of 8 x 5 threads: 240 in all. A block is 2 warps, with 24 lanes idle."
    assert threads.hits.shape == (10, 24) and (threads.hits == 1).all()
    assert hover(threads._picture().rows[0][0], 9, 19) == [
        "thread (3, 4) of block (2, 1): warp 1, lane 3",
        "blockIdx.x * blockDim.x + threadIdx.x = 2 * 8 + 3 = 19",
        "blockIdx.y * blockDim.y + threadIdx.y = 1 * 5 + 4 = 9",
    ]


@pytest.mark.parametrize(
    ("grid", "block"), [(1, 1), (5, 40), (7, 3), ((2, 3, 2), (4, 2, 3)), ((3, 2), 64), (2, (4, 4))]
)
def test_every_thread_is_drawn_once(grid, block):
    fields = wb.threads(grid, block)._picture().rows[0][0].fields
    numbers = np.ma.compressed(fields["block"] * np.prod(block) + fields["thread"])
    assert sorted(numbers) == list(range(np.prod(grid) * np.prod(block)))


def test_threads_past_the_end(capfd):
    with wb.tracing() as traces:
        threads = wb.threads(4, 64, index=LINEAR, shape=250)
    assert threads.hits.tolist() == [1] * 250
    assert "Outside the array: 6 threads, starting with thread 58 of block 3 (index 250)" in repr(threads)
    assert (wb.threads(1, 4, index="threadIdx.x < 2 ? threadIdx.x : -1").hits == [1, 1]).all()  # NVRTC warns
    assert not traces and capfd.readouterr() == ("", "")


def test_missed_and_doubled_elements():
    threads = wb.threads(2, 4, index="blockIdx.x + threadIdx.x", shape=8)
    assert threads.hits.tolist() == [1, 2, 2, 2, 1, 0, 0, 0]
    assert "Missed: 3 of 8 elements, starting at [5]" in repr(threads)
    elements = threads._picture().rows[0][1]
    assert [mark.where.sum() for mark in elements.marks] == [3, 3]
    assert hover(elements, 6) == ["element [6]"]
    assert hover(elements, 2)[2:] == [
        "thread 2 of block 0: warp 0, lane 2",
        "0 + 2 = 2",
        "thread 1 of block 1: warp 0, lane 1",
        "1 + 1 = 2",
    ]


def test_constants_and_rows_that_overrun():
    threads = wb.threads((2, 2), (4, 3), index=ROW_MAJOR, shape=(6, 7), n=7)
    y, x = np.indices((6, 8))
    assert (threads.hits.ravel() == np.bincount((y * 7 + x).ravel())[:42]).all()
    assert hover(threads._picture().rows[0][0], 4, 6)[1] == "(1 * 3 + 1) * 7 + 1 * 4 + 2 = 34"


def test_the_index_means_what_it_means_in_cuda():
    assert wb.threads(1, 4, index="((int)threadIdx.x - 3) / 2 + 1").hits.tolist() == [2, 2]
    assert wb.threads(1, 8, index="__brev(threadIdx.x) >> 28").hits.tolist() == [1, 0] * 7 + [1]
    assert "(index -1)" in repr(wb.threads(1, 4, index="threadIdx.x - 1;", shape=4))
    assert wb.threads(1, 2, index="(size_t)threadIdx.x << 32", shape=2).hits.tolist() == [1, 0]


def test_a_shape_alone_is_covered_x_first():
    threads = wb.threads((2, 1, 2), (4, 4, 2), shape=(3, 5, 7))
    assert (threads.hits[:, :4] == 1).all() and not threads.hits[:, 4].any()
    assert "Outside the array: 44 threads" in repr(threads)


def test_a_shape_alone_has_a_slider_for_each_axis_and_shows_no_expression():
    threads = wb.threads(1, 32, shape=(10, 13))
    picture = threads._picture()
    assert [slider.name for slider in picture.controls] == ["grid.x", "grid.y", "block.x", "block.y"]
    assert repr(threads).splitlines()[1] == "Thread (x, y) of the whole grid takes element [y, x]."
    assert "thread 13 of block 0 (element [0, 13])" in repr(threads)
    assert hover(picture.rows[0][0], 0, 20)[1:] == [
        "blockIdx.x * blockDim.x + threadIdx.x = 0 * 32 + 20 = 20",
        "blockIdx.y * blockDim.y + threadIdx.y = 0 * 1 + 0 = 0",
    ]
    assert "exactly one" in picture.rebuild(**{"block.x": 13, "block.y": 10}).notes[1].text


def test_hover_and_text_number_threads_alike():
    threads = wb.threads((2, 2), 4, shape=(2, 7))
    assert "thread 3 of block (1, 0)" in repr(threads)
    assert hover(threads._picture().rows[0][0], 0, 7)[0].startswith("thread 3 of block (1, 0):")


def test_sliders_run_the_index_again():
    picture = wb.threads(3, 64, index=LINEAR, shape=256)._picture()
    assert [(slider.name, slider.value) for slider in picture.controls] == [("grid.x", 3), ("block.x", 64)]
    assert "exactly one thread" in picture.rebuild(**{"grid.x": 8, "block.x": 32}).notes[1].text


def test_gpu_sized_grids():
    assert wb.threads((65535, 65535), (32, 32))._picture().rows[0][0].size <= 1 << 16
    threads = wb.threads(8192, 256, index=LINEAR, shape=(2049, 1024))
    assert threads.hits.sum() == 1 << 21
    assert threads._picture().rows[0][1].marks[0].where.sum() == 1024
    with pytest.raises(wb.LaunchError, match="at most 16,777,216 threads"):
        wb.threads(10**6, 1024, index=LINEAR)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"index": "threadIdx.x * width"},
            wb.CompileError,
            r"undefined\n  threadIdx.x \* width\n {16}\^\n  Give its value",
        ),
        ({"index": "threadIdx.x / 2.0"}, wb.CompileError, "must be an integer"),
        ({"index": "(threadIdx.x"}, wb.CompileError, "parentheses"),
        ({"index": "threadIdx.x // 2"}, wb.ArgumentError, "single /"),
        ({"index": lambda: 0}, wb.ArgumentError, "CUDA expression in a string"),
        ({"index": LINEAR, "n": 0.5}, wb.ArgumentError, "n=0.5"),
        ({"index": "threadIdx.x << 24"}, wb.ArgumentError, "Give the array's shape"),
        ({"shape": (10**6, 10**6)}, wb.ArgumentError, "16,777,216 elements"),
        ({"shape": (4, 0)}, wb.ArgumentError, "positive integer"),
        ({"block": 2048}, wb.LaunchError, "1,024"),
    ],
)
def test_bad_input(options, error, message):
    with pytest.raises(error, match=message):
        wb.threads(**{"grid": 2, "block": 32} | options)
