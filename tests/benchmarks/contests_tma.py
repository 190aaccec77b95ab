"""The TMA transpose against a copy, and the wgmma matmul against cuBLAS. They need a Hopper GPU."""

from contests import COPY, NOTEBOOKS, Contest, Target, normal

import workbench as wb

SIDE, SIZE = 8192, 4096
STAGE_BYTES = (128 + 256) * 64 * 2


def transposes(module):
    def launcher(kernel, swizzle):
        launch = kernel[(SIDE // 64, SIDE // 32), 256]
        return lambda y, x: launch(wb.tensor_map(y, (32, 64)), wb.tensor_map(x, (64, 32), swizzle))

    return Contest(
        "transpose, 8192 x 8192",
        inputs=lambda: (normal(SIDE, SIDE), normal(SIDE, SIDE)),
        expected=lambda y, x: x.T,
        kernels={"TMA": launcher(module.transpose_plain, 0), "TMA, swizzled": launcher(module.transpose_swizzled, 128)},
        libraries={"CuPy's x.T.copy()": lambda y, x: x.T.copy()},
        torch_libraries={"x.t().contiguous()": lambda y, x: x.t().contiguous()},
        targets=[Target("TMA, swizzled", COPY, 0.85)],
        bytes=2 * 4 * SIDE**2,
        rtol=0,
    )


def matmuls(module):
    grid = (SIZE // 256, SIZE // 128)

    def boxes(matrix, rows):
        return wb.tensor_map(matrix, (rows, 64), swizzle=128)

    def storing_directly(launch):
        return lambda C, A, B: launch(C, boxes(A, 128), boxes(B, 256), SIZE, SIZE, SIZE)

    def storing_by_tma(C, A, B):
        module.matmul_half[grid, 288, 4 * STAGE_BYTES](boxes(C, 128), boxes(A, 128), boxes(B, 256), SIZE)

    return Contest(
        "half matmul, 4096^3",
        inputs=lambda: tuple(normal(SIZE, SIZE, dtype="float16") for _ in "CAB"),
        expected=lambda C, A, B: A.astype("float64") @ B.astype("float64").T,
        kernels={
            "TMA and wgmma": storing_directly(module.matmul_wgmma[grid, 256, STAGE_BYTES]),
            "pipelined": storing_directly(module.matmul_pipelined[grid, 288, 4 * STAGE_BYTES]),
            "TMA stores": storing_by_tma,
        },
        libraries={"cuBLAS": lambda C, A, B: A @ B.T},
        torch_libraries={"torch.matmul": lambda C, A, B: A @ B.T},
        targets=[Target("TMA stores", library, 0.85) for library in ("cuBLAS", "torch.matmul")],
        flops=2 * SIZE**3,
        rtol=1e-3,  # one rounding to half
        atol=5e-3,
    )


def contests():
    module = wb.load(NOTEBOOKS / "05_tma.ipynb")
    yield transposes(module)
    yield matmuls(module)
