"""Correct code runs whatever the card and driver: assembled for the card, or else in the simulator."""

from uuid import uuid4

import numpy as np
import pytest

import workbench as wb
from workbench.compiler import toolchain

ARCH = "__global__ void k(int* y) { *y = __CUDA_ARCH__; }"


def test_an_older_arch_runs_on_a_driver_older_than_nvrtc(attach):
    gpu, y = attach("RTX 4090", version=(12, 0)), np.zeros(1, np.int32)
    wb.compile(ARCH, options="-arch=sm_75").k[1, 1](y)
    assert y == 750 and gpu.launched == ["k"]


@pytest.mark.gpu
def test_an_older_arch_runs_on_the_real_card():
    y = np.zeros(1, np.int32)
    with wb.use(backend="gpu"):
        wb.compile(ARCH, options="-arch=sm_75").k[1, 1](y)
    assert y == 750


def test_spills_are_known_after_an_edit_to_a_comment(backend):
    """Beside a driver, NVRTC has a cache of its own, which drops the report of ptxas."""
    assert [wb.compile(f"{ARCH} // {uuid4()}").k.resources.spills for _ in range(2)] == [0, 0]


def test_bfloat16_arithmetic_is_simulated_beside_a_t4(attach):
    gpu, y = attach("Tesla T4"), np.array([0, 2, 3, 4], np.float32)
    wb.compile("""__global__ void k(float* y) {
        auto pair = [&](int i) { return __float2bfloat162_rn(y[i]); };
        y[0] = __low2float(__hfma2(pair(1), pair(2), pair(3)));
    }""").k[1, 1](y)
    assert y[0] == 10 and gpu.launched == []


@pytest.mark.skipif(not any((f / "cute").is_dir() for f in toolchain.header_folders()), reason="needs the cute extra")
def test_cute_s_cp_async_is_simulated_beside_a_t4(attach):
    gpu, y = attach("Tesla T4"), np.array([7, 0], np.int32)
    wb.compile("""#include <cute/arch/copy_sm80.hpp>
    __global__ void k(int* y) {
        __shared__ int staged;
        cute::SM80_CP_ASYNC_CACHEALWAYS<int>::copy(y[0], staged);
        cute::cp_async_fence();
        cute::cp_async_wait<0>();
        y[1] = staged;
    }""").k[1, 1](y)
    assert y[1] == 7 and gpu.launched == []
