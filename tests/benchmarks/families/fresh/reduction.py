"""Tree sums in shared memory, by three ways of indexing, and a sum by shuffles."""

import numpy as np


def args(rng):
    n = 1 << 25
    return dict(x=rng.random(n, np.float32), sums=np.zeros(n // 256, np.float32))


LAUNCHES = {
    "modulo": (131072, 256, 0, "divergence"),
    "strided": (131072, 256, 0, "bank-conflicts"),
    "halving": (131072, 256, 0, None),
    "shuffled": (8192, 256, 0, None),
}
