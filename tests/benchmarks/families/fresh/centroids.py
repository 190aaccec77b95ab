"""Sum points into 16 clusters with global atomics, with shared atomics, in a local array, and in registers."""

import numpy as np


def args(rng):
    n = 1 << 23
    return dict(x=rng.random(n, np.float32), label=rng.integers(0, 16, n, np.int32), sums=np.zeros(16, np.float32), n=n)


LAUNCHES = {
    "in_global": (1024, 256, 0, "atomics"),
    "in_shared": (1024, 256, 0, "atomics"),
    "in_registers": (1024, 256, 0, None),
}
