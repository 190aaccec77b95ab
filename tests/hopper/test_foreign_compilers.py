"""PTX from nvcc, Numba and Triton gives what those compilers' own launchers gave on a GPU (see record_foreign.py)."""

from pathlib import Path

import numpy as np
import pytest

import workbench as wb

pytestmark = pytest.mark.filterwarnings("error::workbench.KernelWarning")

FOLDER = Path(__file__).with_name("foreign")
TRITON_SCRATCH = (None, None)  # two pointers that Triton adds to every kernel


def load(name):
    """A file's module, and the arrays that the GPU was left with."""
    with np.load(FOLDER / "recorded.npz") as recording:
        arrays = {key.partition(".")[2]: recording[key] for key in recording if key.startswith(f"{name}.")}
    return wb.load(FOLDER / f"{name}.ptx"), arrays


@pytest.mark.parametrize("name", ["nvcc", "nvcc_debug"])
def test_nvcc(backend, name):
    module, recorded = load(name)
    y, done = np.zeros_like(recorded["y"]), np.zeros(1, np.int32)
    scaling = np.array((1, 2.5, 50), np.dtype([("negate", "i1"), ("gain", "f8"), ("columns", "i4")], align=True))
    module.scale_rows[3, 64](recorded["x"], y, done, scaling[()])
    np.testing.assert_array_equal(y, recorded["y"])
    assert done == 3


def test_numba(backend):
    def fields(array):  # owner, parent, size, item size, data, shape, strides
        return None, None, array.size, array.itemsize, array, *array.shape, *array.strides

    module, recorded = load("numba")
    sums = np.zeros_like(recorded["sums"])
    module.numba_block_sums[3, 64](*fields(recorded["x"]), *fields(sums), 3.0)
    np.testing.assert_array_equal(sums, recorded["sums"])


@pytest.mark.parametrize(
    ("name", "kernel", "blocks", "inputs", "sizes", "rtol"),
    [
        ("triton_add", "add", 2, "xy", [700], 0),
        ("triton_softmax", "softmax", 3, "x", [300], 1e-6),
        ("triton_mma", "matmul", 2, "ab", [32, 96], 0),
        ("triton_wgmma", "matmul", 2, "ab", [64, 160], 0),
    ],
)
def test_triton(backend, name, kernel, blocks, inputs, sizes, rtol):
    module, recorded = load(name)
    out = np.zeros_like(recorded["out"])
    launch = module[kernel][blocks, 128, int(recorded["shared_bytes"])]
    launch(*(recorded[letter] for letter in inputs), out, *sizes, *TRITON_SCRATCH)
    np.testing.assert_allclose(out, recorded["out"], rtol)


def test_triton_with_tensor_descriptors(backend):
    def fields(array, box):
        return wb.tensor_map(array, box, swizzle=2 * box[1]), *array.shape, array.shape[1], 1

    module, recorded = load("triton_tma")
    out = np.zeros_like(recorded["out"])
    descriptors = *fields(recorded["a"], (64, 32)), *fields(recorded["b"], (32, 64)), *fields(out, (64, 64))
    module.tma_matmul[2, 128, int(recorded["shared_bytes"])](*descriptors, 160, *TRITON_SCRATCH)
    np.testing.assert_array_equal(out, recorded["out"])
