"""A 5 by 5 median filter whose sorting passes index the window at run time or are unrolled into registers."""

import numpy as np


def args(rng):
    n = 2048
    return dict(src=rng.random((n + 4) * (n + 4), np.float32), dst=np.zeros(n * n, np.float32), n=n, side=5)


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"indexed_window": ((64, 256), (32, 8), 0, "local-memory"), "register_window": ((64, 256), (32, 8), 0, None)}
