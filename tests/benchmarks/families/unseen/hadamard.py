"""A Walsh-Hadamard transform of 1,024 values in shared memory, with the threads along a butterfly group or across them."""

import numpy as np


def args(rng):
    return dict(x=rng.random(1 << 24, np.float32))


LAUNCHES = {"across": (16384, 512, 0, "bank-conflicts"), "along": (16384, 512, 0, None)}
