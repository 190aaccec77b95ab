"""Sort runs of 1,024 keys in global memory and in shared memory."""

import numpy as np


def args(rng):
    return dict(keys=rng.integers(0, 1 << 30, 1 << 22, np.int32))


LAUNCHES = {"in_global": (4096, 512, 0, "no-reuse"), "in_shared": (4096, 512, 0, None)}
