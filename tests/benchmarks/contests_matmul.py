"""The float32 matmul ladder against cuBLAS, with TF32 off."""

from contests import NOTEBOOKS, Contest, Target, normal

import workbench as wb

SIZE = 4096
# label: kernel, side of a block's tile of C, block
LADDER = {
    "lanes on rows": ("matmul_rows", 32, (32, 32)),
    "coalesced": ("matmul_coalesced", 32, (32, 32)),
    "shared tiles": ("matmul_shared", 32, (32, 32)),
    "register tiles": ("matmul_registers", 128, 256),
    "vector loads": ("matmul_vectors", 128, 256),
    "warp tiles": ("matmul_warps", 128, 256),
    "double buffering": ("matmul_buffered", 128, 256),
    "register prefetch": ("matmul_prefetched", 128, 256),
}


def contests():
    module = wb.load(NOTEBOOKS / "04_matmul.ipynb")

    def launcher(name, tile, block):
        launch = module[name][(SIZE // tile, SIZE // tile), block]
        return lambda C, A, B: launch(C, A, B, SIZE, SIZE, SIZE)

    yield Contest(
        "float32 matmul, 4096^3",
        inputs=lambda: tuple(normal(SIZE, SIZE) for _ in "CAB"),
        expected=lambda C, A, B: A.astype("float64") @ B.astype("float64"),
        kernels={label: launcher(*rung) for label, rung in LADDER.items()},
        libraries={"cuBLAS": lambda C, A, B: A @ B},
        torch_libraries={"torch.matmul": lambda C, A, B: A @ B},
        targets=[Target("register prefetch", library, 0.9) for library in ("cuBLAS", "torch.matmul")],
        flops=2 * SIZE**3,
        atol=2e-3,  # sums of 4,096 float32 products reach 350; TF32 would be off by 0.1
    )
