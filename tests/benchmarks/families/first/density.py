"""A Gaussian kernel density estimate, with the exponential promoted to double by its literals or kept in float."""

import numpy as np


def args(rng):
    n = 1 << 21
    return dict(
        at=rng.random(n, np.float32),
        samples=rng.random(256, np.float32),
        density=np.zeros(n, np.float32),
        sharpness=8.0,
    )


# kernel: (grid, block, dynamic shared bytes, the main reason that it is slow, or None for the good version)
LAUNCHES = {"double_exp": (8192, 256, 0, "double-precision"), "float_exp": (8192, 256, 0, None)}
