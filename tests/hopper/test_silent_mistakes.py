"""A missing proxy fence, accumulators read early and a wrong swizzle are found, and code that is like them is not."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

SOURCE = (Path(__file__).with_name("kernels") / "silent_mistakes.cu").read_text()
LINES = {line.partition("// @")[2]: number for number, line in enumerate(SOURCE.splitlines(), 1)}
FENCES = ["WRITERS", "ISSUER_AFTER_BARRIER", "NONE", "BEFORE_STORES", "ONE_THREAD", "FIRST_ROUND_ONLY", "GLOBAL_ONLY"]
SWIZZLE_BITS = {0: 0, 128: 1}
Y = np.zeros(256, np.float32)


@cache
def module():
    return wb.compile(SOURCE, arch="sm_90a")


def assert_found(trace, kind, words, *marks):
    (finding,) = trace.findings
    assert finding.kind == kind and words in finding.message
    assert {LINES[mark] for mark in marks} <= set(finding.lines)


@pytest.mark.parametrize("fence", FENCES[:2])
def test_a_fence_between_the_store_and_the_copy_is_enough(fence):
    assert not module().send[3, 32].trace(Y, FENCES.index(fence)).findings


@pytest.mark.parametrize("fence", FENCES[2:])
def test_any_other_fence_is_not(fence):
    assert_found(module().send[3, 32].trace(Y, FENCES.index(fence)), "race", "no fence.proxy.async", "store", "copy")


def two_products(steps=5, fences=True, commits=True, waits=True):
    return module().two_products[1, 128].trace(Y, steps, fences, commits, waits)


def test_wgmma_needs_the_fence_too():
    assert_found(two_products(fences=False), "race", "The wgmma on line", "fill", "first")


def test_sums_may_be_read_once_their_own_group_is_complete():
    assert not two_products().findings
    assert not two_products(steps=0, waits=False).findings


@pytest.mark.parametrize("steps", [1, 4, 5])  # the compiler unrolls the loop, and adds one for the remainder
def test_a_wait_that_leaves_the_group_running_is_named(steps):
    assert_found(two_products(steps, waits=False), "race", "wait_group 1", "second", "wait", "read")


def test_a_wait_does_not_cover_what_was_never_committed():
    assert_found(two_products(commits=False), "race", "commit_group", "second", "read")


def test_the_next_pass_of_a_loop_may_be_too_early():
    assert not module().rescale[1, 128].trace(Y, 3, True).findings
    assert_found(module().rescale[1, 128].trace(Y, 3, False), "race", "wait_group 0", "scale", "pass")


def reuse(written, read, overwrites=False):
    maps = [wb.tensor_map(np.ones((64, 64), np.float16), (64, 64), swizzle) for swizzle in written]
    return module().reuse[1, 128].trace(maps, np.int32([SWIZZLE_BITS[each] for each in read]), len(maps), overwrites, Y)


def test_only_the_last_write_sets_a_tiles_swizzle():
    assert not reuse([0, 128, 0], [0, 128, 0]).findings
    assert not reuse([0], [128], overwrites=True).findings


def test_another_swizzle_is_named():
    assert_found(reuse([128, 0], [128, 128]), "swizzle", "swizzle=128", "load", "product")
    assert_found(reuse([128], [0]), "swizzle", "wrote with a 128-byte swizzle", "load", "product")


def test_ptxas_says_that_it_serialised_wgmma(capsys):
    wb.compile(SOURCE, arch="sm_90a")
    assert "two_products will be slow on a GPU. ptxas says: wgmma.mma_async instructions" in capsys.readouterr().err
