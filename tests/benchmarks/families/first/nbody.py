"""The gravity of 1024 bodies on many probes, with the inverse distance taken in double by accident or in float."""

import numpy as np


def args(rng):
    n, count = 1 << 19, 1024
    return dict(
        probes=rng.random(n * 4, np.float32),
        bodies=rng.random(count * 4, np.float32),
        pull=np.zeros(n * 4, np.float32),
        count=count,
    )


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"double_literals": (2048, 256, 0, "double-precision"), "all_float": (2048, 256, 0, None)}
