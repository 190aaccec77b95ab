"""Accumulate the softmax numerator and denominator of one query for each head, with one block for a head or with its keys split."""

import numpy as np


def args(rng):
    heads, keys = 12, 12288
    return dict(
        q=rng.random(heads * 128, np.float32) - np.float32(0.5),
        k=rng.random(heads * keys * 128, np.float32),
        v=rng.random(heads * keys * 128, np.float32),
        top=np.zeros(heads * 128, np.float32),
        bottom=np.zeros(heads, np.float32),
        keys=keys,
    )


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"block_per_head": (12, 256, 0, "too-few-blocks"), "split_keys": ((12, 64), 256, 0, None)}
