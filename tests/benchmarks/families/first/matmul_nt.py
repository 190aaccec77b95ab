"""Multiply A by the transpose of B in 32 by 32 shared tiles, with and without padding."""

import numpy as np


def args(rng):
    n, k = 2048, 512
    return dict(
        a=rng.random(n * k, np.float32), b=rng.random(n * k, np.float32), c=np.zeros(n * n, np.float32), n=n, k=k
    )


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"plain_tile": ((64, 64), (32, 32), 0, "bank-conflicts"), "padded_tile": ((64, 64), (32, 32), 0, None)}
