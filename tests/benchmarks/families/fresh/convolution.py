"""A 9 by 9 convolution from global memory, and from a shared tile with four results for each thread."""

import numpy as np


def args(rng):
    n = 4096
    return dict(
        image=rng.random((n + 8) ** 2, np.float32),
        weights=rng.random(81, np.float32),
        out=np.zeros(n * n, np.float32),
        n=n,
    )


LAUNCHES = {
    "direct": ((128, 512), (32, 8), 0, "no-reuse"),
    "sideways": ((128, 512), (32, 8), 0, "uncoalesced"),
    "tiled": ((128, 64), (32, 8), 0, None),
}
