"""Turn RGB bytes to grey, in blocks of 8 threads, a pixel for each thread, and four for each thread."""

import numpy as np


def args(rng):
    n = 1 << 24
    return dict(rgb=rng.integers(0, 256, 3 * n, np.uint8), grey=np.zeros(n, np.uint8))


LAUNCHES = {
    "tiny_blocks": (1 << 21, 8, 0, "occupancy"),
    "one_each": (65536, 256, 0, None),
    "four_each": (16384, 256, 0, None),
}
