"""Keep the larger half of some values, with an atomic for each warp or each block, and count them in a float."""

import numpy as np


def args(rng):
    n = 1 << 24
    return dict(x=rng.random(n, np.float32), kept=np.zeros(n, np.float32), count=np.zeros(1, np.int32))


LAUNCHES = {
    "by_thread": (65536, 256, 0, "atomics"),
    "by_block": (8192, 256, 0, None),
    "largest": (65536, 256, 0, "atomics"),
}
