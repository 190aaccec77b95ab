"""The GELU activation with double literals, with float ones, and in blocks of half a warp."""

import numpy as np


def args(rng):
    n = 1 << 25
    return dict(x=rng.random(n, np.float32) * 4 - 2, y=np.zeros(n, np.float32))


LAUNCHES = {
    "doubles": (32768, 256, 0, "double-precision"),
    "half_warps": (524288, 16, 0, "occupancy"),
    "floats": (32768, 256, 0, None),
}
