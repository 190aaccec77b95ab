"""One five-point Jacobi sweep, with a warp running down a column or along a row."""

import numpy as np


def args(rng):
    n = 6144
    return dict(u=rng.random(n * n, np.float32), v=np.zeros(n * n, np.float32), n=n)


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"down_columns": ((48, 1536), (128, 4), 0, "uncoalesced"), "along_rows": ((48, 1536), (128, 4), 0, None)}
