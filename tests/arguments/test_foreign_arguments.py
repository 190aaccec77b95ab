"""Arguments for PTX that comes without C types."""

from pathlib import Path

import numpy as np
import pytest

import workbench as wb

RUST = Path(__file__).parents[1] / "rust_ptx"
TWO = np.array((1, 2), [("a", "f4"), ("b", "f4")])[()]
THREE = np.array((1, 2, 3), [("a", "f4"), ("b", "f4"), ("c", "f4")])[()]
MIXED = [("a", "u1"), ("b", "f8")]
STORE = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry store(.param .b32 value, .param .u64 out, .param .u64 .ptr .global .align 1 scratch) .reqntid 32
{
    .reg .b32 %r<2>; .reg .b64 %rd<2>;
    ld.param.b32 %r1, [value];
    ld.param.u64 %rd1, [out];
    st.b32 [%rd1], %r1;
    ret;
}
"""

pytestmark = pytest.mark.usefixtures("backend")


def result_of(kernel, *args):
    out = np.zeros(1, np.float32)
    kernel[1, 1](*args, out)
    return out[0]


def test_rustc_1_97_follows_the_abi():
    module = wb.load(RUST / "rustc_1_97.ptx")
    assert (result_of(module.two, TWO), result_of(module.three, THREE)) == (2, 3)
    assert result_of(module.two, (np.float32(5), np.float32(6))) == 6
    module.mixed[1, 1](np.zeros(1, np.dtype(MIXED, align=True))[0])
    module.mixed[1, 1]({"a": np.uint8(1), "b": np.float64(2)})
    with pytest.raises(wb.ArgumentError, match="16 bytes.*given 9.*align=True"):
        module.mixed[1, 1](np.zeros(1, MIXED)[0])
    with pytest.raises(wb.ArgumentError, match="could be any type"):
        result_of(module.two, (1.0, 2.0))


def test_rustc_1_59_is_explained_and_the_remedies_work():
    module = wb.load(RUST / "rustc_1_59.ptx")
    with pytest.raises(wb.ArgumentError, match="split into two parameters.*one by one"):
        result_of(module.two, TWO)
    with pytest.raises(wb.ArgumentError, match=r"passed as a pointer.*np.array\(\[value\]\)"):
        result_of(module.three, THREE)
    assert (result_of(module.two, *TWO), result_of(module.three, np.array([THREE]))) == (2, 3)


def test_untyped_parameters_take_what_fits(tmp_path):
    (tmp_path / "store.ptx").write_text(STORE)
    store, out = wb.load(tmp_path / "store.ptx").store, np.zeros(1, np.uint32)
    for value, bits in [(1.0, 0x3F800000), (np.float32(2), 0x40000000), (-1, 0xFFFFFFFF), (np.int64(7), 7)]:
        store[1, 32](value, out, None)
        assert out[0] == bits
    for args, words in [((2**32, out, None), "does not fit"), ((out, out, None), "too small"), ((1, out), "Triton")]:
        with pytest.raises(wb.ArgumentError, match=words):
            store[1, 32](*args)
    with pytest.raises(wb.LaunchError, match="Use 32"):
        store[1, 64](1, out, None)
