"""Multiply a large matrix by six vectors, reading the matrix once for each vector or once for all."""

import numpy as np


def args(rng):
    rows, cols = 32768, 2048
    return dict(
        m=rng.random(rows * cols, np.float32),
        x=rng.random(6 * cols, np.float32),
        y=np.zeros(6 * rows, np.float32),
        rows=rows,
        quads=cols // 4,
    )


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"pass_per_vector": ((4096, 6), 256, 0, "no-reuse"), "single_pass": (4096, 256, 0, None)}
