"""Whole kernels: correct ones are right and silent, and each mistake is found at its lines."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

pytestmark = pytest.mark.filterwarnings("error::workbench.KernelWarning")

KERNELS = Path(__file__).with_name("kernels")
SOURCE = (KERNELS / "pipelines.cu").read_text()
MISTAKES = re.findall(r"\w+", re.search(r"enum Mistake {(.*?)}", SOURCE, re.DOTALL)[1])
LINES = {line.partition("// @")[2]: number for number, line in enumerate(SOURCE.splitlines(), 1)}
STEPS = 7


@cache
def module(name="pipelines"):
    return wb.compile((KERNELS / f"{name}.cu").read_text(), arch="sm_90a")


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def backward_sums(x):
    return x.reshape(-1, 64).sum(axis=0)[::-1]


# Each returns a launch, its arguments but for the mistake, its output array, and what that should hold.
def specialised_gemm():
    a, bt = integers(200, 64 * STEPS, dtype=np.float16), integers(16, 64 * STEPS, dtype=np.float16)
    c = np.zeros((200, 16), np.float32)
    maps = wb.tensor_map(a, (128, 64), 128), wb.tensor_map(bt, (16, 64), 128), wb.tensor_map(c, (128, 16))
    return module().specialised_gemm[2, 384, 3 * 144 * 128], (*maps, STEPS), c, np.float32(a) @ np.float32(bt.T)


def stream():
    x, y = integers(4 * STEPS - 1, 16), np.zeros((4 * STEPS - 1, 16), np.float32)
    return module().stream[1, 64], (wb.tensor_map(x, (4, 16)), wb.tensor_map(y, (4, 16)), STEPS), y, 2 * x


def one_buffer():
    x, y = integers(4 * STEPS, 16), np.zeros(64, np.float32)
    return module().one_buffer[1, 64], (wb.tensor_map(x, (4, 16)), y, STEPS), y, backward_sums(x)


def staged_copies():
    x, y = integers(STEPS, 64), np.zeros(64, np.float32)
    return module().staged_copies[1, 64], (x, y, STEPS), y, backward_sums(x)


def in_place():
    x = integers(4, 16)
    return module().in_place[1, 64], (wb.tensor_map(x, (4, 16)), x, STEPS), x, x + STEPS


@pytest.mark.parametrize("setup", [specialised_gemm, stream, one_buffer, staged_copies, in_place])
def test_correct_pipeline(backend, setup):
    launch, arguments, output, expected = setup()
    launch(*arguments, MISTAKES.index("NONE"))
    np.testing.assert_array_equal(output, expected)


FOUND = [  # kernel, mistake, the first finding's kind, lines that it names, words that it has
    (specialised_gemm, "NO_EMPTY_WAIT", "race", ["gemm-load-a"], ["refilled too early"]),
    (specialised_gemm, "EARLY_RELEASE", "race", ["gemm-load-a", "wgmma"], ["refilled too early"]),
    (specialised_gemm, "NO_FULL_WAIT", "race", ["gemm-load-a", "wgmma"], ["before the wait"]),
    (specialised_gemm, "STALE_PARITY", "race", ["gemm-load-a", "wgmma"], []),
    (specialised_gemm, "TOO_FEW_BYTES", None, [], ["16,384", "18,432"]),
    (specialised_gemm, "NO_BARRIER_BEFORE_STORE", "race", ["gemm-result", "gemm-store"], []),
    (stream, "NO_FULL_WAIT", "race", ["read"], ["before the wait"]),
    (stream, "STALE_PARITY", None, [], ["parity|before the wait"]),
    (stream, "TOO_FEW_BYTES", "deadlock", ["wait"], ["64", "256"]),
    (stream, "TOO_MANY_BYTES", "deadlock", ["wait"], ["512", "256"]),
    (stream, "UNPUBLISHED_INIT", "race", ["init", "wait"], []),
    (stream, "NO_ARRIVAL", "deadlock", ["wait"], []),
    (stream, "EVERY_THREAD_COPIES", "deadlock", ["wait"], ["256", "16,384"]),
    (stream, "NO_BARRIER_BEFORE_STORE", "race", ["write", "store"], []),
    (stream, "NO_STORE_WAIT", "race", ["write", "store"], []),
    (one_buffer, "NO_BARRIER_BEFORE_REFILL", "race", ["refill", "sum"], []),
    (in_place, "WRONG_THREAD_WAITS", "race", ["row", "put-back"], []),
    (in_place, "ONLY_READ_AWAITED", "race", ["row", "put-back"], []),
    (staged_copies, "ONE_GROUP_SHORT", "race", ["staged-sum"], ["cp.async.wait_group"]),
    (staged_copies, "NO_BARRIER_AFTER_WAIT", "race", ["staged-sum"], ["__syncthreads"]),
    (staged_copies, "NO_BARRIER_BEFORE_REFILL", "race", ["copy", "staged-sum"], []),
]


@pytest.mark.parametrize(("setup", "mistake", "kind", "marks", "words"), FOUND)
def test_mistake_is_found(setup, mistake, kind, marks, words):
    launch, arguments, _, _ = setup()
    first, *others = launch.trace(*arguments, MISTAKES.index(mistake)).findings
    assert first.kind == kind or kind is None
    assert {LINES[mark] for mark in marks} <= set(first.lines)
    assert all(re.search(word, first.message) for word in words), first.message
    assert len(others) < 5


def box_of(shape=(8, 32), box=(4, 16), swizzle=0):
    return wb.tensor_map(integers(*shape), box, swizzle)


BAD_COPIES = [  # kernel, its map, column, kind, words
    ("one_box", np.void(bytes(128)), 0, "tensor-map", "blank.*default-constructed TiledCopy"),
    ("one_box", np.void(bytes(range(128))), 0, "tensor-map", "corrupt.*default-constructed TiledCopy"),
    ("one_box", box_of((64,), (64,)), 0, "tensor-map", "2D copy, but the tensor map is 1D"),
    ("one_box", box_of(), 3, "misaligned", "must be a multiple of 4"),
    ("one_box", box_of(box=(8, 32)), 0, "out-of-bounds", "1,024 bytes .* only 256"),
    ("one_box", box_of(swizzle=128), 0, "out-of-bounds", "each row takes 128"),
    ("map_by_value", box_of(), 0, "tensor-map", "__grid_constant__"),
]


@pytest.mark.parametrize(("kernel", "tensor_map", "column", "kind", "words"), BAD_COPIES, ids=range(len(BAD_COPIES)))
def test_bad_copy_names_its_thread(kernel, tensor_map, column, kind, words):
    with wb.use(backend="cpu"), pytest.raises(wb.KernelError) as caught:
        module()[kernel][1, 64](tensor_map, np.zeros(64, np.float32), column)
    first = caught.value.findings[0]
    assert first.kind == kind and LINES["load-once"] in first.lines
    assert re.search(words, " ".join(first.message.split())) and "hread 37" in first.message


@pytest.mark.parametrize(("kernel", "lucky"), [("lucky_tile", True), ("rounded_up_tile", False)])
def test_only_luck_gets_a_note(kernel, lucky):
    trace = module()[kernel][1, 64, 512].trace(box_of(), np.zeros(64, np.float32))
    assert not trace.findings
    assert any("only by luck" in note for note in trace.notes) == lucky


def test_a_store_to_a_read_only_array_is_noted():
    launch, (x, y, steps), output, _ = stream()
    output.flags.writeable = False
    assert any("read-only" in note for note in launch.trace(x, y, steps, 0).notes)


def test_a_map_from_the_driver_is_not_called_corrupt():
    encoded = bytes.fromhex("0000e04fa97f0000900304000800").ljust(128, b"\0")  # how one from an H200 starts
    with wb.use(backend="cpu"), pytest.raises(wb.Unsupported, match="Pass a wb.tensor_map"):
        module().one_box[1, 64](np.void(encoded), np.zeros(64, np.float32), 0)


def test_copies_appear_in_the_trace():
    launch, arguments, output, _ = stream()
    accesses = launch.trace(*arguments, 0).accesses
    for array, write in ("x", False), ("y", True):
        mine = accesses[accesses["array"] == array]
        assert sorted(mine["index"]) == list(range(output.size))
        assert mine["copy"].all() and (mine["write"] == write).all()


def test_reductions_from_many_blocks_do_not_race(backend):
    x, y = integers(5, 64), np.zeros(64, np.float32)
    module().add_tiles[5, 64](x, y)
    np.testing.assert_array_equal(y, x.sum(axis=0))


@pytest.mark.parametrize("kernel", ["block_pipeline", "partitioned_pipeline", "barrier_copies", "group_copies"])
def test_library_copies(backend, kernel):
    x, y = integers(STEPS, 64), np.zeros(64, np.float32)
    module("libraries")[kernel][1, 64](x, y, STEPS)
    np.testing.assert_array_equal(y, backward_sums(x))


def test_wmma_through_shared_memory(backend):
    a, b, c = integers(8, 16), integers(16, 32), np.zeros((8, 32), np.float32)
    launch = module("libraries").wmma_through_shared[1, 32]
    launch(a, b, c, 24)
    np.testing.assert_array_equal(c, a @ b + 1)
    assert "leading dimension" in launch.trace(a, b, c, 17).findings[0].message


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["ampere", "hopper"])
def test_cute_gemm(backend, kernel):
    pytest.importorskip("cutlass_library", reason="needs the cute extra")
    a, bt, c = integers(64, 192, dtype=np.float16), integers(32, 192, dtype=np.float16), np.zeros((64, 32), np.float32)
    inputs = [wb.tensor_map(x, (len(x), 64), 128) for x in (a, bt)] if kernel == "hopper" else [a, bt]
    module("cute_gemms")[kernel][1, 128](*inputs, c, 192)
    np.testing.assert_array_equal(c, np.float32(a) @ np.float32(bt.T))
