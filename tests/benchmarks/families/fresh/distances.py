"""All squared distances between points of 32 dimensions: from global memory, from shared tiles, and on tensor cores."""

import numpy as np


def args(rng):
    n = 4096
    return dict(
        a=rng.random(32 * n, np.float32), b=rng.random(32 * n, np.float32), out=np.zeros(n * n, np.float32), n=n
    )


LAUNCHES = {
    "direct": ((128, 512), (32, 8), 0, "no-reuse"),
    "tiled": ((64, 64), (16, 16), 0, None),
    "tensor_cores": ((64, 64), 128, 0, None),
}
