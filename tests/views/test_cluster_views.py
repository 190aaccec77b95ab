"""Replays, why and the trace view, for blocks that touch each other's shared memory."""

import numpy as np
import pytest
from picture_parts import change, click, grid, press

import workbench as wb

SWAP = """#include <cooperative_groups.h>
__global__ void __cluster_dims__(2) swap(const int* x, int* y, int* z) {
    __shared__ int mine[32], inbox[32];
    auto cluster = cooperative_groups::this_cluster();
    int t = threadIdx.x, i = blockIdx.x * 32 + t, other = cluster.block_rank() ^ 1;
    mine[t] = x[i];
    cluster.sync();
    int* theirs = cluster.map_shared_rank(&inbox[0], other);
    theirs[t] = 2 * mine[t];
    int fetched = *cluster.map_shared_rank(&mine[t], other);
    cluster.sync();
    y[i] = inbox[t] + mine[t];
    z[i] = fetched;
}"""


@pytest.fixture(scope="module")
def swapped():
    return wb.compile(SWAP, arch="sm_90").swap[4, 32].trace(np.arange(128, dtype=np.int32), *np.zeros((2, 128), "i4"))


def test_a_replayed_block_has_its_peers(swapped):
    steps, theirs = swapped.steps(2), np.arange(96, 128)
    assert (steps.values("fetched", line=10) == theirs).all()
    assert steps.shared("inbox").tolist() == [[0] * 32, [*2 * theirs], [*2 * theirs]]


def test_why_says_where_a_value_came_from_another_block(swapped):
    assert swapped.why("y", 70).inputs == [("x", (70,))]
    assert "inbox[6], where another block of the cluster had written" in repr(swapped.why("y", 70))
    assert "mine[6], in the shared memory of block 3" in repr(swapped.why("z", 70))


def test_the_view_draws_the_shared_memory_that_a_block_touched(swapped):
    picture = change(swapped._picture(), block=2)
    own, theirs = (grid(picture, f"inbox[32], shared, block\N{NO-BREAK SPACE}{block}") for block in (2, 3))
    assert (own.caption, theirs.caption) == ("remotely written by block 3", "remotely written by block 2")
    assert (theirs.fields["block"] == 2).all()
    assert [line.number for line in picture.side[0].lines if "other block" in line.gutter] == [9, 10]
    press(click(swapped._picture(), "inbox", 5), "thread 5 of block 1 ✕")
    press(click(swapped._picture(), "mine[32], shared, block\N{NO-BREAK SPACE}1", 5), "thread 5 of block 0 ✕")


def test_next_request_passes_over_those_to_other_blocks(swapped):
    picture = press(swapped._picture(), *["next request"] * 9)
    assert grid(picture, "Line").title == "Line 13: warp 0 of block 0 writes z"
