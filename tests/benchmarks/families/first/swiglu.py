"""The SwiGLU activation, launched in blocks of one warp or of eight."""

import numpy as np


def args(rng):
    n = 1 << 25
    return dict(gate=rng.random(n, np.float32), up=rng.random(n, np.float32), y=np.zeros(n, np.float32), n=n)


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"one_warp_blocks": (1048576, 32, 0, "occupancy"), "eight_warp_blocks": (131072, 256, 0, None)}
