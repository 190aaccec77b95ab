"""Transpose a square 16-bit image directly, through a shared tile, and through a padded tile."""

import numpy as np


def args(rng):
    n = 8192
    return dict(src=rng.integers(1, 65536, n * n, np.uint16), dst=np.zeros(n * n, np.uint16), n=n)


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {
    "direct": ((128, 128), (32, 8), 0, "uncoalesced"),
    "tiled": ((128, 128), (32, 8), 0, "bank-conflicts"),
    "padded": ((128, 128), (32, 8), 0, None),
}
