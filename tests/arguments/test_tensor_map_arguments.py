"""Tensor maps as arguments."""

import numpy as np
import pytest

import workbench as wb
from workbench.arguments.packing import Packed
from workbench.c_types import Box, Struct

MATRIX = np.zeros((24, 32), np.float32)
TILED_COPY = Struct(name="tile_loader", size=192, fields=(), tensor_map_offset=0, box=Box((8, 16), 4, 0))


def test_a_tiled_copy_takes_a_map_with_its_box():
    packed = Packed()
    packed.add("loader", TILED_COPY, wb.tensor_map(MATRIX, (8, 16)))
    assert len(packed.parameters[0]) == 192 and packed.references[0].view.shape == (24, 32)


@pytest.mark.parametrize(
    "array, box, swizzle, words",
    [
        (MATRIX, (16, 8), 0, r"box of \(8, 16\).*box of \(16, 8\).*wb.tensor_map\(array, \(8, 16\)\)"),
        (MATRIX, (8, 16), 64, "swizzle 0.*swizzle 64"),
        (MATRIX.astype(np.float16), (8, 16), 0, "4 bytes.*float16"),
    ],
)
def test_a_map_that_disagrees_with_the_kernel_is_reported(array, box, swizzle, words):
    with pytest.raises(wb.ArgumentError, match=words):
        Packed().add("loader", TILED_COPY, wb.tensor_map(array, box, swizzle=swizzle))


def test_maps_and_arrays_are_not_mistaken_for_each_other():
    kernel = wb.compile("#include <cuda.h>\n__global__ void k(const __grid_constant__ CUtensorMap map, float* y) {}").k
    tensor_map = wb.tensor_map(MATRIX, (8, 16))
    with pytest.raises(wb.ArgumentError, match=r"map is .*Pass wb.tensor_map"):
        kernel[1, 1](MATRIX, MATRIX)
    with pytest.raises(wb.ArgumentError, match="y is .* given a tensor map"):
        kernel[1, 1](tensor_map, tensor_map)
