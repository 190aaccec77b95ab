"""A 1024-bin histogram of floats, counted straight into global memory or first in each block's shared memory."""

import numpy as np


def args(rng):
    n = 3 << 23
    return dict(x=rng.random(n, np.float32), bins=np.zeros(1024, np.uint32), n=n)


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"global_bins": (1024, 256, 0, "atomics"), "shared_bins": (1024, 256, 0, None)}
