"""Sum the columns of a matrix with a thread for each, a warp for each, and a block for each strip."""

import numpy as np


def args(rng):
    rows, cols = 16384, 2048
    return dict(x=rng.random(rows * cols, np.float32), sums=np.zeros(cols, np.float32), rows=rows, cols=cols)


LAUNCHES = {
    "thread_each": (8, 256, 0, "too-few-blocks"),
    "block_each": (2048, 256, 0, "uncoalesced"),
    "atomic_each": ((8, 16384), 256, 0, "atomics"),
    "strips": ((8, 256), 256, 0, None),
}
