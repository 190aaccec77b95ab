"""A matrix product with 8 by 8 results for each thread, under launch bounds that force spills or leave room."""

import numpy as np


def args(rng):
    n, k = 4096, 128
    return dict(
        at=rng.random(k * n, np.float32), b=rng.random(k * n, np.float32), c=np.zeros(n * n, np.float32), n=n, k=k
    )


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"tight_bounds": ((32, 32), 256, 0, "local-memory"), "roomy_bounds": ((32, 32), 256, 0, None)}
