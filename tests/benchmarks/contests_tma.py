"""The TMA transpose against a copy, and the wgmma matmul against cuBLAS. They need a Hopper GPU."""

from functools import partial

import launchers
from contests import COPY, NOTEBOOKS, Contest, Target, normal

SIDE, SIZE = 8192, 4096


def transposes(notebook):
    return Contest(
        "transpose, 8192 x 8192",
        inputs=lambda: (normal(SIDE, SIDE), normal(SIDE, SIDE)),
        expected=lambda y, x: x.T,
        kernels={
            "TMA": notebook.transposer(notebook.transpose_plain, 0),
            "TMA, swizzled": notebook.transposer(notebook.transpose_swizzled, 128),
        },
        libraries={"CuPy's x.T.copy()": lambda y, x: x.T.copy()},
        torch_libraries={"x.t().contiguous()": lambda y, x: x.t().contiguous()},
        targets=[Target("TMA, swizzled", COPY, 0.85)],
        bytes=2 * 4 * SIDE**2,
        rtol=0,
    )


def matmuls(notebook):
    return Contest(
        "half matmul, 4096^3",
        inputs=lambda: tuple(normal(SIZE, SIZE, dtype="float16") for _ in "CAB"),
        expected=lambda C, A, B: A.astype("float64") @ B.astype("float64").T,
        kernels={
            "TMA and wgmma": notebook.simple,
            "pipelined": notebook.pipelined,
            "TMA stores": notebook.matmul,
            "persistent": notebook.persistent,
            "in bands": partial(notebook.persistent, band=16),
            "a step ahead": partial(notebook.persistent, band=16, ahead=1),
            "late stores": notebook.fastest,
            "multicast": notebook.multicast,
        },
        libraries={"cuBLAS": lambda C, A, B: A @ B.T},
        torch_libraries={"torch.matmul": lambda C, A, B: A @ B.T},
        targets=[Target("late stores", library, 1.0) for library in ("cuBLAS", "torch.matmul")],
        flops=2 * SIZE**3,
        rtol=1e-3,  # one rounding to half
        atol=5e-3,
    )


def contests():
    notebook = launchers.load(NOTEBOOKS / "05_tma.ipynb")
    yield transposes(notebook)
    yield matmuls(notebook)
