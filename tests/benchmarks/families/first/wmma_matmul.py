"""A half-precision tensor-core product, with every fragment fetched from global memory or reused from shared tiles."""

import numpy as np


def args(rng):
    n, k = 4096, 1024
    return dict(
        a=rng.random(n * k, np.float32).astype(np.float16),
        bt=rng.random(n * k, np.float32).astype(np.float16),
        c=np.zeros(n * n, np.float32),
        n=n,
        k=k,
    )


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"from_global": ((64, 128), 256, 0, "no-reuse"), "staged": ((32, 32), 256, 0, None)}
