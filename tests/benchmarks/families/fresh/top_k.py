"""The 16 largest of 128 values for each thread, by insertion into a local array or into registers."""

import numpy as np


def args(rng):
    n = 1 << 18
    return dict(x=rng.random(128 * n, np.float32), top=np.zeros(16 * n, np.float32), n=n)


LAUNCHES = {"inserted": (1024, 256, 0, "local-memory"), "swapped": (1024, 256, 0, None)}
