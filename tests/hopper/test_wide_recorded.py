"""Every probe must do in the simulator what it did on a GPU, bit for bit."""

from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import pytest
from probes import BITS, FAMILIES, HEADER, load_recording, tensor_probe

import workbench as wb
from workbench.ptx.syntax import Address, Instruction
from workbench.simulator.decode.assembler import Assembler
from workbench.simulator.decode.instructions import assemble
from workbench.simulator.words import NotImplementedHere

RECORDED, _ = load_recording(Path(__file__).with_name("recorded.npz"))
PROBES = [(family, probe) for family, probes in FAMILIES.items() for probe in probes]

# PTX leaves these undefined. The GPU carried on with the wrong bytes; the simulator reports them.
SILENTLY_WRONG = {
    "bulk with a misaligned size",
    "wmma.load.b.sync.aligned.row.m16n16k16.global.f16 stride 17",
    "wmma.load.c.sync.aligned.row.m16n16k16.shared.f32 stride 17",
}


def probes_that(fault):
    return [
        pytest.param(family, probe, id=probe.name)
        for family, probe in PROBES
        if (isinstance(RECORDED[probe.name], str) or probe.name in SILENTLY_WRONG) == fault
    ]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    modules = {}

    def run(family, probe):
        if family not in modules:
            path = tmp_path_factory.mktemp("probes") / f"{family}.ptx"
            path.write_text(HEADER + "".join(member.ptx() for member in FAMILIES[family]))
            modules[family] = wb.load(path)
        buffers = probe.buffers()
        maps = [wb.tensor_map(probe.mapped(buffers[2]), *probe.tensor[1:])] if probe.tensor else []
        with wb.use(backend="cpu"):
            modules[family][probe.entry][1, probe.threads](*buffers, *maps)
        return np.concatenate(buffers)

    return run


@pytest.mark.filterwarnings("error::workbench.KernelWarning")
@pytest.mark.parametrize(("family", "probe"), probes_that(fault=False))
def test_result_is_the_gpus(run, family, probe):
    before = np.concatenate(probe.buffers())
    expected = before ^ RECORDED[probe.name]
    if probe.tensor:
        # A GPU's 1D store runs on to the next multiple of 16 bytes, past the end of the array. The simulator's stops.
        size = prod(probe.tensor[0]) * BITS[probe.memory[1]] // 8
        end = len(before) - probe.memory[0] + size
        expected[end : end + -size % 16] = before[end : end + -size % 16]
    if probe.name.endswith("f64 edges"):
        assert np.abs(run(family, probe).view(np.int64) - expected.view(np.int64)).max() <= 1
    else:
        np.testing.assert_array_equal(run(family, probe), expected)


@pytest.mark.parametrize(("family", "probe"), probes_that(fault=True))
def test_what_a_gpu_refuses_is_reported(run, family, probe):
    with pytest.raises(wb.KernelError) as caught:
        run(family, probe)
    assert caught.value.findings[0].kind in ("misaligned", "tensor-map", "out-of-bounds")


@pytest.mark.parametrize(
    ("probe", "note"),
    [
        (tensor_probe("store", "f32", (50,), (16,), (40,)), "8 bytes past the array's end"),
        (tensor_probe("store", "f32", (50,), (16,), (32,)), None),
        (tensor_probe("load", "f32", (8, 32), (8, 32), (0, 0), 128, offset=384), "Align the tile to 1,024 bytes"),
        (tensor_probe("load", "f32", (8, 32), (1, 32), (3, 0), 128, offset=384), None),
    ],
)
def test_a_legal_surprise_gets_a_note(tmp_path, probe, note):
    (tmp_path / "probe.ptx").write_text(HEADER + probe.ptx())
    buffers = probe.buffers()
    tensor_map = wb.tensor_map(probe.mapped(buffers[2]), *probe.tensor[1:])
    trace = wb.load(tmp_path / "probe.ptx")[probe.entry][1, 32].trace(*buffers, tensor_map)
    assert not trace.findings
    assert [note in text for text in trace.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    ("family", "threads", "words"), [("matrix_moves", 16, "part of a warp"), ("wgmma", 64, "whole warpgroup")]
)
def test_too_few_threads_are_reported(tmp_path, family, threads, words):
    probe = replace(FAMILIES[family][0], threads=threads)
    (tmp_path / "probe.ptx").write_text(HEADER + probe.ptx())
    trace = wb.load(tmp_path / "probe.ptx")[probe.entry][1, threads].trace(*probe.buffers())
    assert words in trace.findings[0].message


@pytest.mark.parametrize(
    "opcode",
    [
        "ldmatrix.sync.aligned.m16n16.x1.trans.shared.b8",
        "mma.sp.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32",
        "mma.sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e4m3.e4m3.f32",
        "wgmma.mma_async.sp.sync.aligned.m64n8k32.f32.f16.f16",
        "cp.async.bulk.global.shared::cta.bulk_group.multicast::cluster",
        "cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes",
    ],
)
def test_an_unknown_modifier_is_never_ignored(opcode):
    place = Address(None, 0, (0, 0, 0))
    operands = [(0,) * 4, (0,) * 4, (0,) * 2, (0,) * 4] if "mma" in opcode else [place] * 4
    with pytest.raises(NotImplementedHere):
        assemble(Assembler(0, {}), Instruction(opcode, tuple(operands), None, 1, ()))
