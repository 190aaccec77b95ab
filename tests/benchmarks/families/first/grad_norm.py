"""Sum the squares of a long vector with an atomic for each thread, with a handful of blocks, and with a full grid."""

import numpy as np


def args(rng):
    n = 1 << 26
    return dict(x=rng.random(n, np.float32), total=np.zeros(1, np.float32), quads=n // 4)


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {
    "atomic_per_thread": (8192, 256, 0, "atomics"),
    "few_blocks": (16, 256, 0, "too-few-blocks"),
    "full_grid": (2048, 256, 0, None),
}
