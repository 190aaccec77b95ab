"""A new user's first cells, for a Python that has only the installed package. Writes what they showed to a file."""

import pickle
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

CELLS = [
    "%load_ext workbench\nimport numpy as np",
    """%%cuda
#include <cstdint>
#include <cuda_fp16.h>
#include <cuda/std/type_traits>
#include <math.h>
#include <mma.h>
#include <stdio.h>

__global__ void halve(const __half* x, float* y, uint32_t n) {
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = fminf(__half2float(x[i]) / 2, INFINITY);
}""",
    "x, y = np.arange(50, dtype=np.float16), np.zeros(50, np.float32)\nhalve[2, 32](x, y, n=50)",
    "%trace halve[2, 32](x, y, 50)",
]

shell = InteractiveShell.instance()
for cell in CELLS:
    outcome = shell.run_cell(cell)
    outcome.raise_error()
shown, _ = shell.display_formatter.format(outcome.result)
Path("session.pickle").write_bytes(pickle.dumps((shell.user_ns["y"].tolist(), shown)))
