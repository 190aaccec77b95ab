"""A square matrix product with warps down the columns, with warps along the rows, and tiled in shared memory and registers."""

import numpy as np


def args(rng):
    n = 1280
    return dict(a=rng.random(n * n, np.float32), b=rng.random(n * n, np.float32), c=np.zeros(n * n, np.float32), n=n)


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {
    "down_columns": ((40, 160), (32, 8), 0, "uncoalesced"),
    "along_rows": ((40, 160), (32, 8), 0, "no-reuse"),
    "tiled": ((20, 20), 256, 0, None),
}
